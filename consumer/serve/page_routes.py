"""The routes of the pages."""

import re
import time
from collections.abc import Sequence
from urllib.parse import urlencode

from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.moments import parse_moment
from blamerank.consumer.serve import pages, verdicts
from blamerank.consumer.serve.access import Access
from blamerank.consumer.serve.investigator import Investigator
from blamerank.consumer.serve.listing import Filters
from blamerank.consumer.serve.responses import (
    address_of,
    error_response,
    incident_of,
    page_response,
)
from blamerank.consumer.serve.status import StatusReader
from blamerank.consumer.serve.verdict_form import take_verdict
from blamerank.consumer.settings import Settings
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import flatten, format_time


def page_routes(
    store: Store,
    settings: Settings,
    access: Access,
    guard: Sequence[Middleware],
    investigator: Investigator,
    status_reader: StatusReader,
) -> list[Route]:
    sources = settings.sources_for(store.keys.prefix)

    async def listing(request: Request) -> Response:
        try:
            filters = Filters.parse(request.query_params)
        except BlamerankError as error:
            return error_response(request, 400, str(error))
        base = settings.public_url or str(request.base_url).rstrip("/")
        hook_url = f"{base}{request.scope.get('root_path', '')}/hooks/alertmanager"
        needs_secret = bool(settings.token or settings.webhook_secret)
        summaries = await store.summaries()
        return page_response(pages.list_page(summaries, filters, hook_url, needs_secret))

    async def status(request: Request) -> Response:
        try:
            return page_response(pages.status_page(await status_reader.read(), time.time()))
        except BlamerankError as error:
            return error_response(request, 500, str(error))

    async def ask(request: Request) -> Response:
        query = request.query_params
        at, service = query.get("at", "").strip(), query.get("service", "").strip()
        if sources.prometheus is None:
            problem = "this server has no Prometheus to ask: set `prometheus.url` in its settings"
            return page_response(pages.ask_page(at, service, problem))
        if not query:
            return page_response(pages.ask_page())
        try:
            moment = _moment(at, query.get("offset", ""))
            # The answer's address names the moment itself, so that it can be shared and reloaded.
            if at != moment:
                return RedirectResponse(f"ask?{urlencode({'at': moment, 'service': service})}")
            answer = await investigator.run(moment, service, "")
        except BlamerankError as error:
            return page_response(pages.ask_page(at, service, str(error)), 400)
        return page_response(
            pages.incident_page(answer.view, sources, root="", lacked=answer.lacked)
        )

    async def incident(request: Request) -> Response:
        name, query = request.path_params["id"], request.query_params
        if not name:
            return RedirectResponse("../incidents")
        if request.method == "POST":
            return await take_verdict(request, store, access)
        view = await incident_of(request, store)
        if name != view["id"]:
            return RedirectResponse(address_of(request, view))
        is_pending = query.get("seen") == verdicts.fingerprint(view)
        page = pages.incident_page(
            view,
            sources,
            root="../",
            takes_verdicts=access.takes_verdicts,
            pending=flatten(query.get("sent", ""), 100) if is_pending else None,
            back=query.get("list", ""),
        )
        return page_response(page)

    return [
        Route("/", lambda _: RedirectResponse("incidents")),
        Route("/incidents", listing, middleware=guard),
        Route("/status", status, middleware=guard),
        Route("/ask", ask, middleware=guard),
        Route("/incidents/{id:path}", incident, methods=["GET", "POST"], middleware=guard),
    ]


def _moment(at: str, offset: str) -> str:
    """In RFC 3339. The form's time is `offset` minutes ahead of UTC; any other is read as typed."""
    if re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d", at):
        if not re.fullmatch(r"(-?[0-9]{1,3})?", offset):
            raise BlamerankError("offset must be a number of minutes")
        minutes = int(offset or 0)
        at += f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    return format_time(parse_moment(at, time.time()))
