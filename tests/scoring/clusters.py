"""Builds a ranker's cluster input from rows, for the tests of its rules."""

import numpy as np

from blamerank.scoring.cluster_input import (
    INSTANCES,
    ClusterInput,
    Conditions,
    Logs,
    PartSeries,
    Pods,
)
from blamerank.scoring.detect.timeline import Timeline
from blamerank.scoring.facts import NONE
from blamerank.scoring.parameters.cluster import ClusterParameters
from blamerank.scoring.propagate.dependencies import Dependencies
from blamerank.scoring.signals import LATENCY

P = ClusterParameters()
INF = np.inf
BINS = np.arange(-1200.0, 0.0, 30.0)
# The series moved two minutes ago; did not move; have no history.
MOVED = Timeline(-120.0, True, -1200.0, 15.0)
CALM = Timeline(0.0, False, -1200.0, 15.0)
SNAPSHOT = Timeline(0.0, False, INF, 15.0)


def pod(service, node=NONE, born=-INF, left=INF, sampled=True):
    return service, node, born, left, sampled


def condition(suspect, state, on=NONE, since=-60.0, dated=True, seen=0.0, ended=INF, times=1.0):
    return suspect, on, state, since, dated, seen, ended, times


def series(of_pod, before, after, kind=LATENCY, group=0):
    """A number stands for that many equal samples."""
    return of_pod, kind, group, np.broadcast_to(after, 5), np.broadcast_to(before, 7)


def template(writer, counts, named=NONE, severity=1, last=0.0, yesterday=0.0, **flags):
    """`counts` are those of the latest bins."""
    counts = np.pad(np.array(counts, float), (len(BINS) - len(counts), 0))
    first = BINS[np.flatnonzero(counts)[0]]
    marks = [flags.get(name, False) for name in ("by_host", "outbound", "warming", "from_cluster")]
    return writer, named, *marks, severity, first, last, counts, yesterday


def cluster(size=1, nodes=(), pods=(), conditions=(), values=(), logs=(), watched=-1200.0):
    def columns(rows, types):
        return [np.array([row[i] for row in rows], kind) for i, kind in enumerate(types)]

    records = Pods(*columns(pods, (int, int, float, float, bool)))
    part, *ids, recent, baseline = columns(values, (int, int, int, float, float))
    *about, counts, yesterday = columns(logs, (int, int, *[bool] * 4, int, *[float] * 4))
    whose = part, records.service[part], records.born[part]
    return ClusterInput(
        np.isin(np.arange(size), nodes),
        records,
        {INSTANCES: PartSeries(*whose, *ids, recent.reshape(-1, 5), baseline.reshape(-1, 7))},
        Conditions(*columns(conditions, (int, int, int, float, bool, float, float, float))),
        Logs(*about, counts.reshape(-1, len(BINS)), yesterday, BINS, (watched, 0.0)),
    )


def needs(size, *pairs):
    return Dependencies(size, *np.array(pairs, int).reshape(-1, 2).T)


def marks(size, *marked):
    return np.isin(np.arange(size), marked)
