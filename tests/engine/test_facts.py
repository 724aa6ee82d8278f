"""A lead's facts, with what each added and why not more. The systems are simulated."""

import gc

import pytest
from pytest import approx

from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.events import (
    Alert,
    Condition,
    Edge,
    KpiMeaning,
    Sample,
    SourceStatus,
    Verdict,
)
from blamerank.consumer.simulation.outages import OUTAGES
from blamerank.consumer.simulation.shop import CALLS, bad_deploy
from blamerank.consumer.simulation.world import START, World
from tests.helpers import assert_facts_sum_to_scores, first, leads_of

STEPS, ONSET, END = range(0, 900, 15), 780, 900


def series(service, before, after=None, **part):
    """Samples of these KPIs, of which some change at the onset."""
    return [
        Sample(START + t, service, before | (after or {} if t >= ONSET else {}), **part)
        for t in STEPS
    ]


def lead_of(*groups, symptom="web"):
    events = sorted((event for group in groups for event in group), key=lambda event: event.ts)
    [lead] = leads_of([*events, Alert(START + END, "a", "Degraded", symptom)])
    assert_facts_sum_to_scores(lead)
    return lead


def facts_of(lead, entity, kind="shift"):
    return [fact for fact in lead["facts"] if (fact["entity"], fact["kind"]) == (entity, kind)]


@pytest.mark.parametrize("outage", OUTAGES)
def test_facts_add_up_to_the_scores_in_every_kind_of_outage(outage):
    assert_facts_sum_to_scores(leads_of(OUTAGES[outage](0).events)[0])


def test_a_victims_fact_says_whose_victim_it_is_and_what_it_added_there():
    lead = leads_of([Verdict(START, "payment", "old"), *bad_deploy().events()])[0]
    assert_facts_sum_to_scores(lead)
    errors = next(f for f in facts_of(lead, "checkout") if f["shift"]["kpi"] == "error_ratio")
    assert {"reason": "victim", "share": 0.85, "by": "payment"} in errors["discounts"]
    assert errors["added"]["payment"] > 0.1
    assert lead["facts"][0]["entity"] == "payment"
    for kind in ("change", "verdicts"):
        assert facts_of(lead, "payment", kind)[0]["added"]["payment"] > 0.01


def test_a_crash_loop_has_a_fact_and_a_term_behind_its_score():
    crash = Condition(START + 840, "api", "CrashLoopBackOff", "api-1", since=START + 830)
    lead = lead_of([Edge(START, "web", "api"), crash])
    [fact] = facts_of(lead, "api", "condition")
    assert fact["added"]["api"] == approx(lead["candidates"][0]["score"], abs=0.001)
    assert lead["candidates"][0]["terms"]["tele"] > 0.5


def test_memory_that_rose_fivefold_is_kept_although_its_service_is_no_candidate():
    world = World(CALLS, duration_s=END)
    world.inject("errors", "payment", 0.4, ONSET)
    world.alert("frontend", END)
    events = sorted(
        [*series("cron", {"memory": 2e8}, {"memory": 1e9}), *world.events()], key=lambda e: e.ts
    )
    engine = Engine(EngineSettings(candidates=1))
    assert first(leads_of(events, engine)[0]) == "payment"
    [fact] = [fact for fact in engine.take_views()[0][0]["facts"] if fact["entity"] == "cron"]
    assert (fact["shift"]["before"], fact["shift"]["after"]) == approx((2e8, 1e9))
    assert fact["discounts"][0]["reason"] == "off_path"


def test_a_lead_shares_nothing_with_the_engine():
    engine = Engine()
    lead = leads_of(bad_deploy().events(), engine)[0]
    lead["candidates"][0]["evidence"].clear()
    again = engine.apply(Alert(lead["ts"], "again", lead["alert_name"], lead["symptom"]))[0]
    assert again["candidates"][0]["evidence"]


def test_other_firing_alerts_are_facts_until_they_resolve_and_some_get_no_lead():
    slow = series("web", {"latency_p50": 0.1}, {"latency_p50": 2.0})
    other = Alert(START + 850, "b", "TooManyThreads", "web", answer=False)
    resolved = Alert(START + 870, "b", "TooManyThreads", "web", "resolved")
    assert [f["alert"] for f in facts_of(lead_of(slow, [other]), "web", "alert")] == [
        "TooManyThreads",
        "Degraded",
    ]
    assert len(facts_of(lead_of(slow, [other, resolved]), "web", "alert")) == 1


