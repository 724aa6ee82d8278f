"""`blamerank verdict`."""

from typing import Annotated

import typer

from blamerank.consumer.cli.display import out, plain
from blamerank.consumer.cli.options import ConfigOption, PrefixOption, RedisOption


def command(
    incident: Annotated[
        str, typer.Argument(help="The id of an incident, or of one of its alerts.")
    ],
    root_cause: Annotated[
        str, typer.Argument(help="The service, or node/NAME, that was at fault.")
    ] = "",
    note: Annotated[str | None, typer.Option(help="What it was, for the next time.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Record a name even if it looks like a typo.")
    ] = False,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take back the incident's verdict.")
    ] = False,
    redis: RedisOption = None,
    prefix: PrefixOption = None,
    config: ConfigOption = None,
) -> None:
    """Record the confirmed cause of an incident. A second verdict corrects the first."""
    import asyncio

    from blamerank.consumer.serve import verdicts
    from blamerank.consumer.settings import load_settings
    from blamerank.consumer.streams.store import open_store

    if withdraw == bool(root_cause):
        raise typer.BadParameter("give either the cause or --withdraw")

    async def send() -> str:
        async with open_store(load_settings(config, redis=redis, prefix=prefix)) as store:
            if withdraw:
                return await verdicts.withdraw(store, incident, note)
            return await verdicts.record(store, incident, root_cause, note, force, "add --force")

    out.print(plain(asyncio.run(send())), soft_wrap=True)
