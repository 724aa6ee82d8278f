"""When the trouble began, and what that makes of a sign's age."""

import math
from typing import NamedTuple

import numpy as np

from blamerank.scoring.compiled import Floats
from blamerank.scoring.detect.series import Measurement
from blamerank.scoring.parameters.cluster import ClusterParameters
from blamerank.scoring.ranker import RankerInput

_BASELINE_SAMPLES = 4  # fewer cannot show that a series moved


class Timeline(NamedTuple):
    """Seconds relative to now."""

    start: float  # when the series moved, or else when the alert began
    moved: bool  # whether they did
    history: float  # the first sample of a series with a baseline; infinity if there is none
    step_s: float
    recovered: float = -math.inf  # when the last of the earlier faults ended

    @classmethod
    def of(cls, inputs: RankerInput, seen: Measurement) -> "Timeline":
        starts, onset = inputs.series.starts, seen.onset
        long_enough = np.diff(starts) >= _BASELINE_SAMPLES
        history = float(inputs.series.times[starts[:-1][long_enough]].min(initial=np.inf))
        moved = not math.isnan(onset) and history < math.inf
        began = min(inputs.began, 0.0)
        recovered = -math.inf if seen.earlier is None else seen.earlier.end.max(initial=-math.inf)
        return cls(min(onset, began) if moved else began, moved, history, seen.step_s, recovered)

    @property
    def has_history(self) -> bool:
        return self.history < math.inf


def freshness(age_s: Floats, timeline: Timeline, parameters: ClusterParameters) -> Floats:
    """From 1 for a sign that began with the trouble or later, to 0 for one that is far older."""
    doubts = (not timeline.moved) + (not timeline.has_history)
    half_s = parameters.fresh_s * parameters.unanchored**doubts
    return 1.0 / (1.0 + (np.maximum(age_s, 0.0) / half_s) ** 3)
