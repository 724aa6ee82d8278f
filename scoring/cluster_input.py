"""What a ranker is told of pods, nodes, conditions and logs. Names stay outside.

Entities are indices, and `facts.NONE` stands for no pod, node or service. Times are seconds
relative to now.
"""

from typing import NamedTuple

from blamerank.scoring.compiled import Flags, Floats, Ints

# What a condition says, whatever its reason is called.
DOWN = 0  # a service has nothing to answer with, or a node is lost
BROKEN = 1  # a pod cannot run, for a reason of its own: its image, its memory, its configuration
CRASHING = 2  # a pod exits, which a missing dependency can also make it do
STARTING = 3  # a pod waits for a node, a volume or its containers
UNREADY = 4  # a pod or some replicas take no traffic
RESTARTED = 5
CORDONED = 6  # and other routine states
OTHER = 7  # node pressure, and every reason that is not known
REMOVED = 8  # scaled to zero or evicted, which is often meant


class Pods(NamedTuple):
    """One item per pod, including those that left in the last half hour."""

    service: Ints
    node: Ints
    born: Floats  # minus infinity if it was there when watching began
    left: Floats  # its last report; infinity while it reports
    sampled: Flags  # false if only conditions or logs tell of it


class PartSeries(NamedTuple):
    """One item per KPI of an instance, a version or an operation. `group` joins the siblings."""

    part: Ints  # for instances, the place in `Pods`
    entity: Ints
    born: Floats  # as in `Pods`
    kind: Ints
    group: Ints
    recent: Floats  # [series, sample], oldest first; NaN where it has none
    baseline: Floats  # [series, sample], spread over the time before the alert


INSTANCES, VERSIONS, OPERATIONS = range(3)  # the places in `ClusterInput.parts`


class Conditions(NamedTuple):
    """One item per condition, active or lately ended."""

    suspect: Ints
    pod: Ints
    state: Ints  # DOWN, BROKEN and so on
    since: Floats
    dated: Flags  # false if `since` is only when watching began
    seen: Floats  # its latest report
    ended: Floats  # infinity while it is active
    times: Floats  # how often it happened, for restarts


class Logs(NamedTuple):
    """One item per template of warnings or errors that may have grown."""

    writer: Ints
    named: Ints  # the other service that its lines name
    by_host: Flags  # named as a host, not just in passing
    outbound: Flags  # it says that a call failed to get through
    warming: Flags  # only pods that had just started wrote it
    from_cluster: Flags  # a Kubernetes event
    severity: Ints  # 0, 1 or 2 for warning, error or fatal
    first: Floats
    last: Floats
    counts: Floats  # [template, bin]
    yesterday: Floats  # its lines around this time a day ago
    bins: Floats  # when each bin starts; all are equally wide
    watched: tuple[float, float]  # the first and the latest line of any service


class ClusterInput(NamedTuple):
    is_node: Flags  # per entity
    pods: Pods
    parts: dict[int, PartSeries]  # always has the instances
    conditions: Conditions
    logs: Logs

    @property
    def pod_series(self) -> PartSeries:
        return self.parts[INSTANCES]
