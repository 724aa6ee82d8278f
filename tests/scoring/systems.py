"""Tiny systems for the tests of single rules. Services are numbers, and the alert is at time 0."""

import numpy as np

from blamerank.scoring.detect.replicas import compare_replicas
from blamerank.scoring.detect.series import Measurement
from blamerank.scoring.detect.shifts import Detected
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.explain import explain
from blamerank.scoring.rank import DefaultRanker, account
from blamerank.scoring.ranker import Changes, Graph, RankerInput, Series, Shifts
from blamerank.scoring.signals import NO_KIND, kind_of

P = Parameters()
STEP_S = 15.0


def ints(items):
    return np.array(list(items), np.int64)


def graph_of(size, edges=()):
    return Graph(size, ints(a for a, _ in edges), ints(b for _, b in edges), np.zeros(len(edges)))


def series_of(windows, edges=(), step_s=STEP_S):
    """From (service or edge, KPI, values), with NaN for a missing sample. The last is at time 0."""
    times = [step_s * (np.arange(len(v)) + 1.0 - len(v))[~np.isnan(v)] for *_, v in windows]
    values = [np.array(v, float)[~np.isnan(v)] for *_, v in windows]
    return Series(
        ints(where[1] if isinstance(where, tuple) else where for where, *_ in windows),
        ints(edges.index(where) if isinstance(where, tuple) else -1 for where, *_ in windows),
        ints(kind_of(kpi) for _, kpi, _ in windows),
        np.cumsum([0, *map(len, times)]),
        np.concatenate([[], *times]),
        np.concatenate([[], *values]),
        np.full(len(windows), np.nan),
        np.full(len(windows), np.nan),
    )


def changes_of(*rows):
    """From (service, time) or (service, time, start)."""
    times, starts = (np.array([float(row[at]) for row in rows]) for at in (1, -1))
    return Changes(ints(row[0] for row in rows), times, np.ones(len(rows)), starts)


def inputs_of(size, edges, windows, symptoms=(0,), changes=(), family=NO_KIND, step_s=STEP_S):
    graph, series = graph_of(size, edges), series_of(windows, edges, step_s)
    return RankerInput(
        graph, series, changes_of(*changes), np.zeros(size), ints(symptoms), family, 0.0
    )


def ranked(inputs):
    ranker = DefaultRanker()
    return ranker.rank(inputs, ranker.measure(inputs))


def step(before, after, length=8, baseline=40):
    return [before] * baseline + [after] * length


def shift(where, kpi, strength, before=1.0, after=2.0, onset=-60.0):
    return where, kpi, strength, before, after, onset


def by_hand(
    size, edges, shifts, rates=None, silent=(), resources=(), first_called=(), symptoms=(0,)
):
    """A ranker's input and its measurement, from given shifts. A strength of 0 is a calm series."""
    windows = [(where, kpi, [1.0] * 5) for where, kpi, *_ in shifts]
    inputs = inputs_of(size, edges, windows, symptoms, step_s=300.0)
    moved = Shifts(*np.array([row[2:] for row in shifts], float).reshape(-1, 4).T)
    found = Detected(*np.zeros((len(Detected._fields), len(shifts))))
    series, services = inputs.series, np.arange(size)
    return inputs, Measurement(
        shifts=moved,
        found=found._replace(**moved._asdict(), end=np.full(len(shifts), np.inf)),
        doubts={"noise": np.ones(len(shifts))},
        earlier=None,
        hungry=np.zeros(size),
        **dict.fromkeys(("exhausted", "has_room", "lagging"), services < 0),
        harmed_now=np.ones(size, bool),
        rows=np.where(series.edge < 0, series.service, size + series.edge),
        rate=np.array([(rates or {}).get(row, np.nan) for row in [*range(size), *edges]], float),
        silent=np.where(np.isin(services, silent), -60.0, np.inf),
        has_resources=np.isin(services, resources),
        first_called=np.isin(services, first_called),
        onset=-120.0,
        step_s=STEP_S,
        has_data=True,
    )


def explained(size, edges, shifts, outage=(), **options):
    """What the edge rules make of these shifts."""
    inputs, seen = by_hand(size, edges, shifts, **options)
    return explain(inputs.graph, inputs.series, seen, 1.0 * np.isin(np.arange(size), outage), P)


def accounted(size, edges, shifts, cluster=None, family=NO_KIND, parameters=P, **options):
    """The ledger once the rules have moved the evidence, and the scene that they went by."""
    inputs, seen = by_hand(size, edges, shifts, **options)
    parts = cluster.parts if cluster else {}
    compared = {d: compare_replicas(d, parts[d], STEP_S, parameters.cluster) for d in parts}
    return account(inputs._replace(cluster=cluster, family=family), seen, compared, parameters)
