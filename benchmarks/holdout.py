"""Leave one source out: every constant is chosen on the other sources, and scored on this one.

    python -m benchmarks.holdout SUITE,SUITE... SUITE,SUITE... ...

Each argument lists the suites of one source. Suites of one source share systems and tools, so
leaving out a single suite would flatter the ranker. The draws lie around the shipped constants,
which have seen every source, so this shows how much they matter, and is no true hold-out.
"""

import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blamerank.consumer.engine.leads.candidates import best_services
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.evaluation.baselines import SHOWN
from blamerank.consumer.evaluation.metrics import accuracy, calibration, position
from blamerank.consumer.evaluation.suites import Label, find_suites
from blamerank.consumer.evaluation.trials import run_suite
from blamerank.scoring.compiled import Floats
from blamerank.scoring.parameters.metrics import STEPS, Parameters
from blamerank.scoring.rank import DefaultRanker, Observed
from blamerank.scoring.ranker import RankerInput
from blamerank.scoring.signals import FLOOR, ZERO

DRAWS = 100
SPREAD = 1.5  # each constant is drawn between its shipped value over and times this
CALIBRATIONS = {
    "sharpness": (1.0, 1.25, 1.5, 1.75, 2.0, 2.5),
    "unseen_cause": (0.01, 0.02, 0.05, 0.1, 0.25, 0.5),
}


class Incident(NamedTuple):
    source: int
    suite: str
    names: list[str]
    inputs: RankerInput
    cause: str


def load(sources: list[list[Path]]) -> list[Incident]:
    incidents: list[Incident] = []
    for source, paths in enumerate(sources):
        for suite in find_suites(paths):

            def keep(
                snapshot: Snapshot, label: Label, at: int = source, name: str = suite.name
            ) -> None:
                incidents.append(
                    Incident(at, name, snapshot.names, snapshot.inputs, label.root_cause)
                )

            list(run_suite(suite, EngineSettings(), {"keep": keep}))
    return incidents


def varied(values: dict[str, float], rng: np.random.Generator) -> dict[str, float]:
    """A share is varied in its odds, so that it stays a share."""
    factors = SPREAD ** rng.uniform(-1.0, 1.0, len(values))
    return {
        name: value * factor / (1.0 - value + value * factor if value < 1.0 else 1.0)
        for (name, value), factor in zip(values.items(), factors.tolist(), strict=True)
    }


def draw(rng: np.random.Generator) -> Parameters:
    """The switches of ablations, and what the confidences mean, stay as they are."""
    fixed = {"medium", "high", *(step for step, values in STEPS.items() if step in values)}
    floors, zeros = SPREAD ** rng.uniform(-1.0, 1.0, (2, len(FLOOR)))
    table = Parameters(floors=FLOOR * floors, zeros=ZERO * zeros)
    return table.changed(**varied({k: v for k, v in table.values().items() if k not in fixed}, rng))


def outcomes(
    ranker: DefaultRanker, incidents: list[Incident], measured: list[Observed] | None = None
) -> Floats:
    """Two rows: the position of each true cause, and the probability of each first suspect."""
    rows = []
    for at, incident in enumerate(incidents):
        ranking = ranker.rank(
            incident.inputs, measured[at] if measured else ranker.measure(incident.inputs)
        )
        best = best_services(ranking.score, ranking.eligible, incident.names, SHOWN)
        place = position(incident.cause, [incident.names[suspect] for suspect in best])
        assert ranking.probability is not None
        rows.append((place, ranking.probability[best[0]] if best else 0.0))
    return np.array(rows).T


def calibrated(
    chosen: Parameters, incidents: list[Incident], training: Floats
) -> tuple[dict[str, float], Floats]:
    """The calibration with the best Brier score on the `training` incidents, and its outcomes."""
    ranker = DefaultRanker(chosen)
    measured = [ranker.measure(incident.inputs) for incident in incidents]
    fits = []
    for values in product(*CALIBRATIONS.values()):
        named = dict(zip(CALIBRATIONS, values, strict=True))
        found = outcomes(DefaultRanker(chosen.changed(**named)), incidents, measured)
        fits.append((float((training * ((found[0] == 1) - found[1]) ** 2).sum()), named, found))
    return min(fits, key=lambda fit: fit[0])[1:]


def report(title: str, found: Floats, suites: list[str]) -> None:
    of_suite = {name: found[0][np.array(suites) == name] for name in dict.fromkeys(suites)}
    print(title)
    for name, places in [
        *((name, [p]) for name, p in of_suite.items()),
        ("mean", list(of_suite.values())),
    ]:
        print("  {}: AC@1 {ac1:.3f}, AC@3 {ac3:.3f}".format(name, **accuracy(places)))
    right, high = found[0] == 1, found[1] >= Parameters().calibration.high
    summary = calibration(found[1], right)
    print(f"  high: {high.sum()} of {len(high)} incidents, {right[high].mean():.3f} right")
    print(f"  expected calibration error: {summary['error']:.3f}")
    for name, row in summary["bins"].items():
        print(
            "    {}: {incidents} incidents, mean {probability:.2f}, right {right:.2f}".format(
                name, **row
            )
        )


def main(sources: list[list[Path]]) -> None:
    incidents, rng = load(sources), np.random.default_rng(0)
    suites = [incident.suite for incident in incidents]
    source = np.array([incident.source for incident in incidents])
    weight = np.array([1.0 / suites.count(name) for name in suites])  # suites count alike
    table = len({*FLOOR.tolist()}) + len({*ZERO.tolist()} - {0.0})
    print(f"constants: {len(Parameters().values())} in the stages, {table} in the signal table")

    # The shipped constants have seen every source, so they are not among the draws.
    draws = [draw(rng) for _ in range(DRAWS)]
    places = np.array([outcomes(DefaultRanker(d), incidents)[0] for d in draws])
    held_out, recalibrated = np.zeros((2, 2, len(incidents)))
    shipped = Parameters()
    for held in range(len(sources)):
        training, left_out = 1.0 * (source != held), source == held
        chosen = draws[int((weight * training / places).sum(axis=1).argmax())]
        held_out[:, left_out] = calibrated(chosen, incidents, training)[1][:, left_out]
        recalibrated[:, left_out] = calibrated(shipped, incidents, training)[1][:, left_out]
    report("Every constant redrawn", held_out, suites)
    report("Only the calibration held out", recalibrated, suites)
    print("Calibration fitted on all:", calibrated(shipped, incidents, np.ones(len(incidents)))[0])
    means = ((places == 1) * weight).sum(axis=1) / weight.sum()
    print(
        "Mean AC@1 of the draws: worst {:.2f}, median {:.2f}, best {:.2f}".format(
            *np.quantile(means, [0, 0.5, 1])
        )
    )


if __name__ == "__main__":
    main([[Path(name) for name in argument.split(",")] for argument in sys.argv[1:]])
