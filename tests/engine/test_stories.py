"""One fault, one story."""

from collections import Counter

import orjson
import pytest
from msgspec.structs import replace

from blamerank.consumer import recording
from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.incidents import reviews
from blamerank.consumer.engine.incidents.alerts import topic_of
from blamerank.consumer.events import Alert, Condition, Sample, SourceStatus
from blamerank.consumer.simulation.shop import CALLS
from blamerank.consumer.simulation.world import START, World
from tests.helpers import first, leads_of

seeds = pytest.mark.parametrize("seed", range(4))


def outage(seed, duration_s=1800.0, until=1e9, **options):
    """Payment fails from 1,500 s on, and the alert `real` fires on frontend at 1,620 s."""
    world = World(CALLS, seed, duration_s=duration_s, **options)
    world.inject("errors", "payment", 0.4, 1500, until)
    world.alert("frontend", 1620, "real", name="HighErrorRate", severity="warning")
    return world


def fire(world, at, began, status="firing", service="frontend"):
    """As Alertmanager's alerts come: the id is the fingerprint and the start time."""
    fields = {"starts_at": START + began, "labels": {"service": service}, "status": status}
    world.alert(service, at, f"8d09-{START + began:.0f}", name="Slow", **fields)


def play(world):
    engine = Engine()
    leads = leads_of(world.events(), engine)
    return leads, engine.take_views()[0]


def incidents_in(leads):
    return len({lead["incident_id"] for lead in leads})


@seeds
@pytest.mark.parametrize(
    ("name", "service"),
    [
        ("CertificateExpiresSoon", "frontend"),
        ("TLSCertExpiry", None),
        ("disk_almost_full", "checkout"),
        ("NodeFilesystemSpaceFillingUp", "node/n1"),
        ("TooManyOpenFiles", "search"),
    ],
)
def test_an_unrelated_alert_gets_its_own_incident_and_is_news(seed, name, service):
    world = outage(seed, edge_kpis=seed % 2 == 1)
    world.alert(service, 1625, "other", name=name)
    world.alert("checkout", 1700, "related", name="CheckoutErrors")
    leads, _ = play(world)
    real, other, related = (lead for lead in leads if lead["revision"] == 1)
    assert (other["news"], related["news"]) == (True, False)
    assert other["incident_id"] != real["incident_id"] == related["incident_id"]
    for lead in (lead for lead in leads if lead["incident_id"] == other["incident_id"]):
        if name == "TooManyOpenFiles":  # the graph shows that payment is another story
            assert lead["status"] == "no_anomaly"
            assert "payment" not in {candidate["service"] for candidate in lead["candidates"]}
        else:  # only its name does
            assert "may be another story" in lead["prompt"]
    assert related["symptoms"] == ["checkout", "frontend"]


@seeds
def test_an_outage_does_not_join_the_certificate_alert_before_it(seed):
    world = outage(seed)
    world.alert("frontend", 1610, "other", name="CertificateExpiresSoon")
    other, real, *_ = play(world)[0]
    assert (first(real), real["news"]) == ("payment", True)
    assert other["incident_id"] != real["incident_id"]
    assert "a matter of upkeep (certificate)" in other["warnings"][0]


@pytest.mark.parametrize("name", ["QuotaCheckTimeouts", "DiskCacheMisses", "LicenseServerSlow"])
def test_no_word_in_an_alerts_name_changes_its_ranking(name):
    def candidates(name):
        *events, alert = outage(0, 1620.0).events()
        return leads_of([*events, replace(alert, name=name)])[0]["candidates"]

    assert candidates(name) == candidates("HighErrorRate")
    assert candidates(name)[0]["service"] == "payment"


def test_a_ranking_does_not_depend_on_how_many_incidents_are_open():
    *events, alert = outage(0, 1620.0, edge_kpis=True).events()
    others = [Alert(START + 1400, f"o{n}", f"Other{n}", f"app{n}") for n in range(12)]
    alert, engine = replace(alert, ts=alert.ts + 2.5), Engine()
    crowded = leads_of(sorted([*events, *others, alert], key=lambda e: e.ts), engine)[-1]
    assert engine.counts().open_incidents > 8
    assert crowded["candidates"] == leads_of([*events, alert])[-1]["candidates"]


@pytest.mark.parametrize(
    ("name", "topic"),
    [
        ("KubePersistentVolumeFillingUp", "disk"),
        ("SSLCertExpiringSoon", "certificate"),
        ("velero-backup-failed", "backup"),
        ("HighRequestVolume", None),
        ("NodeDiskPressure", None),
        ("KubeNamespaceErrors", None),
        ("ServiceDegraded", None),
    ],
)
def test_upkeep_is_told_by_whole_words(name, topic):
    assert topic_of(Alert(0.0, "a", name)) == topic


