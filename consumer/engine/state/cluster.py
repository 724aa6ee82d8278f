"""What is known of the cluster: pods, nodes, conditions and logs."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from blamerank.consumer.engine.limits import DEPARTED_AFTER_S, MAX_NODES, MAX_SERVICES, LimitError
from blamerank.consumer.engine.state import conditions, instances
from blamerank.consumer.engine.state.conditions import ConditionLog, SavedConditions
from blamerank.consumer.engine.state.instances import Instances, SavedInstances
from blamerank.consumer.engine.state.logs import LogStore, SavedLogs
from blamerank.consumer.engine.state.windows import Windows
from blamerank.consumer.engine.state.workload import NEVER, READY, RESTARTS, Pod, Workload
from blamerank.consumer.events import Condition, Edge, Log, Sample
from blamerank.consumer.identity.known import Known
from blamerank.consumer.identity.names import as_node, is_node
from blamerank.scoring.cluster_input import OPERATIONS, VERSIONS

_TIDY_EVERY_S = 60.0
_CROWDED_KEPT_S = 120.0  # near a limit, pods that left are forgotten this soon


_node_name = lru_cache(maxsize=MAX_SERVICES)(as_node)  # a node's pods share one string


class SavedCluster(msgspec.Struct):
    names: dict[str, float] = {}
    instances: SavedInstances | None = None
    conditions: SavedConditions | None = None
    logs: SavedLogs | None = None
    tidied: float = NEVER
    parts: dict[int, SavedInstances] = {}


class Cluster:
    def __init__(self, saved: SavedCluster | None = None) -> None:
        saved = saved or SavedCluster()
        self.names = saved.names  # the services and nodes that it has heard of, and when
        self.version = 0  # moves whenever the set of names does
        self.instances = Instances(saved.instances)
        self.parts = {dimension: Instances(store) for dimension, store in saved.parts.items()}
        self.conditions = ConditionLog(saved.conditions)
        self.logs = LogStore(saved.logs)
        self._tidied = saved.tidied
        self._hosted: dict[str | None, list[str]] | None = None  # by node; None when outdated

    def save(self) -> SavedCluster:
        stores = self.instances.save(), self.conditions.save(), self.logs.save()
        parts = {dimension: store.save() for dimension, store in self.parts.items()}
        return SavedCluster(self.names, *stores, self._tidied, parts)

    def add_part(self, event: Sample | Edge, windows: Windows) -> None:
        """The values of one operation or version, of a service or of the calls on an edge."""
        dimension = OPERATIONS if event.operation else VERSIONS
        if (store := self.parts.get(dimension)) is None:
            store = self.parts[dimension] = Instances()
        edge = (event.callee, event.caller) if isinstance(event, Edge) else None
        if isinstance(event, Edge):
            owner, instance = _joined(event.callee, event.caller), None
            sample = Sample(event.ts, owner, event.kpis or {}, event.queries)
        else:
            owner, instance, sample = event.service, event.instance, event
        self._tidy(event.ts)
        self._name(edge[0] if edge else owner, event.ts)
        workload, part = store.see(
            owner, _joined(event.operation, event.version, instance), event.ts
        )
        workload.edge, part.operation, part.version = edge, event.operation, event.version
        store.add(sample, workload, part, windows)

    def note_whole(self, service: str, caller: str, ts: float, kpis: Iterable[str]) -> None:
        """A service or an edge reports these KPIs as a whole, so its parts are not rolled up."""
        owner = _joined(service, caller) if caller else service
        for store in (self.instances, *self.parts.values()):
            if workload := store.workloads.get(owner):
                workload.note_own(ts, kpis)

    def roll_up(self, windows: Windows) -> None:
        for store in (*self.parts.values(), self.instances):
            store.roll_up(windows)

    def add_sample(self, sample: Sample, instance: str, windows: Windows) -> None:
        workload, pod = self._see(sample, instance)
        pod.version = sample.version or pod.version
        self.instances.add(sample, workload, pod, windows)
        ts, ready = sample.ts, sample.kpis.get(READY)
        if ready is not None or RESTARTS in sample.kpis:
            self.conditions.watch(ts)
        if ready is not None and ts >= pod.ready_at:
            was_ready, pod.ready, pod.ready_at = pod.ready, not ready < 1.0, ts
            if not pod.ready:
                self.conditions.add(Condition(ts, sample.service, conditions.NOT_READY, instance))
            elif not was_ready:
                self.conditions.end_waiting(sample.service, instance, ts)
        if RESTARTS in sample.kpis and (
            new := self.instances.count_restarts(sample, workload, pod, windows)
        ):
            restarted = Condition(ts, sample.service, conditions.RESTARTED_REASON, instance)
            self.conditions.add(restarted, times=new)

    def add_condition(self, condition: Condition) -> bool:
        """Whether it is a new one."""
        of_node = is_node(condition.service)
        if of_node and condition.instance:
            condition = msgspec.structs.replace(condition, instance=None)
        if condition.status == "active" and condition.instance:
            self._see(condition, condition.instance)
        elif condition.status == "active":
            self._name(condition.service, condition.ts)
        return self.conditions.add(condition, of_node)

    def add_log(self, log: Log, known: Known) -> None:
        # Events outlive their pods, so only a line that also gives the node is proof of one.
        if log.instance and log.node and not is_node(log.service):
            self._see(log, log.instance)
        else:
            self._name(log.service, log.ts)
        self.logs.add(log, known)

    def services_on(self, node: str) -> list[str]:
        """In name order."""
        if self._hosted is None:
            self._hosted = {}
            for service, workload in sorted(self.instances.workloads.items()):
                for host in {pod.node for pod in workload.pods.values()}:
                    self._hosted.setdefault(host, []).append(service)
        return self._hosted.get(node, [])

    def evict(self, now: float, horizon: float) -> None:
        self._evict_pods(now - instances.KEPT_S)
        self.conditions.evict(now - conditions.KEPT_S, horizon)
        self.logs.evict(now)
        self.forget([name for name, ts in self.names.items() if ts < now - DEPARTED_AFTER_S])

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.version += self.names.pop(name, None) is not None

    def forget_after(self, ts: float) -> None:
        """The clock jumped back. Pods' records run forwards only, so they start afresh."""
        self.conditions.evict(0.0, ts)
        self.parts = {key: store for key, store in self.parts.items() if store.latest <= ts}
        if self.instances.latest > ts:
            self.instances, self._tidied, self._hosted = Instances(), NEVER, None
            self.version += 1

    def _see(self, event: Sample | Condition | Log, instance: str) -> tuple[Workload, Pod]:
        ts = event.ts
        if type(event) is Sample:  # only samples keep sound time
            self._tidy(ts)
        self._name(event.service, ts)
        workload, pod = self.instances.see(event.service, instance, ts)
        if event.node and (pod.node is None or ts >= pod.last_seen):
            self._name(node := _node_name(event.node), ts)
            if node != pod.node:
                pod.node, self._hosted = node, None
        return workload, pod

    def _tidy(self, ts: float) -> None:
        """Pods come and go too fast for the engine's hourly sweep."""
        if ts - self._tidied >= _TIDY_EVERY_S:
            is_crowded = any(store.is_crowded() for store in (self.instances, *self.parts.values()))
            self._evict_pods(ts - (_CROWDED_KEPT_S if is_crowded else instances.KEPT_S))
            self._tidied = ts

    def _evict_pods(self, before: float) -> None:
        for store in self.parts.values():
            store.evict(before)
        if self.instances.evict(before):
            self._hosted = None

    def _name(self, name: str, ts: float) -> None:
        seen = self.names.get(name)
        if seen is None:
            if len(self.names) >= MAX_SERVICES + MAX_NODES * is_node(name):
                raise LimitError(f"over the limit of {MAX_SERVICES:,} services and nodes")
            self.version += 1
        if seen is None or ts > seen:
            self.names[name] = ts


def _joined(*names: str | None) -> str:
    return "\0".join(name or "" for name in names)
