"""What a lead says in words."""

import re

import pytest
from msgspec.structs import replace

from blamerank.consumer.events import Alert, Condition, Log, Sample
from blamerank.consumer.render.prompt import onset_of, prompt_for, say_change_time, say_facts
from blamerank.consumer.simulation.shop import leaking_deploy
from blamerank.consumer.text import format_value
from tests.helpers import HOSTILE, leads_of


def shift(kpi, onset=100.0, **fields):
    return {"kpi": kpi, "before": 1.0, "after": 2.0, "unit": "", "onset": onset} | fields


def candidate(*evidence, **fields):
    """As the first release wrote it, unless `fields` add more."""
    return {"service": "pay", "evidence": list(evidence), "changes": []} | fields


def test_the_demo_tells_a_condition_a_pod_a_shift_a_change_and_a_log_line():
    lines = leads_of(leaking_deploy().events())[0]["prompt"].splitlines()
    assert lines[1].startswith('Alert "HighErrorRate" (critical) on frontend. Onset 2023-11-14T')
    assert lines[-1] == 'Runbook: "https://runbooks.example.com/HighErrorRate"'
    assert re.fullmatch(
        r"1\. payment in shop \(high, 9\d%\): 2 of 3 pods OOMKilled; "
        r"pod payment-\S+ on worker-\d: memory 1\d\d MiB -> 4\d\d MiB \(and 1 more\); "
        r"error_ratio \S+% -> \S+%; "
        r'deploy 9f2c1ab, \d\d s before the onset, "Cache every card lookup in memory"; '
        r'logs "java.lang.OutOfMemoryError: Java heap space" \(new, 20 times\); .*'
        r"path payment -> checkout -> frontend",
        lines[2],
    )


def test_no_shift_is_told_twice():
    moved = [shift("error_ratio"), shift("error_ratio", edge=["a", "pay"]), shift("latency_p50")]
    moved += [shift("latency_p95"), shift("cpu")]
    pod = {"name": "pay-1", "node": "n", "evidence": [shift("latency_p95")]}
    assert say_facts(candidate(*moved), {"onset": 100.0}, shifts=5) == [
        "error_ratio 1 -> 2",
        "latency_p50 1 -> 2",
        "cpu 1 -> 2",
    ]
    assert say_facts(candidate(*moved, instances=[pod]), {"onset": 100.0}) == [
        "pod pay-1 on n: latency_p95 1 -> 2",
        "error_ratio 1 -> 2",
        "cpu 1 -> 2",
    ]


def test_a_traffic_drop_at_the_entry_is_said_to_come_from_outside():
    assert "outside" in say_facts(candidate(shift("call_rate"), outside=True), {"onset": 100.0})[0]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"ts": 70.0}, "30 s before the onset"),
        ({"ts": 115.0}, "15 s after the onset"),
        ({"ts": 130.0, "started_at": 80.0}, "under way at the onset (begun 20 s earlier)"),
        ({"ts": 160.0, "started_at": 110.0}, "10 s after the onset"),
    ],
)
def test_before_the_onset_means_before_the_first_sign_of_trouble(times, expected):
    suspect = candidate(shift("latency_p95", onset=145.0), shift("error_ratio", onset=100.0))
    onset = onset_of(suspect, {"onset": 130.0})
    assert say_change_time({"kind": "deploy"} | times, onset) == f"deploy, {expected}"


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
    assert all(re.match(r"Leads to|Alert |Runbook|\d+\. ", s) for s in lead["prompt"].splitlines())
    assert "\n1. payment" in lead["prompt"]
    assert not re.search("[`<\x1b\u202e]", lead["prompt"])
