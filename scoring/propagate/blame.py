"""Who is at fault and who only suffers: victims are explained away along the call graph."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Floats
from blamerank.scoring.grouped import max_by
from blamerank.scoring.parameters.metrics import Propagation
from blamerank.scoring.propagate.anomalies import Anomalies
from blamerank.scoring.propagate.edges import Crossings
from blamerank.scoring.propagate.explain import Explanation
from blamerank.scoring.propagate.paths import flood
from blamerank.scoring.ranker import Graph
from blamerank.scoring.signals import (
    DROP,
    FAILING,
    NO_KIND,
    ROLE,
    SERIES_ROLES,
    SLOW,
    SURGE,
)


class Blame(NamedTuple):
    """Per service."""

    anomaly: Floats  # all its evidence
    own: Floats  # the part that no other service explains, and its credit for explaining others
    by_type: Floats  # (anomaly type, service): the parts of `own` that its series give
    victim: Floats  # 0 to 1: the share of its latency or errors that other services explain
    onset: Floats  # when it first moved, or infinity
    suffering: Floats  # `anomaly` without the shifts of its traffic, which its callers decide


def type_weights(family: int, p: Propagation) -> Floats:
    """The weight of each anomaly type, for an alert on this kind of KPI."""
    weight = np.ones(SERIES_ROLES)
    weight[SURGE] = weight[DROP] = p.traffic
    if family != NO_KIND:
        weight[SLOW] = weight[FAILING] = p.off_family
        weight[ROLE[family]] = 1.0
        weight[DROP] = weight[SURGE]
    return weight


def explained_shares(
    graph: Graph, anomalies: Anomalies, crossed: Crossings, starved: Floats, p: Propagation
) -> Floats:
    """The share of each anomaly that has another explanation, as (type, service), from 0 to 1."""
    size = graph.size
    left = np.ones((SERIES_ROLES, size))
    for kind in (SLOW, FAILING):
        np.multiply.at(left[kind], graph.callers, 1.0 - crossed.explains[kind])
    np.multiply.at(left[SLOW], graph.callees, 1.0 - crossed.drag)
    shares = 1.0 - left
    shares[SURGE] = np.maximum(shares[SLOW], shares[FAILING])
    shares[DROP] = starved
    return shares


def assign(graph: Graph, explanation: Explanation, family: int, p: Propagation) -> Blame:
    """`family` is the kind of KPI that the alert names, or `NO_KIND`."""
    anomalies, _, outages, crossed = explanation
    size, weight = graph.size, type_weights(family, p)[:, None]
    strength, silence = anomalies.strength[:, :size], p.silence * outages.down
    shares = explained_shares(graph, anomalies, crossed, outages.starved, p)
    victim = np.maximum(shares[SLOW], shares[FAILING])
    evidence = weight * strength
    anomaly = evidence.sum(axis=0) + silence
    telling = evidence > p.comparable * anomaly
    onset = np.where(telling, anomalies.onset[:, :size], np.inf).min(axis=0)

    by_type = evidence * (1.0 - p.explained * shares)
    own = by_type.sum(axis=0) + silence
    # A callee gains from what it explains, up to as much again as it shows itself.
    explained = (crossed.explains * evidence[:2, graph.callers]).sum(axis=0)
    credit = p.credit * np.bincount(graph.callees, explained, size)
    own += np.minimum(credit, anomaly) * (1.0 - p.explained * victim)

    if crossed.overload.any():  # a surge's victims pass their evidence up to where it starts
        reached = own.copy()
        flood(graph.callees, graph.callers, crossed.overload, reached)
        passed = max_by(graph.callers, crossed.overload * reached[graph.callees], size)
        kept = 1.0 - p.explained * max_by(graph.callees, crossed.overload, size)
        own, by_type = kept * (own + passed), kept * by_type
    suffering = anomaly - evidence[SURGE] - evidence[DROP]
    return Blame(anomaly, own, by_type, victim, onset, suffering)
