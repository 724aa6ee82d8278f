"""What a span's attributes say, by OpenTelemetry's semantic conventions, old and new."""

import re
from collections.abc import Mapping
from typing import Any

from blamerank.consumer.events import EntityKind
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.hosts import normal_address, split_address
from blamerank.consumer.logs.masks import mask
from blamerank.consumer.sources.logs.writers import writer_of
from blamerank.consumer.sources.traces.spans import (
    CLIENT,
    CONSUMER,
    INTERNAL,
    PRODUCER,
    SERVER,
    Activity,
    Process,
)
from blamerank.consumer.text import flatten

MAX_TEXT_CHARS = 2_000  # read of a name, a statement or a message
_OPERATION_CHARS, _ERROR_CHARS, _NAME_CHARS = 120, 300, 200


def _fields(**spellings: str) -> dict[str, str]:
    return {key: field for field, keys in spellings.items() for key in keys.split()}


_OUTCOME = _fields(
    method="http.request.method http.method",
    code="http.response.status_code http.status_code",
    rpc_code="rpc.status_code rpc.response.status_code rpc.grpc.status_code",
    error_type="error.type",
)
_SERVING = _fields(route="http.route", path="url.path http.target")
_CALLING = _fields(
    peer="service.peer.name peer.service",
    host="server.address net.peer.name",
    ip="network.peer.address net.peer.ip net.sock.peer.addr",
    port="server.port net.peer.port",
    url="url.full http.url",
    rpc="rpc.service",
    datastore="db.system.name db.system",
    statement="db.query.text db.statement",
    broker="messaging.system",
    messaging="messaging.operation.type messaging.operation",
)
# By span kind: the attributes that are read, each with the field that it fills.
WANTED: dict[int, dict[str, str]] = {
    SERVER: _OUTCOME | _SERVING,
    **dict.fromkeys((CLIENT, PRODUCER, CONSUMER), _OUTCOME | _CALLING),
}
EXCEPTION_KEYS = ("exception.type", "exception.message")
_VERSION_KEYS = ("service.version", "container.image.tag", "vcs.ref.head.revision")

# Clients mark these answers as errors too, but the callee did its job.
_CALLERS_RPC_CODES = {
    *("1", "3", "5", "6", "7", "9", "11", "16", "CANCELLED", "INVALID_ARGUMENT", "NOT_FOUND"),
    *("ALREADY_EXISTS", "PERMISSION_DENIED", "FAILED_PRECONDITION", "OUT_OF_RANGE"),
    "UNAUTHENTICATED",
}
_CALLERS_HTTP_CODE = re.compile(r"4(?!08|29)\d\d")
_BLOCKING = re.compile(r"B[LRZ]M?(POP|MOVE)|XREAD|P?SUBSCRIBE|LISTEN", re.I)
# A number, or a longer word with a digit in it. `v2`, `oauth2` and `travel2service` are names.
_ID = re.compile(
    r"(?<![\w-])(?:\d[\w-]*+|(?=[\w-]*?\d\d|(?:[a-z_-]*+\d){3})[\w-]{5,}+)", re.IGNORECASE
)
_LITERAL = re.compile(
    r"""/\*.*?(?:\*/|$)|--[^\n]*+|'(?:[^'\\]|\\.?|'')*+'?|\$([a-z_]*+)\$.*?(?:\$\1\$|$)"""
    r"""|(?<![\w$])\d[\w.]*+|\$\d++|%s|%\(\w++\)s""",
    re.DOTALL | re.IGNORECASE,
)
_DOUBLE_QUOTED = re.compile(r'"(?:[^"\\]|\\.?)*+"?')
_LIST = re.compile(r"\?(?:[\s(),]++\?)++")
_COLUMNS = re.compile(r"^(select)\s.{40,}?\s(from)\s", re.DOTALL | re.IGNORECASE)
_SQL = re.compile(r"sql|maria|oracle|cockroach|db2|clickhouse|cassandra|h2|spanner|trino")
_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})(?![^;,\s])")


