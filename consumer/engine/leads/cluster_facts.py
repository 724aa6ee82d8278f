"""A suspect's conditions, odd pods and log templates, by name."""

import numpy as np

from blamerank.consumer.engine.leads.suspects import (
    FreshCondition,
    GrownTemplate,
    OddPod,
    SeriesShift,
)
from blamerank.consumer.engine.state.cluster_view import ClusterView
from blamerank.consumer.engine.state.instances import MAX_POD_KPIS
from blamerank.consumer.identity.names import NODE_PREFIX
from blamerank.consumer.leads import REPORTING
from blamerank.scoring.cluster import Signs
from blamerank.scoring.cluster_input import (
    BROKEN,
    CORDONED,
    CRASHING,
    DOWN,
    NONE,
    OTHER,
    RESTARTED,
    STARTING,
    UNREADY,
)
from blamerank.scoring.compiled import Floats
from blamerank.scoring.grouped import any_by, max_by
from blamerank.scoring.signals import kind_of

_MAX_CONDITIONS, _MAX_PODS, _MAX_TEMPLATES, _MAX_SHIFTS = 4, 5, 3, 3
_MAX_NAMED_PODS = 50  # of one condition
_ROUTINE = 0.5  # evidence; where series tell the story, a rollout's conditions only distract
_FAINT_CONDITION, _FAINT_TEMPLATE = 0.1, 0.05
# A reason that says why comes before one that only says what.
_TELLING_FIRST = (BROKEN, CRASHING, STARTING, DOWN, OTHER, RESTARTED, UNREADY, CORDONED)
_LAST_WORDS_S = 60.0  # a process may log its error this long before anything else shows it
_MOST_LINES = 0.9  # of a template, from one pod, which then stands out


