"""One-off jobs and CI pods come and go by the thousand. Real services must not notice."""

import random

import pytest
from msgspec.structs import replace

from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.limits import MAX_DEPARTED, MAX_SERVICES
from blamerank.consumer.engine.state import logs
from blamerank.consumer.events import Alert, Condition, Edge, Log, Sample
from tests.engine.churn import START, assert_ranks_as_a_fresh_engine, churn, sizes, wear
from tests.helpers import first, leads_of

CHRONIC = "the price cache is cold, so prices are read again"


@pytest.mark.parametrize("hours", [12, pytest.param(56, marks=pytest.mark.extended)])
def test_after_days_of_short_jobs_a_fault_is_ranked_as_by_a_fresh_engine(hours):
    engine = Engine()
    seen = [sizes(engine) for hour in wear(engine, hours) if hour in (hours // 2, hours)]
    assert seen[1][:3] == seen[0][:3] and seen[1][0] < MAX_DEPARTED + 1100
    assert hours < 56 or seen[1][3] < 1.02 * seen[0][3]  # the remnants of templates fill last
    assert_ranks_as_a_fresh_engine(engine)


def test_a_service_that_is_down_is_kept_while_it_is_called():
    engine = Engine()
    engine.apply(Sample(START, "db", {"cpu": 1.0}))
    for event in churn(START, START + 4 * 3600):
        engine.apply(event)
        if isinstance(event, Edge):
            engine.apply(replace(event, caller="web", callee="db"))
    assert ("db", "", "cpu") in engine.system.windows.rows
    assert f"job-{START:.0f}" not in engine.system.known.services


def test_a_known_service_can_move_to_a_new_node_when_the_names_are_used_up():
    engine = Engine()
    engine.apply(Sample(START, "web", {"cpu": 1.0}, instance="web-1", node="n1"))
    refused = [engine.apply(Condition(START, f"job{n}", "Completed")) for n in range(MAX_SERVICES)]
    assert refused[-1]
    assert not engine.apply(Sample(START + 15, "web", {"cpu": 1.0}, instance="web-2", node="n2"))


def test_finished_jobs_give_up_their_templates_before_a_service_does(monkeypatch):
    monkeypatch.setattr(logs, "MAX_TEMPLATES", 400)
    rng, store = random.Random(0), logs.LogStore()
    lines = [" ".join("".join(rng.choices("aeiklmn", k=6)) for _ in range(5)) for _ in range(20)]
    for ts in (START - 7200, START):
        for line in lines:
            store.add(Log(ts, "web", line, "error"))
    for event in churn(START, START + 7200, per_hour=120):
        if isinstance(event, Log):
            store.add(event)
    assert [template.total for template in store.of("web")] == [2] * len(lines)


def test_a_chronic_line_that_was_forgotten_does_not_come_back_as_new():
    def lead(forget):
        engine = Engine()
        for ts in range(int(START), int(START) + 3600, 15):
            engine.apply(Sample(ts, "web", {"cpu": 1.0}))
            engine.apply(Log(ts, "web", CHRONIC, "error", count=5))
            if ts == START + 3300:
                forget(engine.system.cluster.logs)
                engine = checkpoint.load(checkpoint.dump(engine))
        return leads_of([Alert(START + 3600, "a", "A", "web")], engine)[0]

    assert first(new := lead(lambda store: store._remove(*store.templates))) == "web"
    assert new["status"] == "ranked"
    assert lead(lambda store: store._forget(*store.templates))["status"] == "no_anomaly"
