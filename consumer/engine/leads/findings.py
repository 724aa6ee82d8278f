"""Asks the configured ranker for a ranking, and keeps the answer in a form that can be stored."""

import math
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from blamerank.consumer.engine.leads.candidates import best_services, candidates_of
from blamerank.consumer.engine.leads.facts import tell
from blamerank.consumer.engine.leads.timing import timed_snapshot
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.clock import Clock
from blamerank.consumer.engine.state.history import Signature, remember
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.engine.state.system import FiringAlert, RankRequest, Snapshot, System
from blamerank.consumer.engine.state.topology import Pair
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.leads import Candidate, Coverage, Fact, Moved, Status
from blamerank.consumer.render.moved import moved_in
from blamerank.consumer.text import flatten, format_duration
from blamerank.scoring.compiled import Flags
from blamerank.scoring.facts import CONTEXT
from blamerank.scoring.profiles import RANKERS
from blamerank.scoring.propagate.paths import depths
from blamerank.scoring.ranker import Ranking
from blamerank.scoring.signals import FAILING, SATURATED, kind_of

_MOVED = 0.3  # the least strength of a fact that shows an entity to be caught up in a fault
_WITH_ONSET_S = 120.0
# Samples that end further than this before the alert may not show the fault yet.
_LAG_S, _LAG_STEPS = 120.0, 3.0
_NAMES_IN_COVERAGE = 8
_MAX_REMEMBERED = 256

Connection = Literal["connected", "unconnected", "unknown"]


class Finding(msgspec.Struct, frozen=True):
    """One ranking, by name, as of `now`. Nothing in it is changed afterwards.

    `supported` are the edges that an anomaly crosses. `related` are the services that the first
    suspect's trouble reaches over them; when nothing moved, those that the symptom depends on.
    """

    now: float
    status: Status
    onset: float | None
    step_s: float
    candidates: list[Candidate]
    supported: list[Pair]
    related: frozenset[str]
    connection: Connection = "connected"  # between the first suspect and the symptoms
    provisional: bool = False  # the samples up to the alert were not in
    too_old: bool = False  # the alert began before the oldest samples
    caveats: list[str] = []
    # These three are None if the ranker's scores are no sums of facts.
    unexplained: float | None = None
    facts: list[Fact] | None = None
    coverage: Coverage | None = None
    others: list[Fact] = []  # the strongest of the facts that a lead leaves out
    also_moved: list[str] = []
    moved: list[Moved] = []
    failure: str | None = None  # why there is no ranking

    @classmethod
    def failed(cls, now: float, failure: str) -> "Finding":
        """It is provisional, so that the incident is ranked again."""
        return cls(
            now, "no_data", None, 0.0, [], [], frozenset(), provisional=True, failure=failure
        )

    @property
    def top(self) -> Candidate | None:
        """The first suspect, if anything moved."""
        return self.candidates[0] if self.candidates and self.status == "ranked" else None

    def candidate(self, name: str) -> Candidate | None:
        return next((c for c in self.candidates if c["service"] == name), None)

    @property
    def signature(self) -> Signature:
        listed = self.candidates if self.top else []
        return frozenset((c["service"], kind_of(e["kpi"])) for c in listed for e in c["evidence"])


class _Ranked(NamedTuple):
    """A ranking, and where its first suspect stands. `Finding` explains the last three."""

    snapshot: Snapshot
    ranking: Ranking
    listed: list[int]  # the candidates
    reached: Flags  # the symptoms, and what they depend on
    supported: list[Pair]
    related: set[str]
    connection: Connection


