"""Rolling windows: which series lives in which ring, and buffered writes to them."""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from blamerank.consumer.engine.limits import MAX_SERIES, MAX_SERVICES, MAX_TEXT_CHARS, LimitError
from blamerank.consumer.engine.state import rings
from blamerank.consumer.engine.state.history import remember
from blamerank.consumer.engine.state.shares import Shares
from blamerank.consumer.events import KpiMeaning
from blamerank.scoring import signals

_BUFFERED_EVENTS = 512
_MAX_CACHED_NAMES = 2 * MAX_SERIES
_MAX_SERVICES_REFUSED = 100
_MAX_MEANINGS = 5_000


class SeriesKey(NamedTuple):
    """`caller` is empty for a service's own series, and set for one measured on an edge."""

    service: str
    caller: str
    kpi: str


class Refused(NamedTuple):
    """What was left out of one service's samples for being over a limit."""

    count: int  # type: ignore[assignment]  # values so far
    ts: float  # of the last
    example: str  # a KPI name; or a service's, for those past the limit of services


class Windows:
    def __init__(self, keys: Iterable[SeriesKey] = ()) -> None:
        self.rows = {key: row for row, key in enumerate(keys)}
        self.queries: dict[SeriesKey, str] = {}
        self.refused: dict[str, Refused] = {}  # by service; "" for those past the limit of services
        self.meanings: dict[str, KpiMeaning] = {}  # of the KPIs that sources have declared
        self.version = 0  # moves whenever the set of series does, or a meaning
        # Room for all from the start costs nothing until it is used, while growing would copy.
        self._room = rings.allocate(max(MAX_SERIES, len(self.rows)))
        self._rings = self._room.first(len(self.rows))
        self._free: list[int] = []  # the rows of evicted series
        self._count_shares()
        # A source sends the same KPI names every time, so one look-up finds all their rows.
        self._rows_by_names: dict[tuple[str, ...], list[int]] = {}
        self._cached_names = 0
        self._stamps: list[float] = []
        self._sizes: list[int] = []
        self._targets: list[int] = []
        self._values: list[float] = []

    @property
    def service_count(self) -> int:
        return len(self._shares.series)

    @property
    def rings(self) -> rings.Rings:
        """The rings, with every buffered sample written."""
        self.flush()
        return self._rings

    def add(self, service: str, caller: str, ts: float, kpis: Mapping[str, float]) -> None:
        """Store the values. One with the time of an earlier value of its series replaces it.

        If some are over a limit, the others are stored before `LimitError` is raised.
        """
        rows = self._rows_by_names.get((service, caller, *kpis))
        if rows is None:
            rows = self._place(service, caller, ts, kpis)
        self._stamps.append(ts)
        self._sizes.append(len(rows))
        self._targets += rows
        self._values += kpis.values()
        if len(self._stamps) >= _BUFFERED_EVENTS:
            self.flush()

    def declare(self, kpi: str, meaning: KpiMeaning) -> None:
        if self.meanings.get(kpi) != meaning:
            remember(self.meanings, kpi, meaning, _MAX_MEANINGS)
            self.version += 1

    def kind_of(self, kpi: str) -> int:
        meaning = self.meanings.get(kpi)
        if meaning and meaning.role:
            return signals.kind_of(kpi, meaning.role, meaning.unit)
        return signals.guess_kind(kpi)

    def unit_of(self, kpi: str) -> str:
        kpi = kpi.removesuffix(signals.LIMIT_SUFFIX)
        if (meaning := self.meanings.get(kpi)) and meaning.unit is not None:
            return meaning.unit
        return signals.SIGNALS[self.kind_of(kpi)].unit

    def note_queries(self, service: str, caller: str, queries: Mapping[str, str]) -> None:
        for kpi, query in queries.items():
            key = SeriesKey(service, caller, kpi)
            if key in self.rows and len(query) <= MAX_TEXT_CHARS:
                self.queries[key] = query

    def flush(self) -> None:
        if not self._stamps:
            return
        rings.write(
            self._rings,
            np.array(self._stamps, np.float64),
            np.array(self._sizes, np.int64),
            np.fromiter(self._targets, np.int64, len(self._targets)),
            np.fromiter(self._values, np.float64, len(self._values)),
        )
        self._stamps, self._sizes, self._targets, self._values = [], [], [], []

    def evict(self, before: float, names: Container[str] = ()) -> None:
        """Free the series that have had no sample since `before`, and all of these entities'."""
        departed = rings.latest(self.rings) < before
        for key, row in list(self.rows.items()):
            if not (departed[row] or key.service in names or key.caller in names):
                continue
            del self.rows[key]
            for array in self._rings:
                array[row] = 0
            self._free.append(row)
            self.queries.pop(key, None)
            self._rows_by_names, self._cached_names = {}, 0
            self.version += 1
        self._count_shares()

    def _count_shares(self) -> None:
        self._shares = Shares()
        for key in self.rows:
            self._shares.take(*key)

    def _place(self, service: str, caller: str, ts: float, kpis: Mapping[str, float]) -> list[int]:
        """The rows for these KPIs, with new ones as needed."""
        keys = [SeriesKey(service, caller, kpi) for kpi in kpis]
        reasons = {}
        for key in keys:
            if key not in self.rows:
                if reason := self._shares.why_not(*key):
                    reasons[key.kpi] = reason
                else:
                    self._open_series(key)
        if reasons:
            if kept := {kpi: value for kpi, value in kpis.items() if kpi not in reasons}:
                self.add(service, caller, ts, kept)
            example, reason = next(iter(reasons.items()))
            self._note_refusal(service, example, len(reasons), ts)
            raise LimitError(f"{reason}; {len(kept)} of the event's {len(kpis)} KPIs were kept")
        self._cached_names += len(keys) + 1
        if self._cached_names > _MAX_CACHED_NAMES:
            self._rows_by_names, self._cached_names = {}, len(keys) + 1
        rows = self._rows_by_names[service, caller, *kpis] = [self.rows[key] for key in keys]
        return rows

    def _open_series(self, key: SeriesKey) -> None:
        if self._free:
            self.rows[key] = self._free.pop()
        else:
            self.rows[key] = len(self.rows)
            self._rings = self._room.first(len(self.rows))
        self._shares.take(*key)
        self.version += 1

    def _note_refusal(self, service: str, example: str, count: int, ts: float) -> None:
        if service not in self._shares.series and self.service_count >= MAX_SERVICES:
            service, example = "", service
        earlier = self.refused.pop(service, Refused(0, ts, example))
        self.refused[service] = Refused(earlier.count + count, max(ts, earlier.ts), example)
        if len(self.refused) > _MAX_SERVICES_REFUSED:
            del self.refused[next(iter(self.refused))]
