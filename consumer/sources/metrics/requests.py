"""Reads request metrics, and turns them into one set of KPIs per service, pod and edge."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.metrics import labelling, tally
from blamerank.consumer.sources.metrics.api import Batch, Grid, Labels, Table, gather
from blamerank.consumer.sources.metrics.directory import Directory, Recent
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.labelling import UNKNOWN, Party
from blamerank.consumer.sources.metrics.promql import Meter, Queries, one_of, pods_of
from blamerank.consumer.sources.metrics.readings import LINK, Reading, Readings, Subject
from blamerank.consumer.sources.metrics.unanswered import Unanswered, unknown_callee
from blamerank.scoring.compiled import Floats

_KEEP_FAMILY_S = 600  # how long a silent subject waits for its family before taking another
_LOOK_AGAIN_S = 120
_JOB = ("job", "exported_job", "namespace")
_JOINED_BY = {"pod": ("instance",)}
_OUTSIDE = "user"  # the caller that a service graph gives to root requests


class Row(NamedTuple):
    """Whose one series is."""

    service: Party
    caller: Party | None
    instance: str
    node: str


@dataclass
class Measured:
    """One meter's replies. A table is None if its query failed, or the meter has none."""

    queries: Queries
    calls: Table | None
    failures: Table | None = None
    timed_calls: Table | None = None
    time_spent: Table | None = None
    p95: Table | None = None
    operations: Table | None = None
    p95_by: Sequence[str] = ()
    labels: list[Labels] = field(default_factory=list)  # of `calls`, completed by `target_info`
    rows: list[Row | None] = field(default_factory=list)

    @property
    def meter(self) -> Meter:
        return self.queries.meter


async def read_meter(batch: Batch, meter: Meter, window_s: int, grid: Grid) -> Measured:
    queries, what, view = Queries(meter, window_s, meter.labels), meter.family.name, meter.view
    measured = Measured(queries, await batch.read(what, queries.calls(), grid))
    if measured.calls is None or not measured.calls.labels:
        return measured
    wanted = {}
    if view.failed or view.failed_counter:
        wanted["failures"] = queries.failures()
    if meter.timer:
        wanted["time_spent"] = queries.time_spent()
        if view.counter:
            wanted["timed_calls"] = queries.timed_calls()
    measured.timed_calls = measured.calls
    tables = await gather(*(batch.read(what, query, grid) for query in wanted.values()))
    vars(measured).update(zip(wanted, tables, strict=True))
    return measured


async def read_operations(batch: Batch, measured: Measured, grid: Grid) -> None:
    if measured.meter.view.operation:
        query = measured.queries.operations(grid.end - grid.start + 300)
        measured.operations = await batch.read(measured.meter.family.name, query, grid.end)


async def read_p95(batch: Batch, measured: Measured, grid: Grid) -> None:
    """Quantiles do not add up, so this waits until the labels that name the services are known."""
    if measured.meter.timer and any(measured.rows):
        measured.p95_by = _naming_labels(measured, range(len(measured.rows)))
        query = measured.queries._replace(by=measured.p95_by).p95()
        measured.p95 = await batch.read(measured.meter.family.name, query, grid)


def learn_names(
    directory: Directory, measured: Measured, targets: Mapping[tuple[str | None, ...], Labels]
) -> None:
    view = measured.meter.view
    measured.labels = measured.calls.labels if measured.calls else []
    if "job" in measured.queries.by:
        measured.labels = labelling.with_resources(directory, measured.labels, targets)
    for labels in measured.labels:
        labelling.learn(directory, view, labels)
    for labels in measured.operations.labels if measured.operations else ():
        if name := labelling.first_label(labels, [by.label for by in view.service]):
            directory.served[labels[view.operation], name] = None


