"""Times as people type them. `dateparser` reads the days and clocks; it takes 0.4 s to load."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.text import flatten, format_time

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AMOUNT = re.compile(
    r"(\d+(?:\.\d+)?|an? ) ?(ms|s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?![a-z]) ?"
)
_AGO = re.compile(r"^(now ?)?-? ?|ago$")
_GRAFANA_MONTHS = re.compile(r"now ?- ?(\d+)M$")
_WEEKDAY = re.compile(r"\b(?:last )?(mon(?!th)|tue|wed|thu|fri|sat|sun)[a-z]*")
_FROM_TODAY = re.compile(r"day|tomorrow|ago|now|next|last|\bin\b")
_ZULU = re.compile(r"(?<=[ap]m)z$")
_SPAN = re.compile(r"(?:^| )(\d\d?:\d\d)(?:-| - )(\d\d?:\d\d)")
_EITHER_ORDER = re.compile(r"(?:^| )0?([1-9]|1[012])[./-]0?(?!\1\b)([1-9]|1[012])\b")
_SETTINGS = {"RETURN_TIME_AS_PERIOD": True, "TIMEZONE": "UTC"}
_MAX_CHARS = 100
_CLOCK_SKEW_S = 120.0
_EARLIEST = 1e9  # 2001; a smaller number is more likely a duration without its unit
_EXAMPLES = "15m, 2h ago, 14:05, yesterday 14:05, 2026-03-17 14:05 or 2026-03-17T13:05:00Z"


def parse_moment(text: str | None, now: float) -> float:
    """Unix seconds, at most `now`. A time without a zone is local."""
    said = _GRAFANA_MONTHS.sub(r"\1 months ago", " ".join((text or "").split())).lower()
    if said in ("", "now"):
        return now
    ts = 0.0
    with suppress(ValueError, OverflowError, OSError):
        ts = _read(said, now) if len(said) <= _MAX_CHARS else 0.0
    if not _EARLIEST <= ts < 2.5e11:
        raise BlamerankError(f"cannot read the time {flatten(repr(text), 60)}; try {_EXAMPLES}")
    if ts > now + _CLOCK_SKEW_S:
        raise BlamerankError(f"{format_time(ts)} is in the future; a time with no zone is local")
    return min(ts, now)


def parse_duration(text: str) -> float | None:
    """The seconds in `30s`, `1h30m` or `an hour`; None for any other text."""
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text).strip():
        return None
    return sum(float(n.strip("an ") or 1) * _SECONDS.get(u, _SECONDS[u[0]]) for n, u in amounts)


def _read(said: str, now: float) -> float:
    with suppress(ValueError):  # Unix seconds, or milli-, micro- or nanoseconds
        return next((ts for n in range(4) if (ts := float(said) / 1000**n) <= 1e11), 0.0)
    if (age_s := parse_duration(_AGO.sub("", said))) is not None:
        return now - age_s  # elapsed time, which a change to summer time must not alter
    span = _SPAN.search(said)
    if _EITHER_ORDER.search(said) or (span and span[1].zfill(5) < span[2].zfill(5)):
        raise ValueError
    try:  # a day alone would silently mean its midnight
        moment = datetime.fromisoformat(said.upper() if ":" in said else "")
    except ValueError:
        moment = _latest(said.replace("noon", "12:00"), now)
    if (moment.utcoffset() or timedelta()) % timedelta(minutes=15):  # the end of a span
        raise ValueError
    return moment.timestamp()


def _latest(said: str, now: float) -> datetime:
    """A clock or a weekday recurs, and means the last time that it came."""
    from dateparser.date import DateDataParser

    # `IST` and `CST` each name several zones. The user's own is meant, if it is one of them.
    own_zone = f" {datetime.fromtimestamp(now).astimezone():%Z}".lower()
    short = _WEEKDAY.sub(r"\1", _ZULU.sub(" utc", said)).removesuffix(own_zone)

    def read(days: int, zone: tzinfo | None = None) -> datetime:
        # The microsecond lets the library tell a stated clock from the one that it is given.
        today = datetime.fromtimestamp(now, zone).replace(tzinfo=None, microsecond=1)
        settings = _SETTINGS | {"RELATIVE_BASE": today + timedelta(days)}
        found = DateDataParser(["en"], settings=settings).get_date_data(short)
        has_clock = found.period == "time" or said.endswith("ago")
        if not (found.date_obj and has_clock) or short.endswith(" ist"):
            raise ValueError
        moment: datetime = found.date_obj
        return read(days, UTC) if moment.tzinfo and not zone else moment

    days = (0,) if _FROM_TODAY.search(short) else (-1,) if "last" in said else (1, 0, -1)
    moments = [read(day) for day in days]
    return next((it for it in moments if it.timestamp() <= now + _CLOCK_SKEW_S), moments[-1])
