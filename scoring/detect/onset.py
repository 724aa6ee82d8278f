"""The incident's onset, and how far each shift moved with it."""

import math

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.detect.alert_time import AlertTime, nearness
from blamerank.scoring.detect.bocpd import change_points
from blamerank.scoring.detect.shifts import Detected
from blamerank.scoring.grouped import max_by
from blamerank.scoring.parameters.metrics import Parameters, Timing
from blamerank.scoring.ranker import Series
from blamerank.scoring.signals import ROLE, SATURATED


def corroborated(
    series: Series, found: Detected, is_symptom: Flags, within_s: float, p: Timing
) -> Floats:
    """Each shift's surprise, with up to as much again from those that began with it.

    Noise spikes alone. A fault moves other series of its service, and the alerting service's.
    The more series of a kind have spiked before, the likelier it is that one of them does so now.
    """
    service, surprise, size = series.service, found.surprise, len(is_symptom)
    most = max_by(service, surprise, size)
    leading = (surprise == most[service]) & (surprise > 0.0)
    when = np.zeros(size)
    np.minimum.at(when, service[leading], found.onset[leading])
    together = np.abs(found.onset - when[service]) <= within_s
    pooled = np.bincount(service, surprise * together, size)
    support = (pooled[service] - surprise) * together
    if is_symptom.any():
        symptom = int((pooled * is_symptom + is_symptom).argmax())
        support += (
            pooled[symptom]
            * (np.abs(found.onset - when[symptom]) <= within_s)
            * (service != symptom)
        )
    alone = surprise / (1.0 + np.bincount(series.kind, found.spiked)[series.kind] / p.spiky_series)
    return alone + np.minimum(p.echo * support, surprise)


def pooled_onset(
    series: Series, levels: Floats, found: Detected, votes: Floats, alert: AlertTime, p: Parameters
) -> float:
    """When the incident began, relative to now; NaN if nothing moved. `votes` are per series.

    The series with most votes go through change-point detection, which finds the small first step
    of a ramp. The span of `skew_s` with most votes wins, and its start is the onset.
    """
    skew_s, reach = alert.skew_s, int(p.detection.local)
    moved = np.flatnonzero(votes * (1.0 - found.gradual))
    ballots = [
        (math.sqrt(vote) * nearness(onset, alert), onset, i)
        for vote, onset, i in zip(
            votes[moved].tolist(), found.onset[moved].tolist(), moved.tolist(), strict=True
        )
    ]
    cast = []
    for vote, own, i in sorted(ballots, reverse=True)[: int(p.timing.voters)]:
        start, end = series.starts[i : i + 2].tolist()
        at = start + int(series.times[start:end].searchsorted(own))
        window = slice(max(at - reach, start), min(at + reach, end))
        scaled = (levels[window] - levels[window.start]) / found.noise[i]
        points = series.times[window][change_points(scaled)].tolist()
        cast.append((min([own, *(time for time in points if time >= own - skew_s)]), vote))
    # Rounded, as the order of a sum depends on names; ties go to the earlier time.
    tally = [
        (-round(sum(vote for time, vote in cast if 0.0 <= time - start <= skew_s), 9), start)
        for start, _ in cast
    ]
    return min(tally)[1] if tally else math.nan


def timeliness(
    kind: Ints, found: Detected, onset: float, began: float, step_s: float, p: Timing
) -> Floats:
    """Per series, from 0 to 1: how well its shift's start fits the incident's.

    Slow or failing requests reach their callers at once, while saturation may build up first.
    What starts well after both the onset and the alert is a later story.
    """
    span_s = p.skew_s + step_s
    lead_s = span_s + np.where(ROLE[kind] >= SATURATED, p.cause_lead_s, 0.0)
    excess_s = np.maximum(onset - lead_s - found.onset, found.onset - max(onset, began) - span_s)
    excess_s = np.maximum(excess_s, 0.0) * (1.0 - found.gradual)
    fitting: Floats = 1.0 / (1.0 + (excess_s / p.misfit_s) ** 2)
    return fitting
