"""The body of an OTLP/HTTP logs request, in protobuf or JSON, read one record at a time."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, SeverityNumber
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import mended_json, severity_name
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.logs.levels import Level, named_level
from blamerank.consumer.logs.lines import Line, may_report_trouble, read_line
from blamerank.consumer.sources.logs.folding import Fold, is_trouble, paced
from blamerank.consumer.sources.logs.writers import Writer, writer_of
from blamerank.consumer.text import flatten

MAX_RECORD_BYTES = 256 * 2**10
MAX_JSON_ITEMS = 1_000_000
_MAX_DEPTH = 3  # of a structured body
_FIXED_BYTES = {1: 8, 5: 4}  # by protobuf's wire type


class _Json(msgspec.Struct, rename="camel"):
    """These have the attribute names of the protobuf classes, so that one reader serves both."""


class _Pairs(_Json):
    values: "list[_Pair]" = []


class _Value(_Json):
    string_value: str | None = None
    kvlist_value: _Pairs | None = None
    int_value: int | str | None = None


class _Pair(_Json):
    key: str = ""
    value: _Value | None = None


class _Record(_Json):
    time_unix_nano: float | None = None
    observed_time_unix_nano: float | None = None
    severity_number: int | str | None = None
    severity_text: str | None = None
    body: _Value | None = None
    attributes: list[_Pair] | None = None
    event_name: str | None = None


class _Resource(_Json):
    attributes: list[_Pair] | None = None


class _ScopeLogs(_Json):
    log_records: list[msgspec.Raw] | None = None


class _ResourceLogs(_Json):
    resource: msgspec.Raw = msgspec.Raw(b"null")
    scope_logs: list[_ScopeLogs] | None = None


class _Request(_Json):
    resource_logs: list[_ResourceLogs] | None = None


_decode_record = msgspec.json.Decoder(_Record, strict=False).decode  # 64-bit numbers come as text
_json_resource = msgspec.json.Decoder(_Resource | None).decode
_UNREADABLE = (DecodeError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Export(NamedTuple):
    fold: Fold
    rejected: Counter[str]  # records, by reason. Those below a warning are skipped, not rejected.


async def read_export(
    body: bytes, is_json: bool, names: Names, now: float, turn: asyncio.Lock | None = None
) -> Export:
    """Raises `InvalidEventError` if the body as a whole is not OTLP."""
    export = Export(Fold(), Counter())
    read_record = _json_record if is_json else LogRecord.FromString
    parts, writer = _json_parts(body) if is_json else _protobuf_parts(body), None
    try:
        async for kind, data in paced(parts, turn):
            if kind == "resource":
                writer = _writer(data, is_json, names)
            elif kind == "record" and len(data) > MAX_RECORD_BYTES:
                export.rejected[f"over {MAX_RECORD_BYTES:,} bytes"] += 1
            elif kind == "record":
                try:
                    _take(read_record(data), writer, export, now)
                except _UNREADABLE:
                    export.rejected["not a valid log record"] += 1
    except _UNREADABLE as error:
        wanted = "JSON" if is_json else "protobuf"
        raise InvalidEventError(f"not OTLP logs in {wanted}: {flatten(str(error))}") from None
    return export


def _json_record(data: msgspec.Raw) -> _Record:
    return _decode_record(str(data, errors="replace"))  # a line may be cut inside a character


def _writer(data: Any, is_json: bool, names: Names) -> Writer | None:
    if len(data) > MAX_RECORD_BYTES:
        raise DecodeError(f"a resource is over {MAX_RECORD_BYTES:,} bytes")
    resource = _json_resource(data) if is_json else Resource.FromString(data)
    fields = _fields(resource.attributes) if resource else {}
    labels = {key.replace(".", "_"): str(value) for key, value in fields.items()}
    return writer_of(labels, names)


def _take(record: Any, writer: Writer | None, export: Export, now: float) -> None:
    level = _level(record)
    if level == "debug" or (level == "info" and not _may_report_trouble(record)):
        return
    ts = (record.time_unix_nano or record.observed_time_unix_nano or 0) / 1e9
    ts = round(ts if 0 < ts < now else now, 3)
    if writer and level and export.fold.count_if_swamped(writer, ts, level):
        return
    if not is_trouble(line := _line(record, level)):
        return
    if writer is None:
        export.rejected["the resource has no service.name"] += 1
    else:
        export.fold.add(writer, ts, line)


def _level(record: Any) -> Level | None:
    number = record.severity_number or 0
    if isinstance(number, str):  # stock protobuf libraries write the name
        number = dict(SeverityNumber.items()).get(number, 0)
    return named_level(severity_name(number) or record.severity_text)


def _line(record: Any, level: Level | None) -> Line:
    body = _plain(record.body, 0) or record.event_name or ""
    text = body if isinstance(body, str) else orjson.dumps(body).decode()
    return read_line(text, level, _fields(record.attributes))


def _may_report_trouble(record: Any) -> bool:
    """Most records are `info`, so their bodies are only glanced at."""
    return may_report_trouble((record.body and record.body.string_value) or "")


def _fields(pairs: Any, depth: int = 0) -> dict[str, Any]:
    return {pair.key: value for pair in pairs or () if (value := _plain(pair.value, depth))}


def _plain(value: Any, depth: int) -> Any:
    """An `AnyValue` as text or a dict. Nothing is read from the other kinds."""
    if value is None:
        return None
    if value.string_value or value.int_value:
        return value.string_value or str(value.int_value)
    nested = value.kvlist_value
    return _fields(nested.values, depth + 1) if nested and depth < _MAX_DEPTH else None


def _json_parts(body: bytes) -> Iterator[tuple[str, Any]]:
    """Each resource, then its records, still encoded."""
    if body.count(b",") > MAX_JSON_ITEMS:
        raise DecodeError(f"it has over {MAX_JSON_ITEMS:,} items; send smaller batches")
    request = msgspec.json.decode(mended_json(body), type=_Request)
    if request.resource_logs is None and len(body) > 40:
        raise DecodeError("it has no `resourceLogs`")
    for resource_logs in request.resource_logs or ():
        yield "resource", resource_logs.resource
        for scope_logs in resource_logs.scope_logs or ():
            yield "scope", b""
            for record in scope_logs.log_records or ():
                yield "record", record


def _protobuf_parts(body: bytes) -> Iterator[tuple[str, Any]]:
    """As `_json_parts`, with an `other` for each field passed over, so that the caller can pause.

    Decoding the whole request at once would take up to a hundred times its size in memory.
    """
    for number, resource_logs in wire_fields(memoryview(body)):
        yield "other", b""
        if number != 1:
            continue
        resource = b""
        for number, field in wire_fields(resource_logs):  # fields may come in any order
            resource = bytes(field) if number == 1 else resource
            yield "other", b""
        yield "resource", resource
        for number, scope_logs in wire_fields(resource_logs):
            yield "other", b""
            for inner, field in wire_fields(scope_logs) if number == 2 else ():
                yield "record" if inner == 2 else "other", bytes(field)


def wire_fields(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """A message's fields: each one's number and bytes. A scalar has the number 0."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire_type, size = 0, tag & 7, 0
        if wire_type == 2:
            number, (size, at) = tag >> 3, _varint(data, at)
        elif wire_type == 0:
            _, at = _varint(data, at)
        elif wire_type in _FIXED_BYTES:
            size = _FIXED_BYTES[wire_type]
        else:
            raise DecodeError(f"a field has the unknown wire type {wire_type}")
        if tag < 8 or at + size > len(data):
            raise DecodeError("a field is damaged or cut short")
        yield number, data[at : at + size]
        at += size


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """The number at `start`, and where the next thing begins."""
    value = 0
    for offset, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * offset
        if byte < 0x80:
            return value, start + offset + 1
    raise DecodeError("a number is damaged or cut short")
