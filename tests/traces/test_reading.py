"""Every format gives the same spans, and a bad record spoils no others."""

import random

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.sources.traces.builder import BAD_ID, BAD_TIME, INVALID, NO_SERVICE
from blamerank.consumer.sources.traces.conventions import WANTED, activity_of, weight_of
from blamerank.consumer.sources.traces.documents import read_json
from blamerank.consumer.sources.traces.protobuf import read_protobuf
from blamerank.consumer.sources.traces.spans import CLIENT, SERVER
from tests.traces.spans import as_jaeger, as_otlp, as_protobuf, read, shop, span

SPANS = shop("route", seconds=6, onset=2)


def content(batch):
    rows = (row[:-1] + batch.shapes[row[-1]] for row in batch.rows.tolist())
    return sorted(rows, key=lambda row: row[:3])


def describe(kind, name="op", error=None, **attributes):
    fields = {WANTED[kind][key.replace("__", ".")]: value for key, value in attributes.items()}
    return activity_of(kind, name, error, fields)


def test_every_format_gives_the_same_spans():
    stock = as_otlp(SPANS, stock=True)
    expected = content(read(as_otlp(SPANS))[0])
    assert len(expected) == len(SPANS)
    tempo = {"batches": stock["resourceSpans"]}
    jaeger = as_jaeger(SPANS)
    for document in (jaeger, jaeger["data"], {"result": as_otlp(SPANS)}, {"trace": stock}, tempo):
        assert content(read(document)[0]) == expected
    assert content(read(as_protobuf(SPANS), read_protobuf)[0]) == expected


def test_the_compiled_scan_tells_apart_all_that_the_plain_reader_does():
    rng, keys = random.Random(0), [*WANTED[SERVER], *WANTED[CLIENT], "unread"]
    values = ["GET", "redis", "receive", "/a", "/b", "http://a/1", "http://a/2", "http://b", 5, 503]
    spans = [
        span(
            rng.choice("ab"),
            rng.randrange(6),
            1,
            1,
            name=rng.choice(["GET", "x"]),
            error=rng.choice([None, None, "", "boom", "bang"]),
            state=rng.choice(["", "ot=th:8", f"ot=rv:{number:x};th:c,x=y"]),
            attributes={key: rng.choice(values) for key in rng.sample(keys, rng.randrange(4))},
        )
        for number in range(5000)  # more than one scan takes
    ]
    assert content(read(as_protobuf(spans), read_protobuf)[0]) == content(read(as_otlp(spans))[0])


def test_grafanas_download_has_rounded_times_and_names_no_pod():
    document = as_otlp([span("cart", SERVER, 1, 1, resource={"k8s.pod.name": "cart-0"})])
    [group] = document["resourceSpans"]
    group["instrumentationLibrarySpans"] = group.pop("scopeSpans")
    [record] = group["instrumentationLibrarySpans"][0]["spans"]
    for key in ("startTimeUnixNano", "endTimeUnixNano"):
        record[key] = float(record[key])
    batch, _ = read({"batches": [group]})
    assert batch.rows["end"] - batch.rows["start"] == pytest.approx(1e9, abs=1000)
    assert (batch.shapes[0].process.service, batch.shapes[0].process.instance) == ("cart", None)


@pytest.mark.parametrize("is_json", [True, False])
def test_bad_spans_are_counted_by_reason_and_the_rest_are_kept(is_json):
    good = span("cart", SERVER, 1, 1, name="sound")
    spans = [good, good._replace(id=0), good._replace(duration=-1), good._replace(service="")]
    spans.append(good._replace(name="spoilt"))
    body = orjson.dumps(as_otlp(spans)) if is_json else as_protobuf(spans)
    body = body.replace(b'"spoilt"', b"[]") if is_json else body.replace(b"spoilt", b"\xff" * 6)
    batch, rejected = read(body, read_json if is_json else read_protobuf)
    assert [shape.activity.operation for shape in batch.shapes] == ["sound"]
    assert rejected == {BAD_ID: 1, BAD_TIME: 1, NO_SERVICE: 1, INVALID: 1}


@given(st.booleans(), st.data())
def test_a_damaged_body_is_read_or_refused(is_json, data):
    body = bytearray(orjson.dumps(as_otlp(SPANS[:8])) if is_json else as_protobuf(SPANS[:8]))
    for at in data.draw(st.lists(st.integers(0, len(body) - 1), min_size=1, max_size=6)):
        body[at] = data.draw(st.integers(0, 255))
    try:
        batch, _ = read(bytes(body), read_json if is_json else read_protobuf)
    except InvalidEventError as error:
        assert str(error).startswith("not ")
    else:
        assert len(batch.rows) <= 8 and (batch.rows["shape"] < len(batch.shapes)).all()


@pytest.mark.parametrize(
    ("system", "statement", "expected"),
    [
        ("postgresql", "UPDATE t2 SET a = 'it''s', b=1.5 /* id=7 */", "UPDATE t2 SET a = ?, b=?"),
        ("postgresql", 'SELECT a FROM "T" WHERE b IN ($1, $2)', 'SELECT a FROM "T" WHERE b IN (?)'),
        ("postgresql", "SELECT $x$ secret $x$, 'cut off", "SELECT ?"),
        ("mysql", 'INSERT INTO t VALUES ("ann", 1), ("bob", 2)', "INSERT INTO t VALUES (?)"),
        ("sqlite", f"SELECT {'a_column, ' * 30} z FROM t", "SELECT … FROM t"),
        ("redis", "SET session:ann hunter2", "SET"),
        ("mongodb", '{"find": "users", "filter": {"name": "ann"}}', "op"),
    ],
)  # fmt: skip
def test_a_statement_loses_its_literals(system, statement, expected):
    assert describe(CLIENT, db__system=system, db__statement=statement).operation == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("GET /orders/1234/items?token=abc", "GET /orders/{id}/items"),
        ("GET /u/f47ac10b-58cc-4372-a567-0e02b2c3d479", "GET /u/{id}"),
        ("GET /product/OLJCESPC77", "GET /product/{id}"),
        ("GET /users/ann@example.com", "GET /users/***"),
        ("GET /api/v2/travel2service/oauth2", "GET /api/v2/travel2service/oauth2"),
    ],
)
def test_an_operation_loses_its_ids(name, expected):
    assert describe(SERVER, name).operation == expected


def test_an_answer_that_is_the_callers_own_doing_is_no_failure():
    assert not describe(CLIENT, error="", http__status_code=404).failed
    assert not describe(CLIENT, error="", rpc__grpc__status_code=5).failed
    assert describe(CLIENT, error="", http__status_code=429).failed
    assert describe(CLIENT, error="", rpc__status_code="UNAVAILABLE").failed
    assert describe(SERVER, http__status_code=503).failed


def test_secrets_reach_neither_an_error_nor_an_address():
    url = "redis://app:hunter2@cache:6379"
    said = describe(CLIENT, error=f"cannot reach {url}", url__full=url)
    assert (said.error, said.address) == ("cannot reach redis://***@cache:6379", "cache:6379")


def test_a_sampling_threshold_is_a_weight():
    states = ("", "ot=th:0", "ot=th:8", "a=b,ot=rv:1;th:c", "ot=th:fd70a4", "other=th:8", "ot=th:x")
    assert [round(weight_of(state)) for state in states] == [1, 1, 2, 4, 100, 1, 1]
