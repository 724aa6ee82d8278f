"""What each kind of fact observed, by name and in the output format. A new kind is one method."""

import re
from bisect import bisect_left
from typing import Any

import numpy as np

from blamerank.consumer.engine.state.cluster_view import ClusterView
from blamerank.consumer.engine.state.system import Snapshot
from blamerank.consumer.engine.state.windows import SeriesKey
from blamerank.consumer.events import EXAMPLE_TRACES
from blamerank.consumer.identity.names import NODE_PREFIX
from blamerank.consumer.leads import REPORTING, ConditionRef, Evidence, InstanceRef, LogRef
from blamerank.scoring.cluster_input import INSTANCES
from blamerank.scoring.facts import NONE, FactKind, Facts
from blamerank.scoring.signals import ERRORS, LIMIT_SUFFIX, RATE, SIGNALS

_TRACE_ID = re.compile("[0-9a-f]{32}")
_CALM_SAMPLES = 3
_MAX_SHIFTS = 3  # of one instance
_MAX_NAMED_PODS = 50  # of one condition

Fields = dict[str, Any]  # of a `Fact`


class Details:
    """Each kind of fact has a method of its name, which takes its rows, the strongest first.

    `facts` has lists for columns, which are much faster than arrays to read item by item.
    """

    def __init__(self, snapshot: Snapshot, facts: Facts) -> None:
        self._snapshot, self._facts, self._now = snapshot, facts, snapshot.request.now

    def of(self, kind: FactKind, rows: list[int]) -> Fields:
        # A table of bound methods on `self` would be a cycle, and keep the snapshot's arrays alive.
        fields: Fields = getattr(self, f"_{kind}")(rows)
        return fields

    @property
    def _cluster(self) -> ClusterView:
        assert self._snapshot.cluster is not None  # as it has given a fact
        return self._snapshot.cluster

    def _shift(self, rows: list[int]) -> Fields:
        facts, snapshot, row = self._facts, self._snapshot, rows[0]
        if facts.part[row] != NONE:
            shift = self._shift_of_part(row)
            return {"onset": shift["onset"], "shift": shift}
        key = snapshot.layout.keys[facts.source[row]]
        shift = self._evidence(key.kpi, facts.before[row], facts.after[row], facts.onset[row])
        if key.caller:
            shift["edge"] = [key.caller, key.service]
        if query := snapshot.system.windows.queries.get(key):
            if query.startswith(EXAMPLE_TRACES):
                shift["traces"] = _TRACE_ID.findall(query)[:2]
            else:
                shift["query"] = query
        if facts.is_usual[row]:
            shift["recurring"] = True
        if facts.intermittent[row]:
            shift["intermittent"] = True
        if (limits := snapshot.inputs.limits) is not None and limits[facts.source[row]] > 0.0:
            shift["limit"] = _rounded(limits[facts.source[row]])
        is_steady_share = key.kpi == SIGNALS[ERRORS].kpi and not facts.intermittent[row]
        if is_steady_share and (calls := self._calls(key, row)):
            shift["calls"] = calls
        return {"shift": shift}

    def _calls(self, key: SeriesKey, row: int) -> int:
        """To two digits, from the call rate measured beside a series; 0 if there is none."""
        keys, series = self._snapshot.layout.keys, self._snapshot.inputs.series
        place = bisect_left(keys, rate := key._replace(kpi=SIGNALS[RATE].kpi))
        if keys[place : place + 1] != [rate]:
            return 0
        samples = slice(series.starts[place], series.starts[place + 1])
        times, rates = series.times[samples], series.values[samples]
        # Each sample is the rate since the one before it.
        during = (times >= self._facts.onset[row]) & (times <= self._facts.end[row])
        calls = float((rates * during)[1:] @ (times[1:] - times[:-1]))
        return round(float(f"{min(max(calls, 0.0), 1e15):.2g}"))

    def _gap(self, rows: list[int]) -> Fields:
        return {"shift": self._evidence(REPORTING, 1.0, 0.0, self._facts.onset[rows[0]])}

    def _instance(self, rows: list[int]) -> Fields:
        pod = self._cluster.inputs.pod_series.part[self._facts.source[rows[0]]]
        of_node = bool(self._cluster.inputs.is_node[self._facts.entity[rows[0]]])
        instance = self.pod(int(pod), of_node)
        instance["evidence"] = [self._shift_of_part(row) for row in rows[:_MAX_SHIFTS]]
        if of_node:
            instance["noisy_neighbour"] = True
        return {"onset": instance["evidence"][0]["onset"], "instance": instance}

    def pod(self, pod: int, of_node: bool) -> InstanceRef:
        """For a node's list, a pod has its service, and says so if it has stopped reporting."""
        pods, names = self._cluster.inputs.pods, self._snapshot.names
        node = None if pods.node[pod] == NONE else names[pods.node[pod]].removeprefix(NODE_PREFIX)
        instance = InstanceRef(
            name=self._cluster.parts[INSTANCES].names[pod], node=node, evidence=[]
        )
        if of_node:
            instance["service"] = names[pods.service[pod]]
            if pods.left[pod] < np.inf:
                instance["evidence"] = [self._evidence(REPORTING, 1.0, 0.0, float(pods.left[pod]))]
        return instance

    def _shift_of_part(self, row: int) -> Evidence:
        """Its onset is the split that best divides its values at the midpoint of the shift.

        What lies before a calm stretch is an earlier fault.
        """
        facts = self._facts
        parts, before, after = (
            self._cluster.parts[facts.part[row]],
            facts.before[row],
            facts.after[row],
        )
        owner, name, kpi = parts.series_key(facts.source[row])
        times, values = parts.store.samples(owner, name, kpi, self._now)
        votes = np.where((values - (before + after) / 2.0) * (after - before) > 0.0, 1.0, -0.5)
        calm = np.convolve(votes < 0.0, np.ones(_CALM_SAMPLES))[: len(votes)] == _CALM_SAMPLES
        before_last = np.cumsum(votes[::-1] > 0.0)[::-1] > 0
        votes[: np.flatnonzero(calm & before_last).max(initial=0)] = -1.0
        first = len(votes) - 1 - int(np.argmax(np.cumsum(votes[::-1])))
        shift = self._evidence(kpi, before, after, float(times[first]))
        if query := parts.store.workloads[owner].queries.get(kpi):
            shift["query"] = query
        if len(limits := parts.store.samples(owner, name, kpi + LIMIT_SUFFIX, self._now)[1]):
            shift["limit"] = _rounded(limits[-1])
        fields: Any = parts.store.labels(owner, name)
        shift.update(fields)
        return shift

    def _condition(self, rows: list[int]) -> Fields:
        facts, pods = self._facts, self._cluster.inputs.pods
        episodes = [self._cluster.episodes[i] for i in sorted(facts.source[row] for row in rows)]
        active = [episode for episode in episodes if episode.ended(self._now) is None]
        instances = [episode.instance for episode in episodes if episode.instance]
        present = np.count_nonzero((pods.service == facts.entity[rows[0]]) & (pods.left == np.inf))
        condition = ConditionRef(
            reason=episodes[0].reason,
            since=min(episode.since for episode in episodes),
            instances=instances[:_MAX_NAMED_PODS],
            replicas=max(int(present), len(instances)),
        )
        if message := next((e.message for e in active or episodes if e.message), None):
            condition["message"] = message
        if restarts := round(min(sum(episode.times for episode in episodes), 1e9)):
            condition["restarts"] = restarts
        if not active:
            condition["ended"] = round(self._now + max(facts.end[row] for row in rows), 3)
        return {"onset": condition["since"], "condition": condition}

    def _log(self, rows: list[int]) -> Fields:
        facts, row = self._facts, rows[0]
        template = self._cluster.templates[facts.source[row]]
        log = LogRef(
            service=template.service,
            template=template.text,
            example=template.example,
            level=template.level,
            count=round(facts.after[row]),
            count_before=round(facts.before[row]),
            onset=round(self._now + facts.onset[row], 3),
        )
        if template.query:
            log["query"] = template.query
        return {"log": log}

    def _change(self, rows: list[int]) -> Fields:
        return {"change": self._snapshot.changes[self._facts.source[rows[0]]]}

    def _alert(self, rows: list[int]) -> Fields:
        return {"alert": self._snapshot.alerts[self._facts.source[rows[0]]].name}

    def _verdicts(self, rows: list[int]) -> Fields:
        name = self._snapshot.names[self._facts.entity[rows[0]]]
        verdicts = self._snapshot.system.history.verdicts.values()
        return {"count": sum(v["root_cause"] == name and "withdrawn" not in v for v in verdicts)}

    def _evidence(self, kpi: str, before: float, after: float, onset: float) -> Evidence:
        return {
            "kpi": kpi,
            "before": _rounded(before),
            "after": _rounded(after),
            "unit": self._snapshot.system.windows.unit_of(kpi),
            "onset": round(self._now + onset, 3),
        }


def _rounded(value: float) -> float:
    """To no more digits than a sample has."""
    return float(f"{value:.5g}")
