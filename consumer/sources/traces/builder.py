"""Where the readers of every format put their spans."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.traces.conventions import (
    activity_of,
    process_of,
    weight_of,
)
from blamerank.consumer.sources.traces.spans import (
    ROW,
    Activity,
    Batch,
    Process,
    Rows,
    Shape,
    pack_row,
)

BATCH_SPANS = 4096
INVALID = "not a valid span"
BAD_ID = "an id is missing or has the wrong length"
BAD_TIME = "a time is missing, or the span ends before it starts"
NO_SERVICE = "the resource has no service.name"
LATEST_NS = 2**63 - 2**40


class Builder:
    """Gathers spans into batches. `rejected` counts the others, by reason."""

    def __init__(self, names: Names) -> None:
        self.rejected = Counter[str]()
        self.names = names
        self._rows = bytearray()
        self._shapes: dict[Shape, int] = {}
        self._process: Process | None = None
        # Describing a span is costly, and most are just like an earlier one.
        self._described: dict[Process | None, dict[Hashable, int]] = {}
        self._alike: dict[Hashable, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self._rows) >= BATCH_SPANS * ROW.itemsize

    def resource(self, attributes: Mapping[str, Any]) -> None:
        """The spans that follow are of this resource."""
        self._process = process_of(attributes, self.names)
        self._alike = self._described.setdefault(self._process, {})

    def add(
        self,
        ids: tuple[bytes, bytes, bytes],
        start: int,
        end: int,
        kind: int,
        name: str,
        error: str | None,
        fields: dict[str, Any],
        trace_state: str,
    ) -> None:
        """`ids` are the trace's, the span's and its parent's. The rest is as for `activity_of`."""
        trace, span, parent = ids
        if len(trace) != 16 or len(span) != 8 or len(parent) not in (0, 8):
            self.rejected[BAD_ID] += 1
            return
        if not 0 < start <= end < LATEST_NS:
            self.rejected[BAD_TIME] += 1
            return
        if "url" in fields:  # the rest differs from call to call, and is not used
            fields["url"] = "/".join(str(fields["url"]).split("/", 3)[:3])
        if "route" in fields:
            fields.pop("path", None)
        key = (kind, name, error, *fields.items())
        if (shape := self._alike.get(key)) is None:
            if self._process is None:
                self.rejected[NO_SERVICE] += 1
                return
            activity = activity_of(kind, name, error, fields)
            shape = self._alike[key] = self.shape_of(self._process, activity)
        weight = weight_of(trace_state) if trace_state else 1.0
        self._rows += pack_row(trace, span, parent, start, end, end, weight, shape)

    def shape_of(self, process: Process, activity: Activity) -> int:
        """Its number in the batch that is being gathered."""
        return self._shapes.setdefault(Shape(process, activity), len(self._shapes))

    def extend(self, rows: Rows) -> None:
        self._rows += rows.tobytes()

    def take(self) -> Batch:
        """The spans since the last call."""
        batch = Batch(np.frombuffer(self._rows, ROW), list(self._shapes))
        self._rows, self._shapes, self._alike = bytearray(), {}, {}
        self._described = {self._process: self._alike}
        return batch
