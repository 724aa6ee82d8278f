"""Finds which of the metrics that blamerank reads a server has, and how often they are written."""

import math
from collections import Counter, defaultdict

from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics import kubernetes, shapes
from blamerank.consumer.sources.metrics.api import Batch, Grid, QueryError, Table, gather
from blamerank.consumer.sources.metrics.dialect import undotted
from blamerank.consumer.sources.metrics.families import FAMILIES, MIDDLEWARE
from blamerank.consumer.sources.metrics.gauges import Gauge
from blamerank.consumer.sources.metrics.programs import GAUGES, TARGETS
from blamerank.consumer.sources.metrics.promql import Meter, meters_of, metric_names
from blamerank.consumer.sources.metrics.targets import key_of
from blamerank.consumer.sources.metrics.timing import Pace
from blamerank.consumer.sources.metrics.views import View

MAX_SHAPES = 24  # each costs up to nine queries a poll
_AGAIN_S = 60.0
_LOOK_EVERY_S = 240  # within the five minutes for which a sample stays visible
_PROCESSES, _PROGRAMS = "processes", "programs"
# Asked for group by group, so that a limit which one of them hits does not hide the others.
_WANTED = {
    **{family.name: set(metric_names(family)) for family in FAMILIES},
    _PROCESSES: {"up", *(gauge.metric for gauge in GAUGES if gauge.about == "process")},
    _PROGRAMS: {it.metric for it in GAUGES if it.about != "process" and it.metric},
    kubernetes.NAME: {*kubernetes.METRICS, kubernetes.RECORDED_OWNERS},
}
_KNOWN = set[str]().union(*_WANTED.values())
# One whole series of each metric of each target, which shows what labels it has.
_SHAPES = (
    "topk by (__name__, job, instance)"
    f' (1, {{__name__=~"{shapes.CANDIDATES}", __name__!~"{shapes.IGNORED}|.*:.*"}})'
)
_SCOPES = ("cluster", "k8s_cluster_name", "env", "environment")
_SCOPED_JOBS = (
    f'group by (__name__, job, {", ".join(_SCOPES)}) ({{__name__=~"up|kube_pod_info|target_info"}})'
)


def _names_query(group: str) -> str:
    """Where OpenTelemetry's names are stored as they are, they have dots and lack `_total`."""
    names = sorted(_WANTED[group])
    if group not in (_PROCESSES, _PROGRAMS, kubernetes.NAME):
        names = [name.replace("_total", "(_total)?").replace("_", "[._]") for name in names]
    by = "__name__" if group == _PROCESSES else "__name__, job"
    return f'group by ({by}) ({{__name__=~"{"|".join(names)}"}})'


