"""The first stage of the default ranker: every series' shift, weighted by how it fits the alert."""

import math
from typing import Any, NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.detect.alert_time import AlertTime, nearness
from blamerank.scoring.detect.burst import Rise
from blamerank.scoring.detect.onset import corroborated, pooled_onset, timeliness
from blamerank.scoring.detect.presence import Presence, appeared, paused, presence_of, stopped
from blamerank.scoring.detect.scales import to_level
from blamerank.scoring.detect.shifts import Detected, belief, detect, strength_of
from blamerank.scoring.grouped import any_by, min_by
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.traffic import explained_by_traffic
from blamerank.scoring.ranker import RankerInput, Series, Shifts
from blamerank.scoring.signals import (
    ERRORS,
    FAILING,
    GENERIC,
    RATE,
    ROLE,
    SATURATED,
    SURGE,
)


class Measurement(NamedTuple):
    """What the series show. Times are relative to now. A *row* is a service, or else an edge."""

    shifts: Shifts
    rows: Ints  # per series: its service's row, or its edge's if it was measured on one
    rate: Floats  # per row: mean calls a second, or NaN
    silent: Floats  # per service: when all its own series stopped, or infinity
    has_resources: Flags  # per service: it reports resources, so it is a process that we watch
    first_called: Flags  # per service: its series of latency and errors began with the incident
    onset: float  # NaN if nothing moved
    step_s: float
    has_data: bool


def measure(inputs: RankerInput, serving: Flags, p: Parameters) -> Measurement:
    """`serving` are the services that take part in requests, whose shifts date the incident."""
    series, size, timing = inputs.series, inputs.graph.size, p.timing
    presence = presence_of(series, timing)
    step_s, began = presence.step_s, _search_time(inputs.began, presence)
    alert = AlertTime(float(began), step_s, timing.alert_wait_s, timing.skew_s)
    found, levels = detect(series, alert, p)
    strength, types = found.strength, ROLE[series.kind]
    of_requests, own = types <= FAILING, series.edge < 0
    is_symptom = np.zeros(size, np.bool_)
    is_symptom[inputs.symptoms] = True
    rows = np.where(own, series.service, size + series.edge)
    rate = np.full(size + len(inputs.graph.callers), np.nan)
    counted = (series.kind == RATE) & (found.mean > 0.0)
    rate[rows[counted]] = found.mean[counted]
    calls = np.where(np.isnan(rate[rows]), rate[series.service], rate[rows])

    # Is it more than noise? A series of unknown kind needs more surprise, and counts for less.
    trust = np.where(series.kind == GENERIC, p.detection.unknown, 1.0)
    found.surprise[:] *= trust
    surprise = corroborated(series, found, is_symptom, timing.skew_s + step_s, timing)
    strength *= trust * belief(surprise, p.detection)
    strength *= np.where(of_requests, support(calls, found.end - found.onset + step_s, p), 1.0)
    strength *= 1.0 - p.propagation.explained * explained_by_traffic(series, found, size, p)

    # Did it move with the incident?
    votes = strength * np.where(types == SURGE, p.propagation.traffic, 1.0)
    votes[~serving[series.service]] *= p.priors.unreachable * p.priors.unconnected
    votes[of_requests & is_symptom[series.service]] *= timing.symptom_vote
    onset = pooled_onset(series, levels, found, votes, alert, p)
    anchor = began - (timing.skew_s + step_s) if math.isnan(onset) else onset
    strength *= timeliness(series.kind, found, anchor, began, step_s, timing)
    # Some rules wait an hour. But without requests that suffer, an old shift is no news.
    suffering = min(strength[of_requests].max(initial=0.0) / p.propagation.certain, 1.0)
    strength *= np.maximum(max(suffering, nearness(anchor, alert)), found.gradual)
    strength[strength < p.priors.position] = 0.0

    ended = stopped(presence, anchor, timing)
    silent = _silent_since(series, size, presence, ended, paused(presence, began, timing))
    # A counter of calls is dropped once there are none, so its end is a fall to zero.
    for i in np.flatnonzero(ended & counted & ~(own & (silent < np.inf)[series.service])).tolist():
        sureness = support(calls[i], presence.newest - presence.last[i], p)
        _assume_shift(found, i, (found.mean[i], 0.0), presence.last[i] + step_s)
        strength[i] = sureness * _strength_from_zero(RATE, found.mean[i], p)
    first_called = _add_new_series(series, size, presence, found, calls, anchor, p)

    if math.isnan(onset) and silent.min(initial=np.inf) < np.inf:
        onset = float(silent.min())
    return Measurement(
        shifts=Shifts(
            strength,
            found.before,
            found.after,
            found.onset,
            found.recurring > 0.0,
            found.pause_s > 0.0,
        ),
        rows=rows,
        rate=rate,
        silent=silent,
        has_resources=any_by(series.service, own & (types == SATURATED), size),
        first_called=first_called,
        onset=onset,
        step_s=step_s,
        has_data=presence.newest >= inputs.began - timing.stale_s - step_s,
    )


