"""What a column's header, or a row's labels, say of a series: whose it is, and which KPI."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.identity.hosts import split_address
from blamerank.consumer.identity.names import (
    as_node,
    is_node,
    owner_of,
    workload_of_pod,
)
from blamerank.consumer.sources.alerts.subjects import subject_of
from blamerank.consumer.sources.files.kpis import Kpi, any_kpi, known_kpi, kpi_of_metric, split_unit
from blamerank.consumer.sources.files.numbers import NO_UNIT, Unit

CALLER_LABELS = ("caller", "client", "source_workload", "source", "src", "from")
CALLEE_LABELS = ("callee", "server", "destination_workload", "destination", "dst", "target", "to")
METRIC_LABELS = ("__name__", "metric", "metric_name", "kpi", "measurement", "field", "series")

_LABEL_SET = re.compile(r"([^{}]*?)\s*\{(.*)\}\s*(.*)")
_LABEL = re.compile(r"""([\w.]+)"?\s*[=:]\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]+))""")
ARROW = re.compile(r"\s*(?:-+>|\u2192|=>)\s*")
_SEPARATOR = re.compile(r"\s+[-\u2013|/]\s+|:\s+|[\s_.:]+")
_HYPHEN = re.compile("-")
_GENERATED_POD = re.compile(r".+-[a-z0-9]{6,10}-[a-z0-9]{5}")
_PLAIN_VALUE = re.compile(r"values?( #\w+)?|", re.I)
_NAMES = Names(NamesConfig())


@dataclass(frozen=True)
class Legend:
    """`service` and `kpi` are None where the file does not say. `guess` says what was guessed."""

    service: str | None
    kpi: Kpi | None
    caller: str | None = None
    instance: str | None = None
    namespace: str | None = None
    unit: Unit = NO_UNIT  # stated without a KPI, as in `cart (ms)`
    guess: str = ""
    labels: tuple[str, ...] = ()  # the names of its labels, if it came with any


def of_labels(labels: dict[str, str], metric: str) -> Legend:
    labels = {key: value for key, value in labels.items() if value}
    return replace(_of_labels(labels, metric), labels=tuple(sorted(labels)))


def _of_labels(labels: dict[str, str], metric: str) -> Legend:
    metric = next((labels[key] for key in METRIC_LABELS if labels.get(key)), metric)
    kpi = None if _PLAIN_VALUE.fullmatch(metric) else kpi_of_metric(metric, labels.get("quantile"))
    caller, callee = (_first(labels, keys) for keys in (CALLER_LABELS, CALLEE_LABELS))
    if caller and callee:
        return Legend(callee, kpi, caller)
    if subject := subject_of(labels, _NAMES, pod_is_subject=True).believed:
        pod = _first(labels, ("exported_pod", "pod"))
        is_own = pod and workload_of_pod(pod) == subject.name != pod
        instance = pod if is_own else None if pod else labels.get("instance")
        namespace = subject.namespace or labels.get("namespace")
        # An export's `user-metrics` is a series of its own, and not an accessory of `user`.
        written = _first(labels, ("service", "service_name", "job")) or ""
        name = written if not pod and owner_of(written) == subject.name else subject.name
        return Legend(name, kpi, instance=instance, namespace=namespace)
    node = _first(
        labels, ("node", "nodename", "instance") if metric.startswith("node_") else ("node",)
    )
    if node:
        return Legend(as_node(split_address(node.lower()).host), kpi)
    others = [key for key in labels if key not in (*METRIC_LABELS, "quantile", "namespace", "le")]
    key = next((key for key in ("name", "host", "instance", *others[:1]) if key in others), None)
    if key is None:
        return Legend(None, kpi)
    return Legend(labels[key], kpi, guess=f"the service is guessed from `{key}`")


def _first(labels: dict[str, str], keys: Sequence[str]) -> str | None:
    return next((labels[key] for key in keys if labels.get(key)), None)


def of_headers(headers: Sequence[str], kpi_is_given: bool) -> list[Legend]:
    """The clear headers are read first, as the services in them help to split the others."""
    clear = [_clear(header) for header in headers]
    counts = Counter(legend.service.lower() for legend in clear if legend and legend.service)
    clear = [_rejoined(*pair, counts) for pair in zip(headers, clear, strict=True)]
    unclear = [header for header, legend in zip(headers, clear, strict=True) if legend is None]
    services = {legend.service.lower() for legend in clear if legend and legend.service}
    splitter = _Splitter(unclear, services, kpi_is_given)
    return [found or splitter.read(header) for header, found in zip(headers, clear, strict=True)]


