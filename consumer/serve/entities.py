"""The part of an incident's page that lists every entity, with all that is kept of its series."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from blamerank.consumer.incident_view import Chart, IncidentView
from blamerank.consumer.leads import Evidence, Fact
from blamerank.consumer.render.cases import also_moved, view_facts
from blamerank.consumer.render.moved import State, States, ranked, touched_by
from blamerank.consumer.series_table import Series, unpack
from blamerank.consumer.serve.charts import Plot, plot_of
from blamerank.scoring.compiled import Floats

_MAX_WITHOUT_SERIES = 60  # names in a list of those that did not move
_LEAST_SPAN = 0.5  # of a sparkline's highest value, so that noise looks flat


class Spark(NamedTuple):
    """`line` is an SVG path in a box of 100 by 20, in which the onset is at `onset_x`."""

    series: Series
    line: str
    onset_x: float
    low: float
    high: float


class Entity(NamedTuple):
    """`fact` is its strongest, which `spark` and `plot` show if its series is kept."""

    name: str
    fact: Fact | None
    spark: Spark | None
    plot: Plot | None
    sparks: list[Spark]


class Overview(NamedTuple):
    """`counts` include the entities that the lists have no room for."""

    entities: dict[State, list[Entity]]
    counts: dict[State, int]
    listed: set[str]
    states: States


def overview(view: IncidentView) -> Overview:
    """Those that moved come in the order of `what_moved`, and the others by name."""
    times, kept = unpack(view.get("series"))
    onset, states = view["lead"]["onset"] or view["opened"], States(view)
    sparks: dict[str, list[Spark]] = defaultdict(list)
    for series, values in kept.items():
        if not np.isnan(values).all():
            sparks[series.service].append(_spark(series, times, values, onset))
    by_series = {spark.series[:4]: spark for own in sparks.values() for spark in own}
    signs = ranked(view_facts(view))
    strongest: dict[str, Fact] = {}
    for name, sign in [(f["entity"], f) for f in signs] + [
        (n, f) for f in signs for n in touched_by(f)
    ]:
        strongest.setdefault(name, sign)

    entities: dict[State, list[Entity]] = defaultdict(list)
    counts: dict[State, int] = defaultdict(int)
    for name in dict.fromkeys([*strongest, *also_moved(view), *view.get("services", [])]):
        state, fact, spark, plot = states.of(name), strongest.get(name), None, None
        counts[state] += 1
        if not (fact or name in sparks or len(entities[state]) < _MAX_WITHOUT_SERIES):
            continue
        if fact and (shown := _series_of(fact)) and (spark := by_series.get(shown[0])):
            chart = _chart(spark.series, times, kept[spark.series])
            plot = plot_of(chart | {"onset": fact["onset"]}, view, shown[1])
        entities[state].append(Entity(name, fact, spark, plot, sorted(sparks.get(name, []))))
    listed = {entity.name for some in entities.values() for entity in some}
    return Overview(entities, counts, listed, states)


def _series_of(fact: Fact) -> tuple[tuple[str, str, str, str], Evidence] | None:
    """The first fields of the series that shows a fact, and the shift to be seen in it."""
    if (pod := fact.get("instance")) and pod["evidence"]:
        shift = pod["evidence"][0]
        return (pod.get("service", fact["entity"]), "", pod["name"], shift["kpi"]), shift
    if "shift" not in fact or {"operation", "version"} & fact["shift"].keys():
        return None
    caller, service = fact["shift"].get("edge", ("", fact["entity"]))
    return (service, caller, "", fact["shift"]["kpi"]), fact["shift"]


def _chart(series: Series, times: Floats, values: Floats) -> Chart:
    known = ~np.isnan(values)
    chart = Chart(
        service=series.service,
        kpi=series.kpi,
        unit=series.unit,
        edge=[series.caller, series.service] if series.caller else None,
        times=times[known].tolist(),
        values=values[known].tolist(),
    )
    return chart | {"instance": series.instance} if series.instance else chart


def _spark(series: Series, times: Floats, values: Floats, onset: float) -> Spark:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    span = max(high - low, _LEAST_SPAN * abs(high)) or 1.0
    x = 100.0 * (np.append(times, onset) - times[0]) / (times[-1] - times[0])
    y = 10.0 - 18.0 * (values - (low + high) / 2.0) / span
    known = np.flatnonzero(~np.isnan(values))
    steps = np.diff(known, prepend=-len(values))
    usual = np.median(steps[1:]) if len(steps) > 1 else 1
    line = "".join(
        f"L{x[i]:.0f},{y[i]:.0f}" if step <= usual + 1 else f"M{x[i]:.0f},{y[i]:.0f}h0"
        for i, step in zip(known.tolist(), steps.tolist(), strict=True)
    )
    return Spark(series, line, round(float(x[-1]), 1), low, high)
