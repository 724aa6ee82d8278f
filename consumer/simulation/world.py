"""A seeded model of a call graph under load, in which faults spread as they do in real ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from blamerank.consumer.events import Alert, Change, Edge, Event, Sample
from blamerank.scoring.compiled import Flags, Floats

START = 1_700_000_000.0
Calls = Mapping[str, Sequence[str]]


class Meter:
    """Measures with seeded noise. Arrays have one value per step; `noise` is a relative spread."""

    def __init__(self, seed: Sequence[int], times: Floats, step_s: float, noise: float) -> None:
        self._rng = np.random.default_rng(seed)
        self._times, self._step_s, self._noise = times, step_s, noise

    def jitter(self, scale: float) -> Floats:
        return np.exp(self._rng.normal(0.0, self._noise * scale, len(self._times)))

    def requests(
        self, rate: Floats, errors: Floats, latency_s: Floats, with_median: bool = True
    ) -> dict[str, Floats]:
        """The fewer requests a step has, the noisier its KPIs. Without any, they are NaN."""
        requests = self._rng.poisson(rate * self._step_s * self.jitter(0.5))
        counted = np.where(requests > 0, requests, np.nan)
        wild = np.exp(self._rng.normal(0.0, 0.8, len(rate)) / np.sqrt(counted))
        kpis = {
            "call_rate": requests / self._step_s,
            "error_ratio": self._rng.binomial(requests, np.clip(errors, 0.0, 1.0)) / counted,
        }
        if with_median:
            kpis["latency_p50"] = latency_s * wild * self.jitter(1.0)
        return kpis | {"latency_p95": 2.5 * latency_s * wild * self.jitter(1.5)}

    def rows(
        self, kpis: dict[str, Floats], shown: Flags
    ) -> Iterator[tuple[float, dict[str, float]]]:
        """The time and the values, less any NaN, of each step that is shown."""
        table = np.round(np.column_stack(list(kpis.values())), 6)[shown].tolist()
        for time, row in zip(self._times[shown].tolist(), table, strict=True):
            yield time, {kpi: value for kpi, value in zip(kpis, row, strict=True) if value == value}


@dataclass
class World:
    """Times given to its methods are seconds from `start`. `noise` is a relative spread."""

    calls: Calls
    seed: int = 0
    step_s: float = 15.0
    duration_s: float = 1800.0
    noise: float = 0.1
    edge_kpis: bool = False
    start: float = START
    shares: dict[tuple[str, str], float] = field(default_factory=dict)  # calls per request

    def __post_init__(self) -> None:
        self.times = np.arange(0.0, self.duration_s + self.step_s / 2, self.step_s)
        self.services = list(TopologicalSorter(self.calls).static_order())  # callees first
        self.pairs = [(caller, callee) for caller in self.calls for callee in self.calls[caller]]
        rng = np.random.default_rng(self.seed)
        self.own_s = {name: float(rng.uniform(0.004, 0.04)) for name in self.services}
        self.shares = {pair: float(rng.uniform(0.5, 1.0)) for pair in self.pairs} | self.shares
        self._effects: dict[tuple[str, object], Floats] = defaultdict(lambda: 0.0 * self.times)
        self._extra: list[Event] = []

    def inject(
        self,
        effect: str,
        target: object,
        size: float,
        at: float,
        until: float = np.inf,
        ramp_s: float = 0.0,
    ) -> None:
        """Add an effect on a service, or on a (caller, callee) edge for `load`.

        `delay` and `network` add seconds; `errors` and `wrong_data` (which only callers notice)
        add a ratio; `cpu`, `memory` and `load` add a multiple of the usual; `queue_lag` adds
        messages; `down` stops it answering and reporting; `absent` removes it.
        """
        shape = np.clip((self.times - at) / ramp_s, 0.0, 1.0) if ramp_s else self.times >= at
        self._effects[effect, target] += size * shape * (self.times < until)

    def deploy(self, service: str, at: float, **fields: Any) -> None:
        name = f"deploy-{service}-{at:.0f}"
        self._extra.append(Change(self.start + at, name, "deploy", (service,), **fields))

    def alert(self, service: str | None, at: float, alert_id: str = "a1", **fields: Any) -> None:
        name = fields.pop("name", "ServiceDegraded")
        self._extra.append(Alert(self.start + at, alert_id, name, service, **fields))

    def events(self) -> list[Event]:
        declared = [] if self.edge_kpis else [Edge(self.start, *pair) for pair in self.pairs]
        return sorted([*declared, *self._samples(), *self._extra], key=lambda event: event.ts)

    def _samples(self) -> Iterator[Event]:
        meter = Meter(
            [self.seed, int(self.start)], self.start + self.times, self.step_s, self.noise
        )
        effect, rate, on_edge = self._effects, *self._rates()
        usual = World(self.calls, self.seed, shares=self.shares)._rates()[0]
        latency: dict[str, Floats] = {}
        errors: dict[str, Floats] = {}
        for name in self.services:
            load = rate[name] / usual[name][0]
            latency[name] = self.own_s[name] + effect["delay", name]
            success = np.clip(0.999 - effect["errors", name], 0.0, 1.0)
            for callee in self.calls.get(name, ()):
                network = effect["network", name] + effect["network", callee]
                seen_s = latency[callee] + 0.001 + network
                failed = np.maximum(errors[callee], effect["down", callee])
                share = self.shares[name, callee] * (1.0 - effect["absent", callee])
                latency[name] = latency[name] + share * seen_s
                success = success * (1.0 - np.minimum(share, 1.0) * failed)
                success = success * (1.0 - effect["wrong_data", callee])
                if self.edge_kpis:
                    hidden = (
                        effect["absent", callee] + effect["absent", name] + effect["down", name]
                    )
                    kpis = meter.requests(on_edge[name, callee], failed, seen_s)
                    for ts, row in meter.rows(kpis, hidden == 0):
                        yield Edge(ts, name, callee, kpis=row)
            errors[name] = 1.0 - success
            kpis = meter.requests(rate[name], errors[name], latency[name])
            kpis["cpu"] = (0.05 + 0.1 * load) * (1.0 + effect["cpu", name]) * meter.jitter(1.0)
            kpis["memory"] = 2e8 * (1.0 + effect["memory", name]) * meter.jitter(0.1)
            if ("queue_lag", name) in effect:
                kpis["queue_lag"] = (10.0 + effect["queue_lag", name]) * meter.jitter(1.0)
            for ts, row in meter.rows(kpis, effect["down", name] + effect["absent", name] == 0):
                yield Sample(ts, name, row)

    def _rates(self) -> tuple[dict[str, Floats], dict[tuple[str, str], Floats]]:
        effect = self._effects
        called = {callee for _, callee in self.pairs}
        rate = {name: 0.0 * self.times + 40.0 * (name not in called) for name in self.services}
        on_edge = {}
        for name in reversed(self.services):
            rate[name] *= (1.0 + effect["load", name]) * (1.0 - effect["absent", name])
            for callee in self.calls.get(name, ()):
                sent = rate[name] * self.shares[name, callee] * (1.0 - effect["down", name])
                on_edge[name, callee] = sent * (1.0 + effect["load", (name, callee)])
                rate[callee] += on_edge[name, callee]
        return rate, on_edge


def layered(services: int, depth: int, seed: int = 0) -> dict[str, list[str]]:
    """A random call graph: the entry `s0`, then `depth` layers that each call the next."""
    rng = np.random.default_rng(seed)
    names = [f"s{index}" for index in range(services)]
    layers = [names[:1], *(part.tolist() for part in np.array_split(names[1:], depth))]
    calls: dict[str, list[str]] = {name: [] for name in names}
    for above, below in pairwise(layers):
        for callee in below:
            callers = min(len(above), 1 + int(rng.random() < 0.4))
            for caller in rng.choice(above, callers, replace=False).tolist():
                calls[caller].append(callee)
    return calls
