"""Exactly one lead per alert, whatever fails."""

import signal
from functools import partial

import orjson
import pytest
import redis

from blamerank.consumer.events import Alert
from blamerank.consumer.simulation.shop import bad_deploy
from blamerank.consumer.streams.keys import GROUP
from tests.helpers import drained, first, last_lead, lead_bytes, send, troubled_day
from tests.servers import RedisServer, Worker, wait_for
from tests.streams import chaos


@pytest.mark.extended
def test_kills_restarts_and_dropped_connections_change_no_byte(tmp_path):
    live, replayed, notified = chaos.run(tmp_path, kills=8, restarts=2, faults=6, alerts_each=10)
    assert live == replayed
    assert set(notified) == chaos.news_in(replayed)
    for shown in (b'"NotReady"', b"i/o timeout", b"SELECT * FROM words"):
        assert any(shown in lead for lead in live)


def test_a_paused_leader_that_wakes_up_cannot_publish(worker, client, prefix):
    events = troubled_day(6, alerts_each=3)
    with worker() as paused, worker() as standby:
        send(client, prefix, events[:1000])
        drained(client, prefix)
        paused.process.send_signal(signal.SIGSTOP)
        send(client, prefix, events[1000:3000])  # its blocked read takes some of these
        drained(client, prefix)
        paused.process.send_signal(signal.SIGCONT)
        for start in range(3000, len(events), 300):
            send(client, prefix, events[start : start + 300])
        assert drained(client, prefix) == lead_bytes(events)
        wait_for(lambda: not paused.leads())
        assert standby.leads() == {prefix}
        assert f'blamerank_leader{{prefix="{prefix}"}} 0.0' in paused.get("/metrics").text
        assert paused.post(
            "/hooks/alertmanager", json={"alerts": [{"labels": {"alertname": "A"}}]}
        ).is_success
        assert last_lead(client, prefix)["alert_name"] == "A"


@pytest.mark.parametrize("more_follow", [True, False])
def test_an_entry_taken_by_another_consumer_is_not_lost(worker, client, prefix, more_follow):
    alerts = [Alert(1.0, f"a{n}", "A") for n in range(1 + more_follow)]
    with worker():
        with client.pipeline() as atomic:
            atomic.xadd(
                f"{prefix}:events", {"data": b'{"type":"alert","ts":1,"id":"a0","name":"A"}'}
            )
            atomic.xreadgroup(GROUP, "an-old-leader", {f"{prefix}:events": ">"})
            assert atomic.execute()[1]
        send(client, prefix, alerts[1:])
        assert drained(client, prefix) == lead_bytes(alerts)


@pytest.mark.parametrize("lost", ["stream", "consumer group"])
def test_a_deleted_stream_or_group_is_recreated_and_logged(worker, client, prefix, lost):
    *samples, alert = bad_deploy().events()
    with worker() as running:
        send(client, prefix, samples)
        drained(client, prefix)
        if lost == "stream":
            client.delete(f"{prefix}:events")
        else:
            client.xgroup_destroy(f"{prefix}:events", GROUP)
        wait_for(
            lambda: client.exists(f"{prefix}:events") and client.xinfo_groups(f"{prefix}:events")
        )
        assert f"the {lost} was deleted" in running.output()
    with worker():
        send(client, prefix, [alert])
        assert drained(client, prefix) == lead_bytes([*samples, alert])


def test_while_redis_is_down_it_says_so_and_then_carries_on_even_with_all_data_gone(tmp_path):
    with (
        RedisServer(tmp_path / "redis", "--save", "") as server,
        Worker(tmp_path, server.url, "p") as running,
    ):
        server.kill()
        assert running.get("/readyz").status_code == 503
        assert running.get("/healthz").status_code == 200
        assert running.get("/incidents").status_code == 503
        assert running.post("/hooks/alertmanager", json={"alerts": [{}]}).status_code == 503
        server.start()
        send(server.client, "p", [Alert(1.0, "a", "A")])
        assert len(drained(server.client, "p")) == 1
        server.client.flushall()
        send(server.client, "p", [Alert(1.0, "b", "A")])
        assert last_lead(server.client, "p")["alert_id"] == "b"
        wait_for(running.is_up)


