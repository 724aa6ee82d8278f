"""All that is known of the system, and its translation from names to a ranker's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from blamerank.consumer.engine.limits import (
    DEPARTED_AFTER_S,
    MAX_ADDRESSES,
    MAX_SERVICES,
    MAX_SOURCES,
    LimitError,
    capped,
)
from blamerank.consumer.engine.state import departed, rings
from blamerank.consumer.engine.state.changes import ChangeLog
from blamerank.consumer.engine.state.claims import kind_named_by
from blamerank.consumer.engine.state.cluster import Cluster
from blamerank.consumer.engine.state.cluster_view import ClusterView, view_of
from blamerank.consumer.engine.state.history import History, remember
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.engine.state.topology import Topology
from blamerank.consumer.engine.state.windows import Windows
from blamerank.consumer.events import (
    Alert,
    Change,
    Condition,
    Edge,
    EntityKind,
    Event,
    Log,
    Sample,
    SourceStatus,
)
from blamerank.consumer.identity.hosts import normal_address
from blamerank.consumer.identity.known import Known
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.leads import ChangeRef
from blamerank.scoring.compiled import Floats, Ints
from blamerank.scoring.grouped import floats, ints
from blamerank.scoring.ranker import Alerts, Changes, Graph, RankerInput, Series
from blamerank.scoring.signals import NO_KIND, family_of

_SPAN_S = 86400.0
CHANGES_BEFORE_S = 7200.0  # a rule can wait an hour before it fires
_ALERTS_BEFORE_S = 900.0  # an alert that began earlier than another is no part of its story
_MAX_FIRING = 128
_MAX_SOURCE_WARNINGS = 8
_MAX_UNREAD = 100
# A commit whose deploy was not seen may not be running yet.
_COMMIT_WEIGHT = 0.5
_ROLLOUTS = ("deploy", "rollback")


class RankRequest(NamedTuple):
    """What to rank for: the alerting services, as of `now`."""

    now: float
    began: float
    symptoms: tuple[str, ...] = ()
    family: int = NO_KIND

    @classmethod
    def of(cls, alert: Alert) -> "RankRequest":
        symptoms = (alert.service,) if alert.service else ()
        return cls(alert.ts, alert.began, symptoms, family_of(alert.kpi))


class FiringAlert(NamedTuple):
    service: str
    name: str
    began: float
    family: int


class Snapshot(NamedTuple):
    """A ranker's input, with the names behind its indices. Valid until the next event."""

    request: RankRequest
    inputs: RankerInput
    system: "System"
    layout: Layout
    names: list[str]
    places: dict[str, int]  # of the names
    changes: list[ChangeRef]  # one per row of the input's
    cluster: ClusterView | None
    alerts: Sequence[FiringAlert] = ()


