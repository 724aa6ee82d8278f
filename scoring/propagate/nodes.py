"""A node is to blame when what suffers is what runs on it, while pods elsewhere are well."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.cluster_input import DOWN, ClusterInput
from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.detect.replicas import ReplicaEvidence
from blamerank.scoring.facts import NONE
from blamerank.scoring.grouped import any_by, max_by, ramp, sum_by
from blamerank.scoring.parameters.cluster import ClusterParameters
from blamerank.scoring.signals import CPU, ERRORS, LATENCY, MEMORY


class Placement(NamedTuple):
    """One item per service and node that it runs on."""

    service: Ints
    node: Ints
    explained: Floats  # the share of the service's trouble that the node explains, 0 to 1


def noisy_neighbours(
    cluster: ClusterInput, replicas: ReplicaEvidence, lately: float, parameters: ClusterParameters
) -> Flags:
    """The pod series that take a node's CPU or memory: most of its rise, and much of its use.

    A workload that started after `lately`, such as a batch job, took nothing before.
    """
    pods = cluster.pods
    is_new = ~any_by(pods.service, pods.born < lately, len(cluster.is_node))[pods.service]
    series, size = cluster.pod_series, len(cluster.is_node)
    node = pods.node[series.part]
    hogs = np.zeros(len(node), np.bool_)
    # What a job takes while it warms up is taken all the same.
    latest = np.minimum(series.recent[:, -1], series.recent[:, -2])
    after = np.where(is_new[series.part], latest, replicas.after)
    for kind in (CPU, MEMORY):
        rows = np.flatnonzero((series.kind == kind) & (node != NONE) & ~np.isnan(after))
        new = is_new[series.part[rows]]
        before = np.where(new, 0.0, np.nan_to_num(replicas.before[rows]))
        added = (after[rows] - before) * (new | replicas.rose[rows])
        used, all_added = (sum_by(node[rows], part, size)[node[rows]] for part in (before, added))
        hogs[rows] = (added > 0.5 * all_added) & (added >= parameters.hog * used)
    return hogs


def blame_nodes(
    cluster: ClusterInput,
    sick: Flags,
    strained: Flags,
    condition_weight: Floats,
    troubled: Flags,
    affected: Flags,
    failing: Floats,
    parameters: ClusterParameters,
) -> Placement:
    """`sick` marks the pods with trouble of their own. The other flags are per suspect.

    `strained` are the nodes whose series moved or that have a noisy neighbour. `troubled` are the
    services with trouble that no callee explains, and `affected` those with any. `failing` is the
    share of a service's calls that began to fail.
    """
    size, pods, conditions = len(cluster.is_node), cluster.pods, cluster.conditions
    on_node = cluster.is_node[conditions.suspect]
    lost = max_by(
        conditions.suspect, condition_weight * (on_node & (conditions.state == DOWN)), size
    )
    in_condition = max_by(conditions.suspect, condition_weight * on_node, size)
    placed = (pods.node != NONE) & ((pods.left == np.inf) | sick | (lost[pods.node] > 0.0))
    service, node = pods.service[placed], pods.node[placed]
    sick = sick[placed] | (lost[node] >= parameters.clear)
    # Where no pod is singled out, a service's trouble is that of all its pods.
    singled_out = any_by(service, sick, size)
    suffers = sick | (troubled & ~singled_out)[service]

    pairs, pair = np.unique(service * size + node, return_inverse=True)
    of, on = pairs // size, pairs % size
    suffering = sum_by(pair, suffers, len(pairs))
    share = suffering / np.maximum(sum_by(service, suffers, size)[of], 1.0)
    located = share > 0.5
    several = sum_by(on, located, size) >= 2

    # Bad replicas of several services, nearly all on one node.
    well_elsewhere = sum_by(service, ~suffers, size)[of] > sum_by(pair, ~suffers, len(pairs))
    odd_ones = sum_by(on, located & well_elsewhere, size)
    by_replicas = (odd_ones >= 2) & (odd_ones >= parameters.majority * odd_ones.sum())

    # Far more of its pods suffer than of those elsewhere.
    pods_here, suffer_here = np.bincount(node, minlength=size), sum_by(node, suffers, size)
    here = sum_by(node, suffers | (affected & ~singled_out)[service], size) / pods_here.clip(1)
    pods_elsewhere = len(node) - pods_here
    elsewhere = (suffers.sum() - suffer_here) / pods_elsewhere.clip(1)
    by_contrast = ramp(here - elsewhere, parameters.chance, parameters.contrast)
    by_contrast *= several & (pods_elsewhere > 0)
    by_contrast *= suffer_here >= parameters.likelier * elsewhere * pods_here

    # It is under strain. A service that is measured only as a whole may then suffer by one pod.
    per_pod = np.isin(cluster.pod_series.kind, (LATENCY, ERRORS))
    as_a_whole = ~any_by(cluster.pod_series.entity, per_pod, size) & ~singled_out
    # But only as many of its calls can fail by a node as go to its pods there.
    as_a_whole_here = as_a_whole[of] & (failing[of] <= share * (1.0 + parameters.chance))
    possibly = located | ((suffering > 0) & as_a_whole_here)
    by_shift = strained & (sum_by(on, possibly, size) >= 2)

    by_condition = ramp(in_condition, parameters.weak, parameters.clear)
    blame = np.max([by_replicas, by_contrast, by_shift, by_condition], axis=0) * parameters.nodes
    own_sign = (by_shift | (by_condition > 0.0))[on]
    explained = blame[on] * np.where(own_sign & possibly, np.maximum(share, as_a_whole_here), share)
    explained *= located | own_sign
    return Placement(of, on, explained / np.maximum(sum_by(of, explained, size), 1.0)[of])
