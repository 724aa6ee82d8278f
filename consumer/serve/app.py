"""The HTTP service of a worker."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.serve.access import Access, Address, parse_listen
from blamerank.consumer.serve.body import closing
from blamerank.consumer.serve.hooks import hook_routes
from blamerank.consumer.serve.investigator import Investigator
from blamerank.consumer.serve.mcp_server import build_server, http_app
from blamerank.consumer.serve.otlp import otlp_routes
from blamerank.consumer.serve.page_routes import page_routes
from blamerank.consumer.serve.responses import NoSuchIncidentError, error_response
from blamerank.consumer.serve.status import StatusReader
from blamerank.consumer.settings import Settings
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.leader.worker import Worker

_PING_S = 2.0


class _ForReaders:
    """Lets in those who may read. People are refused with a page, and agents with a line."""

    def __init__(self, app: ASGIApp, access: Access, for_agents: bool = False) -> None:
        self._app, self._access, self._for_agents = app, access, for_agents

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope))
        await (self._app if refusal is None else closing(refusal))(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        if self._for_agents and not self._access.may_call_tools(request.headers):
            return PlainTextResponse("This Origin may not call the tools.\n", 403)
        if self._access.may_read(request.headers):
            return None
        if self._for_agents:
            refusal: Response = PlainTextResponse("This needs the token (BLAMERANK_TOKEN).\n", 401)
        else:
            refusal = error_response(request, 401)
        refusal.headers["WWW-Authenticate"] = 'Basic realm="blamerank"'
        return refusal


def build_app(worker: Worker, settings: Settings, access: Access) -> Starlette:
    """Each prefix is under `/p/PREFIX`, and the first also at the root."""
    for_people = [Middleware(_ForReaders, access=access)]
    for_agents = [Middleware(_ForReaders, access=access, for_agents=True)]
    routes: list[BaseRoute] = [*_health_routes(worker)]
    mcp_apps = []
    settings = _with_own_address(settings)
    for prefix, store in worker.stores.items():
        investigator = Investigator(settings, prefix, is_local=False)
        mcp_apps.append(http_app(build_server(store, settings, investigator)))
        sources = settings.sources_for(prefix)
        own = [
            *hook_routes(store, sources, access, worker.metrics),
            *otlp_routes(store, sources, access, worker.metrics),
            *page_routes(
                store,
                settings,
                access,
                for_people,
                investigator,
                StatusReader(worker, store, settings),
            ),
            Route("/mcp", mcp_apps[-1], middleware=for_agents),
        ]
        # Starlette would read the braces of a hash tag as a path parameter.
        routes.append(Mount(f"/p/{prefix.replace('{', '').replace('}', '')}", routes=own))
        routes += own if len(mcp_apps) == 1 else []

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for app in mcp_apps:
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    def unavailable(request: Request, _: Exception) -> Response:
        return error_response(request, 503)

    def not_found(request: Request, _: Exception) -> Response:
        if request.method == "GET":
            return error_response(request, 404)
        return PlainTextResponse("Not Found", 404)  # a sender logs this, so it stays short

    def no_incident(request: Request, error: Exception) -> Response:
        return error_response(request, 404, str(error))

    return Starlette(
        routes=routes,
        lifespan=lifespan,
        exception_handlers={
            404: not_found,
            NoSuchIncidentError: no_incident,
            **dict.fromkeys(REDIS_ERRORS, unavailable),
        },
    )


def _with_own_address(settings: Settings) -> Settings:
    """Without `public_url`, tools link to the address listened on, if that is a single one."""
    if settings.public_url or not settings.listen:
        return settings
    host, port = parse_listen(settings.listen)
    if host in ("0.0.0.0", "::"):
        return settings
    host = f"[{host}]" if ":" in host else host
    return settings.model_copy(update={"public_url": f"http://{host}:{port}"})


def _health_routes(worker: Worker) -> list[Route]:
    async def healthz(_: Request) -> Response:
        """Alive. Redis being down is no reason to restart the worker."""
        hung = worker.hung()
        return JSONResponse({"alive": not hung, "hung": hung}, 503 if hung else 200)

    async def readyz(_: Request) -> Response:
        """An alert sent now would be taken, and answered without waiting for the compiler."""
        ready, states = worker.ready, worker.states()
        for prefix, store in worker.stores.items():
            try:
                await asyncio.wait_for(store.cursor(), _PING_S)
            except REDIS_ERRORS:
                ready, states[prefix] = False, "waiting for Redis"
        return JSONResponse({"ready": ready, "prefixes": states}, 200 if ready else 503)

    async def metrics(_: Request) -> Response:
        return Response(
            generate_latest(worker.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the worker handles them, and stops this server last


@asynccontextmanager
async def serving(app: Starlette, address: Address) -> AsyncIterator["asyncio.Task[None]"]:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise BlamerankError(
            f"cannot listen on {address.host}:{address.port}: {error.strerror}"
        ) from None
    # No access log: a query string may hold a secret.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=3
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield running
    finally:
        server.should_exit = True
        await running
