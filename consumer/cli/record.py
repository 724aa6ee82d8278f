"""`blamerank record`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from blamerank.consumer.cli.display import note, progress
from blamerank.consumer.cli.options import ConfigOption, PrefixOption, RedisOption
from blamerank.consumer.errors import BlamerankError, InvalidEventError
from blamerank.consumer.events import parse_time
from blamerank.consumer.moments import parse_duration

_TRIES = 3


def command(
    file: Annotated[
        Path, typer.Argument(help="The recording to write; gzipped if it ends in .gz.")
    ],
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Unix seconds, RFC 3339, or an age: 30m, 2h.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Like --since.")] = None,
    redis: RedisOption = None,
    prefix: PrefixOption = None,
    config: ConfigOption = None,
) -> None:
    """Save a time range of the live stream, with the state to replay it to the same leads."""
    import asyncio

    from blamerank.consumer import recording
    from blamerank.consumer.settings import load_settings
    from blamerank.consumer.streams.replay.recorder import OvertakenError, record
    from blamerank.consumer.streams.store import open_store

    settings = load_settings(config, redis=redis, prefix=prefix)
    span = _time("--since", since), _time("--until", until)

    async def save() -> int:
        count = 0
        async with open_store(settings) as store:
            with recording.writing(file) as write, progress("Recording"):
                async for item in record(store, settings, *span):
                    write(item)
                    count += not isinstance(item, recording.SavedState)
                if not count:
                    raise BlamerankError(f"{store.keys.events} has no events in that range")
        return count

    for tries_left in reversed(range(_TRIES)):
        try:
            note(f"Wrote {asyncio.run(save()):,} events. Rank them with: blamerank replay {file}")
            return
        except OvertakenError:
            if not tries_left:
                raise
            note("The oldest events were trimmed meanwhile. Starting again from those still kept.")


def _time(option: str, value: str | None) -> float | None:
    if value is None:
        return None
    if (age_s := parse_duration(value.strip().removeprefix("-"))) is not None:
        return time.time() - age_s
    try:
        return parse_time(value)
    except InvalidEventError as error:
        raise BlamerankError(f"{option}: {error}; an age such as 30m also works") from None
