"""Earlier faults, which are cut out of the series: they are neither evidence nor normal.

An *excursion* is a stretch in which one series stands far from its calm level. It was an incident
if several series of requests had one at that time. Those that recovered before the present harm
began are history, unless the same series keep pulsing together, as in a fault that comes and goes.
"""

import math
from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints, kernel
from blamerank.scoring.detect.alert_time import AlertTime
from blamerank.scoring.detect.quantile import quantile
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.ranker import Series
from blamerank.scoring.signals import DIRECTION, FAILING, LAG, RATE, ROLE, UNAVAILABLE

_LEAST_SAMPLES = 2  # of an excursion: one alone may be a glitch
_LEAST_CALM = 3  # samples after one, for a recovery: fewer may be a pause, however long a step is
_MAX_EXCURSIONS = 20_000


class Present(NamedTuple):
    series: Series  # without the samples of earlier faults
    began: float  # when the present harm did, relative to now
    was_cut: Flags  # per series


class Excursions(NamedTuple):
    """One item each."""

    of: Ints  # its series
    first: Ints  # samples
    last: Ints
    start: Floats  # their times
    end: Floats
    recovered: Flags  # well before the alert began

    def count_during(self, which: Flags, others: "Excursions") -> Ints:
        """How many of `which` went on in the middle of each of the `others`."""
        middle = (others.start + others.end) / 2.0
        begun = np.sort(self.start[which]).searchsorted(middle, "right")
        return begun - np.sort(self.end[which]).searchsorted(middle)


@kernel
def find_excursions(
    series: Series,
    levels: Floats,
    noise: Floats,
    floors: Floats,
    bar: float,
    least: int,
    slack: float,
    scratch: Floats,
    found: Ints,
) -> int:
    """Fill `found` with each excursion's series, first sample and last sample. Returns how many.

    One lasts while its series is `slack` spreads off, and has `least` samples beyond `bar`.
    """
    count, moves = 0, scratch[len(scratch) // 2 :]
    for i in range(len(series.kind)):
        start, end, way = series.starts[i], series.starts[i + 1], DIRECTION[series.kind[i]]
        low, high = np.inf, -np.inf
        for at in range(start, end):
            low, high = min(low, levels[at]), max(high, levels[at])
        if high - low <= bar * noise[i]:
            continue
        # Faults may fill most of a window, so the calm level is the better quartile.
        calm = quantile(levels[start:end], 0.5 - 0.25 * way, scratch)
        # Their rises and falls swell the noise too, so it is taken from the smaller moves.
        for at in range(start + 1, end):
            moves[at - start - 1] = abs(levels[at] - levels[at - 1])
        usual = quantile(moves[: end - start - 1], 0.5, scratch)
        spread = math.hypot(usual, floors[series.kind[i]])
        first, far = start, 0
        for at in range(start, end + 1):
            off = (levels[at] - calm) / spread if at < end else 0.0
            off = off * way if way else abs(off)
            if off > slack:
                far += off > bar
                continue
            if far >= least and count < len(found):
                found[count, 0], found[count, 1], found[count, 2] = i, first, at - 1
                count += 1
            first, far = at + 1, 0
    return count


def present_of(
    series: Series, levels: Floats, noise: Floats, alert: AlertTime, parameters: Parameters
) -> Present | None:
    """None if the windows hold no earlier fault. `levels` and `noise` are those of `detect`."""
    p, span_s = parameters.detection, alert.skew_s + alert.step_s

    def excursions(bar: float, least: int) -> Excursions:
        table = np.empty((_MAX_EXCURSIONS, 3), np.int64)
        scratch = np.empty(2 * int(np.diff(series.starts).max(initial=0)))
        given = series, levels, noise, parameters.floors, bar, least, p.slack, scratch, table
        of, first, last = table[: find_excursions(*given)].T
        end = series.times[last]
        calm_samples = series.starts[of + 1] - 1 - last
        recovered = (calm_samples >= _LEAST_CALM) & (end < alert.began - span_s)
        return Excursions(of, first, last, series.times[first], end, recovered)

    of, _, _, start, end, recovered = far = excursions(p.far, _LEAST_SAMPLES)
    kind = series.kind[of]
    harm = (ROLE[kind] <= FAILING) | (ROLE[kind] == UNAVAILABLE) | (kind == LAG)
    if np.count_nonzero(harm & recovered) < p.shared:
        return None
    was_incident = recovered & (end - start >= alert.skew_s)
    was_incident &= far.count_during(harm & recovered, far) >= p.shared
    present = harm & ~recovered
    if not present.any():  # all harm is over, so the last that there was stands for the present
        present = harm & (end >= end[harm].max() - span_s)
    began = float(np.quantile(start[present], 0.75, method="higher"))
    past = was_incident & (end <= began + alert.step_s)

    # The same series as in the last pulse, and hardly any others, make it the same fault.
    now, then = np.zeros((2, len(series.kind)), np.bool_)
    now[of[(start >= began - span_s) & (kind != RATE)]] = True
    then[of[past & (end >= began - p.pause_s - alert.step_s) & (kind != RATE)]] = True
    is_alike = bool(np.count_nonzero(now & then) >= p.alike * np.count_nonzero(now | then))
    # The same callers fail whatever is wrong below them, so what is down must match as well.
    is_alike = is_alike and not ((now != then) & (ROLE[series.kind] == UNAVAILABLE)).any()
    past &= ~(now[of] & is_alike)
    if not past.any():
        return None

    # The small and brief moves that came with those faults go with them.
    near = excursions(p.slack, 1)
    gone = near.recovered & (near.end <= began + alert.step_s) & ~(now[near.of] & is_alike)
    gone &= far.count_during(past & harm, near) >= p.shared
    was_cut = np.zeros(len(series.kind), np.bool_)
    was_cut[of[past]] = True
    first, last = (np.append(a[past], b[gone]) for a, b in zip(far[1:3], near[1:3], strict=True))
    return Present(_without(series, first, last), began, was_cut)


def _without(series: Series, first: Ints, last: Ints) -> Series:
    """Two of these stretches are either the same or apart."""
    marks = np.zeros(len(series.times) + 1, np.int8)
    marks[first], marks[last + 1] = 1, -1
    kept = np.flatnonzero(marks.cumsum(dtype=np.int8)[:-1] == 0)
    return series._replace(
        starts=kept.searchsorted(series.starts),
        times=series.times[kept],
        values=series.values[kept],
    )
