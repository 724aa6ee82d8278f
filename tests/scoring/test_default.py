"""The default ranker, through the engine, on simulated systems."""

import random
from itertools import pairwise

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from blamerank.consumer.events import Alert, Change, Edge, Log, Sample, Verdict
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.simulation.shop import CALLS, bad_deploy
from blamerank.consumer.simulation.world import START, World, layered
from tests.helpers import first, lead_bytes, leads_of, scores, write_recording
from tests.scenarios import NOISES, ONSET, SCENARIOS, SHAPES, Stage

# Without a graph, a victim can look just like its cause.
AT_LEAST = {"no_topology": 0.65}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_the_cause_comes_first_across_shapes_and_noise(scenario):
    hits = []
    for shape in SHAPES:
        for level, noise in enumerate(NOISES):
            for seed in (2 * level, 2 * level + 1):
                events, cause = scenario(shape, noise, seed)
                hits.append(first(leads_of(events)[0]) == cause)
    assert np.mean(hits) >= AT_LEAST.get(scenario.__name__, 0.88)


PLATFORM = {
    "gateway": ["orders", "accounts", "reports", "notifier"],
    "orders": ["auth", "orders-db", "pricing", "notifier"],
    "accounts": ["keys", "accounts-db", "notifier"],
    "reports": ["sessions", "warehouse", "notifier"],
}
REGRESSION_SET = [
    ("auth", "errors", None),
    ("keys", "delay", None),
    ("sessions", "down", None),
    ("orders-db", "delay", None),
    ("accounts-db", "errors", None),
    ("warehouse", "down", None),
    ("pricing", "wrong_data", "deploy"),
    ("orders", "errors", "deploy"),
    ("accounts", "delay", "config"),
]


def test_the_regression_set_is_not_fooled_by_a_central_failing_distractor():
    """A sentinel of three auth, three datastore and three deploy faults; no measure of accuracy."""
    hits = []
    for seed, (cause, effect, change) in enumerate(REGRESSION_SET):
        shares = {(caller, "notifier"): 0.1 for caller in PLATFORM}
        world = World(PLATFORM, seed, edge_kpis=bool(seed % 2), shares=shares)
        world.inject("errors", "notifier", 0.55, 0.0)
        world.inject(effect, cause, 1.0 if effect == "down" else 0.35, ONSET)
        world.alert("gateway", ONSET + 120)
        changes = [Change(START + ONSET - 40, "c", change, (cause,))] if change else []
        events = sorted([*world.events(), *changes], key=lambda event: event.ts)
        hits.append(first(leads_of(events)[0]) == cause)
    assert np.mean(hits) >= 0.98


def noise_events(kind, seed):
    rng, calls = np.random.default_rng(seed), layered(50, 4, seed)
    events = [Edge(0.0, caller, callee) for caller in calls for callee in calls[caller]]
    usual = {
        "call_rate": 40,
        "error_ratio": 0.005,
        "latency_p50": 0.03,
        "latency_p95": 0.2,
        "cpu": 0.2,
        "memory": 2e8,
    }
    draws = rng.normal(size=(120, 50, 6))
    table = np.array(list(usual.values())) * (
        np.exp(0.6 * draws) if kind == "log-normal" else 1 + 0.15 * draws
    )
    if kind == "rare errors":
        table[..., 1] = (rng.random((120, 50)) < 0.03) * rng.uniform(0.005, 0.1, (120, 50))
    if kind == "spikes":  # of latency and CPU
        table[..., 2:5] *= 1 + (rng.random((120, 50, 3)) < 0.05) * rng.lognormal(
            1.5, 1, (120, 50, 3)
        )
    if kind == "memory drift":  # up to 40% in half an hour
        growth = np.outer(np.arange(120) / 120, rng.uniform(0, 0.4, 50))
        table[..., 5] = 2e8 * (1 + growth + 0.005 * draws[..., 5])
    for step, rows in enumerate(table.tolist()):
        events += [
            Sample(15.0 * step, n, dict(zip(usual, r, strict=True)))
            for n, r in zip(calls, rows, strict=True)
        ]
    return [*events, Alert(1800.0, "a", "A", "s0")]


@pytest.mark.parametrize(
    "kind", ["gaussian", "log-normal", "rare errors", "spikes", "memory drift"]
)
def test_stationary_noise_is_no_anomaly(kind):
    leads = [leads_of(noise_events(kind, seed))[0] for seed in range(20)]
    quiet = [lead for lead in leads if lead["status"] == "no_anomaly"]
    assert len(quiet) >= 0.95 * len(leads)
    assert all(c["confidence"] == "low" for lead in quiet for c in lead["candidates"])


