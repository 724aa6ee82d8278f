"""Earlier faults, which are cut out of the series: they are neither evidence nor normal.

An *excursion* is a stretch in which one series stands far from its calm level. It was an incident
if several series of requests had one at that time. Those that recovered before the present harm
began are history, unless the same series keep pulsing together, as in a fault that comes and goes.
"""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints, kernel
from blamerank.scoring.detect.alert_time import AlertTime
from blamerank.scoring.detect.quantile import quantile
from blamerank.scoring.parameters.metrics import Detection
from blamerank.scoring.ranker import Series
from blamerank.scoring.signals import DIRECTION, FAILING, LAG, RATE, ROLE, UNAVAILABLE

_LEAST_SAMPLES = 2  # of an excursion: one alone may be a glitch
_MAX_EXCURSIONS = 20_000


class Present(NamedTuple):
    series: Series  # without the samples of earlier faults
    began: float  # when the present harm did, relative to now
    was_cut: Flags  # per series


@kernel
def find_excursions(
    series: Series, levels: Floats, noise: Floats, p: Detection, scratch: Floats, found: Ints
) -> int:
    """Fill `found` with each excursion's series, first sample and last sample. Returns how many."""
    count = 0
    for i in range(len(series.kind)):
        start, end, way = series.starts[i], series.starts[i + 1], DIRECTION[series.kind[i]]
        low, high = np.inf, -np.inf
        for at in range(start, end):
            low, high = min(low, levels[at]), max(high, levels[at])
        if high - low <= p.far * noise[i]:
            continue
        # Faults may fill most of a window, so the calm level is the better quartile.
        calm = quantile(levels[start:end], 0.5 - 0.25 * way, scratch)
        first, far = start, 0
        for at in range(start, end + 1):
            off = (levels[at] - calm) / noise[i] if at < end else 0.0
            off = off * way if way else abs(off)
            if off > p.slack:
                far += off > p.far
                continue
            if far >= _LEAST_SAMPLES and count < len(found):
                found[count, 0], found[count, 1], found[count, 2] = i, first, at - 1
                count += 1
            first, far = at + 1, 0
    return count


def present_of(
    series: Series, levels: Floats, noise: Floats, alert: AlertTime, p: Detection
) -> Present | None:
    """None if the windows hold no earlier fault. `levels` and `noise` are those of `detect`."""
    table = np.empty((_MAX_EXCURSIONS, 3), np.int64)
    scratch = np.empty(int(np.diff(series.starts).max(initial=0)))
    of, first, last = table[: find_excursions(series, levels, noise, p, scratch, table)].T
    start, end, kind = series.times[first], series.times[last], series.kind[of]
    span_s = alert.skew_s + alert.step_s
    recovered = (last < series.starts[of + 1] - 1) & (end < alert.began - span_s)
    harm = (ROLE[kind] <= FAILING) | (ROLE[kind] == UNAVAILABLE) | (kind == LAG)
    if np.count_nonzero(harm & recovered) < p.shared:
        return None

    # How many series were harmed in the middle of each excursion.
    middle = (start + end) / 2.0
    harmed = np.sort(start[harm]).searchsorted(middle, "right")
    harmed -= np.sort(end[harm]).searchsorted(middle)
    lasting = np.sort(start[harm & ~recovered]).searchsorted(middle, "right")
    was_incident = recovered & (harmed - lasting >= p.shared) & (end - start >= alert.skew_s)
    present = harm & ~recovered
    if not present.any():  # all harm is over, so the last that there was stands for the present
        present = harm & (end >= end[harm].max() - span_s)
    began = float(np.quantile(start[present], 0.75, method="higher"))
    past = was_incident & (end <= began + alert.step_s)

    # The same series as in the last pulse, and hardly any others, make it the same fault.
    now, then = np.zeros((2, len(series.kind)), np.bool_)
    now[of[(start >= began - span_s) & (kind != RATE)]] = True
    then[of[past & (end >= began - p.pause_s - alert.step_s) & (kind != RATE)]] = True
    if np.count_nonzero(now & then) >= p.alike * np.count_nonzero(now | then):
        past &= ~now[of]
    if not past.any():
        return None
    was_cut = np.zeros(len(series.kind), np.bool_)
    was_cut[of[past]] = True
    return Present(_without(series, first[past], last[past]), began, was_cut)


def _without(series: Series, first: Ints, last: Ints) -> Series:
    marks = np.zeros(len(series.times) + 1, np.int8)
    marks[first], marks[last + 1] = 1, -1
    kept = np.flatnonzero(marks.cumsum(dtype=np.int8)[:-1] == 0)
    return series._replace(
        starts=kept.searchsorted(series.starts),
        times=series.times[kept],
        values=series.values[kept],
    )
