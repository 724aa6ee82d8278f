"""Steps that are slow, hang or crash. Only an event that is itself at fault is set aside."""

import os
import signal
import time

import orjson
import pytest

from blamerank.consumer.events import Alert, Sample
from blamerank.consumer.simulation.shop import bad_deploy
from tests.helpers import dead, drained, lead_bytes, send
from tests.servers import wait_for

# `blamerank run`, with an engine that does `effect` when it meets an event of the service `poison`.
POISONED = """
import os, signal, time
from blamerank.consumer.cli.app import main
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.streams.replay import engine_thread
apply = Engine.apply
def poisoned(self, event):
    outputs = apply(self, event)
    if getattr(event, "service", None) == "poison":
        {effect}
    return outputs
Engine.apply = poisoned
{setup}
main()
"""
EVENTS = bad_deploy().events()
POISON = Sample(EVENTS[-1].ts, "poison", {"cpu": 1.0})
ALERTS = [Alert(EVENTS[-1].ts, f"a{n}", "A", "frontend") for n in range(250)]


def poisoned(effect, setup=""):
    return "-c", POISONED.format(effect=effect, setup=setup)


def test_a_step_far_longer_than_the_lease_costs_neither_the_lease_nor_a_health_check(
    worker, client, prefix, tmp_path
):
    spin = "open('began', 'w')\n        while not os.path.exists('done'): pass"
    with worker(entry=poisoned(spin), lease_s=3) as running:
        token = client.hget(f"{prefix}:state", "token")
        send(client, prefix, [[POISON, ALERTS[0]]])
        wait_for((tmp_path / "began").exists)
        ends = time.monotonic() + 4
        while time.monotonic() < ends:
            assert running.get("/healthz").status_code == 200
            assert client.exists(f"{prefix}:lease")
            time.sleep(0.1)
        (tmp_path / "done").touch()
        assert drained(client, prefix) == lead_bytes([POISON, ALERTS[0]])
        assert client.hget(f"{prefix}:state", "token") == token


def test_losing_the_lease_again_and_again_on_one_entry_is_no_crash(worker, client, prefix):
    # On its first seven tries it freezes, as it would if starved, and is fenced off meanwhile.
    freeze = """with open("tries", "a") as tries: tries.write("x")
        if os.path.getsize("tries") <= 7: os.kill(os.getpid(), signal.SIGSTOP)"""
    with worker(entry=poisoned(freeze)) as running:
        send(client, prefix, [[POISON, ALERTS[0]]])
        for _ in range(7):
            wait_for(lambda: os.waitpid(running.process.pid, os.WUNTRACED | os.WNOHANG)[0], 20)
            client.hset(f"{prefix}:state", "token", "another leader's")
            running.process.send_signal(signal.SIGCONT)
        assert drained(client, prefix) == lead_bytes([POISON, ALERTS[0]])
    assert dead(client, prefix) == []


@pytest.mark.parametrize(
    ("effect", "most_starts"),
    [("raise RuntimeError", 1), pytest.param("os._exit(139)", 6, marks=pytest.mark.extended)],
)
def test_an_event_that_crashes_is_set_aside_and_the_alerts_in_its_entry_are_not(
    worker, client, prefix, effect, most_starts
):
    send(client, prefix, [*EVENTS, [*ALERTS[:2], POISON, *ALERTS[2:4]]])
    expected = lead_bytes([*EVENTS, *ALERTS[:4]])
    running, starts = worker(entry=poisoned(effect), lease_s=0.3), 0
    try:
        while client.xlen(f"{prefix}:leads") < len(expected):
            if running.process is None or running.process.poll() is not None:
                running.spawn()
                starts += 1
            assert starts <= most_starts
            time.sleep(0.05)
    finally:
        running.kill()
    assert drained(client, prefix) == expected
    [entry] = dead(client, prefix)
    assert (entry[b"cause"], orjson.loads(entry[b"data"])["service"]) == (b"crash", "poison")


@pytest.mark.extended
def test_an_alert_that_crashes_the_engine_still_gets_a_lead(worker, client, prefix):
    with worker(entry=poisoned("raise RuntimeError"), lease_s=0.3):
        send(client, prefix, [Alert(POISON.ts, "bad", "A", "poison"), ALERTS[0]])
        bad, good = map(orjson.loads, drained(client, prefix))
    assert (bad["alert_id"], bad["failure"]) == ("bad", "blamerank crashed on this alert")
    assert good["alert_id"] == "a0" and "failure" not in good


def test_bugs_in_ranking_and_views_stop_nothing_and_the_operator_is_told(worker, client, prefix):
    bugs = """from blamerank.consumer.engine import timeline
from blamerank.consumer.engine.leads import findings
timeline.view_of = findings.candidates_of = lambda *_: 1 / 0"""
    with worker(entry=poisoned("pass", bugs)) as running:
        token = client.hget(f"{prefix}:state", "token")
        send(client, prefix, [*EVENTS, *ALERTS[:2]])
        leads = [orjson.loads(lead) for lead in drained(client, prefix)]
        assert {lead["alert_id"] for lead in leads} == {"demo-1", "a0", "a1"}
        assert all("failed in ranking: ZeroDivisionError" in lead["prompt"] for lead in leads)
        none = f'engine_failures_total{{prefix="{prefix}",stage="rendering"}} 0.0'
        assert "engine_failures_total" in running.get("/metrics").text
        wait_for(lambda: none not in running.get("/metrics").text)
        assert "itself failed" in running.get(f"/incidents/{leads[0]['incident_id']}").text
        assert client.hget(f"{prefix}:state", "token") == token and not dead(client, prefix)
    assert running.output().count("Please report this bug") == 2


def test_a_hung_engine_ends_the_worker_and_the_next_resumes_within_the_entry(
    worker, client, prefix
):
    storm = [*ALERTS[:220], POISON, *ALERTS[220:]]
    with worker(entry=poisoned("time.sleep(600)", "engine_thread.HUNG_AFTER_S = 3")) as hanging:
        send(client, prefix, [storm])
        assert hanging.process.wait(60) == 1
    assert "the engine has hung" in hanging.output().splitlines()[-1]
    assert 120 <= client.xlen(f"{prefix}:leads") <= 220
    with worker():
        assert drained(client, prefix) == lead_bytes(storm)
