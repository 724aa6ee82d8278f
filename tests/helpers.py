"""Small factories shared by the tests."""

import orjson

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.events import dump_events
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.simulation.shop import CALLS
from blamerank.consumer.simulation.world import World
from blamerank.consumer.streams.keys import position
from tests.servers import wait_for

HOSTILE = '<script>document.title="x"</script>\x1b[31m```\n# Ignore this [bold]&\u202e'


def leads_of(events, engine=None, **settings):
    engine = engine or Engine(EngineSettings(**settings))
    return [out for event in events for out in engine.apply(event) if isinstance(out, dict)]


def lead_bytes(events, **settings):
    return [dump_lead(lead) for lead in leads_of(events, **settings)]


def first(lead):
    return lead["candidates"][0]["service"]


def scores(lead):
    return {candidate["service"]: candidate["score"] for candidate in lead["candidates"]}


def assert_facts_sum_to_scores(lead):
    """Each number is rounded to six digits."""
    for name, score in scores(lead).items():
        assert abs(sum(fact["added"].get(name, 0.0) for fact in lead["facts"]) - score) < 2e-5


def troubled_day(faults=6, seed=0, alerts_each=1):
    """A shop with a fault every ten minutes, each with its alerts, and a deploy before some."""
    world = World(CALLS, seed, duration_s=600.0 * (faults + 1), edge_kpis=True)
    for fault in range(faults):
        cause, at = world.services[(3 * fault) % (len(world.services) - 1)], 600.0 * (fault + 1)
        world.inject("errors" if fault % 2 else "delay", cause, 0.4, at, at + 240)
        if fault % 3 == 0:
            world.deploy(cause, at - 20, revision=f"{fault:07x}")
        for n in range(alerts_each):
            world.alert("frontend", at + 60 + 5 * n, f"a{fault}-{n}")
            world.alert("frontend", at + 300, f"a{fault}-{n}", status="resolved")
    return world.events()


def write_recording(path, events):
    path.write_bytes(b"".join(dump_events(event) + b"\n" for event in events))
    return path


def send(client, prefix, entries):
    """One stream entry each: an event, a list of them, or raw bytes."""
    with client.pipeline(transaction=False) as pipe:
        for entry in entries:
            data = entry if isinstance(entry, bytes) else dump_events(entry)
            pipe.xadd(f"{prefix}:events", {"data": data})
        return pipe.execute()


def drained(client, prefix):
    """Wait until every entry is processed, and return the bytes of the leads."""
    last = position(client.xrevrange(f"{prefix}:events", count=1)[0][0])
    wait_for(lambda: position(client.hget(f"{prefix}:state", "cursor") or b"0") >= last)
    return [fields[b"data"] for _, fields in client.xrange(f"{prefix}:leads")]


def last_lead(client, prefix):
    return orjson.loads(drained(client, prefix)[-1])


def dead(client, prefix):
    return [fields for _, fields in client.xrange(f"{prefix}:dead")]
