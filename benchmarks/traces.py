"""Folding spans, beside a bare loop that only parses the same requests and reads each span."""

import random
import time
import tracemalloc
from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.simulation.world import START
from blamerank.consumer.sources.traces.builder import Builder
from blamerank.consumer.sources.traces.entities import Entities
from blamerank.consumer.sources.traces.examples import Examples
from blamerank.consumer.sources.traces.fold import Fold
from blamerank.consumer.sources.traces.protobuf import read_protobuf
from blamerank.consumer.sources.traces.spans import CLIENT, NS, SERVER, WAIT_S, pack, unpack

_SERVICES, _DEPTH, _TRACES_PER_S = 20, 5, 100  # ten spans a trace
_SECONDS, _ROUNDS = 90, 3


def requests(seconds: int, since: float = START) -> Iterator[bytes]:
    """A request a second, with the attributes that the stock instrumentation sets."""
    rng = random.Random(0)
    for second in range(seconds):
        request, scopes = TracesData(), []
        for service in range(_SERVICES):
            resource = request.resource_spans.add()
            pod = f"s{service}-{second % 3}"
            _set(resource.resource, {"service.name": f"s{service}", "k8s.pod.name": pod})
            scopes.append(resource.scope_spans.add())
        for _ in range(_TRACES_PER_S):
            trace, parent, first = rng.randbytes(16), b"", rng.randrange(_SERVICES - _DEPTH)
            start, duration = int((since + second + rng.random()) * NS), rng.randrange(10**7, 10**8)
            for depth in range(2 * _DEPTH):
                service, item, route = first + depth // 2, rng.randrange(10**5), rng.randrange(5)
                span = scopes[service].spans.add(
                    trace_id=trace,
                    span_id=rng.randbytes(8),
                    parent_span_id=parent,
                    name="GET" if depth % 2 else f"GET /r{route}/{{id}}",
                    kind=CLIENT if depth % 2 else SERVER,
                    start_time_unix_nano=start + depth * 10**5,
                    end_time_unix_nano=start + duration - depth * 10**5,
                )
                _set(span, _attributes(depth, service, route, item))
                parent = span.span_id
        yield request.SerializeToString()


def _attributes(depth: int, service: int, route: int, item: int) -> dict[str, str | int]:
    if depth == 2 * _DEPTH - 1:
        statement = f"SELECT name, price FROM items{route} WHERE id = $1"
        database: dict[str, str | int] = {"db.system": "postgresql", "db.statement": statement}
        return database | {"db.name": "shop", "server.address": "db", "server.port": 5432}
    both: dict[str, str | int] = {
        "http.request.method": "GET",
        "http.response.status_code": 200,
        "network.protocol.version": "1.1",
        "user_agent.original": "python-requests/2.32",
        "server.address": f"s{service + depth % 2}",
        "server.port": 8080,
    }
    path = f"/r{route}/{item}"
    if depth % 2:
        return both | {"url.full": f"http://s{service + 1}:8080{path}"}
    return both | {"url.path": path, "url.scheme": "http", "http.route": f"/r{route}/{{id}}"}


def _set(holder: Any, attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        field = "int_value" if isinstance(value, int) else "string_value"
        holder.attributes.add(key=key, value={field: value})


def bare(bodies: list[bytes]) -> None:
    for body in bodies:
        for resource in TracesData.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                for span in scope.spans:
                    _ = span.name, span.start_time_unix_nano, span.end_time_unix_nano
                    for pair in span.attributes:
                        value = pair.value
                        _ = pair.key, value.string_value or value.int_value


def fold(bodies: list[bytes]) -> None:
    """All that a worker and the leader do, but for HTTP and Redis."""
    names = Names(NamesConfig())
    folding, events = Fold(Entities(names), Examples()), 0
    for second, body in enumerate(bodies):
        builder = Builder(names)
        for _ in read_protobuf(body, builder):
            pass
        folding.add(unpack(pack(builder.take())))
        events += len(folding.advance(START + second - WAIT_S))
    events += len(folding.advance(START + len(bodies) + WAIT_S))
    assert events and not builder.rejected and not folding.left_out.total()


def _seconds(work: Any, bodies: list[bytes]) -> float:
    started = time.process_time()
    work(bodies)
    return time.process_time() - started


def _peak_mib(bodies: list[bytes]) -> float:
    tracemalloc.start()
    fold(bodies)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def main() -> None:
    many = list(requests(10 * _SECONDS))
    few, spans = many[:_SECONDS], _SECONDS * _TRACES_PER_S * 2 * _DEPTH
    fold(few[:20])  # loads the kernels
    rounds = [(_seconds(bare, few), _seconds(fold, few)) for _ in range(_ROUNDS)]
    bare_s, fold_s = map(min, zip(*rounds, strict=True))
    print(f"bare loop: {spans / bare_s:,.0f} spans a second of CPU")
    print(f"fold: {spans / fold_s:,.0f}, or {bare_s / fold_s:.2f} of that (the aim: 0.5 or more)")
    longer = _seconds(fold, many) / fold_s
    print(
        f"{10 * spans:,} spans take {longer:.1f} times as long as {spans:,} (the aim: 12 or less)"
    )
    print(
        f"peak memory: {_peak_mib(few):.0f} MiB, and {_peak_mib(many):.0f} MiB for ten times more"
    )
