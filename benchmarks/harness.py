"""The simulated systems and the live service that the benchmarks share."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import numpy as np
from msgspec.structs import replace
from redis import Redis

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.events import Alert, Condition, Event, Log, Sample, dump_events
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.simulation.world import START, World, layered
from blamerank.consumer.streams.private import free_port, private_server

SAMPLES, STEP_S = 120, 15.0
NOW = START + (SAMPLES - 1) * STEP_S
ONSET = NOW - 150
TOKEN = "only-for-benchmarks-on-loopback"

CHECKOUT = Path(__file__).parents[1]

_PODS_EACH, _PODS_PER_NODE = 3, 30
_ROUTINE_LINES = (
    ("info", "GET /items/{} answered 200 in 12 ms"),
    ("info", "refreshed {} entries of the cache"),
    ("warning", "slow query on table orders took {} ms"),
    ("error", "client {} closed the connection early"),
)


def faulty_system(services: int, steps: int = SAMPLES, edge_kpis: bool = False) -> list[Event]:
    """Six KPIs a service. The last service slows down, 150 s before the 120th sample."""
    world = World(layered(services, 4), duration_s=(steps - 1) * STEP_S, edge_kpis=edge_kpis)
    world.inject("delay", f"s{services - 1}", 2.0, ONSET - START)
    return world.events()


def faulty_cluster(services: int = 1000) -> list[Event]:
    """The same fault, with edge KPIs, three pods a service, their nodes, conditions and logs."""
    world = World(layered(services, 4), duration_s=NOW - START, edge_kpis=True)
    world.inject("delay", f"s{services - 1}", 2.0, ONSET - START)
    return list(on_pods(world, {f"s{services - 1}": ONSET}))


def on_pods(world: World, failing: dict[str, float]) -> Iterator[Event]:
    """The world's events, with CPU and memory by pod, and a log line a service and step.

    From its time in `failing`, a service has a pod that is not ready, and its callers log errors.
    """
    rng = np.random.default_rng(int(world.start))
    numbers = {name: number for number, name in enumerate(world.services)}
    nodes = max(len(numbers) * _PODS_EACH // _PODS_PER_NODE, _PODS_EACH)
    for event in world.events():
        if not isinstance(event, Sample):
            yield event
            continue
        ts, name, kpis = event.ts, event.service, dict(event.kpis)
        cpu, memory = kpis.pop("cpu") / _PODS_EACH, kpis.pop("memory") / _PODS_EACH
        yield replace(event, kpis=kpis)
        for n, noise in enumerate(rng.normal(1.0, 0.03, _PODS_EACH).tolist()):
            pod, node = f"{name}-7d9f-{n}", f"n{(numbers[name] + n) % nodes}"
            is_down = n == 0 and ts >= failing.get(name, np.inf)
            own = {"cpu": round(cpu * noise, 5), "memory": memory * noise // 1, "restarts": 0.0}
            yield Sample(ts, name, own | {"ready": float(not is_down)}, instance=pod, node=node)
            if is_down:
                yield Condition(ts, name, "NotReady", pod, node, since=failing[name])
        level, line = _ROUTINE_LINES[int(ts / world.step_s + numbers[name]) % len(_ROUTINE_LINES)]
        yield Log(ts, name, line.format(int(ts) % 997), level, pod, count=5)
        for callee in world.calls.get(name, ()):
            if ts >= failing.get(callee, np.inf):
                yield Log(ts, name, f"dial tcp {callee}:8080: i/o timeout", "error", pod, count=20)


def alert_and_resolution(name: str, ts: float = NOW) -> list[Alert]:
    """Once an alert has resolved, the next cannot reuse its ranking."""
    return [Alert(ts, name, "Slow", "s0"), Alert(ts, name, "Slow", "s0", "resolved")]


def time_to_lead(engine: Engine, repeats: int, ts: float = NOW) -> float:
    """The median seconds from an alert to the bytes of its lead, each ranked from scratch."""
    seconds = []
    for _ in range(repeats):
        alert, resolution = alert_and_resolution(f"a{time.monotonic_ns()}", ts)
        started = time.perf_counter()
        [lead] = engine.apply(alert)
        assert isinstance(lead, dict) and dump_lead(lead)
        seconds.append(time.perf_counter() - started)
        engine.apply(resolution)
    return median(seconds)


def export(commit: str, folder: Path) -> Path:
    """Put the files of an earlier commit into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def fed(engine: Engine, events: Iterable[Event]) -> Engine:
    for event in events:
        engine.apply(event)
    return engine


@contextmanager
def redis_server() -> Iterator[tuple[str, Any]]:
    """Without persistence, whose disk would hide the differences."""
    with (
        TemporaryDirectory() as folder,
        private_server(Path(folder)) as server,
        Redis.from_url(server.url, protocol=2, socket_timeout=60) as redis,
    ):
        redis.config_set("appendonly", "no")
        yield server.url, redis


class Service(NamedTuple):
    pid: int
    http: str

    def metric(self, name: str) -> float:
        """The sum over its labels."""
        text = httpx.get(f"{self.http}/metrics", timeout=60, trust_env=False).text
        return sum(map(float, re.findall(rf"^blamerank_{name}{{.*}} (.*)", text, re.MULTILINE)))

    def memory_mib(self, field: str = "VmHWM") -> float:
        """Resident memory, on Linux: by default its peak, and with `VmRSS` its size now."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024


@contextmanager
def service(url: str, prefix: str) -> Iterator[Service]:
    """`blamerank run`, with its HTTP server, once it is the leader or stands by."""
    address = f"127.0.0.1:{free_port()}"
    options = ["--redis", url, "--prefix", prefix, "--listen", address]
    with subprocess.Popen(
        [sys.executable, "-m", "blamerank", "run", *options],
        stderr=subprocess.DEVNULL,
        env=os.environ | {"BLAMERANK_TOKEN": TOKEN},
    ) as process:
        try:
            while not _is_ready(f"http://{address}"):
                if process.poll() is not None:
                    raise RuntimeError(f"blamerank run exited with {process.returncode}")
                time.sleep(0.2)
            yield Service(process.pid, f"http://{address}")
        finally:
            process.kill()


def _is_ready(http: str) -> bool:
    try:
        return httpx.get(f"{http}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def feed(redis: Any, prefix: str, events: Iterable[Event]) -> None:
    """Send events in entries of 200, as a poller does, and wait until they are processed."""
    remaining = iter(events)
    while part := list(islice(remaining, 20_000)):
        if redis.xlen(f"{prefix}:events"):
            wait_until_processed(redis, prefix)
        publish(redis, prefix, [part[n : n + 200] for n in range(0, len(part), 200)])
    wait_until_processed(redis, prefix)


def publish(redis: Any, prefix: str, entries: Iterable[Event | list[Event] | bytes]) -> None:
    with redis.pipeline(transaction=False) as pipe:
        for entry in entries:
            data = entry if isinstance(entry, bytes) else dump_events(entry)
            pipe.xadd(f"{prefix}:events", {"data": data})
        pipe.execute()


def wait_until_processed(redis: Any, prefix: str, poll_s: float = 0.005) -> None:
    last, deadline = redis.xrevrange(f"{prefix}:events", count=1)[0][0], time.monotonic() + 600
    while redis.hget(f"{prefix}:state", "cursor") != last:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{prefix} is not being processed")
        time.sleep(poll_s)
