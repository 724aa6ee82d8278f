"""`blamerank report`."""

from pathlib import Path
from typing import Annotated

import typer

from blamerank.consumer.cli.display import note
from blamerank.consumer.cli.options import ConfigOption, PrefixOption, RedisOption
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.leads import Lead


def command(
    incident: Annotated[
        str | None, typer.Argument(help="An incident's or an alert's id (default: the latest).")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page to write (default: ID.html).")
    ] = None,
    recording: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take it from a recording, not from Redis.")
    ] = None,
    redis: RedisOption = None,
    prefix: PrefixOption = None,
    config: ConfigOption = None,
) -> None:
    """Write an incident as one self-contained HTML page."""
    import asyncio

    from blamerank.consumer.serve.pages import incident_page
    from blamerank.consumer.settings import load_settings
    from blamerank.consumer.streams.store import open_store

    for source in filter(None, (recording, config)):
        if output and output.exists() and source.exists() and output.samefile(source):
            raise BlamerankError(f"the page would overwrite {source}; give -o another file")
    settings = load_settings(config, redis=redis, prefix=prefix)

    async def fetch() -> IncidentView:
        async with open_store(settings) as store:
            return await store.find_incident(incident)

    if recording is None:
        view = asyncio.run(fetch())
    else:
        from blamerank.consumer.cli.replaying import Replay

        views: dict[str, IncidentView] = {}
        leads: list[Lead] = []
        Replay(settings, False, leads.append).in_process(
            recording, lambda v: views.update({v["id"]: v})
        )
        wanted = [
            lead for lead in leads if incident in (None, lead["incident_id"], lead["alert_id"])
        ]
        if not wanted:
            raise BlamerankError(f"{recording} has no incident or alert {incident or 'at all'}")
        view = views[wanted[-1]["incident_id"]]
    output = output or Path(f"{view['id']}.html")
    output.write_text(incident_page(view, settings.sources_for(settings.served[0])), "utf-8")
    note(f"Wrote {output}")
