"""How entities are spelt, and how a pod, an autoscaler or a Service is named after a workload."""

import re
from collections.abc import Iterator
from typing import NamedTuple

NODE_PREFIX = "node/"  # a node is `node/NAME` wherever a service's name can stand
# Objects that live here belong to the delivery tool, and their workloads to some other namespace.
TOOL_NAMESPACES = ("flux-system", "argocd")

# Kubernetes draws random suffixes from this alphabet, which spells no words.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_HASH = rf"-({_RANDOM}{{6,10}}|[0-9a-f]{{8,10}})"
_POD_SUFFIX = re.compile(rf"({_HASH}-[a-z0-9]{{5}}|-{_RANDOM}{{5}}|-\d+)$")
# In free text a number may be anything, so only the random forms count.
POD_SUFFIX_IN_TEXT = re.compile(rf"(?:-{_RANDOM}{{8,10}})?-{_RANDOM}{{5}}(?![^\W_]|-)")
# A name that would be too long is cut to 58 characters before the five random ones are added.
_CUT_POD = re.compile(rf"(.{{57}}[^-]){_RANDOM}{{5}}")
_CUT_HASH = re.compile(rf"-({_RANDOM}{{1,10}}|\d{{1,8}})$")
_JOB_SUFFIX = re.compile(r"-\d{8,}$")

# The words that are added to a workload's name, by what the longer name stands for.
_ACCESSORIES = (
    "hpa|vpa|pdb|(auto)?scaler|scaledobject|metrics|(prometheus-[a-z]+-)?exporter"
    "|podmonitor|servicemonitor"
)
_FRONTS = "svc|headless|hl|rw|ro"  # a Kubernetes Service, and never a workload
_ROLES = r"service|http|grpc|master|leader|follower|slave|replicas?|read|write|r|\d+"  # either
_TRACKS = r"prod|production|primary|canary|stable|blue|green|v\d+|deployment"

_ACCESSORY = re.compile(rf"^(keda-)?hpa-|([-_]({_ACCESSORIES}|{_FRONTS}))+$")
_HOST_WORD = re.compile(rf"-({_FRONTS}|{_ROLES}|{_TRACKS})$")
_DECORATION = re.compile(rf"^prod(uction)?[-_.]|([-_.]({_TRACKS}|svc)|[-_.]?service)+$")
_BACKEND_WORD = re.compile(
    r"^(be|bk|backend)[-_]|[-_](be|back(end)?|servers|pool|cluster|upstream)$"
)
_KUBELET_CONTAINER = re.compile(r"k8s_[^_]+_([^_]+)_([^_]+)_[^_]+_\d+")
# Compose numbers a service's containers, and Swarm adds the task's id.
_COMPOSE_CONTAINER = re.compile(r"/?([\w-]+?)(?:[-_]\d+|\.\w+\.\w{25})")
_PUNCTUATION = re.compile(r"[\W_]+")
_MAX_STEMS = 6


class Workload(NamedTuple):
    name: str
    namespace: str | None = None


def is_node(name: str) -> bool:
    return name.startswith(NODE_PREFIX)


def as_node(name: str) -> str:
    """`node/NAME`, whether or not the name has the prefix."""
    return name if is_node(name) else NODE_PREFIX + name


def workload_of_pod(pod: str) -> str:
    """The name of the Deployment, StatefulSet, DaemonSet or CronJob behind a pod's name."""
    if cut := _CUT_POD.fullmatch(pod):
        return _CUT_HASH.sub("", cut[1])
    return workload_of_job(_POD_SUFFIX.sub("", pod)) or pod


def workload_of_job(job: str) -> str:
    return _JOB_SUFFIX.sub("", job) or job


def pod_of_container(container: str) -> Workload | None:
    """The pod and namespace in the kubelet's `k8s_CONTAINER_POD_NAMESPACE_UID_RESTARTS`."""
    found = _KUBELET_CONTAINER.fullmatch(container)
    return found and Workload(found[1], found[2])


def services_of_container(container: str) -> list[str]:
    """What may be the service in `PROJECT-SERVICE-1`, the longest first: both may have hyphens."""
    found = _COMPOSE_CONTAINER.fullmatch(container)
    name = found[1] if found else ""
    starts = [0, *(mark.end() for mark in re.finditer("[-_]", name))]
    return [name[start:] for start in starts[:_MAX_STEMS] if name[start:]]


def services_of_backend(backend: str) -> list[str]:
    """What a proxy's backend may be named after: `be_cart_api` gives `cart-api`, then `cart`."""
    return stems((_BACKEND_WORD.sub("", backend) or backend).replace("_", "-"))


def owner_of(accessory: str) -> str:
    """`cart-hpa` and `cart-headless` both belong to `cart`."""
    return _ACCESSORY.sub("", accessory) or accessory


def served_by(host: str) -> Iterator[str]:
    """The names that the workload behind a host may have: `db-primary-0`, `db-primary`, `db`."""
    yield host
    while word := _HOST_WORD.search(host):
        yield (host := host[: word.start()])


def folded(name: str) -> str:
    """`CartService`, `cart_service` and `cart-v2` all give `cart`."""
    name = name.lower()
    return _PUNCTUATION.sub("", _DECORATION.sub("", name)) or name


def stems(name: str) -> list[str]:
    """The name, then ever shorter: `cart-config-7h9k2mfb5t`, `cart-config`, `cart`."""
    words = name.split("-")
    shorter = ("-".join(words[:end]) for end in range(min(len(words) - 1, _MAX_STEMS), 0, -1))
    return [name, *filter(None, shorter)]
