"""Every service's pods: their nodes and their series, rolled up into the service's own.

One more store of this kind holds the operations, and one the versions.
"""

from bisect import bisect_left
from contextlib import suppress

import msgspec
import numpy as np

from blamerank.consumer.engine.limits import LimitError, capped
from blamerank.consumer.engine.state.pod_table import WIDTH, PodTable
from blamerank.consumer.engine.state.windows import SeriesKey, Windows
from blamerank.consumer.engine.state.workload import NEVER, READY, RESTARTS, Pod, Workload
from blamerank.consumer.events import Sample
from blamerank.scoring.compiled import Floats
from blamerank.scoring.signals import RATE

MAX_PODS = 20_000
MAX_POD_SERIES = 120_000
MAX_POD_KPIS = 32  # names, over the pods of one service
KEPT_S = 1800.0  # a pod that left is still the baseline of those that replace it
_FIRST_LOOK_S = 30.0  # pods first seen this soon after watching began were there already
_LARGEST = 1e30  # fits a float32


class SavedInstances(msgspec.Struct):
    workloads: dict[str, Workload] = {}
    owners: dict[str, str] = {}
    values: bytes = b""
    first: float = NEVER
    latest: float = NEVER


class Instances:
    def __init__(self, saved: SavedInstances | None = None) -> None:
        saved = saved or SavedInstances()
        self.workloads, self.table = saved.workloads, PodTable(saved.values)
        self.owners = saved.owners  # each pod's service
        self.first, self.latest = saved.first, saved.latest  # sample times, of any pod
        self.table.reclaim(
            (row, workload.kpis.index(kpi))
            for workload in self.workloads.values()
            for pod in workload.pods.values()
            for kpi, row in pod.rows.items()
        )
        self._count = sum(len(workload.pods) for workload in self.workloads.values())

    def save(self) -> SavedInstances:
        return SavedInstances(
            self.workloads, self.owners, self.table.pack(), self.first, self.latest
        )

    def see(self, service: str, instance: str, ts: float) -> tuple[Workload, Pod]:
        """The pod's record, made if need be."""
        workload = self.workloads.get(service)
        if workload is None or (pod := workload.pods.get(instance)) is None:
            if self._count >= MAX_PODS:
                raise LimitError(f"over the limit of {MAX_PODS:,} pods")
            workload = self.workloads.setdefault(service, Workload())
            pod = workload.pods[instance] = Pod(ts)
            self.owners[instance] = service
            self._count += 1
        elif ts > pod.last_seen:
            pod.last_seen = ts
        return workload, pod

    def add(self, sample: Sample, workload: Workload, pod: Pod, windows: Windows) -> None:
        """Store a pod's values. As in the windows, a later one for the same time replaces it."""
        ts, rows = sample.ts, pod.rows
        if new := [kpi for kpi in sample.kpis if kpi not in rows and kpi not in (READY, RESTARTS)]:
            self._place(sample, workload, pod, sorted(new), windows)
        if ts > pod.sampled:
            self._advance(workload, pod, ts)
        for kpi, query in (sample.queries or {}).items():
            if kpi in rows or kpi == RESTARTS:
                workload.queries[kpi] = capped(query) or ""
                if kpi not in workload.own:
                    windows.note_queries(*workload.key(sample.service), {kpi: query})
        position = workload.round_at(ts)
        if position is None:
            if workload.pending:
                self._roll_up(sample.service, workload, windows)
            if (position := workload.open_round(ts, self.table)) is None:
                return

        slot, cells = workload.slots[position], self.table.cells
        added, changed = 0, False
        for kpi, value in sample.kpis.items():
            if (row := rows.get(kpi)) is not None and -_LARGEST <= value <= _LARGEST:
                cell = row * WIDTH + slot
                old, cells[cell] = cells[cell], value
                added += old != old
                changed = changed or cells[cell] != old
        if changed and (began := workload.rounds[position]) not in workload.pending:
            workload.pending.append(began)
        if added and position == len(workload.rounds) - 1:
            workload.arrived += added
            if workload.arrived - added < workload.expected <= workload.arrived:
                self._roll_up(sample.service, workload, windows)

    def count_restarts(
        self, sample: Sample, workload: Workload, pod: Pod, windows: Windows
    ) -> float:
        """How many restarts are new in this sample. The service's count is that of all its pods."""
        total = sample.kpis[RESTARTS]
        if sample.ts < pod.restarts_at or not 0.0 <= total <= _LARGEST:
            return 0.0
        if workload.restarts is None:
            workload.restarts = 0.0
            if SeriesKey(sample.service, "", RESTARTS) in windows.rows:
                workload.own[RESTARTS] = sample.ts
        earlier = pod.restarts or 0.0
        if total < earlier and sample.ts == pod.restarts_at:
            return 0.0
        # A lower count is that of a new pod under the old name.
        new = total - earlier if total >= earlier else total
        pod.restarts, pod.restarts_at = total, sample.ts
        workload.restarts += new
        at = workload.rounds[-1]
        if (new or at != workload.restarts_at) and not workload.has_own(RESTARTS, sample.ts):
            workload.restarts_at = at
            windows.add(sample.service, "", at, {RESTARTS: workload.restarts})
        return new

    def owner_of(self, instance: str, suspect: str) -> str:
        """The service of a suspect's pod. A node's pods are those of other services."""
        return suspect if suspect in self.workloads else self.owners.get(instance, suspect)

    def roll_up(self, windows: Windows) -> None:
        """Write what is pending, before the windows are read."""
        for service, workload in self.workloads.items():
            if workload.pending:
                self._roll_up(service, workload, windows, final=False)

    def samples(self, service: str, instance: str, kpi: str, end: float) -> tuple[Floats, Floats]:
        """One pod's series up to `end`: its times, relative to `end`, and its values."""
        workload = self.workloads.get(service)
        if workload is None or (pod := workload.pods.get(instance)) is None or kpi not in pod.rows:
            return np.zeros(0), np.zeros(0)
        times = np.array(workload.rounds, np.float64) - end
        values = self.table.values[pod.rows[kpi], workload.slots].astype(np.float64)
        kept = (times <= 0.0) & ~np.isnan(values)
        return times[kept], values[kept]

    def labels(self, service: str, name: str) -> dict[str, object]:
        """What tells this part from its siblings, as fields of a lead's `Evidence`."""
        workload = self.workloads[service]
        pod, versions = workload.pods[name], {pod.version for pod in workload.pods.values()}
        labels = {
            "edge": workload.edge and list(reversed(workload.edge)),
            "operation": pod.operation,
            "version": pod.version if len(versions) > 1 else None,
        }
        return {field: value for field, value in labels.items() if value}

    def evict(self, before: float) -> bool:
        """Forget the pods that nothing has mentioned since `before`. True if there were any."""
        count = self._count
        for service, workload in list(self.workloads.items()):
            for name in [name for name, pod in workload.pods.items() if pod.last_seen < before]:
                self.table.release(workload.pods.pop(name).rows.values())
                if self.owners.get(name) == service:
                    del self.owners[name]
                self._count -= 1
            if not workload.pods:
                del self.workloads[service]
        return self._count < count

    def is_crowded(self) -> bool:
        return self._count >= MAX_PODS or len(self.table) > MAX_POD_SERIES - MAX_POD_KPIS

    def _advance(self, workload: Workload, pod: Pod, ts: float) -> None:
        if pod.sampled != NEVER:
            workload.step_s = min(ts - pod.sampled, workload.step_s or np.inf)
        elif self.first != NEVER and ts > self.first + _FIRST_LOOK_S:
            pod.born = ts
        pod.sampled = ts
        if ts > self.latest:
            self.latest = ts
        if ts < self.first or self.first == NEVER:
            self.first = ts

    def _place(
        self, sample: Sample, workload: Workload, pod: Pod, kpis: list[str], windows: Windows
    ) -> None:
        unseen = [kpi for kpi in kpis if kpi not in workload.kpis]
        if len(workload.kpis) + len(unseen) > MAX_POD_KPIS:
            raise LimitError(f"over the limit of {MAX_POD_KPIS} KPIs for the pods of one service")
        if len(self.table) + len(kpis) > MAX_POD_SERIES:
            raise LimitError(f"over the limit of {MAX_POD_SERIES:,} pod series")
        key = workload.key(sample.service)
        own = [kpi for kpi in unseen if SeriesKey(*key, kpi) in windows.rows]
        if unseen:  # NaN takes a place in the windows, or is refused now, and writes nothing
            windows.add(*key, sample.ts, dict.fromkeys(unseen, np.nan))
        workload.kpis += unseen
        workload.own.update(dict.fromkeys(own, sample.ts))
        for kpi in kpis:
            pod.rows[kpi] = self.table.allocate(workload.kpis.index(kpi))

    def _roll_up(
        self, service: str, workload: Workload, windows: Windows, final: bool = True
    ) -> None:
        """Unless `final`, the latest round may still lack pods. Its sum would look like a drop."""
        pending, workload.pending = workload.pending, []
        for ts in sorted(pending):
            kpis = [kpi for kpi in workload.kpis if not workload.has_own(kpi, ts)]
            if not final and ts == workload.rounds[-1] and workload.arrived < workload.expected:
                workload.pending.append(ts)
                kpis = [kpi for kpi in kpis if windows.kind_of(kpi) != RATE]
            position = bisect_left(workload.rounds, ts)
            if kpis and (values := workload.rolled_up(position, kpis, self.table, windows.kind_of)):
                # A limit would have refused the pod's first sample, which took the series' place.
                with suppress(LimitError):
                    windows.add(*workload.key(service), ts, values)
