"""Pods, nodes, conditions and logs, from events to leads."""

import random

import pytest
from msgspec.structs import replace
from pytest import approx

from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.limits import Refusal
from blamerank.consumer.engine.state import conditions, instances
from blamerank.consumer.engine.state.conditions import state_of
from blamerank.consumer.engine.state.pod_table import SLOTS
from blamerank.consumer.engine.state.system import RankRequest
from blamerank.consumer.engine.state.windows import SeriesKey
from blamerank.consumer.events import Alert, Change, Condition, Edge, Log, Sample
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.simulation.outages import OUTAGES
from blamerank.consumer.simulation.shop import bad_deploy, leaking_deploy
from blamerank.scoring import cluster_input as states
from tests.helpers import first, leads_of

T = 1_700_000_000.0
GRAPH = [Edge(T, "web", "cart"), Edge(T, "web", "pay"), Edge(T, "cart", "cart-db", "reads_from")]


def of_pod(name, at, node=None, service="cart", **kpis):
    return Sample(T + at, service, kpis, instance=name, node=node)


def fed(events):
    engine = Engine()
    assert not [out for event in events for out in engine.apply(event) if type(out) is Refusal]
    return engine


def rolled_up(events, kpi):
    """The service's series, as a ranker gets it."""
    now = max(event.ts for event in events)
    snapshot = fed(events).system.snapshot(RankRequest(now, now, (), -1))
    i, series = snapshot.layout.keys.index(SeriesKey("cart", "", kpi)), snapshot.inputs.series
    return series.values[series.starts[i] : series.starts[i + 1]].tolist()


def lead_at(at, *events, symptom="web"):
    ordered = sorted([*GRAPH, *events], key=lambda event: event.ts)
    return leads_of([*ordered, Alert(T + at, "a", "A", symptom)])[0]


class TestRollingUp:
    STEP = (
        of_pod("a", 0, call_rate=30, error_ratio=0.0, latency_p95=0.1, memory=100, cpu=0.5),
        of_pod("b", 0, call_rate=10, error_ratio=0.4, latency_p95=0.5, memory=300, cpu=0.25),
    )

    @pytest.mark.parametrize(
        ("kpi", "expected"),
        {
            "call_rate": 40,
            "error_ratio": 0.1,
            "latency_p95": 0.2,
            "memory": 300,
            "cpu": 0.5,
        }.items(),
    )
    def test_rates_add_ratios_weigh_by_calls_and_resources_are_the_busiest(self, kpi, expected):
        assert rolled_up(self.STEP, kpi) == approx([expected])

    def test_without_calls_ratios_are_averaged(self):
        events = [of_pod("a", 0, error_ratio=0.0), of_pod("b", 0, error_ratio=0.4)]
        assert rolled_up(events, "error_ratio") == approx([0.2])

    def test_late_repeated_and_reordered_samples_give_the_same_series(self):
        rng = random.Random(0)
        events = [
            of_pod(name, 15 * step, call_rate=rng.randint(1, 9), error_ratio=rng.random())
            for step in range(20)
            for name in "abc"
        ]
        untidy = sorted(2 * events, key=lambda event: event.ts + rng.uniform(0, 60))
        for kpi in ("call_rate", "error_ratio"):
            assert rolled_up(events[:6] + untidy, kpi) == rolled_up(events, kpi)

    def test_a_corrected_sample_replaces_the_first(self):
        events = [*self.STEP, of_pod("a", 15, call_rate=30), of_pod("b", 0, error_ratio=0.0)]
        assert rolled_up(events, "error_ratio") == [0.0]

    def test_pods_that_report_at_different_moments_still_add_up(self):
        events = [
            of_pod(n, 15 * s + 4 * i, call_rate=5) for s in range(9) for i, n in enumerate("abc")
        ]
        assert rolled_up(events, "call_rate")[-7:] == [15] * 7

    def test_a_step_that_is_still_arriving_is_no_drop_in_traffic(self):
        events = [of_pod(name, 15 * step, call_rate=5) for step in range(4) for name in "abc"]
        assert rolled_up(events[:-1], "call_rate") == [15] * 3

    def test_a_service_that_reports_a_kpi_itself_keeps_it(self):
        own = [Sample(T + 15 * step, "cart", {"cpu": 9.0}) for step in range(3)]
        pods = [of_pod("a", 15 * step, cpu=1.0, memory=5.0) for step in range(3)]
        for events in (own + pods, pods + own):
            events.sort(key=lambda event: event.ts)
            assert (rolled_up(events, "cpu"), rolled_up(events, "memory")) == ([9] * 3, [5] * 3)

    def test_old_restarts_hide_no_new_ones_and_a_replaced_pod_takes_none_away(self):
        counts = [(10, 0), (10, 2), (10, 5), (None, 5), (None, 0), (None, 1)]
        events = [
            of_pod(name, 15 * step, restarts=count)
            for step, pair in enumerate(counts)
            for name, count in zip("ab", pair, strict=True)
            if count is not None
        ]
        assert rolled_up(events, "restarts") == [10, 12, 15, 15, 15, 16]

    def test_a_new_pod_is_left_out_while_it_warms_up(self):
        old = [of_pod("a", 60 * step, cpu=1.0) for step in range(5)]
        new = [of_pod("b", 60 * step, cpu=3.0) for step in range(2, 5)]
        assert rolled_up(sorted(old + new, key=lambda e: e.ts), "cpu") == [1, 1, 1, 1, 3]


