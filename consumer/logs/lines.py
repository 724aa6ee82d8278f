"""One JSON, logfmt or plain line, reduced to its level and to what it says."""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from blamerank.consumer.events import Log
from blamerank.consumer.logs import fields as structured
from blamerank.consumer.logs import plain, stacks
from blamerank.consumer.logs.fields import Fields
from blamerank.consumer.logs.levels import SEVERITY, Level, guess_level, named_level
from blamerank.consumer.logs.masks import mask
from blamerank.consumer.text import printable, uncoloured

MAX_LINE_CHARS = 2**18  # read of a line; a stack trace has its cause at the end
MAX_TEXT_CHARS = 1_500  # kept of what it says

_MAX_MASKED_CHARS = 16_384  # of a text without its frames
_HEAD_CHARS, _TAIL_CHARS = 900, 550
_MAX_WRAPPINGS = 8
_INNER_TROUBLE = re.compile(r'[ ":=]5\d\d\b|error_severity')


class Line(NamedTuple):
    level: Level
    text: str  # masked, on one line, without its time


class _Layer(NamedTuple):
    stated: Level | None
    inner: Level | None  # of the request or the wrapped line that it reports
    text: str


def read_line(line: str, level: str | None = None, attributes: Fields | None = None) -> Line:
    """`level` and `attributes` are those given beside the line, if any.

    A container runtime wraps a program's own JSON in more JSON, so the text is read again until
    it stays the same. A line that was read and recorded therefore replays as it was first read.
    """
    known = named_level(level) if level else None
    for _ in range(_MAX_WRAPPINGS):
        stated, inner, text = _unwrap(line, known)
        if attributes:
            inner = inner or structured.inner_level(attributes)
            text, attributes = structured.with_details(text, attributes), None
        known = stated or inner
        # Servers log a failed request at `info`, like any other.
        if known == "info" and inner and SEVERITY[inner] > SEVERITY[known]:
            known = inner
        if (text := _clean(text)) == line:
            break
        line = text
    return Line(known or guess_level(line), line)


def may_report_trouble(line: str) -> bool:
    """A quick sieve for lines given as `info`: whether one may be of a failure all the same."""
    return bool(_INNER_TROUBLE.search(line))


def masked(log: Log) -> Log:
    """The event as it may be stored. The engine makes the same of both."""
    level, text = read_line(log.message, log.level)
    return replace(log, message=text, level=level)


def excerpt(text: str, limit_bytes: int) -> str:
    """A text's start and end. Wrapped errors give what failed first, and why last."""
    data = text.encode()
    if len(data) <= limit_bytes:
        return text
    head = limit_bytes * 3 // 5
    parts = data[:head], data[head + 3 - limit_bytes :]
    return "…".join(part.decode(errors="ignore") for part in parts)


def _unwrap(raw: str, known: Level | None) -> _Layer:
    """One layer of format taken off. A level that is `known` from further out stands."""
    if stacks.is_frame(raw):
        return _Layer(known or "debug", None, "")
    line = uncoloured(raw[:MAX_LINE_CHARS]).strip().removeprefix("\ufeff")
    marked, line = plain.split_prefix(line)
    stated = known or marked
    if (fields := structured.fields_of(line)) is None:
        stated = stated or plain.header_level(line)
        if stated is None and stacks.is_continuation(raw):
            stated = "debug"
        return _Layer(stated, *plain.read_access(stacks.without_frames(line)[:_MAX_MASKED_CHARS]))
    message, inner = structured.message_of(fields), structured.inner_level(fields)
    stated = stated or structured.stated_level(fields) or plain.header_level(message or line)
    if not (stated or inner) and structured.has_error(fields):
        stated = "error"
    if message.startswith("{") or stacks.is_frame(message):  # a line of its own, to be read next
        return _Layer(stated, inner, message)
    return _Layer(stated, inner, structured.with_details(message, fields) or line)


def _clean(text: str) -> str:
    """Masked, on one printable line, and without its middle if it is long."""
    if len(text) <= MAX_TEXT_CHARS:
        return _masked_line(text)
    # It is masked before it is cut, as a cut could part a secret from its name.
    text = _masked_line.__wrapped__(text[:_MAX_MASKED_CHARS])
    if len(text) <= MAX_TEXT_CHARS:
        return text
    head = text[:_HEAD_CHARS].rpartition(" ")[0] or text[:_HEAD_CHARS]
    return f"{head} … {text[-_TAIL_CHARS:].partition(' ')[2]}".rstrip()


@lru_cache(maxsize=256)
def _masked_line(text: str) -> str:
    return mask(" ".join(printable(text).split()))
