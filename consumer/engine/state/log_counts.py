"""How many lines each template had over time, in arrays, so that one lookup serves all of them."""

import zlib

import msgspec
import numpy as np

from blamerank.scoring.compiled import Floats

FINE_S, FINE_BINS = 30, 150  # 75 minutes: past the onset of an alert whose rule waited an hour
COARSE_S, COARSE_BINS = 1800, 52  # 26 hours: a daily job's errors are not new the next day
KEPT_S = float(COARSE_S * COARSE_BINS)


class SavedBins(msgspec.Struct):
    newest: list[int]
    totals: bytes  # zlib of the array [rows, bins], little-endian


class Bins:
    """Each row's latest bins of one width. Bin `n` starts at `n * width_s`.

    Each row has its own newest bin, so one writer's wrong clock cannot age the other rows.
    `totals[row, age]` is the lines in that bin and in the `age` bins before it.
    """

    def __init__(self, width_s: int, bins: int, dtype: str) -> None:
        self.width_s, self.bins = width_s, bins
        self.newest = np.zeros(0, np.int64)
        self.totals = np.zeros((0, bins), dtype)

    def add(self, row: int, ts: float, count: float) -> None:
        number, totals = int(ts // self.width_s), self.totals[row]
        age = self.newest.item(row) - number
        if age < 0:
            shift = min(-age, self.bins)
            totals[shift:] = totals[: self.bins - shift]
            totals[:shift] = 0
            self.newest[row], age = number, 0
        totals[age:] += count

    def since(self, ts: float, rows: int) -> Floats:
        """Per row, the lines that it still has from the bin that holds `ts` onwards."""
        age = self.newest[:rows] - int(ts // self.width_s)
        totals = self.totals[np.arange(rows), age.clip(0, self.bins - 1)]
        return np.where(age < 0, 0.0, totals.astype(np.float64))

    def save(self, rows: int) -> SavedBins:
        return SavedBins(
            self.newest[:rows].tolist(), zlib.compress(self.totals[:rows].tobytes(), 1)
        )

    def restore(self, saved: SavedBins) -> None:
        rows = len(saved.newest)
        stored = np.frombuffer(zlib.decompress(saved.totals), self.totals.dtype)
        self.newest[:rows], self.totals[:rows] = saved.newest, stored.reshape(rows, self.bins)


class LogCounts:
    def __init__(self) -> None:
        # A day of a flood is more lines than a float32 can count.
        self.fine, self.coarse = Bins(FINE_S, FINE_BINS, "<f4"), Bins(COARSE_S, COARSE_BINS, "<f8")

    def grow(self, rows: int) -> None:
        for bins in (self.fine, self.coarse):
            bins.newest = np.pad(bins.newest, (0, rows))
            bins.totals = np.pad(bins.totals, ((0, rows), (0, 0)))

    def add(self, row: int, ts: float, count: float) -> None:
        self.fine.add(row, ts, count)
        self.coarse.add(row, ts, count)

    def move(self, source: int, target: int) -> None:
        """Put one row in another's place, and leave it empty."""
        for bins in (self.fine, self.coarse):
            bins.newest[target], bins.totals[target] = bins.newest[source], bins.totals[source]
            bins.newest[source], bins.totals[source] = 0, 0

    def since(self, ts: float, rows: int) -> Floats:
        """Per row, the lines from `ts` onwards, rounded down to the finest bin that it has."""
        in_reach = self.fine.newest[:rows] - int(ts // FINE_S) < FINE_BINS
        return np.where(in_reach, self.fine.since(ts, rows), self.coarse.since(ts, rows))

    def series(self, row: int) -> tuple[Floats, Floats]:
        """One row's fine bins, oldest first: when each starts, and its count."""
        numbers = self.fine.newest[row] - np.arange(FINE_BINS)
        counts = np.diff(self.fine.totals[row].astype(np.float64), prepend=0.0)
        return numbers[::-1] * float(FINE_S), counts[::-1]
