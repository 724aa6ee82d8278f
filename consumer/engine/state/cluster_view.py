"""The cluster at one moment, as a ranker's arrays and the names behind them."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from blamerank.consumer.engine.state.cluster import Cluster
from blamerank.consumer.engine.state.conditions import EXPIRY_S, Episode
from blamerank.consumer.engine.state.instances import MAX_POD_KPIS, Instances
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.engine.state.log_view import grown_templates
from blamerank.consumer.engine.state.logs import Template
from blamerank.consumer.engine.state.pod_table import NO_SAMPLE, WIDTH
from blamerank.consumer.engine.state.workload import NEVER, Pod, Workload
from blamerank.consumer.identity.known import Known
from blamerank.consumer.identity.names import is_node
from blamerank.scoring.cluster_input import NONE, ClusterInput, Conditions, Pods, PodSeries
from blamerank.scoring.compiled import Ints
from blamerank.scoring.grouped import flags, floats, ints
from blamerank.scoring.signals import DIRECTION, UP

_RECENT, _BASELINE = 5, 7  # samples of each pod series
_BASELINE_SHARE = 0.7  # of the time before the alert; the fault may have begun in the rest
_MISSED_STEPS, _MISSED_S = 2.5, 30.0  # a pod has left when it is both this silent
_SOURCE_LAG_S = 120.0  # how far one service's samples may trail those of another
_NO_SAMPLES = [NO_SAMPLE] * (_RECENT + _BASELINE)


class ClusterView(NamedTuple):
    """The lists run parallel to the arrays of `inputs`. Valid until the next event."""

    inputs: ClusterInput
    cluster: Cluster
    pods: list[str]
    episodes: list[Episode]
    templates: list[Template]


def view_of(
    layout: Layout, known: Known, names: list[str], began: float, now: float
) -> ClusterView | None:
    """`names` are the layout's, and then any that only the alert or a change knows."""
    cluster, index = layout.cluster, layout.index
    if not cluster.names:
        return None
    instances = cluster.instances
    workloads = [(name, w) for name, w in instances.workloads.items() if name in index]
    records = [pod for _, workload in workloads for pod in workload.pods.values()]
    pod_names = [name for _, workload in workloads for name in workload.pods]
    owner = np.repeat(np.arange(len(workloads)), [len(w.pods) for _, w in workloads])
    episodes = sorted(
        (e for e in cluster.conditions.episodes if e.since <= now and e.service in index),
        key=lambda episode: (episode.service, episode.instance or "", episode.reason),
    )
    conditions = _conditions(episodes, workloads, index, now)
    pods = _pods(instances, workloads, records, owner, index, now)
    # A pod that has stopped reporting is still there while its condition is repeated.
    repeated = (conditions.pod != NONE) & (conditions.ended == np.inf)
    repeated[repeated] = conditions.seen[repeated] > pods.left[conditions.pod[repeated]]
    pods.left[conditions.pod[repeated]] = np.inf
    series = _series(instances, [w for _, w in workloads], records, owner, min(began, now), now)
    templates, logs = grown_templates(layout, known, min(began, now), now)
    others = names[len(layout.names) :]
    nodes = np.append(layout.is_node, flags([is_node(name) for name in others]))
    stores = np.pad(layout.is_store, (0, len(others)))
    inputs = ClusterInput(nodes, stores, pods, series, conditions, logs)
    return ClusterView(inputs, cluster, pod_names, episodes, templates)


