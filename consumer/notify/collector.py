"""Fills one target's queue: from the leads as they come, and from incidents as they close."""

import time
from collections.abc import Callable

import orjson
import structlog
from msgspec.structs import replace

from blamerank.consumer.leads import Lead
from blamerank.consumer.notify.notice import Notice, end_notice, lead_notice, return_notice
from blamerank.consumer.notify.outbox import Outbox
from blamerank.consumer.notify.selection import Followed, on_lead, on_view
from blamerank.consumer.notify.target import Target
from blamerank.consumer.streams.keys import START, added_at
from blamerank.consumer.streams.store import Store

_LEADS_AT_ONCE = 100
_LOOK_S = 1.0  # between looks for closed incidents
_ABOUT_VIEW = {"resolved": end_notice, "reopened": return_notice}


class Collector:
    """`on_queued` is told that the queue has grown, and how many old messages that pushed out."""

    def __init__(
        self,
        store: Store,
        target: Target,
        outbox: Outbox,
        link_to: Callable[[str], str | None],
        on_queued: Callable[[int], None],
    ) -> None:
        self._store, self._target, self._outbox = store, target, outbox
        self._link_to, self._on_queued = link_to, on_queued
        self._log = structlog.get_logger(prefix=store.keys.prefix, target=target.name)
        self._cursor = START
        self._followed: dict[str, Followed] = {}
        # What has yet to be written to Redis. None forgets an incident.
        self._changed: dict[str, Followed | None] = {}
        self._notices: list[Notice] = []

    async def run(self) -> None:
        """After an error it may be run again: it starts from what Redis holds."""
        await self._outbox.open(await self._store.last_id(self._store.keys.leads))
        self._cursor, self._followed = await self._outbox.load()
        self._changed, self._notices = {}, []
        self._on_queued(0)  # the write that seemed to fail may have gone through
        while True:
            due = time.monotonic() + _LOOK_S
            while (left_ms := int(1000 * (due - time.monotonic()))) > 0:
                await self._read_leads(left_ms)
            if self._followed:
                await self._read_views()

    async def _read_leads(self, wait_ms: int | None = None) -> int:
        """Queue the messages for one batch of leads. Returns how many leads it read."""
        after = {self._store.keys.leads: self._cursor}
        reply = await self._store.redis.xread(after, count=_LEADS_AT_ONCE, block=wait_ms)
        entries = reply[0][1] if reply else []
        for entry_id, fields in entries:
            try:
                self._consider(orjson.loads(fields[b"data"]), added_at(entry_id))
            except (ValueError, LookupError, TypeError):
                self._log.warning("skipping an entry that is no lead", entry=entry_id.decode())
        if entries:
            await self._save(entries[-1][0])
        return len(entries)

    def _consider(self, lead: Lead, now: float) -> None:
        incident_id = lead["incident_id"]
        if incident_id not in self._followed and not lead["news"]:
            return  # its news came before the target was switched on
        known = self._followed.get(incident_id) or Followed(now)
        send, after = on_lead(self._target.config, lead, known)
        if send:
            self._queue(lead_notice(lead, self._link_to(incident_id), now, known.told), lead)
        self._remember(incident_id, after)

    async def _read_views(self) -> None:
        """The leads stream holds only leads, so an end is learned from the incident's view."""
        ids = list(self._followed)
        closings = {
            summary["id"]: summary["closed"] for summary in await self._store.summaries(ids)
        }
        while await self._read_leads() == _LEADS_AT_ONCE:
            pass  # an incident's last leads go out before its end
        now = time.time()
        for incident_id in ids:
            closed = closings.get(incident_id)
            step, after = on_view(self._followed[incident_id], incident_id in closings, closed, now)
            if step in _ABOUT_VIEW and self._target.config.send_resolved:
                view = await self._store.incident(incident_id)
                if view is None or view["closed"] != closed:
                    continue  # it has just changed again
                self._queue(_ABOUT_VIEW[step](view, self._link_to(incident_id), now), view["lead"])
            self._remember(incident_id, None if step == "forget" else after)
        if self._changed:
            await self._save(self._cursor)

    def _queue(self, notice: Notice, lead: Lead) -> None:
        whole = self._target.channel.takes_lead
        self._notices.append(replace(notice, lead=lead) if whole else notice)

    def _remember(self, incident_id: str, known: Followed | None) -> None:
        if known is None:
            self._changed[incident_id] = None
            del self._followed[incident_id]
        elif known != self._followed.get(incident_id):
            self._changed[incident_id] = self._followed[incident_id] = known

    async def _save(self, cursor: bytes) -> None:
        dropped = await self._outbox.advance(self._cursor, cursor, self._notices, self._changed)
        if self._notices:
            self._on_queued(dropped)
        self._cursor, self._changed, self._notices = cursor, {}, []
