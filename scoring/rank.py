"""The `default` profile: one scorer over the table of facts, for every kind of entity."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.detect.alerts import alert_facts
from blamerank.scoring.detect.bocpd import change_points
from blamerank.scoring.detect.cluster import signs_of
from blamerank.scoring.detect.episodes import find_excursions
from blamerank.scoring.detect.presence import sample_spacing
from blamerank.scoring.detect.replicas import ReplicaEvidence, compare_replicas
from blamerank.scoring.detect.series import (
    Measurement,
    Scan,
    gap_facts,
    measure,
    scan,
    shift_facts,
    without,
)
from blamerank.scoring.detect.shifts import detect_shifts
from blamerank.scoring.detect.traces import with_findings
from blamerank.scoring.facts import BREAKS, CONTEXT, DELAYS, ROLES, Facts, facts_of, joined
from blamerank.scoring.grouped import best_by, max_by
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.parameters.roles import WEIGHT
from blamerank.scoring.priors.changes import (
    change_facts,
    credit_changes,
    credit_verdicts,
    verdict_facts,
)
from blamerank.scoring.priors.pagerank import pagerank
from blamerank.scoring.priors.position import (
    Links,
    centrality_of,
    earliness,
    links_of,
    relevance_of,
)
from blamerank.scoring.probability import confidence_of, hidden_shares, probabilities
from blamerank.scoring.propagate.explain import Explanation, explain
from blamerank.scoring.propagate.paths import flood
from blamerank.scoring.propagate.rules import RULES
from blamerank.scoring.propagate.scene import Scene, scene_of
from blamerank.scoring.ranker import Alerts, RankerInput, Ranking
from blamerank.scoring.signals import DROP, FAILING, NO_KIND, ROLE, SLOW, SURGE
from blamerank.scoring.summary import Summary, summary_of

_HALF_SCORE = 2.0  # the evidence that is published as a score of 0.5; it changes no order
# The first fact of every table. Through it, each suspect gains a little for its place in the graph.
_PLACE = facts_of("rest", np.zeros(1, np.int64), role=CONTEXT, entity=0, telling=False)


class Observed(NamedTuple):
    """The costly part of a ranking, which serves for any set of symptoms."""

    series: Scan
    parts: dict[int, ReplicaEvidence]
    links: Links


class DefaultRanker:
    is_reference = False
    kernels: tuple[Any, ...] = (
        detect_shifts,
        find_excursions,
        sample_spacing,
        change_points,
        flood,
        pagerank,
    )

    def __init__(self, parameters: Parameters | None = None) -> None:
        self._parameters = parameters or Parameters()

    def measure(self, inputs: RankerInput) -> Observed:
        p = self._parameters
        scanned = scan(inputs, p)
        compared = {
            dimension: compare_replicas(dimension, parts, scanned.alert.step_s, p.cluster)
            for dimension, parts in (inputs.cluster.parts.items() if inputs.cluster else ())
        }
        return Observed(scanned, compared, links_of(inputs.graph, inputs.series, p.priors))

    def rank(
        self, inputs: RankerInput, measured: Observed, shadow: Collection[str] = ()
    ) -> Ranking:
        p, links = self._parameters, measured.links
        if not len(inputs.symptoms) and inputs.alerts is not None:
            inputs = _as_alerted(inputs, inputs.alerts)
        seen = measure(inputs, measured.series, links.serving, p)
        if not inputs.graph.size:
            return _empty(seen, p)
        ledger, scene = account(inputs, seen, measured.parts, p)
        unexplained = ledger.total()

        relevance = relevance_of(scene, links, p)
        centrality = _weigh_by_position(ledger, scene, relevance, p)
        summary = summary_of(ledger, scene, p)
        hidden = hidden_shares(ledger, scene, links.sparseness, p)
        tie = _credit_context(ledger, scene, summary, relevance, centrality, shadow, p)

        evidence = ledger.total()
        hidden *= 1.0 - tie
        reach = max_by(ledger.holder, relevance[ledger.giver] * (ledger.amount > 0.0), ledger.size)
        probability = probabilities(evidence, hidden, reach, summary.most, p.calibration)
        probability[summary.recurring] *= p.detection.recurring
        ledger.amount /= evidence[ledger.holder] + _HALF_SCORE  # so that the entries sum to scores
        return Ranking(
            score=_as_score(evidence),
            eligible=evidence > 0.0,
            confidence=confidence_of(probability, p.calibration),
            terms={
                "topo": reach * centrality,
                "tele": _as_score(unexplained),
                "hist": inputs.history,
                "chg": tie,
                "baro": _as_score(scene.shown.sum(axis=0)),
            },
            ledger=ledger,
            supported=summary.supported,
            onset=summary.first_sign(ledger, int(evidence.argmax()), p),
            status=summary.status,
            probability=probability,
            recurring=summary.recurring,
            sick=scene.signs.sick if scene.signs else None,
            outside=summary.outside,
            step_s=seen.step_s,
        )


def _as_alerted(inputs: RankerInput, alerts: Alerts) -> RankerInput:
    """With no alerting service, the other alerts say where the harm is, and of what kind."""
    kinds = set(alerts.kind.tolist())
    family = kinds.pop() if len(kinds) == 1 and inputs.family == NO_KIND else inputs.family
    return inputs._replace(symptoms=np.unique(alerts.entity), family=family)


def account(
    inputs: RankerInput, seen: Measurement, parts: dict[int, ReplicaEvidence], p: Parameters
) -> tuple[Ledger, Scene]:
    """Run the detectors, enter their facts in a ledger, and let the rules move the evidence."""
    cluster, size = inputs.cluster, inputs.graph.size
    signs = signs_of(inputs, cluster, parts, seen, p) if cluster else None
    if signs and signs.conditions.retired.any():
        seen = without(seen, inputs, signs.conditions.retired)
    outage = signs.conditions.outage if signs else np.zeros(size)
    found = explain(inputs.graph, inputs.series, seen, outage, p)
    tables = [
        _PLACE,
        shift_facts(seen, with_findings(found.roles, inputs.series.kind), found.blamed, p),
        *(signs.facts if signs else ()),
    ]
    if inputs.alerts is not None and len(inputs.alerts.entity):
        tables.append(alert_facts(inputs, inputs.alerts, seen, p))
    if seen.earlier is not None:
        tables.append(seen.earlier)
    if (seen.silent < np.inf).any():
        tables.append(gap_facts(seen, p))
    if len(inputs.changes.service):
        tables.append(change_facts(inputs.changes))
    if inputs.history.any():
        tables.append(verdict_facts(inputs.history))
    ledger = open_ledger(joined(tables), inputs.family, found, seen.silent < np.inf, p)
    scene = scene_of(inputs, seen, ledger, found, signs, p)
    for rule in RULES:
        rule(ledger, scene, p)
    return ledger, scene


def open_ledger(
    facts: Facts, family: int, found: Explanation, silent: Flags, p: Parameters
) -> Ledger:
    """Each fact with the weight of its role, for an alert on this `family` of KPI."""
    weight, size = p.weights[:, WEIGHT].copy(), len(silent)
    if family != NO_KIND:
        weight[SLOW] = weight[FAILING] = p.propagation.off_family
        weight[ROLE[family]] = 1.0
        weight[DROP] = weight[SURGE]
        weight[DELAYS], weight[BREAKS] = weight[SLOW], weight[FAILING]
    counts = facts.role != CONTEXT
    ledger = Ledger(facts, size, 1.0 * counts)
    ledger.discount("other_kind", np.where(counts, weight[facts.role], 1.0))

    # Facts of one role on one entity mostly repeat each other. The strongest counts in full.
    same = (facts.named + 1) * ROLES * size + facts.role * size + facts.entity
    cells, cell = np.unique(same, return_inverse=True)
    best = best_by(cell, ledger.amount, len(cells))[cell]
    strongest = ledger.amount[best]
    others = np.bincount(cell, ledger.amount)[cell] - strongest
    kept = p.propagation.agreeing * np.minimum(strongest / np.maximum(others, 1e-12), 1.0)
    ledger.discount("repeats", np.where((best == ledger.fact) | (best < 0), 1.0, kept))

    # Calls that never arrive count against their callee as its silence would.
    if (unreached := found.outages.down * ~silent).any():
        drops = best_by(facts.entity, ledger.amount * (facts.role == DROP), size)
        gains = (drops >= 0) & (unreached > 0.0)
        ledger.amount[drops[gains]] += p.propagation.silence * unreached[gains]
    return ledger


def _weigh_by_position(ledger: Ledger, scene: Scene, relevance: Floats, p: Parameters) -> Floats:
    """Discount what lies off the alert's paths, or moved late. Returns each entity's PageRank."""
    # What a victim hands over is as close to the alert as that victim is.
    ledger.discount("off_path", np.maximum(relevance[ledger.holder], relevance[ledger.giver]))
    evidence = ledger.total()
    centrality = centrality_of(scene, evidence, p.priors)
    kept, earliest = earliness(evidence, scene.onsets, scene.seen.step_s, p)
    ledger.discount("late", kept[ledger.holder], earliest)
    ledger.discount("peripheral", (1.0 - p.priors.pagerank * (1.0 - centrality))[ledger.holder])
    return centrality


def _credit_context(
    ledger: Ledger,
    scene: Scene,
    summary: Summary,
    relevance: Floats,
    centrality: Floats,
    shadow: Collection[str],
    p: Parameters,
) -> Floats:
    """Add for the alert, changes and verdicts. Returns how closely a change precedes trouble."""
    inputs, tie = scene.inputs, np.zeros(ledger.size)
    errors = ledger.by_role()[FAILING] if len(inputs.changes.service) else tie
    # A little for each place near the alert orders the suspects of which nothing else is known.
    near = np.flatnonzero(centrality)
    ledger.add(np.zeros_like(near), near, p.priors.position * centrality[near])
    if len(inputs.changes.service):
        began = inputs.began if math.isnan(summary.onset) else summary.onset
        unexplained = ledger.total() * (1.0 - scene.victim)
        tie = credit_changes(
            ledger,
            inputs.graph,
            inputs.changes,
            scene.onsets,
            began,
            unexplained,
            errors,
            relevance,
            scene.seen.step_s,
            p,
        )
        if "chg" in shadow:
            ledger.discount(
                "shadow", np.where(ledger.facts.of_kind("change")[ledger.fact], 0.0, 1.0)
            )
    if inputs.history.any():
        credit_verdicts(ledger, p)
    return tie


def _empty(seen: Measurement, p: Parameters) -> Ranking:
    """Of a system that has no entities."""
    none, ledger = np.zeros(0), Ledger(gap_facts(seen, p), 0)
    never = none > 0.0
    return Ranking(none, never, never * 1, {}, ledger, never, math.nan, "no_data", none, never)


def _as_score(evidence: Floats) -> Floats:
    return evidence / (evidence + _HALF_SCORE)
