"""The values of one poll, and which of them the stream has not had yet."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from blamerank.consumer.events import Edge, Event, Sample
from blamerank.consumer.sources.metrics.api import Grid
from blamerank.consumer.sources.metrics.dialect import Dialect
from blamerank.scoring.compiled import Floats
from blamerank.scoring.signals import HIGHEST, SIGNALS, SUM

LINK = ""  # stands in for a KPI on an edge that is seen, but not measured
_DIGITS = 7
_CORRECTION = 0.005  # a value read again is sent again if it differs by this share
_UNDERCOUNT = 1.1
_REDESCRIBE_S = 3600


class Subject(NamedTuple):
    """An entity; with `caller`, an edge to it; with `instance` or `operation`, a part of it."""

    service: str
    caller: str = ""
    instance: str = ""
    node: str = ""
    operation: str = ""


class Reading(NamedTuple):
    """One value for each time of the grid, and how to write the query that shows them."""

    values: Floats
    query: Callable[[], str] | None = None
    ours: bool = True  # false for the user's own query, which is never rewritten


Readings = dict[Subject, dict[str, Reading]]


def rolled_up(kind: int, parts: Sequence[Floats]) -> Floats:
    """An entity's values, from those of its instances. NaN where none has one."""
    if len(parts) == 1:
        return parts[0]
    rows, how = np.array(parts), SIGNALS[kind].roll_up
    if how == HIGHEST:  # a sum would double in every rollout
        return np.asarray(np.fmax.reduce(rows))
    reporting = (~np.isnan(rows)).sum(axis=0)
    shares = 1 if how == SUM else np.maximum(reporting, 1)
    return np.where(reporting > 0, np.nansum(rows, axis=0) / shares, np.nan)


class Outbox:
    """Turns readings into events: every new step, and the earlier ones whose values changed."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._grid = Grid(0, 0, 0)
        self._rows: dict[tuple[Subject, str], int] = {}
        self._sent: Floats = np.empty((0, 0))
        self._described: set[tuple[Subject, str]] = set()
        self.undercounted: dict[Subject, int] = {}  # the first step whose traffic was sent too low

    def events(self, readings: Readings, grid: Grid, since: float) -> list[Event]:
        keys = [(subject, kpi) for subject in sorted(readings) for kpi in readings[subject]]
        values = np.array([readings[subject][kpi].values for subject, kpi in keys])
        values = _rounded(values.reshape(len(keys), len(grid.times)))
        earlier = self._earlier(keys, values, grid, since)
        same = np.isclose(values, earlier, rtol=_CORRECTION, atol=0.0)
        traffic = [
            row
            for row, (subject, kpi) in enumerate(keys)
            if kpi == "call_rate" and not subject.operation  # those come and go by admission
        ]
        grown = values[traffic] > _UNDERCOUNT * np.nan_to_num(earlier[traffic])
        grown &= np.array(grid.times) <= since
        self.undercounted = {
            keys[traffic[row]][0]: grid.times[grown[row].argmax()]
            for row in np.flatnonzero(grown.any(axis=1)).tolist()
        }
        if grid.end // _REDESCRIBE_S != self._grid.end // _REDESCRIBE_S:
            self._described.clear()
        self._grid, self._rows = grid, {key: row for row, key in enumerate(keys)}
        self._sent = np.where(same | np.isnan(values), earlier, values)

        events: list[Event] = []
        for column, ts in enumerate(grid.times):
            changed = np.flatnonzero(~same[:, column] & ~np.isnan(values[:, column]))
            numbers = values[:, column].tolist()
            for subject in dict.fromkeys(keys[row][0] for row in changed.tolist()):
                own = readings[subject]
                first = self._rows[subject, next(iter(own))]
                pairs = zip(own, numbers[first : first + len(own)], strict=True)
                kpis = {kpi: value for kpi, value in pairs if value == value and kpi != LINK}
                events.append(self._event(float(ts), subject, kpis, own))
        return events

    def _earlier(
        self, keys: list[tuple[Subject, str]], values: Floats, grid: Grid, since: float
    ) -> Floats:
        """What the stream holds for each key and time; NaN for nothing."""
        # Steps from before this process's memory are taken to have been sent as they are now.
        earlier = np.where(np.array(grid.times) <= since, values, np.nan)
        if grid.step == self._grid.step:
            padded = np.vstack([self._sent, np.full(self._sent.shape[1], np.nan)])
            rows = [self._rows.get(key, -1) for key in keys]
            for column, ts in enumerate(grid.times):
                if ts <= since and ts in self._grid.times:
                    earlier[:, column] = padded[rows, self._grid.times.index(ts)]
        return earlier

    def _event(
        self, ts: float, subject: Subject, kpis: dict[str, float], own: dict[str, Reading]
    ) -> Event:
        # One query shows all of a service's pods or routes, so only the first of them carries it.
        described = subject
        if subject.instance or subject.operation:
            described = Subject(subject.service, instance="pods" if subject.instance else "routes")
        queries = {}
        for kpi in kpis:
            if (described, kpi) not in self._described and (query := own[kpi].query):
                self._described.add((described, kpi))
                text = query()
                queries[kpi] = self._dialect.write(text) if own[kpi].ours else text
        if subject.caller:
            return Edge(ts, subject.caller, subject.service, kpis=kpis, queries=queries or None)
        pod, node = subject.instance or None, subject.node or None
        return Sample(
            ts, subject.service, kpis, queries or None, pod, node, subject.operation or None
        )


def _rounded(values: Floats) -> Floats:
    """To a few significant digits, which takes a fifth off the stream."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(_DIGITS - np.ceil(np.log10(np.abs(values))), 0, 20)
        rounded: Floats = np.round(values * scale) / scale
    return np.where(np.isfinite(rounded), rounded, np.nan)