@seeds
@pytest.mark.parametrize("fault", ["steady", "pulsing", "crashing"])
@pytest.mark.parametrize("ids", ["alertmanager", "same", "distinct"])
def test_a_flapping_alert_stays_one_incident(seed, fault, ids):
    world = World(CALLS, seed, duration_s=1500 + 15 * 240, step_s=30.0)
    if fault == "steady":
        world.inject("errors", "payment", 0.4, 1500)
    for n in range(15):
        at = 1500 + 240 * n
        if fault != "steady":
            effect = ("errors", "payment", 0.4) if fault == "pulsing" else ("down", "payment", 1.0)
            world.inject(*effect, at, at + 150)
        for status, ts in (("firing", at + 120), ("resolved", at + 210)):
            if ids == "alertmanager":
                fire(world, ts, at + 120, status)
            else:
                world.alert("frontend", ts, "flap" if ids == "same" else f"f{n}", status=status)
    leads, [view] = play(world)
    assert {first(lead) for lead in leads} == {"payment"}
    assert sum(lead["news"] for lead in leads) == 1
    assert (view["alert_count"], view["status"], view["close_reason"]) == (15, "closed", "resolved")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("period_s", [360, 480])
def test_a_slow_flap_stays_one_incident_once_its_pulses_are_in_the_baseline(seed, period_s):
    world = World(CALLS, seed, duration_s=1500 + 8 * period_s)
    for at in range(1500, 1500 + 8 * period_s, period_s):
        world.inject("errors", "payment", 0.4, at, at + period_s / 2)
        fire(world, at + 60, at + 60), fire(world, at + 45 + period_s / 2, at + 60, "resolved")
    leads, views = play(world)
    assert ({first(lead) for lead in leads}, len(views)) == ({"payment"}, 1)


@seeds
@pytest.mark.parametrize(("until", "incidents"), [(1e9, 1), (1740, 2)])
def test_after_a_long_pause_it_is_one_incident_only_if_the_fault_lasted(seed, until, incidents):
    world = World(CALLS, seed, duration_s=2400)
    world.inject("errors", "payment", 0.4, 1500, until)
    if incidents == 2:
        world.inject("errors", "payment", 0.4, 2250)
    fire(world, 1620, 1620), fire(world, 1740, 1620, "resolved"), fire(world, 2370, 2370)
    assert incidents_in(play(world)[0]) == incidents


@seeds
def test_the_same_alert_for_another_fault_is_news(seed):
    world = World(CALLS, seed, duration_s=2100)
    world.inject("errors", "payment", 0.4, 1400, 1600)
    world.inject("delay", "catalog-db", 0.5, 1800)
    fire(world, 1520, 1520), fire(world, 1680, 1520, "resolved"), fire(world, 1920, 1920)
    leads = [lead for lead in play(world)[0] if lead["news"]]
    assert ([first(lead) for lead in leads], incidents_in(leads)) == (["payment", "catalog-db"], 2)


@seeds
@pytest.mark.parametrize("heard_again", [True, False])
def test_an_alert_whose_start_was_reset_has_one_lead_and_closes(seed, heard_again):
    world = World(CALLS, seed, duration_s=2100)
    world.inject("errors", "payment", 0.4, 1500)
    fire(world, 1620, 1620)
    if heard_again:
        fire(world, 1800, 1800), fire(world, 1860, 1620), fire(world, 1900, 1800)
    fire(world, 2000, 1800, "resolved")
    leads, [view] = play(world)
    assert [lead["revision"] for lead in leads].count(1) == 1
    assert (view["closed"], view["close_reason"], view["alert_count"]) == (
        START + 2000,
        "resolved",
        1,
    )


@pytest.mark.parametrize("pause_s", [900, 3000])
@pytest.mark.parametrize("lasted", [True, False])
def test_a_new_start_after_a_lost_resolution_is_a_new_incident(pause_s, lasted):
    again = 1620 + pause_s
    world = World(CALLS, duration_s=again + 120, step_s=30.0)
    world.inject("errors", "payment", 0.4, 1500, again - 120 if lasted else 1740)
    world.inject("errors", "payment", 0.4, again - 120)
    fire(world, 1620, 1620), fire(world, again, again), fire(world, again + 60, again, "resolved")
    leads, views = play(world)
    assert sum(lead["news"] for lead in leads) == len(views) == (1 if lasted else 2)
    assert {view["status"] for view in views} == {"closed"}


