"""More calls take more resources, and that is no fault."""

import math

import numpy as np

from blamerank.scoring.compiled import Floats
from blamerank.scoring.detect.shifts import Detected
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.ranker import Series
from blamerank.scoring.signals import RATE, ROLE, SATURATED

_TINY = 1e-12


def explained_by_traffic(series: Series, found: Detected, size: int, p: Parameters) -> Floats:
    """Per series, from 0 to 1: the share of a resource's shift that its service's calls match.

    Both are compared as logarithms of their growth, across the resource's own onset.
    """
    shares, rate_of = np.zeros(len(series.kind)), np.full(size, -1)
    rates = np.flatnonzero((series.kind == RATE) & (series.edge < 0))
    rate_of[series.service[rates]] = rates
    moved = (found.strength > p.detection.least) & (ROLE[series.kind] == SATURATED)
    moved &= (rate_of[series.service] >= 0) & (found.before > 0.0) & (found.after > found.before)
    for i in np.flatnonzero(moved).tolist():
        rate = rate_of[series.service[i]]
        window = slice(series.starts[rate], series.starts[rate + 1])
        first, last = np.searchsorted(series.times[window], (found.onset[i], found.end[i])).tolist()
        calls = series.values[window].tolist()
        before, after = (
            calls[max(first - int(p.detection.local), 0) : first],
            calls[first : last + 1],
        )
        if before and sum(after) > 0.0:
            growth = sum(after) / len(after) / max(sum(before) / len(before), _TINY)
            shares[i] = math.log(max(growth, 1.0)) / max(
                math.log(found.after[i] / found.before[i]), _TINY
            )
    return np.minimum(shares, 1.0)
