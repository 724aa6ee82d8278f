"""Series' shifts, gathered into what is wrong with each service and each edge."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.parameters.metrics import Propagation
from blamerank.scoring.ranker import Shifts
from blamerank.scoring.signals import DROP, ROLE, SERIES_ROLES, SURGE

FROM_NOTHING = 1e6  # any growth beyond this is from zero, or to it


class Anomalies(NamedTuple):
    """Arrays of (anomaly type, row). The rows are the services, and then the edges."""

    strength: Floats
    certainty: Floats  # 0 to 1: how far it is beyond doubt
    added: Floats  # the size of the change in the KPI's unit: the largest among its series
    growth: Floats  # the factor between the higher and the lower level; 1 where nothing moved
    onset: Floats  # infinity where nothing moved
    breadth: Floats  # the share of its series that moved: a median as well as a tail, say
    watched: Flags  # some series would show it


def types_of(kind: Ints, shifts: Shifts) -> Ints:
    """The anomaly type of each series' shift."""
    types = ROLE[kind]
    return np.where((types == SURGE) & (shifts.after < shifts.before), DROP, types)


def gather(count: int, rows: Ints, types: Ints, shifts: Shifts, p: Propagation) -> Anomalies:
    """Tabulate the shifts, where series i has type `types[i]` and counts for row `rows[i]`."""
    cells = types * count + rows
    strength, added, growth, onset = table = np.zeros((4, SERIES_ROLES * count))
    growth[:], onset[:] = 1.0, np.inf
    series = np.bincount(cells, None, len(strength)).reshape(SERIES_ROLES, count)
    watched = series > 0
    watched[SURGE] = watched[DROP] = watched[SURGE] | watched[DROP]

    np.maximum.at(strength, cells, shifts.strength)
    # A series that barely moved must not set the size or the time of the anomaly.
    telling = np.flatnonzero(shifts.strength > p.comparable * strength[cells])
    before, after = np.abs(shifts.before[telling]), np.abs(shifts.after[telling])
    np.maximum.at(added, cells[telling], np.abs(after - before))
    np.maximum.at(
        growth,
        cells[telling],
        np.maximum(before, after) / np.maximum(np.minimum(before, after), 1e-12),
    )
    np.minimum.at(onset, cells[telling], shifts.onset[telling])
    moved = np.bincount(cells[telling], None, len(strength)).reshape(SERIES_ROLES, count)
    others = np.bincount(cells, shifts.strength, len(strength)) - strength
    strength += p.agreeing * np.minimum(others, strength)

    strength, added, growth, onset = table.reshape(4, SERIES_ROLES, count)
    return Anomalies(
        strength,
        np.minimum(strength / p.certain, 1.0),
        added,
        growth,
        onset,
        moved / np.maximum(series, 1),
        watched,
    )
