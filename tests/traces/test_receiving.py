"""`POST /v1/traces`, and how spans that reach different workers meet in Redis."""

import asyncio
import time

import httpx
import orjson
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind
from starlette.applications import Starlette

from blamerank.consumer.events import Log, parse_event
from blamerank.consumer.serve.access import Access
from blamerank.consumer.serve.otlp import otlp_routes
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.poller import TraceSource
from blamerank.consumer.sources.traces.spans import CLIENT, SERVER
from blamerank.consumer.streams import spans as inbox
from blamerank.consumer.streams.leader.metrics import Metrics
from blamerank.consumer.streams.store import open_store
from tests.servers import wait_for
from tests.traces.spans import NAMES, T0, as_otlp, as_protobuf, span

JSON, PROTOBUF = ({"content-type": f"application/{it}"} for it in ("json", "x-protobuf"))


@pytest.fixture
def scene(redis_url, prefix):
    """Run `story(post, poll, store)`. Each post has a new worker, and each poll a new leader."""
    settings = Settings(redis=redis_url, prefix=prefix)

    async def run(story):
        async with open_store(settings) as store:

            async def post(body, headers):
                routes = otlp_routes(store, settings, Access(settings, "127.0.0.1"), Metrics())
                async with httpx.AsyncClient(
                    transport=httpx.ASGITransport(Starlette(routes=routes))
                ) as client:
                    return await client.post(
                        "http://localhost/v1/traces", content=body, headers=headers
                    )

            async def poll(since=0.0):
                source = TraceSource(
                    settings, Entities(NAMES), Examples(), inbox.SpanReader(store).read
                )
                return await source.poll(since, time.time() + 30)

            await story(post, poll, store)

    return lambda story: asyncio.run(run(story))


def measured(events, kpi):
    return [event.kpis[kpi] for event in events if kpi in (getattr(event, "kpis", 0) or ())]


def test_pieces_meet_whatever_their_clocks_and_a_new_leader_repeats_no_step(scene):
    async def story(post, poll, store):
        call = span("web", CLIENT, time.time() - T0 - 40, 1.0)
        answer = span("cart", SERVER, call.start + 3600, 0.75, call)
        assert (await post(as_protobuf([answer]), PROTOBUF)).content == b""
        assert (await post(orjson.dumps(as_otlp([call])), JSON)).json() == {}
        first = await poll()
        assert measured(first.events, "network_time_p50") == [0.25]
        assert (await poll()).events[:2] == first.events[:2]  # had the first leader died before
        assert not measured((await poll(first.until)).events, "latency_p50")
        assert not await store.redis.exists(store.keys.events)
        assert 0 < await store.redis.ttl(store.keys.spans) <= inbox.KEPT_S

    scene(story)


def test_bad_spans_are_a_partial_success_and_a_bad_body_is_refused(scene):
    async def story(post, poll, _):
        good = span("web", SERVER, time.time() - T0, 0.5)
        spans = [good, good._replace(id=0), span("web", SERVER, 0, 1)]
        partial = (await post(orjson.dumps(as_otlp(spans)), JSON)).json()["partialSuccess"]
        assert partial["rejectedSpans"] == "2" and "clock" in partial["errorMessage"]
        answer = await post(as_protobuf(spans), PROTOBUF)
        assert (
            ExportTraceServiceResponse.FromString(answer.content).partial_success.rejected_spans
            == 2
        )
        assert set(measured((await poll()).events, "latency_p50")) == {0.5}
        for body, headers in ((b"\x0a\x7f", PROTOBUF), (b"{", JSON)):
            assert (await post(body, headers)).status_code == 400

    scene(story)


def test_past_the_budget_senders_are_told_to_wait_and_leads_say_so(scene):
    async def story(post, poll, store):
        await store.redis.set(store.keys.span_budget, inbox.BUDGET_BYTES, ex=60)
        body = as_protobuf([span("web", SERVER, time.time() - T0, 0.5)])
        for _ in range(3):
            answer = await post(body, PROTOBUF)
            assert (answer.status_code, answer.headers["retry-after"]) == (429, "2")
        assert await store.redis.xlen(store.keys.spans) == 1
        assert "some are refused" in (await poll()).warnings[0]

    scene(story)


@pytest.mark.extended
def test_the_real_sdk_at_two_workers_reaches_the_log_as_series_only(worker, client, prefix):
    def tracer_of(service, running):
        exporter = OTLPSpanExporter(
            f"{running.http}/v1/traces",
            headers={"Authorization": "Bearer s3cret"},
            compression=Compression.Gzip,
        )
        providers.append(TracerProvider(resource=Resource({"service.name": service})))
        providers[-1].add_span_processor(BatchSpanProcessor(exporter))
        return providers[-1].get_tracer("test")

    def logged():
        entries = [orjson.loads(it[b"data"]) for _, it in client.xrange(f"{prefix}:events")]
        return [parse_event(event) for entry in entries for event in entry]

    providers = []
    with worker(token="s3cret") as first, worker(token="s3cret") as second:
        web, cart = tracer_of("web", first), tracer_of("cart", second)
        for _ in range(20):
            with (
                pytest.raises(KeyError),
                web.start_as_current_span("GET", kind=SpanKind.CLIENT),
                cart.start_as_current_span("GET /cart", kind=SpanKind.SERVER),
            ):
                raise KeyError("price")
        for provider in providers:
            provider.shutdown()
        assert first.post("/v1/traces", content=b"", headers=PROTOBUF).status_code == 401
        wait_for(lambda: sum(it.count for it in logged() if type(it) is Log) == 20)
    assert {it.message for it in logged() if type(it) is Log} == {"GET /cart: KeyError: 'price'"}
    assert set(measured(logged(), "unanswered")) == {0} and len(logged()) < 20
