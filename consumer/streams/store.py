"""One prefix in Redis, as writers of events and readers of leads see it."""

import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import orjson
from redis.exceptions import TimeoutError as RedisTimeoutError

from blamerank.consumer.engine.limits import MAX_VIEWS
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.events import (
    MAX_ENTRY_BYTES,
    Alert,
    Change,
    Event,
    dump_events,
    parse_event,
)
from blamerank.consumer.incident_view import (
    SUMMARY_SCHEMA,
    IncidentSummary,
    IncidentView,
    VerdictRef,
    summary_of,
    verdict_history,
)
from blamerank.consumer.kept_views import KeptViews, may_have_lost_samples
from blamerank.consumer.leads import Lead
from blamerank.consumer.settings import Settings
from blamerank.consumer.streams.connection import Connection, connect
from blamerank.consumer.streams.keys import START, Keys
from blamerank.consumer.streams.private import running_url

_EVENTS_PER_ENTRY = 200
_REDELIVERY_S = 600
_DELIVER_S = 4.0  # under the socket's time-out
_VIEWS_PER_READ = 50  # a view is tens of kilobytes

# KEYS: events, delivered, sources. ARGV: source, now, deadline, then each identity and event.
_DELIVER = f"""#!lua
local clock = redis.call('TIME')
if clock[1] + clock[2] / 1e6 > tonumber(ARGV[3]) then return -1 end
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', ARGV[2] - {_REDELIVERY_S})
local added = 0
for i = 4, #ARGV, 2 do
  if ARGV[i] == '' or not redis.call('ZSCORE', KEYS[2], ARGV[i]) then
    redis.call('XADD', KEYS[1], '*', 'data', ARGV[i + 1])
    redis.call('ZADD', KEYS[2], ARGV[2], ARGV[i])
    added = added + 1
  end
end
redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
return added
"""


def as_entries(events: Sequence[Event]) -> Iterator[bytes]:
    """Arrays of events, each within the size limit."""
    for start in range(0, len(events), _EVENTS_PER_ENTRY):
        chunk = list(events[start : start + _EVENTS_PER_ENTRY])
        data = dump_events(chunk)
        yield from [data] if len(data) <= MAX_ENTRY_BYTES else map(dump_events, chunk)


def _identity(event: Event) -> str:
    """What makes a redelivery; empty if the same payload may also be news."""
    if isinstance(event, Alert) and event.starts_at is not None:
        return f"{event.status}:{event.id}"
    return f"change:{event.id}" if isinstance(event, Change) else ""


