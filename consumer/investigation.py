"""One lead for one moment, straight from the sources: no Redis, and no alert."""

import asyncio
import heapq
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing, closing
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, NamedTuple

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.limits import Refusal
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.errors import BlamerankError, SourceError
from blamerank.consumer.events import Alert, Event, Log, SourceStatus
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.leads import Lead
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.configured import static_topology
from blamerank.consumer.sources.logs.config import LokiConfig
from blamerank.consumer.sources.logs.loki import fetch_logs
from blamerank.consumer.sources.metrics.api import Batch
from blamerank.consumer.sources.metrics.firing import firing_alerts
from blamerank.consumer.sources.metrics.poller import NOTHING_TO_READ, PrometheusSource
from blamerank.consumer.sources.metrics.survey import Check, survey, why_nothing
from blamerank.consumer.sources.polling import BACKFILLING
from blamerank.consumer.sources.traces.files import SavedSpans
from blamerank.consumer.sources.traces.stores import stores_of
from blamerank.consumer.text import flatten, format_duration, format_time

_NAMES_SHOWN = 8
_STALE_S = 300.0
_SPANS_BEFORE_S = 7200.0  # as far back as the windows reach


class Investigation(NamedTuple):
    """`found` and `lacked` say, a line each, which evidence the lead had and did without."""

    lead: Lead
    view: IncidentView
    found: list[str]
    lacked: list[str]


class _Run:
    """Feeds events to a fresh engine as they are read, so that they need not all be kept."""

    def __init__(
        self, settings: EngineSettings, record: Callable[[Event], object] | None, spans: SavedSpans
    ) -> None:
        self.engine, self._record, self.spans = Engine(settings), record, spans
        self.checks: list[Check] = []
        self.refusals: list[str] = []
        self.logs: deque[Event] = deque()  # those not yet applied, oldest first

    async def apply(self, events: Iterable[Event], with_spans: bool = True) -> None:
        events = self.spans.among(events) if with_spans and self.spans.count else events
        await asyncio.to_thread(self._apply, events)

    def _apply(self, events: Iterable[Event]) -> None:
        for event in events:
            if self._record:
                self._record(event)
            for output in self.engine.apply(event):
                if isinstance(output, Refusal):
                    self.refusals.append(output.reason)


async def investigate(
    sources: SourcesConfig,
    settings: EngineSettings,
    at: float | None,
    service: str | None = None,
    on_progress: Callable[[str, float], None] | None = None,
    record: Callable[[Event], object] | None = None,
    spans: Sequence[Path] = (),
) -> Investigation:
    """Rank the causes of trouble at the time `at`, as seen from `service` if one is given.

    `on_progress` gets what is being done and the share done. `record` gets every event, in the
    order in which a replay gives the same lead. Raises `BlamerankError` if nothing is there.
    `spans` are files of them. Without `at` it is now, or the end of those if nothing else is read.
    """
    if not (sources.prometheus or sources.jaeger or sources.tempo or spans):
        raise BlamerankError(
            "no Prometheus to ask: give --prometheus URL, or set `prometheus.url`."
            " For traces alone, give --spans FILE, --jaeger URL or --tempo URL"
        )
    progress = on_progress or (lambda doing, share: None)
    with closing(SavedSpans(Names(sources.names))) as saved:
        for path in spans:
            progress("Reading spans", 0.0)
            await asyncio.to_thread(saved.read, path)
        if at is None:
            at = (
                min(time.time(), float(saved.last_s))
                if spans and not sources.prometheus
                else time.time()
            )
        return await _investigate(_Run(settings, record, saved), sources, at, service, progress)


async def _investigate(
    run: _Run,
    sources: SourcesConfig,
    at: float,
    service: str | None,
    progress: Callable[[str, float], None],
) -> Investigation:
    names = Names(sources.names)
    if sources.topology:
        await run.apply([static_topology(sources, at)])
    await _read_traces(run, sources, at, progress)
    if sources.loki:
        progress("Reading logs", 0.0)
        await _read_logs(run, sources.loki, names, at)
    if sources.prometheus:
        async with aclosing(PrometheusSource(sources.prometheus, names)) as prometheus:
            try:
                await _read_metrics(run, prometheus, at, progress)
                await _read_alerts(run, prometheus, names, at)
            except SourceError as error:
                url = prometheus.api.client.base_url.copy_with(userinfo=b"")
                raise BlamerankError(f"cannot read {url}: {error}") from None
    await run.apply(run.logs)
    await run.apply(
        await asyncio.to_thread(list, run.spans.events_until(at, whole=True)), with_spans=False
    )

    progress("Ranking", 1.0)
    symptom = _symptom(run, names.resolve(service.strip()).name) if service else None
    await run.apply([Alert(at, f"ask-{at:.0f}", "Investigation", symptom)], with_spans=False)
    [view], _ = await asyncio.to_thread(run.engine.take_views)
    found = [check.finding for check in run.checks if check.level in ("ok", "note")]
    lacked = [check.finding for check in run.checks if check.level in ("warning", "problem")]
    if run.refusals:
        lacked.append(f"{len(run.refusals):,} events were left out: {run.refusals[0]}")
    return Investigation(view["lead"], run.spans.fold.examples.added_to(view), found, lacked)


