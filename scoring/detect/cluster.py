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
from blamerank.scoring.facts import UNEVEN, Facts, facts_of
from blamerank.scoring.grouped import any_by
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.nodes import noisy_neighbours
from blamerank.scoring.ranker import RankerInput
from blamerank.scoring.signals import SIGNALS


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
    timeline = Timeline.of(inputs, seen.onset, seen.step_s)
    rollout = last_rollout(cluster, inputs.changes)
    conditions = weigh_conditions(cluster, rollout, timeline, rules)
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