@seeds
@pytest.mark.parametrize("every_s", [300, 4 * 3600])
def test_an_incident_stays_open_while_its_alert_repeats_then_says_why_it_closed(seed, every_s):
    last = 1620 + max(3 * every_s, 3600)
    world = outage(seed, last + max(3 * every_s, 2000), step_s=30.0 if every_s < 1000 else 300.0)
    for at in range(1620 + every_s, last + 1, every_s):
        world.alert("frontend", at, "real", name="HighErrorRate")
    engine, states = Engine(), []
    for event in world.events():
        leads_of([event], engine)
        # The first long wait tells how slowly it repeats.
        if START + 1620 + every_s < event.ts <= START + last + 1800:
            states.append(engine.counts().open_incidents)
    assert set(states) == {1}
    [view] = engine.take_views()[0]
    assert (view["status"], view["close_reason"], view["alert_count"]) == ("closed", "silent", 1)


@seeds
def test_an_incident_keeps_its_title_and_its_highest_severity(seed):
    world = outage(seed)
    world.alert("checkout", 1680, "b", name="CheckoutErrors", severity="critical")
    world.alert("payment", 1740, "c", name="PaymentErrors", severity="info")
    [view] = play(world)[1]
    assert (view["title"], view["severity"]) == ("HighErrorRate on frontend", "critical")
    assert view["close_reason"] is None


@seeds
@pytest.mark.parametrize("cause", ["payment", "catalog", "cart-cache"])
@pytest.mark.parametrize("edge_kpis", [False, True])
def test_a_crashed_service_that_comes_back_stays_first(seed, cause, edge_kpis):
    world = World(CALLS, seed, duration_s=2300, edge_kpis=edge_kpis)
    world.inject("down", cause, 1.0, 1500, 1680)
    world.alert("frontend", 1620, "a")
    world.alert("frontend", 1740, "late", name="ErrorBudgetBurn")
    leads, _ = play(world)
    assert {first(lead) for lead in leads} == {cause}
    assert [lead["news"] for lead in leads].count(True) == 1


@seeds
@pytest.mark.parametrize("received", [-7200, 1700])
def test_an_alert_from_before_the_samples_gets_a_warning_and_not_todays_answer(seed, received):
    world = outage(seed)
    old = Alert(START + received, "old", "HighErrorRate", "frontend", starts_at=START - 7200)
    events = world.events()
    at = next(n for n, event in enumerate(events) if event.ts > START + 1700)
    leads = leads_of([*events[:at], old, *events[at:]])
    [lead] = [lead for lead in leads if lead["alert_id"] == "old"]
    assert (lead["status"], lead["news"]) == ("no_data", True)
    assert "before the oldest samples" in lead["warnings"][0]
    assert not any(candidate["evidence"] for candidate in lead["candidates"])


@seeds
@pytest.mark.parametrize("arrived", [0, 300, 700])
@pytest.mark.parametrize("status", ["ranked", "no_anomaly"])
def test_an_alert_during_a_backfill_says_so_and_is_revised(seed, arrived, status):
    world = World(CALLS, seed, duration_s=1620)
    if status == "ranked":
        world.inject("errors", "cart-cache", 0.5, 560, 700)  # misleads a lead from half the data
        world.inject("errors", "payment", 0.4, 1500)
    events = world.events()
    at = sum(event.ts < START + arrived for event in events)
    behind = SourceStatus(START + 1625, "prometheus", "up", warnings=("still backfilling",))
    alert = Alert(START + 1625, "a", "A", "frontend")
    caught_up = replace(behind, warnings=None)
    early, revised = leads_of([behind, *events[:at], alert, *events[at:], caught_up])
    assert "source prometheus: still backfilling" in early["warnings"]
    assert (revised["revision"], revised["status"]) == (2, status)
    assert not any("samples" in warning for warning in revised["warnings"])
    assert status == "no_anomaly" or first(revised) == "payment"


@seeds
@pytest.mark.parametrize("waited_s", [1800, 3600])
@pytest.mark.parametrize("starts", ["when it fires", "when it began to wait"])
def test_an_alert_whose_rule_waited_still_sees_its_onset_and_change(seed, waited_s, starts):
    world = World(CALLS, seed, duration_s=3000 + waited_s, step_s=60.0 if seed else 15.0)
    world.deploy("payment", 2950)
    world.inject("errors", "payment", 0.4, 3000)
    began = world.duration_s if starts == "when it fires" else 3000
    world.alert("frontend", world.duration_s, starts_at=START + began)
    [lead] = leads_of(world.events())
    assert (first(lead), len(lead["candidates"][0]["changes"])) == ("payment", 1)
    assert lead["onset"] == pytest.approx(START + 3000, abs=60)


