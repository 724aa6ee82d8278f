"""`blamerank run`."""

from contextlib import ExitStack
from typing import Annotated

import typer

from blamerank.consumer.cli.options import (
    AllowVerdictsOption,
    ConfigOption,
    JaegerOption,
    ProfileOption,
    RedisOption,
    TempoOption,
    url_section,
)


def command(
    redis: RedisOption = None,
    prefix: Annotated[
        list[str] | None,
        typer.Option(
            "--prefix", metavar="P", help="Key prefix (default: blamerank). May be repeated."
        ),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve webhooks, pages, MCP and metrics."),
    ] = None,
    prometheus: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Poll this Prometheus, Mimir or VictoriaMetrics."),
    ] = None,
    jaeger: JaegerOption = None,
    tempo: TempoOption = None,
    profile: ProfileOption = None,
    allow_insecure: Annotated[
        bool, typer.Option("--allow-insecure", help="Listen beyond loopback without a token.")
    ] = False,
    allow_verdicts: AllowVerdictsOption = False,
    config: ConfigOption = None,
) -> None:
    """Run the service. Without --redis it starts a private, persistent Redis server."""
    import asyncio

    from blamerank.consumer.cli.logs import configure_logs
    from blamerank.consumer.cli.service import serve
    from blamerank.consumer.settings import load_settings
    from blamerank.consumer.streams.private import PrivateServer, private_server

    settings = load_settings(
        config,
        redis=redis,
        prefix=",".join(prefix) if prefix else None,
        listen=listen,
        prometheus={"url": prometheus} if prometheus else None,
        jaeger=url_section(jaeger),
        tempo=url_section(tempo),
        profile=profile,
        allow_insecure=allow_insecure or None,
        allow_verdicts=allow_verdicts or None,
    )
    configure_logs()
    with ExitStack() as stack:
        if settings.redis:
            server = PrivateServer(settings.redis.get_secret_value(), None)
        else:
            server = stack.enter_context(private_server(settings.data_dir, settings.private_port))
        asyncio.run(serve(settings, server))
