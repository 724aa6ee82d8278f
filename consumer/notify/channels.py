"""The form that each type of target takes. A new type is a function and a row of `CHANNELS`."""

import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx

from blamerank.consumer.notify.config import TargetType
from blamerank.consumer.notify.notice import Notice
from blamerank.consumer.text import format_time

WEBHOOK_SCHEMA = 1
_URGENT = ("critical", "page", "emergency", "fatal")
_BREAK = "\u200b"  # a space of no width: it ends a mention or a link, and cannot be seen
_DISCORD_MARKUP = re.compile(r"[\\*_~`|<>\[\]#]")


class Post(NamedTuple):
    url: httpx.URL
    body: dict[str, Any]


class Channel(NamedTuple):
    build: Callable[[httpx.URL, Notice], Post]
    gap_s: float  # between two messages, to stay within the service's rate limit
    takes_lead: bool = False


def _inert(text: str) -> str:
    """Text that cannot ping or link. Slack-compatible chats act on `@all`, and read Markdown."""
    for mark, broken in (("@", f"@{_BREAK}"), ("](", f"]{_BREAK}("), ("://", f":{_BREAK}//")):
        text = text.replace(mark, broken)
    return text


def _cut(text: str, size: int) -> str:
    """At most `size` bytes of UTF-8, and so at most that many characters."""
    data = text.encode()
    return text if len(data) <= size else data[: size - 3].decode(errors="ignore") + "…"


def _footer(notice: Notice) -> list[str]:
    """The way to the whole incident: its page, or else the command that writes one."""
    if notice.link:
        return [notice.link]
    return [f"Details: blamerank report {notice.incident_id}"] if notice.incident_id else []


def _slack(url: httpx.URL, notice: Notice) -> Post:
    text = _cut(_inert("\n".join([notice.title, *notice.lines])), 2500)
    text = html.escape("\n".join([text, *_footer(notice)]), quote=False)  # exactly &, < and >
    return Post(url, {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})


def _discord(url: httpx.URL, notice: Notice) -> Post:
    title, *lines = (
        _DISCORD_MARKUP.sub(r"\\\g<0>", _inert(line)) for line in (notice.title, *notice.lines)
    )
    footer = _cut("".join(_footer(notice)), 600)
    text = _cut("\n".join([f"**{title}**", *lines]), 1999 - len(footer))
    body = {
        "content": f"{text}\n{footer}".rstrip(),
        "allowed_mentions": {"parse": []},
        "flags": 4,  # no preview of the link
    }
    return Post(url.copy_set_param("wait", "true"), body)  # or a failure would go unreported


def _ntfy(url: httpx.URL, notice: Notice) -> Post:
    """The user gives the topic's URL, but JSON is posted to the server's root."""
    root, _, topic = url.path.rstrip("/").rpartition("/")
    urgent = (notice.severity or "").lower() in _URGENT
    text = "\n".join([_cut(_inert("\n".join(notice.lines)), 3000), *_footer(notice)])
    body = {
        "topic": topic,
        "title": _cut(_inert(notice.title), 250),
        "message": _cut(text, 4000),  # a longer one would become an attachment
        "priority": 2 if notice.kind == "resolved" else 4 if urgent else 3,
        "tags": ["white_check_mark" if notice.kind == "resolved" else "mag"],
    }
    click = {"click": notice.link} if notice.link else {}
    return Post(url.copy_with(path=f"{root}/"), body | click)


def _grafana(url: httpx.URL, notice: Notice) -> Post:
    """A lead is a mark at the onset, and the end is a band over the whole incident."""
    path = url.path.rstrip("/").removesuffix("/api/annotations") + "/api/annotations"
    lines = [html.escape(_inert(line)) for line in (notice.title, *notice.lines)]
    if notice.link:
        lines.append(f'<a href="{html.escape(notice.link)}">Open in blamerank</a>')
    body = {
        "time": round(notice.ts * 1000),
        "tags": ["blamerank", notice.kind],
        "text": "<br>".join(lines),
    }
    band = {} if notice.until is None else {"timeEnd": round(notice.until * 1000)}
    return Post(url.copy_with(path=path), body | band)


def _webhook(url: httpx.URL, notice: Notice) -> Post:
    """`text` is safe to pass on to a chat. `lead` is data, exactly as it is on the stream."""
    body = {
        "schema": WEBHOOK_SCHEMA,
        "id": notice.id,
        "type": notice.kind,
        "timestamp": format_time(notice.queued_at),
        "incident_id": notice.incident_id,
        "severity": notice.severity,
        "text": _slack(url, notice).body["text"],
        "url": notice.link,
        "lead": notice.lead,
    }
    return Post(url, body)


CHANNELS: dict[TargetType, Channel] = {
    "slack": Channel(_slack, gap_s=1.0),
    "discord": Channel(_discord, gap_s=0.5),
    "ntfy": Channel(_ntfy, gap_s=0.0),
    "grafana": Channel(_grafana, gap_s=0.0),
    "webhook": Channel(_webhook, gap_s=0.0, takes_lead=True),
}
