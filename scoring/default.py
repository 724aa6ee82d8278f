"""The `default` profile: evidence against each service, less what others account for."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from scoring import sides
from scoring.blame import assign
from scoring.compiled import Flags, Floats
from scoring.grounds import (
    blamed_services,
    confidence_of,
    has_recent_data,
    moved,
    recurring_services,
    supported_edges,
)
from scoring.links import trace
from scoring.onset import earliest_time, pooled_onset, typical_step
from scoring.paths import depths
from scoring.scales import levels_of
from scoring.scene import Ranking, Scene, Shifts
from scoring.shifts import measure
from scoring.signs import Signs, gather, mean_rates, silent_since
from scoring.suspicion import change_ties, graph_terms, plausibility
from scoring.tuning import Tuning

_DEFAULT_STEP_S = 15.0
_HALF_SCORE = 2.0  # the evidence that scores 0.5


class Observed(NamedTuple):
    """What the series show. It is the costly part, and serves for any set of symptoms."""

    began: float
    onset: float
    step_s: float
    shifts: Shifts
    surprise: Floats
    signs: Signs
    on_caller: Flags
    silent: Floats


def observe(scene: Scene, tuning: Tuning) -> Observed:
    graph, series = scene.graph, scene.series
    levels = levels_of(series)
    step_s = typical_step(series)
    step_s = step_s if step_s > 0.0 else _DEFAULT_STEP_S
    # An alert older than every sample cannot say when to look, so look at the present.
    began = scene.began if scene.began >= earliest_time(series) else 0.0
    depth = depths(graph, scene.symptoms)
    relevance = np.where(depth == 0, 2.0, np.where(depth < np.inf, 1.0, 0.5))[series.service]
    onset = pooled_onset(series, levels, relevance, began, step_s)
    if math.isnan(onset) or not tuning.onset:
        onset = began - max(60.0, step_s)
    row_rates, rates = mean_rates(graph, series)
    shifts, surprise = measure(series, levels, rates, onset, began, step_s, tuning)
    signs = gather(graph, series, shifts, row_rates)
    silent = silent_since(graph.size, series, onset, step_s)
    if not tuning.silence:
        silent[:] = np.inf
    on_caller = sides.on_caller(graph, signs, silent) & bool(tuning.sides)
    signs = sides.fold(graph, signs, on_caller)
    return Observed(began, onset, step_s, shifts, surprise, signs, on_caller, silent)


def rank(scene: Scene, seen: Observed, tuning: Tuning, shadow: Collection[str] = ()) -> Ranking:
    """Rank every service. With `chg` in `shadow`, changes are reported but not ranked on."""
    graph, series = scene.graph, scene.series
    links = trace(graph, seen.signs, seen.on_caller, seen.silent, seen.step_s, tuning)
    blame = assign(graph, seen.signs, links, seen.silent, scene.family, tuning)
    reach, centrality = graph_terms(graph, scene.symptoms, links, blame, tuning)
    factor = plausibility(blame, reach, centrality, seen.step_s, tuning)
    tie, inherited = change_ties(graph, scene.changes, blame, seen.onset, seen.step_s)

    # Graph position and changes alone still order the services when nothing has moved.
    evidence = factor * blame.own + 0.01 * centrality
    if "chg" not in shadow and tuning.changes:
        evidence = evidence * (1.0 + tuning.changes * tie) + reach * (inherited + 0.05 * tie)
    evidence *= 1.0 + tuning.history * scene.history

    blamed = blamed_services(graph, series, seen.shifts, seen.on_caller)
    recurring = recurring_services(blamed, seen.shifts, seen.silent)
    anomalous = bool(seen.silent.min(initial=np.inf) < np.inf) or moved(
        scene.symptoms, blamed, seen.shifts.onset, seen.surprise, graph.size, seen.step_s
    )
    return Ranking(
        score=evidence / (evidence + _HALF_SCORE),
        eligible=evidence > 0.0,
        confidence=confidence_of(evidence, recurring, anomalous),
        terms={
            "topo": reach * centrality,
            "tele": blame.own / (blame.own + _HALF_SCORE),
            "hist": scene.history,
            "chg": tie,
            "baro": blame.anomaly / (blame.anomaly + _HALF_SCORE),
        },
        shifts=seen.shifts,
        blamed=blamed,
        recurring=recurring,
        silent=seen.silent,
        supported=supported_edges(graph, scene.symptoms, seen.signs, links, blame),
        onset=seen.onset if anomalous else math.nan,
        has_data=has_recent_data(series, seen.began, seen.step_s),
    )
