"""How a suspect's place in the call graph ties it to the alert."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.grouped import any_by, max_by
from blamerank.scoring.parameters.metrics import Priors
from blamerank.scoring.priors.pagerank import pagerank
from blamerank.scoring.propagate.blame import Blame
from blamerank.scoring.propagate.edges import Crossings
from blamerank.scoring.propagate.paths import flood
from blamerank.scoring.ranker import Graph, Series
from blamerank.scoring.signals import ROLE, SATURATED


class Coverage(NamedTuple):
    """How much of the system the graph describes."""

    linked: Flags  # per service: it has an edge
    serving: Flags  # per service: it has an edge, or a series about requests
    sparseness: float  # from 0 to 1: how far edges seem to be missing


def coverage_of(graph: Graph, series: Series, p: Priors) -> Coverage:
    """A service that serves requests has an edge, so those without one show lost edges.

    One such service may just be apart from the rest.
    """
    linked = np.zeros(graph.size, np.bool_)
    linked[graph.callers] = linked[graph.callees] = True
    serving = linked | any_by(series.service, ROLE[series.kind] != SATURATED, graph.size)
    if not len(graph.callers):
        return Coverage(linked, serving, 1.0)
    count = int(serving.sum())
    apart = max(count - int(linked.sum()) - 1, 0)
    return Coverage(linked, serving, min(apart / count / p.sparse_graph, 1.0))


def connection(graph: Graph, symptoms: Ints, crossed: Crossings, least: float, p: Priors) -> Floats:
    """The best product of hops from a symptom to each service, and at least `least`.

    A hop down is doubtful if the caller is healthy, or its trouble comes through another edge. A
    hop up needs trouble that the caller presses down. The symptoms' results are added, so that a
    cause of them all beats a cause of one. With no symptom, all that suffer stand in for one.
    """
    callers, callees = graph.callers, graph.callees
    distress = crossed.distress.copy()
    distress[symptoms] = 1.0
    elsewhere = max_by(callers, crossed.carries, graph.size)[callers] - crossed.carries
    down = p.healthy_hop + (1.0 - p.healthy_hop) * distress[callers] * (1.0 - elsewhere)
    factors = np.concatenate([down, np.maximum(crossed.overload, crossed.drag)])
    sources, targets = np.concatenate([callers, callees]), np.concatenate([callees, callers])
    total = np.zeros(graph.size)
    for symptom in symptoms.tolist() or [None]:
        reached = distress if symptom is None else np.zeros(graph.size)
        if symptom is not None:
            reached[symptom] = 1.0
        flood(sources, targets, factors, reached)
        total += np.maximum(reached, least)
    return total / total.max() if len(symptoms) > 1 else total


def relevance_of(
    graph: Graph, symptoms: Ints, coverage: Coverage, crossed: Crossings, rate: Floats, p: Priors
) -> Floats:
    """Per service, from 0 to 1: how far its evidence can account for the alert.

    `rate` is each service's calls a second, or NaN. The fewer edges there are, the less a missing
    connection says, and what is left to go by is that the two moved together.
    """
    placed, sparseness = symptoms[coverage.linked[symptoms]], coverage.sparseness
    # The graph cannot say what a symptom outside it depends on.
    least = 1.0 if len(symptoms) and not len(placed) else max(p.unreachable, sparseness)
    relevance = connection(graph, placed, crossed, least, p)
    if len(symptoms):
        relevance *= np.fmin(rate[: graph.size] / np.fmin.reduce(rate[symptoms]), 1.0) ** p.busy
    # A workload that serves no requests is doubtful, and twice so where that is the exception
    # or a whole graph lacks it.
    apart = ~coverage.serving
    apart[symptoms] = False
    relevance[apart] *= p.unconnected ** (2.0 - sparseness * apart.sum() / max(graph.size, 1))
    # Where no edge can explain it away, a symptom is still most likely a victim.
    relevance[symptoms] *= p.unconnected**sparseness
    return relevance


def centrality_of(
    graph: Graph, symptoms: Ints, blame: Blame, relevance: Floats, p: Priors
) -> Floats:
    """Personalized PageRank, relative to the highest.

    The walk restarts at what is suspect and at what alerts, and follows anomalies downwards.
    """
    restart = blame.own * relevance
    if len(symptoms):
        restart[symptoms] += 0.5 * max(restart.max(), p.position) / len(symptoms)
    else:
        restart += p.position
    rank = pagerank(
        graph.callers, graph.callees, p.position + blame.anomaly[graph.callees], restart
    )
    return rank / max(rank.max(initial=0.0), 1e-12)