def crashing(at, **fields):
    return [
        Condition(START + at, "payment", "CrashLoopBackOff", f"payment-{n}", "n1", **fields)
        for n in range(2)
    ]


@pytest.mark.parametrize("with_samples", [True, False])
def test_a_fresh_condition_revises_a_lead_and_its_end_does_not(with_samples):
    events = World(CALLS, duration_s=2100).events()
    events = [event for event in events if with_samples or not isinstance(event, Sample)]
    events.append(Alert(START + 1500, "a", "A", "frontend"))
    for at in range(1545, 1700, 30):
        events += crashing(at, since=START + 1490)
    events += [*crashing(1710, status="cleared"), *crashing(1800, status="cleared")]
    early, *revised = leads_of(sorted(events, key=lambda event: event.ts))
    assert early["status"] != "ranked"
    assert (revised[0]["ts"], revised[0]["news"]) == (START + 1545, True)
    for lead in revised:
        assert first(lead) == "payment"
        assert lead["candidates"][0]["conditions"][0]["reason"] == "CrashLoopBackOff"


def test_a_condition_adds_to_a_lead_that_was_right_already():
    events = [*outage(0).events(), *crashing(1660, since=START + 1510)]
    *_, last = leads_of(sorted(events, key=lambda event: event.ts))
    assert (last["revision"] > 1, last["news"], first(last)) == (True, False, "payment")
    assert "CrashLoopBackOff" in last["prompt"]


def test_a_node_and_what_runs_on_it_are_one_incident():
    events = [e for e in World(CALLS).events() if not isinstance(e, Sample)]
    events.append(Condition(START + 1500, "node/n1", "NodeNotReady", since=START + 1450))
    for service in ("cart", "search", "email"):
        pod = f"{service}-0"
        events.append(Condition(START + 1500, service, "NotReady", pod, "n1", START + 1460))
    for n, service in enumerate(["node/n1", "cart", "email"]):
        events.append(Alert(START + 1510 + 20 * n, service, f"Down{n}", service))
    leads = [lead for lead in leads_of(events) if lead["revision"] == 1]
    assert leads[0]["symptom"] == "node/n1"
    assert ({first(lead) for lead in leads}, incidents_in(leads)) == ({"node/n1"}, 1)


def test_one_event_does_bounded_work_and_every_open_incident_gets_its_turn():
    count = 2 * reviews.MAX_RANKINGS
    world = World({f"web{n}": [f"db{n}"] for n in range(count)}, step_s=30.0, duration_s=1020)
    for n in range(count):
        world.inject("errors", f"db{n}", 0.4, 750)
        world.alert(f"web{n}", 870 + n / 10, f"a{n}", name=f"Errors{n}", starts_at=START + 870)
    engine, reviewed = Engine(), set()
    for event in world.events():
        before = engine.counts().rankings
        engine.apply(event)
        views = engine.take_views()[0]
        assert engine.counts().rankings - before <= reviews.MAX_MEASUREMENTS
        assert len(views) <= reviews.MAX_RANKINGS
        if not isinstance(event, Alert):
            reviewed.update(view["id"] for view in views)
    assert len(reviewed) == engine.counts().open_incidents > reviews.MAX_RANKINGS
    assert engine.counts().rankings <= 20  # alerts and reviews shared their measurements


def test_a_storm_that_shares_a_measurement_is_right_and_survives_a_checkpoint():
    world = World({f"web{n}": [f"db{n}"] for n in range(20)}, step_s=30.0, duration_s=870)
    for n in range(20):
        world.inject("errors", f"db{n}", 0.4, 750)
        world.alert(f"web{n}", 871 + n / 10, f"a{n}", name=f"Errors{n}")
    events, engine = world.events(), Engine()
    leads = leads_of(events[:-5], engine)
    leads += leads_of(events[-5:], checkpoint.load(checkpoint.dump(engine)))
    assert leads == leads_of(events)
    assert [first(lead) for lead in leads[10:]] == [f"db{n}" for n in range(10, 20)]


def test_a_lead_carries_what_its_alert_said_within_bounds():
    said = {"severity": "page", "labels": {"team": "shop"}, "summary": "Checkout fails"}
    links = {"runbook": "https://wiki.example/checkout"}
    huge = {"labels": {f"l{n}": "x" * n for n in range(2000)}, "summary": "y" * 10**5}
    plain, large = leads_of(
        [
            Alert(1.0, "a", "A", "web", links=links, **said),
            Alert(1.0, "b", "B", "db", links=links | {"source": "z" * 10**5}, **huge),
        ]
    )
    assert plain["alert"] == said | {"links": links}
    assert large["alert"]["links"] == links
    assert len(orjson.dumps(large["alert"])) < 5000


