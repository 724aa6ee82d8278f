"""What happened before the trouble: deploys and the like, and past verdicts."""

import numpy as np

from blamerank.scoring.compiled import Floats
from blamerank.scoring.facts import CONTEXT, Facts, facts_of
from blamerank.scoring.grouped import best_by, max_by, min_by
from blamerank.scoring.ledger import Ledger
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.ranker import Changes, Graph

_AHEAD = 4.0  # so that a change of an hour ago still comes before any place in the graph


def change_facts(changes: Changes) -> Facts:
    rows = np.arange(len(changes.service))
    columns = {"entity": changes.service, "onset": changes.start, "strength": changes.weight}
    return facts_of("change", rows, role=CONTEXT, **columns)


def verdict_facts(history: Floats) -> Facts:
    columns = {"entity": np.arange(len(history)), "strength": history}
    return facts_of("verdicts", np.flatnonzero(history), role=CONTEXT, **columns)


def closeness(
    changes: Changes, onset: Floats, step_s: float, fade_s: float, p: Parameters
) -> Floats:
    """Per change, from 0 to 1: 1 if it ran at its `onset` or just before.

    It fades in `fade_s` if it ended earlier, and at once if it started later.
    """
    early_s = np.maximum(onset - changes.time - step_s - p.timing.skew_s, 0.0)
    late_s = np.maximum(changes.start - onset, 0.0)
    close: Floats = np.exp(-early_s / fade_s - late_s / p.priors.change_late_s)
    return close


def credit_changes(
    ledger: Ledger,
    graph: Graph,
    changes: Changes,
    onsets: Floats,
    began: float,
    unexplained: Floats,
    errors: Floats,
    connected: Floats,
    step_s: float,
    p: Parameters,
) -> Floats:
    """Add to each changed entity. Returns how closely a change precedes its trouble, from 0 to 1.

    The incident `began` then. Per entity: `onsets` is its own first sign of trouble, `unexplained`
    the evidence that no other entity accounts for, and `errors` the part of that from errors. Where
    there is none, those that are `connected` to the alert come first. A deploy that returns wrong
    data looks healthy while its callers fail, so it draws the `errors` that begin just after it.
    """
    size, callers, onset = graph.size, graph.callers, np.minimum(onsets[changes.service], began)
    close = closeness(changes, onset, step_s, p.timing.alert_wait_s, p)
    close = np.maximum(close, 0.5 * closeness(changes, onset, step_s, p.priors.change_lasts_s, p))
    rows, kept = np.flatnonzero(ledger.facts.of_kind("change")), np.ones(len(ledger.fact))
    kept[rows] = close
    ledger.discount("untimely", kept)
    tie = max_by(changes.service, changes.weight * close, size)

    failing = np.flatnonzero((errors[callers] > 0.0) & (callers != graph.callees))
    # If the caller was changed too, they grow so that the change nearer to the onset wins.
    errors = errors * (1.0 + 0.5 * tie)
    drawn = np.bincount(graph.callees[failing], errors[callers[failing]], size)
    failing_since = np.where(onsets < np.inf, onsets, began)[callers[failing]]
    onset = min_by(graph.callees[failing], failing_since, size)[changes.service]
    sharp = changes.weight * closeness(changes, onset, step_s, p.timing.skew_s, p)
    gain = (
        tie * (unexplained + _AHEAD * p.priors.position * connected)
        + max_by(changes.service, sharp, size) * drawn
    )
    changed = np.flatnonzero(tie)
    closest = best_by(changes.service, changes.weight * close, size)[changed]
    ledger.amount[rows[closest]] = p.priors.change * gain[changed]
    return tie


def credit_verdicts(ledger: Ledger, p: Parameters) -> None:
    """A service that was the cause before gains a share of the evidence that it has now."""
    facts, rows = ledger.facts, np.flatnonzero(ledger.facts.of_kind("verdicts"))
    gain = p.priors.history * facts.strength[rows]
    ledger.amount[rows] = gain * ledger.total()[facts.entity[rows]]
