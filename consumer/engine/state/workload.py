"""One service's pods, and the rounds in which they report.

Its operations and versions, and those of an edge, are kept in the same way, each as a `Pod`.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from operator import mul, sub

import msgspec

from blamerank.consumer.engine.state.pod_table import SLOTS, WIDTH, PodTable
from blamerank.scoring.parameters.cluster import ClusterParameters
from blamerank.scoring.signals import (
    AVAILABILITY,
    ERRORS,
    HIGHEST,
    MEAN_BY_CALLS,
    MEMORY,
    RATE,
    SIGNALS,
    SUM,
)

NEVER = -1.0  # as a time
# These are states and counts, and become conditions. They are not kept as a pod's series.
READY, RESTARTS = "ready", "restarts"
_OWN_FOR_S = 600.0  # pods stand in for a service's own series once it is this old
# The latest rounds are all kept, for samples that come late. Older ones are thinned out.
_THINNED = 16
_STEP_GROWTH = 1.02  # each round: a slower source is followed, and a missed sample is not
_BASELINE_S = 3600.0
_WARM_UP_S = ClusterParameters().warm_up_s


class Pod(msgspec.Struct, omit_defaults=True, gc=False):
    last_seen: float  # in any event
    node: str | None = None  # as `node/NAME`
    sampled: float = NEVER  # its latest sample
    born: float = NEVER  # its first sample, unless it was there when watching began
    rows: dict[str, int] = {}  # by KPI, in the `PodTable`
    ready: bool | None = None
    ready_at: float = NEVER
    restarts: float | None = None
    restarts_at: float = NEVER
    operation: str | None = None
    version: str | None = None


class Workload(msgspec.Struct, omit_defaults=True):
    """A round is one sample from each pod. Pods need not report at quite the same moment."""

    pods: dict[str, Pod] = {}
    kpis: list[str] = []
    step_s: float = 0.0  # the least time between two samples of one pod; 0 until it is known
    rounds: list[float] = []  # when each began, ascending
    slots: list[int] = []  # per round, in the `PodTable`
    arrived: int = 0  # values in the latest round
    expected: int = 0  # values in the round before it
    pending: list[float] = []  # the rounds whose values are not rolled up yet
    restarts: float | None = None  # of all its pods, past and present
    restarts_at: float = NEVER  # the round for which they were last rolled up
    own: dict[str, float] = {}  # the KPIs that the service reports itself, and when it last did
    queries: dict[str, str] = {}
    edge: tuple[str, str] | None = None  # its callee and caller, if these are the parts of an edge

    def key(self, name: str) -> tuple[str, str]:
        """The service and caller under which the windows hold the whole of this workload."""
        return self.edge or (name, "")

    def note_own(self, ts: float, kpis: Iterable[str]) -> None:
        """The service reports these KPIs itself, so its pods' are not rolled up."""
        for kpi in kpis:
            if (kpi in self.kpis or kpi == RESTARTS) and ts > self.own.get(kpi, NEVER):
                self.own[kpi] = ts

    def has_own(self, kpi: str, ts: float) -> bool:
        return kpi in self.own and ts - self.own[kpi] < _OWN_FOR_S

    def round_at(self, ts: float) -> int | None:
        """The position of the round that a sample of this time belongs to."""
        position = bisect_right(self.rounds, ts) - 1
        if position >= 0 and ts - self.rounds[position] <= 0.9 * self.step_s:
            return position
        return None

    def open_round(self, ts: float, table: PodTable) -> int | None:
        """Its position; None if it is older than the rounds that are all kept."""
        slot = len(self.slots)
        if slot == SLOTS:
            if ts < self.rounds[_THINNED]:
                return None
            slot = self._drop_round(self._least_needed(), table)
        position = bisect_right(self.rounds, ts)
        if position == len(self.rounds):
            self.arrived, self.expected = 0, self.arrived
            self.step_s *= _STEP_GROWTH
        self.rounds.insert(position, ts)
        self.slots.insert(position, slot)
        return position

    def _drop_round(self, position: int, table: PodTable) -> int:
        """Returns its slot, emptied."""
        del self.rounds[position]
        slot, cells = self.slots.pop(position), table.cells
        for pod in self.pods.values():
            for row in pod.rows.values():
                cells[row * WIDTH + slot] = math.nan
        return slot

    def _least_needed(self) -> int:
        """The oldest round if it is past use, else the old one whose neighbours are closest."""
        rounds = self.rounds
        if rounds[-1] - rounds[1] >= _BASELINE_S:
            return 0
        gaps: list[float] = list(map(sub, rounds[2 : _THINNED + 2], rounds))
        return 1 + gaps.index(min(gaps))

    def rolled_up(
        self, position: int, kpis: list[str], table: PodTable, kind_of: Callable[[str], int]
    ) -> dict[str, float]:
        """The service's values in one round, each by its signal's roll-up.

        A pod that is warming up is slow and busy for no fault.
        """
        ts, slot, cells = self.rounds[position], self.slots[position], table.cells
        warm: dict[str, list[tuple[float, float]]] = {kpi: [] for kpi in kpis}  # values and calls
        warming: dict[str, list[tuple[float, float]]] = {}
        for pod in self.pods.values():
            row = pod.rows.get("call_rate")
            calls = 0.0 if row is None or not (rate := cells[row * WIDTH + slot]) > 0.0 else rate
            is_warm = pod.born == NEVER or ts - pod.born >= _WARM_UP_S
            for kpi, row in pod.rows.items():
                if kpi in warm and (value := cells[row * WIDTH + slot]) == value:
                    if is_warm or kind_of(kpi) in (RATE, ERRORS, MEMORY, AVAILABILITY):
                        warm[kpi].append((value, calls))
                    else:
                        warming.setdefault(kpi, []).append((value, calls))
        return {
            kpi: _combined(SIGNALS[kind_of(kpi)].roll_up, found)
            for kpi in kpis
            if (found := warm[kpi] or warming.get(kpi))
        }


def _combined(roll_up: int, found: list[tuple[float, float]]) -> float:
    """Of pods' values and calls. `fsum` makes the pods' order irrelevant."""
    if roll_up == HIGHEST:
        return max(found)[0]
    values, calls = zip(*found, strict=True)
    if roll_up == SUM:
        return math.fsum(values)
    if roll_up == MEAN_BY_CALLS and (total := math.fsum(calls)):
        return math.fsum(map(mul, values, calls)) / total
    return math.fsum(values) / len(values)
