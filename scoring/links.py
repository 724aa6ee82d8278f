"""What crosses each edge: trouble rising from the callee, or pressed down by the caller."""

from typing import NamedTuple

import numpy as np

from scoring.compiled import Flags, Floats, kernel
from scoring.scene import Graph
from scoring.signs import FAILING, SLOW, STRAINED, SURGE, Signs, clarity
from scoring.tuning import Tuning


class Links(NamedTuple):
    """Per edge, each from 0 to 1, but for `distress`."""

    explains: Floats  # per sign (SLOW, FAILING): how far the callee accounts for the caller's
    carries: Floats  # the part of the caller's trouble that comes through this edge
    drags: Floats  # how far the caller's slowness accounts for the callee's
    pushes: Floats  # how far the caller's surge accounts for the callee's trouble
    distress: Floats  # per service: how clearly its requests suffer


@kernel
def trace(
    graph: Graph, signs: Signs, on_caller: Flags, silent: Floats, step: float, tuning: Tuning
) -> Links:
    edges = len(graph.callers)
    seen, added = _through_blind(graph, signs)
    explains, carries = np.zeros((edges, 2)), np.zeros(edges)
    for edge in range(edges):
        caller, callee = graph.callers[edge], graph.callees[edge]
        calls = _calls_per_request(graph, signs, edge)
        for sign in (SLOW, FAILING):
            if caller == callee or seen[caller, sign] == 0.0 or on_caller[edge, sign]:
                continue
            part = _felt(calls, sign) * added[callee, sign] / max(added[caller, sign], 1e-12)
            share = clarity(seen[callee, sign]) * min(tuning.fan_out * part, 1.0)
            if sign == SLOW and signs.typical[callee] < np.inf:
                part = max(part, _felt(calls, sign) * signs.typical[callee] / signs.typical[caller])
            carried = clarity(seen[callee, sign]) * min(tuning.fan_out * part, 1.0)
            # Strain can hide from a callee's own timers, and a data store may have none.
            other = clarity(0.5 * signs.strength[callee, STRAINED])
            other *= 0.5 if signs.watched[callee, SLOW] else 1.0
            if sign == FAILING:  # a slow callee makes its callers time out
                wait = _felt(calls, SLOW) * added[callee, SLOW] / max(added[caller, SLOW], 0.1)
                other = max(other, clarity(seen[callee, SLOW]) * min(tuning.fan_out * wait, 1.0))
            if silent[callee] < np.inf:
                other = 1.0
            explains[edge, sign] = max(share, other)
            if sign == FAILING and signs.growth[callee] == np.inf:
                # It has never worked, and starting to call it was the caller's own change.
                explains[edge, sign] *= 0.5
            weight = seen[caller, sign] / max(seen[caller, SLOW], seen[caller, FAILING])
            carries[edge] = max(carries[edge], weight * max(carried, 0.7 * other))

    drags = _drags(graph, signs, explains, step, tuning)
    for edge in range(edges):
        explains[edge, SLOW] *= 1.0 - drags[edge]
    distress = np.zeros(graph.size)
    for service in range(graph.size):
        gone = 1.0 if silent[service] < np.inf else 0.0
        distress[service] = max(clarity(max(seen[service, SLOW], seen[service, FAILING])), gone)
    return Links(explains, carries, drags, _pushes(graph, signs, step, tuning), distress)


@kernel
def _calls_per_request(graph: Graph, signs: Signs, edge: int) -> float:
    rate = signs.rate[graph.size + edge]
    if np.isnan(rate):
        rate = signs.rate[graph.callees[edge]]
    calls: float = rate / signs.rate[graph.callers[edge]]
    return 1.0 if np.isnan(calls) else min(calls, 10.0)


@kernel
def _felt(calls: float, sign: int) -> float:
    """How much of a callee's shift its caller feels. A tail percentile feels even rare calls."""
    return max(calls, min((20.0 if sign == SLOW else 2.0) * calls, 1.0))


