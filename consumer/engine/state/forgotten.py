"""What is left of the log templates that had to make room: enough that none comes back as new."""

import zlib

import msgspec

from blamerank.consumer.engine.state.log_counts import FINE_S, KEPT_S, LogCounts

MAX_FORGOTTEN = 20_000
_LEAST_LINES = 3  # fewer are no evidence, even if they are new
_KEY_CHARS = 60  # of a shape; an example's middle is cut, and its end may vary


class Remnant(msgspec.Struct, array_like=True, gc=False):
    first_seen: float
    start: float  # it had `lines` lines from here to `end`
    end: float
    lines: float


class Forgotten(msgspec.Struct):
    remnants: dict[int, Remnant] = {}  # oldest first

    def keep(self, key: int, first_seen: float, counts: LogCounts, row: int) -> None:
        starts, lines = counts.series(row)
        if (total := float(lines.sum())) >= _LEAST_LINES:
            start, end = starts[lines > 0][[0, -1]].tolist()
            self.remnants.pop(key, None)
            self.remnants[key] = Remnant(first_seen, start, end, total)
            if len(self.remnants) > MAX_FORGOTTEN:
                del self.remnants[next(iter(self.remnants))]

    def restore(self, key: int, counts: LogCounts, row: int) -> float | None:
        """Count a returning template's lines again, spread evenly. Gives its first line's time."""
        if (remnant := self.remnants.pop(key, None)) is None:
            return None
        bins = range(int(remnant.start), int(remnant.end) + 1, FINE_S)
        for start in bins:
            counts.add(row, start, remnant.lines / len(bins))
        return remnant.first_seen

    def evict(self, now: float) -> None:
        self.remnants = {key: it for key, it in self.remnants.items() if it.end >= now - KEPT_S}


def key_of(service: str, level: str, shape: str) -> int:
    return zlib.crc32(f"{service}\0{level}\0{shape[:_KEY_CHARS]}".encode())
