"""What one engine holds at most. Each limit is well above real use."""

from typing import Literal, NamedTuple

from blamerank.consumer.events import Event

MAX_SERVICES = 5_000
MAX_NODES = 1_000  # beyond the services, so that a known service can always move
MAX_SERIES = 50_000
MAX_EDGES = 20_000
MAX_SOURCES = 64
MAX_OPEN_INCIDENTS = 500

# Past these, the oldest is forgotten and nothing is refused.
MAX_DEPARTED = 500  # entities that have been silent for an hour
MAX_CHANGES = 5_000
MAX_ADDRESSES = 50_000
MAX_ALERT_IDS = 50_000
MAX_PAST_INCIDENTS = 4_000
MAX_VERDICTS = 2_000
MAX_VIEWS = 1_000
MAX_TEXT_CHARS = 2_000

# Over a day, so that a job which exists only at night is still known the next night.
DEPARTED_AFTER_S = 26 * 3600.0


class LimitError(Exception):
    """Taking the event would pass a limit. Nothing was changed."""


class Refusal(NamedTuple):
    """An event the engine did not take, and why."""

    event: Event
    cause: Literal["limit", "mistimed"]
    reason: str


def capped(text: str | None) -> str | None:
    return text[:MAX_TEXT_CHARS] if text else None
