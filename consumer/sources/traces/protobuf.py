"""Spans in OTLP's protobuf."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.sources.logs.otlp import MAX_RECORD_BYTES, wire_fields
from blamerank.consumer.sources.traces.builder import INVALID, Builder
from blamerank.consumer.sources.traces.conventions import EXCEPTION_KEYS, WANTED
from blamerank.consumer.text import flatten

_ERROR = 2  # a status code
_SPANS_PER_TURN = 64


def read_protobuf(body: bytes, builder: Builder) -> Iterator[None]:
    """Add a request's spans, and yield often, so that the caller can pause or take a batch.

    Raises `InvalidEventError` if the body as a whole is not OTLP.
    """
    try:
        for number, resource_spans in wire_fields(memoryview(body)):
            yield
            if number == 1:
                yield from _read_resource(resource_spans, builder)
    except DecodeError as error:
        raise InvalidEventError(f"not OTLP traces in protobuf: {flatten(str(error))}") from None


def _read_resource(data: memoryview, builder: Builder) -> Iterator[None]:
    resource = b""
    for number, field in wire_fields(data):  # fields may come in any order
        resource = bytes(field[: MAX_RECORD_BYTES + 1]) if number == 1 else resource
        yield
    if len(resource) > MAX_RECORD_BYTES:
        raise DecodeError(f"a resource is over {MAX_RECORD_BYTES:,} bytes")
    builder.resource(_texts(Resource.FromString(resource).attributes))
    for number, scope_spans in wire_fields(data):
        yield
        for count, span in enumerate(_spans(scope_spans, builder) if number == 2 else (), 1):
            if span is not None:
                _add(span, builder)
            if not count % _SPANS_PER_TURN:
                yield


def _spans(data: memoryview, builder: Builder) -> Iterable[Span | None]:
    """Decoded, a message can take a hundred times its size. So only small ones are read whole."""
    if len(data) <= MAX_RECORD_BYTES:
        try:
            return ScopeSpans.FromString(bytes(data)).spans
        except DecodeError:
            pass  # the other spans may be sound
    return (_span(field, builder) if number == 2 else None for number, field in wire_fields(data))


def _span(data: memoryview, builder: Builder) -> Span | None:
    if len(data) > MAX_RECORD_BYTES:
        builder.rejected[f"over {MAX_RECORD_BYTES:,} bytes"] += 1
        return None
    try:
        return Span.FromString(bytes(data))
    except DecodeError:
        builder.rejected[INVALID] += 1
        return None


def _add(span: Span, builder: Builder) -> None:
    kind, error = span.kind, None
    fields: dict[str, Any] = {}
    if wanted := WANTED.get(kind):
        for pair in span.attributes:
            if field := wanted.get(pair.key):
                value = pair.value
                fields[field] = value.string_value or value.int_value
    if span.HasField("status") and span.status.code == _ERROR:
        thrown = [_texts(event.attributes) for event in span.events if event.name == "exception"]
        error = ": ".join(filter(None, map(thrown[-1].get, EXCEPTION_KEYS))) if thrown else ""
        error = error or span.status.message
    ids = span.trace_id, span.span_id, span.parent_span_id
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    builder.add(ids, start, end, kind, span.name, error, fields, span.trace_state)


def _texts(pairs: Any) -> dict[str, str]:
    return {pair.key: pair.value.string_value for pair in pairs}
