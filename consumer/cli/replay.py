"""`blamerank replay`."""

from pathlib import Path
from typing import Annotated

import typer

from blamerank.consumer.cli.options import ConfigOption, JsonOption, ProfileOption, SpansOption


def command(
    files: Annotated[list[Path], typer.Argument(help="Recordings: JSON Lines, plain or gzipped.")],
    spans: SpansOption = None,
    as_json: JsonOption = False,
    profile: ProfileOption = None,
    redis: Annotated[
        str | None, typer.Option("--redis", metavar="URL", help="Re-publish through this Redis.")
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="P", help="Re-publish to the service on this prefix.")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(min=0, metavar="N", help="Re-publish at N times real time.")
    ] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Report bad lines and go on.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Rank the alerts of recordings, each with a fresh engine. Or re-publish them."""
    import asyncio

    from blamerank.consumer.cli.display import print_lead
    from blamerank.consumer.cli.replaying import Replay
    from blamerank.consumer.errors import BlamerankError
    from blamerank.consumer.settings import load_settings

    settings = load_settings(config, redis=redis, prefix=prefix, profile=profile)
    if speed and not (redis or prefix):
        raise BlamerankError("--speed paces re-publishing, so it needs --redis")
    if profile and prefix:
        raise BlamerankError("with --prefix, the running service's own profile ranks the alerts")
    replay = Replay(settings, skip_invalid, lambda lead: print_lead(lead, as_json), spans or ())
    for path in files:
        if prefix:
            asyncio.run(replay.to_service(path, speed))
        elif redis:
            asyncio.run(replay.to_throwaway(path, speed))
        else:
            replay.in_process(path)
