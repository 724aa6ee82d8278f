"""The KPIs of pods and nodes. A new one is one row of `POD_KPIS` or `NODE_KPIS`."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from blamerank.consumer.identity.hosts import split_address
from blamerank.consumer.identity.names import as_node
from blamerank.consumer.sources.metrics import kubernetes
from blamerank.consumer.sources.metrics.api import Labels, Table
from blamerank.consumer.sources.metrics.directory import Directory, Pod, Recent
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.kubernetes import Inventory, pod_in, spelt, value_of
from blamerank.consumer.sources.metrics.promql import one_of, pods_of
from blamerank.consumer.sources.metrics.readings import Reading, Readings, Subject
from blamerank.scoring.compiled import Floats

CADVISOR, NODE_EXPORTER = "cAdvisor", "node-exporter"
CPU, NODE_CPU = "container_cpu_usage_seconds_total", "node_cpu_seconds_total"
NODE_NAMES = "group by (instance, nodename) (node_uname_info)"


class Resource(NamedTuple):
    """In `template`, `$only` is a place for label matchers, and `$w` for the rate window."""

    kpi: str
    exporter: str
    metric: str  # is read if the server has this one
    template: str

    def query(self, window_s: int, *matchers: str) -> str:
        text = self.template.replace("$w", f"{window_s}s").replace("$metric", self.metric)
        if matchers:
            return text.replace("$only", ", ".join(matchers))
        return text.replace("$only, ", "").replace("{$only}", "")


_NODE_LABELS = ("node", "kubernetes_node", "kubernetes_io_hostname")
_POD = f"{spelt('namespace', 'pod')}, node"
_NODE = ", ".join(["instance", *_NODE_LABELS])
# The pod's own total, and its pause container, would count everything twice.
_REAL = '{$only, container!="", container!="POD"}'


def _per_pod(expression: str) -> str:
    """The inner `max` is for a container that two jobs scrape."""
    return f"sum by ({_POD}) (max by ({_POD}, {spelt('container')}) ({expression}))"


def _per_node(aggregate: str, expression: str) -> str:
    return f"{aggregate} by ({_NODE}) ({expression})"


POD_KPIS = (
    Resource("cpu", CADVISOR, CPU, _per_pod(f"rate($metric{_REAL}[$w])")),
    Resource("memory", CADVISOR, "container_memory_working_set_bytes", _per_pod(f"$metric{_REAL}")),
    Resource(
        "cpu_throttled",
        CADVISOR,
        "container_cpu_cfs_throttled_periods_total",
        _per_pod(f"rate($metric{_REAL}[$w])")
        + " / "
        + _per_pod(f"rate(container_cpu_cfs_periods_total{_REAL}[$w])"),
    ),
    Resource(
        "restarts",
        kubernetes.NAME,
        "kube_pod_container_status_restarts_total",
        _per_pod("$metric{$only}"),
    ),
    Resource(
        "ready",
        kubernetes.NAME,
        "kube_pod_status_ready",
        f'max by ({_POD}) ($metric{{$only, condition="true"}})',
    ),
)

_RATE = "rate($metric{$only}[$w])"
_DISKS = '{$only, fstype!~"tmpfs|overlay|squashfs|ramfs|erofs|iso9660|nfs.*|fuse.*"}'
NODE_KPIS = tuple(
    Resource(kpi, NODE_EXPORTER, metric, _per_node(aggregate, expression))
    for kpi, metric, aggregate, expression in (
        # By what is not idle, so that it needs no other mode. Steal and waiting for I/O count.
        ("cpu", NODE_CPU, "sum", '1 - clamp_max(rate($metric{$only, mode="idle"}[$w]), 1)'),
        ("cpu_steal", NODE_CPU, "avg", 'rate($metric{$only, mode="steal"}[$w])'),
        ("memory", "node_memory_MemAvailable_bytes", "max",
         "node_memory_MemTotal_bytes{$only} - $metric{$only}"),
        ("cpu_pressure", "node_pressure_cpu_waiting_seconds_total", "max", _RATE),
        ("memory_pressure", "node_pressure_memory_waiting_seconds_total", "max", _RATE),
        ("io_pressure", "node_pressure_io_waiting_seconds_total", "max", _RATE),
        ("disk_busy", "node_disk_io_time_seconds_total", "max", _RATE),
        ("disk_used", "node_filesystem_avail_bytes", "max",
         f"1 - $metric{_DISKS} / node_filesystem_size_bytes{_DISKS}"),
    )
)  # fmt: skip


class Read(NamedTuple):
    resource: Resource
    window_s: int
    table: Table


def learn_pods(directory: Directory, reads: Collection[Read]) -> None:
    """Without kube-state-metrics, cAdvisor's series are all that tells of pods and their nodes."""
    for resource, _, table in reads:
        for labels in table.labels if resource in POD_KPIS else ():
            if (pod := pod_in(labels)).name:
                node = labels.get("node", "") if resource.exporter == CADVISOR else ""
                directory.pods[pod] = directory.pods.get(pod) or node
                if node:
                    directory.nodes[node] = node


