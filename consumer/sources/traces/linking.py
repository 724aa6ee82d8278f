"""How spans fit together: which are requests and calls, and where time and failures arose.

A *request* is the span with which work enters a service. A *call* is the innermost client or
producer span, and its *answer* is the request that it caused in the callee.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blamerank.consumer.sources.traces.spans import CLIENT, CONSUMER, PRODUCER, SERVER, Rows
from blamerank.scoring.compiled import Flags, Ints, kernel

NONE = -1
_MAX_DEPTH = 256  # of spans within one service; it also ends cycles
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Links(NamedTuple):
    """One item per span. Durations are in nanoseconds."""

    is_request: Flags
    is_call: Flags
    answer: Ints  # of a call, or NONE
    caller: Ints  # of a request that answers no call: its parent in another service, or NONE
    waited: Ints  # of a request: how long any of its calls was under way
    origin: Flags  # it failed, and no span directly under it did
    failed_inside: Flags  # of a request: it, or an internal span of it, failed
    failed_call: Flags  # of a request: one of its calls, or their answers, failed


def trace_keys(rows: Rows) -> NDArray[np.uint64]:
    """A well-mixed number for each row's trace."""
    keys: NDArray[np.uint64] = (rows["trace_high"] * _MIX ^ rows["trace_low"]) * _MIX
    return keys ^ keys >> np.uint64(29)


def in_key_order(rows: Rows) -> Rows:
    """Without repeats, and in an order that does not depend on how they arrived."""
    keys = trace_keys(rows) + rows["span"]
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=~keys[order[:1]]))
    return rows.take(np.minimum.reduceat(order, firsts))  # of repeats, the first to arrive


def link(rows: Rows, service: Ints, kind: Ints, failed: Flags, addressed: Flags) -> Links:
    """`rows` are `in_key_order`. The other arguments have one item for each.

    A call that has no answer, and is not `addressed` to any entity, is its service's own work.
    """
    count, traces = len(rows), trace_keys(rows)
    keys, wanted = traces + rows["span"], traces + rows["parent"]
    parent = np.minimum(np.searchsorted(keys, wanted), count - 1)
    is_root = rows["parent"] == 0
    parent[is_root | (keys[parent] != wanted) | (wanted == keys)] = NONE
    links = Links(
        is_request=np.zeros(count, np.bool_),
        is_call=np.zeros(count, np.bool_),
        answer=np.full(count, NONE),
        caller=np.full(count, NONE),
        waited=np.zeros(count, np.int64),
        origin=failed.copy(),
        failed_inside=np.zeros(count, np.bool_),
        failed_call=np.zeros(count, np.bool_),
    )
    start, end = rows["start"].copy(), rows["end"].copy()
    _classify(parent, is_root, service, kind, failed, links)
    links.is_call[(links.answer == NONE) & ~addressed] = False
    _account(np.argsort(start), parent, start, end, failed, start.copy(), links)
    return links


@kernel
def _classify(
    parent: Ints, is_root: Flags, service: Ints, kind: Ints, failed: Flags, links: Links
) -> None:
    for i in range(len(parent)):
        links.is_call[i] = kind[i] == CLIENT or kind[i] == PRODUCER
    for i in range(len(parent)):
        above = parent[i]
        calls = kind[i] == CLIENT or kind[i] == PRODUCER
        serves = kind[i] == SERVER or kind[i] == CONSUMER
        if above == NONE:
            links.is_request[i] = serves or (is_root[i] and not calls)
            continue
        under_call = kind[above] == CLIENT or kind[above] == PRODUCER
        if failed[i] and kind[i] != CONSUMER:
            links.origin[above] = False
        if calls:
            if under_call and service[above] == service[i]:  # an RPC over HTTP, say
                links.is_call[above] = False
        elif kind[i] == CONSUMER or service[above] != service[i] or (serves and under_call):
            links.is_request[i] = True
            if under_call:
                links.answer[above] = i
            elif kind[i] != CONSUMER:
                links.caller[i] = above


@kernel
def _account(
    by_start: Ints, parent: Ints, start: Ints, end: Ints, failed: Flags, reached: Ints, links: Links
) -> None:
    """Charge each call and failure to the request above it. Calls that overlap count once."""
    for i in by_start:
        outbound = links.is_call[i] or links.caller[i] != NONE
        if links.is_request[i] and failed[i]:
            links.failed_inside[i] = True
        if not outbound and (links.is_request[i] or not links.origin[i]):
            continue
        request, depth = parent[i], 0
        while request != NONE and not links.is_request[request] and depth < _MAX_DEPTH:
            request, depth = parent[request], depth + 1
        if request == NONE or depth == _MAX_DEPTH:
            continue
        if not outbound:
            links.failed_inside[request] = True
            continue
        answer = links.answer[i]
        if failed[i] or (answer != NONE and failed[answer]):
            links.failed_call[request] = True
        until = min(end[i], end[request])
        if until > max(start[i], reached[request]):
            links.waited[request] += until - max(start[i], reached[request])
            reached[request] = until
