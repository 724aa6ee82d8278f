"""Which end of an edge answers for the latency and errors that were measured on it."""

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.parameters.metrics import Propagation
from blamerank.scoring.propagate.anomalies import Anomalies, gather
from blamerank.scoring.ranker import Graph, Series, Shifts
from blamerank.scoring.signals import FAILING, SATURATED, SLOW


def on_caller(
    graph: Graph, anomalies: Anomalies, rate: Floats, gone: Flags, p: Propagation
) -> tuple[Flags, Flags]:
    """Per (SLOW or FAILING, edge): whether its shift is the caller's doing.

    A bad network on one service spoils every edge that touches it, outbound too. So what the
    callee's own series do not show goes to the end with more of its other edges spoilt.
    `gone` are the services that stopped reporting, whose series can show nothing.
    Also returns, per edge, whether that is a guess, as there is no other edge to compare.
    """
    callers, callees, edges = graph.callers, graph.callees, slice(graph.size, None)
    ends = np.concatenate([callers, callees])
    blamed, guessed = np.zeros((2, len(callers)), np.bool_), np.zeros(len(callers), np.bool_)
    for kind in (SLOW, FAILING):
        if not anomalies.strength[kind, edges].any():
            continue
        shown = (anomalies.certainty[kind] * anomalies.added[kind])[callees]
        if kind == FAILING:  # the calls of its other callers dilute a callee's share of errors
            shown *= np.fmax(rate[callees] / rate[edges], 1.0)
        hidden = ((1.0 - p.comparable) * anomalies.added[kind, edges] > shown) & ~gone[callees]
        spoilt = hidden * anomalies.certainty[kind, edges]
        # An edge that only repeats its callee's trouble says nothing of the network.
        telling = hidden | (anomalies.watched[kind, edges] & (anomalies.strength[kind, edges] == 0))
        total = np.bincount(ends, np.tile(spoilt, 2), graph.size)
        known = np.maximum(np.bincount(ends, np.tile(telling, 2), graph.size), 1.0)
        # The edge itself counts as undecided.
        at_caller = (total[callers] - spoilt + 0.5 - p.callee_lean) / known[callers]
        at_callee = (total[callees] - spoilt + 0.5) / known[callees]
        blamed[kind] = (spoilt > 0.0) & (at_caller > at_callee) & (at_caller >= 0.5 - p.callee_lean)
        if kind == SLOW:  # the guess is that a callee which is all calm is not at fault
            is_calm = anomalies.watched[SLOW][callees] & ~anomalies.strength[:, callees].any(axis=0)
            guessed = (spoilt > 0.0) & is_calm & (known[callers] + known[callees] == 2.0)
            blamed[kind] |= guessed
    return blamed, guessed


def charge_edges(
    graph: Graph,
    series: Series,
    shifts: Shifts,
    types: Ints,
    outbound: Flags,
    anomalies: Anomalies,
    p: Propagation,
) -> tuple[Anomalies, Ints]:
    """The anomalies with each service also bearing the edges that it answers for.

    `outbound` is the result of `on_caller`. Also returns whom each series counts against.
    """
    size, blamed = graph.size, series.service.copy()
    moved = np.flatnonzero((series.edge >= 0) & (shifts.strength > 0.0))
    if not len(moved):
        return anomalies, blamed
    edge, kind = series.edge[moved], types[moved]
    traffic = (kind > FAILING) & (kind < SATURATED)  # how often to call is the caller's choice
    theirs = traffic | ((kind <= FAILING) & outbound[np.minimum(kind, FAILING), edge])
    blamed[moved[theirs]] = graph.callers[edge[theirs]]
    rows = np.where(series.edge < 0, series.service, size + series.edge)
    rows[moved[~traffic]] = blamed[moved[~traffic]]
    charged = gather(size + len(graph.callers), rows, types, shifts, p)
    for new, old in zip(charged, anomalies, strict=True):  # the edges' own rows stay as they were
        new[:, size:] = old[:, size:]
    return charged, blamed
