"""The series and log lines that a view keeps, so that a reader can look beyond the lead."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice

import numpy as np

from blamerank.consumer.engine.state import rings
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.engine.state.windows import SeriesKey
from blamerank.consumer.incident_view import LogLines, SeriesTable
from blamerank.consumer.leads import Fact
from blamerank.consumer.logs.levels import SEVERITY
from blamerank.consumer.series_table import Series, pack

MAX_SERIES = 300
MAX_LOGS = 40
_STEPS = 40
_MAX_INSTANCES = 10  # series of one instance alone
_LEAST_BASELINE_S = 300.0
_LOGS_LEAD_S = 60.0  # a log line often comes before the shift that it explains


def series_each(views: int) -> int:
    """How many series each of so many views gets. In a storm, all of them would swamp Redis."""
    return max(MAX_SERIES // 10, MAX_SERIES * 10 // max(views, 10))


def series_table(
    system: System,
    facts: Sequence[Fact],
    near: Iterable[str],
    onset: float,
    end: float,
    sample_s: float,
    most: int,
) -> SeriesTable:
    """Means up to `end`. One step begins at the onset; `sample_s` is the time between samples."""
    span_s, sample_s = end - onset + max(end - onset, _LEAST_BASELINE_S), max(sample_s, 1.0)
    step_s = sample_s * math.ceil(span_s / _STEPS / sample_s)
    start = onset - step_s * (_STEPS - 1 - (end - onset) // step_s)
    keys = _keys(system, facts, near, most)
    rows = np.array([system.windows.rows[key] for key in keys], np.int64)
    starts, all_times, all_values = rings.read(
        system.windows.rings, rows, end, end - start + sample_s
    )
    names = [(key.service, key.caller, "", key.kpi) for key in keys]
    sizes, times, values = np.diff(starts).tolist(), [all_times], [all_values]
    of_instances = (
        (pod.get("service", fact["entity"]), "", pod["name"], shift["kpi"])
        for fact in facts
        if (pod := fact.get("instance"))
        for shift in pod["evidence"][:1]
    )
    for service, _, instance, kpi in islice(dict.fromkeys(of_instances), _MAX_INSTANCES):
        own_times, own_values = system.instance_samples(service, instance, kpi, end)
        names.append((service, "", instance, kpi))
        sizes.append(len(own_times))
        times.append(own_times)
        values.append(own_values)

    # A sample that comes a little early belongs to the step that it was due in.
    step = ((np.concatenate(times) + end - start + sample_s / 4) // step_s).astype(np.int64)
    within = (step >= 0) & (step < _STEPS)
    cell = (np.repeat(np.arange(len(names)), sizes) * _STEPS + step)[within]
    counts = np.bincount(cell, minlength=len(names) * _STEPS)
    sums = np.bincount(cell, np.concatenate(values)[within], len(counts))
    means = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan).reshape(-1, _STEPS)
    series = [Series(*name, system.windows.unit_of(name[3])) for name in names]
    return pack(series, round(start, 3), step_s, means)


def _keys(system: System, facts: Sequence[Fact], near: Iterable[str], most: int) -> list[SeriesKey]:
    """The series that moved, then the others of their entities and of those `near`, then any."""
    layout, rows = system.layout, system.windows.rows
    moved = (
        SeriesKey(service, caller, shift["kpi"])
        for fact in facts
        if (shift := fact.get("shift"))
        for caller, service in [shift.get("edge", ("", fact["entity"]))]
    )
    entities = dict.fromkeys([*near, *(fact["entity"] for fact in facts)])
    keys: dict[SeriesKey, None] = {}
    for key in chain(moved, *map(layout.own_keys, entities), layout.keys):
        if key in rows:
            keys[key] = None
        if len(keys) == most:
            break
    return list(keys)


def log_lines(system: System, onset: float, end: float) -> tuple[list[LogLines], int]:
    """The warnings and errors of an incident, and how many templates that is a choice of.

    Those that grew most come first, but each service's first before any service's second.
    """
    store, start = system.cluster.logs, onset - _LOGS_LEAD_S
    table = store.table()
    if not table.templates:
        return [], 0
    during, before = store.since(start, end), store.before(2 * start - end, start)
    rows = np.flatnonzero((during >= 0.5) & (table.severity >= SEVERITY["warning"]))
    rows = rows[np.argsort(-((during + 1.0) / (before + 1.0))[rows], kind="stable")]
    seen, turns = Counter[str](), {}
    for row in rows.tolist():
        turns[row] = seen[service := table.templates[row].service]
        seen[service] += 1
    return [
        LogLines(
            service=(template := table.templates[row]).service,
            level=template.level,
            example=template.example,
            count=round(during[row]),
            count_before=round(before[row]),
            first_seen=template.first_seen,
        )
        for row in sorted(turns, key=turns.__getitem__)[:MAX_LOGS]
    ], len(rows)
