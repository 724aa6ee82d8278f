"""A seeded model of a call graph that runs as pods on nodes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from blamerank.consumer.events import (
    Alert,
    Change,
    Condition,
    Edge,
    Event,
    Log,
    Sample,
    SourceStatus,
)
from blamerank.consumer.identity.names import NODE_PREFIX
from blamerank.consumer.simulation.world import START, Calls, Meter
from blamerank.scoring.compiled import Flags, Floats

_POD_LETTERS = list("bcdfghjklmnpqrstvwxz2456789")
_ENTRY_RATE = 60.0  # requests a second
_MIB = 2.0**20
_REPEAT_S = 60.0  # of a condition


@dataclass(eq=False)
class SimulatedPod:
    """Each array has one value per step. Faults are made by changing them."""

    service: str
    name: str
    node: str
    exists: Flags
    ready: Flags
    delay_s: Floats
    errors: Floats
    cpu: Floats  # cores, on top of what its requests take
    memory: Floats  # bytes
    restarts: Floats


@dataclass
class SimulatedCluster:
    """Times given to its methods are seconds from `START`.

    `pod_requests`: request KPIs are per pod, as from a mesh; else per service, as from traces.
    `stores` are read from, and have no request KPIs at all.
    `operations` are two routes of a service: one that has all of its errors, and one that is well.
    """

    calls: Calls
    seed: int = 0
    nodes: int = 4
    replicas: tuple[int, int] = (2, 4)  # the least and the most
    step_s: float = 15.0
    duration_s: float = 1500.0
    noise: float = 0.1
    pod_requests: bool = True
    node_series: bool = True
    stores: frozenset[str] = frozenset()
    operations: dict[str, tuple[str, str]] = field(default_factory=dict)
    pods: dict[str, list[SimulatedPod]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self.times = np.arange(0.0, self.duration_s + self.step_s / 2, self.step_s)
        self.services = list(TopologicalSorter(self.calls).static_order())  # callees first
        self.node_names = [f"worker-{number + 1}" for number in range(self.nodes)]
        self._own_s = {name: self.rng.uniform(0.005, 0.04) for name in self.services}
        self._shares = {
            (caller, callee): self.rng.uniform(0.5, 1.0)
            for caller, callees in self.calls.items()
            for callee in callees
        }
        self._extra: list[Event] = []
        for service in self.services:
            count = self.rng.integers(self.replicas[0], self.replicas[1] + 1)
            nodes = self.rng.permutation(self.node_names)  # the scheduler spreads replicas
            for replica in range(count):
                self.add_pod(service, str(nodes[replica % self.nodes]))

    def add_pod(self, service: str, node: str, at: float = 0.0) -> SimulatedPod:
        suffix = "".join(self.rng.choice(_POD_LETTERS, 14))
        exists, zeros = self.times >= at, np.zeros((4, len(self.times)))
        memory = np.full(len(self.times), 190 * _MIB * self.rng.uniform(0.97, 1.03))
        name = f"{service}-{suffix[:9]}-{suffix[9:]}"
        delay_s, errors, cpu, restarts = zeros
        pod = SimulatedPod(
            service, name, node, exists, exists.copy(), delay_s, errors, cpu, memory, restarts
        )
        self.pods.setdefault(service, []).append(pod)
        return pod

    def add_job(self, name: str, node: str, at: float) -> SimulatedPod:
        """A pod outside the call graph, which serves no requests."""
        self.services.append(name)
        self._own_s[name] = 0.0
        self.stores |= {name}
        return self.add_pod(name, node, at)

    def pods_on(self, node: str) -> list[SimulatedPod]:
        return [pod for pods in self.pods.values() for pod in pods if pod.node == node]

    def callers_of(self, service: str) -> list[str]:
        return [caller for caller, callees in self.calls.items() if service in callees]

    def during(self, at: float, until: float = np.inf) -> Flags:
        return (self.times >= at) & (self.times < until)

    def condition(
        self, of: SimulatedPod | str, reason: str, at: float, until: float = np.inf
    ) -> None:
        """Reported when it begins, every minute after that, and when it is cleared."""
        service, pod, node = (
            (of, None, None) if isinstance(of, str) else (of.service, of.name, of.node)
        )
        for time in np.arange(max(at, 0.0), min(until, self.duration_s), _REPEAT_S).tolist():
            self._extra.append(Condition(START + time, service, reason, pod, node, START + at))
        if until <= self.duration_s:
            self._extra.append(Condition(START + until, service, reason, pod, status="cleared"))

    def log(
        self, service: str, message: str, per_minute: float, at: float, until: float = np.inf
    ) -> None:
        """Lines at random times, from the pods that exist. `{n}` stands for a random number."""
        until = min(until, self.duration_s)
        count = self.rng.poisson(per_minute * (until - at) / 60.0)
        for time in self.rng.uniform(at, until, count).tolist():
            step = max(int(time // self.step_s), 0)
            pods = [pod for pod in self.pods[service] if pod.exists[step]]
            if pods:
                line = message.replace("{n}", str(self.rng.integers(1000, 99999)))
                self.log_once(pods[self.rng.integers(len(pods))], line, time)

    def log_once(self, pod: SimulatedPod, message: str, at: float, **fields: Any) -> None:
        if at <= self.duration_s:
            ts = round(START + at, 3)
            self._extra.append(Log(ts, pod.service, message, instance=pod.name, **fields))

    def settle_in(self, namespace: str) -> None:
        homes = dict.fromkeys(self.services, namespace)
        self._extra.append(SourceStatus(START, "simulation", "up", homes=homes))

    def deploy(self, service: str, at: float, **fields: Any) -> None:
        name = f"deploy-{service}-{at:.0f}"
        self._extra.append(Change(START + at, name, "deploy", (service,), **fields))

    def alert(self, service: str, alert_id: str = "a1", **fields: Any) -> None:
        """It fires at the end of the simulation."""
        name = fields.pop("name", "ServiceDegraded")
        self._extra.append(Alert(START + self.duration_s, alert_id, name, service, **fields))

    def events(self) -> list[Event]:
        edges = [
            Edge(START, caller, callee, "reads_from" if callee in self.stores else "calls")
            for caller, callee in self._shares
        ]
        return sorted([*edges, *self._samples(), *self._extra], key=lambda event: event.ts)

    def _samples(self) -> Iterator[Sample]:
        meter = Meter([self.seed, 1], START + self.times, self.step_s, self.noise)
        rates = self._rates()
        latency: dict[str, Floats] = {}
        errors: dict[str, Floats] = {}
        used: dict[tuple[str, str], Floats] = defaultdict(lambda: 0.0 * self.times)
        for service in self.services:
            waited_s, success = self._own_s[service] + 0.0 * self.times, 0.999 + 0.0 * self.times
            for callee in self.calls.get(service, ()):
                waited_s += self._shares[service, callee] * latency[callee]
                success *= 1.0 - self._shares[service, callee] * errors[callee]
            pods = self.pods[service]
            serving = np.array([pod.exists & pod.ready for pod in pods])
            shares = serving / np.maximum(serving.sum(axis=0), 1)
            slow = np.array([waited_s + pod.delay_s for pod in pods])
            failing = np.array([1.0 - success * (1.0 - pod.errors) for pod in pods])
            latency[service] = (shares * slow).sum(axis=0)
            errors[service] = np.where(serving.any(axis=0), (shares * failing).sum(axis=0), 1.0)

            for pod, share, pod_s, pod_errors in zip(pods, shares, slow, failing, strict=True):
                rate = rates[service] * share
                kpis = {
                    "cpu": (0.05 + 0.004 * rate + pod.cpu) * meter.jitter(1.0),
                    "memory": pod.memory * meter.jitter(0.1),
                }
                for kpi, values in kpis.items():
                    used[pod.node, kpi] += values * pod.exists
                kpis |= {"ready": pod.ready * 1.0, "restarts": pod.restarts}
                if self.pod_requests and service not in self.stores:
                    kpis |= meter.requests(rate, pod_errors, pod_s, with_median=False)
                yield from _as_samples(meter.rows(kpis, pod.exists), service, pod)
            for operation, share in zip(self.operations.get(service, ()), (2.0, 0.0), strict=False):
                kpis = {"error_ratio": np.minimum(share * errors[service], 1.0)}
                for ts, values in meter.rows(kpis, serving.sum(axis=0) > 0):
                    yield Sample(ts, service, values, operation=operation)
            if not self.pod_requests and service not in self.stores:
                kpis = meter.requests(
                    rates[service], errors[service], latency[service], with_median=False
                )
                yield from _as_samples(meter.rows(kpis, serving.sum(axis=0) > 0), service)

        for node in self.node_names if self.node_series else ():
            kpis = {"cpu": 0.3 + used[node, "cpu"], "memory": 900 * _MIB + used[node, "memory"]}
            yield from _as_samples(meter.rows(kpis, self.during(0.0)), NODE_PREFIX + node)

    def _rates(self) -> dict[str, Floats]:
        called = {callee for _, callee in self._shares}
        rates = {
            name: 0.0 * self.times + _ENTRY_RATE * (name not in called) for name in self.services
        }
        for caller in reversed(self.services):
            alive = np.any([pod.exists & pod.ready for pod in self.pods[caller]], axis=0)
            for callee in self.calls.get(caller, ()):
                rates[callee] += rates[caller] * self._shares[caller, callee] * alive
        return rates


def _as_samples(
    rows: Iterator[tuple[float, dict[str, float]]], service: str, pod: SimulatedPod | None = None
) -> Iterator[Sample]:
    instance, node = (pod.name, pod.node) if pod else (None, None)
    return (Sample(ts, service, values, None, instance, node) for ts, values in rows)
