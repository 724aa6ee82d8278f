"""Log templates as evidence: new or surging ones count, chronic ones and start-up noise do not."""

import numpy as np

from blamerank.scoring.cluster_input import ClusterInput, Logs
from blamerank.scoring.compiled import Floats
from blamerank.scoring.detect.timeline import Timeline, freshness
from blamerank.scoring.facts import COMPLAINS, Facts, facts_of
from blamerank.scoring.grouped import sum_by
from blamerank.scoring.parameters.cluster import ClusterParameters

_BASELINE_BINS = 2  # fewer say nothing of a template's usual rate
_LAST_WORDS_S = 60.0  # a process may log its error this long before anything else shows it


def weigh_logs(
    cluster: ClusterInput, rollout: Floats, timeline: Timeline, parameters: ClusterParameters
) -> Facts:
    """Each bin is tried as a template's onset, and the one with the most surprising lines wins."""
    logs, pods = cluster.logs, cluster.pods
    if not len(logs.writer):
        return facts_of("log", logs.writer)
    after, usual, excess = _excess_lines(logs, timeline, parameters)
    fresh = freshness(timeline.start - logs.bins, timeline, parameters)
    # Bins without a line tie with the next one that has any, which is the onset.
    best = np.argmax(np.where(logs.counts > 0, excess * fresh, -np.inf), axis=1)
    rows = np.arange(len(best))
    onset = np.maximum(logs.bins[best], logs.first)

    born_since = pods.born > min(timeline.start, -parameters.lead_s) - parameters.grace_s
    new_pods = sum_by(pods.service, born_since, len(cluster.is_node))[logs.writer]
    lines = np.maximum(excess[rows, best], 0.0)
    telling = np.maximum(
        lines - parameters.chance_lines - parameters.start_up_lines * new_pods, 0.0
    )
    # Kubernetes calls everything a warning, and folds its repeats.
    errors_a_line = parameters.level_ratio ** (np.maximum(logs.severity, logs.from_cluster) - 1.0)

    # Warnings do not say that anything failed, so they stay weak where series can show what did.
    only_warns = (errors_a_line < 1.0) & timeline.has_history
    most = np.where(only_warns, parameters.weak, parameters.loudest)
    strength, beyond_chance = (
        np.minimum(parameters.per_decade * np.log10(1.0 + n * errors_a_line), most)
        for n in (lines, telling)
    )
    belief = fresh[best] * (1.0 if timeline.has_history else parameters.undated)
    start_up = logs.warming | (
        logs.from_cluster & (rollout[logs.writer] > logs.last - parameters.grace_s)
    )
    lasting = _lasting(logs, onset, after[rows, best], timeline, parameters)
    routine = np.where(start_up, parameters.faded / np.maximum(lasting, parameters.faded), 1.0)
    # A single error is no evidence, but a reader wants to see it, unless it is another story.
    is_over = (logs.last < timeline.start - _LAST_WORDS_S) & timeline.moved
    worth_showing = strength * belief * np.sqrt(lasting * routine) >= parameters.faded
    return facts_of(
        "log",
        np.flatnonzero(strength * parameters.logs),
        role=COMPLAINS,
        entity=logs.writer,
        named=logs.named,
        onset=onset,
        end=np.where(lasting < 1.0, logs.last, np.inf),
        strength=strength,
        before=usual[rows, best],
        after=after[rows, best],
        telling=worth_showing & ~is_over,
        noise=beyond_chance / np.maximum(strength, 1e-9),
        untimely=belief * lasting,
        routine=routine,
    )


def _excess_lines(
    logs: Logs, timeline: Timeline, parameters: ClusterParameters
) -> tuple[Floats, Floats, Floats]:
    """Per template and bin: its lines from that bin on, their usual number, and the excess."""
    width_s = logs.bins[1] - logs.bins[0]
    before = np.cumsum(logs.counts, axis=1) - logs.counts
    after = logs.counts.sum(axis=1, keepdims=True) - before
    bins_after = np.maximum(-logs.bins / width_s, 1.0)
    bins_before = (logs.bins - max(logs.watched[0], logs.bins[0])) / width_s
    stretch = bins_after / np.maximum(bins_before, 1.0)
    largest = np.zeros_like(before)
    largest[:, 1:] = np.maximum.accumulate(logs.counts, axis=1)[:, :-1]
    # A few lines more than were seen: a short baseline cannot show that a rare template is new.
    allowed = parameters.log_surge * (before + parameters.chance_lines) * stretch
    allowed += parameters.burst * (largest + logs.yesterday[:, None])
    # Logs that begin with their errors have no baseline. They are new if they begin with the fault.
    unwatched = bins_before < _BASELINE_BINS
    earliest = max(timeline.start - parameters.lead_s, timeline.history + width_s * _BASELINE_BINS)
    with_fault = (logs.first >= earliest) | (not timeline.has_history)
    excess = np.where(unwatched, after * with_fault[:, None], after - allowed)
    return after, before * stretch * ~unwatched, excess


def _lasting(
    logs: Logs, onset: Floats, count: Floats, timeline: Timeline, parameters: ClusterParameters
) -> Floats:
    """1 for a template that goes on, or went on into the trouble; less the longer it has stopped.

    Silence is measured to the latest line of any service, as all logs may lag. Folded lines
    come in bulk, so the gap between them is taken to be at least a second.
    """
    gap_s = np.maximum((logs.last - onset) / np.maximum(count - 1.0, 1.0), 1.0)
    silent_s = np.maximum(min(logs.watched[1], 0.0) - logs.last - parameters.pause * gap_s, 0.0)
    ended_s = np.maximum(timeline.start - logs.last, 0.0)
    going_on = 0.5 ** (silent_s / parameters.fade_s) * (ended_s < parameters.lead_s / 2.0)
    going_on *= logs.last > timeline.recovered  # or else it stopped with an earlier fault
    trace = parameters.faded * 0.5 ** (ended_s / parameters.lead_s)
    return np.where(logs.last >= timeline.start, 1.0, np.maximum(going_on, trace))
