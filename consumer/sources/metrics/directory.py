"""Who is who: finds the one workload behind a pod, a host, an IP or a trace's name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from blamerank.consumer.events import EntityKind
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.hosts import (
    is_anonymous,
    is_loopback,
    normal_address,
    split_address,
    split_host,
)
from blamerank.consumer.identity.names import Workload, folded, served_by, workload_of_pod
from blamerank.consumer.sources.metrics.gauges import Program

_K = TypeVar("_K")
_V = TypeVar("_V")

_FORGET_AFTER_S = 3 * 3600
_SCOPED = re.compile(r"([\w.-]+)/([\w.-]+)")
_SERVING = re.compile(r"(?<=\w)[-_](api|app|server)$")

TargetKey = tuple[str, str]  # `job` and `instance`


class Pod(NamedTuple):
    name: str
    namespace: str | None


class Target(NamedTuple):
    """What a scrape target stands for."""

    workload: Workload
    instance: str = ""
    node: str = ""
    program: Program | None = None  # if it is one that we know
    pod: Pod | None = None
    whole_job: bool = False  # all the targets of its job are of this workload


class Recent(dict[_K, _V]):
    """A dict that forgets the keys which are no longer being set. Times are the data's own."""

    def __init__(self, lifetime_s: float = _FORGET_AFTER_S) -> None:
        self._lifetime_s, self._now = lifetime_s, 0.0
        self._set_at: dict[_K, float] = {}

    def __setitem__(self, key: _K, value: _V) -> None:
        super().__setitem__(key, value)
        self._set_at[key] = self._now

    def advance(self, now: float) -> None:
        self._now = now
        for key in [key for key, ts in self._set_at.items() if ts < now - self._lifetime_s]:
            del self[key], self._set_at[key]


