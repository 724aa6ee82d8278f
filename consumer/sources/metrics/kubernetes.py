"""What runs where, and who owns it, from kube-state-metrics."""

import re

import numpy as np

from blamerank.consumer.identity.names import Workload, workload_of_pod
from blamerank.consumer.sources.metrics.api import Batch, Grid, Labels, Table, gather
from blamerank.consumer.sources.metrics.dialect import spelt
from blamerank.consumer.sources.metrics.directory import Directory, Pod
from blamerank.consumer.sources.metrics.programs import KUBE_STATE
from blamerank.scoring.compiled import Flags

NAME = KUBE_STATE
RECORDED_OWNERS = "namespace_workload_pod:kube_pod_owner:relabel"  # kube-prometheus's rule
# Any of these shows that kube-state-metrics is scraped, even through a short allow-list.
METRICS = (
    "kube_pod_info",
    "kube_pod_owner",
    "kube_pod_container_info",
    "kube_pod_container_status_restarts_total",
    "kube_pod_container_status_waiting_reason",
    "kube_pod_status_ready",
    "kube_deployment_spec_replicas",
    "kube_node_status_condition",
)
_ADDRESSES_EVERY_S = 300
_TEMPLATE_HASH = re.compile(r"-[a-z0-9]{5,10}$")
_SCHEDULE_TIME = re.compile(r"-\d{8,}$")
_ENDED = (
    'kube_pod_status_phase{phase=~"Succeeded|Failed"} == 1 or kube_pod_deletion_timestamp'
    ' or kube_pod_container_status_terminated_reason{reason="Completed"} == 1'
    ' unless on ($pod) kube_pod_status_phase{phase="Running"} == 1'
)


def grouped(expression: str, *labels: str) -> str:
    """By `max`, since two replicas of kube-state-metrics report everything twice."""
    for short, joined in (("$pod", ()), ("$container", ("container",))):
        expression = expression.replace(short, spelt("namespace", "pod", *joined))
    return f"max by ({spelt(*labels)}) ({expression})"


def of_services(slices: str) -> str:
    """Series of EndpointSlices, with their Service's name in `endpoint` as Endpoints have it."""
    return f'label_replace({slices}, "endpoint", "$1", "endpointslice", "(.+?)(-[a-z0-9]{{5}})?")'


def value_of(labels: Labels, name: str) -> str:
    value = labels.get(f"exported_{name}") or labels.get(name, "")
    return "" if value == "<none>" else value


def pod_in(labels: Labels) -> Pod:
    return Pod(value_of(labels, "pod"), value_of(labels, "namespace") or None)


def workload_of_replicaset(name: str) -> str:
    return _TEMPLATE_HASH.sub("", name) or name


def rows_of(table: Table | None) -> list[Labels]:
    """The label sets, those seen last at the end."""
    if table is None:
        return []
    last_seen = np.argmax(~np.isnan(table.values[:, ::-1]), axis=1)
    return [table.labels[row] for row in np.argsort(-last_seen, kind="stable")]


