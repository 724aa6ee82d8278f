"""Measured steps as events, with what must be remembered from one step to the next."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from blamerank.consumer.events import (
    EXAMPLE_TRACES,
    Change,
    Edge,
    EntityKind,
    Event,
    Log,
    Sample,
    SourceStatus,
)
from blamerank.consumer.identity.hosts import is_anonymous, split_address
from blamerank.consumer.sources.traces.entities import Entities, remember
from blamerank.consumer.sources.traces.measuring import Reading, Step, Subject
from blamerank.consumer.sources.traces.spans import OTHER_OPERATIONS, SOURCE, STEP_S, Process

MAX_OPERATIONS = 30  # of one entity, at one time
MAX_SUBJECTS = 5_000
_MAX_ERRORS = 200  # distinct texts in one step
_QUIET_S = 600.0  # without a span for this long, a subject is gone and no longer idle
_EXAMPLE_S = 120.0  # an example stays for this long, unless a worse one comes


class _Example(NamedTuple):
    value: float
    trace: str
    ts: float


class Reporter:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities
        self.left_out = 0  # spans, for want of room for their series
        self.new_examples: set[str] = set()  # the ids of the traces that the last step chose
        self._seen: dict[Subject, float] = {}  # when each last had a span
        self._operations: dict[str, set[str]] = {}
        self._nodes: dict[str, str | None] = {}
        self._versions: dict[tuple[str, str | None], float] = {}  # when each was first seen
        self._examples: dict[tuple[Subject, str], _Example] = {}
        self._reads: dict[Subject, None] = {}
        self._kinds: dict[str, EntityKind] = {}
        self._addresses: dict[str, str] = {}

    def events(self, step: Step, ts: float, step_s: float | None) -> list[Event]:
        """`step_s` is None if the spans cover only a part of the step, and so give no rates."""
        self._forget(ts - _QUIET_S)
        self.new_examples = set()
        readings = step.readings(self._subjects_of)
        for subject in sorted(readings):
            if subject in self._seen or len(self._seen) < MAX_SUBJECTS:
                self._seen[subject] = ts
            else:
                self.left_out += round(readings[subject].calls)
        events = [*self._news(step, ts), *self._deploys(readings, ts)]
        # A service's only instance would just repeat the whole.
        instances = Counter(subject.service for subject in self._seen if subject.instance)
        for subject in sorted(self._seen):  # a whole sorts before its parts
            if subject.instance and instances[subject.service] == 1:
                continue
            if (reading := readings.get(subject)) or not subject.is_part:
                events += self._samples(subject, reading or Reading(0.0, {}, {}), ts, step_s)
        errors = sorted(step.errors().items(), key=lambda item: (-item[1], str(item[0])))
        return events + [
            Log(ts, service, text, "error", it.instance, it.node, min(count, 2**40), SOURCE)
            for (service, it, text), count in errors[:_MAX_ERRORS]
        ]

    def _subjects_of(self, name: str, operation: str, process: Process | None) -> Iterator[Subject]:
        yield Subject(name)
        operations = self._operations.setdefault(name, set())
        if len(operations) < MAX_OPERATIONS:
            operations.add(operation)
        yield Subject(name, operation=operation if operation in operations else OTHER_OPERATIONS)
        if process and process.version:
            yield Subject(name, version=process.version)
        if process and process.instance:
            remember(self._nodes, process.instance, process.node)
            yield Subject(name, instance=process.instance)

    def _forget(self, before: float) -> None:
        self._seen = {subject: ts for subject, ts in self._seen.items() if ts >= before}
        self._examples = {key: it for key, it in self._examples.items() if key[0] in self._seen}
        self._operations = {}
        for subject in self._seen:
            if subject.operation not in ("", OTHER_OPERATIONS):
                self._operations.setdefault(subject.service, set()).add(subject.operation)

    def _news(self, step: Step, ts: float) -> Iterator[Event]:
        """The kinds, addresses and queues that were not known before."""
        kinds = {name: kind for name, kind in step.kinds.items() if name not in self._kinds}
        addresses = {
            address: name
            for address, name in step.addresses.items()
            if address not in self._addresses and is_anonymous(split_address(address).host)
        }
        for name, kind in kinds.items():
            remember(self._kinds, name, kind)
        for address, name in addresses.items():
            remember(self._addresses, address, name)
        if kinds or addresses:
            yield SourceStatus(ts, SOURCE, "up", kinds=kinds or None, addresses=addresses or None)
        for subject in sorted(step.reads - self._reads.keys()):
            remember(self._reads, subject, None)
            yield Edge(ts, subject.caller, subject.service, "reads_from")

    def _deploys(self, readings: dict[Subject, Reading], ts: float) -> Iterator[Change]:
        """A version is a deploy if it appears after others of its service have."""
        for service, _, _, version, _ in sorted(it for it in readings if it.version):
            if (service, version) not in self._versions:
                if (first := self._versions.get((service, None), ts)) < ts:
                    name = f"{SOURCE}:{service[:200]}:{version}:{ts:.0f}"
                    summary = f"version {version} began to serve"
                    change = Change(ts, name, "deploy", (service,), version, summary)
                    yield replace(change, started_at=ts - STEP_S, source=SOURCE)
                remember(self._versions, (service, None), first)
                remember(self._versions, (service, version), ts)

    def _samples(
        self, subject: Subject, reading: Reading, ts: float, step_s: float | None
    ) -> Iterator[Event]:
        service, caller, operation, version, instance = subject
        event: Sample | Edge = Edge(ts, caller, service)
        if not caller:
            node = self._nodes.get(instance)
            event = Sample(
                ts, service, {}, None, instance or None, node, operation or None, version or None
            )
        values = ({"call_rate": reading.calls / step_s} if step_s else {}) | reading.kpis
        kpis = {
            kpi: float(f"{value:.5g}")
            for kpi, value in values.items()
            if not self._entities.is_reported(event, kpi)
        }
        if kpis:
            yield replace(event, kpis=kpis, queries=self._new_examples(subject, reading, kpis, ts))

    def _new_examples(
        self, subject: Subject, reading: Reading, kpis: dict[str, float], ts: float
    ) -> dict[str, str] | None:
        """The engine keeps the latest of each KPI. That should be the worst of the last minutes."""
        best = self._examples.get((subject, ""))
        if reading.usual and (not best or reading.usual[0] < best.value or ts - best.ts > _QUIET_S):
            best = self._examples[subject, ""] = _Example(*reading.usual, ts)
            self.new_examples.add(best.trace)
        queries = {}
        for kpi in (kpi for kpi in reading.examples if kpi in kpis):
            last = self._examples.get((subject, kpi))
            if last is None or kpis[kpi] > last.value or ts - last.ts >= _EXAMPLE_S:
                self._examples[subject, kpi] = _Example(kpis[kpi], bad := reading.examples[kpi], ts)
                self.new_examples.add(bad)
                good = f",{best.trace}" if best and best.trace != bad else ""
                queries[kpi] = f"{EXAMPLE_TRACES}{bad}{good}"
        return queries or None
