"""Whatever events were accepted, a checkpoint loads, and the engine goes on as if it had run on."""

import json
import zlib
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from blamerank.consumer.engine import checkpoint
from blamerank.consumer.engine.engine import Engine
from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import Alert, load_json, parse_event
from blamerank.consumer.leads import dump_lead
from blamerank.consumer.simulation.world import START
from tests.helpers import leads_of

names = st.sampled_from(["web", "db", "node/n1"])
# Times of the present, and those that are held aside or taken for a recording.
times = st.sampled_from([0, 15, 30, 45, 300, 7200, 10**8, -(10**6)]).map(lambda t: START + t)
numbers = st.floats() | st.sampled_from([float("nan"), float("inf"), 1e308, None, "NaN"])
kpis = st.dictionaries(st.sampled_from(["cpu", "cpu_limit", "up", "restarts", "x"]), numbers)
words = st.sampled_from(["a", "b"])


def event(type, optional=(), **required):
    fields = {"type": st.just(type), "ts": times, **required}
    return st.fixed_dictionaries(fields, optional=dict.fromkeys(optional, words))


events = st.one_of(
    event("sample", ("instance", "node", "operation", "version"), service=names, kpis=kpis),
    event("edge", ("operation", "version"), caller=names, callee=names, kpis=kpis),
    event("condition", ("instance",), service=names, reason=st.just("OOMKilled")),
    event("log", ("instance",), service=names, message=st.just("error dial x.example.com:1")),
    event("change", id=words, kind=st.just("deploy"), services=names),
    event("alert", id=words, name=words, service=names, answer=st.booleans()),
    event("verdict", alert_id=words, root_cause=names),
    event("source", name=words, status=st.just("up"), kpis=st.just({"x": {"role": "latency"}})),
)


def accepted(values):
    for value in values:
        with suppress(InvalidEventError):
            yield parse_event(load_json(json.dumps(value).encode()))


@given(st.lists(events, max_size=25), st.lists(events, max_size=8))
def test_a_restart_after_any_events_changes_no_lead(before, after):
    engine, later = Engine(), [*accepted(after), Alert(START + 60, "last", "A", "web")]
    leads_of(accepted(before), engine)
    restored = checkpoint.load(checkpoint.dump(engine))
    expected = list(map(dump_lead, leads_of(later, engine)))
    assert list(map(dump_lead, leads_of(later, restored))) == expected


def test_a_name_that_an_earlier_release_stored_in_another_unicode_form_goes_on():
    data = (Path(__file__).parents[1] / "stored/checkpoint-2.bin").read_bytes()
    body = zlib.decompress(data[checkpoint.HEADER_BYTES :])
    end = 8 + int.from_bytes(body[:8])
    document = body[8:end].replace(b'"db"', '"cafe\u0301"'.encode())
    packed = zlib.compress(len(document).to_bytes(8) + document + body[end:])
    header = data[: checkpoint.HEADER_BYTES - 4] + zlib.crc32(packed).to_bytes(4)
    services = checkpoint.load(header + packed).system.known.services
    assert "caf\xe9" in services and "cafe\u0301" not in services


def test_a_checkpoint_that_nan_spoilt_in_release_2_opens():
    """The stored file is simulated, and must never be regenerated."""
    data = (Path(__file__).parents[1] / "stored/checkpoint-2-nan.bin").read_bytes()
    engine = checkpoint.load(data)
    [incident] = engine.tracker.state.open.values()
    assert incident.lead["alert_id"] == "open"
    assert engine.clock.held
    assert engine.past_use.strays
    assert engine.counts().series > 0
