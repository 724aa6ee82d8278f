"""Simple methods to compare with, and the default ranker with steps left out."""

import random

import numpy as np

from consumer.engine.candidates import best_services
from consumer.engine.system import Snapshot
from consumer.evaluation.suites import Label, injection_time
from consumer.evaluation.trials import Method
from scoring import default, paper
from scoring.scene import Graph, Ranking
from scoring.tuning import STEPS, Tuning, without

SHOWN = 5


def _names(snapshot: Snapshot, ranking: Ranking) -> list[str]:
    best = best_services(ranking.score, ranking.eligible, snapshot.names, SHOWN)
    return [snapshot.names[service] for service in best]


def _random(snapshot: Snapshot, label: Label) -> list[str]:
    return random.Random(label.alert_id).sample(snapshot.names, min(SHOWN, len(snapshot.names)))


def _symptom(snapshot: Snapshot, _: Label) -> list[str]:
    return list(snapshot.question.symptoms)


def _latest_change(snapshot: Snapshot, _: Label) -> list[str]:
    changed = [snapshot.names[service] for service in snapshot.scene.changes.service[::-1]]
    return list(dict.fromkeys(changed))[:SHOWN]


def _n_sigma(snapshot: Snapshot, label: Label) -> list[str]:
    """The largest z-score after the fault. As usual for it, it is told when that was injected."""
    series, injected = snapshot.scene.series, injection_time(label)
    split = snapshot.scene.began - 120.0 if injected is None else injected - snapshot.question.now
    score = np.full(len(snapshot.names), -np.inf)
    for i in range(len(series.kind)):
        window = slice(
            max(series.starts[i], series.starts[i + 1] - paper.WINDOW), series.starts[i + 1]
        )
        faulty = series.times[window] >= split
        before, after = series.values[window][~faulty], series.values[window][faulty]
        if len(before) and len(after) and np.ptp(before) > 0 and np.ptp(after) > 0:
            z = (after.max() - before.mean()) / before.std()
            score[series.service[i]] = max(score[series.service[i]], z)
    best = best_services(score, score > -np.inf, snapshot.names, SHOWN)
    return [snapshot.names[service] for service in best]


BASELINES: dict[str, Method] = {
    "random": _random,
    "symptom": _symptom,
    "latest change": _latest_change,
    "N-sigma": _n_sigma,
    "paper": lambda snapshot, _: _names(snapshot, paper.rank(snapshot.scene)),
}


def tuned(tuning: Tuning, with_graph: bool = True) -> Method:
    """The default ranker under other constants."""

    def rank(snapshot: Snapshot, _: Label) -> list[str]:
        scene = snapshot.scene
        if not with_graph:  # a series on an edge still counts for the callee
            none = np.zeros(0, np.int64)
            series = scene.series._replace(edge=np.full_like(scene.series.edge, -1))
            scene = scene._replace(
                graph=Graph(scene.graph.size, none, none, np.zeros(0)), series=series
            )
        return _names(snapshot, default.rank(scene, default.observe(scene, tuning), tuning))

    return rank


COMPLETE = "nothing"
ABLATIONS: dict[str, Method] = {COMPLETE: tuned(Tuning())} | {
    step: tuned(without([step]), with_graph=step != "graph") for step in STEPS
}
