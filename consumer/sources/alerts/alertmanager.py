"""Alerts as Alertmanager and Grafana post them, and as Prometheus's bare array."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import MAX_NAME_CHARS, Alert
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.alerts.subjects import is_telling, subject_of
from blamerank.consumer.sources.payload import (
    MAX_LINK_CHARS,
    fingerprint,
    link,
    mapping,
    moment,
    short,
    text,
    texts,
)

MAX_ALERTS = 20_000  # in one payload; more than 4 MiB of real alerts can hold

# Every alert carries the common labels, so their size is multiplied by the number of alerts.
_COMMON_LABEL_CHARS = 1024
_OWN_LABEL_CHARS = 4096
_LABEL_OVERHEAD_CHARS = 16
# Always firing, or sent by a test button.
_NO_INCIDENT = {"Watchdog", "InfoInhibitor", "TestAlert"}
_BROKEN_QUERY = {"DatasourceNoData", "DatasourceError"}
_SEVERITY_LABELS = ("severity", "sloth_severity", "priority")
# Where each kind of link may stand, as a field of the alert or as an annotation.
_LINKS = {
    "runbook": ("runbook_url", "runbook", "runbookURL", "playbook"),
    "dashboard": ("panelURL", "dashboardURL", "dashboard_url", "dashboard", "grafana_url"),
    "source": ("generatorURL",),
    "silence": ("silenceURL",),
}
_FAMILIES = {
    "latency": re.compile("latency|slow|duration|response.?time"),
    "error_ratio": re.compile("error|5xx|failure.?rat|availability"),
}


def is_alert(value: Any) -> bool:
    """Whether it is one alert of Prometheus's array, as opposed to one of our events."""
    return isinstance(value, dict) and "type" not in value and "labels" in value


def parse_alerts(payload: Any, names: Names, received: float | None) -> list[Alert]:
    """`received` dates the alerts; without it, their own times do."""
    alerts = payload if isinstance(payload, list) else mapping(payload).get("alerts", ...)
    if alerts is None:
        return []
    if not isinstance(alerts, list):
        raise InvalidEventError("expected an object with an `alerts` array, or an array of alerts")
    if alerts and not any(isinstance(alert, dict) for alert in alerts):
        raise InvalidEventError("each alert must be a JSON object")
    if len(alerts) > MAX_ALERTS:
        raise InvalidEventError(f"{len(alerts):,} alerts are over the limit of {MAX_ALERTS:,}")
    envelope = _Envelope.of(mapping(payload))
    parsed = (_parse(a, envelope, names, received) for a in alerts if isinstance(a, dict))
    return [alert for alert in parsed if alert is not None]


class _Envelope(NamedTuple):
    """What the alerts of one payload share, read and cut to size once."""

    labels: dict[str, str]
    title: str
    status: str
    alertmanager: str | None

    @classmethod
    def of(cls, payload: dict[str, Any]) -> "_Envelope":
        url = link(payload.get("externalURL"))
        return cls(
            _within(texts(payload.get("commonLabels")), _COMMON_LABEL_CHARS),
            text(payload.get("title"))[:MAX_NAME_CHARS],
            text(payload.get("status"))[:16],
            # Grafana's own address has other routes, and it sends `silenceURL` itself.
            url.rstrip("/") if url and len(url) < 256 and "orgId" not in payload else None,
        )


def _within(labels: dict[str, str], room: int) -> dict[str, str]:
    """The labels that fit. The short ones are kept, as names are short."""
    sizes = {key: len(key) + len(value) + _LABEL_OVERHEAD_CHARS for key, value in labels.items()}
    if sum(sizes.values()) <= room:
        return labels
    kept = {}
    for key in sorted(labels, key=lambda key: (not is_telling(key), sizes[key], key)):
        if sizes[key] <= room:
            kept[key] = labels[key]
            room -= sizes[key]
    return kept


def _parse(
    alert: dict[str, Any], envelope: _Envelope, names: Names, received: float | None
) -> Alert | None:
    own = texts(alert.get("labels"))
    labels = envelope.labels | _within(own, _OWN_LABEL_CHARS)
    name = own.get("alertname") or labels.get("alertname") or envelope.title or "unnamed alert"
    if name in _NO_INCIDENT:
        return None
    starts_at, ends_at = moment(alert.get("startsAt")), moment(alert.get("endsAt"))
    # Prometheus sends no status: while an alert fires, it keeps `endsAt` in the future.
    ended = ends_at is not None and received is not None and ends_at <= received
    status = text(alert.get("status")) or envelope.status
    resolved = status.lower() == "resolved" if status else ended
    ts = received or (ends_at if resolved else None) or starts_at
    if ts is None:
        raise InvalidEventError("an alert outside a stream needs `startsAt`")

    kpi = labels.get("kpi")
    if name in _BROKEN_QUERY:
        name, kpi = f"{name}: {labels.get('rulename', 'unnamed rule')}", None
    elif kpi is None:
        kpi = _family(name, labels)
    identity = text(alert.get("fingerprint"))[:64]
    identity = identity or fingerprint(sorted((envelope.labels | own).items()))
    notes = texts(alert.get("annotations"))
    subject = subject_of(labels, names)
    believed = subject.believed or Workload("")
    return Alert(
        ts=ts,
        id=identity if starts_at is None else f"{identity}-{starts_at:.0f}",
        name=name[:MAX_NAME_CHARS],
        service=believed.name or None,
        namespace=believed.namespace,
        status="resolved" if resolved else "firing",
        starts_at=starts_at,
        kpi=kpi,
        severity=next((labels[key] for key in _SEVERITY_LABELS if key in labels), None),
        labels=labels,
        summary=short(notes.get("summary") or notes.get("description") or notes.get("message")),
        links=_links(notes | alert, own, envelope.alertmanager) or None,
        guesses=tuple((name, namespace) for name, namespace in subject.guesses) or None,
    )


def _family(name: str, labels: dict[str, str]) -> str | None:
    """An SLO's own name counts first: its alert is an `ErrorBudgetBurn` whatever it measures."""
    said = " ".join((labels.get("slo") or labels.get("sloth_slo") or "", name[:MAX_NAME_CHARS]))
    return next((kpi for kpi, words in _FAMILIES.items() if words.search(said.lower())), None)


def _links(
    fields: dict[str, Any], labels: dict[str, str], alertmanager: str | None
) -> dict[str, str]:
    links = {}
    for kind, keys in _LINKS.items():
        if url := next(filter(None, (link(fields.get(key)) for key in keys)), None):
            links[kind] = url
    if alertmanager and labels and "silence" not in links:
        pairs = (f"{key}={orjson.dumps(value).decode()}" for key, value in sorted(labels.items()))
        matchers = quote("{" + ",".join(pairs)[:MAX_LINK_CHARS] + "}", safe="")
        if url := link(f"{alertmanager}/#/silences/new?filter={matchers}"):
            links["silence"] = url
    return links
