"""What the scorer makes of each role. A new kind of evidence takes one of these, or a new row."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.facts import (
    BREAKS,
    CANNOT_RUN,
    COMPLAINS,
    CONTEXT,
    DELAYS,
    EXITS,
    ROLES,
    UNEVEN,
)
from blamerank.scoring.signals import DROP, FAILING, SATURATED, SLOW, SURGE, UNAVAILABLE


class Weights(NamedTuple):
    weight: float  # of its strength
    notable: float  # the evidence from which it shows a fault, and no longer noise
    explains: bool  # it accounts for the trouble of those that depend on its entity
    explicable: bool  # a faulty dependency can account for it


_ROWS = {
    SLOW: Weights(1.0, 0.75, False, True),  # the edge rules say what these two explain
    FAILING: Weights(1.0, 0.75, False, True),
    SURGE: Weights(0.5, 0.75, False, True),  # traffic changes all day
    DROP: Weights(0.5, 0.75, False, True),
    SATURATED: Weights(1.0, 0.75, False, True),
    UNAVAILABLE: Weights(1.0, 0.75, True, True),
    # A cluster always has a few of these, so it takes more of them to show a fault.
    UNEVEN: Weights(1.0, 2.0, True, False),
    CANNOT_RUN: Weights(1.0, 2.0, True, False),
    EXITS: Weights(1.0, 2.0, True, True),
    COMPLAINS: Weights(1.0, 2.0, True, True),
    DELAYS: Weights(1.0, 0.75, False, False),
    BREAKS: Weights(1.0, 0.75, False, True),  # a call that cannot connect may leave no span
    CONTEXT: Weights(0.0, 1.0, False, False),
}
WEIGHTS = np.array([_ROWS[role] for role in range(ROLES)], np.float64)
WEIGHT, NOTABLE, EXPLAINS, EXPLICABLE = range(len(Weights._fields))
