"""One prefix in Redis, as writers of events and readers of leads see it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import orjson
from redis.asyncio import Redis

from consumer.events import Event, dump_events
from consumer.leads import IncidentView, Lead
from consumer.settings import Settings
from consumer.streams.keys import Keys

_EVENTS_PER_ENTRY = 500


class Store:
    """Every method raises `redis.RedisError` when Redis cannot answer."""

    def __init__(self, redis: Any, keys: Keys) -> None:
        self.redis = redis
        self.keys = keys

    async def append(self, events: Sequence[Event]) -> None:
        """Return once the events are on the stream."""
        for start in range(0, len(events), _EVENTS_PER_ENTRY):
            data = dump_events(list(events[start : start + _EVENTS_PER_ENTRY]))
            await self.redis.xadd(self.keys.events, {"data": data})

    async def recent_leads(self, count: int) -> list[Lead]:
        """The last `count` leads, oldest first."""
        entries = await self.redis.xrevrange(self.keys.leads, count=count)
        return [orjson.loads(fields[b"data"]) for _, fields in reversed(entries)]

    async def incidents(self) -> list[IncidentView]:
        """Every kept incident, the most recently opened first."""
        views = [orjson.loads(data) for data in await self.redis.hvals(self.keys.incidents)]
        return sorted(views, key=lambda view: (view["opened"], view["id"]), reverse=True)

    async def incident(self, incident_id: str) -> IncidentView | None:
        data = await self.redis.hget(self.keys.incidents, incident_id)
        return None if data is None else orjson.loads(data)


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """Connect to the configured Redis and prefix."""
    async with Redis.from_url(settings.redis or "redis://127.0.0.1:6379") as redis:
        await redis.ping()
        yield Store(redis, Keys(settings.prefix))