def identify_rows(directory: Directory, measured: Measured) -> None:
    view = measured.meter.view
    for labels in measured.labels:
        caller = labelling.identify(directory, labels, view.caller)
        near = caller.workload.namespace if caller else None
        service = labelling.identify(directory, labels, view.service, near)
        # An edge may end in the unknown, but nothing else is of any use unnamed.
        named = caller if view.caller else service
        if service is None or named is None or named.workload == UNKNOWN:
            measured.rows.append(None)
            continue
        instance = labelling.first_label(labels, view.pod)
        pod = directory.pod(instance, service.workload.namespace) if instance else None
        node = directory.pods.get(pod, "") if pod else ""
        measured.rows.append(Row(service, caller, pod.name if pod else instance, node))


def workloads_in(measurements: Sequence[Measured]) -> set[Workload]:
    rows = [row for measured in measurements for row in measured.rows if row]
    return {party.workload for row in rows for party in (row.service, row.caller) if party}


class _Share(NamedTuple):
    """The rows of one meter that are about one subject, and their sum."""

    measured: Measured
    rows: list[int]
    counts: Floats


class Requests:
    """Gives each subject to one family, and keeps it there: two would never quite agree."""

    def __init__(self, homes: Homes) -> None:
        self._homes, self._unanswered = homes, Unanswered()
        self._chosen: Recent[Subject, Meter] = Recent(_KEEP_FAMILY_S)
        # What each family gave in the last poll, and those whose series do or do not have names.
        self.used: dict[str, set[Subject]] = {}
        self.named: set[str] = set()
        self.unnamed: set[str] = set()
        self._outdone_at: dict[Meter, int] = {}  # when all that it measures was measured by others

    def worth_reading(self, meters: Sequence[Meter], grid: Grid) -> list[Meter]:
        """A meter that adds nothing to the others is only looked at now and then."""
        outdone_at = self._outdone_at
        return [it for it in meters if grid.end - outdone_at.get(it, 0) >= _LOOK_AGAIN_S]

    def readings(self, measurements: Sequence[Measured], grid: Grid) -> Readings:
        shares: dict[Subject, list[_Share]] = defaultdict(list)
        for measured in measurements:
            for subject, share in self._shares(measured):
                shares[subject].append(share)
        self._chosen.advance(grid.start)
        self.used = defaultdict(set)
        self.named |= {it.meter.family.name for it in measurements if any(it.rows)}
        self.unnamed = {it.meter.family.name for it in measurements if it.rows} - self.named
        taken = {
            subject: chosen
            for subject, offered in shares.items()
            if not _is_root_request(subject, offered[0], shares)
            and (chosen := self._choose(subject, offered))
        }
        needed = {id(share.measured) for chosen in taken.values() for share in chosen}
        for measured in measurements:
            if any(measured.rows) and id(measured) not in needed:
                self._outdone_at[measured.meter] = grid.end
        counts = {
            subject: first.counts + sum(share.counts for share in rest) if rest else first.counts
            for subject, (first, *rest) in taken.items()
        }
        self._unanswered.reassign(counts, grid)
        # With some calls missing, ratios are still near the truth, but traffic seems to drop.
        undercounted = {m.meter.family.name for m in measurements if not m.calls or m.calls.partial}
        readings: Readings = {}
        for subject, kpis in zip(counts, tally.kpis(list(counts.values())), strict=True):
            first = taken[subject][0] if subject in taken else None
            if first and not first.measured.meter.view.requests:
                kpis = {LINK: kpis.pop("call_rate", np.full(len(grid.times), np.nan))} | kpis
            elif first and first.measured.meter.family.name in undercounted:
                kpis.pop("call_rate", None)
            if subject.instance:  # the quantile is the whole service's
                kpis.pop("latency_p95", None)
            readings[subject] = {
                kpi: Reading(values, partial(_evidence, subject, first, kpi) if first else None)
                for kpi, values in kpis.items()
            }
        return readings

    def _shares(self, measured: Measured) -> Iterator[tuple[Subject, _Share]]:
        rows: dict[Subject, list[int]] = defaultdict(list)
        for position, row in enumerate(measured.rows):
            if row is None:
                continue
            caller = self._homes.name(row.caller.workload) if row.caller else ""
            service = self._homes.name(row.service.workload)
            if row.service.workload == UNKNOWN:
                service = unknown_callee(caller)
            rows[Subject(service, caller)].append(position)
            if row.instance:
                rows[Subject(service, "", row.instance, row.node)].append(position)
        if not rows:
            return
        counts = _counts(measured)
        # Twins in two namespaces may have pods of the same name.
        reports = {(subject.instance, subject.service.rpartition("/")[2]) for subject in rows}
        services_of = Counter(instance for instance, _ in reports)
        for subject, positions in rows.items():
            # An instance that reports for several services is a collector.
            if not subject.instance or services_of[subject.instance] == 1:
                own = counts[positions].sum(axis=0) if positions[1:] else counts[positions[0]]
                yield subject, _Share(measured, positions, own)

    def _choose(self, subject: Subject, offered: list[_Share]) -> list[_Share]:
        """One share for each protocol, all of one family."""
        kept = self._chosen.get(subject)
        if kept is not None and kept.view.requests:
            offered = [share for share in offered if share.measured.meter.family is kept.family]
        if len(offered) > 1:
            offered.sort(
                key=lambda share: (
                    not share.measured.meter.view.requests,
                    share.measured.meter != kept,
                    not share.counts[tally.CALLS].any(),
                )
            )
        if not offered:
            return []
        meter = self._chosen[subject] = offered[0].measured.meter
        self.used[meter.family.name].add(subject)
        by_protocol: dict[str, _Share] = {}
        for share in offered:
            if share.measured.meter.family is meter.family:
                by_protocol.setdefault(share.measured.meter.view.protocol, share)
        return list(by_protocol.values())


