"""Rewrites blamerank's own PromQL for one server: its spelling of names, and its `match`.

Everything else in this package spells names with underscores, and counters with `_total`.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping

_STRING = r'"(?:\\.|[^"\\])*"'
# It reads only the forms that this package writes. All but the named groups is passed over.
_TOKEN = re.compile(
    rf"{_STRING}|\[[^\]]*\]|\b\d[\w.]*|\$\w+|\b(?:or|and|unless|bool)\b|\bon \([^)]*\)"
    r"|\bby \((?P<labels>[^)]*)\)|\w++(?=\(| by | \$by)"
    rf'|(?=[\w{{])(?P<metric>[\w:]*)(?:\{{(?P<matchers>(?:{_STRING}|[^}}"])*)\}})?'
)
_LABEL = re.compile(rf"{_STRING}|\w+")
# OpenTelemetry's attributes, as a server that keeps dots stores them.
_DOTTED = {
    name.replace(".", "_"): name
    for names in (
        "service.name service.namespace service.version service.peer.name peer.service error.type",
        "k8s.namespace.name k8s.pod.name server.address server.port net.peer.name net.peer.port",
        "net.host.port http.host http.route http.target http.status_code http.response.status_code",
        "rpc.method rpc.status_code rpc.grpc.status_code rpc.response.status_code db.system",
        "db.system.name span.kind span.name status.code otel.status_code",
        "messaging.destination.name",
    )
    for name in names.split()
}


def quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)  # PromQL reads the same escapes


def selector(metric: str, *matchers: str) -> str:
    inside = ", ".join(filter(None, matchers))
    return f"{metric}{{{inside}}}" if inside else metric


def spelt(*labels: str) -> str:
    """A label list. Scraped without `honor_labels`, these labels get the prefix `exported_`."""
    return ", ".join(spelling for label in labels for spelling in (label, f"exported_{label}"))


def metrics_in(query: str) -> list[str]:
    return [token["metric"] for token in _TOKEN.finditer(query) if token["metric"]]


def narrowed(query: str, *matchers: str) -> str:
    """The query with these matchers in every selector."""
    return _rewritten(query, lambda metric, own: selector(metric, *matchers, own), str)


def _rewritten(query: str, select: Callable[[str, str], str], group: Callable[[str], str]) -> str:
    def rewrite(token: re.Match[str]) -> str:
        if token["labels"] is not None:
            return f"by ({group(token['labels'])})"
        if token["metric"] is not None:
            return select(token["metric"], token["matchers"] or "")
        return token[0]

    return _TOKEN.sub(rewrite, query)


class Dialect:
    def __init__(self, match: Mapping[str, str]) -> None:
        self._match = [f"{label}={quoted(value)}" for label, value in sorted(match.items())]
        self._spellings: dict[str, str] = {}  # of the metrics that the server spells otherwise
        self.has_dots = False
        self.quotes_labels = True  # as Prometheus 3 requires, and older VictoriaMetrics refuses

    def learn(self, stored: Collection[str], wanted: Collection[str]) -> dict[str, str]:
        """Note how the server spells these metrics. Returns our name for each."""
        ours = {}
        for name in stored:
            plain = name.replace(".", "_")
            lacks_suffix = plain not in wanted and f"{plain}_total" in wanted
            ours[name] = f"{plain}_total" if lacks_suffix else plain
            if ours[name] not in stored:
                self._spellings[ours[name]] = name
                self.has_dots |= "." in name
                if stem := name.removesuffix("_count") * name.endswith("_count"):
                    for part in ("_sum", "_bucket"):
                        self._spellings[plain.removesuffix("_count") + part] = stem + part
        return ours

    def write(self, query: str) -> str:
        if not (self._match or self._spellings):
            return query
        return _rewritten(query, self._select, self._group)

    def _select(self, metric: str, matchers: str) -> str:
        stored = self._spellings.get(metric, metric)
        if "." not in stored:
            return selector(stored, *self._match, matchers)
        matchers = _LABEL.sub(lambda label: self._dotted(label[0]), matchers)
        return selector("", f"__name__={quoted(stored)}", *self._match, matchers)

    def _group(self, labels: str) -> str:
        """By both spellings, since `target_info` has no dots in its own name."""
        twins = [self._dotted(it) for it in labels.split(", ") if self.has_dots and it in _DOTTED]
        return ", ".join([labels, *twins])

    def _dotted(self, label: str) -> str:
        if label not in _DOTTED:
            return label
        return quoted(_DOTTED[label]) if self.quotes_labels else _DOTTED[label]


def undotted(labels: dict[str, str]) -> dict[str, str]:
    """With each label that has dots under our spelling as well."""
    return {label.replace(".", "_"): value for label, value in labels.items()} | labels
