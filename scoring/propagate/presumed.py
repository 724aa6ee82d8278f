"""Dependencies that the graph lacks. Few metrics say who calls a datastore or a queue."""

import numpy as np

from blamerank.scoring.compiled import Flags, Floats
from blamerank.scoring.facts import CANNOT_RUN, EXITS
from blamerank.scoring.parameters.metrics import Parameters
from blamerank.scoring.propagate.dependencies import Dependencies
from blamerank.scoring.ranker import RankerInput
from blamerank.scoring.signals import FAILING, SATURATED, SLOW, UNAVAILABLE


def store_trouble(inputs: RankerInput, shown: Floats, p: Parameters) -> Floats:
    """Per entity: the evidence of what others may use although nothing is known to call it.

    That is a datastore or a queue, or any service that is down. It takes more evidence than for a
    known dependency, since a harmless batch job shows in a datastore too.
    """
    trouble: Floats = shown[UNAVAILABLE].copy()
    trouble[inputs.graph.callees] = trouble[inputs.graph.callers] = 0.0
    if inputs.cluster is not None:
        trouble[inputs.cluster.is_node] = 0.0
    if inputs.stores is not None and len(inputs.stores):
        roles = [SLOW, FAILING, SATURATED, UNAVAILABLE, CANNOT_RUN, EXITS]
        trouble[inputs.stores] = shown[roles][:, inputs.stores].sum(axis=0)
    return np.maximum(trouble - p.cluster.weak, 0.0)


def with_stores(
    dependencies: Dependencies, trouble: Floats, troubled: Flags, shown: Floats, out: Flags
) -> Dependencies:
    """Each service with trouble that nothing explains is taken to use the most troubled store.

    A service that is down may have left the store waiting, unless the store is `out` of service.
    """
    store = int(trouble.argmax())
    is_user = troubled & (trouble == 0.0) & (out[store] | (shown[UNAVAILABLE] == 0.0))
    users = np.flatnonzero(is_user)
    return dependencies.adding(users, np.full(len(users), store))
