"""What a series measures: its role, unit, bad direction and roll-up. A new KPI is one row."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

# Scales on which a series' noise is about the same at every level.
LOG, ROOT, LINEAR, SIGNED_LOG = range(4)
# Which way a series moves when something is wrong.
UP, DOWN, EITHER = 1, -1, 0
# Roles: what a shift says of its entity. Only SLOW and FAILING propagate to its callers.
SLOW, FAILING, SURGE, DROP, SATURATED, UNAVAILABLE = range(6)
SERIES_ROLES = 6
# How the values of instances or operations make up the entity's.
SUM, MEAN, MEAN_BY_CALLS, HIGHEST = range(4)

# `connections_limit` is the most that `connections` can reach.
LIMIT_SUFFIX = "_limit"
# The roles that a source may declare for a KPI of its own.
Role = Literal["traffic", "errors", "latency", "saturation", "headroom", "availability"]


class Signal(NamedTuple):
    """One kind of KPI.

    `zero` is the value below which it is as good as nothing; 0 if only its own size can tell.
    `floor` is the least noise assumed on its scale, so a flat baseline gives a finite shift.
    """

    kpi: str
    title: str
    unit: str
    scale: int
    zero: float
    floor: float
    direction: int = UP
    role: int = SATURATED
    roll_up: int = HIGHEST  # it is single instances that run out of a resource


# The least noise: a relative change for log scales, and a change of the root for ratios.
_BUSY, _STEADY, _RATIO = 0.09, 0.04, 0.03


def _share(kpi: str, title: str) -> Signal:
    """A share of a resource or of time, from 0 to 1, of which more is worse."""
    return Signal(kpi, title, "ratio", ROOT, 0.005, _RATIO)


def _amount(kpi: str, title: str, unit: str, zero: float) -> Signal:
    """A count, a rate or a duration of which more is worse. Below `zero` it does not matter."""
    return Signal(kpi, title, unit, LOG, zero, _BUSY)


def _delay(kpi: str, title: str) -> Signal:
    """A part of the time that requests take."""
    return Signal(kpi, title, "s", LOG, 0.005, _BUSY, UP, SLOW, MEAN_BY_CALLS)


def _failures(kpi: str, title: str) -> Signal:
    """The share of requests that fail in one way."""
    return Signal(kpi, title, "ratio", ROOT, 0.0005, 0.01, UP, FAILING, MEAN_BY_CALLS)


# Checkpoints store row numbers, so new rows go at the end.
SIGNALS = (
    Signal("call_rate", "Traffic", "/s", LOG, 0.2, _BUSY, EITHER, SURGE, SUM),
    Signal("error_ratio", "Errors", "ratio", ROOT, 0.0005, 0.01, UP, FAILING, MEAN_BY_CALLS),
    Signal("latency", "Latency", "s", LOG, 0.001, _BUSY, UP, SLOW, MEAN_BY_CALLS),
    _amount("cpu", "CPU use", "cores", 0.003),
    _share("cpu_throttled", "CPU throttling"),
    Signal("memory", "Memory use", "bytes", LOG, 1e7, _STEADY),
    Signal("restarts", "Restarts", "", LINEAR, 0.0, _STEADY),
    _amount("queue_lag", "Queue lag", "", 5.0),
    Signal("", "", "", SIGNED_LOG, 0.0, _BUSY, EITHER),  # any other name
    Signal("ready", "Ready", "ratio", LINEAR, 0.0, _STEADY, DOWN),
    _share("cpu_steal", "CPU steal"),
    _share("cpu_pressure", "CPU pressure"),
    _share("memory_pressure", "Memory pressure"),
    _share("io_pressure", "I/O pressure"),
    _share("disk_busy", "Disk busy"),
    _share("disk_used", "Disk used"),
    Signal("up", "Up", "ratio", LINEAR, 0.0, _STEADY, DOWN, UNAVAILABLE, MEAN),
    # For KPIs that are known only by their role.
    _amount("", "", "", 0.0),
    _share("", ""),
    Signal("", "", "", LOG, 0.0, _BUSY, DOWN, roll_up=MEAN),
    # Of datastores, queues, proxies and runtimes.
    Signal(
        "healthy", "Passing health checks", "ratio", LINEAR, 0.0, _STEADY, DOWN, UNAVAILABLE, MEAN
    ),
    Signal("consumers", "Consumers", "", LOG, 0.2, _STEADY, DOWN, roll_up=MEAN),
    _amount("connections", "Connections", "", 5.0),
    _amount("connections_refused", "Refused connections", "/s", 0.2),
    _amount("active_queries", "Active queries", "", 5.0),
    _amount("blocked_queries", "Queries waiting for locks", "", 5.0),
    _amount("oldest_transaction", "Oldest transaction", "s", 5.0),
    _amount("replication_lag", "Replication lag", "s", 5.0),
    _amount("deadlocks", "Deadlocks", "/s", 0.2),
    _amount("slow_queries", "Slow queries", "/s", 0.2),
    _amount("evictions", "Evictions", "/s", 0.2),
    _amount("pool_in_use", "Pooled connections in use", "", 5.0),
    _amount("pool_waiting", "Waiting for the pool", "", 0.2),
    _amount("threads", "Threads", "", 5.0),
    _amount("event_loop_lag", "Event loop lag", "s", 0.2),
    Signal("heap", "Heap use", "bytes", LOG, 1e7, _BUSY),
    _share("gc_time", "Time in garbage collection"),
    _share("descriptors_used", "File descriptors used"),
    _share("under_replicated", "Under-replicated partitions"),
    _share("blocking_publishers", "Blocking its publishers"),
    # The findings of traces.
    _delay("own_time_p50", "Own time (p50)"),
    _delay("own_time_mean", "Own time (mean)"),
    _delay("network_time_p50", "Time between client and server (p50)"),
    _delay("network_time_mean", "Time between client and server (mean)"),
    _failures("own_errors", "Errors that arise in it"),
    _failures("unanswered", "Unanswered calls"),
    _amount("wait_time", "Time spent waiting", "s", 0.001),
)
# The rows that code refers to.
RATE, ERRORS, LATENCY, CPU, THROTTLING, MEMORY, RESTARTS, LAG, GENERIC, READY = range(10)
AVAILABILITY, _AMOUNT, _SHARE, HEADROOM = range(16, 20)
NO_KIND = -1

# The table's columns, as kernels index them by kind.
SCALE = np.array([signal.scale for signal in SIGNALS])
ZERO = np.array([signal.zero for signal in SIGNALS])
FLOOR = np.array([signal.floor for signal in SIGNALS])
DIRECTION = np.array([signal.direction for signal in SIGNALS])
ROLE = np.array([signal.role for signal in SIGNALS])

_KINDS = {signal.kpi: kind for kind, signal in enumerate(SIGNALS) if signal.kpi}
_BY_ROLE: dict[Role, int] = {
    "traffic": RATE,
    "errors": ERRORS,
    "latency": LATENCY,
    "saturation": _AMOUNT,
    "headroom": HEADROOM,
    "availability": AVAILABILITY,
}
# A count of errors or of waiting says little without the calls behind it, so each needs a unit.
_GUESSES = (
    (LATENCY, re.compile(r"(latency|duration|response_time)(_\w+)?_seconds$")),
    (_KINDS["wait_time"], re.compile(r"(wait|waiting|lag|delay|pause)(_\w+)?_seconds$")),
    (ERRORS, re.compile(r"(error|errors|failure|failed)_ratio$")),
    (HEADROOM, re.compile(r"(hit|success|free|idle)_ratio$")),
)
# What else an alert's `kpi` may call a family.
_FAMILIES = {"traffic": RATE, "error": ERRORS, "errors": ERRORS, "availability": ERRORS}


@lru_cache(maxsize=4096)
def kind_of(kpi: str, role: Role | None = None, unit: str | None = None) -> int:
    """The row of a KPI: by the role that its source declares, or else by its name."""
    if role is not None:
        return _SHARE if (role, unit) == ("saturation", "ratio") else _BY_ROLE[role]
    if kpi.endswith(LIMIT_SUFFIX):
        return HEADROOM
    return LATENCY if kpi.startswith("latency_") else _KINDS.get(kpi, GENERIC)


@lru_cache(maxsize=4096)
def guess_kind(kpi: str) -> int:
    """As `kind_of`, but an unknown name that ends in its unit may tell its role."""
    known = kind_of(kpi)
    guesses = (kind for kind, name in _GUESSES if name.search(kpi.lower()))
    return next(guesses, GENERIC) if known == GENERIC else known


def unit_of(kpi: str) -> str:
    return SIGNALS[kind_of(kpi.removesuffix(LIMIT_SUFFIX))].unit


def title_of(kpi: str) -> str:
    """A heading for a chart, such as `Latency (p95)` or `Memory use (limit)`."""
    signal = SIGNALS[kind_of(kpi.removesuffix(LIMIT_SUFFIX))]
    if not signal.title or kpi == signal.kpi:
        return signal.title or kpi
    return f"{signal.title} ({kpi.removeprefix(signal.kpi + '_')})"


def family_of(kpi: str | None) -> int:
    """The kind that an alert's `kpi` names, or `NO_KIND`."""
    name = (kpi or "").strip().lower()
    kind = _FAMILIES.get(name, kind_of(name))
    return NO_KIND if kind == GENERIC else kind
