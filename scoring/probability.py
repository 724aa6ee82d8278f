"""From evidence to the probability of each hypothesis: a suspect, or none that we see."""

import numpy as np

from blamerank.scoring.compiled import Floats, Ints
from blamerank.scoring.facts import COMPLAINS, NONE
from blamerank.scoring.grouped import any_by, max_by
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.parameters.metrics import Calibration, Parameters
from blamerank.scoring.parameters.roles import EXPLICABLE
from blamerank.scoring.propagate.scene import Scene
from blamerank.scoring.ranker import Graph, Series
from blamerank.scoring.signals import FAILING, SLOW


def blind_spots(graph: Graph, series: Series, sparseness: float) -> Floats:
    """Per service, from 0 to 1: how likely it depends on something that no series watches."""
    unwatched = np.bincount(series.service, None, graph.size) == 0
    return np.maximum(max_by(graph.callers, 1.0 * unwatched[graph.callees], graph.size), sparseness)


def hidden_shares(ledger: Ledger, scene: Scene, sparseness: float, p: Parameters) -> Floats:
    """Per entity, from 0 to 1: the part of its evidence that an unseen cause would explain too.

    Slow or failing requests may come from a dependency that nothing watches. So may those of
    several services that fail together with none to explain the others, as when DNS is down.
    """
    inputs, held, rules = scene.inputs, ledger.by_role(), p.propagation
    requests = held[SLOW] + held[FAILING]
    together = requests >= max(rules.certain, rules.comparable * requests.max(initial=0.0))
    # A job that is scraped but not understood may be anybody's dependency.
    unread = min(inputs.unread / ledger.size / p.priors.sparse_graph, 1.0)
    blind = blind_spots(inputs.graph, inputs.series, max(sparseness, unread))
    blind[inputs.graph.callers[scene.explanation.guessed]] = 1.0
    if np.count_nonzero(together) >= p.cluster.crowd:
        blind[:] = 1.0
    own = scene.shown[SLOW] + scene.shown[FAILING]
    hidden: Floats = blind * own / np.maximum(scene.shown.sum(axis=0), 1e-12)
    if scene.signs is not None and scene.shown[COMPLAINS].any():
        # It logs that it cannot reach something, and does not say what.
        facts = ledger.facts
        rows = np.flatnonzero(facts.of_kind("log") & (facts.believed >= p.cluster.weak))
        cut_off = scene.signs.cluster.logs.outbound[facts.source[rows]] & (
            facts.named[rows] == NONE
        )
        has_own_fault = (1.0 - p.weights[:, EXPLICABLE]) @ scene.shown >= p.cluster.clear
        hidden[any_by(facts.entity[rows], cut_off, ledger.size) & ~has_own_fault] = 1.0
    return hidden


def probabilities(
    evidence: Floats, hidden: Floats, relevance: Floats, most: float, p: Calibration
) -> Floats:
    """Each suspect's share of all the odds. The rest are those of a cause that is not seen.

    That cause is the likelier, the less `relevance` the first suspect has to the alert, and the
    more of the evidence is `hidden`. It also takes what the suspects must leave, if together they
    may have no more than `most`.
    """
    if not evidence.any():
        return evidence
    odds = evidence**p.sharpness
    seen = odds.sum()
    # Where all evidence is faint, so is that for a cause that is not seen.
    unseen = min(p.unseen_cause, seen) / max(relevance[evidence.argmax()], 1e-9)
    unseen = max(unseen + p.unwatched * (odds * hidden).sum(), seen * (1.0 / most - 1.0 + 1e-9))
    share: Floats = odds / (seen + unseen)
    return share


def confidence_of(probability: Floats, p: Calibration) -> Ints:
    """0, 1 or 2 for low, medium or high."""
    levels: Ints = 1 * (probability >= p.medium) + (probability >= p.high)
    return levels
