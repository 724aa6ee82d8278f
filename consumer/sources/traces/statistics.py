"""Weighted counts, shares and quantiles of many groups of spans at once."""

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints

NONE = -1


class Groups:
    """Span `span[i]` is a member of `group[i]`, and may be of several groups.

    Each method takes one item per span, and gives one per group: NaN if there is no value.
    With shares and quantiles comes a span that shows each, or NONE.
    """

    def __init__(self, group: Ints, span: Ints, weights: Floats, count: int) -> None:
        self._group, self._span, self._weights = group, span, weights[span]
        self._count, self._spans = count, np.flatnonzero(np.bincount(span))
        self.totals: Floats = np.bincount(group, self._weights, count).astype(np.float64)

    def share(self, marked: Flags) -> tuple[Floats, Ints]:
        members = marked[self._span]
        example = np.full(self._count, NONE)
        np.maximum.at(example, self._group[members], self._span[members])
        weights = np.bincount(self._group, self._weights * members, self._count)
        return weights / np.where(self.totals > 0.0, self.totals, np.nan), example

    def mean(self, values: Floats) -> Floats:
        """Of the values that are not NaN."""
        values = values[self._span]
        weights = self._weights * ~np.isnan(values)
        total = np.bincount(self._group, weights, self._count)
        sums = np.bincount(self._group, weights * np.nan_to_num(values), self._count)
        return sums / np.where(total > 0.0, total, np.nan)

    def quantiles(self, values: Floats, *levels: float) -> list[tuple[Floats, Ints]]:
        """For each level, the least value that this share of the weight does not exceed."""
        known = np.flatnonzero(~np.isnan(values[self._span]))
        if not len(known):
            return [(np.full(self._count, np.nan), np.full(self._count, NONE)) for _ in levels]
        # Ranking the spans once is cheaper than sorting each of their memberships by value.
        spans = self._spans[np.argsort(values[self._spans], kind="stable")]
        rank = np.zeros(len(values), np.int64)
        rank[spans] = np.arange(len(spans))
        known = known[np.argsort(self._group[known] << 32 | rank[self._span[known]])]
        span, sizes = self._span[known], np.bincount(self._group[known], minlength=self._count)
        ends = np.cumsum(sizes)
        below = np.concatenate([[0.0], np.cumsum(self._weights[known])])
        first, last = below[ends - sizes], below[ends]
        found = []
        for level in levels:
            place = np.searchsorted(below, first + level * (last - first)) - 1
            chosen = span[np.clip(place, ends - sizes, ends - 1)]
            found.append(
                (np.where(sizes > 0, values[chosen], np.nan), np.where(sizes > 0, chosen, NONE))
            )
        return found
