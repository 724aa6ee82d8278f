"""Asks the configured ranker one question, and keeps the answer in a form that can be stored."""

import math

import msgspec
import numpy as np

from consumer.engine.candidates import Paths, describe
from consumer.engine.settings import EngineSettings
from consumer.engine.system import Question, Snapshot, System
from consumer.engine.topology import Pair
from consumer.leads import Candidate, Status
from consumer.text import flatten
from scoring import default, paper
from scoring.paths import depths
from scoring.scene import Ranking
from scoring.tuning import Tuning

_TUNING = Tuning()


class Finding(msgspec.Struct, frozen=True):
    """`related` are the services that the first candidate's trouble demonstrably reaches.

    When nothing moved, they are those that the symptom depends on.
    """

    now: float
    status: Status
    onset: float | None
    step_s: float
    candidates: list[Candidate]
    supported: list[Pair]
    related: set[str]

    @property
    def top(self) -> Candidate | None:
        return self.candidates[0] if self.candidates and self.status == "ranked" else None

    def traced(self, system: System, symptoms: list[str]) -> list[Candidate]:
        """The candidates, with their paths to these symptoms."""
        layout = system.layout
        supported = np.zeros(len(layout.pairs), np.bool_)
        supported[[layout.edge_index[p] for p in self.supported if p in layout.edge_index]] = True
        return Paths(layout, supported).trace(self.candidates, symptoms)


class Inquiry:
    """One look at the system. Ranking it again for more symptoms reuses the measurements."""

    def __init__(self, system: System, settings: EngineSettings, question: Question) -> None:
        self._system, self._settings = system, settings
        self._snapshot = system.snapshot(question, fade_history=settings.profile == "default")
        self._observed = None
        if settings.profile == "default":
            self._observed = default.observe(self._snapshot.scene, _TUNING)

    def find(self, other_symptoms: tuple[str, ...] = ()) -> Finding:
        snapshot, shadow = self._snapshot, self._settings.shadow
        scene, index = snapshot.scene, snapshot.layout.index
        if others := [index[name] for name in other_symptoms if name in index]:
            scene = scene._replace(symptoms=np.union1d(scene.symptoms, others))
        if self._observed is None:
            return self._finding(snapshot, paper.rank(scene, shadow), "ranked", 0.0)
        ranking = default.rank(scene, self._observed, _TUNING, shadow)
        status: Status = "no_anomaly" if math.isnan(ranking.onset) else "ranked"
        return self._finding(snapshot, ranking, status, self._observed.step_s)

    def _finding(
        self, snapshot: Snapshot, ranking: Ranking, status: Status, step_s: float
    ) -> Finding:
        layout, now = snapshot.layout, snapshot.question.now
        count, queries = self._settings.candidates, self._system.windows.queries
        candidates = describe(snapshot, ranking, count, queries)
        status = status if ranking.has_data else "no_data"
        if candidates and status == "ranked":
            related = Paths(layout, ranking.supported).affected_by(candidates[0]["service"])
        else:
            reached = depths(snapshot.scene.graph, snapshot.scene.symptoms) < np.inf
            related = {snapshot.names[service] for service in np.flatnonzero(reached).tolist()}
        return Finding(
            now=now,
            status=status,
            onset=None if math.isnan(ranking.onset) else round(now + float(ranking.onset), 3),
            step_s=step_s,
            candidates=candidates,
            supported=[layout.pairs[edge] for edge in np.flatnonzero(ranking.supported).tolist()],
            related=related,
        )


def warnings_for(system: System, finding: Finding, symptom: str | None) -> list[str]:
    """What the ranker had to do without."""
    layout, warnings = system.layout, []
    for name, detail in sorted(system.sources.items()):
        if detail is not None:
            warnings.append(f"source {flatten(name, 60)} is down: {flatten(detail, 160)}")
    if not layout.keys:
        warnings.append("no samples have arrived")
    elif finding.status == "no_data" and not finding.candidates:
        warnings.append("the alerting service calls no other")
    elif finding.status == "no_data":
        warnings.append("too few samples near the alert's time")
    if not layout.pairs:
        warnings.append("no call graph, so victims cannot be told from causes")
    if symptom is None:
        warnings.append("the alert names no service, so the whole system was ranked")
    elif symptom not in layout.index:
        warnings.append(f"no samples or edges for the alerting service {flatten(symptom, 80)}")
    elif layout.pairs and symptom not in layout.linked:
        warnings.append(f"the alerting service {flatten(symptom, 80)} is not in the call graph")
    return warnings
