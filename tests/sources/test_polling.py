"""Polling a real Prometheus whose samples are slow or late, or whose replies go wrong."""

import asyncio
import itertools
import time
from contextlib import aclosing

import numpy as np
import pytest

from blamerank.consumer.cli.checks import run_checks
from blamerank.consumer.errors import SourceError
from blamerank.consumer.events import Sample, SourceStatus
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics import api
from blamerank.consumer.sources.metrics.readings import Reading, Subject
from blamerank.consumer.sources.metrics.timing import Pace, Stragglers
from blamerank.consumer.sources.polling import BACKFILLING, keep_polling
from tests.sources.tsdb import Prometheus, Written, at, hours_ago, meddling, poll, source_for

GRAPH = "traces_service_graph_request"
STEADY, SLOW, UNANSWERED = hours_ago(2), hours_ago(6), hours_ago(10)


def edge(written, client, server, per_s, failures_per_s=0.0, **labels):
    labels |= {"client": client, "server": server}
    written.counter(f"{GRAPH}_total", per_s, **labels)
    if failures_per_s:
        written.counter(f"{GRAPH}_failed_total", failures_per_s, **labels)
    written.timer(f"{GRAPH}_server_seconds", per_s, 0.02, **labels)


def steady(end, cart_until=0, until=0):
    written = Written(end)
    edge(written, "web", "cart", 299, until=cart_until)
    edge(written, "web", "cart", 1, 1, connection_type="virtual_node", until=cart_until)
    edge(written, "web", "search", 10, until=until)
    written.counter("container_cpu_usage_seconds_total", 0.5, pod="web-0", container="app")
    return str(written)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    slow, unanswered = Written(SLOW, 60), Written(UNANSWERED)
    edge(slow, "web", "cart", 10)
    # payment dies. checkout then stops calling mail as well, which web still calls.
    for callee in ("payment", "mail"):
        edge(unanswered, "checkout", callee, 10, until=-300)
    edge(unanswered, "web", "mail", 30)
    edge(unanswered, "checkout", "unknown", 10, 10, since=-300)
    edge(unanswered, "web", "unknown", 2, 1)
    now = Written(int(time.time()))
    now.counter("hubble_http_requests_total", 5, reporter="server", until=900)
    texts = steady(STEADY), str(slow), str(unanswered), str(now)
    with Prometheus(tmp_path_factory.mktemp("polling"), *texts) as server:
        yield server.url


def rates(events, service):
    samples = [it for it in events if type(it) is Sample and it.service == service]
    return {it.ts: it.kpis["call_rate"] for it in samples if "call_rate" in it.kpis}


@pytest.mark.parametrize("settings", [{}, {"rate_window_s": 60}])
def test_metrics_written_once_a_minute_give_a_rate_at_every_step(url, settings):
    found = rates(poll(url, SLOW, backfill_s=600, **settings).events, "cart")
    assert list(found.values()) == pytest.approx([10] * 41)


@pytest.mark.parametrize(("interval_s", "window_s"), [(None, 60), (5, 30), (15, 60), (60, 150)])
def test_the_rate_window_is_as_short_as_the_scrapes_allow(interval_s, window_s):
    pace, config = Pace("", "", interval_s=interval_s), PrometheusConfig(url="http://127.0.0.1")
    assert pace.window_s(config) == window_s


def test_connection_types_are_added_before_dividing(url):
    kpis = at(poll(url, STEADY, backfill_s=0).events, STEADY)["web", "cart"]
    assert (kpis["call_rate"], kpis["error_ratio"]) == pytest.approx((300, 1 / 300))


@pytest.mark.parametrize("lag_s", [50, 130])
def test_a_lag_invents_no_drop_in_traffic(url, lag_s):
    found = poll(url, STEADY + lag_s, backfill_s=300)
    assert set(rates(found.events, "cart").values()) == {300}
    assert found.until == STEADY + 15
    assert any("late" in warning for warning in found.warnings) == (lag_s > 100)


