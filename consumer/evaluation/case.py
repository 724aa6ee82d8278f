"""A labelled incident's input to the ranker, in a form that is easy to edit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from blamerank.scoring.cluster_input import ClusterInput
from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.grouped import floats, ints
from blamerank.scoring.ranker import Changes, Graph, RankerInput, Series

NEW_KPI = 100_000  # and up: names that no incident has


class Window(NamedTuple):
    """One series. `caller` is -1 unless it was measured on an edge."""

    service: int
    caller: int
    kind: int
    times: Floats
    values: Floats
    kpi: int  # a number for its name
    limit: float = np.nan


@dataclass
class Case:
    """Times are relative to the alert. `cause` is -1 if the label names no known service."""

    size: int
    edges: list[tuple[int, int]]
    windows: list[Window]
    cause: int
    injected: float
    changes: list[tuple[int, float, float, float]] = field(default_factory=list)
    cluster: ClusterInput | None = None
    earlier: "Case | None" = None  # the same system's previous incident

    @property
    def times(self) -> Floats:
        """The sample times of the longest series."""
        return max((window.times for window in self.windows), key=len)

    @property
    def step_s(self) -> float:
        return float(np.median(np.diff(self.times)))

    def others(self, rng: Generator, count: int) -> list[int]:
        """Some services, none of them the cause."""
        innocent = [service for service in range(self.size) if service != self.cause]
        return [int(s) for s in rng.choice(innocent, min(count, len(innocent)), replace=False)]

    def kpi_of(self, kind: int) -> int:
        return next((w.kpi for w in self.windows if w.kind == kind), NEW_KPI - 1 - kind)

    def keep(self, wanted: Callable[[Window], Flags]) -> None:
        masks = [wanted(window) for window in self.windows]
        self.windows = [
            window._replace(times=window.times[mask], values=window.values[mask])
            for window, mask in zip(self.windows, masks, strict=True)
        ]

    def rewrite(self, values_of: Callable[[Window], Floats]) -> None:
        self.windows = [w._replace(values=values_of(w)) for w in self.windows if len(w.times)]


def case_of(inputs: RankerInput, cause: int, injected: float) -> Case:
    """Conditions and logs are left out."""
    graph, series = inputs.graph, inputs.series
    callers = np.append(graph.callers, -1)[series.edge]
    kpis = series.kind if inputs.kpis is None else inputs.kpis
    limits = np.full(len(kpis), np.nan) if inputs.limits is None else inputs.limits
    times, values = (np.split(it, series.starts[1:-1]) for it in (series.times, series.values))
    about = series.service.tolist(), callers.tolist(), series.kind.tolist()
    windows = list(map(Window, *about, times, values, kpis.tolist(), limits.tolist()))
    edges = list(zip(graph.callers.tolist(), graph.callees.tolist(), strict=True))
    return Case(
        graph.size, edges, windows, cause, injected, list(zip(*inputs.changes, strict=True))
    )


def as_input(case: Case, original: RankerInput) -> RankerInput:
    """Services keep their indices, and new ones follow them."""
    windows, index = case.windows, {edge: at for at, edge in enumerate(case.edges)}
    callers, callees = np.array(case.edges, np.int64).reshape(-1, 2).T.copy()
    service, time, weight, start = np.array(case.changes, float).reshape(-1, 4).T.copy()
    unknown = np.full(len(windows), np.nan)
    series = Series(
        ints([w.service for w in windows]),
        ints([index.get((w.caller, w.service), -1) for w in windows]),
        ints([w.kind for w in windows]),
        np.cumsum([0, *(len(w.times) for w in windows)]),
        np.concatenate([w.times for w in windows]),
        np.concatenate([w.values for w in windows]),
        unknown,
        unknown,
    )
    return original._replace(
        graph=Graph(case.size, callers, callees, np.zeros(len(callers))),
        series=series,
        changes=Changes(service.astype(np.int64), time, weight, start),
        history=np.zeros(case.size),
        cluster=case.cluster,
        limits=floats([w.limit for w in windows]),
        kpis=np.unique([w.kpi for w in windows], return_inverse=True)[1],
    )
