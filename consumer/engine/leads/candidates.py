"""The best hypotheses as a lead's candidates. Their lists of evidence repeat their facts."""

import math
from collections.abc import Sequence

import numpy as np

from blamerank.consumer.engine.leads.facts import DIGITS, Told
from blamerank.consumer.engine.state.cluster_view import ClusterView
from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.leads import Candidate, Confidence
from blamerank.scoring.cluster_input import INSTANCES
from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.ranker import Ranking

CONFIDENCES: tuple[Confidence, ...] = ("low", "medium", "high")
_PROBABILITY_STEPS = 10_000
_MAX_PODS = 5
_MOST_LINES = 0.9  # of a template, from one pod, which then stands out


def best_services(score: Floats, eligible: Flags, names: Sequence[str], count: int) -> list[int]:
    """By published score descending, then by name."""
    services = np.flatnonzero(eligible)
    rounded = score[services].round(DIGITS)
    if len(services) > count:
        near = rounded >= np.partition(rounded, -count)[-count]
        services, rounded = services[near], rounded[near]
    pairs = zip(rounded.tolist(), services.tolist(), strict=True)
    return [service for _, service in sorted(pairs, key=lambda p: (-p[0], names[p[1]]))[:count]]


def candidates_of(snapshot: Snapshot, ranking: Ranking, told: Told) -> list[Candidate]:
    """The best first. They have no path yet, as that depends on the alert which a lead answers."""
    listed, candidates = list(told.of_candidate), list[Candidate]()
    numbers = np.array([ranking.score, *ranking.terms.values()])[:, listed].round(DIGITS)
    for entity, (score, *terms) in zip(listed, numbers.T.tolist(), strict=True):
        name, facts, known = (
            snapshot.names[entity],
            told.of_candidate[entity],
            snapshot.system.known,
        )
        candidate = Candidate(
            service=name,
            score=score,
            confidence=CONFIDENCES[ranking.confidence[entity]],
            terms=dict(zip(ranking.terms, terms, strict=True)),
            evidence=[fact["shift"] for fact in facts if "shift" in fact],
            path=[],
            hops=[],
            changes=[fact["change"] for fact in facts if "change" in fact],
            recurring=ranking.recurring is not None and bool(ranking.recurring[entity]),
            kind="node" if is_node(name) else "service",
            entity_kind=known.kind_of(name),
            namespace=None if is_node(name) else name.rpartition("/")[0] or known.homes.get(name),
            instances=[fact["instance"] for fact in facts if "instance" in fact],
            conditions=[fact["condition"] for fact in facts if "condition" in fact],
            logs=[fact["log"] for fact in facts if "log" in fact],
        )
        if ranking.probability is not None:  # rounded down, so that they never sum above 1
            steps = math.floor(float(ranking.probability[entity]) * _PROBABILITY_STEPS)
            candidate["probability"] = steps / _PROBABILITY_STEPS
        if ranking.outside and not candidates:
            candidate["outside"] = True
        if snapshot.cluster and ranking.sick is not None:
            pods = _pods_in_trouble(snapshot, snapshot.cluster, ranking.sick, entity, candidate)
            candidate["instances"] += [told.details.pod(pod, is_node(name)) for pod in pods]
        candidates.append(candidate)
    return candidates


def _pods_in_trouble(
    snapshot: Snapshot, cluster: ClusterView, sick: Flags, entity: int, candidate: Candidate
) -> list[int]:
    """The pods that a candidate lists beside those whose series stand out.

    For a node, these are its victims. For a service, they are the pods with its conditions or its
    new errors, unless that is all of them.
    """
    pods, names = cluster.inputs.pods, cluster.parts[INSTANCES].names
    named = {instance["name"] for instance in candidate["instances"]}
    if cluster.inputs.is_node[entity]:
        odd = [] if named else np.flatnonzero((pods.node == entity) & sick).tolist()
    elif candidate["conditions"] or candidate["logs"]:
        own = np.flatnonzero(pods.service == entity).tolist()
        marked = {name for condition in candidate["conditions"] for name in condition["instances"]}
        loud = _loud_pods(cluster, candidate, snapshot.request.now)
        odd = [pod for pod in own if (sick[pod] and names[pod] in marked) or names[pod] in loud]
        if all(pod in odd or names[pod] in named for pod in own if pods.left[pod] == np.inf):
            return []
    else:
        return []
    odd = sorted((pod for pod in odd if names[pod] not in named), key=names.__getitem__)
    return odd[: _MAX_PODS - len(named)]


def _loud_pods(cluster: ClusterView, candidate: Candidate, now: float) -> set[str]:
    """The pods that write nearly all the lines of one of its templates."""
    texts, loud = {log["template"] for log in candidate["logs"] if log["count"] > 1}, set()
    for template in cluster.templates:
        if template.service == candidate["service"] and template.text in texts:
            lines = template.lines_by_pod(now)
            loud |= {pod for pod, n in lines.items() if n > _MOST_LINES * sum(lines.values())}
    return loud
