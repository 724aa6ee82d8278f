"""Spans as columns. Each is one row of numbers; the text that many share is kept once."""

import struct
import zlib
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from blamerank.consumer.events import EntityKind

SOURCE = "traces"  # in leads and on the status page, however the spans came
NS = 10**9
STEP_S = 15  # between the samples of a series
WAIT_S = 10  # after a step, for the rest of its spans: SDKs send every five seconds
# OpenTelemetry's span kinds.
INTERNAL, SERVER, CLIENT, PRODUCER, CONSUMER = range(1, 6)
OTHER_OPERATIONS = "other operations"

# Times are Unix nanoseconds. A span counts in the step that holds `at`, which is normally its end.
# `weight` is how many spans it stands for, and `shape` is its place in the batch's shapes.
ROW = np.dtype(
    [
        *((name, ">u8") for name in ("trace_high", "trace_low")),
        *((name, "<u8") for name in ("span", "parent")),
        *((name, "<i8") for name in ("start", "end", "at")),
        ("weight", "<f4"),
        ("shape", "<u4"),
    ]
)
pack_row = struct.Struct("<16s8s8sqqqfI").pack
Rows = NDArray[np.void]


class Process(NamedTuple):
    """Who wrote a span."""

    service: str
    namespace: str | None = None
    instance: str | None = None
    node: str | None = None
    version: str | None = None


class Activity(NamedTuple):
    """What a span did. Its text is masked, and has no ids or literals."""

    kind: int
    operation: str
    failed: bool = False
    error: str = ""  # the exception, or the status' message
    address: str = ""  # of the other end of a call, as `host` or `host:port`
    peer: str = ""  # what to call that end, if it writes no spans and its address says nothing
    peer_kind: EntityKind = "service"
    waits: bool = False  # it blocks until there is work, so its duration is no latency


class Shape(NamedTuple):
    """All that spans of one sort have in common."""

    process: Process
    activity: Activity


class Batch(NamedTuple):
    rows: Rows
    shapes: list[Shape]

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Batch":
        """A copy of these rows, with only the shapes that they use."""
        rows = self.rows.compress(chosen) if chosen.dtype == np.bool_ else self.rows.take(chosen)
        is_used = np.bincount(rows["shape"]) > 0
        rows["shape"] = (is_used.cumsum() - 1)[rows["shape"]]
        return Batch(rows, list(compress(self.shapes, is_used.tolist())))


NO_SPANS = Batch(np.zeros(0, ROW), [])
_unpack = msgspec.msgpack.Decoder(tuple[bytes, list[Shape]]).decode


def pack(batch: Batch) -> bytes:
    return zlib.compress(msgspec.msgpack.encode((batch.rows.tobytes(), batch.shapes)), 1)


def unpack(data: bytes) -> Batch:
    rows, shapes = _unpack(zlib.decompress(data))
    return Batch(np.frombuffer(rows, ROW), shapes)
