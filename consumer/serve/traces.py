"""`POST /v1/traces`: OTLP/HTTP. A 200 means that the spans are in Redis, for the leader to fold."""

import asyncio
import time

import numpy as np

from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.serve.body import RefusedError
from blamerank.consumer.sources.logs.folding import paced
from blamerank.consumer.sources.traces.builder import Builder
from blamerank.consumer.sources.traces.spans import NS, WAIT_S, pack
from blamerank.consumer.streams import spans
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.store import Store

MAX_AGE_S = 120
_TOO_OLD = f"it ended over {MAX_AGE_S} s ago; is the sender's clock right?"
_LATEST_S = WAIT_S - 2  # the leader may be about to count any step that ended before that
_MAX_JSON_OBJECTS = 1_000_000


class SpanReceiver:
    def __init__(self, store: Store, names: Names) -> None:
        self._store, self._names, self._turn = store, names, asyncio.Lock()
        self._starting = asyncio.Lock()

    async def take(self, body: bytes, is_json: bool) -> dict[str, int]:
        """Store a request's spans. Returns how many were rejected, by reason."""
        # Imported on demand, so that a worker which gets no spans stays small.
        from blamerank.consumer.sources.traces.documents import read_json
        from blamerank.consumer.sources.traces.protobuf import read_protobuf
        from blamerank.consumer.sources.traces.warmup import warm_up

        async with self._starting:
            if not warm_up.cache_info().currsize:
                await asyncio.to_thread(warm_up)
        if is_json and body.count(b",") > _MAX_JSON_OBJECTS:
            raise RefusedError(
                400, f"it has over {_MAX_JSON_OBJECTS:,} items; send smaller batches"
            )
        builder = Builder(self._names)
        async for _ in paced((read_json if is_json else read_protobuf)(body, builder), self._turn):
            if builder.is_full:
                await self._store_batch(builder)
        await self._store_batch(builder)
        return builder.rejected

    async def _store_batch(self, builder: Builder) -> None:
        """If a later batch of the request is refused and all is sent again, spans count once."""
        batch, now = builder.take(), time.time_ns()
        is_recent = batch.rows["end"] > now - MAX_AGE_S * NS
        if old := len(is_recent) - int(is_recent.sum()):
            builder.rejected[_TOO_OLD] += old
        if not is_recent.any():
            return
        batch = batch.where(is_recent)
        # A span that comes late, or from a wrong clock, counts in the nearest step that is open.
        batch.rows["at"] = np.clip(batch.rows["end"], now - _LATEST_S * NS, now)
        try:
            if not await spans.offer(self._store, pack(batch)):
                raise RefusedError(429, "spans arrive faster than they are folded; sample them")
        except REDIS_ERRORS:
            raise RefusedError(503, "Redis cannot take the spans") from None