def _rejoined(header: str, legend: Legend | None, counts: Counter[str]) -> Legend | None:
    """Beside several KPIs of `cart`, a lone `cart_gc_latency` is one more, and no new service."""
    if legend and legend.service and not legend.labels and counts[legend.service.lower()] == 1:
        for cut in _SEPARATOR.finditer(legend.service):
            owner = legend.service[: cut.start()]
            if counts[owner.lower()] > 1 and header.startswith(legend.service):
                guess = "guessed to be no service of its own"
                return Legend(owner, any_kpi(header[cut.end() :]), guess=guess)
    return legend


def _clear(header: str) -> Legend | None:
    """A label set, or a name beside a known KPI."""
    if found := _LABEL_SET.fullmatch(header):
        labels = {key: quoted or bare for key, quoted, bare in _LABEL.findall(found[2])}
        return of_labels(labels, found[1] or found[3])
    if _PLAIN_VALUE.fullmatch(header):
        return Legend(None, None)
    if kpi := known_kpi(header):
        return Legend(None, kpi)
    rest, unit = split_unit(header)
    # A hyphen is usually part of a service's name, so it is the last place to cut.
    cuts = list(_SEPARATOR.finditer(rest)) or list(_HYPHEN.finditer(rest))[-1:]
    sides = [(rest[: cut.start()], rest[cut.end() :]) for cut in cuts]
    kpi_first = [(right, left) for left, right in reversed(sides) if " " in rest or "_" in rest]
    for name, phrase in (*sides, *kpi_first):
        if name and (kpi := known_kpi(phrase)):
            return _named(name.strip("()"), kpi if unit is NO_UNIT else kpi._replace(unit=unit))
    return None


def _named(name: str, kpi: Kpi | None) -> Legend:
    """The name may be an edge, `namespace/name`, or a pod."""
    if len(ends := ARROW.split(name)) == 2 and all(ends):
        return Legend(ends[1], kpi, caller=ends[0])
    namespace = None
    if name.count("/") == 1 and not is_node(name) and all(name.split("/")):
        namespace, name = name.split("/")
    if _GENERATED_POD.fullmatch(name) and (workload := workload_of_pod(name)) != name:
        return Legend(workload, kpi, instance=name, namespace=namespace)
    return Legend(name, kpi, namespace=namespace)


class _Splitter:
    """Reads the headers that hold no known KPI, by what they share with the others."""

    def __init__(self, headers: list[str], services: set[str], kpi_is_given: bool) -> None:
        self._services, self._kpi_is_given = services, kpi_is_given
        cuts = [self._cuts(split_unit(header)[0]) for header in headers]
        self._endings = Counter(right.lower() for found in cuts for _, right in found)
        pairs = [found[0] for found in cuts if len(found) == 1]
        callers = services | {left.lower() for left, _ in pairs}
        # `gateway_frontend` beside `frontend_cart`: what follows the cut is a service too.
        self._are_edges = not services and any(right.lower() in callers for _, right in pairs)

    def read(self, header: str) -> Legend:
        rest, unit = split_unit(header)
        return replace(self._read(rest), unit=unit)

    def _read(self, header: str) -> Legend:
        cuts = self._cuts(header)
        if ARROW.search(header) or not cuts or header.lower() in self._services:
            return _named(header, None)
        left, right = cuts[0]
        if len(cuts) == 1 and (self._are_edges or {left.lower(), right.lower()} <= self._services):
            return Legend(
                right, None, caller=left, guess="guessed to be a call, as both are services"
            )
        for left, right in reversed(cuts):
            if left.lower() in self._services:
                return _named(left, any_kpi(right))
        if self._kpi_is_given or "_" not in header:
            return _named(header, None)
        shared = (cut for cut in cuts if self._endings[cut[1].lower()] > 1)
        left, right = next(shared, cuts[-1])
        guess = "no known KPI in its name, so the split is a guess"
        return replace(_named(left, any_kpi(right)), guess=guess)

    @staticmethod
    def _cuts(header: str) -> list[tuple[str, str]]:
        cuts = (cut for cut in _SEPARATOR.finditer(header) if cut[0] not in ".:")
        sides = ((header[: cut.start()], header[cut.end() :]) for cut in cuts)
        return [(left, right) for left, right in sides if left and right]
