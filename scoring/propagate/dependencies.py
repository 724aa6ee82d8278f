"""Who depends on whom, directly or not."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.facts import NONE
from blamerank.scoring.grouped import any_by, sum_by


class Dependencies(NamedTuple):
    """Who needs whom: the call graph, and what logs and common failures add to it."""

    size: int
    users: Ints
    used: Ints

    def adding(self, users: Ints, used: Ints) -> "Dependencies":
        if not len(users):
            return self
        pairs = np.unique(np.append(self.users * self.size + self.used, users * self.size + used))
        return Dependencies(self.size, pairs // self.size, pairs % self.size)

    def of_users(self, among: Flags) -> "Dependencies":
        kept = among[self.users]
        return Dependencies(self.size, self.users[kept], self.used[kept])

    def count_users(self, among: Flags) -> Floats:
        """Per suspect, how many of these use it directly."""
        return sum_by(self.used, among[self.users], self.size)

    def uses_any(self, among: Flags) -> Flags:
        """Per suspect, whether it uses one of these directly."""
        return any_by(self.users, among[self.used], self.size)

    def strongest_below(self, values: Floats) -> tuple[Floats, Ints]:
        """The largest value among all that each suspect depends on, and whose it is (or NONE).

        The strongest member of a cycle does not explain itself: it gets 0.
        """
        order = np.argsort(values, kind="stable")
        rank = np.empty(self.size, np.int64)
        rank[order] = np.arange(self.size)
        rank[values <= 0.0] = NONE
        best = np.full(self.size, NONE)
        while True:
            offered = np.maximum(rank, best)[self.used]
            if not (offered > best[self.users]).any():
                break
            np.maximum.at(best, self.users, offered)
        found = (best != NONE) & (best != rank)
        return values[order[best]] * found, np.where(found, order[best], NONE)
