"""Compiles or loads the kernels of traces, which only those who have traces need."""

from functools import cache

import numpy as np

from blamerank.consumer.sources.traces import wire
from blamerank.consumer.sources.traces.linking import link
from blamerank.consumer.sources.traces.spans import ROW


@cache
def warm_up() -> None:
    one = np.zeros(1, np.int64)
    link(np.zeros(1, ROW), one, one, one > 0, one > 0)
    ids, found = np.empty((1, 32), np.uint8), np.empty((1, 8), np.int64)
    wire.scan(np.frombuffer(b"", np.uint8), np.zeros(5, np.int64), wire.wanted_keys(), ids, found)