class Analysis:
    """One measurement of the system, which is the costly part. It can be ranked many times."""

    def __init__(
        self, system: System, clock: Clock, settings: EngineSettings, request: RankRequest
    ) -> None:
        self._system, self._clock, self._settings = system, clock, settings
        self._ranker = RANKERS[settings.profile]
        self._snapshot, self._too_old, self._caveats = timed_snapshot(
            system, clock, request, self._ranker.is_reference
        )
        self._measured = self._ranker.measure(self._snapshot.inputs)
        # A storm asks the same again and again. These hold while the same alerts are firing.
        self._firing: frozenset[FiringAlert] = frozenset()
        self._placed: dict[RankRequest, str | None] = {}
        self._found: dict[tuple[RankRequest, str | None], Finding] = {}
        self._latest: tuple[RankRequest, _Ranked] | None = None

    def unconnected_first(self, request: RankRequest) -> str | None:
        """The first suspect, if nothing connects it to the symptoms."""
        self._keep_up()
        if request not in self._placed:
            ranked = self._ranked(request)
            first = None
            if ranked.connection == "unconnected":
                first = ranked.snapshot.names[ranked.listed[0]]
            remember(self._placed, request, first, _MAX_REMEMBERED)
        return self._placed[request]

    def find(self, request: RankRequest, apart_from: str | None) -> Finding:
        """`apart_from` an unconnected first suspect, only the symptoms' paths are ranked."""
        self._keep_up()
        if (request, apart_from) not in self._found:
            ranked, caveats = self._ranked(request), list(self._caveats)
            if apart_from is not None:
                ranked = self._placing(ranked.snapshot, _on_paths(ranked))
                other = flatten(apart_from, 60)
                caveats.insert(
                    0, f"{other} is in trouble too, but nothing connects it to this alert"
                )
            found = self._finding(request, ranked, caveats)
            remember(self._found, (request, apart_from), found, _MAX_REMEMBERED)
        # A copy, since incidents tell their findings apart by identity.
        return msgspec.structs.replace(self._found[request, apart_from])

    def _keep_up(self) -> None:
        if (firing := frozenset(self._system.firing.values())) != self._firing:
            self._firing, self._placed, self._found, self._latest = firing, {}, {}, None

    def _ranked(self, request: RankRequest) -> _Ranked:
        if self._latest is None or self._latest[0] != request:
            snapshot = self._system.aimed(self._snapshot, request)
            ranking = self._ranker.rank(snapshot.inputs, self._measured, self._settings.shadow)
            if ranking.status == "no_data":  # whatever old samples show is a hint at most
                ranking = ranking._replace(confidence=np.zeros_like(ranking.confidence))
            self._latest = request, self._placing(snapshot, ranking)
        return self._latest[1]

    def _placing(self, snapshot: Snapshot, ranking: Ranking) -> _Ranked:
        layout, names, reached = snapshot.layout, snapshot.names, _dependencies(snapshot)
        listed = best_services(ranking.score, ranking.eligible, names, self._settings.candidates)
        supported = [layout.pairs[edge] for edge in ranking.supported.nonzero()[0].tolist()]
        # No edge leads to an outside host that only log lines name.
        facts = ranking.ledger.facts
        for entity in listed:
            if names[entity] not in layout.index:
                about = facts.of_kind("log") & ((facts.named == entity) | (facts.entity == entity))
                writers = np.unique(facts.entity[about & facts.telling]).tolist()
                supported += [(names[writer], names[entity]) for writer in writers]
        if not listed or ranking.status != "ranked":
            related = {names[entity] for entity in np.flatnonzero(reached).tolist()}
            return _Ranked(snapshot, ranking, listed, reached, supported, related, "unknown")
        related = _affected_by(names[listed[0]], supported, layout)
        connection = _connection(snapshot, ranking, listed[0], related, reached)
        return _Ranked(snapshot, ranking, listed, reached, supported, related, connection)

    def _finding(self, request: RankRequest, ranked: _Ranked, caveats: list[str]) -> Finding:
        snapshot, ranking, listed, reached, supported, related, connection = ranked
        told = tell(snapshot, ranking, listed)
        candidates = candidates_of(snapshot, ranking, told)
        lag_s = math.inf if self._clock.now is None else request.now - self._clock.now
        lagging = lag_s > max(_LAG_S, _LAG_STEPS * ranking.step_s)
        if lagging and lag_s < math.inf and ranking.step_s > 0.0:
            caveats.insert(0, f"the newest samples are {format_duration(lag_s)} old")
        # With no samples at all, a lead from conditions or logs has nothing to wait for.
        waiting = lagging and (lag_s < math.inf or ranking.status == "no_data")
        now, is_summed = snapshot.request.now, ranking.probability is not None
        onset = None if math.isnan(ranking.onset) else round(float(now + ranking.onset), 3)
        return Finding(
            now=request.now,
            status=ranking.status,
            onset=onset,
            step_s=ranking.step_s,
            candidates=candidates,
            supported=supported,
            related=frozenset(related),
            connection=connection,
            provisional=waiting or self._too_old,
            too_old=self._too_old,
            caveats=caveats,
            unexplained=_unexplained(candidates) if is_summed else None,
            facts=told.in_lead if is_summed else None,
            coverage=_coverage(snapshot, reached) if is_summed else None,
            others=told.others,
            also_moved=told.also_moved,
            moved=moved_in([*told.in_lead, *told.others], onset) if is_summed else [],
        )


