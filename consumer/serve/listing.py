"""Which incidents the list shows: its filters, order and pages."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlencode

from blamerank.consumer.engine.incidents.alerts import more_severe
from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentSummary

PER_PAGE = 50
STATES = {"": "Any state", "open": "Open", "closed": "Closed", "unconfirmed": "No verdict yet"}


class Filters(NamedTuple):
    """`since` and `until` are times in the reader's zone, `offset` minutes ahead of UTC."""

    service: str = ""
    suspect: str = ""
    alert: str = ""
    state: str = ""
    since: str = ""
    until: str = ""
    offset: int = 0
    page: int = 1

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "Filters":
        """`day` stands for `since` and `until`, and so does a date without a time."""
        service, suspect, alert, state = (query.get(key, "").strip() for key in cls._fields[:4])
        if state not in STATES:
            raise BlamerankError(f"state must be one of {', '.join(filter(None, STATES))}")
        try:
            offset, page = int(query.get("offset") or 0), int(query.get("page") or 1)
        except ValueError:
            raise BlamerankError("page and offset must be whole numbers") from None
        since, until = _minute(query, "since", "00:00"), _minute(query, "until", "23:59")
        if since and until and since > until:
            raise BlamerankError("the time range ends before it begins")
        return cls(
            service, suspect, alert, state, since, until, max(-1440, min(offset, 1440)), page
        )

    @property
    def narrows(self) -> bool:
        return any(self[:6])

    def admit(self, summary: IncidentSummary) -> bool:
        """An incident belongs to every minute in which it was open."""
        if self.since and (summary["closed"] or math.inf) < self._ts(self.since):
            return False
        if self.until and summary["opened"] >= self._ts(self.until) + 60:
            return False
        return (
            self.state in ("", summary["status"], "" if summary["root_cause"] else "unconfirmed")
            and _is_among(self.service, summary["services"])
            and _is_among(self.suspect, [summary["suspect"] or ""])
            and _is_among(self.alert, summary["alert_names"])
        )

    def query_for(self, page: int) -> str:
        fields = self._replace(page=page if page > 1 else 0)._asdict()
        return urlencode({key: value for key, value in fields.items() if value})

    def _ts(self, minute: str) -> float:
        return datetime.fromisoformat(minute).replace(tzinfo=UTC).timestamp() - 60 * self.offset


def _minute(query: Mapping[str, str], key: str, time_of_day: str) -> str:
    key = key if query.get(key, "").strip() else "day"
    if not (text := query.get(key, "").strip()):
        return ""
    try:
        moment = datetime.fromisoformat(text if ":" in text else f"{text}T{time_of_day}")
    except ValueError:
        raise BlamerankError(
            f"{key} must be a date, such as 2026-03-31 or 2026-03-31T14:05"
        ) from None
    if moment.tzinfo:
        raise BlamerankError(f"{key} takes no zone; give offset, in minutes ahead of UTC")
    return moment.isoformat(timespec="minutes")


def _is_among(part: str, names: Sequence[str]) -> bool:
    return not part or any(part.casefold() in name.casefold() for name in names)


class Listing(NamedTuple):
    rows: list[IncidentSummary]
    matching: int
    page: int
    pages: int


def urgency(severity: str | None) -> int:
    """0 for information, 1 for a warning or an unknown word, and 2 for anything worse."""
    return sum(more_severe(floor, severity or "warning") != floor for floor in ("info", "warning"))


def _place(summary: IncidentSummary) -> tuple[int, float]:
    return urgency(summary["severity"]) if summary["status"] == "open" else -1, summary["opened"]


def listing(summaries: Sequence[IncidentSummary], filters: Filters) -> Listing:
    """Open incidents first, the most severe on top; otherwise the latest first."""
    rows = sorted(filter(filters.admit, summaries), key=_place, reverse=True)
    pages = max(1, math.ceil(len(rows) / PER_PAGE))
    page = min(max(filters.page, 1), pages)
    return Listing(rows[(page - 1) * PER_PAGE : page * PER_PAGE], len(rows), page, pages)
