"""Firing alerts as facts. One that says its entity is down, or short of something, is evidence."""

import numpy as np

from blamerank.scoring.detect.series import Measurement
from blamerank.scoring.facts import CONTEXT, Facts, facts_of
from blamerank.scoring.grouped import any_by
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.ranker import Alerts, RankerInput
from blamerank.scoring.signals import NO_KIND, ROLE, SATURATED, UNAVAILABLE


def alert_facts(inputs: RankerInput, alerts: Alerts, seen: Measurement, p: Parameters) -> Facts:
    """Slow or failing requests are the harm, which says nothing of its cause."""
    series, size = inputs.series, inputs.graph.size
    role = np.where(
        (alerts.kind != NO_KIND) & (ROLE[alerts.kind] >= SATURATED), ROLE[alerts.kind], CONTEXT
    )
    strength = (role != CONTEXT) * p.propagation.claimed
    if (role == UNAVAILABLE).any():
        # A name can mislead, so it counts in full only if no series says that the entity is up.
        fell = (ROLE[series.kind] == UNAVAILABLE) & (seen.shifts.strength > 0.0)
        reports = any_by(series.service, series.edge < 0, size) & (seen.silent == np.inf)
        is_up = reports & ~any_by(series.service, fell, size)
        strength[(role == UNAVAILABLE) & ~is_up[alerts.entity]] = p.propagation.silence
    # One that fired before this incident began belongs to another, or has yet to resolve.
    since = np.fmin(seen.onset, inputs.began) - p.timing.skew_s
    return facts_of(
        "alert",
        np.arange(len(role)),
        role=role,
        entity=alerts.entity,
        onset=alerts.began,
        strength=strength,
        over=1.0 * (alerts.began >= since),
    )
