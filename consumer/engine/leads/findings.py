"""Asks the configured ranker for a ranking, and keeps the answer in a form that can be stored."""

import math
from typing import Literal

import msgspec
import numpy as np

from blamerank.consumer.engine.leads.candidates import describe
from blamerank.consumer.engine.leads.others import Unlisted, others_of
from blamerank.consumer.engine.leads.routes import Paths
from blamerank.consumer.engine.leads.suspects import Route, Suspect
from blamerank.consumer.engine.leads.timing import timed_snapshot
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.clock import Clock
from blamerank.consumer.engine.state.history import Signature
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.engine.state.system import RankRequest, Snapshot, System
from blamerank.consumer.engine.state.topology import Pair
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.leads import Status
from blamerank.consumer.text import flatten, format_duration
from blamerank.scoring.compiled import Flags
from blamerank.scoring.profiles import RANKERS
from blamerank.scoring.propagate.paths import depths
from blamerank.scoring.ranker import Ranking
from blamerank.scoring.signals import RATE, kind_of

_MOVED = 0.3  # the least strength of a shift that shows a service to be caught up in a fault
_WITH_ONSET_S = 120.0
# Samples that end further than this before the alert may not show the fault yet.
_LAG_S, _LAG_STEPS = 120.0, 3.0

Connection = Literal["connected", "unconnected", "unknown"]


class Finding(msgspec.Struct, frozen=True):
    """One ranking, by name, as of `now`.

    `supported` are the edges that an anomaly crosses. `related` are the services that the first
    suspect's trouble reaches over them; when nothing moved, those that the symptom depends on.
    """

    now: float
    status: Status
    onset: float | None
    step_s: float
    suspects: list[Suspect]
    supported: list[Pair]
    related: frozenset[str]
    connection: Connection = "connected"  # between the first suspect and the symptoms
    provisional: bool = False  # the samples up to the alert were not in
    too_old: bool = False  # the alert began before the oldest samples
    unexplained: float | None = None  # None if the ranker gives no probabilities
    caveats: list[str] = []
    others: list[Unlisted] = []

    @property
    def top(self) -> Suspect | None:
        """The first suspect, if anything moved."""
        return self.suspects[0] if self.suspects and self.status == "ranked" else None

    @property
    def signature(self) -> Signature:
        suspects = self.suspects if self.top else []
        return frozenset((s.service, kind_of(shift.kpi)) for s in suspects for shift in s.evidence)

    def routes(self, system: System, symptoms: list[str]) -> list[Route]:
        """Each suspect's route to these symptoms."""
        layout = system.layout
        supported = np.zeros(len(layout.pairs), np.bool_)
        supported[[layout.edge_index[p] for p in self.supported if p in layout.edge_index]] = True
        return Paths(layout, supported).trace([s.service for s in self.suspects], symptoms)


