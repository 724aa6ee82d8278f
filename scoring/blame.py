"""Who is at fault and who only suffers: victims are explained away along the call graph."""

from typing import NamedTuple

import numpy as np

from scoring.compiled import Floats, kernel
from scoring.kpis import ERRORS, LATENCY, NO_KIND, RATE
from scoring.links import Links
from scoring.scene import Graph
from scoring.signs import DROP, FAILING, SIGNS, SLOW, STRAINED, SURGE, Signs, clarity
from scoring.tuning import Tuning

_TRAFFIC = 0.3


class Blame(NamedTuple):
    """Per service."""

    anomaly: Floats  # all its evidence
    own: Floats  # the part that no other service accounts for
    own_errors: Floats  # the part of that which is errors
    onset: Floats  # when it first moved, or infinity


@kernel
def assign(
    graph: Graph, signs: Signs, links: Links, silent: Floats, family: int, tuning: Tuning
) -> Blame:
    size = graph.size
    weight = _weights(family, tuning)
    covered, credit, starved = _cover(graph, signs, links, silent)
    anomaly, own, own_errors = np.zeros(size), np.zeros(size), np.zeros(size)
    onset = silent.copy()
    for service in range(size):
        victim = max(covered[service, SLOW], covered[service, FAILING])
        total = signs.strength[service].sum() + (
            tuning.silence if silent[service] < np.inf else 0.0
        )
        busier = clarity(signs.strength[service, SURGE])
        for sign in range(SIGNS):
            evidence, share = weight[sign] * signs.strength[service, sign], covered[service, sign]
            anomaly[service] += evidence
            if sign in (SLOW, FAILING):
                share = share if evidence > 0.0 else victim
                evidence += weight[sign] * tuning.credit * min(credit[service, sign], 2.0 * total)
            elif sign == STRAINED:  # requests pile up in a victim, and more calls take more CPU
                share = max(0.3 * victim, 0.8 * busier)
            elif sign == SURGE:
                share = victim
            evidence *= 1.0 - tuning.explained * share
            own[service] += evidence
            if sign == FAILING:
                own_errors[service] = evidence
        for sign in range(SIGNS):
            if 4.0 * weight[sign] * signs.strength[service, sign] > anomaly[service]:
                onset[service] = min(onset[service], signs.onset[service, sign])
        if silent[service] < np.inf:
            anomaly[service] += tuning.silence
            own[service] += tuning.silence * (1.0 - tuning.explained * starved[service])
    _hand_up(graph, links.pushes, own, own_errors, tuning)
    return Blame(anomaly, own, own_errors, onset)


@kernel
def _weights(family: int, tuning: Tuning) -> Floats:
    """The family that the alert names is preferred. Traffic changes all day, so it counts least."""
    weight = np.ones(SIGNS)
    if family not in (NO_KIND, LATENCY):
        weight[SLOW] = tuning.off_family
    if family not in (NO_KIND, ERRORS):
        weight[FAILING] = tuning.off_family
    if family != RATE:
        weight[SURGE] = weight[DROP] = _TRAFFIC
    return weight


@kernel
def _cover(
    graph: Graph, signs: Signs, links: Links, silent: Floats
) -> tuple[Floats, Floats, Floats]:
    """Per sign, the share that others account for and what it accounts for; who lost a caller."""
    covered, credit = np.zeros((graph.size, SIGNS)), np.zeros((graph.size, 2))
    starved = np.zeros(graph.size)
    for edge in range(len(graph.callers)):
        caller, callee = graph.callers[edge], graph.callees[edge]
        if caller == callee:
            continue
        for sign in (SLOW, FAILING):
            share = links.explains[edge, sign]
            covered[caller, sign] += share * (1.0 - covered[caller, sign])
            credit[callee, sign] += share * signs.strength[caller, sign]
        covered[callee, SLOW] += links.drags[edge] * (1.0 - covered[callee, SLOW])

        # Fewer calls arrive when the caller fails, is gone, or gets fewer itself.
        if silent[caller] < np.inf:
            starved[callee] = 1.0
        fell = (1.0 - signs.growth[caller]) / max(1.0 - signs.growth[callee], 1e-9)
        fewer = max(min(fell, 1.0), clarity(signs.strength[caller, FAILING]), starved[callee])
        covered[callee, DROP] = max(covered[callee, DROP], fewer)
    return covered, credit, starved


@kernel
def _hand_up(graph: Graph, pushes: Floats, own: Floats, own_errors: Floats, tuning: Tuning) -> None:
    """A surge's victims pass their evidence up to where the surge starts."""
    passed, pushed = np.zeros(graph.size), np.zeros(graph.size)
    for _ in range(graph.size):
        settled = True
        for edge in range(len(pushes)):
            caller, callee = graph.callers[edge], graph.callees[edge]
            pushed[callee] = max(pushed[callee], pushes[edge])
            evidence = pushes[edge] * max(own[callee], passed[callee])
            if evidence > passed[caller]:
                passed[caller], settled = evidence, False
        if settled:
            break
    for service in range(graph.size):
        kept = 1.0 - tuning.explained * pushed[service]
        own[service] = kept * (own[service] + passed[service])
        own_errors[service] *= kept