class Directory:
    """A poll first fills in what it has learned, then calls `index`, and then asks for names.

    Workloads are as the metrics spell them, until `aliased` gives them their final names.
    """

    def __init__(self, names: Names) -> None:
        self._names = names
        self.pods: Recent[Pod, str] = Recent()  # to its node, or to "" if that is unknown
        self.owners: Recent[Pod, str] = Recent()  # to its workload, where Kubernetes says
        self.pod_ips: Recent[str, Pod] = Recent()
        self.nodes: Recent[str, str] = Recent()  # a node's name or address, to its name
        self.reporters: Recent[Workload, None] = Recent()  # those that measure their requests
        self.addresses: Recent[str, Workload] = Recent()  # a scrape target or a cluster IP
        self.backends: Recent[Workload, Workload] = Recent()  # a Kubernetes Service's workload
        self.self_names: Recent[tuple[Pod, str], None] = Recent()  # what a pod calls its service
        self.served: Recent[str, set[Workload]] = Recent()  # an operation, to those that serve it
        self.servers: Recent[str, set[str]] = Recent()  # a proxy's backend, to its servers
        self.kinds: Recent[Workload, EntityKind] = Recent()
        self.targets: dict[TargetKey, Target] = {}
        self.claims: Recent[TargetKey, str] = Recent()  # the name that a target gives itself
        self.hints: Recent[TargetKey, str] = Recent()  # a label that may be that name
        self.hosts: dict[str, Workload] = {}  # those on which one workload runs, on any port
        self.called: dict[str, Workload] = {}  # words and ports that fit just one known program
        self.ports: dict[str, Workload] = {}  # on loopback, as worked out from their traffic
        self.namespaces: set[str | None] = set()
        self._deployed: dict[str, set[str | None]] = {}
        self._known: dict[str, set[str | None]] = {}
        self._alike: dict[str, set[Workload]] = {}
        self._renames: dict[Workload, str] = {}
        self._pods_by_name: dict[str, Pod] = {}
        self._found: dict[tuple[str, str | None, str | None, bool], Workload] = {}

    def advance(self, now: float) -> None:
        for table in vars(self).values():
            if isinstance(table, Recent):
                table.advance(now)

    def index(self) -> None:
        self._found = {}
        self._pods_by_name = {pod.name: pod for pod in self.pods}
        deployed = {self.owner(pod) for pod in self.pods}
        self.namespaces = {workload.namespace for workload in deployed}
        called: dict[Workload, set[str]] = defaultdict(set)
        for pod, name in self.self_names:
            if known := self.pod(*pod):
                called[self.owner(known)].add(name)
        self._renames = {owner: min(names) for owner, names in called.items() if len(names) == 1}
        renamed = {Workload(name, owner.namespace) for owner, name in self._renames.items()}
        self._deployed = _by_name(deployed | renamed)
        self._known = _by_name(deployed | self.reporters.keys())
        self._alike = defaultdict(set)
        for workload in self.reporters.keys() - deployed:
            self._alike[_essence(workload.name)].add(workload)

    def has_alias(self, name: str) -> bool:
        return name in self._names.config.aliases

    def pod(self, name: str, namespace: str | None) -> Pod | None:
        """The known pod with this name, or at this address."""
        if (name, namespace) in self.pods:
            return Pod(name, namespace)
        if namespace not in self.namespaces and name in self._pods_by_name:
            return self._pods_by_name[name]
        return self.pod_ips.get(split_address(name)[0])

    def owner(self, pod: Pod) -> Workload:
        return Workload(self.owners.get(pod) or workload_of_pod(pod.name), pod.namespace)

    def aliased(self, workload: Workload) -> Workload:
        """Under the name that its own telemetry uses, and then under the user's alias."""
        name, namespace = workload
        aliases = self._names.config.aliases
        if name not in aliases and f"{namespace}/{name}" not in aliases:
            name = self._renames.get(workload, name)
        return self._names.resolve(name, namespace)

    def find(
        self, text: str, namespace: str | None, near: str | None = None, peer: bool = False
    ) -> Workload:
        """The workload that a name or an address means, to a caller in the namespace `near`."""
        if (asked := (text, namespace, near, peer)) not in self._found:
            self._found[asked] = self._find(*asked)
        return self._found[asked]

    def _find(self, text: str, namespace: str | None, near: str | None, peer: bool) -> Workload:
        if self.has_alias(text):
            return self._placed(split_address(text)[0], namespace, near)._replace(name=text)
        if scoped := _SCOPED.fullmatch(text):
            return self._placed(scoped[2], namespace or scoped[1], near)
        host, port = split_address(text)
        if found := self._listening(text, host, port, peer):
            return self.behind(found)
        if host in self.pod_ips:
            return self.owner(self.pod_ips[host])
        if is_anonymous(host):
            usual = self.called.get(port)
            return usual or Workload(normal_address(text) if is_loopback(host) else host)
        name, domain = self._in_cluster(host, near, peer or bool(port))
        found = self._placed(name, domain or namespace, near)
        return self.behind(found) if peer or name != text else found

    def _listening(self, text: str, host: str, port: str, peer: bool) -> Workload | None:
        """A bare name that is known means that workload, even if some host has it too."""
        if not (peer or port or is_anonymous(host)):
            return None
        address = normal_address(text)
        exact = self.addresses.get(address) or self.ports.get(address) or self.addresses.get(host)
        return exact or (None if host in self._known else self.hosts.get(host))

    def _in_cluster(self, host: str, near: str | None, is_address: bool) -> tuple[str, str | None]:
        """The name and namespace in a cluster's DNS name. Any other host is returned whole."""
        service, first = split_host(host, self.namespaces), host.partition(".")[0]
        if service is None:
            return host, None
        name, namespace = service
        if name != first:  # POD.SERVICE.NAMESPACE
            pod = Pod(first, namespace)
            return self.owner(pod).name if pod in self.pods else name, namespace
        if namespace and (".svc" in host or namespace in self.namespaces):
            return service
        if is_address and name in self._known:
            return service
        if is_address and (member := self.pod(first, near)):
            return self.owner(member)  # POD or POD.SERVICE
        return host, None

    def _placed(self, name: str, namespace: str | None, near: str | None) -> Workload:
        deployed = self._deployed.get(name, set())
        if deployed and namespace not in self.namespaces:
            namespace = None  # `service.namespace` need not be a Kubernetes namespace
        if namespace is None and near is not None:
            local = Workload(name, near)
            if self.is_known(self.behind(local)):
                return local
        if namespace is None and len(deployed) == 1:
            [namespace] = deployed
        return Workload(name, namespace)

    def behind(self, service: Workload) -> Workload:
        """The workload behind a Kubernetes Service, or behind a host named much like it."""
        if self.is_known(service):
            return service
        shorter = (service._replace(name=name) for name in served_by(service.name))
        if found := self.backends.get(service) or next(filter(self.is_known, shorter), None):
            return found
        if service.namespace is not None:
            return service
        alike = self._alike.get(_essence(service.name), ())
        return next(iter(alike)) if len(alike) == 1 else self.called.get(service.name, service)

    def is_known(self, workload: Workload) -> bool:
        namespaces = self._known.get(workload.name, set())
        return workload.namespace in namespaces or (workload.namespace is None and bool(namespaces))


def _essence(name: str) -> str:
    return folded(_SERVING.sub("", name))


def _by_name(workloads: Iterable[Workload]) -> dict[str, set[str | None]]:
    namespaces: dict[str, set[str | None]] = defaultdict(set)
    for name, namespace in workloads:
        namespaces[name].add(namespace)
    return dict(namespaces)
