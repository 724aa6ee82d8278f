"""Today's code, started on what each release left in Redis.

`stored/redis-N.json.gz` holds every key of the prefix `shop` (bytes as Latin-1), as release 0.N
wrote them for a simulated system: web calls api, which calls db. A first incident has resolved
and has a verdict. A second is open. The worker was killed, so the alert `joined` is in the log
after the last checkpoint. Release 0.2 also left pods, conditions, logs and notifications that
were waiting. The files must never be regenerated.
"""

import gzip
import json
import re
import time
from pathlib import Path

import orjson
import pytest

from blamerank.consumer.engine import checkpoint
from blamerank.consumer.events import Alert
from blamerank.consumer.simulation.world import START
from tests.helpers import dead, drained, first, send
from tests.receiver import Receiver
from tests.servers import wait_for

# By release: the closed incident, and the open one.
INCIDENTS = {
    1: ("inc-baebee1b31fe", "inc-b4cb0d022aff"),
    2: ("inc-a8b717f06025", "inc-1ff2e42c32cb"),
}
releases = pytest.mark.parametrize("release", INCIDENTS)


def stored(release):
    path = Path(__file__).parents[1] / f"stored/redis-{release}.json.gz"
    return json.loads(gzip.decompress(path.read_bytes()))


def raw(fields):
    return {name.encode("latin-1"): value.encode("latin-1") for name, value in fields.items()}


def stored_leads(release):
    entries = stored(release)["shop:leads"]["value"]["entries"]
    return [raw(fields)[b"data"] for fields in entries.values()]


def restore(client, prefix, release):
    for name, kept in stored(release).items():
        key, value = prefix + name.removeprefix("shop"), kept["value"]
        if kept["type"] == "hash":
            client.hset(key, mapping=raw(value))
        elif kept["type"] == "zset":
            client.zadd(key, value)
        elif kept["type"] == "list":
            client.rpush(key, *(item.encode("latin-1") for item in value))
        else:
            for entry_id, fields in value["entries"].items():
                client.xadd(key, raw(fields), id=entry_id)
            for group, delivered in value["groups"].items():
                client.xgroup_create(key, group, delivered)


@releases
def test_the_migrated_incident_gives_back_the_lead_that_was_sent(release):
    checkpoints = raw(stored(release)["shop:checkpoints"]["value"])
    engine = checkpoint.load(checkpoints[max(checkpoints)])
    incident = engine.tracker.state.open[INCIDENTS[release][1]]
    sent, rebuilt = orjson.loads(stored_leads(release)[1]), incident.lead
    assert "db" in rebuilt["prompt"]  # its wording may be today's
    assert sent | {"prompt": ""} == rebuilt | {"prompt": ""}
    assert incident.title == "HighErrorRate on web"


def test_the_notifications_that_were_waiting_are_sent(worker, client, prefix):
    restore(client, prefix, 2)
    waiting = []
    for place, item in enumerate(stored(2)["shop:notify:hook:queue"]["value"]):
        waiting.append(json.loads(item)["id"])
        # A message expires after a day, so these must not age with the file.
        fresh, dates = re.subn(r'(?<="queued_at":)[\d.]+', str(time.time()), item)
        assert dates == 1
        client.lset(f"{prefix}:notify:hook:queue", place, fresh.encode("latin-1"))
    with Receiver() as receiver, worker(notify=receiver.setting("webhook", name="hook")):
        wait_for(lambda: len(receiver.accepted) >= len(waiting))
    assert [request.headers["webhook-id"] for request in receiver.accepted][:3] == waiting


@releases
def test_the_open_incident_its_page_and_the_verdict_are_found(worker, client, prefix, release):
    restore(client, prefix, release)
    closed, still_open = INCIDENTS[release]

    def view(incident_id):
        return orjson.loads(client.hget(f"{prefix}:incidents", incident_id))

    with worker() as running:
        listing = running.get("/incidents").text
        assert still_open in listing
        assert closed in listing
        assert "Shrink the pool" in running.get(f"/incidents/{still_open}").text
        assert "Disk full" in running.get(f"/incidents/{closed}").text

        now = START + 2400
        alerts = [Alert(now, name, "HighErrorRate", "web") for name in ("open", "joined", "new")]
        send(client, prefix, alerts)
        *before, new = drained(client, prefix)
        assert before == stored_leads(release)  # none is sent again, and the two repeats get none
        lead = orjson.loads(new)
        assert (lead["incident_id"], lead["news"], first(lead)) == (still_open, False, "db")
        assert lead["candidates"][0]["changes"][0]["author"] == "dev"
        assert lead["similar"][0]["note"] == "Disk full"

        send(client, prefix, [Alert(now, a.id, a.name, status="resolved") for a in alerts])
        wait_for(lambda: view(still_open)["status"] == "closed")
        assert (view(still_open)["alert_count"], view(still_open)["close_reason"]) == (
            3,
            "resolved",
        )
        assert view(closed)["verdict"]["root_cause"] == "db"
        assert running.stop() == 0
    assert not dead(client, prefix)
    assert not client.exists(f"{prefix}:damaged-checkpoints")
