"""The `paper` profile: the method of "Correlation-First Blame Propagation", exactly."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints, kernel
from blamerank.scoring.detect.sweep import MIN_SIDE, robust_shift, sweep
from blamerank.scoring.facts import facts_of, joined
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.priors.changes import change_facts
from blamerank.scoring.priors.pagerank import pagerank
from blamerank.scoring.propagate.paths import depths
from blamerank.scoring.ranker import Changes, RankerInput, Ranking, Series, Shifts
from blamerank.scoring.signals import ERRORS, LATENCY, RATE

WINDOW = 120
CHANGE_WINDOW_S = 1800.0
STALE_S = 600.0

# By (chg present, baro present). The reduced rows are not rescalings of the first.
_WEIGHTS: dict[tuple[bool, bool], dict[str, float]] = {
    (True, True): {"topo": 0.35, "tele": 0.25, "hist": 0.15, "chg": 0.15, "baro": 0.10},
    (True, False): {"topo": 0.40, "tele": 0.30, "hist": 0.15, "chg": 0.15},
    (False, True): {
        "topo": 0.35 / 0.85,
        "tele": 0.25 / 0.85,
        "hist": 0.15 / 0.85,
        "baro": 0.10 / 0.85,
    },
    (False, False): {"topo": 0.50, "tele": 0.35, "hist": 0.15},
}


class PaperRanker:
    is_reference = True

    def __init__(self) -> None:
        self.kernels: tuple[Any, ...] = (pagerank, change_ramp, _edge_errors, _shifts)

    def measure(self, inputs: RankerInput) -> None:
        """Which series it sweeps depends on the symptoms, so nothing can be measured ahead."""

    def rank(self, inputs: RankerInput, measured: None, shadow: Collection[str] = ()) -> Ranking:
        return rank(inputs, shadow)


def rank(inputs: RankerInput, shadow: Collection[str] = ()) -> Ranking:
    """Rank every service the symptom reaches. `shadow` lanes are computed but not blended."""
    graph, series = inputs.graph, inputs.series
    # The paper assumes a symptom. Without one, the walk starts everywhere.
    origins = inputs.symptoms if len(inputs.symptoms) else np.arange(graph.size)
    eligible = np.isfinite(depths(graph, origins))
    eligible[inputs.symptoms] = False
    errors = _edge_errors(series, graph.callees, graph.size)

    teleport = np.zeros(graph.size)
    teleport[origins] = 1.0
    topo = pagerank(graph.callers, graph.callees, 0.1 + errors, teleport)
    topo *= 1.0 + 0.5 * inputs.history
    topo /= topo[eligible].max(initial=0.0) or 1.0

    tele = np.zeros(graph.size)
    np.maximum.at(tele, graph.callees, np.where(graph.age_s >= STALE_S, 0.5 * errors, errors))

    shifts, swept = _shifts(series, eligible)
    baro = np.zeros(graph.size)
    np.maximum.at(baro, series.service, shifts.strength)
    chg = change_ramp(inputs.changes, inputs.began, graph.size)

    terms = {"topo": topo, "tele": tele, "hist": inputs.history, "chg": chg, "baro": baro}
    with_chg = bool(chg[eligible].any()) and "chg" not in shadow
    moved = shifts.strength.any()
    # Its score is a blend of terms, so the facts are only shown, and add nothing.
    shifted = facts_of(
        "shift", np.flatnonzero(shifts.strength), entity=series.service, **shifts._asdict()
    )
    facts = joined([shifted, change_facts(inputs.changes)])
    return Ranking(
        score=blend(terms, with_chg, swept and "baro" not in shadow),
        eligible=eligible,
        confidence=np.zeros(graph.size, np.int64),
        terms=terms,
        ledger=Ledger(facts, graph.size),
        supported=errors > 0.0,
        onset=float(shifts.onset[shifts.strength.argmax()]) if moved else np.nan,
        status="ranked" if eligible.any() else "no_data",
    )


def blend(terms: Mapping[str, Floats], with_chg: bool, with_baro: bool) -> Floats:
    """The weighted sum of the lanes that are present."""
    score = np.zeros_like(terms["topo"])
    for name, weight in _WEIGHTS[with_chg, with_baro].items():
        score += weight * terms[name]
    return score


@kernel
def change_ramp(changes: Changes, began: float, size: int) -> Floats:
    """Per service: 1 for a change as the alert began, falling to 0 half an hour earlier."""
    ramp = np.zeros(size)
    for row in range(len(changes.service)):
        age_s = began - changes.time[row]
        if 0.0 <= age_s < CHANGE_WINDOW_S:
            service = changes.service[row]
            ramp[service] = max(ramp[service], 1.0 - age_s / CHANGE_WINDOW_S)
    return ramp


@kernel
def _edge_errors(series: Series, callees: Ints, size: int) -> Floats:
    """Each edge's latest error ratio, else its callee's, else 0."""
    of_edge = np.full(len(callees), np.nan)
    of_service = np.zeros(size)
    for i in range(len(series.kind)):
        if series.kind[i] == ERRORS and series.starts[i + 1] > series.starts[i]:
            latest = series.values[series.starts[i + 1] - 1]
            latest = min(latest, 1.0) if latest > 0.0 else 0.0
            if series.edge[i] >= 0:
                of_edge[series.edge[i]] = latest
            else:
                of_service[series.service[i]] = latest
    for edge in range(len(callees)):
        if np.isnan(of_edge[edge]):
            of_edge[edge] = of_service[callees[edge]]
    return of_edge


@kernel
def _shifts(series: Series, eligible: Flags) -> tuple[Shifts, bool]:
    """The shift of each candidate's own request series, and whether any was long enough."""
    count = len(series.kind)
    strength, before, after = np.zeros(count), np.zeros(count), np.zeros(count)
    onset = np.zeros(count)
    swept = False
    for i in range(count):
        if series.edge[i] >= 0 or not eligible[series.service[i]]:
            continue
        if series.kind[i] not in (RATE, ERRORS, LATENCY):
            continue
        end = series.starts[i + 1]
        start = max(series.starts[i], end - WINDOW)
        swept = swept or end - start >= 2 * MIN_SIDE
        split = sweep(series.values[start:end])
        if split >= 0:
            strength[i], before[i], after[i] = robust_shift(series.values[start:end], split)
            onset[i] = series.times[start + split]
    return Shifts(strength, before, after, onset), swept
