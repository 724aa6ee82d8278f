"""Webhooks. A 200 means that the events are in Redis, and any other answer that none is."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import parse_qs
from weakref import WeakKeyDictionary

import structlog
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import MAX_ENTRY_BYTES, Event, dump_events, load_json
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.serve.access import Access
from blamerank.consumer.serve.body import DEADLINE_S, RefusedError, closing, posted_body
from blamerank.consumer.sources.alerts.alertmanager import parse_alerts
from blamerank.consumer.sources.changes.deployments import parse_git_event
from blamerank.consumer.sources.changes.flux import parse_flux
from blamerank.consumer.sources.changes.hook import parse_changes
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.leader.metrics import Metrics
from blamerank.consumer.streams.store import Store

# The events of one request, together. They outgrow its body by what each alert repeats.
_MAX_EVENT_BYTES = 16 * 2**20
# A body beyond either of these may take much time or memory to parse.
_LIGHT_BYTES = 16 * 2**10
_LIGHT_OBJECTS = 64

_log = structlog.get_logger()
# One per server, whose prefixes share an `Access`.
_heavy_turns = WeakKeyDictionary[Access, asyncio.Lock]()

Parser = Callable[[bytes, float], Sequence[Event]]


def hook_routes(
    store: Store, config: SourcesConfig, access: Access, metrics: Metrics
) -> list[Route]:
    names, git = Names(config.names), config.git
    parsers: dict[str, Parser] = {
        "alertmanager": lambda body, now: parse_alerts(load_json(body), names, now),
        "flux": lambda body, now: parse_flux(load_json(body), names, now),
        "git": lambda body, now: parse_git_event(load_json(body), git, names, now),
        "change": lambda body, now: parse_changes(_json_or_form(body), git, names, now),
    }
    receiver = _Receiver(store, access)

    def route(path: str, hook: str) -> Route:
        async def receive(request: Request) -> ASGIApp:
            code, answer = await receiver.take(request, hook, parsers[hook])
            metrics.webhooks.labels(store.keys.prefix, hook, code).inc()
            if code == 200:
                return JSONResponse(answer)
            _log.warning("webhook refused", hook=hook, code=code, **answer)
            return closing(JSONResponse(answer, code))

        return Route(path, receive, methods=["POST"])

    routes = [route(f"/hooks/{hook}", hook) for hook in parsers]
    # Where Prometheus posts when it takes this service for an Alertmanager.
    return [*routes, route("/api/v2/alerts", "alertmanager")]


class _Receiver:
    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access

    async def take(self, request: Request, hook: str, parse: Parser) -> tuple[int, dict[str, Any]]:
        try:
            async with posted_body(request, self._access) as body:
                now = round(time.time(), 3)
                if len(body) <= _LIGHT_BYTES and body.count(b"{") <= _LIGHT_OBJECTS:
                    return 200, await self._deliver(hook, _events(parse, body, now))
                return 200, await self._take_heavy(hook, parse, body, now)
        except RefusedError as error:
            return error.status, {"error": str(error)}
        except InvalidEventError as error:
            return 400, {"error": str(error)}
        except REDIS_ERRORS as error:  # Alertmanager retries a 5xx, and never a 429
            return 503, {"error": f"Redis cannot take the events: {type(error).__name__}"}

    async def _take_heavy(
        self, hook: str, parse: Parser, body: bytes, now: float
    ) -> dict[str, int]:
        """One at a time, to bound memory, and in a thread, to keep the lease and health checks."""
        turn = _heavy_turns.setdefault(self._access, asyncio.Lock())
        try:
            await asyncio.wait_for(turn.acquire(), DEADLINE_S)
        except TimeoutError:
            raise RefusedError(503, "too many large requests are waiting; send it again") from None
        try:
            return await self._deliver(hook, await asyncio.to_thread(_events, parse, body, now))
        finally:
            turn.release()

    async def _deliver(self, hook: str, events: Sequence[Event]) -> dict[str, int]:
        added = await self._store.deliver(hook, events)
        return {"events": added, "redelivered": len(events) - added}


def _events(parse: Parser, body: bytes, now: float) -> Sequence[Event]:
    """What the worker would set aside for its size is refused here, while the sender can hear."""
    events, total = parse(body, now), 0
    for event in events:
        total += (size := len(dump_events(event)))
        if size > MAX_ENTRY_BYTES or total > _MAX_EVENT_BYTES:
            raise RefusedError(413, "its events are too large to store; send fewer at once")
    return events


def _json_or_form(body: bytes) -> Any:
    """`curl -d service=cart` sends a form, and `curl -d '{...}'` JSON under the same type."""
    if not (body[:1].isalpha() and b"=" in body):
        return load_json(body)
    try:
        form = parse_qs(body.decode().strip(), keep_blank_values=True, max_num_fields=200)
    except ValueError as error:
        raise InvalidEventError(f"not a valid form: {error}") from None
    return {key: ",".join(values) for key, values in form.items()}
