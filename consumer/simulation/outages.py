"""Seeded Kubernetes faults, each in a cluster of random shape, size and instrumentation."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from blamerank.consumer.events import Event
from blamerank.consumer.identity.names import NODE_PREFIX
from blamerank.consumer.leads import Lead
from blamerank.consumer.simulation.cluster import SimulatedCluster, SimulatedPod
from blamerank.consumer.simulation.world import Calls, layered

_MIB = 2.0**20
_STORE = "orders-db"
_Item = TypeVar("_Item")


class Outage(NamedTuple):
    """`suspect` is None where nothing is wrong. `pod` is one that the lead should name."""

    events: list[Event]
    suspect: str | None
    pod: str | None = None

    def is_named_by(self, lead: Lead) -> bool:
        if self.suspect is None or lead["status"] != "ranked":
            return self.suspect is None and lead["status"] == "no_anomaly"
        first = lead["candidates"][0]
        named = [pod["name"] for pod in first["instances"][:1]]
        return first["service"] == self.suspect and self.pod in (None, *named)


def leak_until_killed(
    cluster: SimulatedCluster, pod: SimulatedPod, at: float, growing_s: float = 75.0
) -> None:
    """Memory climbs to the limit, the pod is killed, waits out its back-off, and starts again."""
    usual, limit, back_off_s = pod.memory[0], 512 * _MIB, 20.0
    while at < cluster.duration_s:
        killed = at + growing_s
        growing = cluster.during(at, killed)
        grown = (cluster.times[growing] - at + cluster.step_s) / (growing_s + cluster.step_s)
        pod.memory[growing] = usual + (limit - usual) * np.sqrt(grown)
        pod.errors[cluster.during(killed - cluster.step_s, killed)] = 0.6
        pod.ready[cluster.during(killed, killed + back_off_s)] = False
        pod.restarts[cluster.during(killed)] += 1
        cluster.condition(pod, "OOMKilled", killed, killed + back_off_s + growing_s)
        at, back_off_s = killed + back_off_s, 2 * back_off_s


def roll_out(cluster: SimulatedCluster, service: str, at: float, start_s: float) -> None:
    """One pod at a time: a new one starts, warms up, and replaces an old one."""
    old_pods = list(cluster.pods[service])
    cluster.condition(service, "ReplicasUnavailable", at, at + len(old_pods) * start_s)
    for old in old_pods:
        new = cluster.add_pod(service, str(cluster.rng.choice(cluster.node_names)), at)
        ready = at + start_s
        new.ready[cluster.during(at, ready)] = False
        new.cpu[cluster.during(at, ready + 15.0)] += 0.4
        new.delay_s[cluster.during(ready, ready + 20.0)] += 0.01
        cluster.condition(new, "ContainerCreating", at, at + 10.0)
        cluster.condition(new, "NotReady", at + 10.0, ready)
        cluster.log_once(new, "WARN option `legacy_mode` is deprecated", at + 11.0)
        for attempt in range(3):
            cluster.log_once(
                new, "ERROR config server not reachable, retrying", at + 12.0 + attempt
            )
            probe = "Unhealthy: Readiness probe failed: connection refused"
            cluster.log_once(new, probe, at + 12.0 + attempt, level="warning", origin="kubernetes")
        old.ready[cluster.during(ready)] = False
        old.exists[cluster.during(ready + 20.0)] = False
        at = ready


def _bad_replica(seed: int) -> Outage:
    cluster, at = _cluster(seed, replicas=(3, 6), pod_requests=True)
    pod = _choice(cluster, cluster.pods[_callee(cluster)])
    if cluster.rng.random() < 0.5:
        pod.errors[cluster.during(at)] = cluster.rng.uniform(0.15, 0.6)
    else:
        pod.delay_s[cluster.during(at)] = cluster.rng.uniform(0.25, 0.8)
    return _outage(cluster, pod.service, pod.name)


def _slow_node(seed: int) -> Outage:
    cluster, at = _cluster(seed, pod_requests=True)
    node = _busy_node(cluster)
    delay_s = cluster.rng.uniform(0.1, 0.4)
    for pod in cluster.pods_on(node):
        pod.delay_s[cluster.during(at)] = delay_s * cluster.rng.uniform(0.7, 1.3)
    return _outage(cluster, NODE_PREFIX + node)


def _noisy_neighbour(seed: int) -> Outage:
    """The hog is a pod of the graph, or a batch job that starts with the trouble."""
    cluster, at = _cluster(seed)
    node = _busy_node(cluster)
    neighbours = cluster.pods_on(node)
    if cluster.rng.random() < 0.5:
        hog = _choice(cluster, neighbours)
    else:
        hog = cluster.add_job("report-job", node, at if cluster.rng.random() < 0.5 else 0.0)
    hog.cpu[cluster.during(at)] = cluster.rng.uniform(2.5, 5.0)
    for pod in neighbours:
        pod.delay_s[cluster.during(at)] = cluster.rng.uniform(0.1, 0.3)
    return _outage(cluster, NODE_PREFIX + node, hog.name)


def _oom_loop(seed: int) -> Outage:
    cluster, at = _cluster(seed)
    pods = cluster.pods[_callee(cluster)]
    for pod in pods[: cluster.rng.integers(1, len(pods) + 1)]:
        leak_until_killed(cluster, pod, at - 90.0 - cluster.rng.uniform(0.0, 30.0))
    return _outage(cluster, pods[0].service)


def _dead_callee(seed: int) -> Outage:
    """A callee dies. In half of the cases no condition says so: its pods just go silent."""
    cluster, at = _cluster(seed)
    service, announced = _callee(cluster), cluster.rng.random() < 0.5
    for pod in cluster.pods[service]:
        (pod.ready if announced else pod.exists)[cluster.during(at)] = False
        if announced:
            cluster.condition(pod, "CrashLoopBackOff", at + 10.0)
    for caller in cluster.callers_of(service):
        cluster.log(caller, "ERROR request {n} failed: connection refused", 60.0, at)
    return _outage(cluster, service)


def _shared_database(seed: int) -> Outage:
    """A database fails while its series stay calm. Its readers fail, and log more than it."""
    cluster, at = _cluster(seed, with_store=True)
    line = _choice(cluster, ["FATAL: sorry, too many clients already", "[Warning] Aborted {n}"])
    cluster.log(_STORE, line, cluster.rng.uniform(15.0, 90.0), at)
    for pod in cluster.pods[_STORE]:
        pod.errors[cluster.during(at)] = 0.3
    for reader in cluster.callers_of(_STORE):
        cluster.log(reader, "ERROR query {n} failed: could not get a connection", 120.0, at)
    return _outage(cluster, _STORE)


def _dead_node(seed: int) -> Outage:
    cluster, at = _cluster(seed)
    node = _busy_node(cluster)
    cluster.condition(NODE_PREFIX + node, "NodeNotReady", at + 40.0)
    for pod in cluster.pods_on(node):
        pod.errors[cluster.during(at)] = 1.0
        pod.ready[cluster.during(at + 40.0)] = False
    return _outage(cluster, NODE_PREFIX + node)


def _busy_service(seed: int) -> Outage:
    """All its pods burn CPU, which their nodes show too. The nodes are not to blame."""
    cluster, at = _cluster(seed)
    service = _callee(cluster)
    for pod in cluster.pods[service]:
        pod.cpu[cluster.during(at)] = 1.5
        pod.delay_s[cluster.during(at)] = 0.3
    return _outage(cluster, service)


def _rolling_update(seed: int) -> Outage:
    cluster, at = _cluster(seed)
    service = _choice(cluster, cluster.services)
    at -= cluster.rng.uniform(-60.0, 200.0)
    cluster.deploy(service, at, revision="5d41402")
    roll_out(cluster, service, at, start_s=cluster.rng.uniform(25.0, 70.0))
    return _outage(cluster, None)


OUTAGES: dict[str, Callable[[int], Outage]] = {
    "one bad replica": _bad_replica,
    "slow node": _slow_node,
    "noisy neighbour": _noisy_neighbour,
    "OOM loop": _oom_loop,
    "dead callee": _dead_callee,
    "shared database": _shared_database,
    "dead node": _dead_node,
    "busy service": _busy_service,
    "rolling update": _rolling_update,
}


def _cluster(
    seed: int,
    replicas: tuple[int, int] | None = None,
    pod_requests: bool | None = None,
    with_store: bool = False,
) -> tuple[SimulatedCluster, float]:
    """A cluster with its everyday noise, and when its fault begins."""
    rng = np.random.default_rng([seed, 7])
    calls = _shape(seed, rng)
    if with_store:
        readers = rng.choice(sorted(calls)[1:], rng.integers(2, 5), replace=False).tolist()
        calls = {name: [*callees, *[_STORE] * (name in readers)] for name, callees in calls.items()}
    cluster = SimulatedCluster(
        calls,
        seed,
        nodes=int(rng.integers(3, 7)),
        replicas=replicas or [(1, 1), (1, 3), (2, 4), (3, 3)][rng.integers(4)],
        duration_s=1200.0,
        noise=rng.uniform(0.05, 0.15),
        pod_requests=rng.random() < 0.7 if pod_requests is None else pod_requests,
        node_series=rng.random() < 0.7,
        stores=frozenset([_STORE] * with_store),
    )
    cluster.condition(NODE_PREFIX + "control-plane", "Cordoned", -30 * 86400.0)
    cluster.condition("old-feature-flags", "NoEndpoints", -2 * 86400.0)
    for service in cluster.services:
        cluster.log(service, "WARN slow request {n}", 3.0, 0.0)
        cluster.log(service, "ERROR invalid token in request {n}", rng.uniform(0.0, 2.0), 0.0)
        cluster.pods[service][0].restarts[:] = rng.choice([0, 0, 0, 1, 12])
    return cluster, cluster.duration_s - rng.uniform(90.0, 240.0)


def _shape(seed: int, rng: np.random.Generator) -> Calls:
    """A chain, a star, or layers. The entry is `s0`."""
    size = int(rng.integers(6, 16))
    depth = [min(size - 1, 6), 1, 2, 3, 4][seed % 5]
    return layered(size, depth, seed)


def _callee(cluster: SimulatedCluster) -> str:
    return _choice(cluster, [service for service in cluster.services if service != "s0"])


def _busy_node(cluster: SimulatedCluster) -> str:
    """One with at least two services on it: with fewer, a sick node is a sick service."""
    hosts = [n for n in cluster.node_names if len({p.service for p in cluster.pods_on(n)}) >= 2]
    return _choice(cluster, hosts or cluster.node_names)


def _choice(cluster: SimulatedCluster, items: list[_Item]) -> _Item:
    return items[cluster.rng.integers(len(items))]


def _outage(cluster: SimulatedCluster, suspect: str | None, pod: str | None = None) -> Outage:
    cluster.alert("s0")
    return Outage(cluster.events(), suspect, pod)
