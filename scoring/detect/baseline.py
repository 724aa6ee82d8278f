"""What is normal for a series: its level, its noise, and how far it usually moves."""

import math

from blamerank.scoring.compiled import Floats, jitable
from blamerank.scoring.detect.quantile import quantile
from blamerank.scoring.parameters.metrics import Detection

# The mean distance between two draws of Gaussian noise, in standard deviations.
_MEAN_DISTANCE = 2.0 / math.sqrt(math.pi)
_LEAST_RUNS = 6


@jitable
def least_baseline(count: int, p: Detection) -> int:
    """How many of a window's first samples can be no part of a shift. Two give a first spread."""
    return max(int(p.least_baseline * min(count, 2.0 * p.local)), 2)


@jitable
def jitter(levels: Floats) -> float:
    """The noise, from successive differences, which a change of level barely touches."""
    total = 0.0
    for at in range(1, len(levels)):
        total += abs(levels[at] - levels[at - 1])
    return total / max(len(levels) - 1, 1) / _MEAN_DISTANCE


@jitable
def repeats_of(levels: Floats) -> int:
    """How many samples make one observation: more than 1 if it is read faster than it is measured.

    That is its shortest run of equal values, if it has enough runs to show a habit.
    """
    shortest, runs, began = len(levels), 0, 0
    for at in range(1, len(levels)):
        if levels[at] != levels[at - 1]:
            if runs:  # the window cuts the first one short
                shortest = min(shortest, at - began)
            if shortest == 1:
                return 1
            runs, began = runs + 1, at
    return shortest if runs >= _LEAST_RUNS and 2 * runs * shortest > len(levels) else 1


@jitable
def has_spiked(baseline: Floats, noise: float, p: Detection) -> bool:
    """Whether it ever jumped by twice what the `noise` allows between two samples."""
    most = 0.0
    for at in range(1, len(baseline)):
        most = max(most, abs(baseline[at] - baseline[at - 1]))
    return most > 2.0 * p.slack * math.sqrt(2.0) * noise


@jitable
def centre_before(levels: Floats, end: int, p: Detection, scratch: Floats) -> float:
    """The level just before sample `end`. An older change of level has become normal."""
    return quantile(levels[max(end - int(p.local), 0) : end], 0.5, scratch)


@jitable
def spread_over(
    baseline: Floats, lag: int, ceiling: float, floor: float, p: Detection, scratch: Floats
) -> float:
    """How far the baseline usually moves in `lag` samples; never less than `floor`.

    For white noise that is about its standard deviation. A series that drifts or wanders moves
    further in a longer time, so a long shift of it is no more surprising than a short one.
    Samples above `ceiling` are left out. `scratch` is twice as long as the baseline.
    """
    count = len(baseline)
    lag = max(min(lag, int(p.least_baseline * count)), 1)
    moves, kept = scratch[count:], 0
    for at in range(count - lag):
        if max(baseline[at], baseline[at + lag]) <= ceiling:
            moves[kept] = abs(baseline[at + lag] - baseline[at])
            kept += 1
    usual = quantile(moves[:kept], p.usual_move, scratch) / math.sqrt(2.0) if kept else 0.0
    return math.hypot(usual, floor) * (1.0 + 1.0 / count)
