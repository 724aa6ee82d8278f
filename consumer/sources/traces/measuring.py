"""One step's spans, measured: the KPIs of each service, each of its parts, and each edge."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from blamerank.consumer.events import EntityKind
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.linking import NONE, in_key_order, link
from blamerank.consumer.sources.traces.spans import CONSUMER, NS, Batch, Process
from blamerank.consumer.sources.traces.statistics import Groups
from blamerank.scoring.compiled import Flags, Floats, Ints


class Subject(NamedTuple):
    """What a series is of: a service or one part of it, or the calls to it from `caller`."""

    service: str
    caller: str = ""
    operation: str = ""
    version: str = ""
    instance: str = ""

    @property
    def is_part(self) -> bool:
        return bool(self.operation or self.version or self.instance)


class Reading(NamedTuple):
    """`examples` has, for some KPIs, the id of a trace that shows the value.

    `usual` is the duration and the id of a middling one that did not fail.
    """

    calls: float
    kpis: dict[str, float]
    examples: dict[str, str]
    usual: tuple[float, str] | None = None


_Columns = dict[str, tuple[Floats, Ints]]  # by KPI, and per subject: the value and a span
# Gives the subjects that a service's operation counts for, as run by this process if it is known.
SubjectsOf = Callable[[str, str, Process | None], Iterable[Subject]]


class Step:
    """The spans of `held` that count after `start` and up to `end`, in Unix nanoseconds.

    The others are their relatives. No span that ended before `complete_from` is held any more.
    """

    def __init__(
        self, held: Batch, start: int, end: int, complete_from: int, entities: Entities
    ) -> None:
        self._rows = rows = in_key_order(held.rows)
        self._shapes, self._entities = held.shapes, entities
        self._shape = shape = rows["shape"].astype(np.int64)
        self.services = entities.services_of(it.process for it in held.shapes)
        self._service = [self.services[it.process] for it in held.shapes]
        numbers = {name: number for number, name in enumerate(self._service)}
        columns = [
            (
                numbers[name],
                it.activity.kind,
                it.activity.failed,
                it.activity.waits,
                entities.is_addressed(it),
            )
            for name, it in zip(self._service, held.shapes, strict=True)
        ]
        table = np.array(columns, np.int64).reshape(-1, 5).T.take(shape, axis=1)
        service, self._kind, failed, waits, addressed = table
        self._failed: Flags = failed > 0
        self._links = link(rows, service, self._kind, self._failed, addressed > 0)
        self._due: Flags = (rows["at"] > start) & (rows["at"] <= end)
        self._duration: Floats = np.where(waits, np.nan, (rows["end"] - rows["start"]) / NS)
        self._is_whole: Flags = rows["at"] - (rows["end"] - rows["start"]) >= complete_from
        self.kinds: dict[str, EntityKind] = {}  # of the callees that are no plain service
        self.addresses: dict[str, str] = {}  # of the callees
        self.reads: set[Subject] = set()  # the edges from consumers to their queues

    def readings(self, subjects_of: SubjectsOf) -> dict[Subject, Reading]:
        return self._of_calls(subjects_of) | self._of_requests(subjects_of)

    def errors(self) -> Counter[tuple[str, Process, str]]:
        """What the deepest failing spans said, by service, process and text."""
        rows = np.flatnonzero(self._due & self._links.origin)
        counts = np.bincount(self._shape[rows], self._rows["weight"][rows])
        found = Counter[tuple[str, Process, str]]()
        for shape in np.flatnonzero(counts).tolist():
            process, activity = self._shapes[shape]
            if activity.error:
                target = f" to {activity.address}" if activity.address else ""
                text = f"{activity.operation}{target}: {activity.error}"
                found[self._service[shape], process, text] += round(counts[shape])
        return found

    def _of_requests(self, subjects_of: SubjectsOf) -> dict[Subject, Reading]:
        def subjects(shape: int, _: int) -> Iterable[Subject]:
            process, activity = self._shapes[shape]
            return subjects_of(self._service[shape], activity.operation, process)

        links = self._links
        found, groups = self._grouped(links.is_request, self._shape * 0, subjects)
        own_time = np.where(self._is_whole, self._duration - links.waited / NS, np.nan)
        findings = {
            **_times("own_time", groups, own_time),
            "own_errors": groups.share(links.failed_inside & ~links.failed_call),
        }
        return self._readings(
            found, groups, self._failed, lambda it: {} if it.is_part else findings
        )

    def _of_calls(self, subjects_of: SubjectsOf) -> dict[Subject, Reading]:
        """Edges, and the callees that write no spans, as their callers see them."""
        links, shape = self._links, self._shape
        is_answered, is_direct = links.answer != NONE, links.caller != NONE
        # The shape at the call's other end. A request under no client span stands for its call.
        other = np.where(is_answered, shape[links.answer], NONE)
        other = np.where(is_direct, shape[links.caller], other)
        consumes = self._kind == CONSUMER
        for call, answer in _pairs(shape, other, links.is_call & is_answered)[0]:
            self._entities.learn(self._shapes[call], self._service[answer])

        def subjects(own: int, far: int) -> Iterable[Subject]:
            service, activity = self._service[own], self._shapes[own].activity
            if far != NONE and activity.peer_kind != "queue":
                ends = (service, self._service[far])
                yield Subject(*(ends[::-1] if activity.kind > 2 else ends))
            elif found := self._entities.callee_of(self._shapes[own], service):
                callee, kind = found
                if activity.kind == CONSUMER or activity.waits:
                    self.reads |= {Subject(callee, service)} if kind == "queue" else set()
                if activity.kind != CONSUMER:
                    yield Subject(callee, service)
                if callee not in self._entities.traced:
                    self.kinds |= {callee: kind} if kind != "service" else {}
                    if activity.kind != CONSUMER:
                        yield from subjects_of(callee, activity.operation, None)
                if activity.address:
                    self.addresses.setdefault(activity.address, callee)

        found, groups = self._grouped(links.is_call | is_direct | consumes, other, subjects)
        awaited = is_answered & ~consumes[links.answer]
        refused = awaited & self._failed[links.answer]
        gap = np.maximum(self._duration - self._duration[links.answer], 0.0)
        outlasted = awaited & (self._duration[links.answer] > self._duration)
        lost = groups.share(self._failed & links.is_call & ~refused & ~outlasted)
        to_traced = _times("network_time", groups, np.where(awaited, gap, np.nan))
        # A callee that writes no spans is as deep as traces see, so its trouble counts as its own.
        to_others = _times("own_time", groups, self._duration)

        def findings_of(subject: Subject) -> _Columns:
            if subject.service in self._entities.traced:
                return to_traced | {"unanswered": lost}
            return to_others | {"own_errors": lost} if subject.caller else {}

        readings = self._readings(found, groups, self._failed | refused, findings_of)
        return {it: reading for it, reading in readings.items() if it.caller != it.service}

    def _grouped(
        self, chosen: Flags, other: Ints, subjects: Callable[[int, int], Iterable[Subject]]
    ) -> tuple[list[Subject], Groups]:
        """Group the chosen spans of this step. `subjects` takes a shape and one of `other`."""
        pairs, spans, pair = _pairs(self._shape, other, chosen & self._due)
        numbers: dict[Subject, int] = {}
        table = np.full((len(pairs), len(Subject._fields)), NONE)
        # Not in the order of arrival, as the first operations are the ones that keep their names.
        names = [(self._shapes[own].activity, self._service[own]) for own, _ in pairs]
        for at in sorted(range(len(pairs)), key=names.__getitem__):
            own = [numbers.setdefault(it, len(numbers)) for it in subjects(*pairs[at])]
            table[at, : len(own)] = own
        member, column = np.nonzero(table[pair] != NONE)
        weights = self._rows["weight"].astype(np.float64)
        groups = Groups(table[pair[member], column], spans[member], weights, len(numbers))
        return list(numbers), groups

    def _readings(
        self,
        subjects: list[Subject],
        groups: Groups,
        failed: Flags,
        findings_of: Callable[[Subject], _Columns],
    ) -> dict[Subject, Reading]:
        median, tail = groups.quantiles(self._duration, 0.5, 0.95)
        usual_s, usual = median
        if (failed & self._due).any():
            [(usual_s, usual)] = groups.quantiles(np.where(failed, np.nan, self._duration), 0.5)
        common = {"error_ratio": groups.share(failed), "latency_p50": median, "latency_p95": tail}
        readings = {}
        for at, subject in enumerate(subjects):
            columns = common | findings_of(subject)
            values = {kpi: float(column[at]) for kpi, (column, _) in columns.items()}
            kpis = {kpi: value for kpi, value in values.items() if not math.isnan(value)}
            reading = Reading(float(groups.totals[at]), kpis, {})
            if not subject.is_part:  # the engine keeps one example for all the parts of a service
                spans = {kpi: examples[at] for kpi, (_, examples) in columns.items()}
                examples = {kpi: self._trace_of(it) for kpi, it in spans.items() if it != NONE}
                well = (usual_s[at], self._trace_of(usual[at])) if usual[at] != NONE else None
                reading = reading._replace(examples=examples, usual=well)
            readings[subject] = reading
        return readings

    def _trace_of(self, span: int) -> str:
        return bytes(self._rows[span].tobytes()[:16]).hex()


def _times(kpi: str, groups: Groups, seconds: Floats) -> _Columns:
    """The median is steady, and the mean shows a fault that only a few calls meet."""
    median, (_, slowest) = groups.quantiles(seconds, 0.5, 1.0)
    return {f"{kpi}_p50": median, f"{kpi}_mean": (groups.mean(seconds), slowest)}


def _pairs(first: Ints, second: Ints, chosen: Flags) -> tuple[list[tuple[int, int]], Ints, Ints]:
    """The distinct pairs among the chosen rows; those rows; and which pair each of them has."""
    rows = np.flatnonzero(chosen)
    codes, pair = np.unique(first[rows] << 32 | second[rows] + 1, return_inverse=True)
    return [(code >> 32, (code & 0xFFFFFFFF) - 1) for code in codes.tolist()], rows, pair
