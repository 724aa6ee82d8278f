"""Runs suites and sums up the results, as data that prints as JSON or as tables."""

from collections.abc import Callable, Sequence
from statistics import mean, median
from typing import Any

import numpy as np

from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.evaluation import shown
from blamerank.consumer.evaluation.baselines import (
    ABLATIONS,
    BASELINES,
    COMPLETE,
    UNPERTURBED,
    Ranked,
    perturbing,
)
from blamerank.consumer.evaluation.metrics import accuracy, calibration, difference, position
from blamerank.consumer.evaluation.perturb import PERTURBATIONS
from blamerank.consumer.evaluation.suites import Suite
from blamerank.consumer.evaluation.trials import Trial, names_in, run_suite
from blamerank.scoring.compiled import Floats

Results = Sequence[list[Trial]]  # one list per suite


def evaluate(
    suites: Sequence[Suite],
    settings: EngineSettings,
    ablate: bool = False,
    feedback: bool = False,
    on_trial: Callable[[], object] = lambda: None,
    perturb: bool = False,
) -> dict[str, Any]:
    """With both `ablate` and `feedback`, the ablations are of the run with verdicts."""

    def run(methods: dict[str, Any], verdicts: bool) -> Results:
        results: list[list[Trial]] = [[] for _ in suites]
        for suite, trials in zip(suites, results, strict=True):
            for trial in run_suite(suite, settings, methods, verdicts):
                trials.append(trial)
                on_trial()
        return results

    misses: list[shown.Shown] = []
    ablations = ABLATIONS if ablate else {}
    plain = last = run(
        BASELINES | ({} if feedback else ablations) | (perturbing(misses) if perturb else {}), False
    )
    pooled = [trial for trials in plain for trial in trials]
    report: dict[str, Any] = {
        "profile": settings.profile,
        "suites": {s.name: _summary([trials]) for s, trials in zip(suites, plain, strict=True)},
        "mean": _summary(plain),
        "faults": _grouped(pooled, lambda trial: trial.label.fault or "unlabelled"),
        "confidence": _grouped(pooled, _confidence),
        "status": _grouped(pooled, lambda trial: trial.first["status"]),
        "misses": [_miss(trial) for trial in pooled if _first([[trial]])[0][0] > 1],
        "shown": shown.summary([trial.shown for trial in pooled if trial.shown]),
        "warnings": [
            f"the cause {t.label.root_cause!r} of alert {t.label.alert_id!r}"
            f" names no service or node of {t.label.recording}"
            for t in pooled
            if not t.cause_is_known
        ],
    }
    if settings.profile == "default":
        right = _first([pooled])[0] == 1
        report["calibration"] = calibration(np.array([_probability(t) for t in pooled]), right)
    if perturb:
        report["perturbed"] = _perturbed(plain) | {"shown": shown.summary(misses)}
    if feedback:
        last = run(ablations, True)
        report["feedback"] = accuracy(_first(last)) | {
            "difference": difference(_first(last), _first(plain))
        }
    if ablate:
        complete = _other(last, COMPLETE)
        steps = [step for step in ABLATIONS if step != COMPLETE]
        report["without"] = {step: difference(_other(last, step), complete) for step in steps}
    return report


def _positions(results: Results, ranking: Callable[[Trial], list[str]]) -> list[Floats]:
    return [
        np.array([position(t.label.root_cause, ranking(t)) for t in trials]) for trials in results
    ]


def _first(results: Results) -> list[Floats]:
    return _positions(results, lambda trial: names_in(trial.first))


def _other(results: Results, method: str) -> list[Floats]:
    return _positions(results, lambda trial: trial.others[method] or [])


def _summary(results: Results) -> dict[str, Any]:
    seconds = median(trial.seconds for trials in results for trial in trials)
    return dict(accuracy(_first(results))) | {
        "time_to_lead_ms": round(1000 * seconds, 3),
        "last_revision": accuracy(_positions(results, lambda trial: names_in(trial.last))),
        "baselines": {name: accuracy(_other(results, name)) for name in BASELINES},
    }


def _grouped(trials: list[Trial], key: Callable[[Trial], str]) -> dict[str, Any]:
    groups = sorted({key(trial) for trial in trials})
    return {name: accuracy(_first([[t for t in trials if key(t) == name]])) for name in groups}


def _perturbed(results: Results) -> dict[str, Any]:
    """What each perturbation costs, on the incidents that have a history of samples."""
    kept = [[t for t in trials if t.others[UNPERTURBED] is not None] for trials in results]
    if not (kept := [trials for trials in kept if trials]):
        raise BlamerankError("--perturb changes samples, and these incidents have too few")
    reference = _other(kept, UNPERTURBED)
    each = {name: difference(_other(kept, name), reference) for name in PERTURBATIONS}
    sure = [
        ranked[0] == trial.label.root_cause
        for trials in kept
        for trial in trials
        for name in PERTURBATIONS
        if isinstance(ranked := trial.others[name], Ranked) and ranked.is_sure
    ]
    return {
        "high": {"leads": len(sure), "right": sum(sure)},
        "unperturbed": accuracy(reference),
        "mean_difference": round(mean(found["ac1"] for found in each.values()), 4),
        "each": each,
    }


def _probability(trial: Trial) -> float:
    return next((c.get("probability", 0.0) for c in trial.first["candidates"]), 0.0)


def _confidence(trial: Trial) -> str:
    return trial.first["candidates"][0]["confidence"] if trial.first["candidates"] else "none"


def _miss(trial: Trial) -> dict[str, Any]:
    label = trial.label
    return {
        "alert_id": label.alert_id,
        "root_cause": label.root_cause,
        "leads": names_in(trial.first),
    }