def case(seed):
    return SCENARIOS[seed]("deep" if seed % 2 else "shop", 0.15, seed)[0]


@pytest.mark.parametrize("seed", range(8))
def test_renaming_services_or_shifting_time_changes_no_score(seed):
    def renamed(name):
        return f"{hash((seed, *name.encode())) % 997}-{name}"

    def moved(event):
        names = {
            k: renamed(getattr(event, k))
            for k in ("service", "caller", "callee")
            if hasattr(event, k)
        }
        if isinstance(event, Change):
            names["services"] = tuple(map(renamed, event.services))
        return replace(event, ts=event.ts + 86_400 * 400 + 1234, **names)

    expected = scores(leads_of(case(seed), candidates=50)[0])
    found = scores(leads_of(map(moved, case(seed)), candidates=50)[0])
    assert found == {renamed(name): score for name, score in expected.items()}


@pytest.mark.parametrize("profile", ["default", "paper"])
def test_reordering_edges_and_same_time_samples_changes_no_byte(profile):
    for seed in range(4):
        events, rng = case(seed), random.Random(seed)
        shuffled = sorted(events, key=lambda e: (e.ts, isinstance(e, Alert), rng.random()))
        assert shuffled != events
        assert lead_bytes(shuffled, profile=profile) == lead_bytes(events, profile=profile)


@pytest.mark.parametrize("seed", range(6))
def test_a_change_or_a_verdict_never_lowers_its_service(seed):
    events, rng = case(seed), random.Random(seed)
    before = scores(leads_of(events, candidates=50)[0])
    for name in rng.sample(sorted(before), 3):
        change = Change(START + rng.uniform(ONSET - 300, ONSET + 50), "extra", "deploy", (name,))
        for extra in (change, Verdict(START, name, "old")):
            assert scores(leads_of([extra, *events], candidates=50)[0])[name] >= before[name]


def test_history_breaks_a_tie_but_cannot_overturn_evidence():
    verdicts = [Verdict(START, "search", f"old{n}") for n in range(50)]
    assert first(leads_of([*verdicts, *bad_deploy().events()])[0]) == "payment"
    twins = [Sample(15.0 * t, n, {"cpu": 0.1 if t < 50 else 0.9}) for t in range(60) for n in "ab"]
    alert = Alert(900.0, "x", "X")
    assert first(leads_of([*twins, alert])[0]) == "a"
    assert first(leads_of([Verdict(0.0, "b", "old"), *twins, alert])[0]) == "b"


def test_a_lead_is_grounded_in_values_real_edges_and_its_change():
    top, *_ = candidates = leads_of(bad_deploy().events())[0]["candidates"]
    assert (top["service"], top["confidence"]) == ("payment", "high")
    assert top["path"] == ["payment", "checkout", "frontend"]
    assert [hop["supported"] for hop in top["hops"]] == [True, True]
    errors = top["evidence"][0]
    assert (errors["kpi"], errors["unit"], errors["onset"]) == (
        "error_ratio",
        "ratio",
        START + 1320,
    )
    assert (errors["before"], errors["after"]) == pytest.approx((0.001, 0.35), abs=0.03)
    assert top["changes"][0]["revision"] == "9f2c1ab"
    for candidate in candidates:
        assert all(callee in CALLS[caller] for callee, caller in pairwise(candidate["path"]))
    harmless = next(c for c in candidates if c["service"] == "search")
    assert [hop["supported"] for hop in harmless["hops"]] == [False]


def test_a_fault_that_every_service_suffers_makes_none_of_them_high():
    """As when DNS is slow."""
    for seed in range(6):
        world = World(CALLS, seed, edge_kpis=bool(seed % 2))
        for name in CALLS:
            world.inject("network" if seed % 2 else "delay", name, 0.3, ONSET)
        world.alert("frontend", ONSET + 120)
        assert "high" not in {c["confidence"] for c in leads_of(world.events())[0]["candidates"]}


def test_a_service_that_cannot_reach_a_third_party_blames_that_host():
    def top(message):
        world = World(CALLS, duration_s=900)
        world.inject("errors", "email", 0.4, 750)
        world.alert("frontend", 900)
        lines = [Log(START + t, "email", message, "error", count=9) for t in range(750, 900, 15)]
        older = [Log(START + t, "cart", "slow query", "warn") for t in range(0, 900, 60)]
        found = leads_of(sorted([*lines, *older, *world.events()], key=lambda event: event.ts))[0]
        return first(found), found["candidates"][0]["confidence"]

    assert top("dial tcp mail.example.com:587: i/o timeout") == ("mail.example.com", "high")
    assert top("template not found") == ("email", "high")