class TestLimits:
    def test_memory_stays_bounded_through_endless_churn(self):
        engine = fed(
            of_pod(f"p{(step + i) // 4}", 15 * step, "n", cpu=1.0)
            for step in range(1500)
            for i in (0, 4)
        )
        store = engine.system.cluster.instances
        assert len(store.table) == len(store.owners) <= 35  # those of the last half hour
        rounds = store.workloads["cart"].rounds
        assert len(rounds) == SLOTS and 3000 <= rounds[-1] - rounds[0] <= 4500

    def test_a_pod_over_the_limit_is_refused_with_the_reason(self, monkeypatch):
        monkeypatch.setattr(instances, "MAX_PODS", 2)
        [refusal] = fed([of_pod(name, 0, cpu=1.0) for name in "ab"]).apply(of_pod("c", 0, cpu=1.0))
        assert refusal.reason == "over the limit of 2 pods"

    def test_the_oldest_conditions_make_room(self, monkeypatch):
        monkeypatch.setattr(conditions, "MAX_CONDITIONS", 20)
        engine = fed(Condition(T + n, "cart", f"Reason{n}") for n in range(100))
        kept = [episode.reason for episode in engine.system.cluster.conditions.episodes]
        assert len(kept) <= 20 and "Reason99" in kept

    @pytest.mark.parametrize("value", [1e300, -1e300, 0.0, -5.0, 1e-300])
    def test_any_number_gives_a_lead(self, value):
        kpis = (
            "call_rate",
            "error_ratio",
            "latency_p95",
            "cpu",
            "memory",
            "restarts",
            "ready",
            "x",
        )
        events = [
            of_pod(
                name,
                15 * step,
                "n",
                **dict.fromkeys(kpis, value if step > 15 and name == "a" else 1),
            )
            for step in range(20)
            for name in "abc"
        ]
        assert b"NaN" not in dump_lead(lead_at(285, *events))


