"""What a lead says in words."""

import re
from typing import get_args

import pytest
from msgspec.structs import replace

from blamerank.consumer.events import Alert, Condition, Log, Sample
from blamerank.consumer.render.cases import case_of, lead_facts, quoted
from blamerank.consumer.render.leads import say_evidence
from blamerank.consumer.render.prompt import prompt_for
from blamerank.consumer.render.prose import PROSE, as_html
from blamerank.consumer.render.wording import KINDS, REASONS, Said, say_shift
from blamerank.consumer.simulation.shop import leaking_deploy
from blamerank.consumer.text import format_value
from blamerank.scoring.facts import FactKind, Reason
from tests.helpers import HOSTILE, leads_of
from tests.notify.leads import lead, suspect


def shift(kpi, onset=100.0, **fields):
    return {"kpi": kpi, "before": 1.0, "after": 2.0, "unit": "", "onset": onset} | fields


def said(*evidence, **fields):
    """Of a suspect as the first release wrote it, unless `fields` add more."""
    first = suspect("pay", evidence=list(evidence), **fields)
    whole = lead(first, onset=100.0)
    return say_evidence(first, case_of("pay", whole, lead_facts(whole)))


def test_every_kind_of_fact_and_every_reason_has_its_words():
    assert (set(KINDS), set(REASONS)) == (set(get_args(FactKind)), set(get_args(Reason)))


def test_the_demo_tells_a_condition_a_pod_a_shift_a_change_and_a_log_line():
    lines = leads_of(leaking_deploy().events())[0]["prompt"].splitlines()
    assert lines[1].startswith('Alert "HighErrorRate" (critical) on frontend. Onset 2023-11-14T')
    assert lines[-1] == 'Runbook: "https://runbooks.example.com/HighErrorRate"'
    assert re.fullmatch(
        r"1\. payment in shop \(high, 9\d%\): 2 of 3 pods OOMKilled from \d\d s after the onset; "
        r"pod payment-\S+ on worker-\d: memory 1\d\d MiB -> 4\d\d MiB \(and 1 more\); "
        r'error_ratio \S+% -> \S+% in "POST /charge"; '
        r'deploy 9f2c1ab, \d\d s before the onset: "Cache every card lookup in memory"; '
        r'logged 20 new error lines: "java.lang.OutOfMemoryError: Java heap space"; .*'
        r"path payment -> checkout -> frontend",
        lines[2],
    )


def test_no_shift_is_told_twice():
    moved = [shift("error_ratio"), shift("error_ratio", edge=["a", "pay"]), shift("latency_p50")]
    moved += [shift("latency_p95"), shift("cpu")]
    pod = {"name": "pay-1", "node": "n", "evidence": [shift("latency_p95")]}
    assert said(*moved) == ["error_ratio 1 -> 2", "latency_p50 1 -> 2"]
    assert said(*moved[2:], instances=[pod]) == ["pod pay-1 on n: latency_p95 1 -> 2", "cpu 1 -> 2"]


def test_a_traffic_drop_at_the_entry_is_said_to_come_from_outside():
    assert "outside" in said(shift("call_rate"), outside=True)[0]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"after": 100.0, "limit": 100.0}, "100 of 100 connections, up from 1"),
        ({"kpi": "cpu", "unit": "cores", "limit": 2.0}, "cpu 1 cores -> 2 cores of 2 cores"),
        ({"kpi": "oldest", "unit": "s", "before": 0.0, "after": 58.0}, "oldest 0 s -> 58 s"),
        ({"operation": "GET /a", "version": "v2"}, 'connections 1 -> 2 in "GET /a" in version v2'),
        ({"kpi": "up", "after": 0.0}, "is down"),
    ],
)
def test_a_shift_gives_its_limit_operation_and_version(fields, expected):
    assert say_shift(shift("connections") | fields) == expected


def test_a_page_has_no_capital_in_the_middle_of_a_count():
    full = shift("connections", after=100.0) | {"limit": 100.0}
    assert as_html(say_shift(full, PROSE)).endswith(" connections, up from 1")