def test_each_of_many_separate_apps_keeps_its_own_cause():
    world = World({f"a{n}": [f"b{n}"] for n in range(30)}, duration_s=900)
    for n in range(30):
        world.inject("errors", f"b{n}", 0.4, 750)
    world.alert("a7", 900)
    assert first(leads_of(world.events())[0]) == "b7"


def test_a_service_outside_the_graph_can_be_the_answer():
    stage = Stage("shop", 0.1, 0)
    events, _ = stage.done()
    extra = [
        Sample(START + t, "cron", {"cpu": 0.1 if t < ONSET else 2.0}) for t in range(0, 1710, 15)
    ]
    top = leads_of(sorted([*extra, *events], key=lambda event: event.ts))[0]["candidates"][0]
    assert (top["service"], top["path"]) == ("cron", [])


@pytest.mark.parametrize(("step_s", "fault_s"), [(1, 300), (5, 60), (60, 180), (300, 900)])
def test_any_step_works_with_gaps_duplicates_and_late_samples(step_s, fault_s):
    duration_s, rng = max(60 * step_s, 900), random.Random(step_s)
    world = World(CALLS, 1, step_s=step_s, duration_s=duration_s)
    world.inject("delay", "cart-cache", 0.3, duration_s - fault_s)
    events = [e for e in world.events() if isinstance(e, Edge) or rng.random() > 0.1]
    events = sorted(events + events[::7], key=lambda e: e.ts + rng.choice([0, 0, 0, 2.5 * step_s]))
    lead = leads_of([*events, Alert(START + duration_s, "a", "A", "frontend")])[0]
    assert first(lead) == "cart-cache"
    assert lead["onset"] == pytest.approx(START + duration_s - fault_s, abs=2 * step_s)


def test_every_kernel_agrees_with_its_own_source_run_as_plain_python(cli, tmp_path):
    """test_detect.py checks each part of the detection kernel as plain Python."""
    cases = [scenario("shop", 0.15, seed)[0] for seed, scenario in enumerate(SCENARIOS)][::2]
    paths = [write_recording(tmp_path / f"{n}.jsonl", events) for n, events in enumerate(cases)]
    plain = cli("replay", *paths, "--json", env={"NUMBA_DISABLE_JIT": "1"})
    compiled = [lead for events in cases for lead in leads_of(events)]
    for line, lead in zip(plain.stdout.splitlines(), compiled, strict=True):
        assert scores(orjson.loads(line)) == pytest.approx(scores(lead), abs=2e-6)
        assert orjson.loads(line)["prompt"] == lead["prompt"]


KPIS = [
    "call_rate",
    "error_ratio",
    "latency_p50",
    "cpu",
    "memory",
    "restarts",
    "queue_lag",
    "other",
]
numbers = st.floats() | st.sampled_from([0.0, 1.0, 1e308, -1e308, 5e-324])


@given(
    st.lists(
        st.tuples(
            st.sampled_from("abc"),
            st.sampled_from("abc."),
            st.sampled_from(KPIS),
            numbers,
            numbers,
            st.integers(0, 30),
        ),
        max_size=10,
    ),
    st.sampled_from(["default", "paper"]),
)
def test_any_numbers_give_a_finite_ordered_lead(series, profile):
    events = []
    for t in range(30):
        for service, caller, kpi, before, after, split in series:
            kpis = {kpi: before if t < split else after}
            events.append(
                Sample(15.0 * t, service, kpis)
                if caller == "."
                else Edge(15.0 * t, caller, service, kpis=kpis)
            )
    lead = leads_of(
        [*events, Change(300.0, "c", "deploy", ("b",)), Alert(450.0, "x", "X", "a")],
        profile=profile,
    )[0]
    written = dump_lead(lead["candidates"]).replace(b'"namespace":null', b"")
    assert b"null" not in written  # as NaN and infinity would be
    assert (
        sum(c.get("probability", 0) for c in lead["candidates"]) + lead.get("unexplained", 0)
        <= 1 + 1e-9
    )
    order = [(-c["score"], c["service"]) for c in lead["candidates"]]
    assert order == sorted(order)
    assert all(0 <= c["score"] <= 1 for c in lead["candidates"])
