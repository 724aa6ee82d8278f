"""What crosses each edge: trouble that rises from the callee, or that the caller presses down."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.grouped import max_by, ramp
from blamerank.scoring.parameters.metrics import Propagation
from blamerank.scoring.propagate.anomalies import FROM_NOTHING, Anomalies
from blamerank.scoring.propagate.paths import flood
from blamerank.scoring.ranker import Graph
from blamerank.scoring.signals import FAILING, SATURATED, SLOW, SURGE

_TINY = 1e-12


class Crossings(NamedTuple):
    """Per edge unless said, from 0 to 1."""

    explains: Floats  # (SLOW or FAILING, edge): the share of the caller's that the callee explains
    carries: Floats  # the share of the caller's worst trouble that comes through this edge
    drag: Floats  # how far the caller's slowness explains the callee's
    overload: Floats  # how far the caller's surge explains the callee's trouble
    distress: Floats  # per service: how clearly its requests suffer


def calls_per_request(graph: Graph, rate: Floats) -> Floats:
    """Per edge: its calls for each request that the caller serves; 1 where rates are unknown."""
    on_edge = rate[graph.size :]
    # Without a rate on the edge, a callee's calls are shared out by its callers' own traffic.
    served = rate[graph.callers]
    shared = rate[: graph.size] / np.maximum(
        np.bincount(graph.callees, np.fmax(served, 0.0), graph.size), _TINY
    )
    calls = np.where(np.isnan(on_edge), shared[graph.callees] * served, on_edge) / served
    return np.where(np.isnan(calls), 1.0, calls)


def callee_to_caller(
    graph: Graph, anomalies: Anomalies, calls: Floats, down: Floats, hungry: Floats, p: Propagation
) -> tuple[Floats, Floats]:
    """How much of each caller's latency and errors its callee explains, as (type, edge).

    Also returns how strongly each service's requests suffer, as (type, service).
    """
    callers, callees, size = graph.callers, graph.callees, graph.size
    strength, added = anomalies.strength[:2, :size].copy(), anomalies.added[:2, :size].copy()
    for kind in (SLOW, FAILING):  # a service without such series passes on what its callees show
        blind = 1.0 - anomalies.watched[kind][callers]
        if blind.any():
            flood(callees, callers, blind, strength[kind])
            flood(callees, callers, blind, added[kind])
    certainty = np.minimum(strength / p.certain, 1.0)[:, callees]

    # A tail percentile feels even a callee that few requests reach.
    felt = added[:, callees] * calls
    felt[SLOW] = added[SLOW][callees] * np.maximum(calls, np.minimum(calls / p.tail_share, 1.0))
    explains = certainty * np.minimum(p.fan_out * felt / np.maximum(added[:, callers], _TINY), 1.0)
    # A slow callee makes a caller time out, but only one that waits longer for it.
    waited = added[SLOW][callers]
    timeouts = (waited > 0.0) * p.fan_out * felt[SLOW] / np.maximum(waited, _TINY)
    # Timeouts would show among the errors of the edge, where those are measured.
    timeouts *= ~anomalies.watched[FAILING, size:] | (anomalies.strength[FAILING, size:] > 0.0)
    explains[FAILING] = np.maximum(explains[FAILING], certainty[SLOW] * np.minimum(timeouts, 1.0))
    # A data store may have no timers, and then only its saturation shows that it is slow.
    strain = anomalies.certainty[SATURATED] * ~anomalies.watched[SLOW]
    explains = np.maximum(explains, np.maximum(strain[:size], down)[callees])
    if hungry.any():  # requests may wait for a starved process before its own timers start
        left = 1.0 - max_by(callers, explains[SLOW], size)
        explains[SLOW] = np.maximum(explains[SLOW], hungry[callees] * left[callers])
    return explains * (strength[:, callers] > 0.0) * (callers != callees), strength


def drag(
    graph: Graph,
    anomalies: Anomalies,
    explains: Floats,
    calls: Floats,
    skew_s: float,
    step_s: float,
    p: Propagation,
) -> Floats:
    """A callee's timers include waiting for a slow caller to send, so slowness can run downwards.

    That is the reading when the caller slowed by much more than any callee did, and the callee
    moved later, or only in its tail, or with a sibling. `explains` is per edge, for slowness.
    """
    callers, callees, size = graph.callers, graph.callees, graph.size
    certainty, added = anomalies.certainty[SLOW], anomalies.added[SLOW]
    both: Floats = certainty[callers] * (certainty[callees] > 0.0) * (callers != callees)
    if not both.any():
        return both
    slowest = max_by(callers, (both > 0.0) * (certainty * added)[callees], size)[callers]
    excess = ramp(added[callers] / np.maximum(slowest, _TINY), p.drag, p.drag + 1.0) * both
    if not excess.any():
        return excess
    # Many slow callees may add up to the caller's delay, and then they are its cause.
    waited = np.bincount(callers, calls * (certainty * added)[callees], size)[callers]
    excess *= ramp(1.0 - waited / np.maximum(added[callers], _TINY), 0.0, p.comparable)
    unexplained = certainty[:size] * (1.0 - max_by(callers, explains, size))
    alike = unexplained[callees] * (added[callees] > p.comparable * slowest) * (both > 0.0)
    with_sibling = np.minimum(np.bincount(callers, alike, size)[callers] - alike, alike)
    onset = np.minimum(anomalies.onset[SLOW], 0.0)
    later = ramp(onset[callees] - onset[callers], step_s, step_s + skew_s)
    only_tail = anomalies.breadth[SLOW][callees] < anomalies.breadth[SLOW][callers]
    dragged: Floats = (
        excess
        * (1.0 - anomalies.certainty[SATURATED][callees])
        * np.maximum(np.maximum(later, with_sibling), only_tail)
    )
    return dragged


def overload(graph: Graph, anomalies: Anomalies, skew_s: float, p: Propagation) -> Floats:
    """How surely each edge carries a surge that came before its callee's trouble."""
    callers, callees = graph.callers, graph.callees
    growth, onset = anomalies.growth[SURGE], np.minimum(anomalies.onset, 0.0)
    if not (growth >= p.surge).any():
        return np.zeros(len(callers))
    rows = graph.size + np.arange(len(callers))
    source = np.where(anomalies.watched[SURGE][rows], rows, callers)
    target = np.where(anomalies.watched[SURGE][callees], callees, rows)
    surging = anomalies.certainty[SURGE] * (growth >= p.surge) * (growth < FROM_NOTHING)
    # Callers retry a failing callee, which raises the rate on the edge but not their own.
    clear = np.where(anomalies.certainty >= p.comparable, anomalies.onset, np.inf)
    failed = np.minimum(clear[FAILING][callees], clear[FAILING][rows])
    retries = (growth[callers] < p.surge) & (onset[SURGE][source] >= failed)
    trouble = np.minimum(clear[SLOW][callees], clear[FAILING][callees])
    delay = np.where(trouble < np.inf, trouble - onset[SURGE][source], 0.0) / skew_s
    timely = (delay >= -1.0) / (1.0 + np.maximum(delay - 1.0, 0.0) ** 2)
    brought = anomalies.added[SURGE][source] / np.maximum(anomalies.added[SURGE][target], _TINY)
    share = np.minimum(brought / p.comparable, 1.0) * (callers != callees)
    pushed: Floats = np.minimum(surging[source], surging[target]) * share * timely * ~retries
    return pushed


def crossings(
    graph: Graph,
    anomalies: Anomalies,
    rate: Floats,
    open_edges: Flags,
    down: Floats,
    hungry: Floats,
    own_timers: Flags,
    skew_s: float,
    step_s: float,
    p: Propagation,
) -> Crossings:
    """`open_edges` (SLOW or FAILING, edge) are those over which the callee can be to blame.

    `own_timers` are the services whose own latency moved. Only those can have been dragged: what
    shows on an edge alone has been given to one of its ends already.
    """
    calls = calls_per_request(graph, rate)
    explains, suffering = callee_to_caller(graph, anomalies, calls, down, hungry, p)
    explains *= open_edges
    worst = suffering.max(axis=0)
    carries = (explains * (suffering / np.maximum(worst, _TINY))[:, graph.callers]).max(axis=0)
    dragged = drag(graph, anomalies, explains[SLOW], calls, skew_s, step_s, p)
    dragged *= own_timers[graph.callees]
    explains[SLOW] *= 1.0 - dragged
    distress = np.maximum(np.minimum(worst / p.certain, 1.0), down)
    return Crossings(explains, carries, dragged, overload(graph, anomalies, skew_s, p), distress)
