"""What an alert may be about, guessed from all its labels. The engine picks among the guesses."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from blamerank.consumer.events import MAX_GUESSES, MAX_NAME_CHARS
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.hosts import is_outside
from blamerank.consumer.identity.names import TOOL_NAMESPACES, Workload, owner_of, workload_of_pod
from blamerank.consumer.identity.programs import program_named
from blamerank.consumer.sources.alerts import labels as table
from blamerank.consumer.sources.alerts.labels import Row, Trust

_ROWS = [(label, row) for row in table.ROWS for label in row.labels.split()]
_IN_TABLE = {label for label, _ in _ROWS}
_OTHER_LABEL = Row(Trust.HINT, table.service, "")
_SERVER_SLOT = Row(Trust.HINT, table.proxied, "")
_OWN_LABEL = Row(Trust.WORKLOAD, table.job, "")

_UNNAMED = re.compile(
    r"unknown(_service.*)?|none|null|-|POD|kubernetes|(Passthrough|BlackHole)Cluster|\[no value\]"
)
# These describe Kubernetes objects, and pass on the object's pod and namespace.
_DESCRIBER = re.compile("kube-state-metrics|kubelet|cadvisor")
_REPORTER = re.compile(
    rf"{_DESCRIBER.pattern}|^kubernetes-|(^|[-_/])(exporter|prometheus|pushgateway|alloy|tempo"
    r"|otelcol|otel-collector|opentelemetry-collector|metrics-generator|blackbox|probe|beyla"
    r"|hubble|linkerd-proxy|istio-proxy|envoy-stats|kube-rbac-proxy)($|[-_/])"
)
_PURE_EXPORTER = re.compile("node[-_]exporter|blackbox")
_PROXY = re.compile("haproxy|traefik|envoy|caddy|nginx|kong|varnish", re.I)
_POD_ALERT = re.compile("Kube|Pod|Container|CPUThrottling")
_NODE_ALERT = re.compile(r"(Kube|Kubernetes)?Node(?!J[sS])[A-Z_]|Kubelet|Host[A-Z]")
# With one of these, a controller is reporting on something other than itself.
_RELAYED_LABELS = ("exported_pod", "dest_namespace", "sync_status", "health_status")
_RELAYED_KINDS = {"HelmRelease", "Kustomization", "GitRepository", "OCIRepository", "HelmChart"}
_CONTROLLER = re.compile("flux|argocd|cert-manager|external-secrets|-operator|-controller")


class Subject(NamedTuple):
    believed: Workload | None  # stands if no guess is known
    guesses: list[Workload]


class _Reading(NamedTuple):
    trust: Trust
    workloads: list[Workload]


def is_telling(label: str) -> bool:
    """Whether a label says what the alert is, or what it is about."""
    return label in _IN_TABLE or label.endswith(("alertname", "severity", "namespace"))


def subject_of(labels: Mapping[str, str], names: Names, pod_is_subject: bool = False) -> Subject:
    """What the labels may mean, the likeliest first; never the exporter that reported them."""
    readings = [r for r in _Labels(labels, pod_is_subject).read(names.config.labels) if r.workloads]
    readings.sort(key=lambda reading: reading.trust)
    surest = next((reading for reading in readings if reading.trust.is_believed), None)
    # An unknown workload is still the subject: its node, or a word in another label, is not.
    weakest = Trust.TARGET if surest and surest.trust == Trust.WORKLOAD else Trust.PLACE
    guesses = dict.fromkeys(
        names.resolve(*workload)
        for reading in readings
        if reading.trust <= weakest
        for workload in reading.workloads
    )
    believed = None
    if surest:
        aliased = (w for w in surest.workloads if w.name in names.config.aliases)
        believed = names.resolve(*next(aliased, surest.workloads[-1]))
    return Subject(believed, [*guesses][:MAX_GUESSES])


class _Labels:
    """One alert's labels, with what they show of how it was made.

    It is *described* if `pod` and `namespace` are those of a Kubernetes object, as from
    kube-state-metrics. It is *relayed* if the scraped target speaks of something else, as a
    controller, proxy or probe does.
    """

    def __init__(self, labels: Mapping[str, str], pod_is_subject: bool) -> None:
        self._given = labels
        # `k8s.pod.name`, `scaledObject` and `label_app` are respelt as the table has them.
        self._labels = {
            key.lower().replace(".", "_").replace("/", "_").removeprefix("label_"): value
            for key, value in sorted(labels.items(), reverse=True)
            if 0 < len(value) <= MAX_NAME_CHARS and not _UNNAMED.fullmatch(value)
        }
        job, scraped = self._first("job") or "", self._first("namespace")
        self._name = self._first("alertname") or ""
        self._stated = self._first("exported_namespace k8s_namespace_name kubernetes_namespace")
        self._described = pod_is_subject or bool(
            _POD_ALERT.match(self._name) or _DESCRIBER.search(job)
        )
        self._relayed = (
            self._first("kind customresource_kind") in _RELAYED_KINDS
            or any(label in labels for label in _RELAYED_LABELS)
            or ("name" in labels and bool(_CONTROLLER.search(job)))
            or (self._first("instance") or "").startswith(("http://", "https://"))  # a probe
            or (scraped is not None and self._first("exported_namespace") not in (None, scraped))
        )
        self._from_proxy = bool(_PROXY.search(f"{self._name} {job}")) or "proxy" in labels
        self._datastore = program_named(self._name) or program_named(job)
        # The label `namespace` of a central exporter or controller is its own.
        passed_on = self._described or job.startswith("kubernetes-")
        self._central = self._relayed or bool(_REPORTER.search(job) and not passed_on)

    def read(self, own_labels: tuple[str, ...]) -> Iterator[_Reading]:
        for label in own_labels:
            if value := self._given.get(label):
                yield self._reading(_OWN_LABEL, value)
        reporters, has_pod = [], False
        for label, row in _ROWS:
            if (value := self._labels.get(label)) is None:
                continue
            if self._names_reporter(label, row):
                reporters.append(workload_of_pod(value) if label == "pod" else value)
            elif row.read is table.pod:
                has_pod = True
                yield self._reading(
                    row._replace(trust=Trust.WORKLOAD) if self._described else row, value
                )
            elif row.read is not table.node or not has_pod:
                yield self._reading(self._for_this_alert(label, row), value)
        for label, value in sorted(self._labels.items()):
            if label not in _IN_TABLE and not table.NO_SUBJECT.fullmatch(label):
                yield self._reading(_OTHER_LABEL, value if value[0].isalpha() else "")
        if not (self._described or self._relayed):
            yield from self._behind(reporters)
        for name in self._datastore.names if self._datastore else ():
            yield self._reading(_OTHER_LABEL, name)

    def _for_this_alert(self, label: str, row: Row) -> Row:
        """The row, with the trust that the kind of alert gives it."""
        if label == "server" and self._from_proxy:  # a slot such as `SRV_1`, and no service
            return _SERVER_SLOT
        is_unit = self._labels[label].endswith(".service") and "namespace" not in self._labels
        if is_unit or (row.read is table.proxied and self._from_proxy):
            return row._replace(trust=Trust.LIKELY)
        if row.read is table.node and _NODE_ALERT.match(self._name):
            return row._replace(trust=Trust.LIKELY)
        if row.read is table.node and (self._datastore or "name" in self._labels):
            return row._replace(trust=Trust.PLACE)
        return row

    def _behind(self, reporters: list[str]) -> Iterator[_Reading]:
        """`orders-db-exporter` speaks for `orders-db`, but `invoice-exporter` may be a service."""
        for name in reporters:
            if name.endswith("exporter") and not _PURE_EXPORTER.search(name):
                pair = [name, owner_of(name)]
                for guess in pair[::-1] if self._datastore else pair:
                    yield self._reading(Row(Trust.HINT, table.plain, ""), guess)

    def _reading(self, row: Row, value: str) -> _Reading:
        scopes = self._scopes(row) if value else []
        return _Reading(row.trust, [w for scope in scopes for w in row.read(value, scope)])

    def _scopes(self, row: Row) -> list[str | None]:
        """The namespaces to try. One that may be only the reporter's is followed by none."""
        stated = self._first(row.namespaces) or self._stated
        if stated and stated not in TOOL_NAMESPACES:
            return [stated]
        scraped = stated or self._first("namespace")
        if row.trust == Trust.WORKLOAD and not row.namespaces:
            return [scraped]
        doubtful = self._central or row.trust <= Trust.SERVICE or scraped is None
        if not doubtful:
            return [scraped]
        likely = self._first("server_service_namespace service_namespace") or scraped
        return [likely, None] if likely else [None]

    def _names_reporter(self, label: str, row: Row) -> bool:
        if row.read is table.node:  # where a probe runs, or the proxy of a site
            is_site = self._from_proxy and is_outside(self._first("host") or "")
            return is_site or (self._relayed and label == "instance")
        if label == "instance":
            return bool(_DESCRIBER.search(f"{self._first('job')} {self._labels[label]}"))
        if row.namespaces or (row.trust != Trust.TARGET and label != "service"):
            return False
        if self._relayed or _NODE_ALERT.match(self._name):
            return label not in ("service", "app") or self._is_targets_own(self._labels[label])
        if "ingress" in self._labels and label != "service":  # the rest is the controller's
            return True
        if label in ("pod", "container") and (pod := self._labels.get("pod")):
            return bool((_DESCRIBER if self._described else _REPORTER).search(pod))
        return bool(_REPORTER.search(self._labels[label]))

    def _is_targets_own(self, name: str) -> bool:
        """False for a name that a rule or a probe added by hand, which then means the subject."""
        scraped = f"{self._first('job')} {self._first('pod')} {self._first('container')}"
        return owner_of(name) in scraped or bool(_REPORTER.search(name) or _CONTROLLER.search(name))

    def _first(self, keys: str) -> str | None:
        return next((self._labels[key] for key in keys.split() if key in self._labels), None)