def test_one_instance_of_three_that_is_down_is_an_anomaly():
    pods = [series("api", {"up": 1.0}, {"up": float(n > 0)}, instance=f"api-{n}") for n in range(3)]
    lead = lead_of([Edge(START, "web", "api")], *pods)
    top = lead["candidates"][0]
    assert (lead["status"], top["service"], top["instances"][0]["name"]) == (
        "ranked",
        "api",
        "api-0",
    )
    assert top["evidence"][0]["after"] == approx(2 / 3, abs=0.001)
    assert "1 of 3 instances is down" in lead["prompt"]


@pytest.mark.parametrize("field", ["operation", "version"])
@pytest.mark.parametrize("on_edge", [False, True])
def test_the_part_that_fails_is_named_and_the_parts_roll_up(field, on_edge):
    calm = {"call_rate": 10.0, "error_ratio": 0.0}
    parts = [
        series("api", calm, {"error_ratio": float(name == "bad")}, **{field: name})
        for name in ("good", "bad", "fine", "well")
    ]
    if on_edge:
        parts = [
            [Edge(s.ts, "web", "api", kpis=s.kpis, **{field: getattr(s, field)}) for s in part]
            for part in parts
        ]
    whole, part = sorted(lead_of(*parts)["candidates"][0]["evidence"], key=lambda e: field in e)
    assert (whole["after"], part["after"], part[field]) == (approx(0.25), 1.0, "bad")
    assert part.get("edge") == whole.get("edge") == (["web", "api"] if on_edge else None)


def test_parts_never_add_to_a_whole_that_is_reported():
    whole = series("api", {"call_rate": 10.0}, {"call_rate": 100.0})
    part = series("api", {"call_rate": 5.0}, operation="GET /")
    assert lead_of(part, whole, symptom="api")["candidates"][0]["evidence"][0]["after"] == approx(
        100
    )


def test_a_resource_at_its_limit_counts_however_little_it_rose():
    def top(limit):
        used = series(
            "db", {"connections": 80.0, "connections_limit": limit}, {"connections": 100.0}
        )
        return lead_of([Edge(START, "web", "db")], used)

    assert (top(100.0)["status"], top(1000.0)["status"]) == ("ranked", "no_anomaly")
    assert "100 of 100" in top(100.0)["prompt"]


def test_a_source_gives_its_own_kpis_a_role_and_a_unit():
    meanings = {"wait": KpiMeaning("latency", "s"), "free_slots": KpiMeaning("headroom")}
    declared = SourceStatus(START, "prometheus", "up", kpis=meanings)
    web = series("web", {"wait": 0.1, "free_slots": 5.0}, {"wait": 2.0, "free_slots": 50.0})
    lead = lead_of(
        [declared, Edge(START, "web", "api")], web, series("api", {"wait": 0.1}, {"wait": 2.0})
    )
    [fact] = facts_of(lead, "web")  # more free slots are no trouble
    assert (first(lead), fact["shift"]["unit"], fact["discounts"][0]["by"]) == ("api", "s", "api")


def test_coverage_names_what_is_not_seen():
    status = SourceStatus(START, "prometheus", "up", unread=("vault",))
    calls = {"call_rate": 1.0}
    lead = lead_of([status, Edge(START, "web", "db")], series("web", calls), series("cron", calls))
    assert lead["coverage"] == {
        "measured": 1,
        "unmeasured": ["db"],
        "unlinked": ["cron"],
        "unread": ["vault"],
    }


@pytest.mark.parametrize(("deployed", "kpi"), [(False, "cpu"), (True, "error_ratio")])
def test_cpu_is_told_first_unless_a_new_version_was_starting(deployed, kpi):
    world = World(CALLS, 1, duration_s=900.0)
    world.inject("errors", "payment", 0.4, ONSET)
    world.inject("cpu", "payment", 4.0, ONSET)
    if deployed:
        world.deploy("payment", ONSET - 10)
    world.alert("frontend", 890)
    top = leads_of(world.events())[0]["candidates"][0]
    assert (top["service"], top["evidence"][0]["kpi"]) == ("payment", kpi)


def test_a_ranking_is_freed_without_waiting_for_the_cycle_collector():
    """A worker makes few objects, so that collector is rare, and rankings hold large arrays."""
    events = list(bad_deploy().events())
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert leads_of(events)
        gc.collect()
        assert not [it for it in gc.garbage if ".engine.leads." in type(it).__module__]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
