"""A worker's time as the leader of a prefix, from acquiring the lease to losing or releasing it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import structlog
from redis.exceptions import OutOfMemoryError

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.state.clock import HEARTBEAT
from blamerank.consumer.events import Event, SourceStatus
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.configured import POLLED, polled_sources, static_topology
from blamerank.consumer.sources.polling import Source, keep_polling
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.spans import SOURCE
from blamerank.consumer.streams.entries import Batch, read_after
from blamerank.consumer.streams.leader import retention, scripts
from blamerank.consumer.streams.leader.lease import Lease, LeaseLostError
from blamerank.consumer.streams.leader.metrics import EngineGauges, Metrics
from blamerank.consumer.streams.leader.processor import Processor
from blamerank.consumer.streams.leader.reader import read_forever
from blamerank.consumer.streams.replay.engine_thread import on_engine_thread
from blamerank.consumer.streams.replay.journal import EngineCrashError
from blamerank.consumer.streams.spans import SpanReader
from blamerank.consumer.streams.store import as_entries
from blamerank.consumer.streams.tasks import cancel_all

_TICK_S = 0.25
_UPKEEP_S = 2.0
_HEARTBEAT_S = 60.0
# When this is the second leader since the last commit, some entry may be killing them.
_SUSPICIOUS_ATTEMPTS = 2


class Duty(Protocol):
    """Work that only the leader of a prefix does, beside the engine."""

    async def prepare(self, lease: Lease) -> None:
        """Called before any new entry is processed."""

    async def run(self, lease: Lease) -> None:
        """Cancelled when the leadership ends. What it raises ends the leadership."""


class Leadership:
    """Runs the leader's tasks: renewing the lease, reading, polling the sources, and upkeep."""

    def __init__(
        self, lease: Lease, settings: Settings, metrics: Metrics, duties: Sequence[Duty]
    ) -> None:
        self._duties = duties
        self._received_at = time.monotonic()
        self.recovered = False
        self.lease, self._store = lease, lease.store
        self._settings, self._metrics = settings, metrics
        self._sources = settings.sources_for(lease.store.keys.prefix)
        self._log = structlog.get_logger(prefix=lease.store.keys.prefix)
        self._processor = Processor(lease, settings, metrics)
        self._entities, self._has_traces = Entities(Names(self._sources.names)), False
        self._engine_lock = asyncio.Lock()
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: list[asyncio.Task[None]] = []

    async def run(self, attempts: int, should_end: Callable[[], bool]) -> None:
        """Returns after an orderly end. Raises whatever else ended it."""
        try:
            self._start(self._keep_lease())
            self._start(self._recover_and_read(attempts))
            while not self._ended.done() and not should_end():
                await asyncio.wait([self._ended], timeout=0.05)
            if not self._ended.done():
                await self._step_down()
            self._ended.result()
        except EngineCrashError as crash:
            self._log.error("setting aside an event that crashed the engine", exc_info=crash)
            await self.lease.run(scripts.SKIP, crash.mark)
            raise LeaseLostError(str(crash)) from None
        finally:
            self._ended.cancel()
            await cancel_all(self._tasks)

    @property
    def cursor(self) -> bytes:
        return self._processor.journal.at

    @property
    def engine(self) -> Engine:
        return self._processor.journal.engine

    @property
    def busy(self) -> bool:
        return self._engine_lock.locked()

    async def receive(self, batch: Batch) -> None:
        self._received_at = time.monotonic()
        await self._exclusively(partial(self._processor.process, batch))

    async def rewind(self) -> None:
        await self._exclusively(self._processor.rewind)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(task := asyncio.create_task(work))
        task.add_done_callback(
            lambda done: self._fail(None if done.cancelled() else done.exception())
        )

    def _fail(self, error: BaseException | None) -> None:
        if error is not None and not self._ended.done():
            self._ended.set_exception(error)

    async def _exclusively(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """After a failure the engine may be ahead of Redis, so nothing more may be written."""
        async with self._engine_lock:
            if not self._ended.done():
                try:
                    await work()
                except Exception as error:
                    self._fail(error)
                except asyncio.CancelledError:
                    self._fail(LeaseLostError("interrupted while processing"))
                    raise

    async def _step_down(self) -> None:
        async def save_and_release() -> None:
            if self.recovered and self._processor.journal.bytes_read:
                await self._processor.checkpoint()
            await self.lease.run(scripts.RELEASE)
            if not self._ended.done():
                self._ended.set_result(None)

        await self._exclusively(save_and_release)

    async def _keep_lease(self) -> None:
        while True:
            await self.lease.renew()
            await asyncio.sleep(min(_TICK_S, self.lease.duration_s / 4))

    async def _recover_and_read(self, attempts: int) -> None:
        for duty in self._duties:
            await duty.prepare(self.lease)
            self._start(duty.run(self.lease))
        await self._exclusively(self._processor.recover)
        if self._ended.done():
            return
        await self.rewind()
        has_suspect = await self._store.redis.exists(self._store.keys.suspects)
        if attempts >= _SUSPICIOUS_ATTEMPTS or has_suspect:
            await self._process_one_by_one()
        await self._announce_settings()
        for source in polled_sources(self._sources):
            self._start(self._poll(source))
        self._start(self._fold_spans())
        await self._update_metrics()
        self._start(self._do_upkeep())
        self.recovered = True
        await read_forever(self.lease, self)

    async def _process_one_by_one(self) -> None:
        """Take the next batch an entry at a time, to find one that kills the process."""
        for entry in zip(*await read_after(self._store, self.cursor), strict=True):
            await self._exclusively(partial(self._processor.process_suspect, *entry))
        await self.rewind()

    async def _do_upkeep(self) -> None:
        upkeep_at = 0.0
        while True:
            await asyncio.sleep(_TICK_S)
            await self._update_metrics()
            if time.monotonic() >= upkeep_at:
                upkeep_at = time.monotonic() + _UPKEEP_S
                await retention.trim_leads(self._store, self._settings.max_leads)
                await retention.trim_dead(self._store)
                await self._exclusively(self._processor.checkpoint_if_due)
                await self._tell_time_if_idle()
            try:
                await self.lease.run(scripts.PROBE)
            except OutOfMemoryError:
                await self._exclusively(self._processor.free_memory)

    async def _tell_time_if_idle(self) -> None:
        """The engine knows time only from events. Without any, its incidents would never close."""
        if self.busy or time.monotonic() - self._received_at < _HEARTBEAT_S:
            return
        counts = await on_engine_thread(self._processor.journal.engine.counts)
        if counts.open_incidents:
            with suppress(OutOfMemoryError):
                await self._store.append([SourceStatus(time.time(), HEARTBEAT, "up")])

    async def _update_metrics(self) -> None:
        prefix, engine = self._store.keys.prefix, self._processor.journal.engine
        self._metrics.on_status(prefix, self.lease.status, await self._store.source_times())
        self._metrics.on_engine(prefix, await on_engine_thread(EngineGauges.of, engine))

    async def _announce_settings(self) -> None:
        """Put the static topology in the log, and retire sources that are no longer configured."""
        system, now = self._processor.journal.engine.system, time.time()
        topology = static_topology(self._sources, now)
        events = (
            [] if topology.edges == system.topology.by_source.get(topology.name, ()) else [topology]
        )
        for name in POLLED:
            lingers = system.sources.get(name) or system.topology.by_source.get(name)
            if lingers and getattr(self._sources, name) is None:
                events.append(SourceStatus(now, name, "up", edges=()))
        if events:
            with suppress(OutOfMemoryError):  # the next leader tries again
                await self._store.append(events)

    async def _fold_spans(self) -> None:
        """Traces become a source once there are any, so that a worker without them stays small."""
        system = self._processor.journal.engine.system
        wanted = self._sources.jaeger or self._sources.tempo or SOURCE in system.sources
        while not (wanted or await self._store.redis.exists(self._store.keys.spans)):
            await asyncio.sleep(_UPKEEP_S)
        self._has_traces = True
        if self._sources.prometheus:  # to learn which calls its metrics count already
            await asyncio.sleep(self._sources.prometheus.step_s)
        from blamerank.consumer.sources.traces.poller import TraceSource

        received = SpanReader(self._store).read
        await self._poll(
            TraceSource(self._sources, self._entities, self._processor.examples, received)
        )

    async def _poll(self, source: Source) -> None:
        async def publish(events: Sequence[Event], until: float) -> None:
            if source.name != SOURCE:
                self._entities.notice(
                    event for event in events if self._has_traces or type(event) is SourceStatus
                )
            entries = list(as_entries(events))
            while True:
                try:
                    await self.lease.run(scripts.APPEND, source.name, until, *entries)
                    return
                except OutOfMemoryError:
                    await asyncio.sleep(1.0)

        try:
            since = (await self._store.source_times()).get(source.name, 0.0)
            await keep_polling(source, since, self.lease.renew, publish)
        finally:
            await source.aclose()
