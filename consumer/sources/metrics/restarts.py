"""Counts restarts from the times at which processes say that they started."""

import numpy as np

from blamerank.consumer.sources.metrics.directory import Recent, TargetKey
from blamerank.scoring.compiled import Flags, Floats

_JITTER_S = 5.0  # a start that is worked out from an uptime moves a little with each scrape
_STARTS_KEPT = 40  # more than there are steps to read again


class Restarts:
    def __init__(self) -> None:
        # Each process's starts, with its number of restarts by then.
        self.starts: Recent[TargetKey, list[tuple[float, int]]] = Recent()

    def count(self, process: TargetKey, started: Floats, upgraded: Flags | None) -> Floats:
        """The restarts by each time, since it was first seen. A new version's start is a deploy."""
        starts = self.starts.get(process, [])
        for column in np.flatnonzero(~np.isnan(started)).tolist():
            if not starts:
                starts.append((started[column], 0))
            elif started[column] > starts[-1][0] + _JITTER_S:
                is_deploy = upgraded is not None and upgraded[column]
                starts.append((started[column], starts[-1][1] + (not is_deploy)))
        if not starts:
            return started
        self.starts[process] = starts[-_STARTS_KEPT:]
        times, counts = np.array(starts).T
        latest = np.searchsorted(times, started + _JITTER_S, "right") - 1
        return np.where(np.isnan(started), np.nan, counts[np.maximum(latest, 0)])
