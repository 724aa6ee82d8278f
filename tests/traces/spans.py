"""Spans for tests, as plain records, and the formats that they travel in."""

import base64
import random
from itertools import count
from typing import NamedTuple

import orjson
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from blamerank.consumer.events import Edge, Sample
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.traces.builder import Builder
from blamerank.consumer.sources.traces.documents import read_json
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.fold import Fold
from blamerank.consumer.sources.traces.spans import CLIENT, SERVER

T0 = 1_700_000_100  # the start of a step
NAMES = Names(NamesConfig())
KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
_ids = count(1)


class Span(NamedTuple):
    service: str
    kind: int
    name: str
    start: float  # seconds after T0
    duration: float
    trace: int
    id: int
    parent: int
    error: str | None
    attributes: dict
    resource: dict
    state: str


def span(service, kind, start, duration, parent=None, name="op", error=None, **more):
    """Keywords are `resource`, `state`, and attributes with `_` for each dot."""
    resource, state = more.pop("resource", {}), more.pop("state", "")
    attributes = more.pop("attributes", {}) | {k.replace("_", "."): v for k, v in more.items()}
    own = next(_ids)
    ids = (parent.trace, own, parent.id) if parent else (own * 7919, own, 0)
    return Span(service, kind, name, start, duration, *ids, error, attributes, resource, state)


def _pairs(values):
    return [
        {"key": key, "value": {"intValue": str(it)} if type(it) is int else {"stringValue": it}}
        for key, it in values.items()
    ]


def _micros(seconds):
    return round(seconds * 1e6)


def as_otlp(spans, stock=False):
    """`stock` is protobuf's own JSON, with Base64 ids and the names of enums."""

    def encoded(number, size):
        data = number.to_bytes(size) if number else b""
        return base64.b64encode(data).decode() if stock else data.hex()

    groups = {}
    for it in spans:
        start = T0 * 10**6 + _micros(it.start)
        record = {
            "traceId": encoded(it.trace, 16),
            "spanId": encoded(it.id, 8),
            "parentSpanId": encoded(it.parent, 8),
            "traceState": it.state,
            "name": it.name,
            "kind": f"SPAN_KIND_{KINDS[it.kind].upper()}" if stock else it.kind,
            "startTimeUnixNano": str(start * 1000),
            "endTimeUnixNano": str((start + _micros(it.duration)) * 1000),
            "attributes": _pairs(it.attributes),
        }
        if it.error is not None:
            record["status"] = {"code": "STATUS_CODE_ERROR" if stock else 2}
            thrown = {"name": "exception", "attributes": _pairs({"exception.message": it.error})}
            record["events"] = [thrown | {"timeUnixNano": record["endTimeUnixNano"]}]
        groups.setdefault((("service.name", it.service), *it.resource.items()), []).append(record)
    return {
        "resourceSpans": [
            {"resource": {"attributes": _pairs(dict(resource))}, "scopeSpans": [{"spans": records}]}
            for resource, records in groups.items()
        ]
    }


def as_protobuf(spans):
    return ParseDict(as_otlp(spans, stock=True), TracesData()).SerializeToString()


def as_jaeger(spans):
    def tags(values):
        return [{"key": key, "type": "string", "value": value} for key, value in values.items()]

    traces = {}
    for it in spans:
        trace = traces.setdefault(it.trace, {"spans": [], "processes": {}})
        process = f"p{len(trace['processes'])}"
        trace["processes"][process] = {"serviceName": it.service, "tags": tags(it.resource)}
        parent = {"refType": "CHILD_OF", "spanID": f"{it.parent:x}"}
        marks = {"span.kind": KINDS[it.kind], "w3c.tracestate": it.state}
        trace["spans"].append(
            {
                "traceID": f"{it.trace:x}",
                "spanID": f"{it.id:x}",
                "operationName": it.name,
                "references": [parent] if it.parent else [],
                "startTime": T0 * 10**6 + _micros(it.start),
                "duration": _micros(it.duration),
                "processID": process,
                "tags": tags(it.attributes | marks | {"error": it.error is not None}),
                "logs": [{"fields": tags({"exception.message": it.error})}] if it.error else [],
            }
        )
    return {"data": list(traces.values())}


def read(body, reader=read_json):
    """The batch, and what was rejected."""
    builder = Builder(NAMES)
    for _ in reader(body if isinstance(body, bytes) else orjson.dumps(body), builder):
        pass
    return builder.take(), builder.rejected


def new_fold():
    return Fold(Entities(NAMES), Examples(), counted_s=T0)


def folded(spans, until=15, fold=None):
    fold = fold or new_fold()
    fold.add(read(as_otlp(spans))[0])
    return fold.advance(T0 + until)


def kpis(events, service, caller=None, **part):
    """The latest KPIs of a service, of one part of it, or of the calls to it."""
    wanted = dict.fromkeys(("instance", "operation", "version")) | part
    for event in reversed(events):
        if caller and type(event) is Edge and (event.caller, event.callee) == (caller, service):
            return event.kpis
        is_own = not caller and type(event) is Sample and event.service == service
        if is_own and all(getattr(event, key) == value for key, value in wanted.items()):
            return event.kpis
    return None


def shop(fault=None, seconds=420, onset=330):
    """Twice a second web calls catalog, with its database, or checkout, with a third party."""
    rng, spans = random.Random(1), []
    for tick in range(seconds * 2):
        at, now = tick / 2 + rng.random() / 4, fault if tick >= 2 * onset else None
        route = ("/search", "/products", "/pay")[tick % 3]
        callee = "checkout" if route == "/pay" else "catalog"
        inner, own, gap, outer = (rng.uniform(0.8, 1.2) * it for it in (0.01, 0.01, 0.002, 0.004))
        inner += {("lock", "/search"): 2, ("partner", "/pay"): 2}.get((now, route), 0)
        own += (now, callee) == ("busy", "catalog")
        gap += (now, callee) == ("network", "checkout")
        version = "1.5.0" if now == "version" and callee == "catalog" and tick % 2 else "1.4.2"
        error = "KeyError: 'price'" if (now, route) == ("route", "/search") else None
        error = "ValueError: no currency" if version == "1.5.0" else error
        is_dead = (now, callee) == ("killed", "checkout")
        served = 0.0 if is_dead else inner + own
        failed = "" if error or is_dead else None

        web = span("web", SERVER, at, served + gap + outer, None, f"GET {route}", failed)
        url = f"http://localhost:{8001 + (callee == 'catalog')}{route}?q={tick}"
        call = span("web", CLIENT, at, served + gap, web, "GET", failed, url_full=url)
        spans += [web, call]
        if is_dead:
            continue
        resource = {"service.version": version}
        answer = span(callee, SERVER, at, served, call, f"GET {route}", error, resource=resource)
        sql = f"SELECT * FROM {'words' if route == '/search' else 'products'} WHERE id = {tick}"
        peer = {"db_system": "postgresql", "db_statement": sql, "server_address": "db"}
        peer = {"url_full": "https://api.partner.com/charge"} if callee == "checkout" else peer
        spans += [answer, span(callee, CLIENT, at, inner, answer, resource=resource, **peer)]
    return spans
