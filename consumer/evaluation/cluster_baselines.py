"""What a person with `kubectl` and a log search would try first."""

from collections import Counter

from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.evaluation.suites import Label
from blamerank.consumer.evaluation.trials import Method
from blamerank.consumer.identity.names import is_node
from blamerank.consumer.logs.levels import SEVERITY
from blamerank.scoring.cluster_input import CORDONED, RESTARTED

_SHOWN = 5
_LOOK_BACK_S = 900.0


def _error_lines(snapshot: Snapshot) -> Counter[str]:
    """Each service's warnings and errors of the last 15 minutes."""
    lines = Counter[str]()
    if snapshot.cluster is not None:
        store, now = snapshot.cluster.cluster.logs, snapshot.request.now
        counts = store.since(now - _LOOK_BACK_S, now).tolist()
        for template, count in zip(store.templates, counts, strict=True):
            if count and SEVERITY[template.level] >= SEVERITY["warning"]:
                lines[template.service] += round(count)
    return lines


def _most_error_lines(snapshot: Snapshot, _: Label) -> list[str]:
    lines = _error_lines(snapshot)
    return sorted(lines, key=lambda name: (-lines[name], name))[:_SHOWN]


def _unready_workload(snapshot: Snapshot, _: Label) -> list[str]:
    """Workloads that lack replicas or have an unready pod, then the loudest logs."""
    lines, now = _error_lines(snapshot), snapshot.request.now
    unready = {
        episode.service
        for episode in (snapshot.cluster.episodes if snapshot.cluster else ())
        if episode.ended(now) is None
        and episode.state not in (RESTARTED, CORDONED)
        and episode.reason != "NoEndpoints"  # of a Service, not of a workload
        and not is_node(episode.service)
    }
    names = unready.union(lines)
    return sorted(names, key=lambda name: (name not in unready, -lines[name], name))[:_SHOWN]


CLUSTER_BASELINES: dict[str, Method] = {
    "most error lines": _most_error_lines,
    "unready workload": _unready_workload,
}