class ClusterFacts:
    def __init__(self, view: ClusterView, signs: Signs, names: list[str], now: float) -> None:
        self._view, self._signs, self._names, self._now = view, signs, names, now
        self._pods = view.inputs.pods

    def conditions(self, suspect: int) -> list[FreshCondition]:
        episodes, weight = self._view.episodes, self._signs.conditions.weight
        rows = np.flatnonzero(self._view.inputs.conditions.suspect == suspect)
        by_reason: dict[str, list[int]] = {}
        for row in rows[weight[rows] >= _FAINT_CONDITION].tolist():
            if episodes[row].dated or episodes[row].state != CORDONED:
                by_reason.setdefault(episodes[row].reason, []).append(row)
        strongest = weight[rows].max(initial=0.0)
        if strongest < _ROUTINE and self._signs.timeline.has_history:
            return []

        def order(rows: list[int]) -> tuple[bool, int, bool]:
            episode, minor = episodes[rows[0]], weight[rows].max() < 0.15 * strongest
            # Every service that is down has no endpoints.
            return minor, _TELLING_FIRST.index(episode.state), "Endpoints" in episode.reason

        groups = sorted(by_reason.values(), key=order)[:_MAX_CONDITIONS]
        return [self._condition(suspect, rows) for rows in groups]

    def templates(self, suspect: int) -> list[GrownTemplate]:
        found = self._signs.logs
        return [
            GrownTemplate(
                service=(template := self._view.templates[row]).service,
                template=template.text,
                example=template.example,
                level=template.level,
                count=round(found.lines[row]),
                count_before=round(found.usual_lines[row]),
                onset=round(self._now + float(found.onset[row]), 3),
                query=template.query,
            )
            for row in self._template_rows(suspect)
        ]

    def odd_pods(self, suspect: int, moved: list[SeriesShift]) -> list[OddPod]:
        """A service's pods that differ from the rest; a node's noisy neighbour, or its victims.

        `moved` are the shifts of the suspect as a whole.
        """
        pods, signs, of_series = self._pods, self._signs, self._view.inputs.series.pod
        present = pods.left == np.inf
        kinds = [kind_of(shift.kpi) for shift in moved]
        hinted = signs.replicas.hint & np.isin(self._view.inputs.series.kind, kinds)
        apart = np.maximum(signs.replicas.standout, hinted)
        standout = max_by(of_series, apart, len(present))
        hogs = any_by(of_series, signs.hogs, len(present))
        if of_node := bool(self._view.inputs.is_node[suspect]):
            own = pods.node == suspect
            odd = own & (hogs if (own & hogs).any() else signs.sick)
        else:
            own = pods.service == suspect
            odd = own & (signs.conditions.sick | (standout > 0.0))
            odd[self._loudest_pods(suspect, np.flatnonzero(own & present).tolist())] = True
            if not (own & present & ~odd).any():
                odd &= standout > 0.0
        ranked = sorted(
            np.flatnonzero(odd).tolist(), key=lambda p: (-standout[p], self._view.pods[p])
        )
        return [self._odd_pod(pod, apart, of_node, bool(hogs[pod])) for pod in ranked[:_MAX_PODS]]

    def _condition(self, suspect: int, rows: list[int]) -> FreshCondition:
        conditions, pods = self._view.inputs.conditions, self._pods
        episodes = [self._view.episodes[row] for row in rows]
        active = [episode for episode in episodes if episode.ended(self._now) is None]
        instances = [episode.instance for episode in episodes if episode.instance]
        present = int(np.count_nonzero((pods.service == suspect) & (pods.left == np.inf)))
        ended = None if active else round(self._now + float(conditions.ended[rows].max()), 3)
        return FreshCondition(
            reason=episodes[0].reason,
            since=min(episode.since for episode in episodes),
            instances=instances[:_MAX_NAMED_PODS],
            replicas=max(present, len(instances)),
            message=next((e.message for e in active or episodes if e.message), None),
            restarts=round(min(sum(episode.times for episode in episodes), 1e9)) or None,
            ended=ended,
        )

    def _template_rows(self, suspect: int) -> list[int]:
        """Its own first: they say what is wrong, where its callers' only say that something is."""
        logs, interest = self._view.inputs.logs, self._signs.logs.interest
        about = (logs.writer == suspect) | (logs.named == suspect)
        if self._signs.timeline.moved:  # lines that stopped before the trouble are another story
            began = min(self._signs.timeline.start, self._signs.conditions.onset[suspect])
            about &= logs.last > began - _LAST_WORDS_S
        score = interest * about * np.where((logs.writer == suspect) & (logs.named == NONE), 3, 1)
        rows = np.flatnonzero(interest * about >= _FAINT_TEMPLATE)
        best: list[int] = rows[np.argsort(-score[rows].round(6), kind="stable")].tolist()
        return best[:_MAX_TEMPLATES]

    def _loudest_pods(self, suspect: int, present: list[int]) -> list[int]:
        """The pods that write nearly all the lines of a template that counts."""
        loud = []
        for row in self._template_rows(suspect):
            if (
                self._view.inputs.logs.writer[row] == suspect
                and self._signs.logs.strength[row] >= 1
            ):
                lines = self._view.templates[row].lines_by_pod(self._now)
                most = _MOST_LINES * sum(lines.values())
                loud += [pod for pod in present if lines.get(self._view.pods[pod], 0.0) > most]
        return loud

    def _odd_pod(self, pod: int, apart: Floats, of_node: bool, is_hog: bool) -> OddPod:
        pods = self._pods
        rows = np.flatnonzero(self._view.inputs.series.pod == pod)
        strength = np.where(self._signs.hogs[rows] & of_node, np.inf, apart[rows])
        shifts = sorted(
            (
                (-s, self._shift(pod, row))
                for s, row in zip(strength, rows.tolist(), strict=True)
                if s > 0.0
            ),
            key=lambda item: (item[0], item[1].kpi),
        )
        evidence = [shift for _, shift in shifts[:_MAX_SHIFTS]]
        if of_node and not evidence and pods.left[pod] < np.inf:
            evidence = [SeriesShift.of(REPORTING, 1.0, 0.0, self._now + pods.left[pod])]
        node = None if pods.node[pod] == NONE else self._names[pods.node[pod]]
        return OddPod(
            name=self._view.pods[pod],
            node=node and node.removeprefix(NODE_PREFIX),
            evidence=evidence,
            service=self._names[pods.service[pod]] if of_node else None,
            noisy_neighbour=of_node and is_hog,
        )

    def _shift(self, pod: int, row: int) -> SeriesShift:
        """Its onset is the split that best divides its values at the midpoint of the shift."""
        service, instances = self._names[self._pods.service[pod]], self._view.cluster.instances
        workload, replicas = instances.workloads[service], self._signs.replicas
        kpi = workload.kpis[self._view.inputs.series.group[row] % MAX_POD_KPIS]
        times, values = instances.samples(service, self._view.pods[pod], kpi, self._now)
        before, after = float(replicas.before[row]), float(replicas.after[row])
        if not replicas.rose[row]:  # a noisy neighbour that has only just started
            before, after = 0.0, float(values[-2:].min())
        votes = np.where(values > (before + after) / 2.0, 1.0, -0.5)
        first = len(votes) - 1 - int(np.argmax(np.cumsum(votes[::-1])))
        onset, query = self._now + float(times[first]), workload.queries.get(kpi) or None
        return SeriesShift.of(kpi, before, after, onset, query=query)
