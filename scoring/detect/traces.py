"""The findings of traces: series that say where time and failures arise, not just where they show.

They are measured like any latency or error ratio. Their shifts then count in roles of their own,
which slow or failing callees do not explain away.
"""

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.facts import BREAKS, DELAYS, NONE
from blamerank.scoring.parameters.metrics import Parameters, Traces
from blamerank.scoring.ranker import Graph, Series, Shifts
from blamerank.scoring.signals import ROLE, SLOW, kind_of

_OWN_TIMES = [kind_of("own_time_p50"), kind_of("own_time_mean")]
_GAPS = [kind_of("network_time_p50"), kind_of("network_time_mean")]
_KINDS = [*_OWN_TIMES, *_GAPS, kind_of("own_errors"), kind_of("unanswered")]
ROLE_OF_FINDING = np.full(len(ROLE), NONE)  # by kind of KPI
ROLE_OF_FINDING[_KINDS] = np.where(ROLE[_KINDS] == SLOW, DELAYS, BREAKS)
_MAX_COMPARED = 500  # the strongest delays; each is compared with each


def finding_weights(kind: Ints, p: Traces) -> Floats:
    """Per series: the weight of its finding, or 1 if it is of another kind."""
    weights = np.ones(len(ROLE))
    weights[_KINDS] = (
        *(p.own_time, p.own_time * p.of_mean, p.call_gap, p.call_gap * p.of_mean),
        *(p.own_errors, p.unanswered),
    )
    return weights[kind]


def with_findings(roles: Ints, kind: Ints) -> Ints:
    """The roles of series, with those of findings in their places."""
    return np.where(ROLE_OF_FINDING[kind] == NONE, roles, ROLE_OF_FINDING[kind])


def delays_at_caller(graph: Graph, series: Series, shifts: Shifts, p: Parameters) -> Flags:
    """Per edge: whether the time that its calls lose is lost at the caller.

    A starved process or a bad network loses time on other edges too, or in the service itself.
    So the delay goes to the end that has more such findings of a comparable size.
    """
    blamed = np.zeros(len(graph.callers), np.bool_)
    rows = np.flatnonzero((ROLE_OF_FINDING[series.kind] == DELAYS) & (shifts.strength > 0.0))
    rows = rows[np.argsort(-shifts.strength[rows], kind="stable")[:_MAX_COMPARED]]
    edge, callee = series.edge[rows], series.service[rows]
    if not (edge >= 0).any():
        return blamed
    caller = np.where(edge >= 0, graph.callers[edge], callee)
    added = (shifts.after - shifts.before)[rows]
    certainty = np.minimum(shifts.strength[rows] / p.propagation.certain, 1.0)
    # [delay, another]: how far the other one tells of its ends.
    tells = certainty * (added >= p.propagation.comparable * added[:, None])
    tells *= (caller != caller[:, None]) | (callee != callee[:, None])
    # A slow datastore makes its caller queue, so only the caller's other calls can clear it.
    untraced = (edge >= 0) & np.isin(series.kind[rows], _OWN_TIMES)
    tells[untraced] *= (edge >= 0) & (callee != caller[untraced, None])
    at_caller, at_callee = (
        (tells * ((caller == end[:, None]) | (callee == end[:, None]))).sum(axis=1)
        for end in (caller, callee)
    )
    blamed[edge[(edge >= 0) & (at_caller > at_callee + p.traces.caller_lead)]] = True
    return blamed
