"""Jaeger and Tempo: a real Jaeger for the v1 API, and stand-ins written from the references."""

import asyncio
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import orjson
import pytest

from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.events import Edge, Sample
from blamerank.consumer.investigation import investigate
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.poller import TraceSource
from blamerank.consumer.sources.traces.spans import SERVER
from blamerank.consumer.streams.private import free_port
from tests.servers import Process, need, status_of, wait_for
from tests.traces.spans import KINDS, NAMES, T0, as_otlp, folded, kpis, shop, span

SPANS = shop("lock", seconds=240, onset=180)
STATEMENT = 'in "SELECT * FROM words WHERE id = ?"'


class Stores:
    """Jaeger without its v1 search, and Tempo. Each method gives a reply, or None for a 404."""

    def __init__(self, spans):
        self.spans, self.is_down, self.asked = spans, False, []

    def matching(self, start, end, least, limit, service=None):
        found = (it for it in self.spans if start <= T0 + it.start < end and it.duration >= least)
        return list({it.trace: 0 for it in found if service in (None, it.service)})[: int(limit)]

    def whole(self, traces):
        return [it for it in self.spans if it.trace in traces]

    def answer(self, path, query):
        if path == "/api/v3/services":
            return {"services": ["jaeger", *{it.service for it in self.spans}]}
        if path == "/api/v3/traces":
            ends = (query[f"query.startTime{end}"] for end in ("Min", "Max"))
            start, end = (datetime.fromisoformat(text).timestamp() for text in ends)
            least = int(query.get("query.durationMin", "0s")[:-1])
            self.asked.append(service := query["query.serviceName"])
            found = self.matching(start, end, least, query["query.searchDepth"], service)
            return {"result": as_otlp(self.whole(set(found)))} if found else None
        if path == "/api/search":
            least = int(query["q"].strip("{duration>=s}") or 0)
            found = self.matching(int(query["start"]), int(query["end"]), least, query["limit"])
            return {"traces": [{"traceID": f"{trace:x}"} for trace in found]}
        if path.startswith("/api/traces/"):
            spans = self.whole({int(path.rpartition("/")[2], 16)})
            return {"batches": as_otlp(spans, stock=True)["resourceSpans"]}
        return None


@contextmanager
def serving(spans):
    stores = Stores(spans)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            reply = stores.answer(url.path, dict(parse_qsl(url.query)))
            self.send_response(503 if stores.is_down else 404 if reply is None else 200)
            self.end_headers()
            self.wfile.write(orjson.dumps(reply))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stores.url = f"http://127.0.0.1:{server.server_port}"
        yield stores
        server.shutdown()


def ask(name, url, record=None, **settings):
    config = SourcesConfig(**{name: {"url": url, "backfill_s": 240} | settings})
    return asyncio.run(investigate(config, EngineSettings(), T0 + 240, "web", None, record))


@pytest.mark.parametrize("name", ["jaeger", "tempo"])
def test_ask_reads_a_store(name):
    with serving(SPANS) as stores:
        assert STATEMENT in ask(name, stores.url).lead["prompt"]
        assert stores.asked.count("catalog") <= stores.asked.count("web") / 4
        assert "jaeger" not in stores.asked


def test_ask_says_when_a_store_is_cut_off_down_or_something_else():
    with serving(SPANS) as stores:
        assert "more traces than `jaeger.limit`" in ask("jaeger", stores.url, limit=5).lacked[0]
        with pytest.raises(BlamerankError, match="no Tempo query API there"):
            ask("tempo", f"{stores.url}/elsewhere")
        stores.is_down = True
        with pytest.raises(BlamerankError, match="jaeger cannot be read: HTTP 503"):
            ask("jaeger", stores.url)


def test_polling_counts_each_span_once_catches_up_after_an_outage_and_finds_long_spans():
    spans = [*shop(seconds=120), span("batch", SERVER, 31, 50)]

    async def nothing():
        return
        yield

    async def poll(stores):
        config = SourcesConfig(jaeger={"url": stores.url})
        source, events, problems = (
            TraceSource(config, Entities(NAMES), Examples(), nothing),
            [],
            set(),
        )
        for now in range(20, 140, 5):
            stores.is_down = 40 <= now < 70
            stores.spans = [it for it in spans if it.start + it.duration + 5 <= now]
            found = await source.poll(T0, T0 + now)
            events += found.events
            problems.add(found.problem[:16])
        await source.aclose()
        return events, problems

    def measured(events):
        return [(it.ts, it.kpis) for it in events if type(it) in (Sample, Edge)]

    with serving(spans) as stores:
        events, problems = asyncio.run(poll(stores))
    assert problems == {"", "jaeger: HTTP 503"}
    assert measured(events) == measured(folded(spans, until=120))
    assert kpis(events, "batch", operation="op")["latency_p50"] == 50


def test_a_real_jaeger(tmp_path):
    listeners = (
        *("query.http-server.", "collector.zipkin.", "query.grpc-server.", "admin.http."),
        *("collector.grpc-server.", "collector.http-server.", "http-server."),
        *(
            f"processor.{it}.server-"
            for it in ("zipkin-compact", "jaeger-compact", "jaeger-binary")
        ),
    )
    addresses = {name: f"127.0.0.1:{free_port()}" for name in listeners}
    addresses["reporter.grpc."] = addresses["collector.grpc-server."]
    flags = [f"--{name}host-port={address}" for name, address in addresses.items()]
    url, intake = (f"http://{addresses[name]}" for name in listeners[:2])
    zipkin = [
        {
            **{"traceId": f"{it.trace:032x}", "id": f"{it.id:016x}", "name": it.name},
            **({"parentId": f"{it.parent:016x}"} if it.parent else {}),
            "kind": KINDS[it.kind].upper(),
            "timestamp": round((T0 + it.start) * 1e6),
            "duration": round(it.duration * 1e6),
            "localEndpoint": {"serviceName": it.service},
            "tags": it.attributes | it.resource,
        }
        for it in SPANS
    ]
    quiet = {"JAEGER_DISABLED": "true"}  # it would trace itself, to the default port
    with Process([need("jaeger-all-in-one"), *flags], tmp_path / "jaeger.log", quiet):
        wait_for(lambda: status_of(f"{url}/api/services") == 200 and status_of(intake))
        httpx.post(f"{intake}/api/v2/spans", json=zipkin, trust_env=False).raise_for_status()
        wait_for(lambda: status_of(f"{url}/api/traces/{zipkin[-1]['traceId']}") == 200)
        events = []
        assert STATEMENT in ask("jaeger", url, events.append).lead["prompt"]
        assert kpis(events, "catalog", version="1.4.2")
