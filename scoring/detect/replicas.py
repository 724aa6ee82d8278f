"""An instance, a version or an operation against its own past, and against its siblings."""

from typing import NamedTuple

import numpy as np

from blamerank.scoring.cluster_input import INSTANCES, OPERATIONS, PartSeries
from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.facts import UNEVEN, Facts, facts_of
from blamerank.scoring.grouped import any_by, max_by, quantile_by, sum_by
from blamerank.scoring.parameters.cluster import ClusterParameters
from blamerank.scoring.signals import (
    DIRECTION,
    DOWN,
    ERRORS,
    FLOOR,
    LOG,
    MEMORY,
    ROLE,
    SCALE,
    UNAVAILABLE,
    ZERO,
)

# The siblings' level is that of their better third, so two bad pods of three still stand out.
_SIBLINGS = 1 / 3


class ReplicaEvidence(NamedTuple):
    """Per series of a part. `before` and `after` are in the KPI's own unit."""

    standout: Floats  # evidence that it rose where its siblings did not
    hint: Flags  # it seems to have, which is enough if its service is known to suffer
    worse: Flags  # it rose more than they did, which is a hint of where it runs
    rose: Flags  # whatever they did
    before: Floats
    after: Floats


def compare_replicas(
    dimension: int, series: PartSeries, step_s: float, parameters: ClusterParameters
) -> ReplicaEvidence:
    kind, group = series.kind, series.group
    # A share of which less is worse, such as `up`, is judged by what it lacks.
    lacks = DIRECTION[kind] == DOWN
    if lacks.any():
        recent, baseline = (np.where(lacks[:, None], 1.0 - v, v) for v in series[-2:])
        series = series._replace(recent=recent, baseline=baseline)
    groups = int(group.max(initial=-1)) + 1
    after = _present_level(series, step_s, parameters)
    baseline = np.sort(_before_its_rise(series.baseline, after, parameters), axis=1)
    usual, highest = _quantile(baseline, 0.5), _quantile(baseline, 1.0)
    # A new pod is held to its siblings' past.
    before = np.where(np.isnan(usual), _mean_by(group, usual, groups)[group], usual)
    level, usual_level = _level(after, kind), _level(usual, kind)
    # The highest of a few normal samples lies about 1.5 spreads above their median.
    spread = (_level(highest, kind) - usual_level) / 1.5
    floor = np.where(kind == ERRORS, parameters.error_floor, FLOOR[kind])
    noise = np.fmax(np.fmax(spread, _mean_by(group, spread, groups)[group]), floor)
    # With few calls a pod's errors are mostly 0, so one pod's stray failure is the noise of all.
    stray = max_by(group, np.nan_to_num(1.5 * spread), groups)[group] * (kind == ERRORS)
    noise = np.fmax(noise, stray / parameters.hint)
    moved = level - _level(before, kind)
    rose = (moved >= parameters.hint * noise) & bool(parameters.replicas)

    # Sorting every group is costly, and only those with a pod that rose need it.
    rows = np.flatnonzero(any_by(group, rose, groups)[group])
    apart = np.zeros(len(kind))
    # It must have moved more than they did, and stand above them: load that evens out is no fault.
    by_move, by_level = (
        values[rows] - quantile_by(group[rows], values[rows], groups, _SIBLINGS)[group[rows]]
        for values in (moved, level)
    )
    # Operations differ in level anyway.
    apart[rows] = by_move if dimension == OPERATIONS else np.minimum(by_move, by_level)
    # Where the siblings suffer too, pods differ by the noise of the fault, not that of calm times.
    shaken = rows[moved[rows] - by_move >= parameters.hint * noise[rows]]
    noise[shaken] = np.fmax(noise[shaken], _present_spread(series, shaken, groups))
    spreads = np.where(rose, np.nan_to_num(np.minimum(apart, moved) / noise), 0.0)
    # Pods that all got much worse suffer alike, though never exactly so.
    alone = apart >= 0.5 * moved
    # Pods are scraped at different moments, so a fault of all can show in one a sample earlier.
    newest = _level(series.recent[rows, -1], kind[rows]) - _level(before[rows], kind[rows])
    least = quantile_by(group[rows], np.fmax(newest, moved[rows]), groups, 0.0)[group[rows]]
    alone[rows] &= least <= 0.5 * moved[rows]
    worse = spreads >= parameters.hint
    standout = _evidence(spreads * alone, parameters)
    before, after = (np.where(lacks, 1.0 - values, values) for values in (before, after))
    return ReplicaEvidence(standout, worse & alone, worse, rose, before, after)


