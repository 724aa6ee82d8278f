"""Stream entries: untidy spellings, hostile sizes, and the aliases of an entry's own time."""

import json

import orjson
import pytest

from blamerank.consumer.events import MAX_CONTAINERS, Change, Condition, Log
from blamerank.consumer.identity.aliases import NamesConfig
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.decode import Decoder, names_from

decode = Decoder().decode


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"type": "Condition", "reason": "R", "status": "Resolved", "since": "", "node": ""},
            Condition(60.0, "a", "R", status="cleared"),
        ),
        (
            {"type": "condition", "reason": "R", "status": True, "since": "1970-01-01T00:00:30Z"},
            Condition(60.0, "a", "R", since=30.0),
        ),
        (
            {"type": "log", "message": {"code": 5}, "level": 17, "count": "3"},
            Log(60.0, "a", '{"code": 5}', "error", count=3),
        ),
        (
            {
                "type": "change",
                "id": 7,
                "kind": "Release",
                "started_at": "1970-01-01 01:00:30 +0100 CET",
            },
            Change(60.0, "7", "deploy", ("a",), started_at=30.0),
        ),
    ],
)
def test_spellings_with_one_meaning_are_read(fields, expected):
    assert decode(orjson.dumps({"ts": "60", "service": "a"} | fields)) == ((expected,), ())


def test_an_entry_of_countless_tiny_items_gives_few_reasons_and_keeps_its_events():
    log = {"type": "log", "ts": 1, "service": "a", "message": "{" * (MAX_CONTAINERS + 1)}
    events, reasons = decode(orjson.dumps([*[1] * 5000, log]))
    assert (len(events), len(reasons), reasons[-1]) == (1, 101, "4,900 more items are invalid")
    assert "objects and arrays" in decode(orjson.dumps([{}] * MAX_CONTAINERS))[1][0]


def test_a_raw_entry_is_read_with_the_aliases_of_its_own_time():
    old, new = (SourcesConfig(names=NamesConfig(aliases={"x": name})) for name in ("old", "new"))
    history = names_from(names_from((), b"0-0", old), b"20-0", new)
    assert names_from(history, b"99-0", new) == history
    decoder, raw = Decoder(SourcesConfig(), history), b'{"labels": {"service": "x"}}'
    found = [
        decoder.decode(raw, entry)[0][0].service for entry in (b"3-0", b"20-0", b"20-1", b"100-0")
    ]
    assert found == ["old", "old", "new", "new"]


def test_half_an_emoji_loses_no_alert():
    summary = "cut \ud83d, \ude00 cut, whole \U0001f600, written \\ud83d"
    sent = {"labels": {"job": "a"}, "startsAt": 1, "annotations": {"summary": summary}}
    [alert], reasons = Decoder().decode(json.dumps(sent).encode())
    assert alert.summary == "cut \ufffd, \ufffd cut, whole \U0001f600, written \\ud83d"
    assert not reasons


@pytest.mark.parametrize("escaped", [False, True])
def test_two_unicode_forms_of_a_name_are_one_name(escaped):
    def events(name):
        query = 'up{job="cafe\u0301"}'
        entries = [
            {"type": "sample", "service": name, "kpis": {name: 1}, "queries": {name: query}},
            {"type": "edge", "caller": name, "callee": name},
            {"type": "log", "service": name, "instance": name, "message": name},
            {"type": "change", "id": "c", "kind": "deploy", "services": [name]},
            {"labels": {"job": name}, "startsAt": "2026-01-01T00:00:00Z"},
        ]
        lines = (json.dumps(entry | {"ts": 1}, ensure_ascii=escaped) for entry in entries)
        return [event for line in lines for event in Decoder().decode(line.encode())[0]]

    found = events("cafe\u0301")
    assert found == events("caf\xe9")
    assert found[0].queries == {"caf\xe9": 'up{job="cafe\u0301"}'}
    assert found[-1].service == "caf\xe9"
