"""Makes departed entities give way, so that one-off jobs and CI pods cannot fill the limits."""

from blamerank.consumer.engine.limits import MAX_DEPARTED
from blamerank.consumer.engine.state import conditions, rings
from blamerank.consumer.engine.state.cluster import Cluster
from blamerank.consumer.engine.state.topology import Topology
from blamerank.consumer.engine.state.windows import Windows

_SILENT_S = conditions.KEPT_S  # by then its conditions and pods are forgotten


def surplus(windows: Windows, topology: Topology, cluster: Cluster, now: float) -> set[str]:
    """The entities that have been silent the longest, beyond the `MAX_DEPARTED` that are kept.

    A service that is down is not silent while its callers still try it.
    """
    latest = rings.latest(windows.rings).tolist()
    mentions = [(key.service, latest[row]) for key, row in windows.rows.items()]
    mentions += [(name, ts) for pair, ts in topology.last_seen.items() for name in pair]
    heard = dict(cluster.names)
    for name, ts in mentions:
        heard[name] = max(ts, heard.get(name, ts))
    declared = set[str]().union(*topology.permanent())
    silent = sorted(
        (ts, name) for name, ts in heard.items() if ts < now - _SILENT_S and name not in declared
    )
    return {name for _, name in silent[:-MAX_DEPARTED]}