class Inventory:
    """Keeps the directory's pods, owners, nodes and addresses up to date."""

    def __init__(self, directory: Directory) -> None:
        self._directory, self._addresses_at = directory, 0
        self._looked_up: set[Pod] = set()
        self.jobs: set[Pod] = set()  # pods that are meant to end
        self.ended: dict[Pod, Flags] = {}  # at which times a pod is finished or being deleted

    async def read_pods(self, batch: Batch, grid: Grid, new: Grid) -> None:
        """`new` is the part of the grid that has not been read before."""
        placed = grouped("kube_pod_info", "namespace", "pod", "node", "pod_ip", "host_ip")
        info, ended = await gather(
            batch.read(NAME, placed, new),
            batch.read(NAME, grouped(_ENDED, "namespace", "pod"), grid),
        )
        directory = self._directory
        for labels in rows_of(info):
            pod, node = pod_in(labels), value_of(labels, "node")
            directory.pods[pod] = node or directory.pods.get(pod, "")
            pod_ip, host_ip = labels.get("pod_ip"), labels.get("host_ip")
            if pod_ip and pod_ip != host_ip:
                directory.pod_ips[pod_ip] = pod
            for address in filter(None, (node, host_ip) if node else ()):
                directory.nodes[address] = node
        self.ended = {pod_in(it): ~np.isnan(values) for it, values in ended.rows()} if ended else {}

    async def read_owners(self, batch: Batch, grid: Grid) -> None:
        """An owner never changes, so this asks only when there are new pods."""
        directory = self._directory
        for pod in directory.pods.keys() & directory.owners.keys():
            directory.owners[pod] = directory.owners[pod]  # still in use
        if directory.pods.keys() <= self._looked_up:
            return
        queries = (
            _over(grid, RECORDED_OWNERS, "namespace", "pod", "workload"),
            _over(grid, "kube_pod_owner", "namespace", "pod", "owner_kind", "owner_name"),
            _over(grid, "kube_replicaset_owner", "namespace", "replicaset", "owner_name"),
            _over(grid, "kube_job_owner", "namespace", "job_name", "owner_name"),
        )
        tables = await gather(*(batch.read(NAME, query, grid.end) for query in queries))
        recorded, owned, replicasets, jobs = map(rows_of, tables)
        parents = {
            (kind, value_of(labels, "namespace"), labels.get(label)): value_of(labels, "owner_name")
            for kind, label, rows in (
                ("ReplicaSet", "replicaset", replicasets),
                ("Job", "job_name", jobs),
            )
            for labels in rows
        }
        for labels in recorded:
            directory.owners[pod_in(labels)] = _SCHEDULE_TIME.sub("", labels.get("workload", ""))
        for labels in owned:
            pod, kind, name = (
                pod_in(labels),
                labels.get("owner_kind", ""),
                value_of(labels, "owner_name"),
            )
            parent = parents.get((kind, pod.namespace or "", name))
            directory.owners[pod] = parent or _workload(pod, kind, name)
            if kind == "Job":
                self.jobs.add(pod)
        self.jobs &= directory.owners.keys()
        if None not in tables:
            # A pod that started seconds ago may not have been scraped as owned yet.
            settled = self._looked_up | directory.owners.keys() if owned else directory.pods.keys()
            self._looked_up = directory.pods.keys() & settled

    async def read_addresses(self, batch: Batch, grid: Grid) -> None:
        """The IPs of nodes and Services, and the workload behind each Service."""
        if abs(grid.end - self._addresses_at) < _ADDRESSES_EVERY_S:
            return
        self._addresses_at, directory = grid.end, self._directory
        queries = (
            _over(grid, "kube_node_info", "node", "internal_ip"),
            _over(grid, "kube_service_info", "namespace", "service", "cluster_ip"),
            _over(grid, "kube_endpoint_address", "namespace", "endpoint", "ip"),
            grouped(
                of_services("kube_endpointslice_endpoints"), "namespace", "endpoint", "address"
            ),
        )
        tables = await gather(*(batch.read(NAME, query, grid.end) for query in queries))
        nodes, services, endpoints, slices = map(rows_of, tables)
        for labels in nodes:
            for address in filter(None, (value_of(labels, "node"), labels.get("internal_ip"))):
                directory.nodes[address] = value_of(labels, "node")
        for labels in services:
            if labels.get("cluster_ip", "None") != "None":
                service = Workload(value_of(labels, "service"), value_of(labels, "namespace"))
                directory.addresses[labels["cluster_ip"]] = service
        backends = {
            (Workload(value_of(labels, "endpoint"), pod.namespace), directory.owner(pod))
            for labels in (*endpoints, *slices)
            if (pod := directory.pod_ips.get(labels.get("ip") or labels.get("address", "")))
            and pod.namespace == value_of(labels, "namespace")
        }
        for service, workload in sorted(backends, reverse=True):  # of several, the first by name
            directory.backends[service] = workload


def _over(grid: Grid, metric: str, *labels: str) -> str:
    """An instant query for the label sets of the grid's whole span."""
    return grouped(f"last_over_time({metric}[{grid.end - grid.start + 300}s])", *labels)


def _workload(pod: Pod, kind: str, owner: str) -> str:
    if kind == "ReplicaSet":
        return workload_of_replicaset(owner)
    if kind == "Node":  # a static pod, such as `etcd-NODE`
        return pod.name.removesuffix(f"-{owner}")
    if not owner or owner == pod.name:  # as with CI runners, whose every pod has its own owner
        return workload_of_pod(pod.name)
    return _SCHEDULE_TIME.sub("", owner)
