"""Turns the replies to the queries of `programs` into readings of entities and their instances."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from blamerank.consumer.identity.hosts import split_address
from blamerank.consumer.identity.names import as_node, is_node
from blamerank.consumer.sources.metrics import labelling
from blamerank.consumer.sources.metrics.api import Labels, Table
from blamerank.consumer.sources.metrics.backends import find_backend
from blamerank.consumer.sources.metrics.directory import Directory, Pod, Recent, TargetKey
from blamerank.consumer.sources.metrics.gauges import (
    ADDRESS,
    BACKEND_LABELS,
    COMPOSE_LABELS,
    SERVER_LABELS,
    STARTED,
    Gauge,
)
from blamerank.consumer.sources.metrics.guesses import Consumers, link_front_doors
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.kubernetes import Inventory, pod_in, value_of
from blamerank.consumer.sources.metrics.programs import CADVISOR
from blamerank.consumer.sources.metrics.promql import one_of, pods_of
from blamerank.consumer.sources.metrics.readings import (
    LINK,
    Reading,
    Readings,
    Subject,
    rolled_up,
)
from blamerank.consumer.sources.metrics.restarts import Restarts
from blamerank.consumer.sources.metrics.targets import Targets, key_of
from blamerank.consumer.sources.metrics.views import QUEUE_LABELS
from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.signals import LIMIT_SUFFIX, kind_of

_KEEP_GAUGE_S = 600  # how long a KPI waits for its query before taking another


class Read(NamedTuple):
    gauge: Gauge
    window_s: int
    table: Table


class _Whose(NamedTuple):
    """Whose one series is."""

    subject: Subject
    by: Sequence[str]  # the labels that pick its entity's series
    pod: Pod | None = None
    link: Subject | None = None  # an edge that it shows


def learn(directory: Directory, reads: Collection[Read]) -> None:
    """Without kube-state-metrics, cAdvisor's series are all that tells of pods and their nodes."""
    servers: dict[str, set[str]] = defaultdict(set)
    for gauge, _, table in reads:
        for labels in table.labels if gauge.about in ("pod", "backend") else ():
            if gauge.about == "backend":
                backend = labelling.first_label(labels, BACKEND_LABELS)
                servers[backend].add(labelling.first_label(labels, SERVER_LABELS))
            elif (pod := pod_in(labels)).name:
                node = labels.get("node", "") if gauge.program == CADVISOR else ""
                directory.pods[pod] = directory.pods.get(pod) or node
                if node:
                    directory.nodes[node] = node
    for backend, names in servers.items():
        directory.servers[backend] = names - {""}


