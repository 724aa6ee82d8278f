"""The memory of a worker and of Redis, over simulated days in which services come and go."""

import time
from collections.abc import Iterable, Iterator

import httpx

from benchmarks import traces
from benchmarks.harness import TOKEN, Service, feed, on_pods, redis_server, service
from blamerank.consumer.events import Event
from blamerank.consumer.simulation.world import World, layered

_SHIFTS_A_DAY = 4
_SHIFT_S = 86400.0 / _SHIFTS_A_DAY
_ALERTS_A_SHIFT = 10
_SPANS_S = 120  # longer than spans are held


def shifts(services: int, days: int, step_s: float) -> Iterator[Iterable[Event]]:
    """Six hours at a time, up to now.

    A tenth of the services is replaced every day, and there is a fault every shift.
    """
    first = time.time() // 60 * 60 - days * 86400.0
    for shift in range(days * _SHIFTS_A_DAY):
        # Each service changes its name every tenth day, on a day of its own.
        day, start = shift // _SHIFTS_A_DAY, first + shift * _SHIFT_S
        names = {f"s{n}": f"s{n}-{(day + n) // 10}" for n in range(services)}
        calls = {
            names[a]: [names[b] for b in callees] for a, callees in layered(services, 4).items()
        }
        world = World(calls, 0, step_s, _SHIFT_S - step_s, edge_kpis=True, start=start)
        cause = names[f"s{1 + shift % (services - 1)}"]
        world.inject("delay", cause, 2.0, 19_000)
        world.deploy(cause, 18_990)
        for n in range(_ALERTS_A_SHIFT):
            world.alert(names["s0"], 20_500 + n, f"a{shift}-{n}")
        yield on_pods(world, {cause: start + 19_000})


def send_spans(worker: Service) -> None:
    """A thousand a second, at the pace of the clock, since old spans are refused."""
    since = time.time()
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/x-protobuf"}
    with httpx.Client(base_url=worker.http, headers=headers, trust_env=False) as client:
        for second, body in enumerate(traces.requests(_SPANS_S, since), 1):
            time.sleep(max(since + second - time.time(), 0.0))
            assert not client.post("/v1/traces", content=body).raise_for_status().content


def main() -> None:
    for services, days, step_s in ((50, 7, 120.0), (1000, 2, 600.0)):
        worker_mib, redis_mib = [], []
        with redis_server() as (url, redis), service(url, "p") as worker:
            for events in shifts(services, days, step_s):
                feed(redis, "p", events)
                worker_mib.append(worker.memory_mib("VmRSS"))
                redis_mib.append(redis.info("memory")["used_memory"] / 2**20)
            assert redis.xlen("p:leads") >= len(worker_mib) * _ALERTS_A_SHIFT
            peak_mib, series = worker.memory_mib(), worker.metric("series")
            send_spans(worker)
            assert worker.metric("series") > series and not redis.exists("p:dead")
            print(
                f"{services:,} services on {3 * services:,} pods, every {step_s:.0f} s"
                f" ({series:,.0f} series): peak {peak_mib:.0f} MiB,"
                f" and {worker.memory_mib():.0f} MiB with spans"
            )
        for name, sizes in (("worker", worker_mib), ("Redis", redis_mib)):
            daily = [sizes[n : n + _SHIFTS_A_DAY] for n in range(0, len(sizes), _SHIFTS_A_DAY)]
            print(f"  {name}, the most of each day:", *(f"{max(day):.0f}" for day in daily))
