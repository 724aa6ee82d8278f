"""Which end of an edge answers for what was measured on it."""

import numpy as np

from scoring.compiled import Flags, Floats, kernel
from scoring.scene import Graph
from scoring.signs import DROP, FAILING, SIGNS, SLOW, STRAINED, SURGE, Signs, clarity


@kernel
def on_caller(graph: Graph, signs: Signs, silent: Floats) -> Flags:
    """Per edge and sign: whether its shift is the caller's doing.

    A bad network on one service spoils every edge that touches it, outbound too. So what the
    callee's own series do not show goes to the end with more of its other edges spoilt.
    """
    edges = len(graph.callers)
    blamed = np.zeros((edges, SIGNS), np.bool_)
    for sign in (SLOW, FAILING):
        gap, spoilt, known = np.zeros(edges), np.zeros(graph.size), np.zeros(graph.size)
        for edge in range(edges):
            row, caller, callee = graph.size + edge, graph.callers[edge], graph.callees[edge]
            shown = clarity(signs.strength[callee, sign]) * signs.added[callee, sign]
            if signs.added[row, sign] > 1.3 * shown and silent[callee] == np.inf:
                gap[edge] = clarity(signs.strength[row, sign])
            elif signs.strength[row, sign] > 0.0 or not signs.watched[row, sign]:
                continue  # it says nothing of the network
            for end in (caller, callee):
                spoilt[end] += gap[edge]
                known[end] += 1.0
        for edge in range(edges):
            caller, callee = graph.callers[edge], graph.callees[edge]
            if gap[edge] > 0.0:
                # The edge itself counts as undecided, leaning to the callee.
                at_caller = (spoilt[caller] - gap[edge] + 0.4) / known[caller]
                at_callee = (spoilt[callee] - gap[edge] + 0.5) / known[callee]
                blamed[edge, sign] = at_caller > at_callee and at_caller >= 0.4
    for edge in range(edges):  # how often to call is the caller's choice
        blamed[edge, SURGE] = blamed[edge, DROP] = True
    return blamed


@kernel
def fold(graph: Graph, signs: Signs, blamed: Flags) -> Signs:
    """The signs, with each service also bearing those of the edges it answers for."""
    strength, added, onset = signs.strength.copy(), signs.added.copy(), signs.onset.copy()
    breadth = signs.breadth.copy()
    for edge in range(len(graph.callers)):
        row = graph.size + edge
        for sign in (SLOW, FAILING, STRAINED):
            service = graph.callers[edge] if blamed[edge, sign] else graph.callees[edge]
            seen, known = signs.strength[row, sign], strength[service, sign]
            if seen > 3.0 * known:
                added[service, sign], onset[service, sign] = 0.0, np.inf
            if seen > 0.3 * known:
                added[service, sign] = max(added[service, sign], signs.added[row, sign])
                onset[service, sign] = min(onset[service, sign], signs.onset[row, sign])
                if sign == SLOW:
                    breadth[service] = max(breadth[service], signs.breadth[row])
            strength[service, sign] = max(seen, known)
    return Signs(
        strength, added, onset, signs.watched, signs.rate, signs.growth, breadth, signs.typical
    )
