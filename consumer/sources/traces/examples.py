"""The traces that series name as examples, kept for a while so that incidents can show them."""

from collections import defaultdict, deque
from collections.abc import Collection

import numpy as np

from blamerank.consumer.incident_view import IncidentView, TraceSpan
from blamerank.consumer.sources.traces.spans import NS, Batch, pack, unpack

MAX_SPANS = 40  # of one trace
_MAX_BYTES = 4 * 2**20
_ID_BYTES = 100  # that an id takes in memory
_PER_INCIDENT = 6


class Examples:
    def __init__(self) -> None:
        self._steps: deque[tuple[frozenset[str], bytes]] = deque()  # ids, and their spans
        self._bytes = 0

    def keep(self, held: Batch, ids: Collection[str]) -> None:
        """Of a long trace, the failing and the longest spans. Those mostly hang together."""
        if not ids:
            return
        wanted = np.array([int(trace[16:], 16) for trace in ids], np.uint64)
        spans = held.where(np.isin(held.rows["trace_low"], wanted))
        rows, failed = spans.rows, np.array([it.activity.failed for it in spans.shapes])
        order = np.lexsort((rows["start"] - rows["end"], ~failed[rows["shape"]], rows["trace_low"]))
        traces = rows["trace_low"][order]
        data = pack(
            spans.where(order[np.arange(len(order)) - traces.searchsorted(traces) < MAX_SPANS])
        )
        self._steps.append((frozenset(ids), data))
        self._bytes += len(data) + _ID_BYTES * len(ids)
        while self._bytes > _MAX_BYTES:
            ids, data = self._steps.popleft()
            self._bytes -= len(data) + _ID_BYTES * len(ids)

    def added_to(self, view: IncidentView) -> IncidentView:
        """The view with the traces that its suspects' evidence names, as far as they are kept."""
        shifts = [shift for suspect in view["lead"]["candidates"] for shift in suspect["evidence"]]
        wanted = dict.fromkeys(trace for shift in shifts for trace in shift.get("traces", ()))
        traces, steps = {}, self._steps.copy()  # the fold adds to them on another thread
        for trace in list(wanted)[:_PER_INCIDENT]:
            if data := next((data for ids, data in reversed(steps) if trace in ids), None):
                spans = unpack(data)
                traces[trace] = _tree(spans.where(spans.rows["trace_low"] == int(trace[16:], 16)))
        return view | {"traces": traces} if traces else view


def _tree(spans: Batch) -> list[TraceSpan]:
    """Each span, then those under it. One whose parent is missing stands at the top."""
    rows = {int(row["span"]): row for row in np.sort(spans.rows, order=("start", "span"))}
    under: dict[int | None, list[int]] = defaultdict(list)
    for span, row in rows.items():
        under[int(row["parent"]) if int(row["parent"]) in rows else None].append(span)
    began, found = int(spans.rows["start"].min()), []
    waiting = [(span, 0) for span in reversed(under[None])]
    while waiting:
        span, depth = waiting.pop()
        row = rows[span]
        process, activity = spans.shapes[row["shape"]]
        found.append(
            TraceSpan(
                depth=depth,
                service=process.service,
                operation=activity.operation,
                peer=activity.address or activity.peer,
                start_s=round((int(row["start"]) - began) / NS, 6),
                duration_s=round(int(row["end"] - row["start"]) / NS, 6),
                error=(activity.error or "failed") if activity.failed else None,
            )
        )
        waiting += [(child, depth + 1) for child in reversed(under[span])]
    return found
