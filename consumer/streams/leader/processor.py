"""The leader's engine, kept in step with Redis: recover it, feed it, commit, checkpoint."""

import gc
import time
from functools import partial

import structlog
from msgspec.structs import replace

from blamerank.consumer.engine.limits import MAX_VIEWS
from blamerank.consumer.errors import CheckpointError
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.decode import Decoder, NameHistory, names_from
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.streams.entries import Batch, Entry
from blamerank.consumer.streams.keys import START, position
from blamerank.consumer.streams.leader import scripts
from blamerank.consumer.streams.leader.lease import Lease, LeaseLostError
from blamerank.consumer.streams.leader.metrics import Metrics
from blamerank.consumer.streams.replay import archive, parts
from blamerank.consumer.streams.replay.archive import Index
from blamerank.consumer.streams.replay.engine_thread import on_engine_thread
from blamerank.consumer.streams.replay.journal import Journal, Step

# Together these bound the tail that recovery replays.
_CHECKPOINT_BYTES = 8 * 2**20
_CHECKPOINT_RANKINGS = 1000
_CHECKPOINT_S = 300.0
# An event is set aside once it has killed this many workers that were applying nothing else.
_MAX_CRASHES = 2
_VIEWS_AT_ONCE = 20


class Processor:
    """Not safe for concurrent use: `Leadership` calls it under one lock."""

    journal: Journal

    def __init__(self, lease: Lease, settings: Settings, metrics: Metrics) -> None:
        self._lease, self._store = lease, lease.store
        self._settings, self._metrics = settings, metrics
        self._prefix = lease.store.keys.prefix
        self._log = structlog.get_logger(prefix=self._prefix)
        self.examples = Examples()  # of traces, for the views
        self._index: Index | None = None
        self._logged: set[str] = set()  # the engine's failures
        self._names: NameHistory = ()
        self._stopped_at = b""  # where the last commit ended, if within an entry
        self._saved_at, self._saved_rankings, self._saved_bytes = time.monotonic(), 0, 0

    async def recover(self) -> None:
        """Load the last checkpoint and apply the committed entries after it."""
        store, wanted = self._store, self._settings.engine
        gc.collect()  # the engine of an earlier leadership must go before this one loads
        self._index = await archive.read_index(store)
        self._stopped_at = await store.redis.hget(store.keys.state, "stopped_at") or b""
        sources = self._settings.sources_for(self._prefix)
        names = self._index.names if self._index else ()
        self._names = names_from(names, await store.cursor(), sources)
        decoder = Decoder(sources, self._names)
        self.journal = await archive.restore(store, decoder, wanted, self._set_aside)
        self._saved_rankings = self.journal.engine.tracker.state.ranked
        is_saved = self._index is not None and self._index.latest == self.journal.at.decode()
        if not await self._stream_was_replaced():
            await archive.advance(store, self.journal, await store.cursor())
        self.journal.engine.take_failures()  # they were reported when they first happened
        await self.publish_views()
        if self.journal.engine.settings != wanted:
            self.journal.engine.settings, is_saved = wanted, False
        if not is_saved or self._names != names:
            await self.checkpoint()

    async def rewind(self) -> None:
        """Point the consumer group at the cursor, creating it if need be."""
        await self._stream_was_replaced()
        await self._lease.run(scripts.REWIND)

    async def process(self, batch: Batch, event_by_event: bool = False) -> None:
        cursor = self.journal.at
        if position(batch.ids[0]) <= position(cursor):
            raise LeaseLostError("entries were delivered twice")
        async for step in self.journal.play(batch, self._stopped_at, event_by_event):
            await self._commit(cursor, step)
            cursor = self.journal.at
            if event_by_event and step.stopped_at:
                await self._suspect(step.stopped_at)
        await self.publish_views()
        self._report_failures()
        await self.checkpoint_if_due()

    async def process_suspect(self, entry_id: bytes, entry: Entry) -> None:
        """Process one entry of a stretch on which workers keep dying.

        If a worker has died on this very entry, its events go one by one, so that only the one at
        fault is set aside.
        """
        crashes = await self._suspect(entry_id)
        await self.process(Batch([entry_id], [entry]), event_by_event=crashes > 0)

    def _report_failures(self) -> None:
        for sentence, failure in self.journal.engine.take_failures().items():
            self._metrics.failures.labels(self._prefix, failure.stage).inc(failure.count)
            if sentence not in self._logged:
                self._logged.add(sentence)
                self._log.error(f"{sentence}. Please report this bug", exception=failure.trace)

    async def _suspect(self, mark: bytes) -> int:
        """Note what is applied next, or skip it. Returns how many workers have died on it."""
        crashes: int = await self._lease.run(scripts.SUSPECT, self._lease.worker, mark)
        if crashes >= _MAX_CRASHES:
            self._log.error("setting aside what crashed the worker", entry=mark.decode())
            await self._lease.run(scripts.SKIP, mark)
            self.journal.skipped.add(mark)
        return crashes

    async def publish_views(self) -> None:
        engine = self.journal.engine
        if not engine.has_views:
            return
        views, verdicts = await on_engine_thread(engine.take_views)
        views.sort(key=lambda view: view["opened"])
        # A few at a time: encoding those of a storm at once would hold up the event loop.
        while views or verdicts:
            some, views = views[:_VIEWS_AT_ONCE], views[_VIEWS_AT_ONCE:]
            some = list(map(self.examples.added_to, some))
            if records := await self._store.view_records(some, verdicts):
                await self._lease.run(scripts.VIEWS, MAX_VIEWS, *records)
            verdicts = {}

    async def checkpoint_if_due(self) -> None:
        added = self.journal.bytes_read
        # A large engine is saved less often, so that saving stays a fixed share of the work.
        enough = min(max(_CHECKPOINT_BYTES, self._saved_bytes), self._settings.retention_mb * 2**19)
        ranked = self.journal.engine.tracker.state.ranked - self._saved_rankings
        waited = added > 0 and time.monotonic() - self._saved_at >= _CHECKPOINT_S
        if added >= enough or ranked >= _CHECKPOINT_RANKINGS or waited:
            await self.checkpoint()

    async def checkpoint(self, keep_history: bool = True) -> None:
        """Save the engine, and trim the log. Without `keep_history`, right up to the cursor."""
        journal, engine = self.journal, self.journal.engine
        index = self._index if keep_history and self._index else Index.at(journal.at)
        index = index.after(
            journal.at, journal.bytes_read, self._settings.retention_mb * 2**20, engine.settings
        )
        index = replace(index, names=self._names)
        write_part = partial(self._lease.run, scripts.PART)
        written = await parts.write_later_parts(engine, journal.at, write_part)
        base = position(index.base.encode())
        trimmed = {mark for mark in journal.skipped if position(mark.split(b"/")[0]) < base}
        await self._lease.run(
            scripts.CHECKPOINT,
            journal.at,
            written.first_part,
            written.stem,
            archive.dump_index(index),
            index.base,
            index.pivot,
            *trimmed,
        )
        journal.skipped -= trimmed
        self._index, journal.bytes_read, self._saved_bytes = index, 0, written.size
        self._saved_at, self._saved_rankings = time.monotonic(), engine.tracker.state.ranked

    async def free_memory(self) -> None:
        if self._index is None or self._index.base != self.journal.at.decode():
            self._log.warning("Redis is full: dropping the events that are already processed")
            await self.checkpoint(keep_history=False)

    async def _commit(self, cursor: bytes, step: Step) -> None:
        """Publish the leads and acknowledge their entries, in one step."""
        leads = [dump_lead(lead) for _, lead in step.leads]
        dead = [part for entry in step.dead for part in entry]
        await self._lease.run(
            scripts.COMMIT, cursor, b" ".join(step.ids), step.stopped_at, len(leads), *leads, *dead
        )
        self._stopped_at = step.stopped_at
        self._metrics.on_commit(self._prefix, step)
        for _, lead in step.leads:
            first = lead["candidates"][0]["service"] if lead["candidates"] else None
            self._log.info(
                "lead",
                alert=lead["alert_id"],
                revision=lead["revision"],
                status=lead["status"],
                first=first,
            )
        if step.dead:
            self._log.warning("rejected", count=len(step.dead), first_reason=step.dead[0].reason)

    async def _stream_was_replaced(self) -> bool:
        """If so, the engine carries on as it is, from the new stream's first entry."""
        has_group, has_cursor = await self._lease.run(scripts.INSPECT)
        if has_group or await self._store.cursor() == START:  # the first start lost nothing
            return False
        lost = "consumer group" if has_cursor else "stream"
        self._log.warning(f"the {lost} was deleted: recreating it", stream=self._store.keys.events)
        if not has_cursor:
            self.journal.at = START
            self._names = tuple((START.decode(), names) for _, names in self._names[-1:])
            await self.checkpoint(keep_history=False)
        return not has_cursor

    async def _set_aside(self, entry_id: bytes, error: CheckpointError) -> None:
        self._log.error(
            f"cannot use a checkpoint: {error}. Rebuilding from the one before it",
            entry=entry_id.decode(),
            kept_in=self._store.keys.damaged,
        )
        await self._lease.run(scripts.SET_ASIDE, entry_id)
