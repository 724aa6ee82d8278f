"""A snapshot for an alert whose time, or whose producers' clocks, cannot be taken as they are."""

from typing import NamedTuple

import numpy as np

from blamerank.consumer.engine.state.clock import Clock
from blamerank.consumer.engine.state.skew import aligned, calls_from, samples_where
from blamerank.consumer.engine.state.system import RankRequest, Snapshot, System
from blamerank.consumer.text import flatten, format_duration

RECENT_S = 600.0  # an alert that began this recently is about the present, whatever we hold
_STALE_S = 900.0  # three of the longest steps
_NOTABLE_SKEW_S = 60.0  # less is the usual difference between a poller and a direct producer
_NAMES_SHOWN = 3


class TimedSnapshot(NamedTuple):
    snapshot: Snapshot
    too_old: bool  # the alert began before the samples
    caveats: list[str]


def timed_snapshot(
    system: System, clock: Clock, request: RankRequest, is_reference: bool
) -> TimedSnapshot:
    snapshot = system.snapshot(request, is_reference)
    if clock.now is None or is_reference:
        return TimedSnapshot(snapshot, False, [])
    if clock.now - request.began > RECENT_S and (gap_s := _time_to_samples(system, snapshot)):
        # What is wrong now says nothing of what was wrong then.
        then = system.snapshot(request._replace(now=request.began))
        caveat = "the alert began before the oldest samples"
        if gap_s < np.inf:
            caveat = f"the alert began {format_duration(gap_s)} before the oldest samples"
        return TimedSnapshot(then, True, [caveat])
    if request.began - clock.now > _STALE_S:
        # The last thing that moved before the samples stopped is not what this alert is about.
        series = snapshot.inputs.series
        inputs = snapshot.inputs._replace(
            series=samples_where(series, np.zeros(len(series.times), np.bool_))
        )
        return TimedSnapshot(snapshot._replace(inputs=inputs), False, [])
    if clock.producers.late and (offsets := clock.producers.offsets(clock.now)):
        in_line = _aligned(system, snapshot, offsets)
        return TimedSnapshot(in_line, False, _skew_caveats(offsets))
    return TimedSnapshot(snapshot, False, [])


def _time_to_samples(system: System, snapshot: Snapshot) -> float:
    """Seconds from the alert's start to where the samples start; 0 if they start before it.

    The symptoms' own series say where that is, or else the median series does.
    """
    inputs, series = snapshot.inputs, snapshot.inputs.series
    filled = np.diff(series.starts) > 0
    if not filled.any():
        return np.inf if system.windows.rows else 0.0
    firsts = series.times[series.starts[:-1][filled]]
    own = firsts[np.isin(series.service[filled], inputs.symptoms)]
    start = min(own.min(initial=np.inf), np.median(firsts))
    return max(float(start) - inputs.began, 0.0)


def _aligned(system: System, snapshot: Snapshot, offsets: dict[str, float]) -> Snapshot:
    """Each series read up to its own producer's present, as if all clocks agreed."""
    ahead_s, request, series = max(0.0, *offsets.values()), snapshot.request, snapshot.inputs.series
    if ahead_s:
        later = system.snapshot(request._replace(now=request.now + ahead_s))
        series = series._replace(
            starts=later.inputs.series.starts,
            times=later.inputs.series.times + ahead_s,
            values=later.inputs.series.values,
        )
    producers = (calls_from(k.caller) if k.caller else k.service for k in snapshot.layout.keys)
    series = aligned(series, np.array([offsets.get(name, 0.0) for name in producers]))
    return snapshot._replace(inputs=snapshot.inputs._replace(series=series))


def _skew_caveats(offsets: dict[str, float]) -> list[str]:
    caveats = []
    for sign, side in ((1.0, "ahead of"), (-1.0, "behind")):
        names = sorted(name for name, s in offsets.items() if sign * s >= _NOTABLE_SKEW_S)
        if names:
            shown = ", ".join(flatten(name, 40) for name in names[:_NAMES_SHOWN])
            more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
            by = format_duration(max(abs(offsets[name]) for name in names))
            caveats.append(f"clock skew: samples of {shown}{more} run {by} {side} the rest")
    return caveats