@pytest.mark.parametrize("candidates", [1, 5, 50])
def test_the_listed_and_the_unexplained_add_up_to_one(candidates):
    events = outage(0).events()
    lead = leads_of(events, candidates=candidates)[0]
    listed = sum(candidate["probability"] for candidate in lead["candidates"])
    assert lead["unexplained"] >= 0.0
    assert 0.999 <= listed + lead["unexplained"] <= 1.0
    paper = leads_of(events, profile="paper")[0]
    assert "unexplained" not in paper
    assert "probability" not in paper["candidates"][0]


def test_series_that_were_refused_are_a_warning():
    flood = [Sample(0.0, "cart", {f"req_{n}_{k}": 1.0 for k in range(200)}) for n in range(30)]
    [lead] = leads_of([*flood, Alert(10.0, "a", "A", "web")])
    assert any(w.startswith("cart is over its limit of series") for w in lead["warnings"])


@pytest.mark.parametrize("suite", ["incidents/boutique-day", "more-incidents/trainticket-day"])
@pytest.mark.extended
def test_real_faults_ten_minutes_apart_stay_apart(shared, suite):
    for path in sorted((shared / suite).glob("*.gz")):
        leads = [lead for lead in leads_of(recording.read(path)) if lead["revision"] == 1]
        assert set(Counter(lead["incident_id"] for lead in leads).values()) == {1}


@pytest.mark.parametrize(
    ("name", "service", "topic"),
    [
        ("BillingErrors", "gateway", None),
        ("StorageApiErrors", "storage-api", None),
        ("QuotaServiceFailing", "prod/quota-service", None),
        ("SnapshotLatencyHigh", "gateway", None),
        ("StorageApiDiskFull", "storage-api", "disk"),
        ("CertManagerCertNotReady", "cert-manager", "certificate"),
        ("DiskFull", "node/disk-1", "disk"),
    ],
)
def test_a_service_named_like_a_matter_of_upkeep_is_none(name, service, topic):
    assert topic_of(Alert(0.0, "a", name, service)) == topic


def in_quick_succession(seed, *faults):
    """Each lasts 75 s and the next comes 75 s later. The same alert fires and resolves for each."""
    world = World(CALLS, seed, duration_s=2100)
    for n, (effect, cause, size) in enumerate(faults):
        at = 1500 + 150 * n
        world.inject(effect, cause, size, at, at + 75)
        fire(world, at + 60, at + 60), fire(world, at + 105, at + 60, "resolved")
    return [first(lead) for lead in play(world)[0] if lead["news"]]


@seeds
@pytest.mark.parametrize(
    "faults",
    [
        [("errors", "payment", 0.8), ("errors", "frontend", 0.3)],  # a victim, then the cause
        [("errors", "payment", 0.8), ("delay", "payment", 2.0)],
        [("errors", "payment", 0.8), ("delay", "catalog-db", 1.0), ("errors", "payment", 0.8)],
    ],
)
def test_each_fault_in_quick_succession_is_news_with_its_own_cause(seed, faults):
    assert in_quick_succession(seed, *faults) == [cause for _, cause, _ in faults]


@seeds
def test_a_probe_that_fails_beside_a_service_joins_its_incident(seed):
    world = outage(seed)
    world.alert("shop.example.com", 1625, "probe", name="ProbeFailed")
    leads = play(world)[0]
    assert (len(leads), incidents_in(leads)) == (2, 1)


def test_a_storm_gets_the_same_leads_whether_or_not_its_rankings_are_remembered():
    world = outage(0, duration_s=1620)
    for n in range(60):
        world.alert(world.services[n % 6], 1621, f"a{n}", name=f"Slow{n // 30}")
    events, engine, forgetful = world.events(), Engine(), []
    for event in events:
        forgetful += leads_of([event], engine)
        engine.live.analyses.release()
    assert forgetful == leads_of(events)


def test_an_alerting_service_without_data_is_never_told_that_nothing_moved():
    def prompt(service):
        world = World(CALLS, noise=0.0, duration_s=900)
        world.alert(service, 900)
        return play(world)[0][0]["prompt"]

    assert "The alerting service is not measured" not in prompt("frontend")
    assert "The alerting service is not measured" in prompt("ghost")
    assert "Nothing moved" not in prompt("ghost")