def test_steps_that_late_samples_changed_are_sent_again_and_no_others(url, tmp_path):
    async def two_polls(proxy):
        async with aclosing(source_for(proxy.url, backfill_s=300)) as source:
            first = await source.poll(0.0, STEADY - 13)
            source.api.client.base_url = url
            return first.events, (await source.poll(first.until, STEADY + 2)).events

    with Prometheus(tmp_path, steady(STEADY, cart_until=-60, until=-15)) as lagging:
        early, late = asyncio.run(two_polls(lagging))
    assert min(rates(early, "cart").values()) < 250
    assert set((rates(early, "cart") | rates(late, "cart")).values()) == {300}
    assert rates(late, "search").keys() == {STEADY}


def test_polls_learn_to_wait_for_one_service_that_is_always_late(url):
    def without_carts_last_50_s(query, reply):
        for series in reply["data"]["result"]:
            if series["metric"].get("server") == "cart":
                series["values"] = [it for it in series.get("values", ()) if it[0] <= now - 50]
        return reply

    async def follow(proxy):
        nonlocal now
        since = 0.0
        async with aclosing(source_for(proxy, backfill_s=60)) as source:
            while (now := now + 15) < STEADY:
                found = await source.poll(since, now)
                since = found.until
                events.extend(found.events)

    now, events = STEADY - 148, []
    with meddling(url, without_carts_last_50_s) as proxy:
        asyncio.run(follow(proxy))
    assert STEADY - 90 <= max(rates(events, "cart")) == max(rates(events, "search"))


@pytest.mark.parametrize(
    ("late", "up", "wait_s"),
    [(["cart", "cart"], 1.0, 45), (["redis", "cart"], 1.0, 0), (["cart", "cart"], 0.0, 0)],
)
def test_polls_wait_only_for_a_service_that_is_late_again_and_was_not_down(late, up, wait_s):
    stragglers, read = Stragglers(), {Subject("cart"): {"up": Reading(np.array([up, 1.0]))}}
    for now, service in zip((100, 145), late, strict=True):
        stragglers.note(now, {Subject(service): now - 45}, read, 15)
    assert stragglers.wait_s == wait_s


def test_a_new_rate_window_is_not_taken_for_late_samples(url):
    def higher_with_each_window(query, reply):
        for series in reply["data"]["result"]:
            if series["metric"].get("server") and "values" in series:
                series["values"] = [[ts, str(float(it) * window)] for ts, it in series["values"]]
        return reply

    async def follow(proxy):
        nonlocal window
        since = 0.0
        async with aclosing(source_for(proxy, backfill_s=60)) as source:
            for window, now in enumerate(range(STEADY - 73, STEADY, 15), 1):
                for pace in source.catalogue.paces.values():
                    pace.interval_s = 30.0 + window
                since = (await source.poll(since, now)).until
        return since

    window = 1
    with meddling(url, higher_with_each_window) as proxy:
        assert asyncio.run(follow(proxy)) == STEADY - 15


def test_calls_to_unknown_go_to_the_callee_that_stopped_answering(url):
    kpis = at(poll(url, UNANSWERED).events, UNANSWERED)
    assert kpis["checkout", "payment"]["error_ratio"] == pytest.approx(1.0)
    assert kpis["checkout", "payment"]["call_rate"] == pytest.approx(10, rel=0.05)
    assert ("checkout", "mail") not in kpis
    # No callee of web's has gone, so its failing calls stay with the one that has no name.
    assert kpis["web", "unknown-callee-of-web"]["error_ratio"] == pytest.approx(0.5)
    assert not [name for name in kpis if isinstance(name, str) and "unknown" in name]


def test_a_failed_query_leaves_out_its_own_kpi_alone(url):
    def fail(query, reply):
        return (503, [b"busy"]) if "rate(" in query and "failed_total" in query else reply

    with meddling(url, fail) as proxy:
        found = poll(proxy, STEADY, backfill_s=0)
    kpis = at(found.events, STEADY)
    assert (kpis["cart"].keys(), kpis["web"]) == ({"call_rate", "latency_mean"}, {"cpu": 0.5})
    assert (found.problem, len(found.warnings)) == ("", 1)
    assert "service graph fails: HTTP 503" in found.warnings[0]


