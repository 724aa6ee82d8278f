"""Gives each scrape target the name that its operator would use, and notes where it listens."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from blamerank.consumer.identity.hosts import (
    is_anonymous,
    is_loopback,
    machine_of,
    normal_address,
    split_address,
    split_host,
)
from blamerank.consumer.identity.names import Workload, as_node, served_by
from blamerank.consumer.sources.metrics.api import Grid, Labels
from blamerank.consumer.sources.metrics.directory import Directory, Pod, Recent, Target, TargetKey
from blamerank.consumer.sources.metrics.gauges import COMPOSE_LABELS, NODE_LABELS, Program
from blamerank.consumer.sources.metrics.kubernetes import value_of
from blamerank.consumer.sources.metrics.programs import MARKED
from blamerank.consumer.sources.metrics.views import SERVICE_LABELS

_STATED = (*COMPOSE_LABELS, "compose_service", "service_name")
_KEPT = ("job", "instance", "namespace", "pod", "nodename", *NODE_LABELS, *_STATED, *SERVICE_LABELS)
_EXPORTER = re.compile(r"(^|[-_])(prometheus[-_])|[-_]?exporters?([-_]targets)?|[-_]metrics$")
_REPLICA = re.compile(r"[-_]?\d+$|[-_][a-z]$")
_CONTAINER_ID = re.compile("[0-9a-f]{12}")
_NO_NAME = ("", "pg", "mysqld")  # what is left of an exporter's usual job


def query(grid: Grid) -> str:
    """The targets of the grid's whole span, and what program each is."""
    names, span_s = "|".join(["up", "node_uname_info", *MARKED]), grid.end - grid.start + 60
    by = ", ".join(["__name__", *_KEPT])
    return f'group by ({by}) (last_over_time({{__name__=~"{names}"}}[{span_s}s]))'


def key_of(labels: Labels) -> TargetKey:
    return labels.get("job", ""), labels.get("instance", "")


def unnumbered(host: str) -> str:
    """`cart`, of `cart-2`, `cart2` and `cart-primary`."""
    *_, shortest = served_by(_REPLICA.sub("", host) or host)
    return shortest