def _on_paths(ranked: _Ranked) -> Ranking:
    """The ranking of the symptoms and what they depend on."""
    eligible = ranked.ranking.eligible & ranked.reached
    ranking = ranked.ranking._replace(eligible=eligible)
    moved = ranking.ledger.facts.entity[_moved(ranking)]
    if ranking.confidence[eligible].any() or eligible[moved].any():
        return ranking
    return ranking._replace(status="no_anomaly", onset=math.nan)


def _unexplained(candidates: list[Candidate]) -> float:
    """What the listed leave of 1, such that a reader's own sum of them all is not above it."""
    listed = sum(candidate["probability"] for candidate in candidates)
    rest = round(1.0 - listed, 4)
    return max(rest if listed + rest <= 1.0 else round(rest - 1e-4, 4), 0.0)


def _coverage(snapshot: Snapshot, reached: Flags) -> Coverage:
    layout, names = snapshot.layout, snapshot.names
    on_paths = reached | (not snapshot.request.symptoms)
    measured = np.zeros_like(on_paths)
    measured[layout.service] = True
    unmeasured = np.flatnonzero(on_paths & ~measured)[:_NAMES_IN_COVERAGE].tolist()
    return Coverage(
        measured=int(np.count_nonzero(on_paths & measured)),
        unmeasured=[names[entity] for entity in unmeasured],
        unlinked=layout.unlinked[:_NAMES_IN_COVERAGE],
        unread=sorted(set[str]().union(*snapshot.system.unread.values()))[:_NAMES_IN_COVERAGE],
    )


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
    """Per entity: whether it is a symptom, or is called by one, directly or not."""
    return depths(snapshot.inputs.graph, snapshot.inputs.symptoms) < np.inf


def _moved(ranking: Ranking) -> Flags:
    """Per fact: whether it shows that its entity is caught up in a fault."""
    facts = ranking.ledger.facts
    moved: Flags = (facts.believed >= _MOVED) & (facts.role != CONTEXT)
    return moved


def _connection(
    snapshot: Snapshot, ranking: Ranking, top: int, related: set[str], dependencies: Flags
) -> Connection:
    """Whether a symptom depends on the first suspect, or moved with it for no reason of its own."""
    symptoms, layout, name = snapshot.request.symptoms, snapshot.layout, snapshot.names[top]
    if dependencies[top] or not related.isdisjoint(symptoms):
        return "connected"
    if any(is_node(node) and name in layout.cluster.services_on(node) for node in symptoms):
        return "connected"
    facts, near_s = ranking.ledger.facts, max(_WITH_ONSET_S, 2.0 * ranking.step_s)
    moved = _moved(ranking) & (np.abs(facts.onset - ranking.onset) <= near_s)
    own = np.isin(facts.entity, snapshot.inputs.symptoms)
    # Traffic falls all the way down a chain, so that is no fault of a callee's.
    is_traffic = (facts.role > FAILING) & (facts.role < SATURATED)
    from_callees = moved & ~own & dependencies[facts.entity] & facts.of_kind("shift") & ~is_traffic
    if (moved & own).any() and not from_callees.any():
        return "connected"
    in_graph = bool(symptoms) and layout.linked.issuperset((name, *symptoms))
    return "unconnected" if in_graph else "unknown"
