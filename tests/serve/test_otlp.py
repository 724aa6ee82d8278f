import asyncio
import gzip
import logging
import random
import time
from types import SimpleNamespace

import httpx
import orjson
import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.instrumentation.logging.handler import LoggingHandler
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as otlp
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from redis import ConnectionError as RedisDown
from starlette.applications import Starlette

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import dump_events, parse_event
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.serve.access import Access
from blamerank.consumer.serve.otlp import ENTRY_GAP_S, EVENTS_PER_ENTRY, MAX_BODY_BYTES, otlp_routes
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.logs.folding import OTHER_LINES
from blamerank.consumer.sources.logs.otlp import read_export
from blamerank.consumer.streams.leader.metrics import Metrics

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
T0 = 1_700_000_010


def pairs(**fields):
    return [{"key": k.replace("_", "."), "value": {"stringValue": v}} for k, v in fields.items()]


def record(text, severity=17, **more):
    fields = {"timeUnixNano": str(T0 * 10**9), "severityNumber": severity}
    return fields | {"body": {"stringValue": text}} | more


def as_json(records, service="cart"):
    resource = {"attributes": pairs(service_name=service)}
    logs = {"resource": resource, "scopeLogs": [{"logRecords": records}]}
    return orjson.dumps({"resourceLogs": [logs]})


def as_protobuf(texts, service="cart"):
    request = otlp.ExportLogsServiceRequest()
    logs = request.resource_logs.add(schema_url="x")
    logs.resource.attributes.add(key="service.name").value.string_value = service
    scope = logs.scope_logs.add()
    for text in texts:
        scope.log_records.add(
            time_unix_nano=T0 * 10**9, severity_number=17
        ).body.string_value = text
    return request.SerializeToString()


def post(*requests, down=False):
    """Post each (body, headers) at once. Returns the answers, and the entries for the stream."""
    entries = []

    async def append(events):
        if down:
            raise RedisDown
        entries.append([parse_event(event) for event in orjson.loads(dump_events(events))])

    store = SimpleNamespace(append=append, keys=SimpleNamespace(prefix="test"))
    route, _ = otlp_routes(store, SourcesConfig(), Access(Settings(), "127.0.0.1"), Metrics())

    async def send():
        transport = httpx.ASGITransport(Starlette(routes=[route]))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            posts = (client.post("/v1/logs", content=body, headers=h) for body, h in requests)
            return await asyncio.gather(*posts)

    return asyncio.run(send()), entries


def test_the_real_sdk_reaches_the_stream_masked_and_folded_and_needs_the_token(
    worker, client, prefix
):
    with worker(token="s3cret") as running:
        exporter = OTLPLogExporter(
            f"{running.http}/v1/logs",
            headers={"Authorization": "Bearer s3cret"},
            compression=Compression.Gzip,
        )
        resource = {"service.name": "cart", "k8s.pod.name": "cart-0", "k8s.node.name": "n1"}
        provider = LoggerProvider(Resource(resource))
        provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
        log = logging.Logger("cart")
        log.addHandler(LoggingHandler(logger_provider=provider))
        for n in range(200):
            log.info("order %d failed, as planned", n)
            log.error("order %d lost", n, exc_info=OSError("redis://app:hunter2@cache is down"))
        provider.shutdown()
        assert running.post("/v1/logs", content=as_json([]), headers=JSON).status_code == 401
    entries = [orjson.loads(fields[b"data"]) for _, fields in client.xrange(f"{prefix}:events")]
    events = [event for entry in entries for event in entry if event["type"] == "log"]
    assert sum(event.get("count", 1) for event in events) == 200 and len(events) < 10
    first = events[0]
    assert first["message"] == "order 0 lost: OSError: redis://***@cache is down"
    assert (first["service"], first["instance"], first["node"]) == ("cart", "cart-0", "n1")


def test_json_is_read_as_the_specification_and_as_untidy_senders_write_it():
    records = [
        record("slow", 13, traceId="5b8efff798038103d269b633813fc60c", flags=1, new=[]),
        record("gone", "SEVERITY_NUMBER_FATAL", timeUnixNano=(T0 + 1) * 10**9, attributes=None),
        record('{"level":"error","msg":"lost"}', 0, timeUnixNano="0"),
        record("", body={"kvlistValue": {"values": pairs(msg="pay", error="full")}}),
        record("ahead", timeUnixNano=str(2**63)),
        record("it failed", 9),
        record("served", None),
    ]
    body = gzip.compress(b"\xef\xbb\xbf" + as_json(records))
    headers = {"Content-Type": "application/json; charset=utf-8", "Content-Encoding": "gzip"}
    [answer], [events] = post((body, headers))
    assert (answer.status_code, answer.json()) == (200, {})
    levels = {event.message: event.level for event in events}
    assert levels == {"slow": "warning", "gone": "fatal"} | dict.fromkeys(
        ["lost", "pay: full", "ahead"], "error"
    )
    assert events[0].ts == T0 and events[-1].ts <= time.time() + 0.001


def test_bad_records_are_a_partial_success_in_the_senders_own_format():
    records = [record("kept"), record("bad", timeUnixNano="noon"), record("x" * 300_000)]
    nameless = as_protobuf(["a", "b"], "unknown_service:java")
    answers, [[event]] = post((as_json(records), JSON), (nameless, PROTOBUF))
    assert event.message == "kept"
    assert answers[0].json()["partialSuccess"]["rejectedLogRecords"] == "2"
    partial = otlp.ExportLogsServiceResponse.FromString(answers[1].content).partial_success
    assert partial.rejected_log_records == 2 and "service.name" in partial.error_message