def test_instances_that_are_down_are_counted_where_that_is_known_and_are_no_pods_without_a_node():
    partly = shift("up", after=2 / 3, unit="ratio")
    down = {"name": "pay-2", "node": None, "evidence": [shift("up", after=0.0)]}
    assert said(partly, instances=[down]) == ["instance pay-2 is down", "1 of 3 instances is down"]
    assert said(partly) == ["partly down: up 100% -> 66.7%"]


def test_the_prompt_names_an_outside_host_and_what_is_not_seen():
    coverage = {"measured": 3, "unmeasured": ["db"], "unlinked": [], "unread": list("abcde")}
    prompt = prompt_for(lead(suspect("api.example.com", entity_kind="host"), coverage=coverage))
    assert "1. api.example.com, an outside host (high, 87%)" in prompt
    assert prompt.endswith("no metrics of db; metrics not understood in job a, b, c and 2 more.")


def test_the_prompt_has_no_filler_suspect_and_names_the_check_between_two_rivals():
    hop = {"caller": "cart", "callee": "db", "supported": True}
    db = suspect("db", probability=0.5, path=["db", "cart"], hops=[hop])
    cart, filler = suspect("cart", probability=0.4), suspect("promo", probability=0.01)
    prompt = prompt_for(lead(db, cart, filler))
    assert "\n2. cart" in prompt and "promo" not in prompt
    assert "To decide: if requests to cart that do not reach db are healthy, it is db." in prompt
    assert "To decide" not in prompt_for(lead(db, filler))


def test_a_long_log_line_keeps_its_address_and_its_reason():
    line = f"order failed at 12:30:45 {'a ' * 50}dial tcp ledger.shop:5433 {'b ' * 50}: refused"
    assert re.fullmatch(
        r'x: "order failed.*…ledger.shop:5433….*: refused"', quoted(Said("x", line))
    )


def test_on_a_page_outside_text_can_make_no_tag():
    html = as_html(say_shift(shift("<b>\1", unit="\2<i>", operation="\5&"), PROSE))
    assert set(re.findall(r"<(\w+)", html)) == {"span", "strong"}
    assert html.count("<strong>") == html.count("</strong>") == 1


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"ts": 70.0}, "30 s before the onset"),
        ({"ts": 115.0}, "15 s after the onset"),
        ({"ts": 130.0, "started_at": 80.0}, "under way at the onset (begun 20 s earlier)"),
        ({"ts": 160.0, "started_at": 110.0}, "10 s after the onset"),
    ],
)
def test_a_change_is_timed_against_the_onset(times, expected):
    assert said(changes=[{"kind": "deploy"} | times]) == [f"deploy, {expected}"]


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (0.9996, "s", "1 s"),
        (0.000012, "s", "12 µs"),
        (0.00000012, "ratio", "0.000012%"),
        (10.0, "ratio", "1000%"),
        (3.4e9, "", "3.4G"),
        (1250.4, "/s", "1250/s"),
        (480 * 2**20, "bytes", "480 MiB"),
        (1e300, "", "over 999P"),
    ],
)
def test_values_have_no_exponent(value, unit, expected):
    assert format_value(value, unit) == expected


@pytest.mark.parametrize("filler", [HOSTILE, "0123456789", "漢字"])
def test_the_clusters_text_is_quoted_and_capped(filler):
    def hostile(event):
        text = filler * 8
        if type(event) is Log:
            return replace(event, message=f"{event.message} {text * 9}")
        if type(event) is Alert:
            return replace(event, severity=text, links={"runbook": text})
        if type(event) is Condition:
            event = replace(event, reason=f"OOM {text}", message=text * 9)
        if type(event) in (Condition, Sample) and event.instance:
            event = replace(event, instance=event.instance + text, node=f"{event.node}{text}")
        return event

    lead = leads_of(map(hostile, leaking_deploy().events()), candidates=50)[0]
    assert lead["prompt"] == prompt_for(lead) and len(lead["prompt"].encode()) <= 1300
    assert all(
        re.match(r"Leads to|Alert |Runbook|Also |\d+\. ", s) for s in lead["prompt"].splitlines()
    )
    assert "\n1. payment" in lead["prompt"]
    assert not re.search("[`<\x1b\u202e]", lead["prompt"])
