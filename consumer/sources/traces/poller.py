"""The leader's source of traces: received spans and those of trace stores, in one fold."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable

from msgspec.structs import replace

from blamerank.consumer.errors import SourceError
from blamerank.consumer.events import SourceStatus
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.polling import Poll
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.fold import HOLD_S, Fold
from blamerank.consumer.sources.traces.spans import SOURCE, STEP_S, WAIT_S, Batch
from blamerank.consumer.sources.traces.stores import TraceStore, stores_of

_STEPS_PER_POLL = 4  # while it catches up
_LONG_S = 5  # a span this long may have reached its store after its step was searched
_WARN_FOR_S = 300.0

# Yields what was received since the last call, and None where some was refused.
Received = Callable[[], AsyncIterator[Batch | None]]


class TraceSource:
    name, step_s = SOURCE, 5.0

    def __init__(
        self, config: SourcesConfig, entities: Entities, examples: Examples, received: Received
    ) -> None:
        stores = stores_of(config)
        self._entities, self._stores, self._received = entities, stores, received
        self._delay_s = max([WAIT_S, *(store.config.delay_s for store in stores)])
        self._backfill_s = max([2 * HOLD_S, *(store.config.backfill_s for store in stores)])
        self._examples = examples
        self._fold: Fold | None = None
        self._problem, self._received_at = "", 0.0
        self._warned: dict[str, float] = {}

    async def aclose(self) -> None:
        for store in self._stores:
            await store.client.aclose()

    async def poll(self, since: float, now: float) -> Poll:
        due_s = int(now - self._delay_s) // STEP_S * STEP_S
        if self._fold is None:
            counted_s = since if since > due_s - self._backfill_s else 0.0
            self._fold = Fold(self._entities, self._examples, counted_s)
        fold, start_s = self._fold, max(self._fold.counted_s, due_s - self._backfill_s)
        until_s = min(due_s, start_s + _STEPS_PER_POLL * STEP_S) if self._stores else due_s
        async for batch in self._received():
            self._received_at = now
            if batch is None:
                self._warned["more spans arrive than can be taken, so some are refused"] = now
            else:
                await asyncio.to_thread(fold.add, batch)
        if until_s > start_s:
            self._problem = ""
            for store in self._stores:
                await self._search(store, fold, start_s, until_s, now)
        # While a store is down, its steps are left to be read later, unless spans come anyway.
        waits = self._problem and now - self._received_at > HOLD_S
        events = [] if waits else await asyncio.to_thread(fold.advance, until_s)

        lost = sum((store.builder.rejected for store in self._stores), fold.left_out)
        self._warned |= {f"some spans were left out: {reason}": now for reason in +lost}
        fold.left_out = Counter()
        for store in self._stores:
            store.builder.rejected.clear()
        self._warned = {text: ts for text, ts in self._warned.items() if now - ts < _WARN_FOR_S}
        warnings = tuple(sorted(self._warned))
        # Each status of a source replaces its warnings.
        events = [
            replace(event, warnings=warnings or None) if type(event) is SourceStatus else event
            for event in events
        ]
        behind = until_s < due_s and not waits
        return Poll(events, fold.counted_s, behind, self._problem, warnings=warnings)

    async def _search(
        self, store: TraceStore, fold: Fold, start_s: int, end_s: int, now: float
    ) -> None:
        searches = [(at, at + STEP_S, 0) for at in range(start_s, end_s, STEP_S)]
        try:
            for search in (*searches, (start_s - HOLD_S, start_s, _LONG_S)):
                async for batch in store.search(*search):
                    await asyncio.to_thread(fold.add, batch)
        except SourceError as error:
            self._problem = f"{store.name}: {error}"
        if store.is_cut:
            self._warned[store.cut_warning], store.is_cut = now, False
