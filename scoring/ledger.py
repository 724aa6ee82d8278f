"""Which fact adds how much to which suspect, and why each counts for less than its strength.

A score is a sum of entries. Rules change the entries only through this class, so the facts always
add up to the score, and no reason is lost.
"""

import numpy as np

from blamerank.scoring.compiled import Floats, Ints
from blamerank.scoring.facts import DOUBTS, NONE, REASONS, ROLES, Facts, Reason

_MAX_HANDOVERS = 8  # longer than chains of victims are, and an end to cycles


class Ledger:
    """`fact`, `role`, `holder` and `amount` have one item per entry.

    The first entries are the facts themselves, each held by its own entity. `kept` and `by` are
    [reason, fact]: the share that the reason left of that entry, and the entity behind it.
    """

    def __init__(self, facts: Facts, size: int, weights: Floats | float = 0.0) -> None:
        self.facts, self.size, self._count = facts, size, len(facts.kind)
        self.fact, self.role, self.holder = np.arange(self._count), facts.role, facts.entity
        self.amount = facts.believed * weights
        self.giver = facts.entity  # where a handed entry was observed; else its holder
        self.kept = np.ones((len(REASONS), self._count))
        self.kept[:DOUBTS] = facts.kept
        self.by = np.full(self.kept.shape, NONE)

    @property
    def own(self) -> Floats:
        """Per fact: what it adds to its own entity."""
        return self.amount[: self._count]

    def total(self) -> Floats:
        """Per entity."""
        return np.bincount(self.holder, self.amount, self.size).astype(np.float64, copy=False)

    def by_role(self) -> Floats:
        """[role, entity]."""
        sums = np.bincount(self.role * self.size + self.holder, self.amount, ROLES * self.size)
        return sums.astype(np.float64, copy=False).reshape(ROLES, self.size)

    def discount(self, reason: Reason, kept: Floats, by: Ints | int = NONE) -> None:
        """Leave this share of each entry. `by` is per entry too, or one entity for all."""
        self.amount *= kept
        row, kept = REASONS.index(reason), kept[: self._count]
        if type(by) is not int or by != NONE:
            by = by if isinstance(by, int) else by[: self._count]
            np.copyto(self.by[row], by, where=kept < self.kept[row])
        self.kept[row] *= kept

    def add(self, fact: Ints, holder: Ints, amount: Floats, giver: Ints | None = None) -> None:
        """New entries."""
        self.fact = np.concatenate([self.fact, fact])
        self.role = self.facts.role[self.fact]
        self.holder = np.concatenate([self.holder, holder])
        self.amount = np.concatenate([self.amount, amount])
        self.giver = np.concatenate([self.giver, holder if giver is None else giver])

    def hand(self, reason: Reason, share: Floats, to: Ints) -> None:
        """Move this share of each entry to another entity."""
        moved = np.flatnonzero(share * self.amount)
        if len(moved):
            amount = (share * self.amount)[moved]
            self.discount(reason, 1.0 - share, to)
            self.add(self.fact[moved], to[moved], amount, self.giver[moved])

    def hand_on(self, reason: Reason, share: Floats, to: Ints, of_role: Floats) -> None:
        """Each entity hands `share` of what it holds `to` another, and so of what it is handed.

        `of_role` is the part of that share which applies to each role.
        """
        done = 0
        for _ in range(_MAX_HANDOVERS):
            shares = share[self.holder] * of_role[self.role]
            shares[:done], done = 0.0, len(shares)
            self.hand(reason, shares, to[self.holder])
            if done == len(self.holder):
                return