class TestConditions:
    @pytest.mark.parametrize(
        ("state", "reasons"),
        [
            (states.DOWN, "NoEndpoints"),
            (states.REMOVED, "ScaledToZero scaled_to_zero Evicted"),
            (states.BROKEN, "OOMKilled ErrImagePull ImagePullBackOff Init:ErrImagePull"),
            (states.BROKEN, "CreateContainerConfigError Unschedulable FailedMount OutOfcpu"),
            (states.CRASHING, "CrashLoopBackOff Error Init:CrashLoopBackOff"),
            (states.STARTING, "Pending ContainerCreating PodInitializing Init:0/1"),
            (states.UNREADY, "NotReady ReplicasUnavailable Terminating"),
            (states.OTHER, "CertificateExpired ProgressDeadlineExceeded"),
        ],
    )
    def test_reasons_are_read_by_their_words(self, state, reasons):
        assert {state_of(reason, of_node=False) for reason in reasons.split()} == {state}

    def test_some_words_mean_something_else_of_a_node(self):
        found = [state_of(r, True) for r in ("NotReady", "Unschedulable", "DiskPressure")]
        assert found == [states.DOWN, states.CORDONED, states.OTHER]

    def test_one_condition_needs_no_series(self):
        crash = Condition(T + 10, "pay", "CrashLoopBackOff", "pay-1", "n1", T, "token=s3cr3tvalue")
        lead = lead_at(60, crash)
        assert (lead["status"], first(lead)) == ("ranked", "pay")
        [found] = lead["candidates"][0]["conditions"]
        assert (found["reason"], found["since"], found["instances"]) == (crash.reason, T, ["pay-1"])
        assert b"s3cr3tvalue" not in dump_lead(lead)

    def test_it_lasts_until_cleared_or_for_five_minutes(self):
        down = Condition(T, "pay", "NoEndpoints", since=T)
        cleared = replace(down, ts=T + 30, status="cleared")
        assert lead_at(299, down)["status"] == "ranked"
        assert lead_at(301, down)["status"] != "ranked"
        assert lead_at(500, down, replace(down, ts=T + 250))["status"] == "ranked"
        assert lead_at(60, down, cleared)["status"] != "ranked"

    def test_a_late_repeat_does_not_revive_a_cleared_one(self):
        down = Condition(T, "pay", "NoEndpoints", since=T)
        events = [down, replace(down, ts=T + 30, status="cleared"), replace(down, ts=T + 15)]
        assert leads_of([*GRAPH, *events, Alert(T + 60, "a", "A", "web")])[0]["status"] != "ranked"

    def test_a_pod_that_has_crashed_on_and_off_for_hours_is_chronic(self):
        loop = [
            Condition(T + 600 * turn + 60 * ends, "pay", "Error", "pay-1", status=status)
            for turn in range(40)
            for ends, status in enumerate(("active", "cleared"))
        ]
        fresh = Condition(T + 23_400, "cart", "NotReady", "cart-1")
        assert first(lead_at(23_430, *loop[:-1], fresh)) == "cart"

    def test_one_bad_pod_is_named_with_its_node_and_none_if_all_suffer(self):
        def suspect(*unready):
            pods = [of_pod(n, 0, f"n-{n}", ready=float(n not in unready)) for n in "abc"]
            return lead_at(30, *pods)["candidates"][0]

        assert suspect("b")["instances"] == [{"name": "b", "node": "n-b", "evidence": []}]
        assert suspect("b")["conditions"][0]["replicas"] == 3
        assert suspect("a", "b", "c")["instances"] == []


class TestLogs:
    def lines(self, service, message, **fields):
        return [Log(T + second, service, message, **fields) for second in range(60)]

    @pytest.mark.parametrize(
        "message",
        [
            "error dial tcp: lookup cart on 10.0.0.10:53: no such host",
            "java.net.UnknownHostException: cart.shop.svc.cluster.local",
            "ConnectionError: HTTPConnectionPool(host='cart', port=80): Max retries exceeded",
            "Error: getaddrinfo ENOTFOUND cart-headless",
            "error upstream connect error to outbound|80||cart.shop.svc.cluster.local",
            "error Get http://cart-0.cart.shop.svc:8080/items: i/o timeout",
            "error could not fetch carts: dial tcp 10.1.2.3:7070: connection refused",
            '{"level":"error","msg":"call failed","error":"cart:7070: connection refused"}',
        ],
    )
    def test_a_line_counts_against_the_service_that_it_names(self, message):
        suspect = lead_at(60, *self.lines("web", message))["candidates"][0]
        assert (suspect["service"], suspect["logs"][0]["service"]) == ("cart", "web")

    @pytest.mark.parametrize(
        ("writer", "message"),
        [
            ("web", "error could not fetch carts: lookup carrt on 10.0.0.10:53: no such host"),
            ("cart", "error request from http://web:8080 has no session"),
        ],
    )
    def test_an_unknown_host_or_a_client_is_not_accused(self, writer, message):
        assert first(lead_at(60, *self.lines(writer, message))) == writer

    @pytest.mark.parametrize("host", ["pay.example.com", "pay-partner.com", "cart.io"])
    def test_an_outside_host_is_an_entity_of_its_own_whatever_its_name_resembles(self, host):
        lead = lead_at(60, *self.lines("web", f"error Get https://{host}/v1: i/o timeout"))
        top = lead["candidates"][0]
        assert (top["service"], top["entity_kind"], top["path"]) == (host, "host", [host, "web"])
        assert all(
            c["probability"] < 0.01 for c in lead["candidates"] if c["service"] in ("pay", "cart")
        )

    def test_a_misspelt_host_is_the_fault_of_the_callee_that_would_dial_it(self):
        relayed = self.lines("web", "error Unavailable: lookup cart-dbb: no such host")
        assert first(lead_at(60, *relayed)) == "cart"

    def test_a_wrapped_error_counts_against_the_service_that_says_it_plainly(self):
        plain = self.lines("pg", "FATAL: sorry, too many clients already")[::10]
        wrapped = "ERROR PSQLException: FATAL: sorry, too many clients already"
        lead = lead_at(60, *plain, *self.lines("pay", wrapped), *self.lines("cart", wrapped))
        assert first(lead) == "pg"

    def test_the_one_pod_that_writes_the_errors_is_named(self):
        pods = [of_pod(name, 0, ready=1.0) for name in "abc"]
        lead = lead_at(60, *pods, *self.lines("cart", "ERROR disk is full", instance="b"))
        assert [pod["name"] for pod in lead["candidates"][0]["instances"]] == ["b"]

    def test_errors_that_stopped_before_the_trouble_are_not_shown_as_its_own(self):
        def shown(at):
            burst = [Log(T + at + second, "payment", "ERROR disk is full") for second in range(30)]
            events = sorted([*burst, *bad_deploy().events()], key=lambda event: event.ts)
            return [log["count"] for log in leads_of(events)[0]["candidates"][0]["logs"]]

        assert (shown(1150), shown(1320)) == ([], [30])

    def test_a_source_may_spell_the_service_in_its_own_way(self):
        assert first(lead_at(60, *self.lines("CartService", "ERROR disk is full"))) == "cart"