@kernel
def _through_blind(graph: Graph, signs: Signs) -> tuple[Floats, Floats]:
    """What callers see of each service. One with no series of its own passes on its callees'."""
    seen, added = signs.strength.copy(), signs.added.copy()
    for _ in range(graph.size):
        settled = True
        for edge in range(len(graph.callers)):
            caller, callee = graph.callers[edge], graph.callees[edge]
            for sign in (SLOW, FAILING):
                blind = not signs.watched[caller, sign] and signs.strength[caller, sign] == 0.0
                if blind and seen[callee, sign] > seen[caller, sign]:
                    seen[caller, sign], added[caller, sign] = (
                        seen[callee, sign],
                        added[callee, sign],
                    )
                    settled = False
        if settled:
            break
    return seen, added


@kernel
def _drags(graph: Graph, signs: Signs, explains: Floats, step: float, tuning: Tuning) -> Floats:
    """A callee's timers include waiting for a slow caller to send, so slowness can run downwards.

    That is the reading when the caller slowed by much more than any callee did, and the callee
    moved later, or only in its tail, or together with a sibling.
    """
    edges = len(graph.callers)
    largest, covered = np.zeros(graph.size), np.zeros(graph.size)
    for edge in range(edges):
        caller, callee = graph.callers[edge], graph.callees[edge]
        covered[caller] = max(covered[caller], explains[edge, SLOW])
        if caller != callee:
            amount = clarity(signs.strength[callee, SLOW]) * signs.added[callee, SLOW]
            largest[caller] = max(largest[caller], amount)
    siblings, alike = np.zeros(graph.size), np.zeros(edges)
    for edge in range(edges):
        caller, callee = graph.callers[edge], graph.callees[edge]
        if caller != callee and 3.0 * signs.added[callee, SLOW] > largest[caller]:
            alike[edge] = clarity(signs.strength[callee, SLOW]) * (1.0 - covered[callee])
            siblings[caller] += alike[edge]

    drags = np.zeros(edges)
    for edge in range(edges):
        caller, callee = graph.callers[edge], graph.callees[edge]
        if (
            caller == callee
            or min(signs.strength[caller, SLOW], signs.strength[callee, SLOW]) == 0.0
        ):
            continue
        excess = signs.added[caller, SLOW] / max(largest[caller], 1e-12) - 2.0
        lag = (signs.onset[callee, SLOW] - signs.onset[caller, SLOW] - step) / max(20.0, step)
        doubt = tuning.order * min(max(lag, 0.0), 1.0)
        doubt = max(doubt, min(siblings[caller] - alike[edge], alike[edge]))
        if signs.breadth[callee] < 1.0 == signs.breadth[caller]:
            doubt = 1.0
        doubt *= min(max(excess, 0.0), 1.0)
        drags[edge] = tuning.drags * doubt * clarity(signs.strength[caller, SLOW])
    return drags


@kernel
def _pushes(graph: Graph, signs: Signs, step: float, tuning: Tuning) -> Floats:
    """How surely each edge carries a surge that its callee did not bring on itself."""
    pushes = np.zeros(len(graph.callers))
    onset, slack_s = signs.onset, max(30.0, 1.5 * step)
    for edge in range(len(pushes)):
        row, caller, callee = graph.size + edge, graph.callers[edge], graph.callees[edge]
        source = row if signs.watched[row, SURGE] else caller
        target = callee if signs.watched[callee, SURGE] else row
        if caller == callee or min(signs.growth[source], signs.growth[target]) < 1.5:
            continue
        if signs.growth[target] == np.inf:  # a callee's first calls are no surge
            continue
        # Callers retry a failing callee, which raises the rate on the edge but not their own.
        failed = min(onset[callee, FAILING], onset[row, FAILING])
        if (
            signs.growth[caller] < 1.5
            and onset[source, SURGE] >= failed
            and signs.growth[source] < 5.0
        ):
            continue
        trouble = min(onset[callee, SLOW], onset[callee, FAILING])
        delay = (trouble - onset[source, SURGE]) / slack_s if trouble < np.inf else 0.0
        if delay >= -1.0:
            part = min(10.0 * signs.added[source, SURGE] / signs.added[target, SURGE], 1.0)
            sure = clarity(min(signs.strength[source, SURGE], signs.strength[target, SURGE]))
            pushes[edge] = tuning.surges * sure * part / (1.0 + max(delay - 1.0, 0.0) ** 2)
    return pushes