def test_a_full_redis_refuses_webhooks_and_still_answers_the_alerts_it_took(tmp_path):
    events = troubled_day(6)
    with RedisServer(tmp_path / "redis", "--save", "") as server:
        client = server.client
        send(client, "p", events)
        client.config_set("maxmemory", 1)
        with pytest.raises(redis.OutOfMemoryError):
            client.set("x", 1)
        with Worker(tmp_path, server.url, "p") as running:
            assert drained(client, "p") == lead_bytes(events)
            assert running.post("/hooks/alertmanager", json={"alerts": [{}]}).status_code == 503
            wait_for(lambda: client.xlen("p:events") == 1)
            client.config_set("maxmemory", 0)
            assert running.post("/hooks/alertmanager", json={"alerts": [{}]}).status_code == 200
            assert len(drained(client, "p")) == len(lead_bytes(events)) + 1


def latest_checkpoint(worker, client, prefix, events):
    with worker() as running:
        send(client, prefix, events)
        drained(client, prefix)
        assert running.stop() == 0
    latest = orjson.loads(client.hget(f"{prefix}:state", "index"))["latest"]
    return latest, client.hget(f"{prefix}:checkpoints", latest)


def test_a_damaged_checkpoint_is_reported_kept_and_rebuilt(worker, client, prefix):
    *samples, alert = bad_deploy().events()
    latest, data = latest_checkpoint(worker, client, prefix, samples)
    client.hset(f"{prefix}:checkpoints", latest, data[:-9])
    with worker() as running:
        send(client, prefix, [alert])
        assert drained(client, prefix) == lead_bytes([*samples, alert])
    assert "it is damaged" in running.output()
    assert client.hget(f"{prefix}:damaged-checkpoints", latest) == data[:-9]


def test_a_newer_checkpoint_stops_the_worker_and_is_left_alone(worker, client, prefix):
    latest, data = latest_checkpoint(worker, client, prefix, [Alert(1.0, "a", "A")])
    newer = data[:10] + b"\x63" + data[11:]
    client.hset(f"{prefix}:checkpoints", latest, newer)
    running = worker().spawn()
    assert running.process.wait(60) == 1
    assert "upgrade blamerank" in running.output().splitlines()[-1]
    assert client.hget(f"{prefix}:checkpoints", latest) == newer


IN_SMALL_PARTS = """
from blamerank.consumer.cli.app import main
from blamerank.consumer.streams.replay import parts
parts.PART_BYTES = 10_000
main()
"""


def test_recovery_needs_only_the_checkpoint_in_its_parts_and_the_tail(worker, client, prefix):
    *samples, alert = bad_deploy().events()
    worker = partial(worker, entry=("-c", IN_SMALL_PARTS))
    latest, _ = latest_checkpoint(worker, client, prefix, samples)
    assert client.hlen(f"{prefix}:checkpoints") > 5
    client.xtrim(f"{prefix}:events", maxlen=1, approximate=False)
    with worker(candidates=2):  # new settings are saved at the same entry, in place of the old
        names = [name.decode().split("/") for name in client.hkeys(f"{prefix}:checkpoints")]
        assert len({name[1] for name in names if name[0] == latest and name[1:]}) == 1
        send(client, prefix, [alert])
        assert first(last_lead(client, prefix)) == "payment"


def test_a_failure_that_waiting_cannot_cure_exits_non_zero(worker, client, prefix):
    with worker() as running:
        client.set(f"{prefix}:leads", "not a stream")
        send(client, prefix, [Alert(1.0, "a", "A")])
        assert running.process.wait(60) == 1
    assert "WRONGTYPE" in running.output().splitlines()[-1]
    client.delete(f"{prefix}:leads")
    with worker():
        assert len(drained(client, prefix)) == 1
