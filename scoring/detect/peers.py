"""A resource against the same KPI on other entities. Request KPIs are never judged in this way."""

import numpy as np

from blamerank.scoring.compiled import Floats, Ints
from blamerank.scoring.detect.shifts import Detected
from blamerank.scoring.grouped import max_by, quantile_by, ramp
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.ranker import Series
from blamerank.scoring.signals import CPU, GENERIC, MEMORY, ROLE, SATURATED


def beyond_peers(series: Series, kpis: Ints, strength: Floats, p: Parameters) -> Floats:
    """Per series: the share of its `strength` above what its peers show, which is noise.

    That is the strongest peer for an unknown KPI, and the upper quartile for a known resource.
    """
    kept, size = np.ones(len(kpis)), int(kpis.max(initial=-1)) + 1
    judged = (ROLE[series.kind] == SATURATED) & (series.edge < 0)
    several = np.bincount(kpis[judged & (strength > p.detection.faint)], minlength=size) > 1
    rows = np.flatnonzero(judged & several[kpis])
    if len(rows):
        kpi, own = kpis[rows], strength[rows]
        best = max_by(kpi, own, size)[kpi]
        is_sole_best = (own == best) & (np.bincount(kpi, own == best, size)[kpi] == 1)
        strongest = np.where(is_sole_best, max_by(kpi, own * ~is_sole_best, size)[kpi], best)
        floor = np.where(
            series.kind[rows] == GENERIC, strongest, quantile_by(kpi, own, size, 0.75)[kpi]
        )
        kept[rows] = 1.0 - p.detection.peers * np.minimum(floor / np.maximum(own, 1e-9), 1.0)
    return kept


def lone_growth(
    series: Series, kpis: Ints, found: Detected, believed: Floats, p: Parameters
) -> Floats:
    """Per series, from 0 to 1: how far it is a resource that grew severalfold, and no peer as much.

    `believed` is the share of each shift that no doubt takes away.
    """
    alone = np.zeros(len(kpis))
    rows = np.flatnonzero(((series.kind == CPU) | (series.kind == MEMORY)) & (found.strength > 0.0))
    if len(rows):
        kpi, before, size = kpis[rows], found.before[rows], int(kpis.max()) + 1
        added = (found.after[rows] - before) * believed[rows]
        growth = 1.0 + added / (before + p.zeros[series.kind[rows]])
        others = np.bincount(kpi, added, size)[kpi] - added
        alone[rows] = ramp(growth, p.detection.severalfold, 2.0 * p.detection.severalfold)
        alone[rows] *= ramp(1.0 - others / np.maximum(added, 1e-12), 0.0, 0.5)
        alone[rows] *= np.bincount(kpis)[kpi] >= p.cluster.crowd  # or there is none to compare with
    return alone
