"""A structured line: which of its fields give the level, the message, the error and the peer."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import orjson

from blamerank.consumer.events import severity_name
from blamerank.consumer.identity.hosts import is_outside, split_address
from blamerank.consumer.logs.levels import LETTERS, Level, named_level, status_level
from blamerank.consumer.logs.stacks import with_causes, without_frames

Fields = Mapping[str, object]  # by lower-case key, with a dot for each step of nesting

_LEVEL = (
    *("level_name", "level", "severity", "severity_text", "severitytext", "lvl", "levelname"),
    *("loglevel", "log_level", "log.level", "level.name", "@level", "@l"),
)
_MESSAGE = ("message", "msg", "@message", "renderedmessage", "event", "body", "log", "@m")
_TEMPLATE = ("@mt", "messagetemplate")  # Serilog
_ERROR = (
    *("error", "err", "error.message", "err.message", "exception", "exception.type"),
    *("exception.message", "exception.value", "thrown.name", "thrown.message"),
    *("thrown.cause.message", "err.cause.message", "error.cause.message", "exc_info", "@x"),
    *("exception.exc_type", "exception.exc_value"),
)
_REASON = ("cause", "reason", "response_code_details", "upstream_transport_failure_reason")
_STACK = (
    *("stack_trace", "stacktrace", "stack", "traceback", "exception.stacktrace"),
    *("error.stack_trace", "error.stack", "err.stack"),
)
# Each key that may hold a peer, with the key of its port.
_PEER = {
    **dict.fromkeys(("peer", "peer.service", "service.peer.name", "target", "endpoint"), ""),
    **dict.fromkeys(("url", "url.full", "backend", "upstream", "upstream_host"), ""),
    **dict.fromkeys(("upstream_addr", "upstream_cluster", "serviceurl", "authority"), ""),
    **dict.fromkeys(("proxy_upstream_name", "servicename"), ""),  # ingress-nginx and Traefik
    **dict.fromkeys(("addr", "address", "host"), "port"),
    "server.address": "server.port",
    "net.peer.name": "net.peer.port",
    "network.peer.address": "network.peer.port",
    "err.address": "err.port",
    "db.host": "db.port",
}
_STATUS = (
    *("status", "status_code", "statuscode", "response_code", "downstreamstatus", "res.statuscode"),
    *("http.status_code", "http.response.status_code", "response.status", "httprequest.status"),
    "code",
)
_METHOD = (
    *("method", "request_method", "requestmethod", "req.method", "request.method", "http.method"),
    *("http.request.method", "httprequest.requestmethod"),
)
_PATH = ("path", "uri", "request", "request_uri", "requestpath", "req.url", "request.uri")
# These only group a line's own fields. CloudNativePG wraps PostgreSQL's line in `record`.
_GROUPS = ("fields", "attr", "attributes", "context", "properties", "extra")
_MAX_DEPTH = 3

_JSON_PAIR = re.compile(r'"([\w.@]{1,40}+)": ?"((?:[^"\\]|\\.)*+)')
_LOGFMT_START = re.compile(r"[\w.]{1,40}+=")
_LOGFMT_PAIR = re.compile(r'(?<!\S)([\w.]++)=(?:"((?:[^"\\]|\\.)*+)"?|(\S*+))')
_HOLE = re.compile(r"\{[@$]?(\w++)[^{}]{0,20}+\}")
_BARE_OBJECT = re.compile(r"<[\w.]++ object at 0x\w++>")  # it would hide the cause at the end
_HTTP_STATUS = re.compile(r"[1-5]\d\d")
_NOTHING = ("null", "nil", "<nil>", "none", "false", "-", "0")


def fields_of(line: str) -> Fields | None:
    """The fields of a JSON or logfmt line. None for a plain line."""
    if line.startswith("{"):
        try:
            return _flat(orjson.loads(line))
        except orjson.JSONDecodeError:  # collectors cut long lines
            pairs = reversed(_JSON_PAIR.findall(line))
            return {key.lower(): _unescape(text) for key, text in pairs}
    if _LOGFMT_START.match(line):
        pairs = _LOGFMT_PAIR.findall(line)
        return {key.lower(): _unescape(quoted) or bare for key, quoted, bare in pairs}
    return None


def stated_level(fields: Fields) -> Level | None:
    for key in _LEVEL:
        if key in fields and (level := named_level(fields[key])):
            return level
    if type(number := fields.get("severitynumber", fields.get("severity_number"))) is int:
        return named_level(severity_name(number))
    if _text(fields.get("status")).isalpha() and (level := named_level(fields["status"])):
        return level
    if "__cursor" in fields and fields.get("priority") != "6":  # journald's default says nothing
        return named_level(fields.get("priority"))
    if "@t" in fields or ("v" in fields and "caller" in fields):  # Serilog and klog omit `info`
        return "info"
    return LETTERS.get(_text(fields.get("s")))  # MongoDB


def inner_level(fields: Fields) -> Level | None:
    """The level of what the line passes on: a line of PostgreSQL, or a request."""
    if "error_severity" in fields:
        return named_level(fields["error_severity"])
    return status_level(status) if (status := _status(fields)) else None


def has_error(fields: Fields) -> bool:
    return bool(_first(fields, _ERROR))


def message_of(fields: Fields) -> str:
    def named(hole: re.Match[str]) -> str:
        """With its name, by which the masks know a secret."""
        value = _text(fields.get(hole[1].lower()))
        return f"{hole[1]}={orjson.dumps(value[:200]).decode()}" if value else hole[0]

    return _first(fields, _MESSAGE) or _HOLE.sub(named, _first(fields, _TEMPLATE)[:1000])


def with_details(message: str, fields: Fields) -> str:
    """The message, then the failed request, the error and the peer. The rest are mostly ids."""
    message, parts = without_frames(message), []
    if (status := _status(fields)) >= 500:
        path = _first(fields, _PATH).partition("?")[0]
        parts.append(f"{_first(fields, _METHOD)} {path} {status}".strip())
    parts += [without_frames(_text(fields[key])) for key in (*_ERROR, *_REASON) if key in fields]
    for part in parts:
        if part not in message and not _BARE_OBJECT.fullmatch(part):
            message = f"{message}: {part}" if message else part
    if stack := _first(fields, _STACK):
        message = with_causes(message, stack)
    for key in _PEER if message else ():
        if key in fields and (peer := _peer(fields, key)) not in message:
            message = f"{message} peer={peer}"
    return message


def _peer(fields: Fields, key: str) -> str:
    host, port = _text(fields[key]), str(fields.get(_PEER[key], ""))
    if (key == "host" and not port) or (key == "servicename" and "@" not in host):  # its own
        return ""
    if key == "authority" and is_outside(split_address(host).host):  # the site that was asked for
        return ""
    return f"{host}:{port}" if host and port.isdecimal() and ":" not in host else host


def _status(fields: Fields) -> int:
    """The HTTP status, if the line is about a request; else 0."""
    for key in _STATUS:
        if key in fields and _HTTP_STATUS.fullmatch(status := str(fields[key])):
            return int(status) if _first(fields, (*_METHOD, *_PATH)) else 0
    return 0


def _flat(nested: dict[str, object], prefix: str = "", depth: int = 1) -> dict[str, object]:
    fields = {prefix + key.lower(): value for key, value in nested.items()}
    for key, value in list(fields.items()) if depth < _MAX_DEPTH else ():
        if key == "exception" and type(value) is list and value:  # structlog lists the chain
            value = value[0]
        if type(value) is dict:
            inner = _flat(value, "" if key in (*_GROUPS, "record") else f"{key}.", depth + 1)
            fields |= (
                inner if key == "record" else {k: v for k, v in inner.items() if k not in fields}
            )
    return fields


def _first(fields: Fields, keys: Iterable[str]) -> str:
    for key in keys:
        if key in fields and (text := _text(fields[key])):
            return text
    return ""


def _text(value: object) -> str:
    text = value.strip() if isinstance(value, str) else ""
    return "" if len(text) < 6 and text.lower() in _NOTHING else text


def _unescape(text: str) -> str:
    if "\\" in text:
        with suppress(orjson.JSONDecodeError):
            return str(orjson.loads(f'"{text}"'))
    return text