def test_a_failed_request_counts_although_it_is_logged_as_information():
    lines = [f'10.0.0.9 - "GET /cart HTTP/1.1" {status} 0' for status in (200, 503)]
    _, [[event]] = post((as_json([record(line, 9) for line in lines]), JSON))
    assert (event.level, event.message) == ("error", lines[1])


def test_lines_about_different_servers_are_not_folded_together():
    lines = [
        f"dial 127.0.0.1:{port} from 10.0.0.1:{40000 + n}" for n, port in enumerate([80, 81, 80])
    ]
    _, [events] = post((as_protobuf(lines), PROTOBUF))
    assert [event.count for event in events] == [2, 1]


def test_half_an_emoji_costs_neither_the_batch_nor_its_record():
    body = as_json([record("kept"), record("escape HALF"), record("bytes CUT")])
    body = body.replace(b"HALF", rb"\ud83d").replace(b"CUT", "\U0001f600".encode()[:2])
    [answer], [events] = post((body, JSON))
    assert answer.json() == {}
    assert [event.message for event in events] == ["kept", "escape \ufffd", "bytes \ufffd"]


def test_a_collectors_full_batch_of_long_lines_is_taken():
    body = as_protobuf(["order lost\n" + "\tat shop.Orders.save(Orders.java:7)\n" * 80] * 8192)
    [answer], [[event]] = post((gzip.compress(body, 1), PROTOBUF | {"Content-Encoding": "gzip"}))
    assert len(body) > 20 * 2**20 and (answer.status_code, event.count) == (200, 8192)


def test_a_refusal_says_why_and_stores_nothing():
    answers, entries = post(
        (as_protobuf(["a", "b"])[:-5], PROTOBUF),
        (orjson.dumps([record("a")]), JSON),
        (orjson.dumps({"resourceSpans": [record("a")]}), JSON),
        (as_json([record("a")]), {"Content-Type": "text/plain"}),
        (gzip.compress(bytes(MAX_BODY_BYTES + 1), 1), PROTOBUF | {"Content-Encoding": "gzip"}),
    )
    assert [answer.status_code for answer in answers] == [400, 400, 400, 415, 413] and not entries
    assert "cut short" in Status.FromString(answers[0].content).message
    assert "resourceLogs" in answers[2].json()["message"]
    answers, _ = post(*[(as_protobuf(["a"]), PROTOBUF)] * 3, down=True)
    assert {(a.status_code, a.headers["Retry-After"]) for a in answers} == {(503, "2")}


def test_a_flood_of_requests_reaches_the_stream_at_a_bounded_rate_and_loses_no_count():
    rng = random.Random(0)

    def junk():
        return "".join(rng.choices("abc ", k=30)) + "."

    flood = [(as_protobuf([junk() for _ in range(100)], "web"), PROTOBUF) for _ in range(20)]
    started = time.monotonic()
    answers, entries = post(*flood, (as_protobuf(["disk is full"], "db"), PROTOBUF))
    events = [event for entry in entries for event in entry]
    assert {answer.status_code for answer in answers} == {200}
    assert sum(event.count for event in events) == 2001
    assert len(entries) <= 1 + (time.monotonic() - started) / ENTRY_GAP_S
    assert max(map(len, entries)) <= EVENTS_PER_ENTRY
    assert {OTHER_LINES, "disk is full"} <= {event.message for event in events}


def test_a_small_sender_is_not_kept_waiting_behind_a_flood():
    flood = (as_protobuf([f"order {n} failed " + "x" * 9000 for n in range(500)], "web"), PROTOBUF)
    answers, entries = post(flood, flood, (as_protobuf(["disk is full"], "db"), PROTOBUF))
    assert [answer.status_code for answer in answers] == [200, 429, 200]
    assert [(e.service, e.count) for entry in entries for e in entry] == [("db", 1), ("web", 500)]


def test_lines_that_are_all_unlike_are_still_all_counted():
    rng = random.Random(0)
    texts = ["".join(rng.choices("abc ", k=30)) + "." for _ in range(2000)]
    _, entries = post((as_protobuf(texts), PROTOBUF))
    assert sum(event.count for entry in entries for event in entry) == 2000


def test_a_large_body_leaves_the_event_loop_to_others():
    body = as_protobuf([f"order {n} failed" for n in range(5000)])

    async def turns():
        reading = asyncio.create_task(read_export(body, False, Names(NamesConfig()), T0 + 1))
        count = 0
        while not reading.done():
            count += await asyncio.sleep(0.001, 1)
        return count

    assert asyncio.run(turns()) > 10


@pytest.mark.parametrize("is_json", [False, True])
@given(st.data())
def test_a_damaged_body_is_read_or_refused(is_json, data):
    body = bytearray(as_json([record("a")]) if is_json else as_protobuf(["a", "b"]))
    body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    try:
        export = asyncio.run(read_export(bytes(body), is_json, Names(NamesConfig()), T0 + 1))
    except InvalidEventError as error:
        assert str(error).startswith("not OTLP logs")
    else:
        for event in orjson.loads(dump_events(export.fold.events())):
            parse_event(event)
