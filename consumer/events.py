"""The input format: immutable events, validated once at the boundary."""

import json
import math
import re
from codecs import BOM_UTF8
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from unicodedata import is_normalized, normalize

import msgspec
import orjson
from msgspec import Meta

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.text import flatten
from blamerank.scoring.signals import Role

MAX_ENTRY_BYTES = 4 * 2**20
MAX_NESTING = 32
MAX_CONTAINERS = 250_000  # objects and arrays in one entry; parsed, each takes about 200 bytes
MAX_NAME_CHARS = 512
MAX_KPIS = 256
MAX_CHANGED_SERVICES = 5000
MAX_GUESSES = 32
# In place of a query: `traces:` and the id of a trace that shows the value, then of a usual one.
EXAMPLE_TRACES = "traces:"
MAX_TS = 253_402_214_400.0  # the last day of the year 9999

Time = Annotated[float, Meta(ge=0, le=MAX_TS)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Kpis = Annotated[dict[Name, float], Meta(max_length=MAX_KPIS)]
Alternatives = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_GUESSES)]
ChangeKind = Literal["deploy", "rollback", "commit", "config"]
EntityKind = Literal["service", "datastore", "queue", "host", "node"]


class _Event(msgspec.Struct, frozen=True, omit_defaults=True, gc=False, tag_field="type"):
    ts: Time


class Sample(_Event, frozen=True, tag="sample"):
    """KPI values of one service. `queries` maps a KPI to the query that shows it; it is kept.

    With `instance`, `operation` or `version`, the values are of that part of the service alone.
    """

    service: Name
    kpis: Kpis
    queries: dict[str, str] | None = None
    instance: Name | None = None  # a pod or a process
    node: Name | None = None
    operation: Name | None = None  # a route or a method
    version: Name | None = None


class Edge(_Event, frozen=True, tag="edge"):
    """A dependency, with KPIs as the caller sees them. Without KPIs it never goes stale.

    With `operation` or `version`, the KPIs are of the calls to that part of the callee alone.
    """

    caller: Name
    callee: Name
    kind: Literal["calls", "reads_from"] = "calls"
    kpis: Kpis | None = None
    queries: dict[str, str] | None = None
    operation: Name | None = None
    version: Name | None = None


class Condition(_Event, frozen=True, tag="condition"):
    """A state that lasts, such as `CrashLoopBackOff`: until it is cleared, or no longer repeated.

    For a node's own condition, `service` is `node/NAME`.
    """

    service: Name
    reason: Name
    instance: Name | None = None
    node: Name | None = None
    since: Time | None = None
    message: str | None = None
    status: Literal["active", "cleared"] = "active"


class Log(_Event, frozen=True, tag="log"):
    """A log line, standing for `count` like it. `origin` is `kubernetes` for its events."""

    service: Name
    message: str
    level: str | None = None
    instance: Name | None = None
    node: Name | None = None
    count: Annotated[int, Meta(ge=1, le=2**40)] = 1
    origin: str | None = None
    query: str | None = None
    namespace: Name | None = None


class Change(_Event, frozen=True, tag="change"):
    """A deploy, rollback, commit or configuration change. A repeat of its id counts once.

    Each group of `guesses` lists the names that one changed thing may go by, the likeliest first.
    The first known one counts. A name in `services` that heads a group counts only in that way.
    """

    id: Name
    kind: ChangeKind
    services: Annotated[tuple[Name, ...], Meta(max_length=MAX_CHANGED_SERVICES)]
    revision: str | None = None
    summary: str | None = None
    url: str | None = None
    author: str | None = None
    failed: bool = False
    namespace: Name | None = None
    started_at: Time | None = None  # a rollout is a span, and is often reported at its end
    source: Name | None = None  # who reported it; reports of one rollout become one change
    guesses: Annotated[tuple[Alternatives, ...], Meta(max_length=MAX_CHANGED_SERVICES)] | None = (
        None
    )
    partial: bool = False  # the sender left out some of what changed

    @property
    def began(self) -> float:
        return self.ts if self.started_at is None else min(self.started_at, self.ts)


class Alert(_Event, frozen=True, tag="alert"):
    """An alert firing or resolving. `kpi` is the family alerted on, such as `latency`.

    `guesses` are [name, namespace] pairs from its labels, the likeliest first. The first that is a
    known service, pod or node replaces `service`. Without `answer` it is only a fact in other
    alerts' leads: it opens no incident, and gets no lead.
    """

    id: Name
    name: Name
    service: Name | None = None
    status: Literal["firing", "resolved"] = "firing"
    starts_at: Time | None = None
    kpi: str | None = None
    severity: str | None = None
    labels: dict[str, str] | None = None
    summary: str | None = None
    namespace: Name | None = None
    links: dict[str, str] | None = None  # by kind: `runbook`, `dashboard`, `source`, `silence`
    guesses: (
        Annotated[tuple[tuple[Name, Name | None], ...], Meta(max_length=MAX_GUESSES)] | None
    ) = None
    answer: bool = True

    @property
    def began(self) -> float:
        return self.ts if self.starts_at is None else self.starts_at


