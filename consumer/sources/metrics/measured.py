"""One meter's replies: reads them, and finds whose each series is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.metrics import labelling, tally
from blamerank.consumer.sources.metrics.api import Batch, Grid, Labels, Table, gather
from blamerank.consumer.sources.metrics.directory import Directory
from blamerank.consumer.sources.metrics.families import MIDDLEWARE
from blamerank.consumer.sources.metrics.labelling import UNKNOWN, Party
from blamerank.consumer.sources.metrics.promql import Meter, Queries, one_of, pods_of
from blamerank.consumer.sources.metrics.readings import Subject
from blamerank.consumer.sources.metrics.targets import key_of
from blamerank.scoring.compiled import Floats

_JOB = ("job", "exported_job", "namespace")
_JOINED_BY = {"pod": ("instance",)}


class Row(NamedTuple):
    """Whose one series is."""

    service: Party
    caller: Party | None
    instance: str
    node: str
    operation: str = ""


@dataclass
class Measured:
    """One meter's replies. A table is None if its query failed, or the meter has none."""

    queries: Queries
    calls: Table | None
    failures: Table | None = None
    timed_calls: Table | None = None
    time_spent: Table | None = None
    p95: Table | None = None
    served: Table | None = None
    routes: "Measured | None" = None  # the same requests, by operation
    p95_by: Sequence[str] = ()
    labels: list[Labels] = field(default_factory=list)  # of `calls`, completed by `target_info`
    rows: list[Row | None] = field(default_factory=list)

    @property
    def meter(self) -> Meter:
        return self.queries.meter


async def read_meter(batch: Batch, queries: Queries, grid: Grid) -> Measured:
    meter, what, view = queries.meter, queries.meter.family.name, queries.meter.view
    measured = Measured(queries, await batch.read(what, queries.bounded(queries.calls()), grid))
    if measured.calls is None or not measured.calls.labels:
        return measured
    wanted = {}
    if view.failed or view.failed_in:
        wanted["failures"] = queries.failures()
    if meter.timer or meter.mean:
        wanted["time_spent"] = queries.time_spent()
    if meter.timer and view.counter:
        wanted["timed_calls"] = queries.timed_calls()
    measured.timed_calls = measured.calls
    tables = await gather(*(batch.read(what, queries.bounded(it), grid) for it in wanted.values()))
    vars(measured).update(zip(wanted, tables, strict=True))
    return measured


async def read_served(batch: Batch, measured: Measured, grid: Grid) -> None:
    if measured.meter.view.serves not in ("", *measured.queries.by):
        query = measured.queries.operations(grid.end - grid.start + 300)
        measured.served = await batch.read(measured.meter.family.name, query, grid.end)


async def read_p95(batch: Batch, measured: Measured, grid: Grid) -> None:
    """Quantiles do not add up, so this waits until the labels that name the services are known."""
    if measured.meter.timer and any(measured.rows):
        measured.p95_by = naming_labels(measured, range(len(measured.rows)))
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


def learn_served(directory: Directory, measurements: Sequence[Measured]) -> None:
    """Who serves each operation that a caller may name in place of its callee."""
    servers: dict[str, set[Workload]] = defaultdict(set)
    for measured in measurements:
        view = measured.meter.view
        series = measured.served.labels if measured.served else measured.labels
        for labels in series if view.serves else ():
            if view.serves in labels and (
                by := labelling.identify(directory, labels, view.service)
            ):
                servers[labels[view.serves]].add(by.workload)
    for operation, workloads in servers.items():
        directory.served[operation] = workloads


def identify_rows(directory: Directory, measured: Measured) -> None:
    view, measured.rows = measured.meter.view, []
    is_guessed = measured.meter.family is MIDDLEWARE
    for labels in measured.labels:
        caller = labelling.identify(directory, labels, view.caller)
        near = caller.workload.namespace if caller else None
        service = labelling.identify(directory, labels, view.service, near)
        # An edge may end in the unknown, but nothing else is of any use unnamed.
        named = caller if view.caller else service
        # A label that was taken for the callee's may be the target's own.
        is_itself = is_guessed and caller and service and caller.workload == service.workload
        if service is None or named is None or named.workload == UNKNOWN or is_itself:
            measured.rows.append(None)
            continue
        instance = labelling.first_label(labels, view.pod)
        pod = directory.pod(instance, service.workload.namespace) if instance else None
        node = directory.pods.get(pod, "") if pod else ""
        target = directory.targets.get(key_of(labels))
        if target and not pod and instance == labels.get("instance"):
            instance, node = target.instance, target.node
        measured.rows.append(Row(service, caller, pod.name if pod else instance, node))


def workloads_in(measurements: Sequence[Measured]) -> set[Workload]:
    rows = [row for measured in measurements for row in measured.rows if row]
    return {party.workload for row in rows for party in (row.service, row.caller) if party}


def tallies(measured: Measured) -> Floats:
    assert measured.calls is not None
    series, by = measured.calls.labels, measured.queries.by
    failures, timed_calls, time_spent = (
        table.matching(series, by) if table else None
        for table in (measured.failures, measured.timed_calls, measured.time_spent)
    )
    p95 = measured.p95.matching(series, measured.p95_by) if measured.p95 else None
    calls = measured.calls.values
    if failures is not None and measured.meter.view.failed_in:  # these may be missing from `calls`
        calls = np.where(failures > calls, failures, calls)
    return tally.counts(calls, failures, timed_calls, time_spent, p95)


def naming_labels(measured: Measured, positions: Sequence[int]) -> list[str]:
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


def evidence(subject: Subject, measured: Measured, rows: Sequence[int], kpi: str) -> str:
    """The query for a service or an edge; for a part of one, it shows the siblings too."""
    assert measured.calls is not None
    row, matchers = measured.rows[rows[0]], []
    assert row is not None
    for label in naming_labels(measured, rows):
        if label == "pod" or label.endswith("_pod"):
            party = row.caller if row.caller and label in row.caller.labels else row.service
            matchers.append(pods_of(label, party.workload.name))
        else:
            values = {measured.calls.labels[position].get(label, "") for position in rows}
            matchers.append(one_of(label, values))
    own = measured.calls.labels[rows[0]]
    view = measured.meter.view
    parts = view.pod if subject.instance else view.route if subject.operation else ()
    by = [label for label in parts if label in own]
    return measured.queries._replace(by=by[:1], narrow=matchers).of_kpi(kpi)
