"""Many log lines, folded into few events before they reach the stream."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from blamerank.consumer.events import Log
from blamerank.consumer.identity.hosts import addresses_in, is_anonymous, split_address
from blamerank.consumer.logs.levels import SEVERITY, Level
from blamerank.consumer.logs.lines import Line
from blamerank.consumer.logs.templates import shape_of
from blamerank.consumer.sources.logs.writers import Writer

BIN_S = 15  # lines fold only within one bin, so that an onset stays where it was
OTHER_LINES = "other lines, too varied to list"

# Each service's events in one bin. Past the first limit they no longer tell pods apart, and past
# the second they are only counted.
_EXACT_EVENTS, _DISTINCT_EVENTS = 40, 80
# Past this many events in all, a service keeps only a few of its own.
_CROWDED_EVENTS, _FEW_EVENTS = 2_000, 4
MAX_EVENTS = 10_000
_MAX_COUNT = 2**40
# When this many of a service's lines were only counted, reading the rest is wasted work.
_SWAMPED_LINES = 200
_FIRST_CLIENT_PORT = 32_768  # Linux gives those from here on to the calling side
_WORK_S, _PAUSE_S = 0.001, 0.001
_Item = TypeVar("_Item")


def is_trouble(line: Line) -> bool:
    return SEVERITY[line.level] >= SEVERITY["warning"] and bool(line.text)


def _servers(text: str) -> tuple[str, ...]:
    """The addresses that a shape does not tell apart, as `127.0.0.1:5432` and `127.0.0.1:6379`."""
    found = map(split_address, addresses_in(text))
    return tuple(
        f"{host}:{port}"
        for host, port in found
        if is_anonymous(host) and int(port or 0) < _FIRST_CLIENT_PORT
    )


@dataclass(slots=True)
class _Group:
    writer: Writer
    ts: float  # of its earliest line
    line: Line
    query: str | None
    count: int = 0


class Fold:
    """Lines that differ only in their numbers and ids become one event, with a count."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}
        self._sizes = Counter[tuple[str, str | None, float]]()
        self.dropped = 0  # lines for which not even a count had room

    def __len__(self) -> int:
        return len(self._groups)

    def add(
        self, writer: Writer, ts: float, line: Line, count: int = 1, query: str | None = None
    ) -> None:
        shape, owner = shape_of(line.text), (writer.service, writer.namespace, ts // BIN_S)
        # A name such as `shard-12` may be a service, though its number is not in the shape.
        names = tuple([name for name in shape.names if name[-1].isdigit() and len(name) < 24])
        alike = (owner, line.level, writer.origin, shape.text, shape.hosts)
        key: Hashable = (alike, writer, names, _servers(line.text))
        if key not in self._groups:
            size, crowded = self._sizes[owner], len(self._groups) >= _CROWDED_EVENTS
            if size >= (_FEW_EVENTS if crowded else _EXACT_EVENTS):
                key, writer = alike, writer._replace(instance=None, node=None)
                if key not in self._groups and (crowded or size >= _DISTINCT_EVENTS):
                    key, line, query = (owner, line.level), Line(line.level, OTHER_LINES), None
        if (group := self._groups.get(key)) is None:
            if len(self._groups) >= MAX_EVENTS:
                self.dropped += count
                return
            group = self._groups[key] = _Group(writer, ts, line, query)
            self._sizes[owner] += 1
        group.ts, group.count = min(group.ts, ts), group.count + count

    def count_if_swamped(self, writer: Writer, ts: float, level: Level) -> bool:
        """Count a line unread, if its service writes too many unlike lines. Whether it did."""
        others = self._groups.get(((writer.service, writer.namespace, ts // BIN_S), level))
        if others is None or others.count < _SWAMPED_LINES:
            return False
        others.count += 1
        return True

    async def merge(self, other: "Fold") -> None:
        async for group in paced(other._groups.values()):
            self.add(group.writer, group.ts, group.line, group.count, group.query)

    def events(self) -> list[Log]:
        """Oldest first."""
        return [
            Log(
                group.ts,
                message=group.line.text,
                level=group.line.level,
                count=min(group.count, _MAX_COUNT),
                query=group.query,
                **group.writer._asdict(),
            )
            for group in sorted(self._groups.values(), key=lambda group: group.ts)
        ]


async def paced(items: Iterable[_Item], turn: asyncio.Lock | None = None) -> AsyncIterator[_Item]:
    """The items, with a pause after every millisecond of work on them.

    Alerts need the same event loop and the same interpreter lock. A thread would hold that lock
    for longer than this. Tasks that share a `turn` work in rotation, each after a pause.
    """
    turn, pause_at = turn or asyncio.Lock(), time.monotonic() + _WORK_S
    for item in items:
        yield item
        if time.monotonic() > pause_at:
            async with turn:
                await asyncio.sleep(_PAUSE_S)
            pause_at = time.monotonic() + _WORK_S
