"""The values of every pod's series, in one array: 260 bytes a series."""

import zlib
from collections.abc import Iterable, MutableSequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

SLOTS = 64  # samples of one series; which slot holds which time is its service's choice
NO_SAMPLE = SLOTS  # a slot that is always empty, to pad a selection with
WIDTH = SLOTS + 1
_GROWTH_ROWS = 1024


class PodTable:
    """`cells` is `values` laid flat: it reads and writes single numbers faster than NumPy does."""

    def __init__(self, packed: bytes = b"") -> None:
        stored = np.frombuffer(zlib.decompress(packed) if packed else b"", "<f4")
        self.values = stored.astype(np.float32).reshape(-1, WIDTH)  # NaN where there is no sample
        self.cells = _flat(self.values)
        self.places = np.zeros(len(self.values), np.int64)  # of its KPI among those of its service
        self._free = list(range(len(self.values)))

    def __len__(self) -> int:
        return len(self.values) - len(self._free)

    def pack(self) -> bytes:
        return zlib.compress(self.values.astype("<f4").tobytes(), 1) if len(self) else b""

    def reclaim(self, used: Iterable[tuple[int, int]]) -> None:
        """After a restore, take back the rows in use: each as (row, its KPI's place)."""
        taken = set()
        for row, place in used:
            self.places[row] = place
            taken.add(row)
        self._free = [row for row in self._free if row not in taken]

    def allocate(self, place: int) -> int:
        if not self._free:
            size = len(self.values)
            more = ((0, max(_GROWTH_ROWS, size // 4)), (0, 0))
            self.values = np.pad(self.values, more, constant_values=np.nan)
            self.cells, self.places = _flat(self.values), np.pad(self.places, more[0])
            self._free = list(range(len(self.values) - 1, size - 1, -1))
        row = self._free.pop()
        self.places[row] = place
        return row

    def release(self, rows: Iterable[int]) -> None:
        for row in rows:
            self.values[row] = np.nan
            self._free.append(row)


def _flat(values: NDArray[np.float32]) -> MutableSequence[float]:
    return cast("MutableSequence[float]", values.reshape(-1).data)
