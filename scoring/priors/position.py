"""How a suspect's place in the call graph, and in time, ties it to the alert."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.facts import NONE
from blamerank.scoring.grouped import any_by, max_by
from blamerank.scoring.parameters.metrics import Parameters, Priors
from blamerank.scoring.priors.pagerank import pagerank
from blamerank.scoring.propagate.paths import depths, flood
from blamerank.scoring.propagate.scene import Scene
from blamerank.scoring.ranker import Graph, Series
from blamerank.scoring.signals import ROLE, SATURATED


class Links(NamedTuple):
    """How much of the system the graph describes."""

    linked: Flags  # per service: it has an edge
    serving: Flags  # per service: it has an edge, or a series about requests
    sparseness: float  # from 0 to 1: how far edges seem to be missing


def links_of(graph: Graph, series: Series, p: Priors) -> Links:
    """A service that serves requests has an edge, so those without one show lost edges.

    One such service may just be apart from the rest.
    """
    linked = np.zeros(graph.size, np.bool_)
    linked[graph.callers] = linked[graph.callees] = True
    serving = linked | any_by(series.service, ROLE[series.kind] < SATURATED, graph.size)
    if not len(graph.callers):
        return Links(linked, serving, 1.0)
    count = int(serving.sum())
    apart = max(count - int(linked.sum()) - 1, 0)
    return Links(linked, serving, min(apart / count / p.sparse_graph, 1.0))


def connection(scene: Scene, symptoms: Ints, least: float, p: Priors) -> Floats:
    """The best product of hops from a symptom to each service, and at least `least`.

    A hop down is doubtful if the caller is seen to be healthy, or its trouble comes through another
    edge. A hop up needs trouble that the caller presses down. The symptoms' results are added, so
    that a cause of them all beats a cause of one. With no symptom, all that suffer stand in.
    """
    graph, crossed = scene.inputs.graph, scene.explanation.crossings
    callers, callees = graph.callers, graph.callees
    distress = np.where(scene.watched, crossed.distress, 1.0)
    distress[symptoms] = 1.0
    elsewhere = max_by(callers, crossed.carries, graph.size)[callers] - crossed.carries
    down = p.healthy_hop + (1.0 - p.healthy_hop) * distress[callers] * (1.0 - elsewhere)
    up = np.maximum(np.maximum(crossed.overload, crossed.drag), scene.explanation.wrong)
    up = np.maximum(up, scene.seen.lagging[callers])  # a backlog points to its consumer
    factors = np.concatenate([down, up])
    sources, targets = np.concatenate([callers, callees]), np.concatenate([callees, callers])
    total = np.zeros(graph.size)
    for symptom in symptoms.tolist() or [None]:
        reached = crossed.distress.copy() if symptom is None else np.zeros(graph.size)
        if symptom is not None:
            reached[symptom] = 1.0
        flood(sources, targets, factors, reached)
        total += np.maximum(reached, least)
    return total / total.max() if len(symptoms) > 1 else total


def relevance_of(scene: Scene, links: Links, p: Parameters) -> Floats:
    """Per entity, from 0 to 1: how far its evidence can account for the alert.

    The fewer edges there are, the less a missing connection says, and what is left to go by is
    that the two moved together.
    """
    size, symptoms, priors = scene.inputs.graph.size, scene.inputs.symptoms, p.priors
    placed, sparseness, rate = symptoms[links.linked[symptoms]], links.sparseness, scene.seen.rate
    # The graph cannot say what a symptom outside it depends on.
    least = 1.0 if len(symptoms) and not len(placed) else max(priors.unreachable, sparseness)
    relevance = connection(scene, placed, least, priors)
    if len(placed) and scene.seen.hungry.any():
        # For harm that no callee accounts for, these need a path, but no trouble on it.
        unexplained = 1.0 - scene.explained[:, placed].max()
        below = depths(scene.inputs.graph, placed) < np.inf
        relevance = np.maximum(relevance, scene.seen.hungry * unexplained * below)
    if len(symptoms):
        relevance *= np.fmin(rate[:size] / np.fmin.reduce(rate[symptoms]), 1.0) ** priors.busy
    # A workload that serves no requests is doubtful, and much more so where that is the exception
    # or a whole graph lacks it.
    apart = ~links.serving
    apart[symptoms] = False
    relevance[apart] *= priors.unconnected ** (3.0 - 2.0 * sparseness * apart.sum() / max(size, 1))
    # Where no edge can explain it away, a symptom is still most likely a victim.
    relevance[symptoms] *= priors.unconnected**sparseness
    if scene.store_trouble.any():  # a store is as close to the alert as its presumed users
        size, users, used = scene.dependencies
        relevance = np.maximum(
            relevance, max_by(used, relevance[users], size) * (scene.store_trouble > 0.0)
        )
    return relevance if scene.signs is None else _with_nodes(scene, relevance, p)


def _with_nodes(scene: Scene, relevance: Floats, p: Parameters) -> Floats:
    """A node matters as much as what runs on it. An alert on a node is about that, too."""
    assert scene.signs is not None
    is_node, pods, size = scene.signs.cluster.is_node, scene.signs.cluster.pods, len(relevance)
    service, node = pods.service[pods.node != NONE], pods.node[pods.node != NONE]
    alerts = np.zeros(size, np.bool_)
    alerts[scene.inputs.symptoms] = True
    hosted = any_by(service, alerts[node], size)
    if alerts.any() and is_node[alerts].all():
        return np.select([alerts, hosted], [1.0, p.cluster.hosted], p.priors.unreachable)
    relevance = np.maximum(relevance, hosted)
    has_pods = np.bincount(node, minlength=size) > 0
    of_node = np.where(has_pods, max_by(node, relevance[service], size), p.cluster.hosted)
    return np.where(is_node, np.maximum(of_node, alerts), relevance)


def centrality_of(scene: Scene, evidence: Floats, p: Priors) -> Floats:
    """Personalized PageRank, relative to the highest.

    The walk restarts at what has `evidence` and at what alerts, and follows anomalies downwards.
    """
    graph, symptoms, restart = scene.inputs.graph, scene.inputs.symptoms, evidence.copy()
    if len(symptoms):
        restart[symptoms] += p.symptom_restarts * max(restart.max(), p.position) / len(symptoms)
    else:
        restart += p.position
    weights = p.position + scene.shown.sum(axis=0)[graph.callees]
    rank = pagerank(graph.callers, graph.callees, weights, restart)
    return rank / max(rank.max(initial=0.0), 1e-12)


def earliness(evidence: Floats, onset: Floats, step_s: float, p: Parameters) -> tuple[Floats, int]:
    """Causes move before their victims. Per entity: a factor that is less than 1 if it is late.

    Also returns the strong suspect that moved first.
    """
    strong = evidence >= p.propagation.comparable * evidence.max(initial=0.0)
    earliest = int(np.where(strong, onset, np.inf).argmin())
    first = min(onset[earliest], 0.0) if strong[earliest] else 0.0
    late = (np.where(onset < np.inf, onset, first) - first - step_s) / (p.timing.skew_s + step_s)
    return 1.0 - p.priors.latecomer * np.minimum(np.maximum(late, 0.0), 1.0), earliest
