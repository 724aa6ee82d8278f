"""Turns the replies of all meters into one set of KPIs per service, pod, operation and edge."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from blamerank.consumer.sources.metrics import tally
from blamerank.consumer.sources.metrics.api import Grid
from blamerank.consumer.sources.metrics.directory import Recent
from blamerank.consumer.sources.metrics.families import MIDDLEWARE
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.labelling import UNKNOWN
from blamerank.consumer.sources.metrics.measured import Measured, evidence, tallies
from blamerank.consumer.sources.metrics.operations import Operations
from blamerank.consumer.sources.metrics.promql import Meter
from blamerank.consumer.sources.metrics.readings import LINK, Reading, Readings, Subject
from blamerank.consumer.sources.metrics.unanswered import Unanswered, unknown_callee
from blamerank.consumer.sources.metrics.views import QUEUE_LABELS
from blamerank.scoring.compiled import Floats

_KEEP_FAMILY_S = 600  # how long a silent subject waits for its family before taking another
_LOOK_AGAIN_S = 120
_OUTSIDE = "user"  # the caller that a service graph gives to root requests


class _Share(NamedTuple):
    """The rows of one meter that are about one subject, and their sum."""

    measured: Measured
    rows: list[int]
    counts: Floats


class Requests:
    """Gives each subject to one family, and keeps it there: two would never quite agree."""

    def __init__(self, homes: Homes) -> None:
        self._homes, self._unanswered, self._operations = homes, Unanswered(), Operations()
        self._chosen: Recent[Subject, Meter] = Recent(_KEEP_FAMILY_S)
        # What each family gave in the last poll, and those whose series do or do not have names.
        self.used: dict[str, set[Subject]] = {}
        self.named: set[str] = set()
        self.unnamed: set[str] = set()
        self.workers: Recent[str, set[str]] = Recent()  # each with the queues that it names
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
        self._note_workers(taken, grid.start)
        taken |= self._by_operation(measurements, taken, grid.start)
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
                kpi: Reading(values, first and partial(evidence, subject, *first[:2], kpi))
                for kpi, values in kpis.items()
            }
        return readings

    def _note_workers(self, taken: Mapping[Subject, list[_Share]], now: float) -> None:
        self.workers.advance(now)
        for subject, (share, *_) in taken.items():
            if share.measured.meter.view.jobs and not subject.instance:
                series = [share.measured.labels[row] for row in share.rows]
                queues = {it[label] for it in series for label in QUEUE_LABELS if label in it}
                self.workers[subject.service] = queues

    def _by_operation(
        self, measurements: Sequence[Measured], taken: Mapping[Subject, list[_Share]], now: float
    ) -> dict[Subject, list[_Share]]:
        """A service's operations, from the meters that measure it as a whole."""
        offered = {
            subject: share
            for measured in measurements
            if measured.routes
            for subject, share in self._shares(measured.routes)
            if any(it.measured is measured for it in taken.get(Subject(subject.service), ()))
        }
        counts = [(subject, share.counts) for subject, share in offered.items()]
        return {subject: [offered[subject]] for subject in self._operations.admit(counts, now)}

    def _shares(self, measured: Measured) -> Iterator[tuple[Subject, _Share]]:
        rows: dict[Subject, list[int]] = defaultdict(list)
        for position, row in enumerate(measured.rows):
            if row is None:
                continue
            caller = self._homes.name(row.caller.workload) if row.caller else ""
            service = self._homes.name(row.service.workload)
            if row.service.workload == UNKNOWN:
                service = unknown_callee(caller)
            rows[Subject(service, caller, operation=row.operation)].append(position)
            if row.instance:
                rows[Subject(service, "", row.instance, row.node)].append(position)
        if not rows:
            return
        counts = tallies(measured)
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
                    _lacks_its_timer(share),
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


def _lacks_its_timer(share: _Share) -> bool:
    """Services that share a counter's name may time their requests under different ones."""
    return share.measured.meter.family is MIDDLEWARE and not share.counts[tally.TIMED].any()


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
