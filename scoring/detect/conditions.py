"""Conditions as evidence: fresh ones count, chronic ones and those of a rollout do not."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.cluster_input import (
    BROKEN,
    CORDONED,
    CRASHING,
    DOWN,
    REMOVED,
    RESTARTED,
    STARTING,
    UNREADY,
    ClusterInput,
    Conditions,
)
from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.detect.timeline import Timeline, freshness
from blamerank.scoring.facts import CANNOT_RUN, EXITS, NONE, Facts, facts_of
from blamerank.scoring.grouped import any_by, max_by, min_by, sum_by
from blamerank.scoring.parameters.cluster import ClusterParameters
from blamerank.scoring.ranker import Changes

_UNDATED_RESTARTS = 3.0  # more of them only show that the pod is old


class ConditionEvidence(NamedTuple):
    facts: Facts
    weight: Floats  # per condition: its evidence, if it were on all of its service's pods
    sick: Flags  # per pod: it has a condition that counts
    outage: Floats  # per entity, from 0 to 1: how surely it cannot serve
    retired: Flags  # per entity: it was scaled away or drained, and nobody misses it


def last_rollout(cluster: ClusterInput, changes: Changes) -> Floats:
    """When each service last got a new pod or a change; minus infinity if it never did."""
    pods, conditions = cluster.pods, cluster.conditions
    starting = conditions.state == STARTING
    services = np.concatenate([pods.service, changes.service, conditions.suspect[starting]])
    times = np.concatenate([pods.born, changes.time, conditions.since[starting]])
    return -min_by(services, -times, len(cluster.is_node))


def weigh_conditions(
    cluster: ClusterInput,
    rollout: Floats,
    missed: Flags,
    timeline: Timeline,
    parameters: ClusterParameters,
) -> ConditionEvidence:
    """`missed` are the entities without which somebody may be suffering."""
    size, pods, conditions = len(cluster.is_node), cluster.pods, cluster.conditions
    is_meant, retired = _meant(cluster, missed)
    removed = np.where(conditions.pod == NONE, DOWN, BROKEN)
    conditions = conditions._replace(
        state=np.where(conditions.state == REMOVED, removed, conditions.state)
    )
    suspect, state = conditions.suspect, conditions.state
    active, on_pod = conditions.ended == np.inf, conditions.pod != NONE
    since, dated = _dates(conditions, len(pods.service), size)
    age_s = (timeline.start - since) * np.where(dated, 1.0, parameters.undated_ageing)
    belief = freshness(age_s, timeline, parameters) * np.where(dated, 1.0, parameters.undated)
    # One that ended after the trouble began is still its cause: recovery changes nothing.
    belief *= conditions.ended > timeline.start
    # One restart during an earlier fault was part of it, or its cure.
    once = (state == RESTARTED) & (conditions.times <= 1.0)
    belief[once & dated & (since <= timeline.recovered)] *= parameters.faded

    present = pods.left == np.inf
    out = active & on_pod & np.isin(state, (BROKEN, CRASHING, STARTING, UNREADY))
    serving = present & ~any_by(conditions.pod, out, len(present))
    down = any_by(suspect, active & (state == DOWN), size) | (
        any_by(pods.service, present & pods.sampled, size) & ~any_by(pods.service, serving, size)
    )
    # A pod that leaves soon after it turns unready is being replaced or scaled away.
    leaving = np.append(~present, False)[conditions.pod]
    planned = leaving | (rollout[suspect] > conditions.seen - parameters.grace_s)
    severity, usual = _severity(conditions, dated, down, planned, parameters)
    severity *= parameters.conditions * np.where(cluster.is_node[suspect], parameters.nodes, 1.0)
    usual = np.where(is_meant, np.minimum(usual, parameters.routine / parameters.failed), usual)
    weight = belief * severity * usual

    counts, restarted = weight >= parameters.weak, state == RESTARTED
    sick = any_by(conditions.pod, counts & on_pod & (dated | ~restarted), len(present))
    # One failing pod among many is half as telling as all of them.
    share = sum_by(pods.service, sick & present, size) / np.maximum(
        sum_by(pods.service, present, size), 1.0
    )
    reach = np.where(on_pod & ~down[suspect], 0.5 + 0.5 * share[suspect], 1.0)
    own_fault = counts & np.isin(state, (BROKEN, STARTING))
    runs_and_fails = counts & on_pod & np.isin(state, (CRASHING, UNREADY, RESTARTED))
    exits = any_by(suspect, runs_and_fails, size) & ~any_by(suspect, own_fault, size)
    # Where series tell the story, the conditions of a rollout only distract.
    stands_out = max_by(suspect, weight, size) > parameters.routine
    facts = facts_of(
        "condition",
        np.flatnonzero(weight),
        role=np.where(exits[suspect], EXITS, CANNOT_RUN),
        entity=suspect,
        onset=np.where(dated, since, np.inf),
        end=conditions.ended,
        strength=severity * reach,
        telling=(weight >= parameters.faded) & (stands_out[suspect] | (not timeline.has_history)),
        untimely=belief,
        routine=usual,
    )
    outage = max_by(suspect, belief * (active & (weight >= parameters.clear)), size) * down
    return ConditionEvidence(facts, weight, sick, outage * ~cluster.is_node, retired)


def _meant(cluster: ClusterInput, missed: Flags) -> tuple[Flags, Flags]:
    """The conditions that scaling and draining bring, unless somebody suffers; and their entities.

    Those are the conditions of a workload that was scaled to zero, of an evicted pod, and of a
    node that was cordoned or has recovered, with those of its pods.
    """
    size, pods, conditions = len(cluster.is_node), cluster.pods, cluster.conditions
    suspect, state, on_pod = conditions.suspect, conditions.state, conditions.pod != NONE
    leaves = ((state == REMOVED) & ~on_pod) | ((state == CORDONED) & cluster.is_node[suspect])
    retired = any_by(suspect, leaves, size) & ~missed
    evicted = any_by(conditions.pod, (state == REMOVED) & on_pod, len(pods.service))
    # The extra items are for NONE.
    goes = np.append(evicted & ~missed[pods.service] | np.append(retired, False)[pods.node], False)
    recovered = cluster.is_node[suspect] & (conditions.ended < np.inf) & ~missed[suspect]
    return retired[suspect] | goes[conditions.pod] | recovered, retired


def _dates(conditions: Conditions, pods: int, size: int) -> tuple[Floats, Flags]:
    """When each condition's trouble began, and whether that is known.

    A pod's trouble is as old as its oldest active condition: each turn of a week-old crash loop
    brings a new restart. An undated condition takes the date of its service's others.
    """
    lasting = conditions.dated & (conditions.ended == np.inf)
    known = np.where(lasting, conditions.since, np.inf)
    on_pod = conditions.pod != NONE
    # The extra item, at index NONE, is for the conditions that are on no pod.
    of_pod = min_by(conditions.pod[on_pod], known[on_pod], pods + 1)[conditions.pod]
    of_service = min_by(conditions.suspect, known, size)[conditions.suspect]
    borrows = ~conditions.dated & (of_pod == np.inf) & (conditions.state != RESTARTED)
    inherited = np.where(borrows, of_service, of_pod)
    return np.minimum(conditions.since, inherited), conditions.dated | (inherited < np.inf)


def _severity(
    conditions: Conditions, dated: Flags, down: Flags, planned: Flags, parameters: ClusterParameters
) -> tuple[Floats, Floats]:
    """Each condition's evidence if it is fresh, and the share of it that is no routine."""
    state, suspect = conditions.state, conditions.suspect
    active, on_pod = conditions.ended == np.inf, conditions.pod != NONE
    waiting = np.isin(state, (STARTING, UNREADY))
    overdue = conditions.seen - conditions.since > parameters.grace_s
    # Replicas are unavailable for a whole rollout, but each pod only for its own start or stop.
    # Outside a rollout, a running pod has no reason to turn unready.
    stuck = np.where(planned, on_pod & overdue, overdue | (on_pod & (state == UNREADY)))
    restarts = np.where(dated, conditions.times, np.minimum(conditions.times, _UNDATED_RESTARTS))
    failed = np.isin(state, (DOWN, BROKEN, CRASHING)) | (waiting & active & down[suspect])
    severity = np.select(
        [failed, state == RESTARTED],
        [parameters.failed, parameters.restart * np.log2(1.0 + restarts)],
        parameters.degraded,
    )
    passed = waiting & ~active & ~(on_pod & stuck & (state == UNREADY))
    # A node that was cordoned when watching began is usually meant to be.
    meant = (state == CORDONED) & ~dated
    routine = (state == CORDONED) | (waiting & ~stuck)
    share = parameters.routine / parameters.degraded
    return severity, np.select([failed, passed | meant, routine], [1.0, 0.0, share], 1.0)
