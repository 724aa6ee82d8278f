"""The times that `ask` takes, typed in Berlin on a Wednesday, just after summer time began."""

import time
from datetime import datetime

import pytest

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.moments import parse_moment

NOW = datetime.fromisoformat("2026-04-01T10:00Z").timestamp()
MEANT = {
    "2026-04-01T10:00": [None, "", " Now ", "12:01"],
    "2026-04-01T09:45": ["15m", "-15m", "now-15m", "15 minutes ago", "11:45", "today 11:45"],
    "2026-04-01T08:30": ["1h30m", "1.5h ago", "1 hour 30 min ago", "08:30 UTC", "10:30 AM"],
    "2026-03-31T12:05": ["14:05", "yesterday 14:05", "last Tuesday at 2:05pm", "tue 14:05:00"],
    "2026-03-25T08:00": [
        "last wednesday 9am",
        "2026-03-25 09:00",
        "2026-03-25T09:00",
        "1774425600",
    ],
    "2026-03-25T13:00": [
        "wed 14:00",
        "2026-03-25T13:00:00Z",
        "2026-03-25 15:00 +02:00",
        "1774443600000",
        "1774443600000000000",
        "2026-03-25 13:00:00.000 +0000 UTC",
        "Wed 2026-03-25 13:00:00 UTC",
        "2026-03-25 14:00 CET",
        "2026-03-25 13:00 GMT",
        "Wed Mar 25 13:00:00 UTC 2026",
        "Wed, 25 Mar 2026 13:00:00 +0000",
        "2026/03/25 14:00:00",
        "25.03.2026 14:00",
        "Mar 25, 2026 at 2:00 PM",
    ],
    "2026-04-01T09:00": ["an hour ago", "11:00 CEST", "wed 11am", "today 18:00+09:00"],
    "2026-03-31T10:00": ["yesterday noon", "12pm yesterday", "1d", "tues 12:00"],
    "2026-03-25T10:00": ["1w", "7 days ago"],
    "2026-03-01T11:00": ["now-1M"],
}


@pytest.fixture(autouse=True)
def _in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(("utc", "spellings"), MEANT.items())
def test_relative_local_and_absolute_times(utc, spellings):
    meant = datetime.fromisoformat(f"{utc}Z").timestamp()
    assert {text: round(parse_moment(text, NOW), 3) for text in spellings} == dict.fromkeys(
        spellings, meant
    )


@pytest.mark.parametrize(
    "text",
    [
        *("15", "soon", "25:00", "13pm", "2026-03-25", "yesterday", "5 parsecs", "nan"),
        *("2026-03-25 11:40-11:55", "14:05-14:20", "09:00-10:00", "23:50-00:10", "03/02/2026 9:00"),
    ],
)
def test_what_could_be_misread_is_refused_with_examples(text):
    with pytest.raises(BlamerankError, match="try 15m"):
        parse_moment(text, NOW)


def test_the_future_is_refused():
    with pytest.raises(BlamerankError, match="in the future"):
        parse_moment("today 18:00", NOW)
