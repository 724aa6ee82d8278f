"""The edge rules in order: what the series show of each entity, and what crosses each edge."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.detect.series import Measurement
from blamerank.scoring.detect.traces import delays_at_caller
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.anomalies import Anomalies, gather, types_of
from blamerank.scoring.propagate.attribution import charge_edges, on_caller
from blamerank.scoring.propagate.edges import Crossings, crossings
from blamerank.scoring.propagate.missing_calls import Outages, outages
from blamerank.scoring.ranker import Graph, Series
from blamerank.scoring.signals import DROP, FAILING, SLOW, UNAVAILABLE


class Explanation(NamedTuple):
    anomalies: Anomalies
    roles: Ints  # per series: what its shift says
    blamed: Ints  # per series: the service that it is evidence against
    outages: Outages
    crossings: Crossings
    wrong: Flags  # per edge: it leads to a wrong address
    guessed: Flags  # per edge: it is slow, and nothing shows which end is at fault


def explain(
    graph: Graph, series: Series, seen: Measurement, outage: Floats, p: Parameters
) -> Explanation:
    """`outage` is, per service and from 0 to 1, how surely the cluster says that it is down."""
    rules, skew_s = p.propagation, p.timing.skew_s + seen.step_s
    silent = seen.silent < np.inf
    gone = silent & seen.has_resources
    types = types_of(series.kind, seen.shifts)
    anomalies = gather(graph.size + len(graph.callers), seen.rows, types, seen.shifts, rules)
    outbound, guessed = on_caller(graph, anomalies, seen.rate, gone, rules)
    outbound[SLOW] |= delays_at_caller(graph, series, seen.shifts, p)
    own_timers = anomalies.strength[SLOW, : graph.size] > 0.0
    anomalies, blamed = charge_edges(graph, series, seen.shifts, types, outbound, anomalies, rules)

    lost = outages(graph, anomalies, silent, gone, skew_s, rules)
    if lost.down.any():  # calls that never arrive are evidence against the callee
        blamed = np.where(
            (types == DROP) & (lost.down[series.service] > rules.suffering), series.service, blamed
        )
    wrong = wrong_addresses(graph, seen, anomalies)
    unavailable = (anomalies.certainty[UNAVAILABLE] * anomalies.added[UNAVAILABLE])[: graph.size]
    down = np.max([lost.down, outage, np.minimum(unavailable, 1.0), seen.exhausted], axis=0)
    crossed = crossings(
        graph,
        anomalies,
        seen.rate,
        ~(outbound | wrong),
        down,
        seen.hungry,
        own_timers,
        skew_s,
        seen.step_s,
        rules,
    )
    return Explanation(anomalies, types, blamed, lost, crossed, wrong, guessed)


def wrong_addresses(graph: Graph, seen: Measurement, anomalies: Anomalies) -> Flags:
    """The edges to a name that fails from its first call, and has no process behind it.

    Nothing says that such a callee changed. Its caller did, by starting to call it.
    """
    failing = anomalies.strength[FAILING, : graph.size] > 0.0
    wrong: Flags = (seen.first_called & ~seen.has_resources & failing)[graph.callees]
    wrong &= failing[graph.callers]
    return wrong
