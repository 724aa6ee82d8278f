"""The instances, versions or operations of every service at one moment, as a ranker's arrays."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from blamerank.consumer.engine.state.conditions import EXPIRY_S
from blamerank.consumer.engine.state.instances import Instances
from blamerank.consumer.engine.state.pod_table import NO_SAMPLE, WIDTH
from blamerank.consumer.engine.state.windows import Windows
from blamerank.consumer.engine.state.workload import NEVER, Pod, Workload
from blamerank.scoring.cluster_input import PartSeries
from blamerank.scoring.compiled import Floats, Ints
from blamerank.scoring.grouped import floats, ints
from blamerank.scoring.signals import AVAILABILITY, DIRECTION, UP

MISSED_STEPS = 2.5  # that a part may be silent for, and still be there
_RECENT, _BASELINE = 5, 7  # samples of each series
_BASELINE_SHARE = 0.7  # of the time before the alert; the fault may have begun in the rest
_NO_SAMPLES = [NO_SAMPLE] * (_RECENT + _BASELINE)


class PartsView(NamedTuple):
    store: Instances
    workloads: dict[str, Workload]
    # Per part:
    names: list[str]
    records: list[Pod]
    owner: Ints  # its place in `workloads`
    entity: Ints
    born: Floats
    series: PartSeries
    kpis: list[str]  # per group of series

    def series_key(self, row: int) -> tuple[str, str, str]:
        """The workload, part and KPI of one of the `series`."""
        part = self.series.part[row]
        owner = list(self.workloads)[self.owner[part]]
        return owner, self.names[part], self.kpis[self.series.group[row]]


def parts_view(
    store: Instances, windows: Windows, index: Mapping[str, int], began: float, now: float
) -> PartsView:
    by_key = {key: w for key, w in store.workloads.items() if w.key(key)[0] in index}
    workloads = by_key.values()
    records = [pod for workload in workloads for pod in workload.pods.values()]
    names = [name for workload in workloads for name in workload.pods]
    owner = np.repeat(np.arange(len(workloads)), [len(w.pods) for w in workloads])
    entity = ints([index[w.key(key)[0]] for key, w in by_key.items()])[owner]
    born = floats([pod.born for pod in records])
    born = np.where((born == NEVER) | (born > now), -np.inf, born - now)

    kpis = [kpi for workload in workloads for kpi in workload.kpis]
    first_group = np.cumsum([0, *(len(workload.kpis) for workload in workloads)])
    rows = np.fromiter(chain.from_iterable([pod.rows.values() for pod in records]), np.int64)
    part = np.repeat(np.arange(len(records)), [len(pod.rows) for pod in records])
    group = first_group[owner[part]] + store.table.places[rows]
    kind = ints(list(map(windows.kind_of, kpis)))[group]
    # A part cannot stand out by its traffic: the balancer, or the users, decide who gets the calls.
    judged = (DIRECTION[kind] == UP) | (kind == AVAILABILITY)
    rows, part, group, kind = rows[judged], part[judged], group[judged], kind[judged]

    chosen = chain.from_iterable([_slots(workload, began, now) for workload in workloads])
    slots = np.fromiter(chosen, np.int64).reshape(len(workloads), _RECENT + _BASELINE)
    values = store.table.values.take(slots[owner[part]] + WIDTH * rows[:, None]).astype(np.float64)
    series = PartSeries(
        part, entity[part], born[part], kind, group, values[:, :_RECENT], values[:, _RECENT:]
    )
    return PartsView(store, by_key, names, records, owner, entity, born, series, kpis)


def _slots(workload: Workload, began: float, now: float) -> list[int]:
    """Those of the latest rounds, then those of the baseline."""
    rounds, slots = workload.rounds, workload.slots
    end = bisect_right(rounds, now)
    if not end or now - rounds[end - 1] > EXPIRY_S + MISSED_STEPS * workload.step_s:
        return _NO_SAMPLES
    # The latest round may still be arriving, which would leave most pods with a gap.
    if end == len(rounds) and end > _RECENT and 2 * workload.arrived < workload.expected:
        end -= 1
    calm = min(bisect_right(rounds, rounds[0] + _BASELINE_SHARE * (began - rounds[0])), end - 2)
    recent = slots[max(end - _RECENT, 0) : end]
    baseline = slots[: calm : math.ceil(calm / _BASELINE)] if calm > 0 else []
    before, after = _NO_SAMPLES[len(recent) : _RECENT], _NO_SAMPLES[len(baseline) : _BASELINE]
    return before + recent + baseline + after
