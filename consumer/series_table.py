"""Many series on one coarse time grid, small enough to be stored with every incident."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blamerank.consumer.incident_view import SeriesTable
from blamerank.scoring.compiled import Floats

# Values are stored as 16-bit floats, which keep three digits. Scaled so that a series' largest
# value is this, they keep them down to a hundred-millionth of it.
_LARGEST = 32768.0


class Series(NamedTuple):
    """`caller` is set if it was measured on an edge, and `instance` if on one instance alone."""

    service: str
    caller: str
    instance: str
    kpi: str
    unit: str


def pack(series: Sequence[Series], start: float, step_s: float, values: Floats) -> SeriesTable:
    """`values` is [series, step], with NaN where a step has no sample."""
    peaks = np.nan_to_num(np.abs(values)).max(axis=1, initial=0.0)
    peaks = [float(f"{peak:.3g}") or 1.0 for peak in peaks.tolist()]
    scaled = values / np.array(peaks).reshape(-1, 1) * _LARGEST
    return SeriesTable(
        start=start,
        step_s=step_s,
        series=[list(each) for each in series],
        peaks=peaks,
        values=base64.b64encode(scaled.astype("<f2").tobytes()).decode(),
        filled=int(np.count_nonzero(~np.isnan(values))),
    )


def unpack(table: SeriesTable | None) -> tuple[Floats, dict[Series, Floats]]:
    """The time at which each step begins, and each series' values."""
    if not (table and table["series"]):
        return np.empty(0), {}
    scaled = np.frombuffer(base64.b64decode(table["values"]), "<f2").astype(np.float64)
    rows = scaled.reshape(len(table["series"]), -1) / _LARGEST * np.c_[table["peaks"]]
    times = table["start"] + table["step_s"] * np.arange(rows.shape[1], dtype=np.float64)
    return times, dict(zip(map(Series._make, table["series"]), rows, strict=True))
