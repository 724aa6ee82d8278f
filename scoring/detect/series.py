"""Shifts and gaps as facts: how far each is believed, and how well it fits the alert."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.detect.alert_time import AlertTime, nearness, persistence
from blamerank.scoring.detect.burst import Rise
from blamerank.scoring.detect.episodes import present_of
from blamerank.scoring.detect.onset import corroborated, pooled_onset, timeliness
from blamerank.scoring.detect.peers import beyond_peers, lone_growth
from blamerank.scoring.detect.presence import Presence, appeared, paused, presence_of, stopped
from blamerank.scoring.detect.scales import to_level
from blamerank.scoring.detect.shifts import Detected, belief, detect, strength_of
from blamerank.scoring.detect.traces import finding_weights
from blamerank.scoring.facts import CONTEXT, Facts, Reason, facts_of
from blamerank.scoring.grouped import any_by, max_by, min_by
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.parameters.roles import WEIGHT
from blamerank.scoring.propagate.traffic import explained_by_traffic
from blamerank.scoring.ranker import RankerInput, Series, Shifts
from blamerank.scoring.signals import (
    CPU,
    ERRORS,
    FAILING,
    GENERIC,
    LAG,
    RATE,
    RESTARTS,
    ROLE,
    SATURATED,
    UNAVAILABLE,
)


class Scan(NamedTuple):
    """What the detection kernel found. It does not depend on which services alert."""

    presence: Presence
    alert: AlertTime
    series: Series  # without the samples of earlier faults
    found: Detected
    levels: Floats
    earlier: Facts | None  # the shifts of those faults


class Measurement(NamedTuple):
    """What the series show. Times are relative to now. A *row* is a service, or else an edge."""

    shifts: Shifts  # their strength is what is left after the `doubts`
    found: Detected
    doubts: dict[Reason, Floats]  # per series: the share of its strength that each leaves
    earlier: Facts | None  # the shifts of faults that are over
    hungry: Floats  # per service, from 0 to 1: a resource of it alone grew severalfold
    exhausted: Flags  # per service: a resource of it has reached its limit
    has_room: Flags  # per service: its CPU is far from a known limit, and nothing else is short
    lagging: Flags  # per service: its backlog grew
    harmed_now: Flags  # per service, in the newest samples: it suffers, is down or has run out
    rows: Ints  # per series: its service's row, or its edge's if it was measured on one
    rate: Floats  # per row: mean calls a second, or NaN
    silent: Floats  # per service: when all its own series stopped, or infinity
    has_resources: Flags  # per service: it reports resources, so it is a process that we watch
    first_called: Flags  # per service: its series of latency and errors began with the incident
    onset: float  # NaN if nothing moved
    step_s: float
    has_data: bool


def scan(inputs: RankerInput, p: Parameters) -> Scan:
    presence, timing = presence_of(inputs.series, p.timing), p.timing
    began = float(_search_time(inputs.began, presence))
    alert = AlertTime(began, presence.step_s, timing.alert_wait_s, timing.skew_s)
    found, levels = detect(inputs.series, alert, p)
    if (present := present_of(inputs.series, levels, found.noise, alert, p)) is None:
        return Scan(presence, alert, inputs.series, found, levels, None)
    noise = belief(found.surprise, p.detection)
    is_past = present.was_cut & (found.end <= present.began + alert.step_s)
    earlier = facts_of(
        "shift",
        np.flatnonzero(is_past & (found.strength * noise >= p.propagation.certain)),
        role=CONTEXT,
        entity=inputs.series.service,
        **{name: getattr(found, name) for name in ("onset", "end", "strength", "before", "after")},
        over=0.0,
    )
    return Scan(presence, alert, present.series, *detect(present.series, alert, p), earlier)


def measure(inputs: RankerInput, scanned: Scan, serving: Flags, p: Parameters) -> Measurement:
    """`serving` are the services that take part in requests, whose shifts date the incident."""
    size, timing = inputs.graph.size, p.timing
    presence, alert, series, found, levels, earlier = scanned
    found = Detected(*np.array(found))  # a copy, since one scan serves many alerts
    found.strength[:] *= finding_weights(series.kind, p.traces)
    step_s, began, roles = presence.step_s, alert.began, ROLE[series.kind]
    of_requests, own = roles <= FAILING, series.edge < 0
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
    noise = trust * belief(surprise, p.detection)
    few_calls = np.where(of_requests, support(calls, found.end - found.onset + step_s, p), 1.0)
    traffic = 1.0 - p.propagation.explained * explained_by_traffic(series, found, size, p)
    kpis = series.kind if inputs.kpis is None else inputs.kpis
    used = np.full(len(kpis), np.nan) if inputs.limits is None else found.after / inputs.limits
    # A resource that has run out matters, whatever used it up. One with room to spare hardly does.
    full = (used >= p.detection.full) & (found.after > found.before)
    found.strength[full] = np.maximum(found.strength[full], p.cluster.convincing)
    traffic[full] = 1.0
    room = np.where(used < p.detection.ample, p.cluster.unfelt, 1.0)
    _end_with_the_last_restart(series, found, alert)
    credible = found.lasting * found.unusual * few_calls * traffic * room
    alone = lone_growth(series, kpis, found, credible * noise, p)
    alone *= serving[series.service] | ~serving.any()
    found.strength[:] *= 1.0 + alone
    if alone.any():  # its calm peers are more baseline, against which it is the more surprising
        noise = trust * belief(surprise * (1.0 + alone), p.detection)
    believed = credible * noise
    like_peers = np.maximum(beyond_peers(series, kpis, found.strength * believed, p), full)
    strength = found.strength * believed * like_peers

    # Did it move with the incident?
    votes = strength * p.weights[roles, WEIGHT]
    votes[~serving[series.service]] *= p.priors.unreachable * p.priors.unconnected
    votes[of_requests & is_symptom[series.service]] *= timing.symptom_vote
    onset = pooled_onset(series, levels, found, votes, alert, p)
    anchor = began - (timing.skew_s + step_s) if math.isnan(onset) else onset
    timely = timeliness(series.kind, found, anchor, began, step_s, timing)
    # Some rules wait an hour. But without requests that suffer, an old shift is no news.
    suffering = min((strength * timely)[of_requests].max(initial=0.0) / p.propagation.certain, 1.0)
    timely *= np.maximum(max(suffering, nearness(anchor, alert)), found.gradual)
    timely = np.maximum(timely, _precursors(inputs, found, presence, p))
    goes_on = found.end + found.pause_s >= anchor - timing.skew_s - step_s
    strength *= timely * goes_on
    strength[strength < p.detection.least] = 0.0
    doubts: dict[Reason, Floats] = {
        "noise": noise,
        "few_calls": few_calls,
        "more_traffic": traffic,
        "recurring": found.unusual,
        "like_peers": like_peers,
        "has_room": room,
        "untimely": timely * found.lasting,
        "over": goes_on.astype(np.float64),
    }

    ended = stopped(presence, anchor, timing) & (not inputs.is_partial)
    away = paused(presence, began, timing) & (not inputs.is_partial)
    if not math.isnan(onset):
        away &= presence.gap_start + presence.gap_s >= onset - timing.skew_s - step_s
    silent = _silent_since(series, size, presence, ended, away)
    is_silent = own & (silent < np.inf)[series.service]
    late = appeared(presence, anchor, timing)
    for i, size_of, levels_of, since, span_s in _one_sided(
        series, presence, found, ended & counted & ~is_silent, late, p
    ):
        found.strength[i], found.onset[i], found.end[i] = size_of, since, presence.newest
        found.before[i], found.after[i] = levels_of
        for kept in doubts.values():
            kept[i] = 1.0
        few_calls[i] = support(calls[i], span_s, p)
        strength[i] = size_of * few_calls[i]
    is_clear = strength >= p.propagation.certain
    harms = (of_requests | (roles == UNAVAILABLE)) & (strength >= p.propagation.harmful)
    harms = (harms & (series.kind != RESTARTS)) | (is_clear & (full | (series.kind == LAG)))
    harms &= found.end >= presence.last - step_s
    # A shift that lasts to the newest samples has no end.
    found.end[found.end + found.pause_s >= presence.last - step_s] = np.inf

    if math.isnan(onset) and silent.min(initial=np.inf) < np.inf:
        onset = float(silent.min())
    return Measurement(
        shifts=Shifts(strength, found.before, found.after, found.onset),
        found=found,
        doubts=doubts,
        earlier=earlier,
        hungry=max_by(series.service, alone * timely * goes_on, size),
        exhausted=any_by(series.service, full & is_clear, size),
        has_room=_has_room(inputs, is_clear),
        lagging=any_by(series.service, (series.kind == LAG) & is_clear, size),
        harmed_now=any_by(series.service, harms | is_silent, size),
        rows=rows,
        rate=rate,
        silent=silent,
        has_resources=any_by(series.service, own & (roles >= SATURATED), size),
        first_called=_first_called(series, size, found, late),
        onset=onset,
        step_s=step_s,
        has_data=presence.newest >= inputs.began - timing.stale_s - step_s,
    )


def without(seen: Measurement, inputs: RankerInput, retired: Flags) -> Measurement:
    """That the series of these entities stop, and the calls to and from them, is routine."""
    series = inputs.series
    # The extra item is for the series that are on no edge.
    involved = (
        retired[series.service] | np.append(retired[inputs.graph.callers], False)[series.edge]
    )
    kept = 1.0 * ~(involved & (ROLE[series.kind] > FAILING))
    return seen._replace(
        shifts=seen.shifts._replace(strength=seen.shifts.strength * kept),
        doubts=seen.doubts | {"routine": kept},
        silent=np.where(retired, np.inf, seen.silent),
    )


def shift_facts(seen: Measurement, roles: Ints, blamed: Ints, p: Parameters) -> Facts:
    """`roles` and `blamed` are per series: what its shift says, and of which entity."""
    found, recurring = seen.found, seen.found.recurring > 0.0
    return facts_of(
        "shift",
        np.flatnonzero(found.strength * seen.doubts["noise"] >= p.detection.least),
        role=roles,
        entity=blamed,
        onset=found.onset,
        end=found.end,
        strength=found.strength,
        before=found.before,
        after=found.after,
        intermittent=found.pause_s > 0.0,
        is_usual=recurring,
        telling=seen.shifts.strength >= np.where(recurring, p.detection.least, p.detection.faint),
        **seen.doubts,
    )


def gap_facts(seen: Measurement, p: Parameters) -> Facts:
    """The entities whose series all stopped."""
    return facts_of(
        "gap",
        np.flatnonzero(seen.silent < np.inf),
        role=UNAVAILABLE,
        entity=np.arange(len(seen.silent)),
        onset=seen.silent,
        strength=p.propagation.silence,
        before=1.0,
    )


def support(rate: Any, duration_s: Any, p: Parameters) -> Any:
    """From 0 to 1: how far a shift rests on enough calls. 1 where their `rate` is NaN."""
    calls = rate * np.maximum(duration_s, 1e-9)
    return np.fmin(calls / (calls + p.timing.few_calls), 1.0)


def _precursors(inputs: RankerInput, found: Detected, presence: Presence, p: Parameters) -> Floats:
    """Per series: how far it has lasted since a change to its service, which makes it timely."""
    changes = inputs.changes
    if not len(changes.service):
        return np.zeros(1)
    changed = -min_by(changes.service, -changes.start, inputs.graph.size)[inputs.series.service]
    delay_s = found.onset - changed
    lasts = (found.end >= presence.last) & (delay_s >= -presence.step_s)
    return np.where(lasts & (delay_s <= p.timing.alert_wait_s), 0.5, 0.0)


def _has_room(inputs: RankerInput, is_clear: Flags) -> Flags:
    series, size = inputs.series, inputs.graph.size
    if inputs.limits is None:
        return np.zeros(size, np.bool_)
    is_known = any_by(series.service, (series.kind == CPU) & (inputs.limits > 0.0), size)
    return is_known & ~any_by(series.service, is_clear & (ROLE[series.kind] == SATURATED), size)


def _end_with_the_last_restart(series: Series, found: Detected, alert: AlertTime) -> None:
    """A count of restarts stays up after they have ended. A crash loop pauses between them."""
    for i in np.flatnonzero((series.kind == RESTARTS) & (found.strength > 0.0)).tolist():
        window = slice(series.starts[i], series.starts[i + 1])
        found.end[i] = series.times[window][series.values[window].argmax()]
        found.lasting[i] = persistence(2.0 * found.end[i] - found.onset[i], alert)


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


def _one_sided(
    series: Series, presence: Presence, found: Detected, ended: Flags, late: Flags, p: Parameters
) -> Iterator[tuple[int, float, tuple[float, float], float, float]]:
    """The shifts of which only one side was sampled, as the series `ended` or began `late`.

    Each is its series, strength, levels before and after, onset, and the seconds that it rests on.
    """
    step_s, newest = presence.step_s, presence.newest
    # A counter of calls is dropped once there are none, so its end is a fall to zero.
    for i in np.flatnonzero(ended).tolist():
        mean, last = found.mean[i], presence.last[i]
        yield i, _strength_from_zero(RATE, mean, p), (mean, 0.0), last + step_s, newest - last
    if not late.any():
        return
    is_old = np.isin(series.service, series.service[~late])
    for i in np.flatnonzero(late & (ROLE[series.kind] <= FAILING) & (found.mean > 0.0)).tolist():
        mean, first = found.mean[i], presence.first[i]
        if series.kind[i] == ERRORS:  # it often does not exist until the first failure
            yield (
                i,
                _strength_from_zero(ERRORS, mean, p),
                (0.0, mean),
                first,
                newest - first + step_s,
            )
        elif not is_old[i]:
            yield i, p.propagation.certain, (0.0, mean), first, newest - first + step_s


def _first_called(series: Series, size: int, found: Detected, late: Flags) -> Flags:
    """The services whose request series began `late`, and that served no requests before."""
    if not late.any():
        return np.zeros(size, np.bool_)
    of_requests = ROLE[series.kind] <= FAILING
    idle = (found.mean == 0.0) | ((found.before == 0.0) & (found.after > 0.0))
    served = of_requests | ((series.kind == RATE) & ~idle)
    served_before = any_by(series.service, served & ~late, size)
    return any_by(series.service, of_requests & late, size) & ~served_before


def _strength_from_zero(kind: int, value: float, p: Parameters) -> float:
    """The evidence from a shift between zero and `value`, of which only one side was sampled."""
    low, high = to_level(0.0, kind, p.zeros[kind]), to_level(value, kind, p.zeros[kind])
    rise = Rise((high - low) / p.floors[kind], math.inf, low, high, 0, 0, 0.0)
    return strength_of(rise, p.floors[kind], p.detection)