def part_facts(dimension: int, series: PartSeries, found: ReplicaEvidence, moved: Flags) -> Facts:
    """`moved` is per series: its entity as a whole moved in this kind of KPI.

    An instance or a version that differs is a fault of its own. An operation that differs only
    says where the entity's trouble is, since it may be the one that calls a failing dependency.
    """
    is_down = ROLE[series.kind] == UNAVAILABLE
    strength = found.standout * (dimension != OPERATIONS)
    return facts_of(
        "instance" if dimension == INSTANCES else "shift",
        np.flatnonzero((strength > 0.0) | (found.hint & moved)),
        role=np.where(is_down, UNAVAILABLE, UNEVEN),
        entity=series.entity,
        part=dimension,
        strength=strength,
        before=found.before,
        after=found.after,
    )


def _present_level(series: PartSeries, step_s: float, parameters: ClusterParameters) -> Floats:
    """Two samples show a large shift, and the median of all shows one that comes and goes.

    A new pod's samples count from the end of its warm-up, but nothing excuses errors or memory.
    """
    recent, born = series.recent.copy(), series.born
    ages_s = step_s * np.arange(recent.shape[1])[::-1]
    young = np.flatnonzero(born > -parameters.warm_up_s - ages_s[0])
    young = young[~np.isin(series.kind[young], (ERRORS, MEMORY))]
    warming = -born[young, None] - ages_s < parameters.warm_up_s
    recent[young] = np.where(warming, np.nan, recent[young])
    level: Floats = np.fmax(
        np.minimum(recent[:, -1], recent[:, -2]), _quantile(np.sort(recent), 0.5)
    )
    level[np.count_nonzero(recent == recent, axis=1) < 2] = np.nan
    return level


def _before_its_rise(baseline: Floats, after: Floats, parameters: ClusterParameters) -> Floats:
    """A fault that began long before the alert would pass for noise, so its samples are left out.

    They are the last of the baseline, as far back as they stay a good way up to the present level.
    """
    first = np.fmax(baseline[:, 0], baseline[:, 1])
    rows = np.flatnonzero(after > parameters.early_rise * first)
    usual = baseline[rows, 2:] <= (first + (after - first) / 3.0)[rows, None]
    usual_later = np.logical_or.accumulate(usual[:, ::-1], axis=1)[:, ::-1]
    baseline = baseline.copy()
    baseline[rows, 2:] = np.where(usual_later, baseline[rows, 2:], np.nan)
    return baseline


def _present_spread(series: PartSeries, rows: Ints, groups: int) -> Floats:
    """For these rows, their group's mean range of recent levels, as a spread."""
    recent, kind, group = series.recent[rows], series.kind[rows], series.group[rows]
    low, high = (_level(extreme.reduce(recent, axis=1), kind) for extreme in (np.fmin, np.fmax))
    return _mean_by(group, (high - low) / 2.0, groups)[group]


def _evidence(spreads: Floats, parameters: ClusterParameters) -> Floats:
    """0 below the threshold, where it jumps to one doubling's worth."""
    times: Floats = spreads / parameters.standout
    doublings = 1.0 + np.log2(np.maximum(times, 1.0))
    evidence = np.minimum(parameters.per_doubling * doublings, parameters.failed)
    return np.where(times >= 1.0, evidence, 0.0)


def _level(values: Floats, kind: Ints) -> Floats:
    """On the kind's scale, where noise is about the same at every level."""
    lifted = np.maximum(values, 0.0) + np.maximum(ZERO[kind], 1e-9)
    level: Floats = np.where(SCALE[kind] == LOG, np.log(lifted), np.sqrt(lifted))
    return level


def _quantile(ordered: Floats, share: float) -> Floats:
    """Of each sorted row, rounded down. NaN sorts last, and is left out."""
    known = np.count_nonzero(ordered == ordered, axis=1)
    places = (np.maximum(known - 1, 0) * share).astype(np.int64)
    return np.take_along_axis(ordered, places[:, None], axis=1)[:, 0]


def _mean_by(group: Ints, values: Floats, groups: int) -> Floats:
    known = ~np.isnan(values)
    counts = sum_by(group, known, groups)
    return sum_by(group[known], values[known], groups) / np.where(counts > 0, counts, np.nan)
