"""How each series moved, as one strength that is comparable across all KPIs."""

import math
from typing import Any, NamedTuple

import numpy as np

from blamerank.scoring.compiled import Floats, jitable, kernel
from blamerank.scoring.detect.alert_time import AlertTime, nearness, persistence
from blamerank.scoring.detect.baseline import has_spiked, jitter, repeats_of
from blamerank.scoring.detect.burst import NO_RISE, Rise, burst_above
from blamerank.scoring.detect.scales import fill_levels, from_level, to_level, zero_of
from blamerank.scoring.detect.step import pulse_bar, step_bar
from blamerank.scoring.detect.trend import steady_growth
from blamerank.scoring.parameters.metrics import Detection, Parameters
from blamerank.scoring.ranker import Series
from blamerank.scoring.signals import DIRECTION, UP


class Detected(NamedTuple):
    """Per series. Times are relative to now. `before` to `gradual` mean nothing if it is calm."""

    strength: Floats  # if it is believed; 0 if it is calm
    before: Floats  # in the KPI's unit
    after: Floats
    onset: Floats  # the first sample that left the noise
    end: Floats  # the last sample of the shift
    pause_s: Floats  # the longest calm within it
    lasting: Floats  # from 0 to 1: less if it was over before the alert
    unusual: Floats  # from 0 to 1: the share of it beyond what is usual at this hour
    recurring: Floats  # 1 if it is usual at this hour
    gradual: Floats  # 1 for steady growth
    mean: Floats  # of the whole window
    noise: Floats  # on its scale, the floor included
    surprise: Floats  # in nats
    spiked: Floats  # 1 if the older half of its window holds a spike


_STEP, _PULSES, _TREND = range(3)


def detect(series: Series, alert: AlertTime, p: Parameters) -> tuple[Detected, Floats]:
    """Each series' shift, and all the values on their scales."""
    found = Detected(*np.zeros((len(Detected._fields), len(series.kind))))
    levels = np.empty(len(series.values))
    longest = int((series.starts[1:] - series.starts[:-1]).max(initial=0))
    buffers = np.empty((2, 2 * longest + 1))
    detect_shifts(series, alert, p.detection, p.floors, p.zeros, found, levels, buffers)
    return found, levels


@jitable
def belief(surprise: Any, p: Detection) -> Any:
    """From 0 to 1: how far a shift with this surprise, in nats, is more than noise."""
    return 1.0 - 1.0 / (1.0 + (surprise / p.doubt) ** p.decisiveness)


@jitable
def strength_of(rise: Rise, floor: float, p: Detection) -> float:
    """The evidence from a rise, if it is believed. It grows with the root of the size."""
    if not rise.size > p.slack:
        return 0.0
    # Far beyond the noise, what matters is how much it moved, and no longer how calm it was.
    floors_per_spread = (rise.level - rise.centre) / floor / rise.size
    size = p.slack + (rise.size - p.slack) * math.pow(floors_per_spread, p.magnitude)
    size = min(size, math.sqrt(size * p.largest))
    return 2.0 * (math.sqrt(size / p.slack) - 1.0)


@kernel
def detect_shifts(
    series: Series,
    alert: AlertTime,
    p: Detection,
    floors: Floats,
    zeros: Floats,
    found: Detected,
    all_levels: Floats,
    buffers: Floats,
) -> None:
    """Fill `found` and `all_levels`. `buffers` are two rows of twice the longest series."""
    scratch, flipped = buffers[0], buffers[1]
    for i in range(len(series.kind)):
        start, end, kind = series.starts[i], series.starts[i + 1], series.kind[i]
        times, levels, count = series.times[start:end], all_levels[start:end], max(end - start, 1)
        total = size = 0.0
        for at in range(start, end):
            total, size = total + series.values[at], size + abs(series.values[at])
        # Around zero a logarithm makes much of little, so one that changes sign is nearly linear.
        own_zero = p.own_zero if abs(total) >= (1.0 - p.own_zero) * size else 1.0 / p.own_zero**0.5
        zero, floor = zero_of(kind, zeros[kind], size / count, own_zero), floors[kind]
        fill_levels(series.values[start:end], kind, zero, levels)
        repeats = repeats_of(levels)
        movement = jitter(levels) * repeats
        noise = math.hypot(movement, floor)
        found.mean[i], found.noise[i], found.unusual[i] = total / count, noise, 1.0
        if movement == 0.0:
            continue
        found.spiked[i] = has_spiked(levels[: count // 2], noise, p)

        # Every detector tries each way that the series can go wrong, and the best story wins.
        best, best_side, best_merit = NO_RISE, 1.0, 0.0
        for side in (1.0, -1.0):
            if DIRECTION[kind] * side < 0.0:
                continue
            signed = levels
            if side < 0.0:
                signed = flipped[:count]
                for at in range(count):
                    signed[at] = -levels[at]
            for detector in range(_TREND + (DIRECTION[kind] == UP)):
                rise = _rise(detector, signed, times, alert, noise, floor, p, scratch)
                if rise.size == 0.0:
                    continue
                # A fault that has paused before may only be pausing again.
                lasting = persistence(times[rise.last] + rise.pause_s, alert)
                strength = strength_of(rise, floor, p)
                dated = (rise.first + rise.last) // 2 if detector == _TREND else rise.first
                merit = strength * lasting * belief(rise.surprise, p)
                merit *= nearness(times[dated], alert)
                if merit > best_merit:
                    best, best_side, best_merit = rise, side, merit
                    found.strength[i], found.lasting[i] = strength, lasting
                    found.gradual[i] = detector == _TREND
        if best_merit == 0.0:
            continue

        found.before[i] = from_level(best_side * best.centre, kind, zero)
        found.after[i] = from_level(best_side * best.level, kind, zero)
        found.onset[i], found.end[i] = times[best.first], times[best.last]
        found.pause_s[i], found.surprise[i] = best.pause_s, best.surprise / repeats
        usual = series.usual_high[i] if best_side > 0.0 else series.usual_low[i]
        if not math.isnan(usual) and p.recurring < 1.0:
            unusual = _share_beyond(best, best_side * to_level(usual, kind, zero))
            found.unusual[i] = max(unusual, p.recurring)
            found.recurring[i] = unusual * best.size <= p.slack


@jitable
def _rise(
    detector: int,
    levels: Floats,
    times: Floats,
    alert: AlertTime,
    noise: float,
    floor: float,
    p: Detection,
    scratch: Floats,
) -> Rise:
    if detector == _TREND:
        return steady_growth(levels, noise, p, scratch)
    if detector == _STEP:
        bar = step_bar(levels, times, alert, noise, p, scratch)
    else:
        bar = pulse_bar(levels, times, alert, noise, p, scratch)
    return burst_above(levels, times, bar, floor, p, scratch) if bar < math.inf else NO_RISE


@jitable
def _share_beyond(rise: Rise, usual: float) -> float:
    """The share of a rise above the `usual` level at this hour; all of it if that is most of it."""
    share = (rise.level - usual) / (rise.level - rise.centre)
    return 1.0 if share >= 0.5 else max(share, 0.0)