async def _read_traces(
    run: _Run, sources: SourcesConfig, at: float, progress: Callable[[str, float], None]
) -> None:
    """Add the stores' spans to those of files, and say what there is."""
    spans, stores = run.spans, stores_of(sources)
    if not (stores or spans.count):
        return
    for store in stores:
        await spans.fetch(store, at, lambda share: progress("Reading traces", share))
    count, problems = spans.keep_between(at - _SPANS_BEFORE_S, at), spans.warnings
    if count:
        until = format_time(min(spans.last_s, at))
        run.checks.append(Check("ok", "traces", f"Traces: {count:,} spans, until {until}"))
    elif spans.count:
        times = f"from {format_time(spans.first_s)} to {format_time(spans.last_s)}"
        problems = (f"no span is of this time: they run {times}", *problems)
    problems = problems or (() if count else ("no spans were found for this time",))
    if not (count or sources.prometheus):
        raise BlamerankError(problems[0])
    run.checks += [Check("warning", "traces", f"Traces: {problem}") for problem in problems]


async def _read_logs(run: _Run, config: LokiConfig, names: Names, at: float) -> None:
    poll = await fetch_logs(config, names, at - config.backfill_s, at)
    run.logs += poll.events
    state: Literal["up", "down"] = "down" if poll.problem else "up"
    warnings = poll.warnings or None
    await run.apply([SourceStatus(at, "loki", state, poll.problem or None, warnings=warnings)])
    if poll.problem:
        run.checks.append(Check("problem", "loki", f"Loki cannot be read: {poll.problem}"))
    else:
        lines = sum(event.count for event in poll.events if type(event) is Log)
        run.checks.append(Check("ok", "loki", f"Loki: {lines:,} warnings and errors"))


async def _read_metrics(
    run: _Run, source: PrometheusSource, at: float, progress: Callable[[str, float], None]
) -> None:
    span_s, since, behind, any_events = max(source.config.backfill_s, 1), 0.0, True, False
    warnings: dict[str, None] = {}
    told, partial = SourceStatus(at, source.name, "up", homes={}), False
    while behind:
        progress("Reading metrics", max(0.0, 1.0 - (at - since) / span_s))
        # A poll leaves the last second for samples to arrive in.
        poll = await source.poll(since, at + 1.0)
        status = poll.with_news(SourceStatus(at, source.name, "up", homes=dict(poll.homes or {})))
        if status != told:  # log lines are matched against these names
            await run.apply([told := status])
        logs = []
        while run.logs and (run.logs[0].ts <= poll.until or not poll.behind):
            logs.append(run.logs.popleft())
        await run.apply(heapq.merge(poll.events, logs, key=lambda event: event.ts))
        warnings |= dict.fromkeys(poll.warnings)
        partial = partial or poll.partial
        since, behind, any_events = poll.until, poll.behind, any_events or bool(poll.events)
    warnings.pop(BACKFILLING, None)
    run.checks += survey(source)
    if not any_events:
        if poll.problem not in ("", NOTHING_TO_READ):
            raise SourceError(poll.problem)
        if source.catalogue.metrics - {"up"} or warnings:
            causes = [*warnings, *(it.finding for it in run.checks if it.level != "ok")]
            raise BlamerankError(
                f"Prometheus gave no samples: {causes[0] if causes else 'no rates'}"
            )
        _, _, finding, fix = await why_nothing(source, at)
        raise BlamerankError(f"Prometheus {finding}; {fix}")
    if (newest := run.engine.clock.now) and at - newest > _STALE_S:
        warnings[f"its samples end {format_duration(at - newest)} before this time"] = None
    whole = source.last._replace(homes=None, warnings=tuple(warnings), partial=partial)
    await run.apply([whole.status(source.name, at)])


async def _read_alerts(run: _Run, source: PrometheusSource, names: Names, at: float) -> None:
    batch, config = Batch(source.api), source.config
    alerts = await firing_alerts(batch, names, at, config.backfill_s, config.step_s)
    await run.apply(alerts)
    for why in batch.failures.values():
        run.checks.append(Check("warning", "alerts", f"the firing alerts cannot be read: {why}"))
    if firing := sorted({flatten(alert.name, 60) for alert in alerts}):
        run.checks.append(Check("ok", "alerts", f"firing: {', '.join(firing[:_NAMES_SHOWN])}"))


def _symptom(run: _Run, name: str) -> str:
    system = run.engine.system
    services = sorted(system.known.services)
    if matches := system.known.match(name, None):
        return matches[0]
    close = get_close_matches(name, services, _NAMES_SHOWN, 0.5)
    shown = ", ".join(close or services[:_NAMES_SHOWN])
    raise BlamerankError(
        f"the metrics know no service {flatten(name, 80)!r} at that time;"
        f" {'did you mean' if close else 'they have, among others,'} {shown}{'?' if close else '.'}"
        " Without a service, the whole system is ranked."
    )
