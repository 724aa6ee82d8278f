"""Polls a Prometheus-compatible server: reads, finds out who is who, and makes events."""

import asyncio
import math
from dataclasses import dataclass, field

import numpy as np

from blamerank.consumer.errors import SourceError
from blamerank.consumer.events import Event
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.config import PrometheusConfig, QueryConfig
from blamerank.consumer.sources.metrics import (
    builds,
    custom,
    kubernetes,
    labelling,
    measured,
    resources,
    rollouts,
    targets,
)
from blamerank.consumer.sources.metrics.api import Batch, Grid, PrometheusApi, Table, gather
from blamerank.consumer.sources.metrics.conditions import RULES, Conditions, Rule
from blamerank.consumer.sources.metrics.coverage import News, mixed_warnings, unread_jobs
from blamerank.consumer.sources.metrics.directory import Directory
from blamerank.consumer.sources.metrics.discovery import Catalogue, pace_key
from blamerank.consumer.sources.metrics.gauges import ADDRESS, Gauge
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.measured import Measured
from blamerank.consumer.sources.metrics.operations import read_routes
from blamerank.consumer.sources.metrics.ports import join_ports
from blamerank.consumer.sources.metrics.promql import Queries
from blamerank.consumer.sources.metrics.readings import Outbox, Readings, Subject
from blamerank.consumer.sources.metrics.requests import Requests
from blamerank.consumer.sources.metrics.timing import Stragglers, last_step, next_grid
from blamerank.consumer.sources.metrics.views import By, View
from blamerank.consumer.sources.polling import BACKFILLING, Poll
from blamerank.consumer.text import format_duration

NOTHING_TO_READ = "it answers, but has none of the metrics that blamerank reads"
QUERY_FAILS = "the query for"
_LATE_S = 90.0  # a lag that is worth a warning
_WARNINGS_SHOWN = 6
_RECENT_S = 300  # what ran this long ago still shows now
_SERVED_EVERY_S = 300
# Before its first step, a poller looks this far back, to tell old states from new ones.
_PRELUDE_S, _PRELUDE_STEP_S = 3600, 300
_SELF_NAMED = View((By("service_name"),))  # reads `target_info`
_RESOURCES = (
    f"group by ({', '.join((*labelling.TARGET_LABELS, *labelling.RESOURCE_LABELS))}) (target_info)"
)


@dataclass
class _Replies:
    """The tables of one poll, but for those whose queries failed."""

    measured: list[Measured] = field(default_factory=list)
    usage: list[resources.Read] = field(default_factory=list)
    own: list[tuple[QueryConfig, Table]] = field(default_factory=list)
    targets: Table | None = None
    resources: Table | None = None
    builds: Table | None = None
    states: dict[Rule, Table] = field(default_factory=dict)
    versions: dict[str, Table] = field(default_factory=dict)


