"""`POST /v1/logs` and `/v1/traces`: OTLP/HTTP. A 200 means that what is kept of them is in Redis.

They must never hold up an alert. So bodies are read in turns and with pauses, the lines of
requests that arrive together are folded together, and the stream gets them at a bounded rate.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import structlog
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.serve.access import Access
from blamerank.consumer.serve.body import Budget, RefusedError, closing, posted_body
from blamerank.consumer.serve.traces import SpanReceiver
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.logs.folding import Fold
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.leader.metrics import Metrics
from blamerank.consumer.streams.store import Store

MAX_BODY_BYTES = 64 * 2**20  # as OTLP advises: a sender drops a batch that gets a 413
# Apart from the webhooks' budget, so that telemetry never takes the room that alerts need.
BODIES = Budget(MAX_BODY_BYTES, 96 * 2**20)
EVENTS_PER_ENTRY, ENTRY_GAP_S = 100, 0.05

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_BUSY = {
    "logs": "logs arrive faster than they are read; send warnings and worse only",
    "traces": "spans arrive faster than they are read; sample them",
}
_REJECTED = {"logs": "rejectedLogRecords", "traces": "rejectedSpans"}
_LEAST_BYTES, _LARGE_BYTES = 2**14, 2**18  # a request takes memory however small its body
# The bytes that may wait to be read when a small body comes, and when a large one does. So large
# ones leave room for small ones, and a flood shuts no other sender out.
_ROOM_FOR_SMALL, _ROOM_FOR_LARGE = 12 * 2**20, 8 * 2**20
_MOST_COUNTED = 6 * 2**20  # of one body, so that even the largest fits
_SAY_EVERY_S = 60.0
_log = structlog.get_logger()
# Stores a body, which may be JSON. Returns how many records were rejected, by reason.
_Take = Callable[[bytes, bool], Awaitable[dict[str, int]]]


@dataclass
class _Batch:
    """The lines of every request since the last write."""

    fold: Fold = field(default_factory=Fold)
    stored: bool = False


class LogReceiver:
    def __init__(self, store: Store, names: Names) -> None:
        self._store, self._names = store, names
        self._turn, self._merging, self._writing = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._batch, self._next_write = _Batch(), 0.0

    async def take(self, body: bytes, is_json: bool) -> dict[str, int]:
        """Store a request's lines. Returns how many records were rejected, by reason."""
        # Imported on demand, so that a worker which gets no logs stays small.
        from blamerank.consumer.sources.logs.otlp import read_export

        export = await read_export(body, is_json, self._names, time.time(), self._turn)
        dropped = export.fold.dropped
        if export.fold:
            async with self._merging:
                batch, dropped_before = self._batch, self._batch.fold.dropped
                await batch.fold.merge(export.fold)
                dropped += batch.fold.dropped - dropped_before
            await self._write(batch)
        return dict(export.rejected) | ({"too many services at once": dropped} if dropped else {})

    async def _write(self, batch: _Batch) -> None:
        """The first request to get here writes for all that share its batch."""
        async with self._writing:
            if batch is self._batch:
                await asyncio.sleep(self._next_write - time.monotonic())
                async with self._merging:  # nobody is halfway through adding to it
                    self._batch = _Batch()
                events = batch.fold.events()
                for start in range(0, len(events), EVENTS_PER_ENTRY):
                    await asyncio.sleep(self._next_write - time.monotonic())
                    self._next_write = time.monotonic() + ENTRY_GAP_S
                    try:
                        await self._store.append(events[start : start + EVENTS_PER_ENTRY])
                    except REDIS_ERRORS:
                        break
                else:
                    batch.stored = True
        if not batch.stored:
            raise RefusedError(503, "Redis cannot take the logs")


def otlp_routes(
    store: Store, config: SourcesConfig, access: Access, metrics: Metrics
) -> list[Route]:
    names = Names(config.names)
    receivers = {"logs": LogReceiver(store, names).take, "traces": SpanReceiver(store, names).take}
    return [
        _route(signal, _bounded(signal, take), store.keys.prefix, access, metrics)
        for signal, take in receivers.items()
    ]


def _bounded(signal: str, take: _Take) -> _Take:
    """Refuses a body while too many bytes of its signal wait to be read."""
    waiting_bytes = 0

    async def take_if_room(body: bytes, is_json: bool) -> dict[str, int]:
        nonlocal waiting_bytes
        size = min(max(len(body), _LEAST_BYTES), _MOST_COUNTED)
        if waiting_bytes + size > (_ROOM_FOR_SMALL if size < _LARGE_BYTES else _ROOM_FOR_LARGE):
            raise RefusedError(429, _BUSY[signal])
        waiting_bytes += size
        try:
            return await take(body, is_json)
        except InvalidEventError as error:
            raise RefusedError(400, str(error)) from None
        finally:
            waiting_bytes -= size

    return take_if_room


def _route(signal: str, take: _Take, prefix: str, access: Access, metrics: Metrics) -> Route:
    quiet_until = 0.0

    async def receive(request: Request) -> ASGIApp:
        nonlocal quiet_until
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        is_json = kind != _PROTOBUF
        try:
            async with posted_body(request, access, BODIES) as body:
                if kind not in (_PROTOBUF, _JSON):
                    raise RefusedError(415, f"the Content-Type must be {_PROTOBUF} or {_JSON}")
                rejected = await take(body, is_json)
        except RefusedError as error:
            metrics.webhooks.labels(prefix, signal, error.status).inc()
            if time.monotonic() > quiet_until:  # this log may itself be sent here
                quiet_until = time.monotonic() + _SAY_EVERY_S
                _log.warning(f"{signal} refused", code=error.status, error=str(error))
            return closing(_refusal(error, is_json))
        metrics.webhooks.labels(prefix, signal, 200).inc()
        return _success(signal, rejected, is_json)

    return Route(f"/v1/{signal}", receive, methods=["POST"])


def _success(signal: str, rejected: dict[str, int], is_json: bool) -> Response:
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

    count = sum(rejected.values())
    reasons = "; ".join(f"{reason} ({records})" for reason, records in rejected.items())
    if is_json:
        partial = {_REJECTED[signal]: str(count), "errorMessage": reasons}
        return JSONResponse({"partialSuccess": partial} if rejected else {})
    # In protobuf, the answers for logs and for traces are the same bytes.
    fields: Any = {"rejected_log_records": count, "error_message": reasons} if rejected else None
    answer = ExportLogsServiceResponse(partial_success=fields)
    return Response(answer.SerializeToString(), media_type=_PROTOBUF)


def _refusal(error: RefusedError, is_json: bool) -> Response:
    """A `google.rpc.Status` with only its message, which is field 2."""
    headers = {"Retry-After": "2"} if error.status in (429, 503) else {}
    if is_json:
        return JSONResponse({"message": str(error)}, error.status, headers)
    message = str(error).encode("ascii", "replace")[:127]  # the most that one length byte holds
    return Response(bytes([2 << 3 | 2, len(message)]) + message, error.status, headers, _PROTOBUF)
