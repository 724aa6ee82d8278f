"""Spans in JSON: OTLP as senders, Jaeger, Tempo and Grafana write it, and Jaeger's own format."""

import base64
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import mended_json
from blamerank.consumer.sources.traces.builder import INVALID, Builder
from blamerank.consumer.sources.traces.conventions import EXCEPTION_KEYS, WANTED
from blamerank.consumer.text import flatten

_KIND_NAMES = ("internal", "server", "client", "producer", "consumer")
_KINDS: dict[Any, int] = {
    spelling: kind
    for kind, name in enumerate(_KIND_NAMES, 1)
    for spelling in (kind, name, f"SPAN_KIND_{name.upper()}")
}
_ERRORS = (2, "STATUS_CODE_ERROR", "ERROR")
_RESOURCE_KEYS = ("service.version", "service.instance.id", "k8s.pod.name", "k8s.namespace.name")
_UNREADABLE = (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError)


class _Json(msgspec.Struct, rename="camel", gc=False):
    pass


class _Value(_Json):
    string_value: str | None = None
    int_value: int | str | None = None


class _Pair(_Json):
    key: str = ""
    value: _Value | None = None


class _Attributed(_Json):
    """A resource, or a span's event."""

    name: str | None = None
    attributes: list[_Pair] | None = None


class _Status(_Json):
    code: int | str | None = None
    message: str | None = None


class _Span(_Attributed):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    trace_state: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: int | float | str = 0
    end_time_unix_nano: int | float | str = 0
    events: list[_Attributed] | None = None
    status: _Status | None = None


class _Scope(_Json):
    spans: list[Raw] | None = None


class _Resource(_Json):
    resource: _Attributed | None = None
    scope_spans: list[_Scope] | None = None
    instrumentation_library_spans: list[_Scope] | None = None


class _Tag(_Json):
    key: str = ""
    value: str | int | float | bool | None = None


class _Tagged(_Json):
    """A process of Jaeger's, or one of a span's logs."""

    service_name: str | None = None
    tags: list[_Tag] | None = None
    fields: list[_Tag] | None = None


class _Reference(_Json):
    ref_type: str = ""
    span_id: str = msgspec.field(default="", name="spanID")


class _JaegerSpan(_Json):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    start_time: int | float  # in microseconds, like the duration
    duration: int | float = 0
    process_id: str = msgspec.field(default="", name="processID")
    process: _Tagged | None = None
    operation_name: str = ""
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Tagged] | None = None


class _Document(_Json):
    resource_spans: list[_Resource] | None = None
    batches: list[_Resource] | None = None  # Tempo and Grafana
    result: "_Document | None" = None  # Jaeger's v3
    trace: "_Document | None" = None  # Tempo's v2
    data: "list[_Document] | None" = None  # Jaeger's v1: traces, each with the next two
    spans: list[Raw] | None = None
    processes: dict[str, _Tagged] | None = None


_documents = msgspec.json.Decoder(_Document | list[_Document]).decode
_span = msgspec.json.Decoder(_Span).decode
_jaeger_span = msgspec.json.Decoder(_JaegerSpan).decode


def read_json(body: bytes, builder: Builder) -> Iterator[None]:
    """As `read_protobuf`, for one JSON document."""
    try:
        found = _documents(mended_json(body))
    except _UNREADABLE as error:
        raise InvalidEventError(f"not traces in JSON: {flatten(str(error))}") from None
    for document in found if isinstance(found, list) else [found]:
        if document == _Document() and len(body) > 80:
            raise InvalidEventError(
                "not traces in JSON: it has no `resourceSpans`, `batches`, `data` or `spans`"
            )
        for part in document.data or [document.result or document.trace or document]:
            yield from _read_document(part, builder)


def _read_document(document: _Document, builder: Builder) -> Iterator[None]:
    for resource in document.resource_spans or document.batches or ():
        attributes = _values(resource.resource)
        if document.batches and resource.instrumentation_library_spans:
            # Grafana gives all of a service's spans the resource of its first pod.
            kept = ("service.name", "service.namespace", "k8s.namespace.name")
            attributes = {key: attributes.get(key) for key in kept}
        builder.resource(attributes)
        yield
        for scope in resource.scope_spans or resource.instrumentation_library_spans or ():
            yield from _each(scope.spans, builder, lambda raw: _add(_span(raw), builder))

    current = None

    def add_jaeger(raw: Raw) -> None:
        nonlocal current
        span = _jaeger_span(raw)
        tags = _tags(span.tags)
        process = span.process or (document.processes or {}).get(span.process_id, _Tagged())
        # Spans that came through Zipkin's format have their resource among their own tags.
        own = {key: tags[key] for key in _RESOURCE_KEYS if key in tags}
        if (process, own) != current:
            builder.resource(own | _tags(process.tags) | {"service.name": process.service_name})
            current = process, own
        _add_jaeger(span, tags, builder)

    yield from _each(document.spans, builder, add_jaeger)


def _each(spans: list[Raw] | None, builder: Builder, add: Callable[[Raw], None]) -> Iterator[None]:
    for raw in spans or ():
        try:
            add(raw)
        except _UNREADABLE:
            builder.rejected[INVALID] += 1
        yield


def _add(span: _Span, builder: Builder) -> None:
    kind, error = _KINDS.get(span.kind, 0), None
    if span.status and span.status.code in _ERRORS:
        thrown = [_values(event) for event in span.events or () if event.name == "exception"]
        error = _exception(thrown) or span.status.message or ""
    ids = _id(span.trace_id, 16), _id(span.span_id, 8), _id(span.parent_span_id, 8)
    start, end = int(span.start_time_unix_nano), int(span.end_time_unix_nano)
    fields = _wanted(kind, _values(span)) if span.attributes else {}
    builder.add(ids, start, end, kind, span.name or "", error, fields, span.trace_state or "")


def _add_jaeger(span: _JaegerSpan, tags: dict[str, Any], builder: Builder) -> None:
    kind, error = _KINDS.get(tags.get("span.kind"), 0), None
    if tags.get("error") in (True, "true") or tags.get("otel.status_code") in _ERRORS:
        error = _exception([_tags(log.fields) for log in span.logs or ()])
        error = error or str(tags.get("otel.status_description") or "")
    parents = [it.span_id for it in span.references or () if it.ref_type == "CHILD_OF"]
    ids = _id(span.trace_id, 16), _id(span.span_id, 8), _id(parents[0] if parents else None, 8)
    start = int(span.start_time) * 1000
    end, state = start + int(span.duration * 1000), str(tags.get("w3c.tracestate") or "")
    builder.add(ids, start, end, kind, span.operation_name, error, _wanted(kind, tags), state)


def _id(text: str | None, size: int) -> bytes:
    """From hex, with or without its leading zeros, or from stock protobuf's Base64."""
    if not text:
        return b""
    return base64.b64decode(text) if text[-1] == "=" else bytes.fromhex(text.zfill(2 * size))


def _values(holder: _Attributed | None) -> dict[str, Any]:
    pairs = holder.attributes or () if holder else ()
    return {it.key: it.value.string_value or it.value.int_value for it in pairs if it.value}


def _tags(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}


def _wanted(kind: int, attributes: dict[str, Any]) -> dict[str, Any]:
    wanted = WANTED.get(kind, {})
    return {wanted[key]: value for key, value in attributes.items() if key in wanted}


def _exception(events: list[dict[str, Any]]) -> str:
    """The last one that was recorded."""
    texts = (": ".join(str(it[key]) for key in EXCEPTION_KEYS if it.get(key)) for it in events)
    return next(filter(None, reversed(list(texts))), "")
