"""Takes a verdict from a page. Whenever it is not recorded, what was typed is handed back."""

import asyncio
from contextlib import suppress
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.serve import pages, verdicts
from blamerank.consumer.serve.access import Access
from blamerank.consumer.serve.responses import (
    address_of,
    error_response,
    incident_of,
    page_response,
)
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import flatten

_MAX_FORM_BYTES = 64 * 1024
_VERDICT_POLLS, _VERDICT_POLL_S = 40, 0.05


async def take_verdict(request: Request, store: Store, access: Access) -> Response:
    if not access.takes_verdicts:
        return error_response(request, 403, "verdicts need BLAMERANK_TOKEN to be set")
    if not access.is_from_own_page(request.headers):
        cause = "it was sent by another site, or through a proxy that public_url does not name"
        return error_response(request, 403, cause)
    try:
        sent = await _read_verdict(request)
        return await _record(request, store, sent)
    except BlamerankError as error:
        return error_response(request, 400, str(error))


async def _read_verdict(request: Request) -> verdicts.Sent:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            raise BlamerankError("the note is too long")
    form = dict(parse_qsl(body.decode("utf-8", "replace")))
    name = form.get("withdrawn") or form.get("tapped") or verdicts.as_typed(form.get("root_cause"))
    if not name:
        raise BlamerankError("a verdict needs the name of the cause")
    note = form.get("note", "").strip()
    return verdicts.Sent(name, note, "withdrawn" in form, "force" in form, form.get("seen"))


async def _record(request: Request, store: Store, sent: verdicts.Sent) -> Response:
    try:
        view = await incident_of(request, store)
        if question := _question(view, sent):
            return page_response(question)
        name, note = sent.name, verdicts.note_for(view, sent.name, sent.note)
        standing = view["verdict"] and (view["verdict"]["root_cause"], view["verdict"]["note"])
        if standing == (None if sent.withdrawn else (name, note)):  # it is so already
            return RedirectResponse(address_of(request, view), 303)
        if standing and sent.withdrawn:
            name, note = standing[0], sent.note
        await store.confirm(view, name, note, sent.withdrawn)
    except REDIS_ERRORS as error:
        failure = flatten(str(error) or type(error).__name__)
        return page_response(pages.question_page(sent, failure=failure), 503)
    before = verdicts.fingerprint(view)
    pending = {} if await _is_applied(store, view["id"], before) else {"sent": name, "seen": before}
    return RedirectResponse(address_of(request, view, **pending), 303)


def _question(view: IncidentView, sent: verdicts.Sent) -> str | None:
    """The page that asks first: the name is unknown, or a verdict came since the reader looked."""
    found = verdicts.match(view, sent.name)
    if not (found.known or sent.force or sent.withdrawn):
        return pages.question_page(sent._replace(force=True), nearest=found.nearest)
    standing, now = view["verdict"], verdicts.fingerprint(view)
    if standing is None or sent.seen in (None, now):
        return None
    agrees = standing["root_cause"] == sent.name and not sent.withdrawn
    if agrees and not (sent.note and standing["note"] not in (None, sent.note)):
        return None
    return pages.question_page(sent._replace(seen=now), unseen=standing)


async def _is_applied(store: Store, incident_id: str, before: str) -> bool:
    """A verdict goes through the log like any event. Wait a moment for the leader to apply it."""
    with suppress(*REDIS_ERRORS):  # it was taken all the same
        for _ in range(_VERDICT_POLLS):
            view = await store.incident(incident_id)
            if view and verdicts.fingerprint(view) != before:
                return True
            await asyncio.sleep(_VERDICT_POLL_S)
    return False
