"""Reads the labels of a series of requests: whose it is, who called, and on which pod."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from blamerank.consumer.identity.hosts import is_anonymous, is_loopback, split_address
from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.metrics.api import Labels
from blamerank.consumer.sources.metrics.directory import Directory, Pod
from blamerank.consumer.sources.metrics.families import DATABASE_SYSTEM, By, View

UNKNOWN = Workload("unknown")
# What a target's resource attributes add to its series, where they are not labels already.
RESOURCE_LABELS = ("service_name", "service_namespace", "k8s_namespace_name", "k8s_pod_name")
TARGET_LABELS = ("job", "instance", "exported_job", "exported_instance")

_NO_NAME = frozenset(
    (
        "",
        "-",
        "unknown",
        "none",
        "PassthroughCluster",
        "BlackHoleCluster",
        "InboundPassthroughCluster",
    )
)
_COLLECTOR = re.compile("collector|otelcol|otel-agent|alloy|grafana-agent|beyla|ebpf")


class Party(NamedTuple):
    """A workload, and the labels of the series that named it."""

    workload: Workload
    labels: tuple[str, ...]


def target_of(labels: Labels) -> tuple[str | None, ...]:
    return tuple(map(labels.get, TARGET_LABELS))


def with_resources(
    directory: Directory, series: Sequence[Labels], targets: Mapping[tuple[str | None, ...], Labels]
) -> list[Labels]:
    """The label sets with what `target_info` adds, and without what describes a collector."""
    jobs: dict[str | None, set[str | None]] = defaultdict(set)
    for labels in series:
        jobs[labels.get("pod")].add(labels.get("job"))
    completed = []
    for labels in series:
        full, pod = targets.get(target_of(labels), {}) | labels, labels.get("pod", "")
        scraped = directory.pod_ips.get(split_address(labels.get("instance", ""))[0])
        if "exported_job" in labels:
            full.pop("instance", None)
        if "exported_job" in labels or (pod and len(jobs[pod]) > 1) or _COLLECTOR.search(pod):
            full.pop("pod", None)
        elif pod and "namespace" in labels:
            full.setdefault("k8s_namespace_name", labels["namespace"])
        elif not pod and scraped and not _COLLECTOR.search(scraped.name):
            full |= {"pod": scraped.name, "namespace": scraped.namespace or ""}
        if "pod" in full and full.get("service_name", "").startswith("unknown_service"):
            del full["service_name"]
        completed.append(full)
    return completed


def first_label(labels: Labels, names: Sequence[str]) -> str:
    for name in names:
        if (value := labels.get(name, "")) not in _NO_NAME:
            return value
    return ""


def _first(labels: Labels, choices: Sequence[By]) -> By | None:
    for by in choices:
        if by.form == "constant" or labels.get(by.label, "") not in _NO_NAME:
            return by
    return None


def learn(directory: Directory, view: View, labels: Labels) -> None:
    """Note what one series tells of the names that others may use for its service."""
    by = _first(labels, view.service)
    if by is None or by.form not in ("name", "pod"):
        return
    text, namespace = labels[by.label], first_label(labels, by.namespace) or None
    if by.form == "pod":
        workload = directory.owner(Pod(text, namespace))
    else:
        scope, _, name = text.rpartition("/")
        workload = Workload(name, namespace or scope or None)
    if split_address(workload.name)[1] or ".svc" in text:
        return  # a service graph names a callee without traces by its address
    directory.reporters[workload] = None
    if view.caller:
        for other in view.service:
            if other.form == "peer" and other.namespace and labels.get(other.label):
                service = Workload(labels[other.label], first_label(labels, other.namespace))
                # Of several workloads behind one Service, always take the same.
                directory.backends[service] = min(
                    workload, directory.backends.get(service, workload), key=lambda it: it.name
                )
        return
    if by.form == "name" and (pod := first_label(labels, view.pod)):
        directory.self_names[Pod(pod, workload.namespace), workload.name] = None
    if split_address(target := labels.get("instance", ""))[1]:
        directory.addresses[target] = workload


def identify(
    directory: Directory, labels: Labels, choices: Sequence[By], near: str | None = None
) -> Party | None:
    """The workload that the first of the labels names; `UNKNOWN` if they say just that."""
    by = _first(labels, choices)
    if by is None:
        unknown = [it.label for it in choices if labels.get(it.label) == UNKNOWN.name]
        return Party(UNKNOWN, tuple(unknown)) if unknown else None
    if by.form == "constant":
        return Party(Workload(by.label), ())
    text, namespace = labels[by.label], first_label(labels, by.namespace) or None
    if by.form == "operation":
        if text not in directory.server_of:
            return None
        workload = directory.find(directory.server_of[text], None, near)
    elif by.form == "pod":
        workload = directory.owner(Pod(text, namespace))
    elif by.form == "traefik":
        workload = directory.find_hyphenated(text)
    elif by.form == "database":
        workload = _addressed(directory, labels, text, near)
    else:
        workload = directory.find(text, namespace, near, peer=by.form == "peer")
    return Party(workload, (by.label, *by.namespace))


def _addressed(directory: Directory, labels: Labels, text: str, near: str | None) -> Workload:
    host, port = split_address(text)
    port = port or first_label(labels, ("server_port", "net_peer_port"))
    address = f"{host}:{port}" if port and ":" not in host and is_anonymous(host) else text
    workload = directory.find(address, None, near, peer=True)
    system = first_label(labels, DATABASE_SYSTEM)
    if system and is_anonymous(split_address(workload.name)[0]):
        return Workload(system if is_loopback(host) else f"{system}@{host}")
    return workload
