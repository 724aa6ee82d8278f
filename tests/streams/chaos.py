"""A seeded run that kills workers and Redis while alerts flow, and compares with a replay.

The long form: python -m tests.streams.chaos
"""

import heapq
import random
import tempfile
import time
from functools import cache
from pathlib import Path

import orjson
import redis
from msgspec.structs import replace

from benchmarks.harness import on_pods
from blamerank.consumer.events import Alert, dump_events
from blamerank.consumer.simulation.shop import CALLS
from blamerank.consumer.simulation.world import START, World
from tests.helpers import dead, drained, lead_bytes
from tests.receiver import Receiver
from tests.servers import RedisServer, Worker, wait_for
from tests.traces import spans

PREFIX = "chaos"
TRACED_FAULTS = ("route", "lock", "partner", "killed")


@cache
def traced(fault):
    """Seven minutes of a second system, as the fold gives them from its spans, and an alert."""
    shop = [it._replace(service=f"traced-{it.service}") for it in spans.shop(fault)]
    return [*spans.folded(shop, 420), Alert(spans.T0 + 421.0, "", "Degraded", "traced-web")]


def traced_from(start, fault):
    for event in traced(TRACED_FAULTS[fault % len(TRACED_FAULTS)]):
        event = replace(event, ts=event.ts - spans.T0 + start)
        yield replace(event, id=f"t{fault}") if isinstance(event, Alert) else event


def troubled_cluster(faults, alerts_each, seed):
    """A shop on pods, with a fault every ten minutes that shows in metrics, conditions and logs."""
    for fault in range(faults):
        world = World(CALLS, seed, duration_s=585.0, edge_kpis=True, start=START + 600.0 * fault)
        cause = world.services[3 * fault % (len(world.services) - 1)]
        world.inject("errors" if fault % 2 else "delay", cause, 0.4, 360)
        if fault % 3 == 0:
            world.deploy(cause, 300 + fault)  # its id is made from this time
        for n in range(alerts_each):
            world.alert("frontend", 420 + 5 * n, f"a{fault}-{n}")
            world.alert("frontend", 585, f"a{fault}-{n}", status="resolved")
        measured = on_pods(world, {cause: world.start + 360})
        yield from heapq.merge(measured, traced_from(world.start, fault), key=lambda it: it.ts)


def news_in(leads):
    return {lead["id"] for lead in map(orjson.loads, leads) if lead["news"]}


def run(folder, kills, restarts, faults, alerts_each, seed=0):
    """Returns the leads on the stream, those of an undisturbed replay, and the ids notified."""
    rng, events = random.Random(seed), list(troubled_cluster(faults, alerts_each, seed))
    entries = [dump_events(events[start : start + 20]) for start in range(0, len(events), 20)]
    blows = ["kill"] * kills + ["restart"] * restarts + ["disconnect"] * restarts
    rng.shuffle(blows)
    durable = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")
    with RedisServer(folder / "redis", *durable) as server, Receiver() as receiver:
        client = server.client
        workers = [
            Worker(
                folder,
                server.url,
                PREFIX,
                lease_s=0.5,
                retention_mb=0.5,
                notify=receiver.setting("webhook"),
            )
            for _ in range(3)
        ]

        def leader():
            try:
                name = (client.get(f"{PREFIX}:lease") or b"").decode()
            except redis.ConnectionError:
                return None
            return next((w for w in workers if f"-{w.process.pid}-" in name), None)

        def notified():
            sent = [request.json for request in receiver.accepted]
            return [message["id"] for message in sent if message["type"] == "lead"]

        try:
            for worker in workers:
                worker.start()
            for round_, blow in enumerate(blows):
                victim = wait_for(leader)
                share = entries[
                    round_ * len(entries) // len(blows) : (round_ + 1) * len(entries) // len(blows)
                ]
                time.sleep(rng.choice([0.0, 0.3]))  # in recovery, or in steady work
                with client.pipeline(transaction=False) as pipe:
                    for data in share:
                        pipe.xadd(f"{PREFIX}:events", {"data": data})
                    pipe.execute()
                time.sleep(rng.uniform(0.0, 0.03))
                if blow == "kill":
                    victim.kill()
                    victim.spawn()
                elif blow == "disconnect":
                    client.client_kill_filter(_type="normal", skipme=True)
                else:
                    for worker in workers:  # one that is still starting would exit, by design
                        wait_for(worker.is_up)
                    server.kill()
                    server.start()
                assert all(
                    worker.process.poll() is None for worker in workers if blow != "disconnect"
                )
                for worker in workers:
                    if worker.process.poll() is not None:  # cut off in its very first command
                        worker.spawn()
            found = drained(client, PREFIX)
            assert dead(client, PREFIX) == []
            wait_for(lambda: set(notified()) >= news_in(found))
            return found, lead_bytes(events), notified()
        finally:
            for worker in workers:
                worker.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        live, replayed, notified = run(
            Path(scratch), kills=100, restarts=10, faults=50, alerts_each=20
        )
    alerts = sum(b'"revision":1,' in lead for lead in live)
    print(f"{alerts} alerts, {len(live)} leads; identical to the replay: {live == replayed}")
    all_told = set(notified) == news_in(replayed)
    print(f"{len(set(notified))} leads notified, which is all the news: {all_told}")
    print(f"{len(notified) - len(set(notified))} notifications were repeated")
    raise SystemExit(live != replayed or not all_told)