class Resources:
    def __init__(
        self, directory: Directory, homes: Homes, inventory: Inventory, targets: Targets
    ) -> None:
        self._directory, self._homes, self._inventory = directory, homes, inventory
        self._targets, self._restarts = targets, Restarts()
        self._been_up: Recent[tuple[Subject, str], None] = Recent()
        self._chosen: Recent[tuple[str, str], Gauge] = Recent(_KEEP_GAUGE_S)
        self.used: dict[str, set[str]] = {}  # the entities that each program gave in the last poll
        self.never_up: set[str] = set()  # the jobs of which no target has answered
        self.probed: dict[str, str] = {}  # what each probe calls, to its entity

    def add(
        self,
        readings: Readings,
        reads: Sequence[Read],
        workers: Mapping[str, set[str]],
        upgrades: Mapping[TargetKey, Flags],
        now: float,
    ) -> None:
        """`reads` are in the order of their table. Request KPIs that `readings` has stay."""
        for remembered in (self._been_up, self._chosen, self._restarts.starts):
            remembered.advance(now)
        _end_with_cpu(reads)
        self.used, self.probed = defaultdict(set), {}
        consumers = Consumers(self._directory, self._homes, workers)
        for read in reads:
            series: dict[str, list[tuple[_Whose, Labels, Floats]]] = defaultdict(list)
            for labels, values in read.table.rows() if read.gauge.kpi != ADDRESS else ():
                if (whose := self._whose(read.gauge, labels, consumers)) is None:
                    continue
                if read.gauge.kpi == STARTED:
                    process = ("", labels["name"]) if "name" in labels else key_of(labels)
                    values = self._restarts.count(process, values, upgrades.get(process))
                series[whose.subject.service].append(
                    (whose, labels, self._in_service(read.gauge.kpi, whose, values))
                )
                if whose.link:
                    link = readings.setdefault(whose.link, {})
                    link.update({} if link else {LINK: Reading(values * 0.0)})
            if read.gauge.kpi == "up":
                rows = [row for own in series.values() for row in own]
                answered = {row[1].get("job") for row in rows if not np.isnan(row[2]).all()}
                self.never_up = {it["job"] for _, it, _ in rows if it.get("job") not in answered}
            for service, own in series.items():
                self._take(readings, read, service, own)
        link_front_doors(readings, self.probed)

    def _take(
        self,
        readings: Readings,
        read: Read,
        service: str,
        series: list[tuple[_Whose, Labels, Floats]],
    ) -> None:
        gauge = read.gauge
        kpi = "restarts" if gauge.kpi == STARTED else gauge.kpi
        if gauge.about == "probe" and "call_rate" in readings.get(Subject(service), ()):
            return  # it is measured by its real requests
        limited = self._chosen.get((service, kpi.removesuffix(LIMIT_SUFFIX)), gauge)
        taken = kpi in readings.get(Subject(service), ()) or limited[:2] != gauge[:2]
        if taken or self._chosen.get((service, kpi), gauge) != gauge:
            return
        self._chosen[service, kpi] = gauge
        parts: dict[Subject, list[Floats]] = defaultdict(list)
        for whose, _, values in series:
            # The engine itself counts a workload's ready pods.
            if kpi != "ready":
                parts[Subject(service)].append(values)
            if whose.subject.instance and not kpi.endswith(LIMIT_SUFFIX):
                parts[whose.subject].append(values)
        query = partial(_evidence, self._directory, read, [row[:2] for row in series])
        for subject, rows in parts.items():
            if not np.isnan(values := rolled_up(kind_of(kpi), rows)).all():
                readings.setdefault(subject, {}).setdefault(kpi, Reading(values, query))
                self.used[gauge.program].add(service)

    def _whose(self, gauge: Gauge, labels: Labels, consumers: Consumers) -> _Whose | None:
        directory, name = self._directory, self._homes.name
        if gauge.about == "pod":
            if not (pod := pod_in(labels)).name:
                return None
            subject = Subject(name(directory.owner(pod)), "", pod.name, directory.pods.get(pod, ""))
            return _Whose(subject, (), pod)
        if gauge.about == "container":
            subject = Subject(name(labelling.of_container(directory, labels)), "", labels["name"])
            return _Whose(subject, [it for it in (*COMPOSE_LABELS, "name") if it in labels][:1])
        if gauge.about == "node":
            node = self._targets.node(labels)
            return _Whose(Subject(as_node(node)), ["instance"]) if node else None
        if gauge.about == "probe":
            address = labels.get("target") or labels.get("instance", "")
            if not split_address(address).host:
                return None
            self.probed[address] = name(directory.find(address, None, peer=True))
            return _Whose(Subject(self.probed[address]), ["job", "instance"])
        target = directory.targets.get(key_of(labels))
        if target is None or not target.workload.name:
            return None
        own, by = name(target.workload), ["job"] if target.whole_job else ["job", "instance"]
        if gauge.about == "backend":
            backend = name(find_backend(directory, labelling.first_label(labels, BACKEND_LABELS)))
            by += [label for label in BACKEND_LABELS if label in labels][:1]
            return _Whose(Subject(backend), by, None, Subject(backend, own))
        if gauge.about == "queue":
            by += [label for label in QUEUE_LABELS if label in labels]
            consumer = consumers.of(labels, own) or own
            is_broker = target.workload in directory.kinds and consumer != own
            return _Whose(
                Subject(consumer), by, None, Subject(own, consumer) if is_broker else None
            )
        if gauge.about == "process" and target.program and target.program.exporter:
            return None
        if is_node(own) and directory.nodes:  # Kubernetes tells a lost node from a removed one
            return None
        return _Whose(Subject(own, "", target.instance, target.node), by, target.pod)

    def _in_service(self, kpi: str, whose: _Whose, values: Floats) -> Floats:
        """Without the times before it was first up, and after its end: rollouts are no dips."""
        if whose.pod in self._inventory.ended:
            values = np.where(self._inventory.ended[whose.pod], np.nan, values)
        if kpi not in ("ready", "up"):
            return values
        if whose.pod in self._inventory.jobs:
            return values * np.nan
        if (whose.subject, kpi) not in self._been_up:
            values = np.where(np.logical_or.accumulate(values > 0.0), values, np.nan)
            if np.isnan(values).all():
                return values
        self._been_up[whose.subject, kpi] = None
        return values


def _end_with_cpu(reads: Collection[Read]) -> None:
    """A dead container's gauges linger for five minutes, which would make it look alive."""
    own = [read for read in reads if read.gauge.program == CADVISOR]
    cpus = {read.gauge.about: read.table for read in own if read.gauge.kpi == "cpu"}
    for gauge, _, table in own:
        if gauge.about in cpus and not gauge.counter:
            running = ~np.isnan(cpus[gauge.about].matching(table.labels, gauge.by))
            table.values[~running & running.any(axis=0)] = np.nan


def _evidence(directory: Directory, read: Read, series: Sequence[tuple[_Whose, Labels]]) -> str:
    whose, labels = series[0]
    if read.gauge.about == "pod" and whose.pod:
        prefix = "exported_" if "exported_pod" in labels else ""
        matchers = [
            one_of(f"{prefix}namespace", [value_of(labels, "namespace")]),
            pods_of(f"{prefix}pod", directory.owner(whose.pod).name),
        ]
    else:
        matchers = [one_of(it, {own.get(it, "") for _, own in series}) for it in whose.by]
    query = read.gauge.query(read.window_s, *matchers)
    return f"time() - ({query})" if read.gauge.kpi == STARTED else query  # a restart resets it
