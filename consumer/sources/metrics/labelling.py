"""Reads the labels of a series of requests: whose it is, who called, and on which pod."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from blamerank.consumer.identity.hosts import (
    is_anonymous,
    is_loopback,
    normal_address,
    split_address,
)
from blamerank.consumer.identity.names import Workload, services_of_container
from blamerank.consumer.sources.metrics.api import Labels
from blamerank.consumer.sources.metrics.backends import find_backend
from blamerank.consumer.sources.metrics.directory import Directory, Pod, TargetKey
from blamerank.consumer.sources.metrics.gauges import COMPOSE_LABELS
from blamerank.consumer.sources.metrics.targets import key_of
from blamerank.consumer.sources.metrics.views import (
    DATABASE_SYSTEM,
    LISTENING,
    SERVICE_LABELS,
    By,
    View,
)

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
_PASSED_ON = ("exported_job", "pod", "k8s_pod_name")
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
        # A target has the name from its own `target_info` already.
        is_target = key_of(labels) in directory.targets and full.keys().isdisjoint(_PASSED_ON)
        unnamed = full.get("service_name", "").startswith("unknown_service")
        if unnamed or (is_target and "service_name" not in labels):
            full.pop("service_name", None)
        completed.append(full)
    return completed


def learn_claims(directory: Directory, series: Iterable[tuple[View, Labels]]) -> None:
    """Note the name that each target's own series give it, if they agree on one."""
    claims: dict[TargetKey, set[str]] = defaultdict(set)
    hints: dict[TargetKey, set[str]] = defaultdict(set)
    for view, labels in series:
        if labels.keys().isdisjoint(_PASSED_ON) and not _COLLECTOR.search(labels.get("job", "")):
            by = _first(labels, view.service)
            if by and by.form == "name" and not labels[by.label].startswith("unknown_service"):
                claims[key_of(labels)].add(labels[by.label])
            elif hint := first_label(labels, SERVICE_LABELS):
                hints[key_of(labels)].add(hint)
    for found, known in ((claims, directory.claims), (hints, directory.hints)):
        for key, names in found.items():
            known[key] = min(names) if len(names) == 1 else ""


def of_container(directory: Directory, labels: Labels) -> Workload:
    """By its Compose service, which is also its host name; else by the container's own name."""
    name = first_label(labels, COMPOSE_LABELS)
    names = [name] if name else services_of_container(labels["name"]) or [labels["name"]]
    found = [directory.find(it, None, peer=True) for it in names]
    return next(filter(directory.is_known, found), found[0])


def first_label(labels: Labels, names: Sequence[str]) -> str:
    for name in names:
        if (value := labels.get(name, "")) not in _NO_NAME:
            return value
    return ""


def _first(labels: Labels, choices: Sequence[By]) -> By | None:
    for by in choices:
        value = labels.get(by.label, "")
        # ztunnel gives a Service's waypoint as the workload that was called.
        is_waypoint = by.label == "destination_workload" and value.endswith("waypoint")
        if not by.is_label or (value not in _NO_NAME and not is_waypoint):
            return by
    return None


def learn(directory: Directory, view: View, labels: Labels) -> None:
    """Note what one series tells of the names that others may use for its service."""
    by = _first(labels, view.service)
    if by and by.form == "target" and (scraped := directory.targets.get(key_of(labels))):
        if port := first_label(labels, LISTENING):
            address = f"{normal_address(labels['instance']).rpartition(':')[0]}:{port}"
            directory.addresses[address] = scraped.workload
        return
    if by is None or by.form not in ("name", "pod", "target"):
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
    if split_address(target := labels.get("instance", "")).port:
        directory.addresses[normal_address(target)] = workload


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
    if by.form == "store":
        return Party(directory.called[by.label], ()) if by.label in directory.called else None
    text, namespace = labels[by.label], first_label(labels, by.namespace) or None
    if by.form == "target" and (target := directory.targets.get(key_of(labels))):
        return Party(target.workload, ("job",) if target.whole_job else ("job", "instance"))
    if by.form in ("operation", "rpc") and len(directory.served.get(text, ())) == 1:
        [workload] = directory.served[text]
    elif by.form == "operation":
        return None
    elif by.form == "rpc":
        guess = directory.find(text.rpartition(".")[2], None, near, peer=True)
        workload = guess if directory.is_known(guess) else Workload(text)
    elif by.form == "pod":
        workload = directory.owner(Pod(text, namespace))
    elif by.form == "backend":
        workload = find_backend(directory, text)
    elif by.form == "database":
        workload = _addressed(directory, labels, text, near)
    else:
        workload = directory.find(text, namespace, near, peer=by.form == "peer")
    return Party(workload, (by.label, *by.namespace))


def _addressed(directory: Directory, labels: Labels, text: str, near: str | None) -> Workload:
    host, port = split_address(text)
    port = port or first_label(labels, ("server_port", "net_peer_port"))
    bracketed = f"[{host}]" if ":" in host else host
    address = f"{bracketed}:{port}" if port and is_anonymous(host) else text
    workload = directory.find(address, None, near, peer=True)
    system = first_label(labels, DATABASE_SYSTEM)
    if system and is_anonymous(split_address(workload.name)[0]):
        local = directory.called.get(system, Workload(system))
        workload = local if is_loopback(host) else Workload(f"{system}@{host}")
    if system:
        directory.kinds[workload] = "datastore"
    return workload
