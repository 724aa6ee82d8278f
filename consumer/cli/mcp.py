"""`blamerank mcp`."""

from blamerank.consumer.cli.display import note
from blamerank.consumer.cli.options import (
    AllowVerdictsOption,
    ConfigOption,
    PrefixOption,
    RedisOption,
)


def command(
    allow_verdicts: AllowVerdictsOption = False,
    redis: RedisOption = None,
    prefix: PrefixOption = None,
    config: ConfigOption = None,
) -> None:
    """Serve incidents and leads to an agent, by MCP over stdio."""
    import asyncio
    from contextlib import nullcontext

    from blamerank.consumer.serve.mcp_server import build_server
    from blamerank.consumer.settings import load_settings
    from blamerank.consumer.streams.private import running_url
    from blamerank.consumer.streams.store import open_store

    settings = load_settings(
        config, redis=redis, prefix=prefix, allow_verdicts=allow_verdicts or None
    )
    has_redis = bool(settings.redis or running_url(settings.data_dir))
    if not has_redis:
        note("No Redis to talk to, so only `investigate` works. For incidents, pass --redis URL.")

    async def serve() -> None:
        async with open_store(settings) if has_redis else nullcontext() as store:
            await build_server(store, settings).run_stdio_async()

    asyncio.run(serve())
