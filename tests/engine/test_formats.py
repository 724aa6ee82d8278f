"""Events, leads, checkpoints and recordings as stored and sent."""

import gzip
import json
import re
from pathlib import Path

import jsonschema
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from blamerank.consumer import recording
from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.errors import BlamerankError, CheckpointError, NewerFormatError
from blamerank.consumer.events import (
    Alert,
    Change,
    Condition,
    Edge,
    Log,
    Sample,
    SourceStatus,
    Verdict,
    dump_events,
)
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.schemas import event_schema, lead_schema
from blamerank.consumer.simulation.shop import bad_deploy
from blamerank.consumer.simulation.world import START, World, layered
from blamerank.consumer.sources.decode import Decoder
from tests.helpers import HOSTILE, first, lead_bytes, leads_of, troubled_day, write_recording

STORED = Path(__file__).parents[1] / "stored"
decode = Decoder().decode


@pytest.mark.parametrize(
    "ts",
    [
        "1700000000",
        '"1700000000"',
        '"2023-11-14T22:13:20Z"',
        '"2023-11-14t23:13:20.000000000+01:00"',
        '"2023-11-14 22:13:20"',
    ],
)
def test_untidy_events_just_work(ts):
    data = f'\ufeff {{"type":"Sample","ts":{ts},"service":"a","new":[1],'
    data += '"kpis":{"x":"0.5","y":null,"z":NaN}}\r\n'
    assert decode(data.encode()) == ((Sample(START, "a", {"x": 0.5}),), ())


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\xff\xfe", "not valid JSON"),
        (b"42", "JSON object"),
        (b'{"type":"smaple","ts":1}', "`type` is 'smaple'"),
        (b'{"type":"alert","ts":1,"name":"x"}', "`id`"),
        (b'{"type":"alert","ts":1700000000000,"id":"a","name":"x"}', "milliseconds"),
        (b'{"type":"sample","ts":1,"service":"a","kpis":{"x":"high"}}', "'x' is 'high'"),
        (b'{"type":"verdict","ts":1,"root_cause":"a"}', "alert_id"),
        (b"[" * 40 + b"]" * 40, "nested deeper than 32"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, "nested deeper than 32"),
        (b"[" * 100_000, "not valid JSON"),
        (b" " * 5_000_000, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_entry_gives_its_cause(data, reason):
    events, [found] = decode(data)
    assert not events
    assert reason in found


def test_a_bad_item_does_not_take_its_array_down():
    events, reasons = decode(b'[{"type":"edge","ts":1,"caller":"a","callee":"b"},{"type":"edge"}]')
    assert (events, reasons[0][:7]) == ([Edge(1.0, "a", "b")], "item 2:")


def test_events_and_leads_fit_their_schemas():
    events = [
        Verdict(START, "a", "demo-1"),
        SourceStatus(START, "loki", "up", warnings=("slow",)),
        Condition(START + 1400, "payment", "OOMKilled", "payment-0", "n1", START + 1330),
        Log(START + 1400, "payment", "out of memory", "error", count=90),
        *bad_deploy().events(),
    ]
    validator = jsonschema.Draft202012Validator(event_schema())
    for event in {type(event): event for event in events}.values():
        validator.validate(orjson.loads(dump_events(event)) | {"ts": "2024-01-01T00:00:00Z"})
    spelt = {"ts": 1, "since": "2024-01-01T00:00:00Z", "service": "a", "reason": "Pending"}
    validator.validate({"type": "condition"} | spelt)
    assert not validator.is_valid({"type": "verdict", "ts": 1, "root_cause": "a"})
    for lead in [
        *leads_of(troubled_day(2)),
        *leads_of(events, profile="paper"),
        *leads_of([Alert(1.0, "a", "A")]),
    ]:
        jsonschema.validate(orjson.loads(dump_lead(lead)), lead_schema())


@pytest.mark.parametrize("filler", [HOSTILE, "字" * 150, "x7" * 200])
def test_outside_text_in_a_prompt_is_quoted_flattened_and_capped(filler):
    calls = {filler + a: [filler + b for b in callees] for a, callees in layered(12, 6).items()}
    world = World(calls, edge_kpis=True)
    world.inject("errors", filler + "s11", 0.5, 1650)
    world.deploy(filler + "s11", 1640, summary=filler * 40, revision=filler)
    world.alert(filler + "s0", 1800, name=filler)
    prompt = leads_of(world.events(), candidates=50)[0]["prompt"]
    assert len(prompt.encode()) <= 1300
    assert all(re.match(r"Leads to|Alert |Also |\d+\. ", line) for line in prompt.splitlines())
    assert "\n1. " in prompt
    assert not re.search("[`<\x1b\u202e]", prompt)


def test_a_checkpoint_at_any_point_changes_no_later_byte():
    events = troubled_day(4, alerts_each=5)
    events[900:900] = [
        Sample(4e9, "a", {"x": 1.0}),
        Verdict(START, "cart", "a0-0"),
        Change(START + 590, "late", "deploy", ("cart",)),
    ]
    engine, found = Engine(), []
    for n, event in enumerate(events):
        found += map(dump_lead, leads_of([event], engine))
        if n % 97 == 0 or not isinstance(event, Sample | Edge) or n == 900:
            engine = checkpoint.load(checkpoint.dump(engine))
    assert found == lead_bytes(events)


@given(st.data())
def test_a_damaged_checkpoint_is_always_noticed(data):
    sound = (STORED / "checkpoint-1.bin").read_bytes()
    at = data.draw(st.integers(0, len(sound) - 1))
    for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
        with pytest.raises(CheckpointError):
            checkpoint.load(damaged)


def test_a_newer_checkpoint_or_recording_says_to_upgrade(tmp_path):
    data = checkpoint.dump(Engine())
    with pytest.raises(NewerFormatError, match="upgrade"):
        checkpoint.load(data[:10] + b"\x63" + data[11:])
    (tmp_path / "r").write_text('{"type":"state","version":99}\n')
    with pytest.raises(BlamerankError, match=r"line 1: .*upgrade"):
        list(recording.read(tmp_path / "r"))


@pytest.mark.parametrize("version", range(1, checkpoint.VERSION + 1))
def test_a_stored_checkpoint_of_each_version_opens_whole(version):
    """The stored files are simulated, and must never be regenerated."""
    engine = checkpoint.load((STORED / f"checkpoint-{version}.bin").read_bytes())
    assert engine.settings == EngineSettings(candidates=3)
    assert engine.apply(Alert(START + 900, "open", "A", "web")) == []
    [lead] = engine.apply(Alert(START + 930, "new", "A", "web"))
    top = lead["candidates"][0]
    assert (top["service"], top["path"], top["changes"][-1]["author"]) == (
        "db",
        ["db", "api", "web"],
        "dev",
    )
    assert (lead["news"], lead["similar"][0]["note"]) == (False, "Disk full")
    assert lead["warnings"] == ["source falkordb is down: timeout"]


def test_a_stored_checkpoint_keeps_pods_conditions_and_logs():
    engine = checkpoint.load((STORED / "checkpoint-2.bin").read_bytes())
    [incident] = engine.tracker.state.open.values()
    stored = incident.lead
    [fresh] = engine.apply(Alert(START + 930, "new", "A", "web"))
    assert incident.title == "ServiceDegraded on web"
    for top in (stored["candidates"][0], fresh["candidates"][0]):
        assert (top["conditions"][0]["reason"], top["conditions"][0]["replicas"]) == (
            "OOMKilled",
            3,
        )
        assert (top["instances"][0]["name"], top["instances"][0]["node"]) == ("db-0", "n0")
        assert top["logs"][0]["template"].startswith("cannot allocate")


@pytest.mark.parametrize("version", range(1, recording.VERSION + 1))
def test_a_stored_recording_of_each_version_opens_whole(version):
    outputs = recording.Player(EngineSettings()).play(
        recording.read(STORED / f"recording-{version}.jsonl")
    )
    [lead] = [lead for lead in outputs if lead["revision"] == 1]
    assert (first(lead), len(lead["candidates"]), lead["similar"][0]["note"]) == (
        "db",
        3,
        "Disk full",
    )


def test_the_state_line_is_known_by_its_type_and_not_by_its_bytes(tmp_path):
    stored = STORED / "recording-1.jsonl"
    lines = [json.dumps(json.loads(x), sort_keys=True) for x in stored.read_text().splitlines()]
    lookalike = Alert(START, "a", "A", "web", labels={"type": "state"})
    (tmp_path / "r").write_text("\n".join([*lines, dump_events(lookalike).decode()]))
    items = list(recording.read(tmp_path / "r"))
    assert isinstance(items[0], recording.SavedState)
    assert items == [*recording.read(stored), lookalike]

    (tmp_path / "r").write_bytes(stored.read_bytes()[:100])
    with pytest.raises(BlamerankError, match="line 1: the saved state is damaged"):
        list(recording.read(tmp_path / "r"))


@pytest.mark.parametrize(
    "untidy",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n  "),
        lambda data: data.replace(b"\n", b"\r").rstrip(),
        lambda data: data.decode().encode("utf-16"),
        gzip.compress,
    ],
)
def test_an_untidy_recording_reads_the_same(tmp_path, untidy):
    events = [replace(event, caller="café") for event in bad_deploy().events()[:3]]
    path = write_recording(tmp_path / "r.jsonl", events)
    path.write_bytes(untidy(path.read_bytes()))
    assert list(recording.read(path)) == events
