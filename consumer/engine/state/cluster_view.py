"""The cluster at one moment, as a ranker's arrays and the names behind them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from blamerank.consumer.engine.state.cluster import Cluster
from blamerank.consumer.engine.state.conditions import EXPIRY_S, Episode
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.engine.state.log_view import grown_templates
from blamerank.consumer.engine.state.logs import Template
from blamerank.consumer.engine.state.parts_view import MISSED_STEPS, PartsView, parts_view
from blamerank.consumer.engine.state.windows import Windows
from blamerank.consumer.engine.state.workload import NEVER
from blamerank.consumer.identity.known import Known
from blamerank.consumer.identity.names import is_node
from blamerank.scoring.cluster_input import INSTANCES, ClusterInput, Conditions, Pods
from blamerank.scoring.facts import NONE
from blamerank.scoring.grouped import flags, floats, ints

_MISSED_S = 30.0  # a pod has left when it is silent this long, and for `MISSED_STEPS`
_SOURCE_LAG_S = 120.0  # how far one service's samples may trail those of another


class ClusterView(NamedTuple):
    """The lists run parallel to the arrays of `inputs`. Valid until the next event."""

    inputs: ClusterInput
    cluster: Cluster
    names: list[str]  # of the entities
    parts: dict[int, PartsView]
    episodes: list[Episode]
    templates: list[Template]


def view_of(
    layout: Layout, windows: Windows, known: Known, names: list[str], began: float, now: float
) -> ClusterView:
    """`names` are the layout's, and then any that only the alert or a change knows.

    The view adds the outside hosts that log lines name.
    """
    cluster, index, began = layout.cluster, layout.index, min(began, now)
    parts = {
        dimension: parts_view(store, windows, index, began, now)
        for dimension, store in sorted({INSTANCES: cluster.instances, **cluster.parts}.items())
    }
    episodes = sorted(
        (e for e in cluster.conditions.episodes if e.since <= now and e.service in index),
        key=lambda episode: (episode.service, episode.instance or "", episode.reason),
    )
    conditions = _conditions(episodes, parts[INSTANCES], index, now)
    pods = _pods(parts[INSTANCES], index, now)
    # A pod that has stopped reporting is still there while its condition is repeated.
    repeated = (conditions.pod != NONE) & (conditions.ended == np.inf)
    repeated[repeated] = conditions.seen[repeated] > pods.left[conditions.pod[repeated]]
    pods.left[conditions.pod[repeated]] = np.inf
    templates, logs, names = grown_templates(layout, known, names, began, now)
    others = names[len(layout.names) :]
    nodes = np.append(layout.is_node, flags([is_node(name) for name in others]))
    series = {dimension: view.series for dimension, view in parts.items()}
    inputs = ClusterInput(nodes, pods, series, conditions, logs)
    return ClusterView(inputs, cluster, names, parts, episodes, templates)


def _pods(view: PartsView, index: Mapping[str, int], now: float) -> Pods:
    records, workloads = view.records, view.workloads.values()
    sampled = floats([pod.sampled for pod in records])
    last_seen = floats([pod.last_seen for pod in records])
    latest = floats([w.rounds[-1] if w.rounds else NEVER for w in workloads])
    latest = np.minimum(np.maximum(latest, view.store.latest - _SOURCE_LAG_S), now)
    steps = floats([workload.step_s or EXPIRY_S for workload in workloads])
    due = latest - np.maximum(MISSED_STEPS * steps, _MISSED_S)
    is_sampled = sampled != NEVER
    last = np.where(is_sampled, sampled, last_seen)
    gone = last < np.where(is_sampled, due[view.owner], now - EXPIRY_S)
    return Pods(
        service=view.entity,
        node=ints([index.get(pod.node or "", NONE) for pod in records]),
        born=view.born,
        left=np.where(gone, last - now, np.inf),
        sampled=is_sampled,
    )


def _conditions(
    episodes: list[Episode], view: PartsView, index: Mapping[str, int], now: float
) -> Conditions:
    wanted = {episode.service for episode in episodes if episode.instance}
    pods: dict[tuple[str, str | None], int] = {}
    first = 0
    for service, workload in view.workloads.items():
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