def support(rate: Any, duration_s: Any, p: Parameters) -> Any:
    """From 0 to 1: how far a shift rests on enough calls. 1 where their `rate` is NaN."""
    calls = rate * np.maximum(duration_s, 1e-9)
    return np.fmin(calls / (calls + p.timing.few_calls), 1.0)


def _search_time(began: float, presence: Presence) -> float:
    """When to look for shifts. Samples lag behind alerts, and know nothing of an older one."""
    if presence.newest == -np.inf:
        return began
    return min(began, presence.newest) if began >= presence.first.min() else presence.newest


def _silent_since(
    series: Series, size: int, presence: Presence, ended: Flags, away: Flags
) -> Floats:
    """Per service: when all its own series stopped, for good or for a while; else infinity."""
    own = series.edge < 0
    gone = own & (ended | away)
    if not gone.any():
        return np.full(size, np.inf)
    since = np.where(ended, presence.last, presence.gap_start) + presence.step_s
    silent = min_by(series.service[gone], since[gone], size)
    carried_on = own & ~gone & (presence.last >= silent[series.service])
    return np.where(any_by(series.service, carried_on, size), np.inf, silent)


def _add_new_series(
    series: Series,
    size: int,
    presence: Presence,
    found: Detected,
    calls: Floats,
    onset: float,
    p: Parameters,
) -> Flags:
    """Give shifts to request series that began with the incident, and so have no baseline.

    Returns the services that served no requests before.
    """
    late, of_requests = appeared(presence, onset, p.timing), ROLE[series.kind] <= FAILING
    if not late.any():
        return np.zeros(size, np.bool_)
    is_new = ~any_by(series.service, ~late, size)
    for i in np.flatnonzero(late & of_requests & (found.mean > 0.0)).tolist():
        if series.kind[i] == ERRORS:  # it often does not exist until the first failure
            strength = _strength_from_zero(ERRORS, found.mean[i], p)
        elif is_new[series.service[i]]:
            strength = p.propagation.certain
        else:
            continue
        _assume_shift(found, i, (0.0, found.mean[i]), presence.first[i])
        found.strength[i] = strength * support(
            calls[i], presence.newest - presence.first[i] + presence.step_s, p
        )
    idle = (found.mean == 0.0) | ((found.before == 0.0) & (found.after > 0.0))
    served = of_requests | ((series.kind == RATE) & ~idle)
    served_before = any_by(series.service, served & ~late, size)
    return any_by(series.service, of_requests & late, size) & ~served_before


def _assume_shift(found: Detected, i: int, values: tuple[float, float], onset: float) -> None:
    (found.before[i], found.after[i]), found.onset[i] = values, onset


def _strength_from_zero(kind: int, value: float, p: Parameters) -> float:
    """The evidence from a shift between zero and `value`, of which only one side was sampled."""
    low, high = to_level(0.0, kind, p.zeros[kind]), to_level(value, kind, p.zeros[kind])
    rise = Rise((high - low) / p.floors[kind], math.inf, low, high, 0, 0, 0.0)
    return strength_of(rise, p.floors[kind], p.detection)
