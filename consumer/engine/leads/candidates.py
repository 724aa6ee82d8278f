"""A ranking's arrays as named suspects."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from blamerank.consumer.engine.leads.cluster_facts import ClusterFacts
from blamerank.consumer.engine.leads.suspects import (
    NearbyChange,
    SeriesShift,
    Suspect,
)
from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.engine.state.windows import SeriesKey
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.leads import REPORTING, ChangeRef, Confidence
from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.ranker import Ranking

_CONFIDENCE: tuple[Confidence, ...] = ("low", "medium", "high")
_DIGITS = 6
_PROBABILITY_STEPS = 10_000
_MAX_EVIDENCE = 5
_MAX_CHANGES = 3
_FAINT = 0.1  # of the service's strongest evidence


def best_services(score: Floats, eligible: Flags, names: Sequence[str], count: int) -> list[int]:
    """By published score descending, then by name."""
    services = np.flatnonzero(eligible)
    rounded = score[services].round(_DIGITS)
    if len(services) > count:
        near = rounded >= np.partition(rounded, -count)[-count]
        services, rounded = services[near], rounded[near]
    pairs = zip(rounded.tolist(), services.tolist(), strict=True)
    return [service for _, service in sorted(pairs, key=lambda p: (-p[0], names[p[1]]))[:count]]


def describe(
    snapshot: Snapshot, ranking: Ranking, count: int, queries: Mapping[SeriesKey, str]
) -> list[Suspect]:
    """The `count` best suspects, best first."""
    services = best_services(ranking.score, ranking.eligible, snapshot.names, count)
    numbers = np.array([ranking.score, *ranking.terms.values()])[:, services].round(_DIGITS)
    facts = None
    if snapshot.cluster is not None and ranking.cluster is not None and ranking.cluster.signs:
        now = snapshot.request.now
        facts = ClusterFacts(snapshot.cluster, ranking.cluster.signs, snapshot.names, now)
    moved = np.flatnonzero(ranking.shifts.strength)
    against: dict[int, list[tuple[float, int]]] = {service: [] for service in services}
    strengths, blamed = ranking.shifts.strength[moved].tolist(), ranking.blamed[moved].tolist()
    for i, strength, service in zip(moved.tolist(), strengths, blamed, strict=True):
        if service in against:
            against[service].append((-strength, i))
    changed = snapshot.inputs.changes.service.tolist()

    suspects: list[Suspect] = []
    for service, (score, *terms) in zip(services, numbers.T.tolist(), strict=True):
        name = snapshot.names[service]
        evidence = _evidence(snapshot, ranking, service, against[service], queries)
        changes = [c for c, of in zip(snapshot.changes, changed, strict=True) if of == service]
        suspects.append(
            Suspect(
                service=name,
                score=score,
                confidence=_CONFIDENCE[ranking.confidence[service]],
                terms=dict(zip(ranking.terms, terms, strict=True)),
                evidence=evidence,
                changes=_nearest(changes, _first_sign(snapshot, ranking, service, evidence))
                if changes
                else [],
                recurring=bool(ranking.recurring[service]),
                namespace=_namespace(name, snapshot.homes),
                probability=_probability(ranking, service),
                instances=facts.odd_pods(service, evidence) if facts else [],
                conditions=facts.conditions(service) if facts else [],
                logs=facts.templates(service) if facts else [],
                outside=ranking.outside and not suspects,
            )
        )
    return suspects


def _evidence(
    snapshot: Snapshot,
    ranking: Ranking,
    service: int,
    series: list[tuple[float, int]],
    queries: Mapping[SeriesKey, str],
) -> list[SeriesShift]:
    """The strongest first. `series` has the negated strength and the index of each that moved."""
    shifts, now, evidence = ranking.shifts, snapshot.request.now, []
    if (since := float(ranking.silent[service])) < np.inf:
        evidence.append(SeriesShift.of(REPORTING, 1.0, 0.0, now + since))
    shown = sorted(series)[:_MAX_EVIDENCE]
    for minus_strength, i in shown:
        if minus_strength <= _FAINT * shown[0][0]:
            key = snapshot.layout.keys[i]
            evidence.append(
                SeriesShift.of(
                    key.kpi,
                    shifts.before.item(i),
                    shifts.after.item(i),
                    now + shifts.onset.item(i),
                    edge=(key.caller, key.service) if key.caller else None,
                    query=queries.get(key),
                    recurring=shifts.recurring.item(i),
                    intermittent=shifts.intermittent.item(i),
                )
            )
    return evidence


def _first_sign(
    snapshot: Snapshot, ranking: Ranking, service: int, evidence: list[SeriesShift]
) -> float:
    """When the suspect's trouble began, or else the alert."""
    onsets = [shift.onset for shift in evidence[:1]]
    if ranking.cluster is not None and ranking.cluster.onset[service] < np.inf:
        onsets.append(snapshot.request.now + float(ranking.cluster.onset[service]))
    return min(onsets, default=snapshot.request.began)


def _nearest(changes: list[ChangeRef], onset: float) -> list[NearbyChange]:
    """Those that began before the onset first, and of those the latest."""

    def distance(change: ChangeRef) -> tuple[bool, float]:
        began = change.get("started_at", change["ts"])
        return began > onset, abs(began - onset)

    return msgspec.convert(sorted(changes, key=distance)[:_MAX_CHANGES], list[NearbyChange])


def _namespace(name: str, homes: Mapping[str, str]) -> str | None:
    return None if is_node(name) else name.rpartition("/")[0] or homes.get(name)


def _probability(ranking: Ranking, service: int) -> float | None:
    """Rounded down, so that those of one lead never sum above 1. The `paper` profile has none."""
    if ranking.cluster is None:
        return None
    return math.floor(float(ranking.probability[service]) * _PROBABILITY_STEPS) / _PROBABILITY_STEPS
