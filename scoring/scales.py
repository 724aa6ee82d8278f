"""The scales on which series of every kind and unit become comparable."""

import math

import numpy as np

from scoring.compiled import LARGEST, Floats, kernel
from scoring.kpis import ERRORS, GENERIC, MEMORY, RESTARTS, THROTTLING
from scoring.scene import Series

# By kind: rate, errors, latency, CPU, throttling, memory, restarts, lag, generic.
# Added before the logarithm or root: the size below which a value is as good as zero.
OFFSET = (0.2, 0.0005, 0.001, 0.003, 0.005, 1e7, 0.0, 5.0, 0.0)
# The least spread on that scale. A flat baseline is then neither dropped nor infinite.
FLOOR = (0.1, 0.01, 0.07, 0.09, 0.03, 0.03, 0.05, 0.15, 0.09)


@kernel
def offset_of(kind: int, values: Floats) -> float:
    """A generic series has no known unit, so its zero is set by its own size.

    So is that of memory when it is small, as it may then not be in bytes.
    """
    if kind not in (GENERIC, MEMORY):
        return OFFSET[kind]
    total = 0.0
    for value in values:
        if np.isfinite(value):
            total += min(abs(value), LARGEST)
    size = max(total / max(len(values), 1), 1e-12)
    return 0.05 * size if kind == GENERIC else min(OFFSET[kind], 0.5 * size)


@kernel
def to_level(value: float, kind: int, offset: float) -> float:
    if kind == RESTARTS:  # a count: each restart matters as much as the last
        return min(max(value, 0.0), LARGEST)
    if kind in (ERRORS, THROTTLING):  # shares of a count, whose noise a square root evens out
        return math.sqrt(min(max(value, 0.0), LARGEST) + offset)
    if kind == GENERIC:  # may be negative
        return math.copysign(math.log1p(min(abs(value), LARGEST) / offset), value)
    return math.log(min(max(value, 0.0), LARGEST) + offset)


@kernel
def from_level(level: float, kind: int, offset: float) -> float:
    if kind == RESTARTS:
        return level
    if kind == GENERIC:
        return math.copysign(math.expm1(abs(level)) * offset, level)
    value = (level * level if kind in (ERRORS, THROTTLING) else math.exp(level)) - offset
    return value if value > 1e-9 * offset else 0.0


@kernel
def levels_of(series: Series) -> Floats:
    """Every value on its kind's scale. One that is not finite repeats the level before it."""
    levels = np.empty(len(series.values))
    values = series.values
    for i in range(len(series.kind)):
        start, end, kind = series.starts[i], series.starts[i + 1], series.kind[i]
        offset = offset_of(kind, values[start:end])
        last = level = np.nan
        for at in range(start, end):
            if values[at] != last and np.isfinite(values[at]):
                if np.isnan(level):
                    for missing in range(start, at):
                        levels[missing] = to_level(values[at], kind, offset)
                last, level = values[at], to_level(values[at], kind, offset)
            levels[at] = 0.0 if np.isnan(level) else level
    return levels
