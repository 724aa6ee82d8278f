"""One poll of a real Prometheus that holds 1,000 services: behind Istio, and as plain targets."""

import asyncio
import random
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from blamerank.consumer.events import dump_events
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics.poller import PrometheusSource
from blamerank.consumer.streams.private import free_port

SERVICES, REPLICAS, CALLEES, ROUTES, NODES = 1000, 3, 3, 5, 100
INTERVAL_S, SPAN_S, POLLS = 30, 420, 6
END = int(time.time()) // 7200 * 7200 - 600  # late in one of Prometheus's two-hour blocks
Series = tuple[str, str, float, bool]  # metric, labels, value, and whether it counts up by that


def _requests(caller: int, callee: int, reporter: str, pod: str) -> Iterator[Series]:
    labels = f'reporter="{reporter}",pod="{pod}",source_workload="s{caller}"'
    labels += f',source_workload_namespace="n{caller % 20}",destination_workload="s{callee}"'
    labels += f',destination_workload_namespace="n{callee % 20}"'
    timer = "istio_request_duration_milliseconds"
    yield "istio_requests_total", f'{labels},response_code="200"', 10, True
    if caller % 10 == 0:
        yield "istio_requests_total", f'{labels},response_code="500"', 0.1, True
    yield f"{timer}_count", labels, 10, True
    yield f"{timer}_sum", labels, 200, True
    for bound, share in (("10", 0.2), ("25", 0.7), ("100", 0.98), ("+Inf", 1.0)):
        yield f"{timer}_bucket", f'{labels},le="{bound}"', 10 * share, True


def _process(target: str) -> Iterator[Series]:
    yield "up", target, 1, False
    yield "process_cpu_seconds_total", target, 0.2, True
    for name, value in (("resident_memory_bytes", 2e8), ("open_fds", 30), ("max_fds", 1024)):
        yield f"process_{name}", target, value, False
    yield "process_start_time_seconds", target, 1e9, False


def _targets() -> Iterator[Series]:
    timer = "http_request_duration_seconds"
    for service in range(SERVICES):
        for replica in range(REPLICAS):
            target = f'job="s{service}x",instance="s{service}x-{replica}:80"'
            yield from _process(target)
            yield "app_build_info", f'{target},version="1.0"', 1, False
            for route in range(ROUTES):
                labels = f'{target},route="/r{route}",code="200"'
                yield f"{timer}_count", labels, 10, True
                yield f"{timer}_sum", labels, 0.2, True
                for bound, share in (("0.01", 0.2), ("0.025", 0.7), ("0.1", 0.98), ("+Inf", 1.0)):
                    yield f"{timer}_bucket", f'{labels},le="{bound}"', 10 * share, True


def _cluster() -> Iterator[Series]:
    for service in range(SERVICES):
        where, replicaset = f'namespace="n{service % 20}"', f"s{service}-7d4b9c6f5"
        owned = f'{where},replicaset="{replicaset}"'
        yield "kube_replicaset_owner", f'{owned},owner_name="s{service}"', 1, False
        yield "kube_replicaset_spec_replicas", owned, REPLICAS, False
        for letter in "bcd"[:REPLICAS]:
            pod = f"{replicaset}-x2x9{letter}"
            own = f'{where},pod="{pod}"'
            container, node = f'{own},container="app"', (service + ord(letter)) % NODES
            for hop in range(1, CALLEES + 1):
                yield from _requests(service, (service + 7 * hop) % SERVICES, "source", pod)
                yield from _requests((service - 7 * hop) % SERVICES, service, "destination", pod)
            yield from _process(f'{own},job="pods",instance="{pod}:80"')
            yield "container_cpu_usage_seconds_total", container, 0.2, True
            yield "container_memory_working_set_bytes", container, 2e8, False
            yield "container_cpu_cfs_periods_total", container, 10, True
            yield "container_cpu_cfs_throttled_periods_total", container, 0.1, True
            yield "kube_pod_info", f'{own},node="w{node}"', 1, False
            yield (
                "kube_pod_owner",
                f'{own},owner_kind="ReplicaSet",owner_name="{replicaset}"',
                1,
                False,
            )
            yield "kube_pod_container_info", f'{container},image="acme/s{service}:1.0"', 1, False
            yield "kube_pod_container_status_restarts_total", container, 0, False
            yield "kube_pod_status_ready", f'{own},condition="true"', 1, False
    for node in range(NODES):
        host = f'instance="w{node}"'
        for cpu in range(16):
            for mode, share in (("idle", 0.5), ("steal", 0.01)):
                yield "node_cpu_seconds_total", f'{host},cpu="{cpu}",mode="{mode}"', share, True
        yield "node_memory_MemTotal_bytes", host, 64e9, False
        yield "node_memory_MemAvailable_bytes", host, 20e9, False
        yield "node_pressure_cpu_waiting_seconds_total", host, 0.01, True