def test_a_query_that_fails_once_is_sent_again(url):
    statuses = iter([502])

    def hiccup(query, reply):
        return (status, []) if "sum by" in query and (status := next(statuses, 0)) else reply

    with meddling(url, hiccup) as proxy:
        assert poll(proxy, STEADY, backfill_s=0).warnings == ()


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ({"warnings": ["store eu-1 is down"]}, "store eu-1 is down"),
        ({"isPartial": True}, "partial"),
    ],
)
def test_a_partial_reply_is_a_warning_and_gives_no_traffic_figure(url, extra, said):
    with meddling(url, lambda query, reply: reply | extra) as proxy:
        found = poll(proxy, STEADY, backfill_s=0)
    assert at(found.events, STEADY)["cart"].keys() == {"error_ratio", "latency_mean"}
    assert said in " ".join(found.warnings) and found.status("prometheus", 0).partial


def _dripping():
    for _ in range(600):
        time.sleep(0.05)
        yield b" "


@pytest.mark.parametrize(
    ("chunks", "said"),
    [
        (_dripping, "no whole reply within 2 s"),
        (lambda: itertools.repeat(b" " * 2**16, 99), "over"),
    ],
)
def test_every_reply_has_a_deadline_and_a_size_cap(url, monkeypatch, chunks, said):
    def endless(query, reply):
        return (200, chunks()) if "sum by" in query and "container_cpu" in query else reply

    monkeypatch.setattr(api, "MAX_REPLY_BYTES", 2**20)
    with meddling(url, endless) as proxy:
        found = poll(proxy, STEADY, backfill_s=0, timeout_s=2)
    assert [
        warning for warning in found.warnings if "cAdvisor fails" in warning and said in warning
    ]


def test_a_reply_that_is_too_large_is_asked_for_in_pieces(url, monkeypatch):
    whole = poll(url, STEADY, backfill_s=450)
    monkeypatch.setattr(api, "MAX_REPLY_BYTES", 1200)
    assert poll(url, STEADY, backfill_s=450) == whole


def test_a_login_page_is_no_prometheus(url):
    with (
        meddling(url, lambda query, reply: (200, [b"<html>Sign in</html>"])) as proxy,
        pytest.raises(SourceError, match="not from the Prometheus query API"),
    ):
        poll(proxy, STEADY)


def test_a_backfill_is_announced_before_its_first_poll_and_ends_after_its_last(url):
    published = []

    async def publish(events, until):
        published.extend(event for event in events if isinstance(event, SourceStatus))
        if not published[-1].warnings:
            raise EOFError

    async def follow():
        async with aclosing(source_for(url)) as source:
            await keep_polling(source, 0.0, lambda: asyncio.sleep(0), publish)

    with pytest.raises(EOFError):
        asyncio.run(follow())
    assert [status.warnings for status in published] == [(BACKFILLING,), None]


def test_doctor_needs_no_redis_to_say_why_a_family_is_of_no_use(url):
    checks = asyncio.run(run_checks(Settings(prometheus=url)))
    [hubble] = [check for check in checks if "Hubble found" in check.finding]
    assert "name no service" in hubble.finding and "labelsContext" in hubble.fix
    assert "problem" not in {check.level for check in checks}


def test_doctor_does_not_blame_the_url_of_a_healthy_server(tmp_path):
    written = Written(int(time.time()))
    written.gauge("up", 0, until=900, job="shop")
    with Prometheus(tmp_path, str(written)) as server:
        [check] = asyncio.run(run_checks(Settings(prometheus=server.url)))[1:]
    assert (check.level, check.fix[:28]) == ("problem", "1 of its 1 targets are down:")
    assert "none of the metrics" in check.finding
