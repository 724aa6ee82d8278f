"""What the status page shows: whether data arrives, and what is known of the system."""

import asyncio
import time
from collections import defaultdict
from typing import NamedTuple

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.state import rings
from blamerank.consumer.notify.health import check_targets
from blamerank.consumer.serve import checks
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.metrics.survey import HOW_TO_GET_EDGES, Check
from blamerank.consumer.streams.leader.worker import Worker
from blamerank.consumer.streams.replay.engine_thread import on_engine_thread
from blamerank.consumer.streams.replay.recorder import journal_at
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import format_names

_MAX_ENTITIES = 300
_QUIET_S = 300.0  # behind the latest sample of any entity
_REBUILT_FOR_S = 60.0


class Entity(NamedTuple):
    """`last_sample` is None if it has no series. `is_quiet` says that they have stopped."""

    name: str
    kind: str
    kpis: list[str]
    last_sample: float | None
    is_quiet: bool
    callees: list[str]


class Known(NamedTuple):
    """What an engine holds. `entities` are the first of `entity_count`, the quiet ones on top."""

    sources: list[Check]
    names: list[Check]
    has_samples: bool
    entities: list[Entity]
    entity_count: int
    edge_count: int


class Status(NamedTuple):
    known: Known
    targets: list[Check]
    service: list[Check]  # Redis, the worker, and refused events


class StatusReader:
    def __init__(self, worker: Worker, store: Store, settings: Settings) -> None:
        self._worker, self._store, self._settings = worker, store, settings
        self._sources = settings.sources_for(store.keys.prefix)
        self._turn = asyncio.Lock()
        self._rebuilt: tuple[float, Known] | None = None

    async def read(self) -> Status:
        store = self._store
        service = [check async for check in checks.of_streams(store, self._settings.max_leads)]
        service += [check async for check in checks.of_redis(store)]
        targets = [Check(*row) for row in await check_targets(store, self._settings)]
        if engine := self._worker.engine_of(store.keys.prefix):
            return Status(await self._known(engine), targets, service)
        # A standby has to load the leader's checkpoint, which is too costly for each refresh.
        async with self._turn:
            if self._rebuilt is None or time.monotonic() - self._rebuilt[0] > _REBUILT_FOR_S:
                journal = await journal_at(store, self._settings, await store.cursor())
                self._rebuilt = time.monotonic(), await self._known(journal.engine)
            return Status(self._rebuilt[1], targets, service)

    async def _known(self, engine: Engine) -> Known:
        times, alerted = (
            await self._store.source_times(),
            await checks.alerted_services(self._store),
        )

        def read() -> Known:
            system, entities = engine.system, _entities(engine)
            sources = list(checks.of_sources(times, engine, self._sources))
            sources += [
                Check("warning", source, warning)
                for source, warnings in sorted(system.source_warnings.items())
                for warning in warnings
            ]
            if unread := sorted(set[str]().union(*system.unread.values())):
                finding = f"jobs that are scraped but not understood: {format_names(unread, 10)}"
                sources.append(Check("note", "metrics", finding, "add `[[prometheus.queries]]`"))
            if system.layout.pairs and (alone := system.layout.unlinked):
                finding = f"no known calls to or from {format_names(alone, 10)}"
                sources.append(Check("note", "call graph", finding, HOW_TO_GET_EDGES))
            return Known(
                sources=sources,
                names=list(checks.of_names(engine, alerted, self._sources)),
                has_samples=engine.clock.now is not None,
                entities=entities[:_MAX_ENTITIES],
                entity_count=len(entities),
                edge_count=len(system.layout.pairs),
            )

        return await on_engine_thread(read)


def _entities(engine: Engine) -> list[Entity]:
    system, layout = engine.system, engine.system.layout
    latest = rings.latest(system.windows.rings)[layout.rows].tolist()
    kpis: dict[str, set[str]] = defaultdict(set)
    last: dict[str, float] = {}
    for key, ts in zip(layout.keys, latest, strict=True):
        if ts > 0:
            kpis[key.service].add(key.kpi)
            last[key.service] = max(last.get(key.service, ts), ts)
    quiet_before = max(last.values(), default=0.0) - _QUIET_S
    entities = [
        Entity(
            name=name,
            kind=system.known.kind_of(name),
            kpis=sorted(kpis[name]),
            last_sample=last.get(name),
            is_quiet=last.get(name, quiet_before) < quiet_before,
            callees=layout.callees_of.get(name, []),
        )
        for name in layout.names
    ]
    return sorted(entities, key=lambda entity: not entity.is_quiet)
