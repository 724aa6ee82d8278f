"""The records of a suspect, and a suspect as a lead's `Candidate`.

Checkpoints hold these records, so a new field needs a default.
"""

from typing import Any, Literal

import msgspec

from blamerank.consumer.identity.names import is_node
from blamerank.consumer.leads import Candidate, Confidence, Hop
from blamerank.scoring.signals import unit_of

Relation = Literal["calls", "reads_from", "runs_on"]


class SeriesShift(msgspec.Struct, frozen=True, omit_defaults=True):
    """One series that moved. `edge` is (caller, callee) if it was measured on an edge."""

    kpi: str
    before: float
    after: float
    unit: str
    onset: float
    edge: tuple[str, str] | None = None
    query: str | None = None
    recurring: bool = False
    intermittent: bool = False

    @classmethod
    def of(cls, kpi: str, before: float, after: float, onset: float, **rest: Any) -> "SeriesShift":
        """With its unit, and no more digits than a sample has."""
        before, after = float(f"{before:.5g}"), float(f"{after:.5g}")
        return cls(kpi, before, after, unit_of(kpi), round(float(onset), 3), **rest)


class NearbyChange(msgspec.Struct, frozen=True, omit_defaults=True):
    """A change to a suspect, near the incident."""

    id: str
    kind: str
    ts: float
    services: list[str]
    revision: str | None = None
    summary: str | None = None
    url: str | None = None
    author: str | None = None
    failed: bool = False
    started_at: float | None = None


class OddPod(msgspec.Struct, frozen=True, omit_defaults=True):
    """A pod that stands out. `service` is given only where the suspect is its node."""

    name: str
    node: str | None
    evidence: list[SeriesShift]
    service: str | None = None
    noisy_neighbour: bool = False


class FreshCondition(msgspec.Struct, frozen=True, omit_defaults=True):
    """One reason, over all the pods that have it."""

    reason: str
    since: float
    instances: list[str]
    replicas: int
    message: str | None = None
    restarts: int | None = None
    ended: float | None = None


class GrownTemplate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A new or surging template that the suspect wrote, or that names it."""

    service: str
    template: str
    example: str
    level: str
    count: int
    count_before: int
    onset: float
    query: str | None = None


class Suspect(msgspec.Struct, frozen=True):
    """One ranked service or node. Each list has the most telling first."""

    service: str
    score: float
    confidence: Confidence
    terms: dict[str, float]
    evidence: list[SeriesShift]
    changes: list[NearbyChange]
    recurring: bool
    namespace: str | None = None
    probability: float | None = None  # None for a profile that gives none
    instances: list[OddPod] = []
    conditions: list[FreshCondition] = []
    logs: list[GrownTemplate] = []
    outside: bool = False


class Route(msgspec.Struct, frozen=True):
    """From a suspect to a symptom. A hop is (caller, callee, whether an anomaly crosses it).

    `relations` has one item per hop, or none if all are calls.
    """

    path: list[str]
    hops: list[tuple[str, str, bool]]
    relations: list[Relation] = []


def render_candidate(suspect: Suspect, route: Route) -> Candidate:
    hops = [
        Hop(caller=caller, callee=callee, supported=shown) for caller, callee, shown in route.hops
    ]
    for hop, relation in zip(hops, route.relations, strict=False):
        if relation != "calls":
            hop["kind"] = relation
    candidate = Candidate(
        service=suspect.service,
        score=suspect.score,
        confidence=suspect.confidence,
        terms=dict(suspect.terms),
        evidence=msgspec.to_builtins(suspect.evidence),
        path=list(route.path),
        hops=hops,
        changes=msgspec.to_builtins(suspect.changes),
        recurring=suspect.recurring,
        kind="node" if is_node(suspect.service) else "service",
        namespace=suspect.namespace,
        instances=msgspec.to_builtins(suspect.instances),
        conditions=msgspec.to_builtins(suspect.conditions),
        logs=msgspec.to_builtins(suspect.logs),
    )
    for evidence in candidate["evidence"]:
        if "edge" in evidence:
            evidence["edge"] = list(evidence["edge"])
    if suspect.probability is not None:
        candidate["probability"] = suspect.probability
    if suspect.outside:
        candidate["outside"] = True
    return candidate
