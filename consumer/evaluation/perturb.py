"""Changes to a real incident that keep its cause, to see how well the ranker holds up."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.ranker import Changes, Graph, RankerInput, Series
from blamerank.scoring.signals import CPU, GENERIC, MEMORY, RATE, ROLE, SATURATED


class Window(NamedTuple):
    """One series. `caller` is -1 unless it was measured on an edge."""

    service: int
    caller: int
    kind: int
    times: Floats
    values: Floats


@dataclass
class Case:
    """An incident's series, graph and changes, in a form that is easy to edit.

    Times are relative to the alert. `cause` is -1 if the label names no known service.
    """

    size: int
    edges: list[tuple[int, int]]
    windows: list[Window]
    cause: int
    injected: float
    changes: list[tuple[int, float, float, float]] = field(default_factory=list)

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

    def keep(self, wanted: Callable[[Window], Flags]) -> None:
        masks = [wanted(window) for window in self.windows]
        self.windows = [
            window._replace(times=window.times[mask], values=window.values[mask])
            for window, mask in zip(self.windows, masks, strict=True)
        ]

    def rewrite(self, values_of: Callable[[Window], Floats]) -> None:
        self.windows = [w._replace(values=values_of(w)) for w in self.windows if len(w.times)]


def _noisy_series(case: Case, rng: Generator) -> None:
    """A third of the services each gain a spiky, a heavy-tailed and a wandering series."""
    times, count = case.times, len(case.times)
    for service in case.others(rng, max(case.size // 3, 1)):
        spiky = (rng.random(count) < 0.08) * rng.lognormal(3.0, 1.0, count)
        heavy = 1.0 + rng.pareto(1.5, count)
        wandering = 100.0 * np.exp(np.cumsum(rng.normal(0.0, 0.05, count)))
        case.windows += [Window(service, -1, GENERIC, times, v) for v in (spiky, heavy, wandering)]


def _busy_bystander(case: Case, rng: Generator) -> None:
    """A workload with no edges takes ten times the CPU and twice the memory, near the fault."""
    times = case.times
    busy = times >= case.injected + rng.uniform(-60.0, 30.0)
    for kind, usual, factor in ((CPU, 0.2, 10.0), (MEMORY, 3e8, 2.0)):
        values = usual * np.where(busy, factor, 1.0) * rng.lognormal(0.0, 0.03, len(times))
        case.windows.append(Window(case.size, -1, kind, times, values))
    case.size += 1


def _busy_neighbour(case: Case, rng: Generator) -> None:
    """Another service of the system doubles its CPU use, some minutes before the fault."""
    [service], since = case.others(rng, 1), case.injected - rng.uniform(60.0, 300.0)
    case.rewrite(
        lambda w: w.values * (1.0 + (w.times >= since) * (w.service == service and w.kind == CPU))
    )


def _intermittent(case: Case, rng: Generator) -> None:
    """The fault comes in pulses, half of the time. In between, every series is as it was before."""
    pulse_s = max(case.step_s, -case.injected / rng.choice([4, 5, 6]))

    def pulsed(window: Window) -> Floats:
        calm = window.values[window.times < case.injected][-5:]
        off = (window.times >= case.injected) & ((window.times - case.injected) // pulse_s % 2 == 1)
        if not len(calm):
            return window.values
        return np.where(off, rng.choice(calm, len(off)), window.values)

    case.rewrite(pulsed)


def _drop_edges(share: float) -> Callable[[Case, Generator], None]:
    """What was measured on a lost edge stays, as a series of the callee."""

    def drop(case: Case, rng: Generator) -> None:
        case.edges = [edge for edge in case.edges if rng.random() >= share]

    return drop


def _harmless_deploys(case: Case, rng: Generator) -> None:
    """Three other services are deployed between five minutes before the fault and the alert."""
    for service in case.others(rng, 3):
        time = rng.uniform(case.injected - 300.0, 0.0)
        case.changes.append((service, time, 1.0, time))


def _smoothed(case: Case, _: Generator, samples: int = 3) -> None:
    """Each value is the mean of the last three, as under a longer rate window."""

    def mean(window: Window) -> Floats:
        count = len(window.values)
        totals = np.convolve(window.values, np.ones(samples))[:count]
        return np.asarray(totals / np.minimum(np.arange(1.0, count + 1.0), samples))

    case.rewrite(mean)


def _coarser(case: Case, rng: Generator) -> None:
    """Half as many samples, each the mean of two."""
    _smoothed(case, rng, 2)
    case.keep(lambda window: np.arange(len(window.times))[::-1] % 2 == 0)


def _gaps(case: Case, rng: Generator) -> None:
    """One scrape in seven of each service fails."""
    times = case.times
    failed = [times[rng.random(len(times)) < 1 / 7] for _ in range(case.size)]
    case.keep(lambda window: ~np.isin(window.times, failed[window.service]))


def _skewed_clocks(case: Case, rng: Generator) -> None:
    """Each service's samples are dated up to 15 s early."""
    skew_s = rng.uniform(0.0, 15.0, case.size)
    case.windows = [w._replace(times=w.times - skew_s[w.service]) for w in case.windows]


