"""What a ranking says of the incident as a whole: whether anything moved, when, and along what."""

import math
from typing import Literal, NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags
from blamerank.scoring.facts import CONTEXT, REASONS
from blamerank.scoring.grouped import max_by, sum_by
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.parameters.roles import EXPLAINS, NOTABLE
from blamerank.scoring.propagate.paths import flood
from blamerank.scoring.propagate.scene import Scene
from blamerank.scoring.signals import DROP, FAILING, SERIES_ROLES

# The discounts that doubt whether a fact shows a fault at all, and not just whose fault it is.
_DOUBTS = [
    REASONS.index(reason)
    for reason in (
        *(
            "noise",
            "few_calls",
            "more_traffic",
            "like_peers",
            "has_room",
            "untimely",
            "over",
            "routine",
        ),
        *("repeats", "other_kind", "not_the_node"),
    )
]


class Summary(NamedTuple):
    status: Literal["ranked", "no_anomaly", "no_data"]
    onset: float  # relative to now; NaN if nothing moved
    most: float  # the probability that the suspects may have together
    recurring: Flags  # per entity: nearly all that moved in it does so on other days too
    supported: Flags  # per edge: an anomaly crosses it
    outside: bool  # traffic fell at the entry, so the cause lies before the system

    def first_sign(self, ledger: Ledger, first: int, p: Parameters) -> float:
        """The incident's one onset. No change after the `first` suspect's trouble is its cause."""
        facts = ledger.facts
        own = (facts.entity == first) & facts.telling & ~facts.is_usual & (facts.role != CONTEXT)
        weight = facts.believed * own
        # The onset of a template that surges is known only to half a minute.
        exact = ~(facts.of_kind("log") & (facts.before >= 1.0))
        times = facts.onset[(weight > p.propagation.comparable * weight.max()) & exact]
        return float(times[times > self.onset - p.timing.first_sign_s].min(initial=self.onset))


def summary_of(ledger: Ledger, scene: Scene, p: Parameters) -> Summary:
    facts, size, signs, evidence = ledger.facts, ledger.size, scene.signs, ledger.total()
    seen, notable = scene.seen, p.weights[facts.role, NOTABLE]
    if signs and not signs.timeline.has_history:  # no series vouches for the system
        notable = np.minimum(notable, p.propagation.visible)
    # A shift that is usual at this hour counts for little, but it is no noise.
    shows = facts.strength * ledger.kept[_DOUBTS].prod(axis=0) * (facts.role != CONTEXT) / notable
    of_series = facts.role < SERIES_ROLES
    unreached = p.propagation.silence * scene.explanation.outages.down
    moved = (sum_by(facts.entity, shows * of_series, size) + unreached).max() >= 1.0
    faulty = sum_by(facts.entity, shows * ~of_series, size).max() >= 1.0

    first = int(evidence.argmax())
    onset = seen.onset if moved else math.nan
    if math.isnan(onset) and (moved or faulty):
        onset = min(float(scene.onsets[first]), 0.0)
    outside = bool(moved) and _traffic_fell_outside(ledger, scene, first)
    # With no alerting service, what moved is no fault unless somebody suffers by it now.
    present = (ledger.holder == first) & seen.harmed_now[facts.entity[ledger.fact]]
    is_felt = len(scene.inputs.symptoms) > 0 or (
        ledger.amount[present].sum() > p.propagation.comparable * evidence[first]
    )
    most, supported = 1.0, _supported_edges(scene, p)
    if outside or not ((moved and is_felt) or faulty):
        most = p.calibration.medium
    elif evidence[first] < p.propagation.certain or not _is_tied(
        ledger, scene, first, supported, p
    ):
        # Weak evidence is never sure, even with no rival, and nor is a mere coincidence.
        most = p.calibration.high

    recurring = np.zeros(size, np.bool_)
    if facts.is_usual.any():
        weight = facts.believed * (facts.role != CONTEXT)
        usual = max_by(facts.entity, weight * facts.is_usual, size)
        recurring = usual > max_by(facts.entity, weight * ~facts.is_usual, size)
    if not (seen.has_data or (signs and signs.has_data)):
        return Summary(
            "no_data", onset, min(most, p.calibration.medium), recurring, supported, outside
        )
    return Summary(
        "ranked" if moved or faulty else "no_anomaly", onset, most, recurring, supported, outside
    )


def _is_tied(ledger: Ledger, scene: Scene, first: int, supported: Flags, p: Parameters) -> bool:
    """Whether it fails by itself, or trouble is seen all the way from it to a symptom."""
    graph, symptoms = scene.inputs.graph, scene.inputs.symptoms
    fails = p.weights[:, EXPLAINS] @ ledger.by_role()[:, first] + scene.store_trouble[first]
    if fails >= p.cluster.clear or scene.seen.exhausted[first] or first in scene.placement.node:
        return True
    if not len(symptoms):
        return bool(scene.explanation.crossings.distress[first] >= p.propagation.suffering)
    reached, ends = np.zeros(graph.size), (graph.callers, graph.callees)
    reached[symptoms] = 1.0
    # A service that nothing measures may pass trouble on.
    passes = (
        supported
        | ~scene.watched[graph.callees]
        | (~scene.watched[graph.callers] & scene.affected[graph.callees])
    )
    both_ways = np.concatenate([passes, passes], dtype=np.float64)
    flood(np.concatenate(ends), np.concatenate(ends[::-1]), both_ways, reached)
    return bool(reached[first])


def _traffic_fell_outside(ledger: Ledger, scene: Scene, first: int) -> bool:
    """Whether the `first` suspect is an entry that mostly shows that fewer calls came."""
    graph, seen = scene.inputs.graph, scene.seen
    if first in graph.callees or first not in graph.callers:
        return False
    held = ledger.by_role()[:, first]
    stopped = seen.silent[first] < np.inf and not seen.has_resources[first]
    return bool(stopped or held[DROP] > held.sum() - held[DROP])


def _supported_edges(scene: Scene, p: Parameters) -> Flags:
    """The edges with an anomaly on them, or trouble at both ends. An alert counts as trouble."""
    graph, found, rules = scene.inputs.graph, scene.explanation, p.propagation
    least = rules.comparable * p.weights[:, NOTABLE]
    troubled = (scene.shown / least[:, None]).sum(axis=0) >= 1.0
    suffering = troubled.copy()
    suffering[scene.inputs.symptoms] = True
    supported: Flags = suffering[graph.callers] & troubled[graph.callees]
    supported |= found.anomalies.strength[: FAILING + 1, graph.size :].max(axis=0) >= least[FAILING]
    return supported | (found.crossings.overload > rules.suffering) | found.wrong
