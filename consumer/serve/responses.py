"""What the routes of the pages share: headers, error pages, and an incident's address."""

from contextlib import suppress
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from blamerank.consumer.engine.limits import MAX_VIEWS
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.serve import pages
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import flatten

# Inside another site's frame, a verdict's button could be put under the reader's finger.
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'self'", "Cache-Control": "no-store"}

_ERRORS = {
    400: ("That cannot be used", ["Go back, correct it and try again."]),
    401: (
        "This needs the token",
        [
            "Reload the page, and give the token as the password. Any user name will do.",
            "The token is the value of BLAMERANK_TOKEN where blamerank runs. If none is set"
            " there, set one: without it, pages are only served to localhost.",
        ],
    ),
    403: ("The verdict was not recorded", ["You can also give it with 'blamerank verdict'."]),
    404: ("There is no such page", ["Check the address, or start from the list."]),
    500: (
        "This cannot be shown",
        ["Run 'blamerank doctor' where blamerank runs, and see its log."],
    ),
    503: (
        "Redis is not answering",
        [
            "Incidents are kept in Redis, so none can be shown or changed just now. Work from"
            " your alerts meanwhile.",
            "Run 'blamerank doctor' where blamerank runs, and check the Redis server. With"
            " Prometheus alone, 'blamerank ask' still gives a lead.",
        ],
    ),
}


def page_response(html: str, status: int = 200) -> Response:
    return HTMLResponse(html, status, _HEADERS)


def error_response(request: Request, status: int, cause: str | None = None) -> Response:
    """A page that says what went wrong and what to do."""
    title, lines = _ERRORS[status]
    # Links are relative, so that they work under a proxy's path as well as under a prefix's.
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    root = "../" * (path.count("/") - 1) if status not in (401, 503) else None
    retries = status == 503 and request.method == "GET"
    lines = [f"{cause[0].upper()}{cause[1:]}.", *lines] if cause else lines
    return page_response(pages.error_page(title, lines, root, retries), status)


class NoSuchIncidentError(Exception):
    """Its text is shown on the page that says so."""


async def incident_of(request: Request, store: Store) -> IncidentView:
    name = request.path_params["id"]
    with suppress(BlamerankError):
        return await store.find_incident(name)
    raise NoSuchIncidentError(
        f"no incident or alert has the id {flatten(name, 100)!r}. A new alert takes a"
        f" moment to appear, and only the last {MAX_VIEWS:,} incidents are kept",
    )


def address_of(request: Request, view: IncidentView, **query: str) -> str:
    """The incident's own page, relative to a request that may name it by an alert's id."""
    raw: str = request.scope["raw_path"].decode("latin-1").partition("/incidents/")[2]
    if back := request.query_params.get("list"):
        query["list"] = back
    path = "../" * raw.count("/") + quote(view["id"], safe="")
    return f"{path}?{urlencode(query)}" if query else path
