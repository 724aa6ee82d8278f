"""What polled sources have in common: the loop, and reporting their own health as events."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

import structlog
from msgspec.structs import replace

from blamerank.consumer.errors import SourceError
from blamerank.consumer.events import EntityKind, Event, KpiMeaning, SourceStatus

_log = structlog.get_logger()
_RETRY_S = 5.0
_FAR_BEHIND_S = 300.0
BACKFILLING = "still backfilling, so the newest samples are missing"


class Poll(NamedTuple):
    """`until` is where the next poll starts. With a `problem`, the events are incomplete."""

    events: Sequence[Event]
    until: float
    behind: bool = False
    problem: str = ""
    edges: tuple[tuple[str, str], ...] | None = None
    homes: dict[str, str] | None = None
    warnings: tuple[str, ...] = ()  # what it lacks, although it is up
    partial: bool = False
    unread: tuple[str, ...] = ()
    # What is new about its entities and KPIs.
    kinds: dict[str, EntityKind] | None = None
    addresses: dict[str, str] | None = None
    kpis: dict[str, KpiMeaning] | None = None

    def status(self, name: str, ts: float) -> SourceStatus:
        """Without what is new, so that it is the same from poll to poll."""
        return SourceStatus(
            ts,
            name,
            "down" if self.problem else "up",
            self.problem or None,
            self.edges,
            dict(self.homes) if self.homes else None,
            self.warnings or None,
            unread=self.unread or None,
            partial=self.partial,
        )

    def with_news(self, status: SourceStatus) -> SourceStatus:
        return replace(status, kinds=self.kinds, addresses=self.addresses, kpis=self.kpis)


class Source(Protocol):
    name: str
    step_s: float

    async def poll(self, since: float, now: float) -> Poll: ...

    async def aclose(self) -> None: ...


async def keep_polling(
    source: Source,
    since: float,
    may_poll: Callable[[], Awaitable[None]],
    publish: Callable[[Sequence[Event], float], Awaitable[None]],
) -> None:
    """Poll until cancelled, or until `may_poll` or `publish` raises."""
    reported, polled = None, False
    if time.time() - since > _FAR_BEHIND_S and source.name == "prometheus":
        # Its first poll takes a while, and an alert may come before it ends.
        await may_poll()
        reported = SourceStatus(0.0, source.name, "up", warnings=(BACKFILLING,))
        await publish([replace(reported, ts=time.time())], since)
    while True:
        await may_poll()
        now, wait_s = time.time(), source.step_s
        try:
            poll = await source.poll(since, now)
        except Exception as error:  # whatever a source answers, alerts must still get leads
            problem = str(error) if isinstance(error, SourceError) else f"bad answer: {error!r}"
            poll, wait_s = Poll([], since, problem=problem), min(wait_s, _RETRY_S)
        state = poll.status(source.name, 0.0)
        if reported is None or not polled or state.detail != reported.detail:
            say = _log.warning if poll.problem else _log.info
            say(f"source is {state.status}", source=source.name, detail=state.detail)
        whole = poll.with_news(state)
        news = [] if whole == reported else [replace(whole, ts=now)]
        if news or poll.events:
            # The end of a backfill is announced after its samples, so that they are there by then.
            first = poll.behind or poll.partial
            await publish([*news, *poll.events] if first else [*poll.events, *news], poll.until)
        reported, since, polled = state, poll.until, True
        if not poll.behind:
            # Wake just after the next step's samples can be had.
            await asyncio.sleep(wait_s - (time.time() - 1.05) % wait_s)
