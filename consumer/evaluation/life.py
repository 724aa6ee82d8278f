"""Perturbations that add what goes on in any real system beside its fault."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from blamerank.consumer.evaluation.case import NEW_KPI, Case, Window
from blamerank.scoring.cluster_input import (
    CORDONED,
    DOWN,
    INSTANCES,
    REMOVED,
    ClusterInput,
    Conditions,
    Logs,
    PartSeries,
    Pods,
)
from blamerank.scoring.facts import NONE
from blamerank.scoring.grouped import floats, ints
from blamerank.scoring.signals import CPU, ERRORS, GENERIC, LATENCY, guess_kind

EARLIER_FAULT = "an earlier fault"
_NODES = 3
_CALM_S, _CALM_SAMPLES = 150.0, 3  # between an earlier fault and this one
_BIN_S, _BINS = 30.0, 40
_NAMES = {LATENCY: "handler_duration_seconds", ERRORS: "handler_failure_ratio"}


def _earlier_fault(case: Case, _: Generator) -> None:
    """The system's previous incident is put just before this one, at this one's usual levels."""
    if (earlier := case.earlier) is None or earlier.cause == case.cause:
        return
    since = case.injected - max(_CALM_S, _CALM_SAMPLES * case.step_s)
    case.keep(lambda window: window.times >= since)
    shift_s = case.times[0] - case.step_s - earlier.times[-1]
    theirs = {(w.service, w.caller, w.kpi): w for w in earlier.windows if len(w.times)}

    def joined(own: Window) -> Window:
        other = theirs.get((own.service, own.caller, own.kpi))
        if other is None or not len(own.times):
            return own
        usual = np.median(own.values[:_CALM_SAMPLES])
        before = np.median(other.values[other.times <= max(earlier.injected, other.times[0])])
        values = other.values * (usual / before if usual > 0.0 and before > 0.0 else 1.0)
        return own._replace(
            times=np.append(other.times + shift_s, own.times), values=np.append(values, own.values)
        )

    case.windows = list(map(joined, case.windows))


def _on_nodes(case: Case) -> ClusterInput:
    """Every service gets a pod on each of three new nodes. The last entity is a fourth node."""
    services, size = case.size, case.size + _NODES + 1
    node = services + np.arange(services * _NODES) % _NODES
    always = np.full(len(node), np.inf)
    pods = Pods(np.arange(len(node)) // _NODES, node, -always, always, always > 0.0)
    none, nothing, never = ints([]), floats([]), floats([]) > 0.0
    series = PartSeries(none, none, nothing, none, none, np.zeros((0, 5)), np.zeros((0, 7)))
    conditions = Conditions(none, none, none, nothing, never, nothing, nothing, nothing)
    bins = _BIN_S * np.arange(-_BINS, 0.0)
    logs = Logs(
        *(none, none, never, never, never, never, none, nothing, nothing),
        *(np.zeros((0, _BINS)), nothing, bins, (float(bins[0]), 0.0)),
    )
    case.size = size
    return ClusterInput(np.arange(size) >= services, pods, {INSTANCES: series}, conditions, logs)


def _routine_events(case: Case, rng: Generator) -> None:
    """A worker is scaled to zero, and an empty node is cordoned and goes, near the fault."""
    worker, case.size = case.size, case.size + 1
    cluster, count = _on_nodes(case), 3
    since = np.minimum(case.injected + rng.uniform(-120.0, 60.0, count), 0.0)
    suspects, states = ints([worker, case.size - 1, case.size - 1]), ints([REMOVED, CORDONED, DOWN])
    active = np.zeros(count), np.full(count, np.inf), np.ones(count)
    conditions = Conditions(suspects, np.full(count, NONE), states, since, since <= 0.0, *active)
    case.cluster = cluster._replace(conditions=conditions)


def _busy_pod(case: Case, rng: Generator) -> None:
    """A CI runner takes two cores of a node that has eight, and that every service shares."""
    runner, case.size = case.size, case.size + 1
    cluster, times = _on_nodes(case), case.times
    busy = times >= case.injected + rng.uniform(-60.0, 30.0)
    used = np.where(busy, 2.0, 0.05) * rng.lognormal(0.0, 0.03, len(times))
    pod, node, kpi = runner * _NODES, runner + 1, case.kpi_of(CPU)
    case.windows.append(Window(runner, -1, CPU, times, used, kpi))
    case.windows.append(Window(node, -1, CPU, times, 2.0 + used, kpi, limit=8.0))
    about = ints([pod]), ints([runner]), floats([-np.inf]), ints([CPU]), ints([0])
    series = PartSeries(*about, np.full((1, 5), used[-1]), np.full((1, 7), used[0]))
    case.cluster = cluster._replace(parts={INSTANCES: series})


def _harmless_logs(case: Case, rng: Generator) -> None:
    """All services log errors as they always have, and one begins to warn twice a second."""
    writers = ints([*range(case.size), *case.others(rng, 1)])
    cluster, count = _on_nodes(case), len(writers)
    bins, never = cluster.logs.bins, np.zeros(count, np.bool_)
    counts = rng.poisson(5.0, (count, _BINS)).astype(np.float64)
    counts[-1] = 2.0 * _BIN_S * (bins >= min(case.injected + rng.uniform(-60.0, 60.0), bins[-1]))
    severity, first = (
        np.append(np.ones(count - 1, np.int64), 0),
        bins[(counts > 0.0).argmax(axis=1)],
    )
    logs = Logs(
        *(writers, np.full(count, NONE), never, never, never, never, severity, first),
        *(np.zeros(count), counts, np.zeros(count), bins, cluster.logs.watched),
    )
    case.cluster = cluster._replace(logs=logs)


def _unfamiliar_names(case: Case, _: Generator) -> None:
    """No KPI has a name of the signal table. Those of latency and errors end in their unit."""
    case.windows = [w._replace(kind=guess_kind(_NAMES.get(w.kind, "x"))) for w in case.windows]


def _wandering(case: Case, rng: Generator) -> None:
    """Every service gains the same unknown KPI, which takes a random walk around zero."""
    times = case.times
    for service in range(case.size):
        walk = np.cumsum(rng.normal(0.0, 1.0, len(times)))
        case.windows.append(Window(service, -1, GENERIC, times, walk, NEW_KPI))


def _old_deploy(case: Case, rng: Generator) -> None:
    """The cause and two other services were deployed 10 to 40 minutes before the fault."""
    for service in [*case.others(rng, 2), *[case.cause] * (case.cause >= 0)]:
        time = case.injected - rng.uniform(600.0, 2400.0)
        case.changes.append((service, time, 1.0, time))


LIFE: dict[str, Callable[[Case, Generator], None]] = {
    EARLIER_FAULT: _earlier_fault,
    "routine cluster events": _routine_events,
    "a busy pod on a shared node": _busy_pod,
    "harmless logs": _harmless_logs,
    "unfamiliar KPI names": _unfamiliar_names,
    "wandering KPIs": _wandering,
    "a deploy long before": _old_deploy,
}