class PrometheusSource:
    name = "prometheus"

    def __init__(self, config: PrometheusConfig, names: Names) -> None:
        self.step_s = float(config.step_s)
        self.config, self.api, self.catalogue = config, PrometheusApi(config), Catalogue(config)
        self.directory = directory = Directory(names)
        self._homes, self._inventory = Homes(directory), kubernetes.Inventory(directory)
        self.requests, self._outbox = Requests(self._homes), Outbox(self.api.dialect)
        self._targets, self._news = targets.Targets(directory), News(directory, self._homes)
        self.resources = resources.Resources(directory, self._homes, self._inventory, self._targets)
        self.readings: Readings = {}  # of the last poll
        self._useful: set[QueryConfig] = set()  # the user's queries that have ever given values
        self._conditions = Conditions(directory, self._homes, self._inventory)
        self._rollouts = rollouts.Rollouts(directory, self._homes, self._inventory)
        self._stragglers = Stragglers()
        self._comparable_windows: list[int] | None = None  # of the last poll, if it was whole
        self._series = self._served_at = 0
        self.last = Poll([], 0.0)  # its state, which stands until there is a new step
        self._followed_until: float | None = None  # how far conditions and rollouts are known

    async def aclose(self) -> None:
        await self.api.client.aclose()

    async def poll(self, since: float, now: float) -> Poll:
        """The events after `since`, or those of the backfill span if that is shorter."""
        await self.api.query("vector(1)", now)  # if this fails, all would, and slowly
        batch, catalogue = Batch(self.api), self.catalogue
        await catalogue.refresh(batch, now)
        latest = last_step(await self._complete_until(batch, now), self.config.step_s)
        resumed_from = min([math.inf, *(pace.resumed_from for pace in catalogue.paces.values())])
        grid = next_grid(self.config, since, latest, resumed_from, self._series)
        if grid and now - max(since, grid.start) > _RECENT_S:
            await catalogue.look_back(batch, grid)
        if not (catalogue.metrics or self.config.queries):
            until = grid.end if grid else since
            problem = next(iter(batch.failures.values()), NOTHING_TO_READ)
            return Poll([], until, until < latest, problem)
        if grid is None:
            return self.last._replace(until=since, warnings=_warnings(batch) or self.last.warnings)

        answered = batch.answered
        self.directory.advance(grid.start)
        replies = await self._read(batch, grid)
        if batch.answered == answered and batch.failures:
            raise SourceError(_warnings(batch)[0])
        # At a thousand services this is a second's work, which must not hold up an alert.
        await asyncio.to_thread(self._identify, replies, grid)
        details = (measured.read_p95, read_routes)
        await gather(*(read(batch, it, grid) for it in replies.measured for read in details))
        events = await asyncio.to_thread(self._events, replies, grid, since)
        # What a failed query missed, or what another rate window gives, was not late.
        windows = [pace.window_s(self.config) for pace in catalogue.paces.values()]
        if windows == self._comparable_windows:
            self._stragglers.note(now, self._outbox.undercounted, self.readings, grid.step)
        self._comparable_windows = None if batch.failures or batch.partial else windows
        behind = grid.end < latest
        for query, table in replies.own:
            if not (complaint := custom.complaint(query, table)):
                self._useful.add(query)
            elif not (behind or query in self._useful):
                batch.warnings.add(complaint)
        batch.warnings.update(mixed_warnings(catalogue))
        kinds, addresses, kpis = self._news.since_last(self.config, self.resources.probed, grid.end)
        only_targets = catalogue.metrics <= {"up"} and not self.config.queries
        if only_targets and not (self.readings or batch.failures):  # and none of them answers
            return Poll([], grid.end, behind, NOTHING_TO_READ)
        self.last = Poll(
            [],
            grid.end,
            homes=self._homes.chosen,
            warnings=(*([BACKFILLING] if behind else []), *_warnings(batch)),
            partial=batch.partial
            or bool(batch.failures.keys() - {it.kpi for it in self.config.queries}),
            unread=unread_jobs(self.directory, self._homes, catalogue, self.readings),
        )
        return self.last._replace(
            events=events, behind=behind, kinds=kinds, addresses=addresses, kpis=kpis
        )

    async def _complete_until(self, batch: Batch, now: float) -> float:
        """All wait for the slowest exporter, or its services would seem to have gone silent."""
        paces = self.catalogue.paces.values()
        await gather(*(pace.measure_lag(batch, now) for pace in paces))
        # An exporter is late only if all its metrics are. With one reporter, it may just be dead.
        alone = {name for name, used in self.requests.used.items() if _has_one_reporter(used)}
        newest: dict[str, float] = {}
        for pace in paces:
            if pace.is_arriving(now) and (pace.what not in alone or len(paces) == 1):
                newest[pace.what] = max(newest.get(pace.what, 0.0), pace.complete_until + 1)
        complete = min([now - self._stragglers.wait_s, *newest.values()])
        if now - complete >= _LATE_S:
            late = format_duration(max(120, round((now - complete) / 60) * 60))
            batch.warnings.add(f"its samples arrive about {late} late, so the newest are missing")
        return complete

    async def _read(self, batch: Batch, grid: Grid) -> _Replies:
        replies, catalogue, config = _Replies(), self.catalogue, self.config
        states = []
        if catalogue.has(kubernetes.NAME):
            await self._inventory.read_pods(batch, grid, self._unfollowed(grid))
            states.append(self._read_states(batch, self._unfollowed(grid), replies))
        meters = [
            measured.read_meter(
                batch, Queries(it, catalogue.pace(it.metric).window_s(config), it.labels), grid
            )
            for it in self.requests.worth_reading(catalogue.meters, grid)
        ]
        replies.measured, usage, own, replies.targets, replies.builds, _ = await gather(
            gather(*meters),
            gather(*(self._read_gauge(batch, gauge, grid) for gauge in catalogue.gauges)),
            gather(*(batch.read(it.kpi, it.query, grid, ours=False) for it in config.queries)),
            batch.read("scrape targets", targets.query(grid), grid.end),
            batch.read(builds.NAME, builds.QUERY, grid),
            gather(*states),
        )
        replies.usage = list(filter(None, usage))
        replies.own = [pair for pair in zip(config.queries, own, strict=True) if pair[1]]
        for it in replies.measured:
            self._cut(it.meter.metric, grid, it.calls, it.time_spent)
        if any("job" in meter.labels for meter in catalogue.meters):
            replies.resources = await batch.read("target_info", _RESOURCES, grid)
        if abs(grid.end - self._served_at) >= _SERVED_EVERY_S:
            self._served_at = grid.end
            await gather(*(measured.read_served(batch, it, grid) for it in replies.measured))
        resources.learn(self.directory, replies.usage)
        if catalogue.has(kubernetes.NAME):
            await self._inventory.read_owners(batch, grid)
            await self._inventory.read_addresses(batch, grid)
        return replies

    async def _read_gauge(self, batch: Batch, gauge: Gauge, grid: Grid) -> resources.Read | None:
        pace = self.catalogue.pace(pace_key(gauge))
        window_s = pace.window_s(self.config)
        table = await batch.read(gauge.program, gauge.query(window_s), grid)
        if gauge.counter or pace.waited_for:
            self._cut(pace_key(gauge), grid, table)
        return table and resources.Read(gauge, window_s, table)

    async def _read_states(self, batch: Batch, grid: Grid, replies: _Replies) -> None:
        """Conditions and rollouts, for the steps that have not been followed yet."""
        if self._followed_until is None:
            end = grid.start - grid.step
            prelude = Grid(end - _PRELUDE_S, end, _PRELUDE_STEP_S)
            self._conditions.recall(await self._states(batch, prelude), prelude)
        replies.states = await self._states(batch, grid)
        queries = rollouts.QUERIES
        tables = await gather(*(batch.read(kubernetes.NAME, it, grid) for it in queries.values()))
        replies.versions = {name: it for name, it in zip(queries, tables, strict=True) if it}

    async def _states(self, batch: Batch, grid: Grid) -> dict[Rule, Table]:
        tables = await gather(*(batch.read(kubernetes.NAME, rule.query, grid) for rule in RULES))
        return {rule: table for rule, table in zip(RULES, tables, strict=True) if table}

    def _unfollowed(self, grid: Grid) -> Grid:
        """States are not read again, since a late sample does not make them wrong."""
        new = [ts for ts in grid.times if ts > (self._followed_until or 0.0)]
        return grid._replace(start=new[0] if new else grid.end)

    def _cut(self, key: str, grid: Grid, *tables: Table | None) -> None:
        """Blank the steps for which the samples are not all in."""
        incomplete = np.array(grid.times) > self.catalogue.pace(key).complete_until
        for table in filter(None, tables):
            table.values[:, incomplete] = np.nan

    def _identify(self, replies: _Replies, grid: Grid) -> None:
        directory, stated = self.directory, kubernetes.rows_of(replies.resources)
        served = [
            (it.meter.view, labels)
            for it in replies.measured
            if it.calls and "instance" in it.meter.view.pod
            for labels in it.calls.labels
        ]
        labelling.learn_claims(directory, [*served, *((_SELF_NAMED, it) for it in stated)])
        self._targets.learn(replies.targets.labels if replies.targets else (), grid.start)
        listening = [it.table for it in replies.usage if it.gauge.kpi == ADDRESS]
        self._targets.name(labels for table in listening for labels in table.labels)
        by_target = {labelling.target_of(labels): labels for labels in stated}
        for it in replies.measured:
            measured.learn_names(directory, it, by_target)
        directory.index()
        measured.learn_served(directory, replies.measured)
        for it in replies.measured:
            measured.identify_rows(directory, it)
        if join_ports(directory, replies.measured):
            directory.index()
            for it in replies.measured:
                measured.identify_rows(directory, it)
        others = [directory.owner(pod) for pod in directory.pods]
        others += [target.workload for target in directory.targets.values() if target.pod]
        for query, table in replies.own:
            others += [service for service, *_ in custom.rows(directory, query, table)]
        self._homes.choose(measured.workloads_in(replies.measured), others, grid.start)

    def _events(self, replies: _Replies, grid: Grid, since: float) -> list[Event]:
        for it in replies.measured:
            if it.routes:
                self._cut(it.meter.metric, grid, it.routes.calls, it.routes.time_spent)
        self.readings = readings = self.requests.readings(replies.measured, grid)
        running = list(builds.builds_in(self.directory, replies.builds))
        workers, upgrades = self.requests.workers, builds.upgrades(running)
        self.resources.add(readings, replies.usage, workers, upgrades, grid.start)
        for query, table in replies.own:
            custom.add(readings, self.directory, self._homes, query, table)
        self._series = max(1, sum(map(len, readings.values())))
        followed, new = self._followed_until or 0.0, self._unfollowed(grid)
        whole = running if replies.builds and not replies.builds.partial else []
        events = [
            *self._rollouts.events(replies.versions, whole, new, followed),
            *self._conditions.events(replies.states, new, followed),
            *self._outbox.events(readings, grid, since),
        ]
        if replies.states or not self.catalogue.has(kubernetes.NAME):
            self._followed_until = grid.end
        return sorted(events, key=lambda event: event.ts)


def _has_one_reporter(subjects: set[Subject]) -> bool:
    return len({subject.caller or subject.service for subject in subjects}) == 1


def _warnings(batch: Batch) -> tuple[str, ...]:
    failed = [f"{QUERY_FAILS} {what} fails: {why}" for what, why in sorted(batch.failures.items())]
    return tuple([*failed, *sorted(batch.warnings)][:_WARNINGS_SHOWN])