def _counts(measured: Measured) -> Floats:
    assert measured.calls is not None
    series, by = measured.calls.labels, measured.queries.by
    failures, timed_calls, time_spent = (
        table.matching(series, by) if table else None
        for table in (measured.failures, measured.timed_calls, measured.time_spent)
    )
    p95 = measured.p95.matching(series, measured.p95_by) if measured.p95 else None
    return tally.counts(measured.calls.values, failures, timed_calls, time_spent, p95)


def _is_root_request(
    subject: Subject, share: _Share, shares: Mapping[Subject, list[_Share]]
) -> bool:
    """Whether an edge comes from the outside world, and not from a real service named `user`."""
    if subject.caller != _OUTSIDE:
        return False
    labels = share.measured.labels
    if any(labels[row].get("connection_type") != "virtual_node" for row in share.rows):
        return False
    # A root request goes to a service with traces, which times it or makes calls of its own.
    server = shares.get(Subject(subject.service))
    timed = server is not None and bool(server[0].counts[tally.TIME_SPENT].any())
    calls_others = any(other.caller == subject.service for other in shares)
    return timed or calls_others or Subject(_OUTSIDE) not in shares


def _naming_labels(measured: Measured, positions: Sequence[int]) -> list[str]:
    """The series' own labels that named these rows' services and callers."""
    assert measured.calls is not None
    names: set[str] = set()
    for position in positions:
        if row := measured.rows[position]:
            own = measured.calls.labels[position]
            for used in filter(None, (row.service.labels, row.caller and row.caller.labels)):
                # A name that is not among the series' own labels was found through others.
                joined = () if used[0] in own else _JOINED_BY.get(used[0], _JOB)
                names.update(name for name in (*used, *joined) if name in own)
    return sorted(names)


def _evidence(subject: Subject, share: _Share, kpi: str) -> str:
    """The query for a service or an edge; for a pod, one that shows it beside its siblings."""
    measured = share.measured
    assert measured.calls is not None
    row, matchers = measured.rows[share.rows[0]], []
    assert row is not None
    for label in _naming_labels(measured, share.rows):
        if label == "pod" or label.endswith("_pod"):
            party = row.caller if row.caller and label in row.caller.labels else row.service
            matchers.append(pods_of(label, party.workload.name))
        else:
            values = {measured.calls.labels[position].get(label, "") for position in share.rows}
            matchers.append(one_of(label, values))
    own = measured.calls.labels[share.rows[0]]
    by = [label for label in measured.meter.view.pod if subject.instance and label in own]
    return measured.queries._replace(by=by[:1], narrow=matchers).of_kpi(kpi)