def process_of(attributes: Mapping[str, Any], names: Names) -> Process | None:
    """From a resource's attributes. None if they name no service."""
    labels = {key.replace(".", "_"): str(value) for key, value in attributes.items() if value}
    if (writer := writer_of(labels, names)) is None:
        return None
    version = next((str(attributes[key]) for key in _VERSION_KEYS if attributes.get(key)), "")
    version = flatten(version[:_NAME_CHARS])
    return Process(writer.service, writer.namespace, writer.instance, writer.node, version or None)


def weight_of(trace_state: str) -> float:
    """How many spans this one stands for, by the sampler's rejection threshold."""
    found = _THRESHOLD.search(trace_state[:MAX_TEXT_CHARS])
    return 2**56 / (2**56 - int(found[1].ljust(14, "0"), 16)) if found else 1.0


def activity_of(kind: int, name: str, error: str | None, fields: Mapping[str, Any]) -> Activity:
    """`error` is None unless the span's status is an error. `fields` are those of `WANTED`."""
    said = {field: str(value)[:MAX_TEXT_CHARS] for field, value in fields.items() if value}
    code, rpc_code = said.get("code", ""), said.get("rpc_code", "")
    excused = kind != SERVER and (
        bool(_CALLERS_HTTP_CODE.fullmatch(code)) or rpc_code.upper() in _CALLERS_RPC_CODES
    )
    failed = (error is not None and not excused) or code.startswith("5")
    why = (error or "")[:MAX_TEXT_CHARS] or said.get("error_type", "")
    why = flatten(mask(why), _ERROR_CHARS) if failed and not why.isdigit() else ""
    operation = flatten(_operation(name[:MAX_TEXT_CHARS], said), _OPERATION_CHARS) or "unnamed"
    if kind not in (CLIENT, PRODUCER, CONSUMER):
        return Activity(kind if kind == SERVER else INTERNAL, operation, failed, why)

    peer_kind: EntityKind = "service"
    if "datastore" in said or "broker" in said:
        peer_kind = "datastore" if "datastore" in said else "queue"
    peer = said.get("datastore") or said.get("broker") or said.get("rpc", "").rpartition(".")[2]
    waits = said.get("messaging") == "receive" or (
        peer_kind == "datastore" and bool(_BLOCKING.match(operation))
    )
    peer = flatten(said.get("peer", peer), _NAME_CHARS)
    kind = CLIENT if waits else kind
    return Activity(kind, operation, failed, why, _address(said), peer, peer_kind, waits)


def _operation(name: str, said: Mapping[str, str]) -> str:
    if statement := said.get("statement"):
        return mask(without_literals(statement, said.get("datastore", "")) or name)
    method = said.get("method", "")
    if route := said.get("route"):
        name = f"{method} {route}"
    elif "path" in said and name in (method, f"HTTP {method}"):
        name = f"{method} {said['path']}"
    return _ID.sub("{id}", mask(name.partition("?")[0]))


def without_literals(statement: str, system: str) -> str:
    """SQL with `?` for each value. Of any other language, only the command is safe to keep."""
    if not _SQL.search(system):
        command = re.match(r"[A-Za-z_.]{1,40}(?!\S)", statement)
        return command[0] if command else ""
    statement = _LITERAL.sub(lambda found: "" if found[0][0] in "/-" else "?", statement)
    if "mysql" in system or "maria" in system:  # elsewhere, these quote names
        statement = _DOUBLE_QUOTED.sub("?", statement)
    return _COLUMNS.sub(r"\1 … \2 ", _LIST.sub("?", statement).strip())


def _address(said: Mapping[str, str]) -> str:
    # Some libraries put a whole URL, login included, where the host belongs.
    host = said.get("host") or said.get("url") or said.get("ip", "")
    host, port = split_address(host.rpartition("@")[2])
    port = said.get("port", port)
    if not re.fullmatch(r"[\w.:-]{1,200}", host):  # such as the path of a Unix socket
        return ""
    host = f"[{host}]" if ":" in host else host
    return normal_address(f"{host}:{port}" if port.isdecimal() and len(port) < 6 else host)
