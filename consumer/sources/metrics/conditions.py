"""The states that kube-state-metrics shows. A new one is one row of `RULES`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from blamerank.consumer.events import Condition
from blamerank.consumer.identity.names import Workload, as_node
from blamerank.consumer.sources.metrics.api import Grid, Labels, Table
from blamerank.consumer.sources.metrics.dialect import spelt
from blamerank.consumer.sources.metrics.directory import Directory, Pod
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.kubernetes import (
    METRICS,
    Inventory,
    grouped,
    of_services,
    pod_in,
    value_of,
)
from blamerank.scoring.compiled import Flags

_REPEAT_S = 60  # the engine drops a condition that is not repeated for five minutes
# The kubelet alternates between these while it retries.
_SAME_REASON = {"ErrImagePull": "ImagePullBackOff"}


class Rule(NamedTuple):
    """A condition holds wherever `expression` has a value, once that has lasted `for_s`."""

    reason: str  # or `$label`, for that label's value
    about: tuple[str, ...]  # the labels that may name its subject
    expression: str
    for_s: int = 0  # for states that every healthy start or rollout passes through

    @property
    def query(self) -> str:
        reason = [self.reason[1:]] if self.reason.startswith("$") else []
        scope = [] if self.about == _NODE else ["namespace"]
        return grouped(self.expression, *scope, *self.about, *reason)


_POD, _NODE, _SERVICE = ("pod",), ("node",), ("endpoint",)
_WORKLOAD = ("deployment", "statefulset", "daemonset")
_WAITING = "kube_pod_container_status_waiting_reason"
_FAULTS = '{reason!~"ContainerCreating|PodInitializing"}'
_ENDPOINT = spelt("namespace", "endpoint")
_READY_IN_SLICES = of_services('kube_endpointslice_endpoints{ready="true"}')


def _killed_for_memory(status: str) -> str:
    """The reason for the last exit stays for ever, so the restart must be recent."""
    return (
        f'{status}_last_terminated_reason{{reason="OOMKilled"}} > 0 and on ($container)'
        f" {status}_restarts_total > min_over_time({status}_restarts_total[6m])"
        f' or {status}_terminated_reason{{reason="OOMKilled"}} > 0'
    )


# Has a value whenever kube-state-metrics is scraped. At other times nothing is known of any state.
WATCHING = Rule("", (), " or ".join(f"count({metric})" for metric in METRICS))
RULES = (
    WATCHING,
    # Between back-offs the container runs for a moment, so this one flickers.
    Rule("CrashLoopBackOff", _POD,
         f'max_over_time({_WAITING}{{reason="CrashLoopBackOff"}}[5m]) > 0'),
    Rule("$reason", _POD, f"{_WAITING}{_FAULTS} > 0"
         f" or kube_pod_init_container_status_waiting_reason{_FAULTS} > 0"),
    # A native sidecar is an init container that keeps running.
    Rule("OOMKilled", _POD, " or ".join(
        _killed_for_memory(f"kube_pod_{it}_status") for it in ("container", "init_container"))),
    Rule("Evicted", _POD, 'kube_pod_status_reason{reason="Evicted"} > 0'),
    Rule("Unschedulable", _POD, "kube_pod_status_unschedulable > 0", 60),
    Rule("Pending", _POD, 'kube_pod_status_phase{phase="Pending"} > 0', 90),
    Rule("NotReady", _POD, 'kube_pod_status_ready{condition="true"} == 0'
         ' unless on ($pod) kube_pod_status_phase{phase="Pending"} > 0', 60),
    Rule("ReplicasUnavailable", _WORKLOAD,
         "kube_deployment_status_replicas_unavailable > 0"
         " or kube_statefulset_replicas > kube_statefulset_status_replicas_ready"
         " or kube_daemonset_status_number_unavailable > 0", 90),
    Rule("ScaledToZero", _WORKLOAD,
         "kube_deployment_spec_replicas == 0 or kube_statefulset_replicas == 0"),
    Rule("RolloutStuck", _WORKLOAD,
         'kube_deployment_status_condition{condition="Progressing", status="false"} > 0'),
    Rule("ReplicaFailure", _WORKLOAD,
         'kube_deployment_status_condition{condition="ReplicaFailure", status="true"} > 0'),
    Rule("NoEndpoints", _SERVICE,
         "kube_endpoint_address_available == 0 or (kube_endpoint_info"
         f' unless on ({_ENDPOINT}) kube_endpoint_address{{ready="true"}})'
         " and on () count(kube_endpoint_address)"
         f" or ({of_services('kube_endpointslice_info')}"
         f" unless on ({_ENDPOINT}) {_READY_IN_SLICES})"
         " and on () count(kube_endpointslice_endpoints)", 45),
    Rule("NodeNotReady", _NODE, 'kube_node_status_condition{condition="Ready", status="true"} == 0'
         ' or kube_node_status_condition{condition="Ready", status!="true"} > 0'),
    Rule("$condition", _NODE, "kube_node_status_condition"
         '{condition=~".*Pressure|NetworkUnavailable", status="true"} > 0'),
    Rule("Cordoned", _NODE, "kube_node_spec_unschedulable > 0"),
)  # fmt: skip


class _Key(NamedTuple):
    reason: str
    about: str  # the label that names it
    name: str
    namespace: str


@dataclass
class _Holding:
    rule: Rule
    since: int | None  # None if it already held when the watching began
    announced: Condition | None = None  # as last sent


class Conditions:
    """Follows each state from step to step, and says when it starts, lasts and ends."""

    def __init__(self, directory: Directory, homes: Homes, inventory: Inventory) -> None:
        self._directory, self._homes, self._inventory = directory, homes, inventory
        self._holding: dict[_Key, _Holding] = {}
        self._watched = False  # at the last step

    def recall(self, tables: dict[Rule, Table], grid: Grid) -> None:
        """Note the states that already hold at the grid's end, and since when."""
        self._watched = bool(_watching(tables, grid)[-1])
        for rule, table in tables.items():
            for labels, values in table.rows():
                steps = int(np.cumprod(~np.isnan(values[::-1])).sum())
                if steps and (key := _key(rule, labels)):
                    self._holding.setdefault(key, _Holding(rule, grid.times[-steps]))

    def events(self, tables: dict[Rule, Table], grid: Grid, since: float) -> Iterator[Condition]:
        """For the steps after `since`. A rule with no table, or a partial one, clears nothing."""
        steps: list[dict[_Key, Rule]] = [{} for _ in grid.times]
        for rule, table in tables.items():
            for labels, values in table.rows():
                if key := _key(rule, labels):
                    holds = ~np.isnan(values) & self._matters(key, labels, len(values))
                    for column in np.flatnonzero(holds).tolist():
                        steps[column].setdefault(key, rule)
        for ts, holding, watching in zip(grid.times, steps, _watching(tables, grid), strict=True):
            if ts <= since:
                continue
            began, self._watched = ts if self._watched else None, watching
            if not watching:
                continue
            for key in [key for key in self._holding if key not in holding]:
                rule, announced = self._holding[key].rule, self._holding[key].announced
                if rule in tables and not tables[rule].partial:
                    del self._holding[key]
                    if announced:
                        yield replace(announced, ts=float(ts), status="cleared")
            for key, rule in sorted(holding.items()):
                state = self._holding.setdefault(key, _Holding(rule, began))
                lasted = (state.since or 0) + rule.for_s
                due = state.announced.ts + _REPEAT_S if state.announced else lasted
                if ts >= due:
                    state.announced = self._condition(key, ts, state.since)
                    yield state.announced

    def _matters(self, key: _Key, labels: Labels, steps: int) -> Flags | bool:
        """A pod that has finished, or is being deleted, is rightly not ready."""
        if key.reason not in ("NotReady", "Pending"):
            return True
        pod, ended = pod_in(labels), self._inventory.ended
        if key.reason == "NotReady" and pod in self._inventory.jobs:
            return False
        return ~ended[pod][-steps:] if pod in ended else True

    def _condition(self, key: _Key, ts: float, since: float | None) -> Condition:
        directory, namespace = self._directory, key.namespace or None
        instance = node = None
        if key.about == "node":
            service = as_node(key.name)
        elif key.about == "pod":
            pod = Pod(key.name, namespace)
            instance, node = pod.name, directory.pods.get(pod) or None
            service = self._homes.name(directory.owner(pod))
        elif key.about == "endpoint":
            service = self._homes.name(directory.find(key.name, namespace, peer=True))
        else:
            service = self._homes.name(Workload(key.name, namespace))
        return Condition(float(ts), service, key.reason, instance, node, since and float(since))


def _watching(tables: dict[Rule, Table], grid: Grid) -> Flags:
    if WATCHING not in tables:
        return np.ones(len(grid.times), np.bool_)
    return np.asarray(~np.isnan(tables[WATCHING].values).all(axis=0))


def _key(rule: Rule, labels: Labels) -> _Key | None:
    reason = value_of(labels, rule.reason[1:]) if rule.reason.startswith("$") else rule.reason
    for about in rule.about:
        if reason and (name := value_of(labels, about)):
            namespace = value_of(labels, "namespace")
            return _Key(_SAME_REASON.get(reason, reason), about, name, namespace)
    return None
