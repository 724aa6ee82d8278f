"""The requests of each service by route or method, within bounds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from blamerank.consumer.sources.metrics import labelling, tally
from blamerank.consumer.sources.metrics.api import Batch, Grid
from blamerank.consumer.sources.metrics.directory import Recent
from blamerank.consumer.sources.metrics.measured import Measured, naming_labels, read_meter
from blamerank.consumer.sources.metrics.readings import Subject
from blamerank.scoring.compiled import Floats

MAX_SERIES = 3000  # in one reply: the busiest
MAX_PER_SERVICE = 20
_LEAST_SHARE = 0.01  # of a service's calls. Paths with ids in them stay below it.
_FORGOTTEN_S = 900
_MAX_CHARS = 200


async def read_routes(batch: Batch, measured: Measured, grid: Grid) -> None:
    """Replicas are added up by the server, so this waits until the naming labels are known."""
    view = measured.meter.view
    if not (view.route and any(measured.rows)) or view.caller:
        return
    assert measured.calls is not None
    by = naming_labels(measured, range(len(measured.rows)))
    whose = {
        tuple(map(labels.get, by)): row
        for labels, row in zip(measured.calls.labels, measured.rows, strict=True)
    }
    queries = measured.queries._replace(by=[*by, *view.route], most=MAX_SERIES)
    measured.routes = routes = await read_meter(batch, queries, grid)
    for labels in routes.calls.labels if routes.calls else ():
        row = whose.get(tuple(map(labels.get, by)))
        operation = labelling.first_label(labels, view.route)[:_MAX_CHARS]
        named = row._replace(instance="", operation=operation) if row and operation else None
        routes.rows.append(named)


class Operations:
    """Admits a service's busiest operations, and keeps them while they are called."""

    def __init__(self) -> None:
        self._admitted: Recent[Subject, None] = Recent(_FORGOTTEN_S)

    def admit(self, offered: Sequence[tuple[Subject, Floats]], now: float) -> Iterator[Subject]:
        """From operations and their tallies. A lone one would only repeat its service."""
        self._admitted.advance(now)
        held: dict[str, set[Subject]] = defaultdict(set)
        for subject in self._admitted:
            held[subject.service].add(subject)
        calls = {subject: float(counts[tally.CALLS].sum()) for subject, counts in offered}
        totals: dict[str, float] = defaultdict(float)
        for subject, own in calls.items():
            totals[subject.service] += own
        for subject in sorted(calls, key=lambda it: (-calls[it], it)):
            siblings = held[subject.service]
            is_busy = calls[subject] > _LEAST_SHARE * totals[subject.service]
            if is_busy and (subject in siblings or len(siblings) < MAX_PER_SERVICE):
                siblings.add(subject)
                self._admitted[subject] = None
        return (it for it in calls if it in self._admitted and len(held[it.service]) > 1)
