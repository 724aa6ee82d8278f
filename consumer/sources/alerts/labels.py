"""The labels that name what an alert is about, and how each is read. A new shape is a new row."""

import re
from collections.abc import Callable
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from blamerank.consumer.identity.hosts import (
    is_loopback,
    is_outside,
    normal_address,
    split_address,
    split_host,
)
from blamerank.consumer.identity.names import (
    Workload,
    as_node,
    owner_of,
    pod_of_container,
    services_of_backend,
    services_of_container,
    stems,
    workload_of_job,
    workload_of_pod,
)


class Trust(IntEnum):
    """How surely a label names the subject, the surest first."""

    WORKLOAD = 0  # the label exists only to name it
    SERVICE = 1
    LIKELY = 2  # a hint that this kind of alert is about, such as a proxy's backend
    TARGET = 3  # what was scraped, which may be a mere reporter
    HINT = 4
    PLACE = 5  # the machine that the subject runs on

    @property
    def is_believed(self) -> bool:
        """Whether the name stands even if no such entity is known."""
        return self in (Trust.WORKLOAD, Trust.SERVICE, Trust.TARGET)


# A label's value and a namespace, to the names that it may mean. The last is the one to believe.
Reader = Callable[[str, str | None], list[Workload]]

_TRAEFIK = re.compile(r"([\w.-]+)@(kubernetes\w*|docker|swarm|file|consulcatalog|nomad|ecs)")
_ENVOY = re.compile(r"outbound\|\d+\|[^|]*\|(.+)")
_SCOPED = re.compile(r"([\w.-]+)/([\w.-]+)")
_MAX_NAMESPACE_WORDS = 4
_MAX_POD_CHARS = 63


def plain(value: str, namespace: str | None) -> list[Workload]:
    return [Workload(value, namespace)]


def job(value: str, namespace: str | None) -> list[Workload]:
    return [Workload(workload_of_job(value), namespace)]


def owned(value: str, namespace: str | None) -> list[Workload]:
    """An autoscaler or a Job is usually named after the workload that it is for."""
    owner = owner_of(workload_of_job(value))
    return [Workload(name, namespace) for name in (value, *stems(owner), owner)]


def replica_set(value: str, namespace: str | None) -> list[Workload]:
    return [Workload(value.rpartition("-")[0] or value, namespace)]


def pod(value: str, namespace: str | None) -> list[Workload]:
    """The cut in a long pod's name may fall inside its workload's name."""
    cut = [f"{value[:-5].rstrip('-')}*"] if len(value) == _MAX_POD_CHARS else []
    return [Workload(name, namespace) for name in (value, *cut, workload_of_pod(value))]


def accessory(value: str, namespace: str | None) -> list[Workload]:
    return [Workload(value, namespace), Workload(owner_of(value), namespace)]


def named(value: str, namespace: str | None) -> list[Workload]:
    """An object of Flux or Argo CD, a systemd unit, or a container as cAdvisor names it."""
    if in_pod := pod_of_container(value):
        return pod(*in_pod)
    composed = [Workload(name, namespace) for name in services_of_container(value)]
    return [*accessory(value, namespace), *composed]


def stemmed(value: str, namespace: str | None) -> list[Workload]:
    return [Workload(stem, namespace) for stem in stems(value)]


def claim(value: str, namespace: str | None) -> list[Workload]:
    """A StatefulSet's claim is `TEMPLATE-NAME-ORDINAL`; others are named after their user."""
    words = workload_of_pod(value).split("-")
    ends = ["-".join(words[start:]) for start in range(1, min(len(words), 3))]
    return [Workload(name, namespace) for name in (*ends, *stems(value)) if name]


def address(value: str, namespace: str | None) -> list[Workload]:
    host = split_host(split_address(value.lower()).host)
    return accessory(host.name, host.namespace or namespace) if host else []


def socket(value: str, namespace: str | None) -> list[Workload]:
    """An address that a source may have reported as an entity's, and then the name in it."""
    host, port = split_address(value.lower())
    whole = [Workload(normal_address(value))] if port or is_outside(host) else []
    return [*whole, *address(value, namespace)]


def service(value: str, namespace: str | None) -> list[Workload]:
    """A name, an address, or a proxy's name for a backend."""
    if routed := _TRAEFIK.fullmatch(value):
        if "kubernetes" in routed[2]:
            return _traefik(routed[1])
        # With Docker, the default name is `SERVICE-PROJECT`.
        return [Workload(name) for name in (routed[1], *services_of_backend(routed[1]), routed[1])]
    if routed := _ENVOY.fullmatch(value):
        return address(routed[1], namespace)
    if ":" in value or ".svc" in value:
        return address(value, namespace)
    if scoped := _SCOPED.fullmatch(value):
        # OpenTelemetry's `service.namespace` need not be a namespace of Kubernetes.
        return [Workload(scoped[2], namespace or scoped[1]), *accessory(scoped[2], namespace)]
    return accessory(value, namespace)


def _traefik(backend: str) -> list[Workload]:
    """`NAMESPACE-NAME-PORT`. Hyphens make it ambiguous, so every split is offered."""
    words = [word for word in backend.split("-") if word]
    words = words[:-1] if len(words) > 2 else words
    splits = range(1, min(len(words), _MAX_NAMESPACE_WORDS + 1))
    found = [Workload("-".join(words[at:]), "-".join(words[:at])) for at in splits]
    # A route's name stands where the service's would, and often begins with it.
    return [*found, *stemmed(*found[0]), found[0]] if found else []


