"""Simulated Kubernetes faults, and what pods, conditions and logs cost in time and memory."""

import time
import tracemalloc
from collections import Counter
from statistics import median

import msgspec

from benchmarks.harness import fed
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.state.cluster import Cluster, SavedCluster
from blamerank.consumer.engine.state.cluster_view import view_of
from blamerank.consumer.engine.state.system import RankRequest
from blamerank.consumer.events import Alert, Event
from blamerank.consumer.simulation.cluster import SimulatedCluster
from blamerank.consumer.simulation.outages import OUTAGES, leak_until_killed
from blamerank.consumer.simulation.world import layered
from blamerank.scoring.rank import DefaultRanker

# Other seeds than those on which the rules were developed.
SEEDS = range(2000, 2100)
_REPEATS = 9


def accuracy(seeds: range = SEEDS) -> None:
    for name, outage_of in OUTAGES.items():
        results = Counter[tuple[bool, bool]]()
        for outage in map(outage_of, seeds):
            engine = Engine()
            [lead] = [output for event in outage.events for output in engine.apply(event)]
            assert isinstance(lead, dict)
            results[outage.is_named_by(lead), lead["candidates"][0]["confidence"] == "high"] += 1
        right = results[True, True] + results[True, False]
        high = f"`high` and right in {results[True, True]}, and wrong in {results[False, True]}"
        print(f"{name}: right in {right} of {len(seeds)}; {high}", flush=True)


def cost(services: int = 1000) -> None:
    """In CPU time, beside the ranking of the same services' series alone."""
    *events, alert = _large_cluster(services)
    assert isinstance(alert, Alert)
    started = time.process_time()
    system = fed(Engine(), events).system
    each_s = (time.process_time() - started) / len(events)
    print(f"{len(events):,} events, nearly all pod samples: {each_s * 1e6:.1f} us each")

    snapshot, ranker = system.snapshot(RankRequest.of(alert)), DefaultRanker()
    without, extra = [], []
    for _ in range(_REPEATS):
        started, inputs = time.process_time(), snapshot.inputs._replace(cluster=None)
        ranker.rank(inputs, ranker.measure(inputs))
        without.append(time.process_time() - started)
        started = time.process_time()
        view_of(snapshot.layout, system.windows, system.known, snapshot.names, alert.ts, alert.ts)
        ranker.rank(snapshot.inputs, ranker.measure(snapshot.inputs))
        extra.append(time.process_time() - started - without[-1])
    print(f"ranking the series: {median(without) * 1e3:.1f} ms")
    print(f"pods, conditions and logs add: {median(extra) * 1e3:.1f} ms")

    stored = msgspec.json.encode(system.cluster.save())
    tracemalloc.start()
    restored = Cluster(msgspec.json.decode(stored, type=SavedCluster))
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    pods, templates = len(restored.instances.owners), len(restored.logs.templates)
    print(f"{pods:,} pods and {templates:,} templates take {size / 2**20:.0f} MiB")


def _large_cluster(services: int) -> list[Event]:
    cluster = SimulatedCluster(layered(services, 4), nodes=100, replicas=(3, 3), duration_s=1050.0)
    for service in cluster.services:
        for message in ("WARN slow request {n}", "ERROR invalid token in {n}", "WARN cache miss"):
            cluster.log(service, message, 0.5, -1800.0)
    for pod in cluster.pods[f"s{services - 1}"]:
        leak_until_killed(cluster, pod, 800.0)
    cluster.alert("s0")
    return cluster.events()


def main() -> None:
    accuracy()
    cost()


if __name__ == "__main__":
    main()