class Catalogue:
    """What has been found. A metric stays in it: when a service dies, its metrics go too."""

    def __init__(self, config: PrometheusConfig) -> None:
        self._config = config
        self.metrics: set[str] = set()
        self.meters: list[Meter] = []
        self.gauges: list[Gauge] = []
        self.jobs: set[str] = set()  # those that have more to read than `up` and their process
        self.mixed: dict[str, set[str]] = {}  # a label such as `cluster`, to the values in one job
        self.paces: dict[str, Pace] = {}  # by a meter's metric, or by `pace_key`
        self._shapes: list[View] = []
        self._jobs_of: dict[str, set[str]] = defaultdict(set)  # by metric
        self._looked_at = self._changed_at = -math.inf

    def has(self, name: str) -> bool:
        """Whether the server has this family or program."""
        if name in _WANTED:
            return not self.metrics.isdisjoint(_WANTED[name])
        return any(gauge.program == name for gauge in self.gauges)

    async def refresh(self, batch: Batch, now: float) -> None:
        """Look again, if it is time to. A server that has just started is asked at every poll."""
        settled = self.metrics and now - self._changed_at >= _AGAIN_S
        if now != self._looked_at and (not settled or abs(now - self._looked_at) >= _AGAIN_S):
            if await self._find(batch, now):
                self._changed_at = now
            await gather(*(pace.measure_interval(batch, now) for pace in self.paces.values()))
            self._looked_at = now

    async def look_back(self, batch: Batch, grid: Grid) -> None:
        """Look through a past span, since what ran then may be gone by now."""
        start = grid.end - (grid.end - grid.start) // _LOOK_EVERY_S * _LOOK_EVERY_S
        await self._find(batch, Grid(start, grid.end, _LOOK_EVERY_S))
        unpaced = [pace for pace in self.paces.values() if not pace.interval_s]
        await gather(*(pace.measure_interval(batch, grid.end) for pace in unpaced))

    def pace(self, key: str) -> Pace:
        return self.paces.get(key) or Pace(key, "")

    async def _find(self, batch: Batch, when: Grid | float) -> bool:
        """Whether there is anything new."""
        shaped, scoped, *tables = await gather(
            batch.read(MIDDLEWARE.name, _SHAPES, when),
            batch.read("clusters", _SCOPED_JOBS, when),
            *(batch.read(group, _names_query(group), when) for group in _WANTED),
        )
        self._note_scopes(scoped)
        before, dialect = (len(self.metrics), len(self._shapes)), batch.api.dialect
        had_dots, series = (
            dialect.has_dots,
            [it for table in tables if table for it in table.labels],
        )
        ours = dialect.learn({labels["__name__"] for labels in series}, _KNOWN)
        self.metrics.update(ours.values())
        self.jobs.update(labels.get("job", "") for labels in series)
        if shaped:
            ours = dialect.learn({it["__name__"] for it in shaped.labels} - ours.keys(), ()) | ours
            self._note_shapes(shaped, ours)
        for labels in (it for table in (shaped, scoped, *tables) if table for it in table.labels):
            self._jobs_of[ours.get(labels["__name__"], "")].add(labels.get("job", ""))
        if dialect.has_dots and not had_dots:
            try:
                await batch.api.query('group by ("a.b") (vector(1))', 0.0)
            except QueryError:
                dialect.quotes_labels = False
        is_new = (len(self.metrics), len(self._shapes)) != before
        if is_new:
            self._list_what_to_read()
        for meter in self.meters:  # `up` tells whether a scraped job is late, or has died
            self.paces[meter.metric].waited_for = bool(
                self._jobs_of[meter.metric] - (self._jobs_of["up"] - {""})
            )
        return is_new

    def _note_shapes(self, table: Table, ours: dict[str, str]) -> None:
        targets: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(dict)
        for labels in table.labels:
            if (name := ours[labels["__name__"]]) not in _KNOWN:
                targets[key_of(labels)].setdefault(name, set()).update(undotted(labels))
        views_of: dict[object, list[View]] = {}  # replicas are alike
        jobs: dict[View, set[str]] = defaultdict(set)
        for (job, _), metrics in targets.items():
            signature = job, frozenset((name, frozenset(own)) for name, own in metrics.items())
            if signature not in views_of:
                views_of[signature] = list(shapes.views_of(job, metrics))
            for view in views_of[signature]:
                jobs[view].add(job)
        for view in sorted(jobs, key=lambda it: (-len(jobs[it]), it)):
            if view not in self._shapes and len(self._shapes) < MAX_SHAPES:
                self._shapes.append(view)
            if view in self._shapes:
                self.jobs |= jobs[view]
                timers = (f"{timer}_count" for timer in (*view.seconds, *view.millis))
                self.metrics.update(filter(None, [view.counter, *timers]))

    def _note_scopes(self, table: Table | None) -> None:
        """Database operators have a `cluster` label too, but with a job for each value."""
        series = table.labels if table else []
        for label in _SCOPES:
            pairs = {(it.get("job"), it[label]) for it in series if label in it}
            counts = Counter(job for job, _ in pairs)
            if values := {value for job, value in pairs if counts[job] > 1}:
                self.mixed[label] = values

    def _list_what_to_read(self) -> None:
        in_ms, found = self._config.latency_unit == "ms", sorted(self._shapes, key=shapes.rank)
        self.meters = [
            meter
            for family in FAMILIES
            for meter in meters_of(family, self.metrics, in_ms, found * (family is MIDDLEWARE))
        ]
        self.gauges = [it for it in GAUGES if (it.metric or "up") in self.metrics]
        for meter in self.meters:
            self.paces.setdefault(meter.metric, Pace(meter.family.name, meter.metric))
        if "up" in self.metrics:
            self.paces.setdefault("up", Pace(TARGETS.name, "up"))
        for gauge in sorted(self.gauges, key=lambda it: it.kpi != "cpu"):
            if gauge.counter:
                # A datastore's series may just have stopped, so nothing waits for them.
                waited_for = gauge.about in ("pod", "container", "node")
                self.paces.setdefault(
                    pace_key(gauge), Pace(gauge.program, gauge.counter, waited_for)
                )


def pace_key(gauge: Gauge) -> str:
    return _PROCESSES if gauge.about == "process" else f"{gauge.program}, by {gauge.about}"