def backend(value: str, namespace: str | None) -> list[Workload]:
    """Kong, Contour and HAProxy join a namespace, a name and a port with `.`, `_`, `/` or `-`."""
    if ":" in value:
        return socket(value, namespace)
    words = [word for word in re.split("[._/]", value) if word]
    if len(words) == 1 and value.rpartition("-")[2].isdecimal():
        return _traefik(value)
    joined = [Workload(name, scope) for scope, name in pairwise(words[:4]) if len(words) > 2]
    return [*service(value, namespace), *address(value, namespace), *joined]


def proxied(value: str, namespace: str | None) -> list[Workload]:
    """A backend or one of its servers, named by whoever configured the proxy."""
    shorter = [Workload(name, namespace) for name in services_of_backend(value)]
    return [Workload(value, namespace), *backend(value, namespace), *shorter]


def rpc_service(value: str, namespace: str | None) -> list[Workload]:
    """`shop.v1.CartService`, without its package."""
    return [Workload(value.rpartition(".")[2] or value, namespace)]


def node(value: str, _: str | None) -> list[Workload]:
    host = split_address(value.lower()).host
    return [] if is_loopback(host) else [Workload(as_node(host))]


class Row(NamedTuple):
    trust: Trust
    read: Reader
    labels: str  # separated by spaces
    namespaces: str = ""  # the labels that give its namespace, if not the alert's own


_CALLEE = (
    "destination_workload_namespace destination_service_namespace destination_namespace"
    " dst_namespace server_k8s_namespace_name"
)
_CALLER = "source_workload_namespace source_namespace client_k8s_namespace_name"
# The likeliest first.
ROWS = (
    # Istio, Hubble and Linkerd
    Row(Trust.WORKLOAD, plain, "destination_workload destination_canonical_service", _CALLEE),
    Row(Trust.WORKLOAD, plain, "dst_deployment dst_statefulset dst_daemonset", _CALLEE),
    Row(Trust.WORKLOAD, service, "destination_service_name destination_service", _CALLEE),
    Row(Trust.WORKLOAD, service, "dst_service destination_app", _CALLEE),
    # kube-state-metrics, Argo Rollouts, KEDA and OpenTelemetry's resource attributes
    Row(Trust.WORKLOAD, plain, "workload deployment statefulset daemonset cronjob rollout"),
    Row(Trust.WORKLOAD, plain, "k8s_deployment_name k8s_statefulset_name k8s_daemonset_name"),
    Row(Trust.WORKLOAD, plain, "k8s_cronjob_name scaletargetref_name"),
    Row(Trust.WORKLOAD, owned, "job_name"),
    Row(Trust.WORKLOAD, replica_set, "replicaset"),
    Row(Trust.WORKLOAD, owned, "horizontalpodautoscaler hpa scaledobject poddisruptionbudget"),
    # Compose, by way of cAdvisor or Docker's discovery
    Row(Trust.WORKLOAD, plain, "container_label_com_docker_compose_service compose_service"),
    # Operators of databases and brokers
    Row(Trust.WORKLOAD, plain, "cnpg_cluster pg_cluster rabbitmq_cluster strimzi_io_cluster"),
    # Traces and SLOs, and labels that clashed with the target's own
    Row(Trust.SERVICE, service, "server", _CALLEE),
    Row(Trust.SERVICE, service, "service_name sloth_service exported_service"),
    Row(Trust.SERVICE, pod, "exported_pod k8s_pod_name kubernetes_pod_name pod_name"),
    Row(Trust.SERVICE, service, "exported_job"),
    Row(Trust.TARGET, pod, "pod"),
    Row(Trust.TARGET, service, "service"),
    Row(Trust.TARGET, plain, "app app_kubernetes_io_name application"),
    Row(Trust.TARGET, service, "job"),
    Row(Trust.TARGET, plain, "container"),
    # Where the callee is unknown, its caller still shows the trouble.
    Row(Trust.TARGET, plain, "source_workload source_app client", _CALLER),
    Row(Trust.HINT, claim, "persistentvolumeclaim"),
    Row(Trust.HINT, node, "node nodename node_name k8s_node_name kubernetes_node"),
    Row(Trust.HINT, named, "name container_name", "dest_namespace"),
    Row(Trust.HINT, stemmed, "slo sloth_id consumergroup"),
    Row(Trust.HINT, socket, "server_address authority destination target addr instance host url"),
    Row(Trust.HINT, backend, "exported_service service router"),
    Row(Trust.HINT, proxied, "envoy_cluster_name backend proxy upstream"),
    Row(Trust.HINT, rpc_service, "rpc_service grpc_service"),
    Row(Trust.HINT, node, "instance hostname host_name host"),
)
# Any other label is a hint, except these: they never name the subject, though a service may go
# by the same word.
NO_SUBJECT = re.compile(
    r"alertname|rulename|.*(severity|namespace|team|owner|env|environment|folder|receiver|channel)"
    r"|(prometheus|datasource|controller|source|__).*|region|zone|priority|tier|kind|type|kpi"
    r"|reason|status|code|method|uid|endpoint|reporter|direction|condition|phase|resource|project"
    r"|topic|datname|database|db|schema(name)?|relname|table|index|keyspace|vhost|exchange|usename"
)