class Verdict(_Event, frozen=True, tag="verdict"):
    """The confirmed cause of an incident, named by `alert_id` or `incident_id`.

    With `withdrawn`, it takes back the incident's verdict, which named `root_cause`.
    """

    root_cause: Name
    alert_id: Name | None = None
    incident_id: Name | None = None
    note: str | None = None
    withdrawn: bool = False

    def __post_init__(self) -> None:
        if self.alert_id is None and self.incident_id is None:
            raise ValueError("a verdict needs `alert_id` or `incident_id`")


class KpiMeaning(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a source says of a KPI of its own. Latency is in seconds, and errors are a ratio."""

    role: Role | None = None
    unit: Annotated[str, Meta(max_length=32)] | None = None


class SourceStatus(_Event, frozen=True, tag="source"):
    """The state of a polled source. While down, it is a warning in every lead.

    `edges` are the [caller, callee] pairs it declares; they replace those it declared before.
    `homes` gives the namespace of the services it reports under a bare name. Like it, `kinds`,
    `addresses` and `kpis` add to what is known, and need not be repeated.
    """

    name: Name
    status: Literal["up", "down"]
    detail: str | None = None
    edges: tuple[tuple[Name, Name], ...] | None = None
    homes: dict[Name, Name] | None = None
    warnings: tuple[str, ...] | None = None  # what it lacks although it is up
    kinds: dict[Name, EntityKind] | None = None  # of the entities that are no plain service
    addresses: dict[Name, Name] | None = None  # the entity behind a `host` or `host:port`
    kpis: dict[Name, KpiMeaning] | None = None
    unread: tuple[Name, ...] | None = None  # the jobs that it sees, but does not understand
    partial: bool = False  # some of its replies are missing, so a series that stops proves nothing


Event = Sample | Edge | Condition | Log | Change | Alert | Verdict | SourceStatus

_TYPES: dict[str, type[Event]] = {
    "sample": Sample,
    "edge": Edge,
    "condition": Condition,
    "log": Log,
    "change": Change,
    "alert": Alert,
    "verdict": Verdict,
    "source": SourceStatus,
}
_TEXT_FIELDS = ("id", "alert_id", "incident_id", "revision", "severity", "version")
_OPTIONAL_NAMES = (
    *("service", "alert_id", "incident_id", "namespace", "instance", "node", "source"),
    *("operation", "version"),
)
_STATUSES = {
    "condition": {"firing": "active", "true": "active", "resolved": "cleared", "false": "cleared"},
    "alert": {"active": "firing", "alerting": "firing", "cleared": "resolved", "ok": "resolved"},
}
_CHANGE_KINDS = {"deployment": "deploy", "release": "deploy", "configuration": "config"}
# OpenTelemetry's severity numbers, in steps of four.
_LEVELS = ("trace", "debug", "info", "warn", "error", "fatal")
_BACKSLASH = ord("\\")  # one byte is far quicker to look for than two
_SURROGATES = re.compile(
    rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_SPACED_OFFSET = re.compile(r" ([+-]\d\d:?\d\d)( [A-Z]{3,5})?$")
_TIMES = ("ts", "starts_at", "started_at", "since")


def load_json(data: bytes) -> Any:
    """Parse one entry or line. NaN, which Python writes, is read as null."""
    if len(data) > MAX_ENTRY_BYTES:
        raise InvalidEventError(f"{len(data):,} bytes is over the limit of {MAX_ENTRY_BYTES:,}")
    containers = _containers(data)
    if containers > MAX_CONTAINERS and _containers(_STRING.sub(b"", data)) > MAX_CONTAINERS:
        raise InvalidEventError(f"JSON holds more than {MAX_CONTAINERS:,} objects and arrays")
    data = mended_json(data)
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        try:
            value = json.loads(data.decode(), parse_float=_finite, parse_constant=_finite)
        except (ValueError, RecursionError):
            raise InvalidEventError(f"not valid JSON: {error}") from None
    if containers > MAX_NESTING:
        _check_nesting(value)
    return value if is_composed(data, value) else _composed(value)


def mended_json(data: bytes) -> bytes:
    """Without a BOM, and with U+FFFD for half an emoji, which JavaScript leaves where it cuts."""
    data = data.removeprefix(BOM_UTF8)
    if b"\\ud" not in data and b"\\uD" not in data:
        return data
    return _SURROGATES.sub(lambda found: rb"\ufffd" if found["half"] else found[0], data)


def is_composed(data: bytes, parsed: Any) -> bool:
    """Whether all text is in Unicode's form NFC, which gives `café` a single spelling."""
    is_ascii = data.isascii() and (_BACKSLASH not in data or b"\\u" not in data)
    return is_ascii or is_normalized("NFC", msgspec.json.encode(parsed).decode())


def _composed(value: Any, is_query: bool = False) -> Any:
    """A query stays as it is, or it would no longer match its labels."""
    if type(value) is dict:
        return {
            normalize("NFC", key): _composed(item, is_query or key in ("query", "queries"))
            for key, item in value.items()
        }
    if type(value) is list:
        return [_composed(item) for item in value]
    return normalize("NFC", value) if type(value) is str and not is_query else value


def _finite(number: str) -> float | None:
    """JSON could not store NaN or an infinity again, so no event may hold one."""
    return value if math.isfinite(value := float(number)) else None


def _containers(data: bytes) -> int:
    return data.count(b"{") + data.count(b"[")


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [node for node in level if type(node) is dict or type(node) is list]
        if not level:
            return
        level = [item for node in level for item in (node.values() if type(node) is dict else node)]
    raise InvalidEventError(f"JSON is nested deeper than {MAX_NESTING} levels")


def parse_event(value: Any) -> Event:
    """Validate one decoded JSON object, or raise `InvalidEventError` with the cause."""
    try:
        return msgspec.convert(value, _TYPES[value["type"]])
    except (msgspec.ValidationError, KeyError, TypeError):
        return _parse_untidy(value)


def _parse_untidy(value: Any) -> Event:
    if not isinstance(value, dict):
        raise InvalidEventError(f"an event is a JSON object, not {flatten(repr(value), 40)}")
    kind = value.get("type")
    if not isinstance(kind, str) or kind.strip().lower() not in _TYPES:
        found = "missing" if kind is None else flatten(repr(kind), 40)
        raise InvalidEventError(f"`type` is {found}; expected one of {', '.join(_TYPES)}")
    kind = kind.strip().lower()
    try:
        return msgspec.convert(_tidy(value, kind) | {"type": kind}, _TYPES[kind], strict=False)
    except (msgspec.ValidationError, InvalidEventError) as error:
        raise InvalidEventError(f"invalid {kind}: {flatten(str(error))}") from None


def _tidy(value: dict[str, Any], event_type: str) -> dict[str, Any]:
    """Rewrite the spellings that have only one possible meaning."""
    fields = {
        key: item
        for key, item in value.items()
        if item is not None and not (item == "" and key in (*_OPTIONAL_NAMES, *_TIMES[1:], "count"))
    }
    for key in _TIMES:
        if key in fields:
            fields[key] = parse_time(fields[key])
    for key in _TEXT_FIELDS:
        if type(fields.get(key)) is int:
            fields[key] = str(fields[key])
    for key, synonyms in (("status", _STATUSES.get(event_type, {})), ("kind", _CHANGE_KINDS)):
        if isinstance(fields.get(key), str | bool):
            word = str(fields[key]).strip().lower()
            fields[key] = synonyms.get(word, word)
    if type(level := fields.get("level")) is int:
        fields["level"] = severity_name(level) or str(level)
    if event_type == "log" and not isinstance(fields.get("message", ""), str):
        fields["message"] = json.dumps(fields["message"], ensure_ascii=False)
    if event_type == "change" and "service" in fields:
        fields.setdefault("services", fields["service"])
    if isinstance(fields.get("services"), str):
        fields["services"] = [fields["services"]]
    if isinstance(fields.get("labels"), dict):
        fields["labels"] = {k: str(v) for k, v in fields["labels"].items() if v is not None}
    if isinstance(fields.get("kpis"), dict):
        numbers = {name: _number(name, item) for name, item in fields["kpis"].items()}
        fields["kpis"] = {name: item for name, item in numbers.items() if math.isfinite(item)}
    return fields


def severity_name(number: int) -> str | None:
    """Of OpenTelemetry's severity number. None above 24, where Python's and pino's differ."""
    return _LEVELS[(number - 1) // 4] if 1 <= number <= 4 * len(_LEVELS) else None


def _number(kpi: str, value: Any) -> float:
    if value is None or value == "":
        return math.nan
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    raise InvalidEventError(f"KPI {flatten(kpi, 40)!r} is {flatten(repr(value), 40)}, not a number")


def parse_time(value: Any) -> float:
    """Unix seconds from a number or an RFC 3339 text. A time without an offset is UTC."""
    ts = math.nan
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        try:
            ts = float(value)
        except (ValueError, OverflowError):
            with suppress(ValueError, OverflowError):
                moment = datetime.fromisoformat(_as_iso(str(value)))
                ts = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if 0 <= ts <= MAX_TS:
        return ts
    hint = "; if it counts milliseconds, divide it by 1000" if MAX_TS < ts < 1e14 else ""
    shown = flatten(repr(value), 40)
    raise InvalidEventError(f"time {shown} is not Unix seconds or RFC 3339, from 1970 on{hint}")


def _as_iso(text: str) -> str:
    """Go and Ruby put a space before the offset, and Go the zone's name after it."""
    text = _SPACED_OFFSET.sub(r"\1", text.strip().upper())
    return text.replace(" UTC", "Z").replace(" GMT", "Z")


def dump_events(events: Event | list[Event]) -> bytes:
    """One event or an array of them, as the JSON that `parse_event` reads."""
    return msgspec.json.encode(events)
