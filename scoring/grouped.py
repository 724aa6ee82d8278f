"""Array helpers: sums, minima and maxima by group, such as pods by service."""

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints


def sum_by(groups: Ints, values: Floats | Flags, size: int) -> Floats:
    return np.bincount(groups, values, size).astype(np.float64)


def any_by(groups: Ints, marked: Flags, size: int) -> Flags:
    return np.bincount(groups[marked], minlength=size) > 0


def max_by(groups: Ints, values: Floats, size: int) -> Floats:
    """0 for a group with no value above that."""
    largest = np.zeros(size)
    np.maximum.at(largest, groups, values)
    return largest


def min_by(groups: Ints, values: Floats, size: int) -> Floats:
    """Infinity for an empty group."""
    smallest = np.full(size, np.inf)
    np.minimum.at(smallest, groups, values)
    return smallest


def best_by(groups: Ints, values: Floats, size: int) -> Ints:
    """The place of each group's largest value above 0, the first of equals; -1 if it has none."""
    best = np.full(size, -1)
    places = np.flatnonzero((values == max_by(groups, values, size)[groups]) & (values > 0.0))[::-1]
    best[groups[places]] = places
    return best


def quantile_by(groups: Ints, values: Floats, size: int, share: float) -> Floats:
    """The value that `share` of each group's others lie below, rounded down. NaN is left out."""
    known = ~np.isnan(values)
    groups, values = groups[known], values[known]
    by_value = np.argsort(values)
    ordered = values[by_value[np.argsort(groups[by_value], kind="stable")]]
    counts = np.bincount(groups, minlength=size)
    places = np.cumsum(counts) - counts + ((counts - 1) * share).astype(np.int64)
    quantiles = np.full(size, np.nan)
    quantiles[counts > 0] = ordered[places[counts > 0]]
    return quantiles


def ramp(values: Floats, low: float, high: float) -> Floats:
    """0 up to `low`, 1 from `high`, and a straight line between."""
    return np.minimum(np.maximum((values - low) / (high - low), 0.0), 1.0)


def ints(items: list[int]) -> Ints:
    return np.array(items, np.int64)


def floats(items: list[float]) -> Floats:
    return np.array(items, np.float64)


def flags(items: list[bool]) -> Flags:
    return np.array(items, np.bool_)