class Analysis:
    """One measurement of the system, which is the costly part. It can be ranked many times."""

    def __init__(
        self, system: System, clock: Clock, settings: EngineSettings, request: RankRequest
    ) -> None:
        self._system, self._settings, self._request = system, settings, request
        self._ranker = RANKERS[settings.profile]
        self._snapshot, self._too_old, self._caveats = timed_snapshot(
            system, clock, request, self._ranker
        )
        self._lag_s = math.inf if clock.now is None else request.now - clock.now
        self._measured = self._ranker.measure(self._snapshot.inputs)

    def find(self, request: RankRequest) -> Finding:
        """The ranking for this request's symptoms and family, as of the measurement."""
        return self._finding(*self._rank(request))

    def find_apart(self, request: RankRequest, found: Finding, dependencies: bool) -> Finding:
        """The ranking for symptoms that the first suspect of `found` has no part in.

        With `dependencies`, they and the services that they depend on remain suspects.
        """
        snapshot, ranking = self._rank(request)
        eligible = ranking.eligible & _dependencies(snapshot) & dependencies
        ranking = ranking._replace(eligible=eligible)
        moved = ranking.blamed[ranking.shifts.strength >= _MOVED]
        if not (ranking.confidence[eligible].any() or eligible[moved].any()):
            ranking = ranking._replace(status="no_anomaly", onset=math.nan)
        apart = self._finding(snapshot, ranking)
        other = flatten(found.suspects[0].service, 60)
        caveat = f"{other} is in trouble too, but nothing connects it to this alert"
        return msgspec.structs.replace(apart, caveats=[caveat, *apart.caveats])

    def _rank(self, request: RankRequest) -> tuple[Snapshot, Ranking]:
        snapshot = self._snapshot
        if request != self._request:
            index, names = snapshot.layout.index, snapshot.names
            symptoms = [
                index[name] if name in index else names.index(name, len(index))
                for name in request.symptoms
                if name in index or name in names[len(index) :]
            ]
            inputs = snapshot.inputs._replace(
                symptoms=np.array(sorted(symptoms), np.int64), family=request.family
            )
            asked = snapshot.request._replace(symptoms=request.symptoms, family=request.family)
            snapshot = snapshot._replace(inputs=inputs, request=asked)
        ranking = self._ranker.rank(snapshot.inputs, self._measured, self._settings.shadow)
        if ranking.status == "no_data":  # whatever old samples show is a hint at most
            ranking = ranking._replace(confidence=np.zeros_like(ranking.confidence))
        return snapshot, ranking

    def _finding(self, snapshot: Snapshot, ranking: Ranking) -> Finding:
        layout, now = snapshot.layout, snapshot.request.now
        count, queries = self._settings.candidates, self._system.windows.queries
        suspects = describe(snapshot, ranking, count, queries)
        supported = [layout.pairs[edge] for edge in ranking.supported.nonzero()[0].tolist()]
        connection: Connection = "unknown"
        if suspects and ranking.status == "ranked":
            top = suspects[0].service
            related = _affected_by(top, supported, layout)
            connection = _connection(snapshot, ranking, top, related)
        else:
            reached = np.flatnonzero(_dependencies(snapshot))
            related = {snapshot.names[service] for service in reached.tolist()}

        caveats = list(self._caveats)
        lagging = self._lag_s > max(_LAG_S, _LAG_STEPS * ranking.step_s)
        if lagging and self._lag_s < math.inf and ranking.step_s > 0.0:
            caveats.insert(0, f"the newest samples are {format_duration(self._lag_s)} old")
        # With no samples at all, a lead from conditions or logs has nothing to wait for.
        waiting = lagging and (self._lag_s < math.inf or ranking.status == "no_data")
        return Finding(
            now=self._request.now,
            status=ranking.status,
            onset=None if math.isnan(ranking.onset) else round(now + float(ranking.onset), 3),
            step_s=ranking.step_s,
            suspects=suspects,
            supported=supported,
            related=frozenset(related),
            connection=connection,
            provisional=waiting or self._too_old,
            too_old=self._too_old,
            unexplained=None if ranking.cluster is None else _unexplained(suspects),
            caveats=caveats,
            others=others_of(snapshot, ranking, {suspect.service for suspect in suspects}),
        )


def _unexplained(suspects: list[Suspect]) -> float:
    """What the listed leave of 1, such that a reader's own sum of them all is not above it."""
    listed = sum(suspect.probability or 0.0 for suspect in suspects)
    rest = round(1.0 - listed, 4)
    return max(rest if listed + rest <= 1.0 else round(rest - 1e-4, 4), 0.0)


def _affected_by(suspect: str, supported: list[Pair], layout: Layout) -> set[str]:
    """It, what runs on it, and the callers that its trouble reaches over the supported edges."""
    callers: dict[str, list[str]] = {}
    for caller, callee in supported:
        callers.setdefault(callee, []).append(caller)
    waiting = [suspect, *(layout.cluster.services_on(suspect) if is_node(suspect) else ())]
    reached = set(waiting)
    while waiting:
        new = [caller for caller in callers.get(waiting.pop(), ()) if caller not in reached]
        reached.update(new)
        waiting += new
    return reached


def _dependencies(snapshot: Snapshot) -> Flags:
    """Per suspect: whether it is a symptom, or is called by one, directly or not."""
    return depths(snapshot.inputs.graph, snapshot.inputs.symptoms) < np.inf


def _connection(snapshot: Snapshot, ranking: Ranking, top: str, related: set[str]) -> Connection:
    """Whether a symptom depends on the first suspect, or moved with it for no reason of its own."""
    symptoms, inputs, layout = snapshot.request.symptoms, snapshot.inputs, snapshot.layout
    if not related.isdisjoint(symptoms):
        return "connected"
    if any(is_node(name) and top in layout.cluster.services_on(name) for name in symptoms):
        return "connected"
    dependencies = _dependencies(snapshot)
    if dependencies[snapshot.names.index(top)]:
        return "connected"
    shifts, series = ranking.shifts, inputs.series
    near_s = max(_WITH_ONSET_S, 2.0 * ranking.step_s)
    moved = (shifts.strength >= _MOVED) & (np.abs(shifts.onset - ranking.onset) <= near_s)
    own = np.isin(series.service, inputs.symptoms)
    # Traffic falls all the way down a chain, so that is no fault of a callee's.
    from_callees = moved & ~own & dependencies[series.service] & (series.kind != RATE)
    has_signs = (
        ranking.cluster is not None
        and (np.abs(ranking.cluster.onset[inputs.symptoms] - ranking.onset) <= near_s).any()
    )
    if (has_signs or (moved & own).any()) and not from_callees.any():
        return "connected"
    in_graph = bool(symptoms) and layout.linked.issuperset((top, *symptoms))
    return "unconnected" if in_graph else "unknown"