class TestSuspects:
    LOST = (
        of_pod("cart-db-0", 0, "n1", "cart-db", ready=0.0),
        of_pod("pay-1", 0, "n2", "pay", ready=1.0),
        Condition(T, "node/n1", "NodeNotReady", since=T),
    )

    def test_a_node_is_joined_to_the_symptom_by_typed_hops(self):
        suspect = lead_at(30, *self.LOST)["candidates"][0]
        assert (suspect["kind"], suspect["path"]) == ("node", ["node/n1", "cart-db", "cart", "web"])
        assert [hop.get("kind") for hop in suspect["hops"]] == ["runs_on", "reads_from", None]

    def test_an_alert_on_a_node_has_it_as_its_symptom(self):
        lead = lead_at(30, *self.LOST, symptom="node/n1")
        assert (lead["symptom"], lead["candidates"][0]["path"]) == ("node/n1", ["node/n1"])
        assert lead["candidates"][1]["path"] == ["cart-db", "node/n1"]

    def test_a_job_that_has_just_started_is_named_as_the_noisy_neighbour(self):
        events = [
            of_pod(f"{name}-{node}", at, node, name, cpu=0.2, latency_p95=0.9 if slow else 0.1)
            for at in range(0, 601, 15)
            for name in ("cart", "pay")
            for node in ("n1", "n2")
            for slow in [node == "n1" and at >= 540]
        ]
        job = [of_pod("job-1", at, "n1", "job", cpu=4.0) for at in range(540, 601, 15)]
        suspect = lead_at(600, *events, *job)["candidates"][0]
        [hog] = suspect["instances"]
        assert (suspect["service"], hog["service"], hog["noisy_neighbour"]) == (
            "node/n1",
            "job",
            True,
        )
        assert hog["evidence"] == [
            {"kpi": "cpu", "before": 0.0, "after": 4.0, "unit": "cores", "onset": T + 540}
        ]

    def test_shared_configuration_is_no_suspect(self):
        *events, alert = bad_deploy().events()
        change = Change(alert.ts - 200, "c", "config", ("shared-settings",))
        lead = leads_of([*events, change, alert], candidates=50)[0]
        assert "shared-settings" not in [candidate["service"] for candidate in lead["candidates"]]

    def test_probabilities_never_sum_above_one_and_the_paper_profile_has_none(self):
        events = leaking_deploy().events()
        assert (
            0.9
            < sum(c["probability"] for c in leads_of(events, candidates=50)[0]["candidates"])
            <= 1
        )
        assert all(
            "probability" not in c for c in leads_of(events, profile="paper")[0]["candidates"]
        )


@pytest.mark.parametrize("outage", ["OOM loop", "noisy neighbour", "rolling update"])
def test_checkpoints_at_any_point_change_no_byte(outage):
    events = OUTAGES[outage](3).events
    cuts, engine, leads = random.Random(0).sample(range(len(events)), 6), Engine(), []
    for position, event in enumerate(events):
        if position in (*cuts, len(events) - 5):
            engine = checkpoint.load(checkpoint.dump(engine))
        leads += engine.apply(event)
    assert list(map(dump_lead, leads)) == list(map(dump_lead, leads_of(events)))
