"""What the fold makes of spans: exact cases, a plain reference, and its limits."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blamerank.consumer.events import (
    Change,
    Edge,
    Log,
    Sample,
    SourceStatus,
    dump_events,
    load_json,
    parse_event,
)
from blamerank.consumer.sources.traces import fold as folding
from blamerank.consumer.sources.traces.examples import MAX_SPANS
from blamerank.consumer.sources.traces.linking import in_key_order, link
from blamerank.consumer.sources.traces.reporting import MAX_OPERATIONS
from blamerank.consumer.sources.traces.spans import (
    CLIENT,
    CONSUMER,
    INTERNAL,
    OTHER_OPERATIONS,
    PRODUCER,
    SERVER,
)
from blamerank.consumer.sources.traces.statistics import Groups
from tests.traces.spans import T0, as_otlp, folded, kpis, new_fold, read, shop, span


def of_type(events, kind):
    return [event for event in events if type(event) is kind]


def test_own_time_leaves_out_overlapping_calls_once_and_the_gap_ignores_skew():
    web = span("web", SERVER, 1, 1.0)
    wrapper = span("web", INTERNAL, 1, 0.9, web)
    first, second = span("web", CLIENT, 1.1, 0.4, wrapper), span("web", CLIENT, 1.3, 0.4, web)
    answers = [span("cart", SERVER, 9, 0.3, call) for call in (first, second)]
    events = folded([web, wrapper, first, second, *answers])
    assert kpis(events, "web")["own_time_p50"] == 0.4
    assert kpis(events, "cart", "web") == {
        "call_rate": pytest.approx(2 / 15, 1e-4),
        **{"error_ratio": 0, "latency_p50": 0.4, "latency_p95": 0.4},
        **{"network_time_p50": 0.1, "network_time_mean": 0.1, "unanswered": 0},
    }


def test_only_the_deepest_failure_is_a_services_own_and_only_its_exception_is_logged():
    web = span("web", SERVER, 1, 1, error="Bad Gateway")
    call = span("web", CLIENT, 1, 1, web, error="500")
    cart = span("cart", SERVER, 1, 1, call, "GET /cart", error="KeyError, password=hunter2")
    events = folded([web, call, cart])
    assert (kpis(events, "web")["error_ratio"], kpis(events, "web")["own_errors"]) == (1, 0)
    assert (kpis(events, "cart")["own_errors"], kpis(events, "cart", "web")["unanswered"]) == (1, 0)
    [log] = of_type(events, Log)
    assert (log.service, log.message) == ("cart", "GET /cart: KeyError, password=***")
    [sample] = [it for it in of_type(events, Sample) if it.service == "cart" and not it.operation]
    assert sample.queries["own_errors"] == f"traces:{web.trace:032x}"


@pytest.mark.parametrize("address", [{"url_full": "http://10.0.0.7:80/x"}, {}])
def test_a_call_that_nobody_answered_counts_against_who_answered_before(address):
    good = span("web", CLIENT, 1, 1, name="Cart/Get", url_full="http://10.0.0.7:80/y")
    lost = span("web", CLIENT, 20, 1, name="Cart/Get", error="refused", **address)
    events = folded([good, span("cart", SERVER, 1, 1, good), lost], until=30)
    assert kpis(events, "cart", "web")["unanswered"] == 1
    assert kpis(events, "cart") == {"call_rate": 0}


def test_datastores_queues_and_outside_hosts_become_entities():
    job = span("web", SERVER, 1, 1)
    send = span("web", PRODUCER, 1, 0.1, job, messaging_system="kafka")
    events = folded(
        [
            *(job, send, span("mailer", CONSUMER, 9, 1, send, messaging_system="kafka")),
            span("web", CLIENT, 1, 0.1, job, db_system="redis", server_address="localhost"),
            span("web", CLIENT, 1, 5, job, "BLPOP", db_system="redis", server_address="jobs"),
            span("web", CLIENT, 1, 0.1, job, url_full="https://api.partner.com/v1?key=1"),
        ]
    )
    [status] = of_type(events, SourceStatus)
    kinds = {"kafka": "queue", "redis": "datastore", "jobs": "datastore", "api.partner.com": "host"}
    assert status.kinds == kinds
    edges = {(edge.caller, edge.callee, edge.kind) for edge in of_type(events, Edge)}
    assert edges == {("mailer", "kafka", "reads_from"), *(("web", it, "calls") for it in kinds)}
    assert "latency_p50" not in kpis(events, "jobs")  # it waited for work


def test_nested_spans_of_one_call_or_request_count_once_and_a_bare_parent_is_a_caller():
    web = span("web", SERVER, 1, 1)
    framework = span("web", SERVER, 1, 1, web)
    rpc = span("web", CLIENT, 1, 0.5, framework, server_address="cart")
    http = span("web", CLIENT, 1, 0.5, rpc, server_address="cart")
    cart = span("cart", SERVER, 1, 0.4, http)
    events = folded([web, framework, rpc, http, cart, span("stock", SERVER, 1, 0.3, cart)])
    for subject in (("web",), ("cart", "web"), ("stock", "cart")):
        assert kpis(events, *subject)["call_rate"] == pytest.approx(1 / 15, 1e-4)
    assert kpis(events, "cart")["own_time_p50"] == 0.1


def test_a_sampled_span_stands_for_those_left_out():
    usual = span("web", SERVER, 1, 0.1, state="ot=th:c")
    found = kpis(folded([usual, span("web", SERVER, 1, 3, error="")]), "web")
    assert (found["error_ratio"], found["latency_p50"]) == (0.2, 0.1)
    assert found["call_rate"] == pytest.approx(5 / 15, 1e-4)


def test_pieces_in_any_order_and_sent_twice_give_the_same_valid_events():
    spans = shop("version", seconds=60, onset=30)
    expected, fold = folded(spans, until=60), new_fold()
    shuffled = random.Random(0).sample(spans + spans[::3], len(spans) + len(spans[::3]))
    for start in range(0, len(shuffled), 50):
        fold.add(read(as_otlp(shuffled[start : start + 50]))[0])
    assert fold.advance(T0 + 60) == expected
    assert list(map(parse_event, load_json(dump_events(expected)))) == expected


def test_a_new_version_is_a_deploy_and_has_series_of_its_own():
    events = folded(shop("version", seconds=60, onset=30), until=60)
    assert [(it.services, it.revision) for it in of_type(events, Change)] == [
        (("catalog",), "1.5.0")
    ]
    ratios = [kpis(events, "catalog", version=it)["error_ratio"] for it in ("1.4.2", "1.5.0")]
    assert ratios == [0, 1]


def test_calls_that_metrics_count_are_not_counted_again_and_their_names_are_used():
    fold = new_fold()
    fold.entities.notice(
        [
            Sample(T0, "cart", {"call_rate": 9.0, "latency_mean": 1.0}, instance="cart-0"),
            Sample(T0, "main-db", {"up": 1.0}),
            SourceStatus(T0, "prometheus", "up", addresses={"10.0.0.5:5432": "main-db"}),
        ]
    )
    cart = span("CartService", SERVER, 1, 1)
    peer = {"db_system": "postgresql", "server_address": "10.0.0.5", "server_port": 5432}
    events = folded([cart, span("CartService", CLIENT, 1, 1, cart, **peer)], fold=fold)
    assert kpis(events, "cart").keys() == {
        "error_ratio",
        "own_time_p50",
        "own_time_mean",
        "own_errors",
    }
    assert "call_rate" in kpis(events, "main-db", "cart")


def test_operations_past_the_limit_share_one_series():
    names = ["".join(random.Random(n).choices("abcdefgh", k=9)) for n in range(300)]
    events = folded([span("web", SERVER, 1, 1, name=name) for name in names])
    assert len(of_type(events, Sample)) == 1 + MAX_OPERATIONS + 1
    assert kpis(events, "web", operation=OTHER_OPERATIONS)["call_rate"] == 18


def test_a_flood_is_thinned_by_whole_traces_and_keeps_its_rates(monkeypatch):
    monkeypatch.setattr(folding, "MAX_SPANS", 2000)
    fold = new_fold()
    for _ in range(15):
        calls = [span("web", CLIENT, 1, 1, server_address="cart") for _ in range(400)]
        fold.add(read(as_otlp(calls + [span("cart", SERVER, 1, 0.5, it) for it in calls]))[0])
        assert fold._spans <= 2000
    found = kpis(fold.advance(T0 + 15), "cart", "web")
    assert found["call_rate"] == pytest.approx(400, 0.15) and found["network_time_p50"] == 0.5
    assert fold.left_out[folding.THINNED] >= 10_000


def test_a_trace_of_100_000_spans_a_cycle_and_an_orphan_are_folded():
    root = span("web", SERVER, 1, 1)
    batch, _ = read(as_otlp([root, span("web", INTERNAL, 1, 1, root, error="")]))
    chain = batch.rows.take([0] + [1] * 99_999)
    chain["span"] = np.arange(1, 100_001)
    chain["parent"] = chain["span"] - 1
    first = span("loop", INTERNAL, 1, 1)
    second = span("loop", INTERNAL, 1, 1, first)
    loop = [first._replace(parent=second.id), second, span("loop", CLIENT, 1, 1, second)]
    fold = new_fold()
    fold.add(batch._replace(rows=chain))
    events = folded([*loop, span("lost", SERVER, 1, 1)._replace(parent=5)], fold=fold)
    assert {sample.service for sample in of_type(events, Sample)} == {"web", "lost"}
    lead = {"candidates": [{"evidence": [{"traces": [f"{root.trace:032x}"]}]}]}
    [kept] = fold.examples.added_to({"lead": lead})["traces"].values()
    assert len(kept) == MAX_SPANS


def test_a_request_that_outlasts_its_calls_in_memory_has_no_own_time():
    web, fold = span("web", SERVER, 1, 100), new_fold()
    ticks = [span("other", SERVER, at, 1) for at in range(0, 100, 10)]
    events = folded(
        [web, span("web", CLIENT, 1, 1, web, server_address="db"), *ticks], until=105, fold=fold
    )
    assert kpis(events, "web")["latency_p50"] == 100 and "own_time_p50" not in kpis(events, "web")


@given(st.data())
def test_linking_agrees_with_a_plain_walk_of_the_tree(data):
    spans = []
    for _ in range(data.draw(st.integers(1, 12))):
        service, kind = data.draw(st.sampled_from("ab")), data.draw(st.integers(1, 5))
        times = data.draw(st.tuples(st.integers(0, 6), st.integers(0, 6)))
        parent, error = data.draw(st.sampled_from([None, *spans])), data.draw(st.booleans())
        spans.append(span(service, kind, *times, parent, error="" if error else None))
    by_id = {it.id: it for it in spans}
    rows = in_key_order(read(as_otlp(spans))[0].rows)
    spans = [by_id[number] for number in rows["span"].byteswap().tolist()]
    columns = np.array([(ord(it.service), it.kind, it.error == "") for it in spans]).T.copy()
    links = link(rows, columns[0], columns[1], columns[2] > 0, columns[0] > 0)

    def children(it):
        return [child for child in spans if child.parent == it.id]

    def sends(it):
        return it.kind in (CLIENT, PRODUCER)

    def is_request(it):
        above = by_id.get(it.parent)
        if sends(it) or above is None or it.kind == CONSUMER:
            return not sends(it)
        return above.service != it.service or (it.kind == SERVER and sends(above))

    def is_call(it):
        return sends(it) and not any(sends(c) and c.service == it.service for c in children(it))

    def outbound(it):
        for child in children(it):
            if is_call(child) or (is_request(child) and not sends(it) and child.kind != CONSUMER):
                yield child
            if not is_request(child):
                yield from outbound(child)

    for at, it in enumerate(spans):
        assert (links.is_request[at], links.is_call[at]) == (is_request(it), is_call(it))
        failing_below = any(c.error == "" and c.kind != CONSUMER for c in children(it))
        assert links.origin[at] == (it.error == "" and not failing_below)
        if is_request(it):
            busy = {s for c in outbound(it) for s in range(c.start, c.start + c.duration)}
            assert links.waited[at] == 10**9 * len(
                busy & {*range(it.start, it.start + it.duration)}
            )
            assert links.failed_call[at] or not any(c.error == "" for c in outbound(it))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(1, 4)), min_size=1))
def test_weighted_quantiles_are_those_of_the_repeated_values(members):
    group, values, weights = np.array(members).T
    groups = Groups(group, np.arange(len(group)), 1.0 * weights, 3)
    [(found, _)] = groups.quantiles(1.0 * values, 0.75)
    for number in range(3):
        repeated = np.repeat(values, weights * (group == number))
        expected = np.quantile(repeated, 0.75, method="inverted_cdf") if len(repeated) else np.nan
        assert found[number] == pytest.approx(expected, nan_ok=True)
