"""The latest stretch in which a series exceeds a level more often than its baseline does.

A step exceeds it always, and a fault that comes and goes does so some of the time. Both are judged
by a likelihood ratio for a change in that frequency, as in Kulldorff's scan statistic (1997).
"""

import math
from typing import NamedTuple

from blamerank.scoring.compiled import Floats, jitable
from blamerank.scoring.detect.baseline import centre_before, least_baseline, spread_over
from blamerank.scoring.detect.quantile import quantile
from blamerank.scoring.parameters.metrics import Detection


class Rise(NamedTuple):
    """From sample `first` to `last`, a series stands at `level`, `size` spreads over `centre`."""

    size: float
    surprise: float  # in nats
    centre: float
    level: float
    first: int
    last: int
    pause_s: float  # the longest calm within it


NO_RISE = Rise(0.0, 0.0, 0.0, 0.0, 0, 0, 0.0)


@jitable
def log_likelihood_ratio(hits: float, samples: float, usual: float) -> float:
    """In nats: `hits` of `samples`, at their own frequency against the `usual` one. 0 if fewer."""
    share = hits / samples
    if share <= usual:
        return 0.0
    misses = (samples - hits) * math.log((1.0 - share) / (1.0 - usual)) if hits < samples else 0.0
    return hits * math.log(share / usual) + misses


@jitable
def burst_above(
    levels: Floats, times: Floats, bar: float, floor: float, p: Detection, scratch: Floats
) -> Rise:
    """The latest burst of samples above `bar`. `scratch` is twice as long as `levels`."""
    first, last = _extent(levels, times, bar, p)
    if first == 0:
        return NO_RISE
    hits, pause_s, previous = 0, 0.0, first
    above = scratch[len(levels) :]
    for at in range(first, last + 1):
        if levels[at] > bar:
            above[hits] = levels[at]
            pause_s = max(pause_s, times[at - 1] - times[previous])
            hits, previous = hits + 1, at
    level, span = quantile(above[:hits], 0.5, scratch), last + 1 - first

    # The bar lies half-way up, so a ramp starts earlier: where it left the noise.
    centre = centre_before(levels, first, p, scratch)
    were_incidents = _visits(levels[:first], bar, math.inf, p)[0] <= p.episodes
    ceiling = bar if were_incidents else math.inf
    spread = spread_over(levels[:first], span, ceiling, floor, p, scratch)
    while first > least_baseline(len(levels), p) and levels[first - 1] > centre + p.slack * spread:
        first -= 1
    if level <= centre + p.slack * spread:
        return NO_RISE
    baseline = levels[:first]
    usual = _frequency(
        baseline, bar, (level - centre) / (max(_peak(baseline) - centre, 0.0) + floor), p
    )
    # Neighbouring samples are not independent, and one alone may be a glitch.
    independent = (
        max(hits / _visits(baseline, centre + p.slack * spread, ceiling, p)[1], 1.0) - p.glitch
    )
    surprise = log_likelihood_ratio(hits, span, usual) * independent / hits
    if (
        _visits(baseline, centre + 2.0 * p.slack * spread, ceiling, p)[0] > p.episodes
    ):  # it is spiky
        surprise *= p.unknown
    return Rise((level - centre) / spread, surprise, centre, level, first, last, pause_s)


@jitable
def _extent(levels: Floats, times: Floats, bar: float, p: Detection) -> tuple[int, int]:
    """The burst's first and last sample; (0, 0) if there is none.

    From the last sample above the bar, it reaches back over short pauses to the likeliest start.
    """
    earlier = last = 0
    for at in range(len(levels)):
        if levels[at] > bar:
            earlier, last = earlier + 1, at
    first, best, hits, later = 0, 0.0, 0, last
    for at in range(last, least_baseline(len(levels), p) - 1, -1):
        if levels[at] <= bar:
            continue
        if later - at > 2 and times[later - 1] - times[at] > p.pause_s:
            break
        hits, later = hits + 1, at
        usual = (earlier - hits + 1.0) / (at + 2.0)
        ratio = log_likelihood_ratio(hits, last + 1 - at, usual)
        if ratio > best:
            first, best = at, ratio
    return first, last


@jitable
def _peak(baseline: Floats) -> float:
    peak = -math.inf
    for value in baseline:
        peak = max(peak, value)
    return peak


@jitable
def _visits(baseline: Floats, bar: float, ceiling: float, p: Detection) -> tuple[int, float]:
    """How many samples of the baseline lie between `bar` and `ceiling`, and how many at a time.

    A few visits were earlier incidents, and count as one sample each. More are the series' habit.
    And if they are most of the baseline, the series has only come back to normal.
    """
    hits = visits = 0
    inside = False
    for level in baseline:
        was_inside, inside = inside, bar < level <= ceiling
        hits, visits = hits + inside, visits + (inside and not was_inside)
    if visits <= p.episodes and 2 * hits < len(baseline):
        return visits, 1.0
    return hits, hits / visits


@jitable
def _frequency(baseline: Floats, bar: float, over_peak: float, p: Detection) -> float:
    """How often the series usually exceeds the bar, by Laplace's rule.

    Beyond the baseline's peak, the tail is extended to the burst, `over_peak` times as high.
    """
    hits = _visits(baseline, bar, math.inf, p)[0]
    seen = (hits + 1.0) / (len(baseline) + 2.0)
    return seen / math.pow(min(max(over_peak, 1.0), 1e9), p.tail_index)