@contextmanager
def _prometheus(folder: Path, system: Iterable[Series]) -> Iterator[tuple[str, int]]:
    """Its URL, and the number of series in it."""
    noise, series = random.Random(0), 0
    with (folder / "in.txt").open("w") as text:
        for metric, labels, value, counts in system:
            series, rate = series + 1, value * noise.uniform(0.99, 1.01)
            text.writelines(
                f"{metric}{{{labels}}} {rate * age if counts else value:.9g} {END - SPAN_S + age}\n"
                for age in range(0, SPAN_S + 1, INTERVAL_S)
            )
        text.write("# EOF\n")
    load = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "in.txt", "data"]
    subprocess.run(load, cwd=folder, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text("")
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = ["prometheus", *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not _is_ready(f"http://{address}"):
                time.sleep(0.2)
            yield f"http://{address}", series
        finally:
            server.kill()


def _is_ready(url: str) -> bool:
    try:
        return httpx.get(f"{url}/-/ready").is_success
    except httpx.TransportError:
        return False


def _server_cpu_s(url: str) -> float:
    lines = httpx.get(f"{url}/metrics", timeout=60).text.splitlines()
    return next(float(it.split()[1]) for it in lines if it.startswith("process_cpu_seconds_total"))


async def _polls(url: str) -> list[tuple[float, ...]]:
    config, figures = PrometheusConfig(url=url, timeout_s=120), list[tuple[float, ...]]()
    since = float(END - POLLS * config.step_s)
    async with aclosing(PrometheusSource(config, Names(NamesConfig()))) as source:
        api = source.api
        for _ in range(POLLS):
            api.queries = api.received_bytes = 0
            server_s, started, cpu_s = _server_cpu_s(url), time.perf_counter(), time.process_time()
            poll = await source.poll(since, since + config.step_s + 2)
            took_s, cpu_s = time.perf_counter() - started, time.process_time() - cpu_s
            assert poll.until == since + config.step_s and not poll.warnings, poll.warnings
            since, sent = poll.until, len(dump_events(list(poll.events)))
            sizes = api.queries, api.received_bytes / 2**20, len(poll.events), sent / 2**20
            figures.append((*sizes, took_s, cpu_s, _server_cpu_s(url) - server_s))
    return figures


def main() -> None:
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        print("Skipped: it needs `prometheus` and `promtool`.")
        return
    _measure("Kubernetes and Istio", _cluster())
    _measure("plain targets", _targets())


def _measure(title: str, system: Iterable[Series]) -> None:
    with TemporaryDirectory() as folder, _prometheus(Path(folder), system) as (url, series):
        print(
            f"{title}: {SERVICES:,} services of {REPLICAS} replicas, {series:,} series, 15 s step"
        )
        first, *later = asyncio.run(_polls(url))
    usual = tuple(map(median, zip(*later, strict=True)))
    for name, figures in (("the first poll", first), ("a later poll, median", usual)):
        queries, read, events, sent, took_s, cpu_s, server_s = figures
        print(
            f"{name}: {queries:.0f} queries, {read:.1f} MiB read, {events:,.0f} events of"
            f" {sent:.1f} MiB, {took_s:.1f} s ({took_s / 15:.0%} of a step);"
            f" CPU {cpu_s:.1f} s here and {server_s:.1f} s in Prometheus"
        )
