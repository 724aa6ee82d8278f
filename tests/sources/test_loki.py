"""Against a stand-in that follows Loki's documentation, not against Loki."""

import asyncio
from collections import Counter

import pytest

from blamerank.consumer.events import dump_events, load_json, parse_event
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.logs.config import LokiConfig
from blamerank.consumer.sources.logs.loki import LokiSource, fetch_logs
from tests.fake_loki import fake_loki

T0 = 1_800_000_000
NAMES = Names(NamesConfig())


@pytest.fixture
def loki():
    with fake_loki() as server:
        yield server


def pod(service, suffix="x2x9z"):
    """Labels as Alloy's recipe gives them, with the service name that Loki then guesses."""
    name = f"{service}-7d4b9c6f5-{suffix}"
    return {"namespace": "shop", "pod": name, "container": "server", "service_name": service}


def fetch(loki, span_s=300, url=None, **settings):
    config = LokiConfig(url=url or loki.url, **settings)
    poll = asyncio.run(fetch_logs(config, NAMES, T0, T0 + span_s))
    assert [parse_event(event) for event in load_json(dump_events(poll.events))] == poll.events
    return poll


def totals(events):
    counts = Counter()
    for event in events:
        counts[event.service] += event.count
    return counts


def test_warnings_and_worse_arrive_masked_and_folded_with_a_query_that_finds_them(loki):
    for n in range(10):
        loki.push(
            T0 + n, f"order {n} failed: password=hunter2", pod("cart"), detected_level="error"
        )
        loki.push(T0 + n, f"order {n} failed", pod("ads"), detected_level="debug")
        loki.push(T0 + n, "level=info msg='0 errors'", pod("cart"), detected_level="error")
        loki.push(T0 + n, "served", pod("cart"), detected_level="unknown")
    loki.push(T0 + 200, "lookup db: no such host", pod("web"), detected_level="unknown")
    poll = fetch(loki, url=loki.url + "/loki/api/v1/push")
    cart, web = poll.events
    assert (cart.ts, cart.count, cart.message) == (T0, 10, "order 0 failed: password=***")
    assert (cart.service, cart.namespace, cart.instance) == ("cart", "shop", pod("cart")["pod"])
    assert (web.service, web.level, poll.problem, poll.warnings) == ("web", "error", "", ())
    assert [len(loki.select(event.query)) for event in poll.events] == [10, 1]


def test_lines_from_otlp_an_old_loki_and_kubernetes_events_each_find_their_service(loki):
    otlp = {"service_name": "cart", "k8s_pod_name": "cart-0", "job": "x"}
    details = {"severity_text": "ERROR", "detected_level": "error", "exception_message": "full"}
    loki.push(T0, "order lost", otlp, **details)
    loki.push(T0 + 1, "E0102 15:04:05.000001 1 a.go:7] lost", {"job": "shop/web"})
    event = 'name=pay-7d4b9c6f5-x2x9z kind=Pod reason=BackOff type={} msg="restarting"'
    for kind in ("Warning", "Normal"):
        loki.push(T0 + 2, event.format(kind), {"job": "loki.source.kubernetes_events"})
    found = [(e.service, e.message, e.origin) for e in fetch(loki, selector='{job=~".+"}').events]
    assert found == [
        ("cart", "order lost: full", None),
        ("web", "a.go:7] lost", None),
        ("pay", "BackOff: restarting", "kubernetes"),
    ]


def test_lokis_guesses_of_a_level_and_a_service_give_way(loki):
    labels = {"container": "shop-cart-1", "service_name": "shop-cart-1", "compose_service": "cart"}
    lines = [
        ('E0102 15:04:05.000001 1 a.go:7] "Failed to get node info"', "info"),
        ('INFO: 10.0.0.9:51234 - "GET /cart HTTP/1.1" 500', "info"),
        ("could not read debug symbols", "debug"),
        ("INFO retried 3 failed jobs", "info"),
        ("GET /error.svg took 3 ms", "error"),
    ]
    for n, (line, level) in enumerate(lines):
        loki.push(T0 + n, line, labels, detected_level=level)
    found = [(event.service, event.ts - T0, event.level) for event in fetch(loki).events]
    assert found == [("cart", n, "error") for n in range(3)]


def test_pages_and_polls_count_each_line_once_even_when_times_are_equal(loki):
    for n in range(900):
        loki.push(T0 + n // 7, f"order {n} failed", pod(f"s{n % 9}"))

    async def follow():
        source, since, events = LokiSource(LokiConfig(url=loki.url, page_lines=50), NAMES), T0, []
        for now in (T0 + 40, T0 + 40, T0 + 55, T0 + 200):
            while True:
                poll = await source.poll(since, now)
                assert poll.until <= now - 10 and not poll.warnings
                events, since = [*events, *poll.events], poll.until
                if not poll.behind:
                    break
        await source.aclose()
        return events

    assert totals(asyncio.run(follow())) == {f"s{n}": 100 for n in range(9)}


def test_a_flood_is_counted_and_hides_no_other_service(loki):
    for n in range(6000):
        loki.push(T0 + 0.005 + n / 100, f"order {n} failed", pod("web"))
    loki.push(T0 + 50, "disk is full", pod("db"), detected_level="error")
    loki.push(T0 + 55, "too many connections", pod("db"))
    poll = fetch(loki, page_lines=150)
    assert totals(poll.events) == {"web": 6000, "db": 2}
    assert len(poll.events) == 6 and loki.requests < 15
    assert poll.warnings == ("web floods the log: its lines are sampled",)


def test_more_lines_than_can_be_read_are_skipped_and_that_is_said(loki):
    for n in range(600):
        loki.push(T0 + n / 20, "it failed", pod(f"s{n % 9}"))
    poll = fetch(loki, 30, page_lines=10)
    assert poll.until == T0 + 30 and "some were skipped" in poll.warnings[0]


def test_a_server_with_a_lower_limit_is_asked_for_less(loki):
    loki.max_lines = 200
    loki.push(T0, "it failed", pod("web"))
    assert totals(fetch(loki).events) == {"web": 1}


def test_each_failure_names_its_cause(loki):
    assert fetch(loki).warnings == ("it has no logs from this time",)
    loki.push(T0, "it failed", {"host": "a"})
    assert "set `loki.selector`" in fetch(loki).problem
    assert "names a service" in fetch(loki, selector='{host="a"}').warnings[0]
    assert "empty-compatible" in fetch(loki, selector='{host=~".*"}').problem
    assert "no Loki query API" in fetch(loki, url=loki.url + "/explore").problem
    loki.tenant = "shop"
    assert "`loki.tenant`" in fetch(loki).problem
    assert not fetch(loki, tenant="shop", selector='{host="a"}').problem
    loki.broken = (200, "<html>")
    assert "not from Loki" in fetch(loki).problem
