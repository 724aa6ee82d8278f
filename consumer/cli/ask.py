"""`blamerank ask`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from blamerank.consumer.cli.display import err, note, plain, print_lead
from blamerank.consumer.cli.options import (
    ConfigOption,
    JaegerOption,
    JsonOption,
    ProfileOption,
    PrometheusOption,
    SpansOption,
    TempoOption,
    url_section,
)


def command(
    prometheus: PrometheusOption = None,
    loki: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Also read warnings and errors from this Loki."),
    ] = None,
    spans: SpansOption = None,
    jaeger: JaegerOption = None,
    tempo: TempoOption = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Such as 15m, 'yesterday 14:05' (local) or RFC 3339. Default: now."
        ),
    ] = None,
    service: Annotated[
        str | None, typer.Option(metavar="S", help="Where the trouble showed, if you know.")
    ] = None,
    as_json: JsonOption = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the incident page.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write what was read, as a recording.")
    ] = None,
    profile: ProfileOption = None,
    config: ConfigOption = None,
) -> None:
    """Rank the causes of trouble at one moment, from Prometheus or traces. Needs no Redis."""
    import asyncio
    import time
    from datetime import datetime

    from blamerank.consumer import recording
    from blamerank.consumer.cli.compiling import ensure_compiled
    from blamerank.consumer.errors import BlamerankError
    from blamerank.consumer.investigation import investigate
    from blamerank.consumer.moments import parse_moment
    from blamerank.consumer.settings import load_settings

    moment = parse_moment(at, time.time())
    urls = {"prometheus": prometheus, "loki": loki, "jaeger": jaeger, "tempo": tempo}
    flagged = {name: url_section(url) for name, url in urls.items() if url}
    settings = load_settings(config, profile=profile, **flagged)
    sources = settings.sources_for(settings.served[0]).model_copy(
        update={name: getattr(settings, name) for name in flagged}
    )
    for path in filter(None, (report, save)):
        if path.is_dir() or not path.parent.is_dir():
            raise BlamerankError(f"cannot write {path}: it is a folder, or its folder is missing")
    if report and save and report.resolve() == save.resolve():
        raise BlamerankError(f"--report and --save both name {save}: give each its own file")
    at_their_end = bool(spans) and at is None and not sources.prometheus
    if sources.prometheus or sources.jaeger or sources.tempo or spans:
        when = f"{datetime.fromtimestamp(moment).astimezone():%a %Y-%m-%d %H:%M:%S %Z}"
        note(f"Looking at {'the end of the spans' if at_their_end else when}")
        ensure_compiled(settings.profile)
    with recording.writing(save) if save else nullcontext() as record, _progress() as progress:
        asked = None if at_their_end else moment
        answer = asyncio.run(
            investigate(sources, settings.engine, asked, service, progress, record, spans or ())
        )
    for line in answer.found:
        note(f"+ {line}")
    for line in answer.lacked:
        err.print(plain(f"- {line}", "yellow"))
    err.print()
    print_lead(answer.lead, as_json)
    if report:
        from blamerank.consumer.serve.pages import incident_page

        report.write_text(incident_page(answer.view, sources), "utf-8")
    for path in filter(None, (report, save)):
        note(f"Wrote {path}")


@contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal, and elsewhere a line for each stage."""
    with Progress(console=err, transient=True, disable=not err.is_terminal) as bar:
        task, stages = bar.add_task("", total=1.0), set[str]()

        def show(stage: str, share: float) -> None:
            bar.update(task, description=stage, completed=share)
            if not err.is_terminal and stage not in stages:
                stages.add(stage)
                note(f"{stage}...")

        yield show
