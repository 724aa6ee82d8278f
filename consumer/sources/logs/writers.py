"""Who wrote a line, from Loki's labels or OpenTelemetry's resource attributes."""

from collections.abc import Mapping
from typing import NamedTuple

from blamerank.consumer.events import MAX_NAME_CHARS
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.names import workload_of_pod

# In Loki's spelling, which has `_` for each dot. `pod` is first because beside it `service_name`
# is only Loki's guess, often a container's name such as `server`.
_SERVICE_LABELS = (
    *("pod", "service_name", "k8s_deployment_name", "k8s_statefulset_name", "k8s_daemonset_name"),
    *("k8s_cronjob_name", "k8s_pod_name", "service", "app", "compose_service"),
    *("container_label_com_docker_compose_service", "container", "container_name", "job"),
)
# Where a stream has no `service_name`, Loki copies one of these, although a better label may exist.
_GUESSED_FROM = ("container", "container_name", "job")
_NAMESPACE_LABELS = ("namespace", "k8s_namespace_name", "service_namespace")
_POD_LABELS = ("pod", "k8s_pod_name", "service_instance_id")
_NODE_LABELS = ("node", "node_name", "k8s_node_name")


class Writer(NamedTuple):
    service: str
    namespace: str | None = None
    instance: str | None = None
    node: str | None = None
    origin: str | None = None


def service_label(labels: Mapping[str, str], names: Names) -> str | None:
    """The label that names the service. SDKs and Loki write `unknown_service` for none."""
    is_guess = labels.get("service_name") in map(labels.get, _GUESSED_FROM)
    usual = (label for label in _SERVICE_LABELS if not (is_guess and label == "service_name"))
    for label in (*names.config.labels, *usual):
        if labels.get(label) and not labels[label].startswith("unknown_service"):
            return label
    return None


def writer_of(labels: Mapping[str, str], names: Names) -> Writer | None:
    def first(choices: tuple[str, ...]) -> str | None:
        return next((labels[key][:MAX_NAME_CHARS] for key in choices if labels.get(key)), None)

    if (label := service_label(labels, names)) is None:
        return None
    name, namespace = labels[label][:MAX_NAME_CHARS], first(_NAMESPACE_LABELS)
    if label in _POD_LABELS:
        name = workload_of_pod(name)
    elif label == "job":  # `NAMESPACE/NAME`, by custom
        scope, _, name = name.rpartition("/")
        name, namespace = name or scope, namespace or scope
    elif label.startswith("container"):  # Docker puts a slash before the name
        name = name.removeprefix("/")
    workload = names.resolve(name or labels[label], namespace)
    return Writer(workload.name, workload.namespace, first(_POD_LABELS), first(_NODE_LABELS))
