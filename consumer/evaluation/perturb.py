"""Changes to a real incident that keep its cause, to see how well the ranker holds up."""

import zlib
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from blamerank.consumer.evaluation.case import NEW_KPI, Case, Window, as_input, case_of
from blamerank.consumer.evaluation.life import LIFE
from blamerank.scoring.compiled import Floats
from blamerank.scoring.ranker import RankerInput
from blamerank.scoring.signals import CPU, GENERIC, MEMORY, RATE, ROLE, SATURATED


def _noisy_series(case: Case, rng: Generator) -> None:
    """A third of the services each gain a spiky, a heavy-tailed and a wandering series."""
    times, count = case.times, len(case.times)
    for service in case.others(rng, max(case.size // 3, 1)):
        spiky = (rng.random(count) < 0.08) * rng.lognormal(3.0, 1.0, count)
        heavy = 1.0 + rng.pareto(1.5, count)
        wandering = 100.0 * np.exp(np.cumsum(rng.normal(0.0, 0.05, count)))
        for kpi, values in enumerate((spiky, heavy, wandering), NEW_KPI):
            case.windows.append(Window(service, -1, GENERIC, times, values, kpi))


def _busy_bystander(case: Case, rng: Generator) -> None:
    """A workload with no edges takes ten times the CPU and twice the memory, near the fault."""
    times = case.times
    busy = times >= case.injected + rng.uniform(-60.0, 30.0)
    for kind, usual, factor in ((CPU, 0.2, 10.0), (MEMORY, 3e8, 2.0)):
        values = usual * np.where(busy, factor, 1.0) * rng.lognormal(0.0, 0.03, len(times))
        case.windows.append(Window(case.size, -1, kind, times, values, case.kpi_of(kind)))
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
    **LIFE,
}


def perturbed(
    inputs: RankerInput,
    name: str | None,
    cause: int,
    injected: float,
    seed: str,
    earlier: Case | None = None,
) -> RankerInput:
    """The incident's series, graph and changes, under one perturbation or none."""
    case = case_of(inputs, cause, injected)
    case.earlier = earlier
    if name is not None:
        PERTURBATIONS[name](case, np.random.default_rng(zlib.crc32(f"{name} {seed}".encode())))
    return as_input(case, inputs)
