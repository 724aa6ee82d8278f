"""Whatever arrives, a parser gives valid events or a reason, and the engine takes them."""

import copy
from contextlib import suppress

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.errors import BlamerankError, InvalidEventError
from blamerank.consumer.events import dump_events
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.changes.deployments import parse_git_event
from blamerank.consumer.sources.changes.hook import parse_changes
from blamerank.consumer.sources.config import GitConfig
from blamerank.consumer.sources.decode import Decoder
from blamerank.consumer.sources.files.samples import Hints, read_exports
from tests import payloads

SEEDS = [
    {"type": "sample", "ts": 1, "service": "a", "kpis": {"cpu": 1}, "queries": {"cpu": "up"}},
    {"type": "edge", "ts": 1, "caller": "a", "callee": "b", "kpis": {"x": 1}},
    {
        "type": "change",
        "ts": 1,
        "id": "c",
        "kind": "deploy",
        "services": ["a"],
        "revision": "abcdef1",
    },
    {
        "type": "alert",
        "ts": 1,
        "id": "a",
        "name": "A",
        "service": "a",
        "starts_at": 0,
        "namespace": "n",
        "labels": {},
    },
    {"type": "verdict", "ts": 1, "alert_id": "a", "root_cause": "a"},
    {
        "type": "source",
        "ts": 1,
        "name": "s",
        "status": "down",
        "edges": [["a", "b"]],
        "homes": {"a": "n"},
    },
    payloads.envelope(payloads.alert()),
    [payloads.alert()],
    payloads.flux(),
    payloads.flux("HelmRelease", "UpgradeFailed"),
    payloads.push(),
    payloads.application(),
    payloads.cdevent(),
    payloads.deployment_status(),
    {"service": "cart", "revision": "1", "namespace": "shop"},
    {"type": "condition", "ts": 1, "service": "a", "reason": "OOMKilled", "instance": "a-0"},
    {"type": "log", "ts": 1, "service": "a", "message": "no", "level": "error", "count": 2},
    {"labels": {"job": "a/b", "pod": "a-0", "instance": "a.b:1", "service": "a-b-1@kubernetes"}},
]
scalars = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=8)
)
odd = st.sampled_from(
    ["", "x" * 600, 2.5e11, "9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+01:00"]
)
values = st.recursive(
    scalars | odd,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


@st.composite
def mutated(draw):
    payload = node = copy.deepcopy(draw(st.sampled_from(SEEDS)))
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and draw(st.integers(0, 3))):
            node[key] = draw(values)
            return orjson.dumps(payload)
        node = node[key]


@settings(max_examples=600)
@given(st.lists(mutated() | st.binary(max_size=20), max_size=4))
def test_mutated_payloads(entries):
    engine, decode = Engine(), Decoder().decode
    for data in [*entries, orjson.dumps(SEEDS[3])]:
        events = list(decode(data, b"1700000000000-0")[0])
        for parse in (parse_git_event, parse_changes):
            with suppress(InvalidEventError, orjson.JSONDecodeError):
                events += parse(orjson.loads(data), GitConfig(), Names(NamesConfig()), 1.0)
        for event in events:
            assert decode(dump_events(event)) == ((event,), ())
            engine.apply(event)
    orjson.dumps(engine.take_views())
    assert checkpoint.load(checkpoint.dump(engine)).counts() == engine.counts()


@settings(max_examples=300)
@given(st.text('0123456789.,;:-e%" \n\tTZa_\0', max_size=40))
def test_any_csv_body(tmp_path_factory, body):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text("time,a_cpu,a_error\n" + body)
    with suppress(BlamerankError):
        for event in read_exports([path], Hints()).events:
            assert Decoder().decode(dump_events(event)) == ((event,), ())


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'{}="_ -/>,()', "cpu", "pod", "service", "a", "ms", "1"])))
def test_any_csv_header(tmp_path_factory, parts):
    header = "".join(parts).replace('"', '""')
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text(f'time,b_cpu,"{header}"\n1,1,2\n')
    with suppress(BlamerankError):
        export = read_exports([path], Hints())
        assert len(export.columns) + len(export.notes) >= 2
        for event in export.events:
            assert Decoder().decode(dump_events(event)) == ((event,), ())