class Store:
    """Every method raises one of `REDIS_ERRORS` when Redis cannot answer."""

    def __init__(self, connection: Connection, prefix: str) -> None:
        self.redis: Any = connection.redis
        self.keys = Keys(prefix, connection.cluster)
        self._unstored_summaries: dict[str, IncidentSummary] = {}

    async def append(self, events: Sequence[Event]) -> None:
        for data in as_entries(events):
            await self.redis.xadd(self.keys.events, {"data": data})

    async def deliver(self, source: str, events: Sequence[Event]) -> int:
        """Append a webhook's events, all or none, and return how many were not redeliveries."""
        keys = self.keys
        parts = [part for event in events for part in (_identity(event), dump_events(event))]
        names = (keys.events, keys.delivered, keys.sources)
        # A script that reaches Redis after the client has given up must store nothing.
        seconds, micros = await self.redis.eval("return redis.call('TIME')", 1, keys.events)
        deadline = int(seconds) + int(micros) / 1e6 + _DELIVER_S
        added = await self.redis.eval(_DELIVER, 3, *names, source, time.time(), deadline, *parts)
        if added < 0:
            raise RedisTimeoutError("Redis took too long")
        return int(added)

    async def confirm(
        self, view: IncidentView, root_cause: str, note: str | None, withdrawn: bool = False
    ) -> None:
        """Append a verdict on an incident, or its withdrawal."""
        # It must come after those that stand, even if they were dated by a clock that runs ahead.
        ts = max([round(time.time(), 3), *(entry["ts"] for entry in verdict_history(view))])
        fields = {"incident_id": view["id"], "root_cause": root_cause, "note": note or None}
        await self.append(
            [parse_event({"type": "verdict", "ts": ts, "withdrawn": withdrawn} | fields)]
        )

    async def cursor(self) -> bytes:
        """The id of the last entry that was processed."""
        return await self.redis.hget(self.keys.state, "cursor") or START

    async def last_id(self, stream: str) -> bytes:
        entries = await self.redis.xrevrange(stream, count=1)
        return entries[0][0] if entries else START

    async def source_times(self) -> dict[str, float]:
        times = await self.redis.hgetall(self.keys.sources)
        return {name.decode(): float(ts) for name, ts in times.items()}

    async def recent_leads(self, count: int) -> list[tuple[bytes, Lead]]:
        """The last `count` leads with their entry ids, oldest first."""
        return _leads(reversed(await self.redis.xrevrange(self.keys.leads, count=count)))

    async def leads_after(
        self, entry_id: bytes, wait_ms: int | None = None
    ) -> list[tuple[bytes, Lead]]:
        reply = await self.redis.xread({self.keys.leads: entry_id}, count=500, block=wait_ms)
        return _leads(reply[0][1]) if reply else []

    async def incidents(self, count: int = MAX_VIEWS) -> list[IncidentView]:
        """The latest first."""
        return await self._views(await self._latest_ids(count))

    async def incident(self, incident_id: str) -> IncidentView | None:
        data = await self.redis.hget(self.keys.incidents, incident_id)
        return None if data is None else orjson.loads(data)

    async def summaries(self, ids: Sequence[str] | None = None) -> list[IncidentSummary]:
        """Of the stored incidents with these ids; by default of all, the latest first."""
        ids = await self._latest_ids(MAX_VIEWS) if ids is None else ids
        stored = await self.redis.hmget(self.keys.incident_summaries, ids) if ids else []
        loaded = map(orjson.loads, filter(None, stored))
        found = {each["id"]: each for each in loaded if each["schema"] == SUMMARY_SCHEMA}
        # Views from an earlier release lack such a summary until they change, so each is read once.
        unstored = self._unstored_summaries
        unread = [i for i in ids if i not in found and i not in unstored]
        for start in range(0, len(unread), _VIEWS_PER_READ):
            for view in await self._views(unread[start : start + _VIEWS_PER_READ]):
                found[view["id"]] = summary_of(view)
                if view["status"] == "closed" and len(unstored) < MAX_VIEWS:
                    unstored[view["id"]] = found[view["id"]]
        return [found.get(i) or unstored[i] for i in ids if i in found or i in unstored]

    async def view_records(
        self, views: Sequence[IncidentView], verdicts: Mapping[str, VerdictRef]
    ) -> list[str | bytes]:
        """The id, view and summary to store for each change that an engine hands over."""
        short = [view["id"] for view in views if may_have_lost_samples(view)]
        kept = KeptViews(await self._views([*short, *verdicts]))
        return [
            part
            for view in kept.update(views, verdicts)
            for part in (view["id"], orjson.dumps(view), orjson.dumps(summary_of(view)))
        ]

    async def find_incident(self, name: str | None) -> IncidentView:
        """By its own id, or one of its alerts'. Without a name, the latest."""
        if not name and (latest := await self.incidents(1)):
            return latest[0]
        if name and (view := await self.incident(name)):
            return view
        for summary in await self.summaries():
            if name in summary["alert_ids"] and (view := await self.incident(summary["id"])):
                return view
        # A view lists only the first alerts of a storm.
        for _, lead in await self.recent_leads(2000):
            if lead["alert_id"] == name and (view := await self.incident(lead["incident_id"])):
                return view
        wanted = f"no incident or alert {name[:100]!r}" if name else "no incident yet"
        raise BlamerankError(f"there is {wanted} under the prefix {self.keys.prefix}")

    async def _latest_ids(self, count: int) -> list[str]:
        ids = await self.redis.zrevrange(self.keys.incident_order, 0, count - 1)
        return [incident_id.decode() for incident_id in ids]

    async def _views(self, ids: Sequence[str]) -> list[IncidentView]:
        views = await self.redis.hmget(self.keys.incidents, ids) if ids else []
        return [orjson.loads(view) for view in views if view]


def _leads(entries: Any) -> list[tuple[bytes, Lead]]:
    return [(entry_id, orjson.loads(fields[b"data"])) for entry_id, fields in entries]


def redis_url(settings: Settings) -> str:
    """The configured Redis, else the private one of a running `blamerank run`."""
    url = settings.redis.get_secret_value() if settings.redis else running_url(settings.data_dir)
    if url is None:
        raise BlamerankError("no Redis to talk to: pass --redis URL, or start `blamerank run`")
    return url


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    async with connect(redis_url(settings)) as connection:
        yield Store(connection, settings.served[0])
