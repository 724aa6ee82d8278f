"""Runs the detectors of conditions, logs and parts, and gathers their facts."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.cluster_input import INSTANCES, ClusterInput
from blamerank.scoring.compiled import Flags
from blamerank.scoring.detect.conditions import ConditionEvidence, last_rollout, weigh_conditions
from blamerank.scoring.detect.logs import weigh_logs
from blamerank.scoring.detect.replicas import ReplicaEvidence, part_facts
from blamerank.scoring.detect.series import Measurement
from blamerank.scoring.detect.timeline import Timeline
from blamerank.scoring.facts import NONE, UNEVEN, Facts, facts_of
from blamerank.scoring.grouped import any_by
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.nodes import noisy_neighbours
from blamerank.scoring.ranker import RankerInput
from blamerank.scoring.signals import ERRORS, FAILING, LAG, ROLE, SIGNALS


class Signs(NamedTuple):
    """The facts, and what the rules for nodes need beside them."""

    cluster: ClusterInput
    facts: list[Facts]
    timeline: Timeline
    conditions: ConditionEvidence
    replicas: ReplicaEvidence
    hogs: Flags  # per pod series: it takes its node's CPU or memory
    sick: Flags  # per pod: it has a condition, stands out, or vanished and was not replaced
    has_data: bool  # whether the cluster reported anything near the alert


def signs_of(
    inputs: RankerInput,
    cluster: ClusterInput,
    compared: dict[int, ReplicaEvidence],
    seen: Measurement,
    p: Parameters,
) -> Signs:
    """`compared` has the result of `compare_replicas` for each of the cluster's parts."""
    size, pods, rules = inputs.graph.size, cluster.pods, p.cluster
    timeline = Timeline.of(inputs, seen)
    rollout = last_rollout(cluster, inputs.changes)
    conditions = weigh_conditions(
        cluster, rollout, _missed(inputs, cluster, seen, timeline, p), timeline, rules
    )
    facts = [conditions.facts, weigh_logs(cluster, rollout, timeline, rules)]

    moved = np.zeros((size, len(SIGNALS)), np.bool_)
    shifted = seen.shifts.strength >= p.detection.faint
    moved[inputs.series.service[shifted], inputs.series.kind[shifted]] = True
    for dimension, parts in cluster.parts.items():
        found = compared[dimension]
        facts.append(part_facts(dimension, parts, found, moved[parts.entity, parts.kind]))

    lately = timeline.start - rules.lead_s
    replicas, of_pod = compared[INSTANCES], cluster.pod_series.part
    hogs = noisy_neighbours(cluster, replicas, lately, rules)
    if hogs.any():  # shown with their node, which is blamed only if its other pods suffer
        # One that did not rise has only just started.
        before = np.where(replicas.rose, replicas.before, 0.0)
        after = np.where(replicas.rose, replicas.after, cluster.pod_series.recent[:, -2:].min(1))
        columns = {"entity": pods.node[of_pod], "before": before, "after": after}
        rows = np.flatnonzero(hogs)
        facts.append(facts_of("instance", rows, role=UNEVEN, part=INSTANCES, **columns))

    replaced = any_by(pods.service, pods.born > lately - rules.grace_s, size)
    vanished = pods.sampled & (pods.left > lately) & (pods.left < np.inf) & ~replaced[pods.service]
    sick = (
        conditions.sick | vanished | any_by(of_pod, (replicas.standout > 0.0) | hogs, len(vanished))
    )
    has_data = (
        (pods.left > lately).any()
        or (cluster.conditions.ended > lately).any()
        or cluster.logs.watched[1] > lately
    )
    return Signs(cluster, facts, timeline, conditions, replicas, hogs, sick, bool(has_data))


def _missed(
    inputs: RankerInput, cluster: ClusterInput, seen: Measurement, timeline: Timeline, p: Parameters
) -> Flags:
    """Per entity: whether somebody may suffer for want of it. What is gone makes calls fail.

    That is so if it alerts, if it or a caller fails, or if no series could show it.
    """
    graph, series, pods, size = inputs.graph, inputs.series, cluster.pods, inputs.graph.size
    of_requests = ROLE[series.kind] <= FAILING
    if not (timeline.has_history and of_requests.any()):
        return np.ones(size, np.bool_)
    harmed = np.isin(series.kind, (ERRORS, LAG)) & (seen.shifts.strength >= p.propagation.visible)
    fails = any_by(series.service, harmed, size)
    is_blind = ~any_by(series.service, of_requests, size)
    is_blind[graph.callers[series.edge[of_requests & (series.edge >= 0)]]] = False
    missed = fails | any_by(graph.callees, (fails | is_blind)[graph.callers], size)
    missed[inputs.symptoms] = True
    # Nothing says who needs a workload that has no callers, so any failure may be for want of it.
    missed |= fails.any() & ~cluster.is_node & ~np.isin(np.arange(size), graph.callees)
    placed = pods.node != NONE
    return missed | any_by(pods.node[placed], fails[pods.service[placed]], size)
