"""Simple methods to compare with, and the default ranker with steps left out or inputs changed."""

import random

import numpy as np

from blamerank.consumer.engine.leads.candidates import CONFIDENCES, best_services
from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.evaluation.case import Case, case_of
from blamerank.consumer.evaluation.cluster_baselines import CLUSTER_BASELINES
from blamerank.consumer.evaluation.life import EARLIER_FAULT
from blamerank.consumer.evaluation.perturb import PERTURBATIONS, perturbed
from blamerank.consumer.evaluation.shown import Shown, shown_by_replay
from blamerank.consumer.evaluation.suites import Label, injection_time
from blamerank.consumer.evaluation.trials import Method
from blamerank.scoring import paper
from blamerank.scoring.parameters.metrics import STEPS, Parameters
from blamerank.scoring.rank import DefaultRanker
from blamerank.scoring.ranker import Graph, RankerInput, Ranking

SHOWN = 5
_LEAST_HISTORY = 4  # samples


def _names(snapshot: Snapshot, ranking: Ranking) -> list[str]:
    best = best_services(ranking.score, ranking.eligible, snapshot.names, SHOWN)
    return [snapshot.names[service] for service in best]


def _random(snapshot: Snapshot, label: Label) -> list[str]:
    return random.Random(label.alert_id).sample(snapshot.names, min(SHOWN, len(snapshot.names)))


def _symptom(snapshot: Snapshot, _: Label) -> list[str]:
    return list(snapshot.request.symptoms)


def _latest_change(snapshot: Snapshot, _: Label) -> list[str]:
    changed = [snapshot.names[service] for service in snapshot.inputs.changes.service[::-1]]
    return list(dict.fromkeys(changed))[:SHOWN]


def _injected(snapshot: Snapshot, label: Label) -> float:
    """When the fault began, relative to the alert. Without a label, two minutes before it."""
    injected = injection_time(label)
    return snapshot.inputs.began - 120.0 if injected is None else injected - snapshot.request.now


def _n_sigma(snapshot: Snapshot, label: Label) -> list[str]:
    """The largest z-score after the fault. As usual for it, it is told when that was injected."""
    series, split = snapshot.inputs.series, _injected(snapshot, label)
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
    **CLUSTER_BASELINES,
    "random": _random,
    "symptom": _symptom,
    "latest change": _latest_change,
    "N-sigma": _n_sigma,
    "paper": lambda snapshot, _: _names(snapshot, paper.rank(snapshot.inputs)),
}


def ranked_by(ranker: DefaultRanker, with_graph: bool = True) -> Method:
    def rank(snapshot: Snapshot, _: Label) -> list[str]:
        inputs = snapshot.inputs if with_graph else _without_graph(snapshot.inputs)
        return _names(snapshot, ranker.rank(inputs, ranker.measure(inputs)))

    return rank


def _without_graph(inputs: RankerInput) -> RankerInput:
    """A series on an edge still counts for the callee."""
    none = np.zeros(0, np.int64)
    series = inputs.series._replace(edge=np.full_like(inputs.series.edge, -1))
    return inputs._replace(graph=Graph(inputs.graph.size, none, none, np.zeros(0)), series=series)


class Ranked(list[str]):
    """The first suspects, and whether the very first has `high`."""

    is_sure = False


def _under(perturbation: str | None, misses: list[Shown] | None = None) -> Method:
    ranker, earlier = DefaultRanker(), dict[tuple[object, ...], Case]()

    def rank(snapshot: Snapshot, label: Label) -> Ranked | None:
        """None for an incident with no history of samples to perturb."""
        names, inputs = snapshot.names, snapshot.inputs
        if np.diff(inputs.series.starts).max(initial=0) < _LEAST_HISTORY:
            return None
        cause = names.index(label.root_cause) if label.root_cause in names else -1
        injected, other = _injected(snapshot, label), None
        if perturbation == EARLIER_FAULT:
            system = (*names, *sorted({key.kpi for key in snapshot.layout.keys}))
            other, earlier[system] = earlier.get(system), case_of(inputs, cause, injected)
        inputs = perturbed(inputs, perturbation, cause, injected, label.alert_id, other)
        ranking = ranker.rank(inputs, ranker.measure(inputs))
        names = names + ["(added)"] * (inputs.graph.size - len(names))
        best = best_services(ranking.score, ranking.eligible, names, SHOWN)
        ranked = Ranked(names[i] for i in best)
        ranked.is_sure = bool(best) and CONFIDENCES[ranking.confidence[best[0]]] == "high"
        if misses is not None and ranked[:1] != [label.root_cause]:
            misses.extend(filter(None, [shown_by_replay(snapshot, inputs, label.root_cause)]))
        return ranked

    return rank


def perturbing(misses: list[Shown] | None = None) -> dict[str, Method]:
    """For one evaluation, as they remember its earlier incidents.

    They add to `misses` what the reader of each wrong lead is shown.
    """
    return {UNPERTURBED: _under(None)} | {name: _under(name, misses) for name in PERTURBATIONS}


COMPLETE, UNPERTURBED = "nothing", "unperturbed"
ABLATIONS: dict[str, Method] = {
    COMPLETE: ranked_by(DefaultRanker()),
    **{
        step: ranked_by(DefaultRanker(Parameters().changed(**values)), with_graph=step != "graph")
        for step, values in STEPS.items()
    },
}