class Resources:
    def __init__(self, directory: Directory, homes: Homes, inventory: Inventory) -> None:
        self._directory, self._homes, self._inventory = directory, homes, inventory
        self._been_ready: Recent[Pod, None] = Recent()
        self.hostnames: dict[str, str] = {}  # a node-exporter's `instance`, to its host's name

    def add(self, readings: Readings, reads: Collection[Read], now: float) -> None:
        self._been_ready.advance(now)
        _end_with_cpu(reads)
        for read in reads:
            rows = self._of_pods(read) if read.resource in POD_KPIS else self._of_nodes(read)
            for subject, reading in rows:
                own = readings.setdefault(subject, {})
                if earlier := own.get(read.resource.kpi):
                    # Of a workload's pods the busiest counts: a sum would double in every rollout.
                    reading = earlier._replace(values=np.fmax(earlier.values, reading.values))
                own[read.resource.kpi] = reading

    def _of_pods(self, read: Read) -> Iterator[tuple[Subject, Reading]]:
        directory = self._directory
        for labels, values in read.table.rows():
            if not (pod := pod_in(labels)).name:
                continue
            if pod in self._inventory.ended:
                values = np.where(self._inventory.ended[pod], np.nan, values)
            owner = directory.owner(pod)
            service = self._homes.name(owner)
            reading = Reading(values, partial(_evidence, read, labels, owner.name))
            if read.resource.kpi != "ready":
                yield Subject(service), reading
            elif pod in self._inventory.jobs:
                continue
            else:
                reading = reading._replace(values=self._once_ready(pod, values))
            yield Subject(service, "", pod.name, directory.pods.get(pod, "")), reading

    def _once_ready(self, pod: Pod, ready: Floats) -> Floats:
        """A pod that is still starting has not become unready, or every rollout would be a dip."""
        if pod not in self._been_ready:
            ready = np.where(np.logical_or.accumulate(ready > 0.0), ready, np.nan)
            if np.isnan(ready).all():
                return ready
        self._been_ready[pod] = None
        return ready

    def _of_nodes(self, read: Read) -> Iterator[tuple[Subject, Reading]]:
        for labels, values in read.table.rows():
            if node := self._node(labels):
                only = one_of("instance", [labels.get("instance", "")])
                query = partial(read.resource.query, read.window_s, only)
                yield Subject(as_node(node)), Reading(values, query)

    def _node(self, labels: Labels) -> str:
        """node-exporter has no label for the node's name, so the scrape or the host gives it."""
        nodes, instance = self._directory.nodes, labels.get("instance", "")
        host, hostname = split_address(instance)[0], self.hostnames.get(instance, "")
        names = list(filter(None, [*map(labels.get, _NODE_LABELS), host, hostname]))
        for name in filter(None, names):
            if name in nodes:
                return nodes[name]
        short = {name.partition(".")[0]: name for name in nodes.values()}
        return short.get(hostname.partition(".")[0]) or value_of(labels, "node") or hostname or host


def _end_with_cpu(reads: Collection[Read]) -> None:
    """A dead container's gauges linger for five minutes, which would make it look alive."""
    tables = {read.resource.kpi: read.table for read in reads if read.resource in POD_KPIS}
    if "cpu" in tables and "memory" in tables:
        cpu, memory = tables["cpu"], tables["memory"]
        running = ~np.isnan(cpu.matching(memory.labels, _POD.split(", ")))
        memory.values[~running & running.any(axis=0)] = np.nan


def _evidence(read: Read, labels: Labels, workload: str) -> str:
    prefix = "exported_" if "exported_pod" in labels else ""
    namespace = one_of(f"{prefix}namespace", [value_of(labels, "namespace")])
    return read.resource.query(read.window_s, namespace, pods_of(f"{prefix}pod", workload))