def _unknown_names(case: Case, _: Generator) -> None:
    """Resource series go by names that the signal table lacks."""
    case.windows = [
        w._replace(kind=GENERIC) if ROLE[w.kind] == SATURATED else w for w in case.windows
    ]


def _more_traffic(case: Case, rng: Generator) -> None:
    """All traffic rises by two thirds near the fault, and CPU use with it."""
    since = case.injected + rng.uniform(-120.0, 30.0)
    case.rewrite(
        lambda w: w.values * np.where((w.times >= since) & (w.kind in (RATE, CPU)), 5 / 3, 1)
    )


PERTURBATIONS: dict[str, Callable[[Case, Generator], None]] = {
    "unrelated noisy series": _noisy_series,
    "a busy bystander": _busy_bystander,
    "a busy neighbour": _busy_neighbour,
    "an intermittent fault": _intermittent,
    "half the edges missing": _drop_edges(0.5),
    "all edges missing": _drop_edges(1.0),
    "harmless deploys": _harmless_deploys,
    "coarser samples": _coarser,
    "smoothed samples": _smoothed,
    "failed scrapes": _gaps,
    "skewed clocks": _skewed_clocks,
    "unknown KPI names": _unknown_names,
    "more traffic": _more_traffic,
}


def perturbed(
    inputs: RankerInput, name: str | None, cause: int, injected: float, seed: str
) -> RankerInput:
    """The incident's series, graph and changes, under one perturbation or none.

    Conditions and logs are left out. Services keep their indices, and new ones follow them.
    """
    graph, series, changes = inputs.graph, inputs.series, inputs.changes
    windows = [
        Window(
            service,
            -1 if edge < 0 else int(graph.callers[edge]),
            kind,
            series.times[a:b],
            series.values[a:b],
        )
        for service, edge, kind, a, b in zip(
            series.service.tolist(),
            series.edge.tolist(),
            series.kind.tolist(),
            series.starts[:-1],
            series.starts[1:],
            strict=True,
        )
    ]
    edges = list(zip(graph.callers.tolist(), graph.callees.tolist(), strict=True))
    rows = list(
        zip(
            changes.service,
            changes.time,
            changes.weight,
            changes.start,
            strict=True,
        )
    )
    case = Case(graph.size, edges, windows, cause, injected, rows)
    if name is not None:
        PERTURBATIONS[name](case, np.random.default_rng(zlib.crc32(f"{name} {seed}".encode())))
    return _as_input(case, inputs)


def _as_input(case: Case, original: RankerInput) -> RankerInput:
    windows, index = case.windows, {edge: at for at, edge in enumerate(case.edges)}
    callers, callees = np.array(case.edges, np.int64).reshape(-1, 2).T.copy()
    service, time, weight, start = np.array(case.changes, float).reshape(-1, 4).T.copy()
    unknown = np.full(len(windows), np.nan)
    series = Series(
        np.array([w.service for w in windows], np.int64),
        np.array([index.get((w.caller, w.service), -1) for w in windows], np.int64),
        np.array([w.kind for w in windows], np.int64),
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
        cluster=None,
        limits=None,
    )
