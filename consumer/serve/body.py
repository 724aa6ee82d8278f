"""The body of a POST: authenticated, unpacked, and bounded in size, time and total memory."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from blamerank.consumer.events import MAX_ENTRY_BYTES
from blamerank.consumer.serve.access import Access

DEADLINE_S = 15.0  # senders give up after 10 to 15 s themselves

_LINGER_S = 2.0
_FORM = b"payload="  # the form mode of GitHub and Gitea
_FORM_CHUNK = 2**16
_GZIP_CHUNK = 2**20
_UNAUTHORISED = "the token or signature is missing or wrong"
_BUSY = "too many request bodies are arriving at once; send it again"


class RefusedError(Exception):
    """The request is answered with this HTTP status, and nothing of it is stored."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(eq=False)
class _Upload:
    proven: bool  # its headers alone showed that the sender knows a secret
    size: int = 0
    buffer: bytearray = field(default_factory=bytearray)
    deadline: asyncio.Timeout | None = None  # set while it is still arriving
    dropped: bool = False

    def take(self) -> bytes:
        body = bytes(self.buffer)
        self.buffer.clear()
        return body


class Budget:
    """The bytes that one body may have, as sent and unpacked, and that all may have together.

    When they run out, the largest unfinished upload goes, and unproven ones go first. Refusing
    the newcomer instead would let a few stalled clients lock out every real sender.
    """

    def __init__(self, each: int, together: int) -> None:
        self.each, self._together = each, together
        self.uploads: list[_Upload] = []
        self._used = 0

    def check(self, size: int) -> None:
        if size > self.each:
            raise RefusedError(413, f"the body is over the limit of {self.each:,} bytes")

    def append(self, upload: _Upload, chunk: bytes) -> None:
        self.check(len(upload.buffer) + len(chunk))
        self.charge(upload, len(chunk))
        upload.buffer += chunk

    def charge(self, upload: _Upload, size: int) -> None:
        while not upload.dropped and self._used + size > self._together:
            unfinished = [other for other in self.uploads if other.deadline and other.size]
            victim = max([*unfinished, upload], key=lambda other: (not other.proven, other.size))
            victim.dropped = True
            self.release(victim)
            if victim is not upload and victim.deadline and not victim.deadline.expired():
                victim.deadline.reschedule(0)
        if upload.dropped:
            raise RefusedError(503, _BUSY)
        upload.size += size
        self._used += size

    def release(self, upload: _Upload) -> None:
        self._used -= upload.size
        upload.size = 0
        upload.buffer.clear()


WEBHOOKS = Budget(MAX_ENTRY_BYTES, 32 * 2**20)


@asynccontextmanager
async def posted_body(
    request: Request, access: Access, budget: Budget = WEBHOOKS
) -> AsyncIterator[bytes]:
    """The body without its gzip or form wrapping, or a `RefusedError`.

    It counts against the budget until the block ends. Send a refusal through `closing`.
    """
    headers = request.headers
    proven = access.may_post(headers, b"", b"")
    # A signature covers the body, so only a signed request is read before it has proved itself.
    if not proven and not any("signature" in name for name in headers):
        raise RefusedError(401, _UNAUTHORISED)
    encoding = headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise RefusedError(415, "the only Content-Encoding taken is gzip")
    if (length := headers.get("content-length", "")).isdecimal():
        budget.check(int(length))

    upload = _Upload(proven)
    budget.uploads.append(upload)
    try:
        body = await _read(request, upload, budget)
        payload = _form_payload(body) if body.startswith(_FORM) else body
        if not access.may_post(headers, body, payload):
            raise RefusedError(401, _UNAUTHORISED)
        upload.proven = True
        if encoding.endswith("gzip"):
            payload = await _gunzip(body, upload, budget)
        elif payload is not body:
            budget.charge(upload, len(payload))
        yield payload
    finally:
        budget.release(upload)
        budget.uploads.remove(upload)


async def _read(request: Request, upload: _Upload, budget: Budget) -> bytes:
    try:
        async with asyncio.timeout(DEADLINE_S) as upload.deadline:
            more = True
            while more:
                more = await _read_chunk(request, upload, budget)
    except TimeoutError:
        if upload.dropped:
            raise RefusedError(503, _BUSY) from None
        raise RefusedError(408, f"the body did not arrive within {DEADLINE_S:g} s") from None
    except ClientDisconnect:
        raise RefusedError(400, "the body was cut short") from None
    finally:
        upload.deadline = None
    return upload.take()


async def _read_chunk(request: Request, upload: _Upload, budget: Budget) -> bool:
    """Whether more follows. Unlike `request.stream()`, it keeps no chunk alive while it waits."""
    message = await request.receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    budget.append(upload, message.get("body", b""))
    return bool(message.get("more_body"))


def _form_payload(body: bytes) -> bytes:
    """Decoded piece by piece, as `unquote_to_bytes` makes an object for every escape."""
    value = body[len(_FORM) :].partition(b"&")[0].replace(b"+", b" ")
    payload, start = bytearray(), 0
    while start < len(value):
        end = value.find(b"%", start + _FORM_CHUNK)
        end = len(value) if end < 0 else end
        payload += unquote_to_bytes(value[start:end])
        start = end
    return bytes(payload)


async def _gunzip(body: bytes, upload: _Upload, budget: Budget) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as packed:
            while chunk := packed.read(_GZIP_CHUNK):
                budget.append(upload, chunk)
                await asyncio.sleep(0)  # a large body must not hold up an alert
    except (OSError, EOFError, zlib.error) as error:
        raise RefusedError(400, f"the body is not valid gzip: {error}") from None
    return upload.take()


def closing(response: Response) -> ASGIApp:
    """The response, after which the connection is closed. An endpoint may return it.

    What the client still sends is thrown away for a moment first. Closing at once would reset
    the connection, and the client might never see the answer.
    """
    response.headers["connection"] = "close"

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": response.status_code, "headers": response.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": response.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_S):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})

    return answer
