"""Spans in OTLP's protobuf."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.sources.traces import wire
from blamerank.consumer.sources.traces.builder import (
    BAD_ID,
    BAD_TIME,
    BATCH_SPANS,
    INVALID,
    LATEST_NS,
    NO_SERVICE,
    Builder,
)
from blamerank.consumer.sources.traces.conventions import (
    EXCEPTION_KEYS,
    WANTED,
    activity_of,
    process_of,
    weight_of,
)
from blamerank.consumer.sources.traces.spans import ROW, Activity, Process
from blamerank.scoring.compiled import Ints

# Decoded, a message can take a hundred times its size.
MAX_RECORD_BYTES = 256 * 2**10
_MAX_DESCRIBED = 10_000
_ERROR = 2  # a status code
_KEYS = wire.wanted_keys()
_described: dict[int, tuple[Activity, float]] = {}  # with the weight, by signature


def read_protobuf(body: bytes, builder: Builder) -> Iterator[None]:
    """Add a request's spans, and yield often, so that the caller can pause or take a batch.

    Raises `InvalidEventError` if the body as a whole is not OTLP.
    """
    data, place = np.frombuffer(body, np.uint8), np.zeros(5, np.int64)
    ids, found = np.empty((BATCH_SPANS, 32), np.uint8), np.empty((BATCH_SPANS, 8), np.int64)
    while place[0] < len(body):
        if (count := wire.scan(data, place, _KEYS, ids, found)) < 0:
            raise InvalidEventError("not OTLP traces in protobuf: a field is damaged or cut short")
        yield from _add(body, ids[:count], found[:count], builder)
        yield


def _add(body: bytes, ids: wire.Bytes, found: Ints, builder: Builder) -> Iterator[None]:
    start, end = found[:, wire.START], found[:, wire.END]
    size = found[:, wire.TO] - found[:, wire.FROM]
    is_kept = np.ones(len(found), np.bool_)
    for reason, flawed in (
        (f"over {MAX_RECORD_BYTES:,} bytes", size > MAX_RECORD_BYTES),
        (INVALID, found[:, wire.FLAW] == wire.DAMAGED),
        (BAD_ID, found[:, wire.FLAW] == wire.BAD_ID),
        (BAD_TIME, (start <= 0) | (end < start) | (end >= LATEST_NS)),
    ):
        if count := int((flawed & is_kept).sum()):
            builder.rejected[reason] += count
        is_kept &= ~flawed

    # Spans with one resource and one signature have one shape.
    kept = np.flatnonzero(is_kept)
    sorts = found[kept, wire.SIGNATURE] + found[kept, wire.RESOURCE_FROM]
    _, first, sort = np.unique(sorts, return_index=True, return_inverse=True)
    processes: dict[int, Process | None] = {}
    described = []
    for number, row in enumerate(found[kept[first]].tolist()):
        if (at := row[wire.RESOURCE_FROM]) not in processes:
            processes[at] = _process(body[at : row[wire.RESOURCE_TO]], builder)
            yield
        if (said := _described.get(row[wire.SIGNATURE])) is None:
            # Text that is not in the signature may spoil one span, and not the others.
            for span in found[kept[sort == number]]:
                said = _describe(body[span[wire.FROM] : span[wire.TO]], row[wire.SIGNATURE])
                yield
                if said:
                    break
        described.append((processes[at], said))

    shapes, weights = np.full(len(first), -1), np.ones(len(first))
    for number, (process, said) in enumerate(described):
        if process and said:
            shapes[number], weights[number] = builder.shape_of(process, said[0]), said[1]
        else:
            builder.rejected[INVALID if process else NO_SERVICE] += int((sort == number).sum())
    rows = np.empty(len(kept), ROW)
    rows.view(np.uint8).reshape(-1, ROW.itemsize)[:, :32] = ids[kept]
    rows["start"], rows["end"], rows["at"] = start[kept], end[kept], end[kept]
    rows["shape"], rows["weight"] = shapes[sort], weights[sort]
    builder.extend(rows.compress(shapes[sort] >= 0))


def _process(data: bytes, builder: Builder) -> Process | None:
    try:
        resource = Resource.FromString(data if len(data) <= MAX_RECORD_BYTES else b"")
    except DecodeError:
        return None
    return process_of(_texts(resource.attributes), builder.names)


def _describe(data: bytes, signature: int) -> tuple[Activity, float] | None:
    try:
        span = Span.FromString(data)
    except DecodeError:
        return None
    wanted, error = WANTED.get(span.kind, {}), None
    fields = {
        wanted[pair.key]: pair.value.string_value or pair.value.int_value
        for pair in span.attributes
        if pair.key in wanted
    }
    if span.status.code == _ERROR:
        thrown = [_texts(event.attributes) for event in span.events if event.name == "exception"]
        error = ": ".join(filter(None, map(thrown[-1].get, EXCEPTION_KEYS))) if thrown else ""
        error = error or span.status.message
    if len(_described) >= _MAX_DESCRIBED:
        _described.clear()
    said = activity_of(span.kind, span.name, error, fields), weight_of(span.trace_state)
    _described[signature] = said
    return said


def _texts(pairs: Any) -> dict[str, str]:
    return {pair.key: pair.value.string_value for pair in pairs}