def _pods(
    instances: Instances,
    workloads: list[tuple[str, Workload]],
    records: list[Pod],
    owner: Ints,
    index: Mapping[str, int],
    now: float,
) -> Pods:
    sampled, born = floats([p.sampled for p in records]), floats([p.born for p in records])
    last_seen = floats([pod.last_seen for pod in records])
    latest = floats([w.rounds[-1] if w.rounds else NEVER for _, w in workloads])
    latest = np.minimum(np.maximum(latest, instances.latest - _SOURCE_LAG_S), now)
    steps = floats([workload.step_s or EXPIRY_S for _, workload in workloads])
    due = latest - np.maximum(_MISSED_STEPS * steps, _MISSED_S)
    is_sampled = sampled != NEVER
    last = np.where(is_sampled, sampled, last_seen)
    gone = last < np.where(is_sampled, due[owner], now - EXPIRY_S)
    return Pods(
        service=ints([index[name] for name, _ in workloads])[owner],
        node=ints([index.get(pod.node or "", NONE) for pod in records]),
        born=np.where((born == NEVER) | (born > now), -np.inf, born - now),
        left=np.where(gone, last - now, np.inf),
        sampled=is_sampled,
    )


def _series(
    instances: Instances,
    workloads: list[Workload],
    records: list[Pod],
    owner: Ints,
    began: float,
    now: float,
) -> PodSeries:
    rows = np.fromiter(chain.from_iterable([pod.rows.values() for pod in records]), np.int64)
    pod = np.repeat(np.arange(len(records)), [len(pod.rows) for pod in records])
    # Only where more is worse can a pod stand out: the balancer decides who gets the calls.
    judged = DIRECTION[instances.table.labels[rows, 0]] == UP
    rows, pod = rows[judged], pod[judged]
    chosen = chain.from_iterable([_slots(workload, began, now) for workload in workloads])
    slots = np.fromiter(chosen, np.int64).reshape(len(workloads), _RECENT + _BASELINE)
    values = instances.table.values.take(slots[owner[pod]] + WIDTH * rows[:, None]).astype(
        np.float64
    )
    kind, place = instances.table.labels[rows].T
    group = owner[pod] * MAX_POD_KPIS + place
    return PodSeries(pod, kind, group, values[:, :_RECENT], values[:, _RECENT:])


def _slots(workload: Workload, began: float, now: float) -> list[int]:
    """Those of the latest rounds, then those of the baseline."""
    rounds, slots = workload.rounds, workload.slots
    end = bisect_right(rounds, now)
    if not end or now - rounds[end - 1] > EXPIRY_S + _MISSED_STEPS * workload.step_s:
        return _NO_SAMPLES
    # The latest round may still be arriving, which would leave most pods with a gap.
    if end == len(rounds) and end > _RECENT and 2 * workload.arrived < workload.expected:
        end -= 1
    calm = min(bisect_right(rounds, rounds[0] + _BASELINE_SHARE * (began - rounds[0])), end - 2)
    recent = slots[max(end - _RECENT, 0) : end]
    baseline = slots[: calm : math.ceil(calm / _BASELINE)] if calm > 0 else []
    before, after = _NO_SAMPLES[len(recent) : _RECENT], _NO_SAMPLES[len(baseline) : _BASELINE]
    return before + recent + baseline + after


def _conditions(
    episodes: list[Episode],
    workloads: list[tuple[str, Workload]],
    index: Mapping[str, int],
    now: float,
) -> Conditions:
    wanted = {episode.service for episode in episodes if episode.instance}
    pods: dict[tuple[str, str | None], int] = {}
    first = 0
    for service, workload in workloads:
        if service in wanted:
            pods.update({(service, name): first + i for i, name in enumerate(workload.pods)})
        first += len(workload.pods)
    ends = [episode.ended(now) for episode in episodes]
    return Conditions(
        suspect=ints([index[episode.service] for episode in episodes]),
        pod=ints([pods.get((e.service, e.instance), NONE) for e in episodes]),
        state=ints([episode.state for episode in episodes]),
        since=floats([episode.since - now for episode in episodes]),
        dated=flags([episode.dated for episode in episodes]),
        seen=floats([min(episode.seen - now, 0.0) for episode in episodes]),
        ended=floats([np.inf if end is None else end - now for end in ends]),
        times=floats([max(episode.times, 1.0) for episode in episodes]),
    )
