"""Services that go quiet: which are down, and which only get no calls."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.grouped import max_by
from blamerank.scoring.parameters.metrics import Propagation
from blamerank.scoring.propagate.anomalies import Anomalies
from blamerank.scoring.ranker import Graph
from blamerank.scoring.signals import DROP, FAILING, UNAVAILABLE


class Outages(NamedTuple):
    """Per service, from 0 to 1."""

    down: Floats  # how surely it is dead, or cannot be reached
    starved: Floats  # how far its callers explain why it gets fewer calls


def outages(
    graph: Graph, anomalies: Anomalies, silent: Flags, gone: Flags, skew_s: float, p: Propagation
) -> Outages:
    """`silent` services stopped reporting. Those that are `gone` stopped reporting resources too.

    When a caller's errors begin as its calls to one callee vanish, that callee is down. When
    several of its callees go quiet, or another of them fails, or it is down or gets no calls
    itself, they are victims.
    """
    callers, callees, size = graph.callers, graph.callees, graph.size
    lost = anomalies.certainty[DROP] * (1.0 - 1.0 / anomalies.growth[DROP])
    lost[:size][silent] = 1.0
    if not lost.any():
        return Outages(np.zeros(size), np.zeros(size))
    vanished = anomalies.certainty[DROP] * (anomalies.growth[DROP] * p.vanished >= 1.0)
    vanished[:size][silent] = 1.0
    quiet = np.maximum(vanished[size:], vanished[callees]) * (callers != callees)
    # A sibling that fails, or that gets fewer calls too, is a likelier story than this callee.
    amiss = np.maximum(anomalies.certainty[DROP], anomalies.certainty[FAILING])
    amiss = np.maximum(np.maximum(amiss[size:], amiss[callees]), quiet)
    siblings = np.minimum(np.bincount(callers, amiss, size)[callers] - amiss, 1.0)
    failing = anomalies.certainty[FAILING][callers]
    quiet_since = np.minimum(anomalies.onset[DROP, size:], anomalies.onset[DROP][callees])
    failed_first = (anomalies.onset[FAILING][callers] + skew_s < quiet_since) & (
        quiet_since < np.inf
    )
    idle = np.maximum(vanished, anomalies.certainty[UNAVAILABLE])[callers]
    excused = np.maximum(np.maximum(idle, siblings), failed_first)
    unreached = max_by(callees, quiet * failing * (1.0 - excused), size)

    # Fewer calls arrive when the caller fails, or gets fewer itself.
    passed_on = np.minimum(lost[callers] / np.maximum(lost[callees], 1e-9), 1.0)
    starved = max_by(callees, np.maximum(np.maximum(passed_on, failing), siblings * quiet), size)
    down = np.maximum(np.maximum(unreached, gone), silent * (1.0 - starved))
    return Outages(down, starved * (1.0 - down))