@dataclass
class System:
    windows: Windows = field(default_factory=Windows)
    topology: Topology = field(default_factory=Topology)
    changes: ChangeLog = field(default_factory=ChangeLog)
    history: History = field(default_factory=History)
    sources: dict[str, str | None] = field(default_factory=dict)  # why each is down, or None
    homes: dict[str, str] = field(default_factory=dict)  # the namespace behind a bare name
    kinds: dict[str, EntityKind] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)  # the entity behind each
    source_warnings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    unread: dict[str, tuple[str, ...]] = field(default_factory=dict)  # jobs, by source
    partial: list[str] = field(default_factory=list)  # the sources that lack some replies
    cluster: Cluster = field(default_factory=Cluster)
    firing: dict[str, FiringAlert] = field(default_factory=dict)  # the latest, by id
    version: int = 0  # moves with all that a snapshot reads, but alerts and verdicts
    _layout: Layout | None = None
    _measured: tuple[tuple[int, int], set[str]] | None = None  # versions, and the names then
    _known: tuple[tuple[int, int, int], Known] | None = None

    @property
    def layout(self) -> Layout:
        version = (self.windows.version, self.topology.version, self.cluster.version)
        if self._layout is None or self._layout.version != version:
            self._layout = Layout(self.windows, self.topology, self.cluster)
        return self._layout

    @property
    def known(self) -> Known:
        """The names of all services, nodes and pods. It is far cheaper to renew than the layout."""
        version = (self.windows.version, self.topology.version, self.cluster.version)
        if self._known is None or self._known[0] != version:
            if self._measured is None or self._measured[0] != version[:2]:
                names = {key.service for key in self.windows.rows}
                names.update(*self.topology.permanent(), *self.topology.last_seen)
                self._measured = version[:2], names
            services = self._measured[1].union(self.cluster.names)
            pods = self.cluster.instances.owners
            self._known = version, Known(services, self.homes, pods, self.kinds, self.addresses)
        return self._known[1]

    def store(self, event: Event) -> bool:
        """Take in one event, or raise `LimitError`. Alerts and verdicts are not for the system.

        Returns whether it is news that could change an open incident's lead, such as a change
        not seen before. Samples are not: incidents are ranked again as the clock moves.
        """
        self.version += 1
        if type(event) is Sample:
            if event.operation is not None or (event.version and event.instance is None):
                self.cluster.add_part(event, self.windows)
            elif event.instance is not None and not is_node(event.service):
                self.cluster.add_sample(event, event.instance, self.windows)
            else:
                if self.cluster.names:
                    self.cluster.note_whole(event.service, "", event.ts, event.kpis)
                self.windows.add(event.service, "", event.ts, event.kpis)
                if event.queries:
                    self.windows.note_queries(event.service, "", event.queries)
        elif type(event) is Edge:
            self._store_edge(event)
        elif type(event) is Log:
            self._store_log(event)
        elif type(event) is Condition:
            return self.cluster.add_condition(event)
        elif type(event) is Change:
            return self.changes.add(event)
        elif type(event) is SourceStatus:
            return self._store_source(event)
        return False

    def note_alert(self, alert: Alert) -> None:
        """While it fires, an alert is a fact about its service."""
        if alert.status == "resolved":
            self.firing.pop(alert.id, None)
        elif alert.service:
            firing = FiringAlert(alert.service, alert.name, alert.began, kind_named_by(alert))
            remember(self.firing, alert.id, firing, _MAX_FIRING)

    def instance_samples(
        self, service: str, instance: str, kpi: str, end: float
    ) -> tuple[Floats, Floats]:
        """One pod's series up to `end`: its times, relative to `end`, and its values."""
        instances = self.cluster.instances
        return instances.samples(instances.owner_of(instance, service), instance, kpi, end)

    def evict(self, now: float, horizon: float) -> None:
        """Forget what has departed, and edges last seen after `horizon`. Called hourly."""
        self.version += 1
        self.windows.evict(now - DEPARTED_AFTER_S)
        self.topology.evict(now - DEPARTED_AFTER_S, horizon)
        self.changes.evict(now)
        self.cluster.evict(now, horizon)
        if names := departed.surplus(self.windows, self.topology, self.cluster, now):
            self.windows.evict(0.0, names)
            self.topology.evict(0.0, horizon, names)
            self.cluster.forget(names)

    def forget_after(self, ts: float) -> None:
        """Drop what was observed later than `ts`. Called when the clock jumps back."""
        self.version += 1
        rings.forget_after(self.windows.rings, ts)
        self.topology.evict(0.0, ts)
        self.cluster.forget_after(ts)

    def _store_edge(self, edge: Edge) -> None:
        pair = edge.caller, edge.callee
        if edge.kpis is None:
            self.topology.declare(pair)
        else:
            self.topology.observe(pair, edge.ts)
        if edge.kind == "reads_from":
            self.topology.mark_as_read(pair)
        if edge.kpis is None:
            return
        if edge.operation or edge.version:
            self.cluster.add_part(edge, self.windows)
            return
        if self.cluster.parts:
            self.cluster.note_whole(edge.callee, edge.caller, edge.ts, edge.kpis)
        self.windows.add(edge.callee, edge.caller, edge.ts, edge.kpis)
        if edge.queries:
            self.windows.note_queries(edge.callee, edge.caller, edge.queries)

    def _store_log(self, log: Log) -> None:
        """A log's source may spell the service in its own way: `CartService` for `cart`."""
        known = self.known
        service = known.resolve(log.service, log.namespace)
        if service not in known.services:
            found = known.match(log.instance, log.namespace) if log.instance else []
            service = next(iter(found or known.match(log.service, log.namespace)), service)
        spelt = log if service == log.service else replace(log, service=service)
        self.cluster.add_log(spelt, known)

    def _store_source(self, source: SourceStatus) -> bool:
        """Whether its status or its warnings changed."""
        if source.name not in self.sources and len(self.sources) >= MAX_SOURCES:
            raise LimitError(f"over the limit of {MAX_SOURCES} sources")
        if source.edges is not None:
            self.topology.replace(source.name, source.edges)
        for name, namespace in (source.homes or {}).items():
            self.settle(name, namespace)
        for name, kind in (source.kinds or {}).items():
            remember(self.kinds, name, kind, MAX_SERVICES)
        for address, name in (source.addresses or {}).items():
            remember(self.addresses, normal_address(address), name, MAX_ADDRESSES)
        for kpi, meaning in (source.kpis or {}).items():
            self.windows.declare(kpi, meaning)
        if source.unread is not None:
            self.unread[source.name] = source.unread[:_MAX_UNREAD]
        self.partial = [name for name in self.partial if name != source.name]
        self.partial += [source.name] * source.partial
        why_down = None if source.status == "up" else capped(source.detail) or "no detail"
        warnings = tuple(filter(None, map(capped, source.warnings or ())))[:_MAX_SOURCE_WARNINGS]
        was_down = self.sources.get(source.name) is not None
        changed = (
            was_down != bool(why_down) or self.source_warnings.get(source.name, ()) != warnings
        )
        self.sources[source.name], self.source_warnings[source.name] = why_down, warnings
        return changed

    def graph(self, now: float, size: int) -> Graph:
        layout, last_seen = self.layout, self.topology.last_seen
        age_s = np.zeros(len(layout.pairs))
        if layout.observed:
            age_s[layout.observed_edges] = [now - last_seen[pair] for pair in layout.observed]
        return Graph(size, layout.callers, layout.callees, age_s)

    def recent_changes(self, began: float, now: float) -> list[ChangeRef]:
        return self.changes.near(began - CHANGES_BEFORE_S, max(now, began), self.known)

    def resolve(self, name: str, namespace: str | None) -> str:
        """A name is bare in its home namespace, and `namespace/name` in any other."""
        return self.known.resolve(name, namespace)

    def settle(self, name: str, namespace: str) -> None:
        self.version += self.homes.get(name) != namespace
        remember(self.homes, name, namespace, MAX_SERVICES)

    def snapshot(self, request: RankRequest, is_reference: bool = False) -> Snapshot:
        """A reference ranker gets no cluster, no guessed roles and no verdicts that fade."""
        self.cluster.roll_up(self.windows)
        layout, now = self.layout, request.now
        names, index = layout.names, layout.index
        changed = [
            (name, change)
            for change in self.recent_changes(request.began, now)
            for name in change["services"]
            # Only a rollout proves that a name is a service. Commits name paths, and
            # configuration is often shared.
            if name in index or name in request.symptoms or not index or change["kind"] in _ROLLOUTS
        ]
        # A service can alert, or be deployed, before anything else is known of it.
        if unknown := {*request.symptoms, *(name for name, _ in changed)} - index.keys():
            names = names + sorted(unknown)
        view = None
        if self.cluster.names and not is_reference:
            view = view_of(layout, self.windows, self.known, names, request.began, now)
            names = view.names
        if len(names) > len(index):
            index = {name: entity for entity, name in enumerate(names)}

        history = np.zeros(len(names))
        for name, prior in self.history.prior(now, fade=not is_reference).items():
            if name in index:
                history[index[name]] = prior
        buffers = self.windows.rings
        series = Series(
            layout.service,
            layout.edge,
            layout.kind_by_name if is_reference else layout.kind,
            *rings.read(buffers, layout.rows, now, _SPAN_S),
            *rings.usual(buffers, layout.rows, now),
        )
        changes = Changes(
            ints([index[name] for name, _ in changed]),
            floats([change["ts"] - now for _, change in changed]),
            floats([_COMMIT_WEIGHT if c["kind"] == "commit" else 1.0 for _, c in changed]),
            floats([c.get("started_at", c["ts"]) - now for _, c in changed]),
        )
        inputs = RankerInput(
            *(self.graph(now, len(names)), series, changes, history, ints([]), request.family, 0.0),
            cluster=view.inputs if view else None,
            limits=_limits(series, *layout.limits),
            kpis=layout.kpi,
            stores=ints(sorted(index[n] for n in self._uncalled_stores(layout))),
            is_partial=bool(self.partial),
            unread=sum(map(len, self.unread.values())),
        )
        refs = [change for _, change in changed]
        return self.aimed(
            Snapshot(request, inputs, self, layout, names, index, refs, view), request
        )

    def _uncalled_stores(self, layout: Layout) -> list[str]:
        """A queue's consumers do not say who fills it."""
        return [
            name
            for name, kind in self.kinds.items()
            if name in layout.index
            and (kind == "queue" or (kind == "datastore" and name not in layout.called))
        ]

    def aimed(self, snapshot: Snapshot, request: RankRequest) -> Snapshot:
        """The snapshot with this request's symptoms, family and start, and today's alerts."""
        index, now = snapshot.places, snapshot.request.now
        alerts = sorted(
            alert
            for alert in set(self.firing.values())  # those of a service's pods are one fact
            if alert.service in index and request.began - _ALERTS_BEFORE_S <= alert.began <= now
        )
        inputs = snapshot.inputs._replace(
            symptoms=ints(sorted(index[name] for name in request.symptoms)),
            family=request.family,
            began=request.began - now,
            alerts=Alerts(
                ints([index[alert.service] for alert in alerts]),
                floats([alert.began - now for alert in alerts]),
                ints([alert.family for alert in alerts]),
            ),
        )
        return snapshot._replace(request=request._replace(now=now), inputs=inputs, alerts=alerts)


def _limits(series: Series, limited: Ints, limits: Ints) -> Floats | None:
    """Per series: the latest value of its limit, or NaN."""
    if not len(limited):
        return None
    latest, ends = np.full(len(series.kind), np.nan), series.starts[limits + 1]
    filled = ends > series.starts[limits]
    latest[limited[filled]] = series.values[ends[filled] - 1]
    return np.where(latest > 0.0, latest, np.nan)  # programs report 0 or -1 for no limit