class Targets:
    """Fills in the directory's `targets`. It remembers what a target said while it was up."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._labels: Recent[TargetKey, Labels] = Recent()
        self._programs: dict[TargetKey, Program] = {}
        self._hosts: Counter[str] = Counter()  # how many jobs each host has
        self.hostnames: dict[str, str] = {}  # a node-exporter's `instance`, to its host's name

    def learn(self, series: Iterable[Labels], now: float) -> None:
        """From the reply to `query`."""
        self._labels.advance(now)
        for labels in series:
            key, metric = key_of(labels), labels.get("__name__", "")
            if metric == "node_uname_info":
                self.hostnames[key[1]] = labels.get("nodename", "")
            elif metric in MARKED and (MARKED[metric].exporter or key not in self._programs):
                self._programs[key] = MARKED[metric]
            if key[0] and (metric == "up" or key not in self._labels):
                self._labels[key] = labels
        self._programs = {key: it for key, it in self._programs.items() if key in self._labels}

    def name(self, listening: Iterable[Labels]) -> None:
        """`listening` are the series in which exporters say where their programs listen."""
        directory, jobs = self._directory, defaultdict[str, list[TargetKey]](list)
        self._hosts = Counter(host for _, host in {(job, _host(it)) for job, it in self._labels})
        pairs = {(key[0], _label(labels)) for key, labels in self._labels.items()}
        shared = {name for name, count in Counter(it for _, it in pairs).items() if count > 1}
        directory.targets = {}
        for key, labels in sorted(self._labels.items()):
            if not self._place(key, labels):
                jobs[key[0]].append(key)
        machines = {
            _host(key[1]): target.workload.name.removeprefix(as_node(""))
            for key, target in directory.targets.items()
            if target.program and target.program.kind == "node"
        }
        for keys in jobs.values():
            self._name_job(keys, shared, machines)
        self._note_addresses(listening)

    def node(self, labels: Labels) -> str:
        """node-exporter has no label for the node's name, so the scrape or the host gives it."""
        nodes, instance = self._directory.nodes, labels.get("instance", "")
        host, hostname = split_address(instance).host, self.hostnames.get(instance, "")
        for name in filter(None, [*map(labels.get, NODE_LABELS), host, hostname]):
            if name in nodes:
                return nodes[name]
        known = {machine_of(name): name for name in nodes.values()}.get(machine_of(hostname))
        own = "" if _CONTAINER_ID.fullmatch(hostname) else hostname
        return known or value_of(labels, "node") or own or ("host" if "exporter" in host else host)

    def _place(self, key: TargetKey, labels: Labels) -> bool:
        """Name a target that is a node, a probe or a part of Kubernetes. False for any other."""
        directory, program, host = self._directory, self._programs.get(key), _host(key[1])
        pod = directory.pod_ips.get(host)
        if "pod" in labels and "namespace" in labels:
            pod = Pod(labels["pod"], labels["namespace"])
        if program and program.kind == "node":
            target = Target(Workload(as_node(self.node(labels))), program=program)
        elif program and program.about == "probe":
            target = Target(Workload(""), program=program)  # it is named as a client would
        elif pod:
            owner = directory.owner(pod)
            name = _exported(owner.name, program)
            instance = pod.name if name == owner.name else ""
            node = directory.pods.get(pod, "")
            target = Target(owner._replace(name=name), instance, node, program, pod)
        else:  # the kubelet and its like speak of a node's pods
            return host in directory.nodes or (bool(directory.nodes) and "node" in labels)
        directory.targets[key] = target
        return True

    def _name_job(
        self, keys: Sequence[TargetKey], shared: set[str], machines: Mapping[str, str]
    ) -> None:
        """Its targets are replicas, unless their labels, hosts or programs tell them apart."""
        directory, job = self._directory, keys[0][0]
        ways = zip(*(self._ways_to_tell(key) for key in keys), strict=True)
        apart = next((names for names in ways if len(set(names) - {""}) > 1), [""] * len(keys))
        names = []
        for key, told in zip(keys, apart, strict=True):
            labels, program = self._labels[key], self._programs.get(key)
            label = _label(labels) if _label(labels) not in shared else ""
            stated = directory.claims.get(key) or next(filter(None, map(labels.get, _STATED)), "")
            name = _exported(told or label or job.rpartition("/")[2], program)
            names.append(job if directory.has_alias(job) else stated or name)
        hosts = Counter(_host(instance) for _, instance in keys)
        for key, name in zip(keys, names, strict=True):
            host, program = _host(key[1]), self._programs.get(key)
            is_own = hosts[host] == self._hosts[host] == 1 and not is_anonymous(host)
            instance = host if is_own else key[1]
            if program and program.exporter and names.count(name) == 1:
                instance = name
            node, alone = machines.get(host, ""), len(set(names)) == 1
            directory.targets[key] = Target(Workload(name), instance, node, program, None, alone)

    def _ways_to_tell(self, key: TargetKey) -> tuple[str, ...]:
        host, program = _host(key[1]), self._programs.get(key)
        service = split_host(host) if self._hosts[host] == 1 else None
        return (
            _label(self._labels[key]) or self._directory.hints.get(key, ""),
            unnumbered(service.name) if service else "",
            program.called.partition(" ")[0] if program else key[0],
        )

    def _note_addresses(self, listening: Iterable[Labels]) -> None:
        directory = self._directory
        on_host: dict[str, set[Workload]] = defaultdict(set)
        called: dict[str, set[Workload]] = defaultdict(set)
        for (_, instance), (workload, _, _, program, *_) in directory.targets.items():
            if not workload.name:
                continue
            host = _host(instance)
            directory.addresses[normal_address(instance)] = workload
            if program and program.kind == "node":
                continue
            directory.reporters[workload] = None
            if program and program.kind != "service":
                directory.kinds[workload] = program.kind
            for word in program.called.split() if program else ():
                called[word].add(workload)
            if not (is_loopback(host) or self._hosts[host] > 1 or "exporter" in host):
                for name in (host, host if is_anonymous(host) else unnumbered(host)):
                    on_host[name].add(workload)
        directory.hosts, directory.called = _sole(on_host), _sole(called)
        for labels in listening:
            if target := directory.targets.get(key_of(labels)):
                # To an exporter, loopback is its own machine.
                host, port = split_address(labels.get("server", ""))
                host = _host(key_of(labels)[1]) if is_loopback(host) or not host else host
                if (port := port or labels.get("tcp_port", "")) and "exporter" not in host:
                    directory.addresses[normal_address(f"{host}:{port}")] = target.workload


def _host(instance: str) -> str:
    host = split_address(instance.lower()).host
    return "localhost" if is_loopback(host) else host


def _label(labels: Labels) -> str:
    return next(filter(None, map(labels.get, SERVICE_LABELS)), "")


def _exported(name: str, program: Program | None) -> str:
    """`orders-db-exporter` stands for `orders-db`. But `invoice-exporter` may be a service."""
    if not (program and program.called):
        return name.removesuffix("-metrics") or name
    name = _EXPORTER.sub(lambda word: word[1] or "", name).strip("-_")
    return program.called.partition(" ")[0] if name in _NO_NAME else name


def _sole(candidates: Mapping[str, set[Workload]]) -> dict[str, Workload]:
    return {name: next(iter(found)) for name, found in candidates.items() if len(found) == 1}
