"""The bytes of a stream entry or a recording's line, as events."""

from collections.abc import Sequence
from typing import Any

import msgspec

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import (
    MAX_ENTRY_BYTES,
    MAX_TS,
    Condition,
    Edge,
    Event,
    Sample,
    is_composed,
    load_json,
    parse_event,
)
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.alerts.alertmanager import is_alert, parse_alerts
from blamerank.consumer.sources.changes.flux import is_flux, parse_flux
from blamerank.consumer.sources.config import SourcesConfig

# Entry ids, each with the name settings, as JSON, that were in force after it.
NameHistory = tuple[tuple[str, str], ...]

_MAX_NAME_CHANGES = 32
_MAX_REASONS = 100
# Nearly every entry is tidy and of these types, and skips the general path.
_decode_tidy = msgspec.json.Decoder(
    Sample | Edge | Condition | list[Sample | Edge | Condition]
).decode


def names_from(history: NameHistory, entry_id: bytes, config: SourcesConfig) -> NameHistory:
    """The history, with these settings in force after this entry."""
    settings = config.names.model_dump_json(exclude_defaults=True)
    if history and history[-1][1] == settings:
        return history
    earlier = [item for item in history if _position(item[0]) < _position(entry_id.decode())]
    return (*earlier, (entry_id.decode(), settings))[-_MAX_NAME_CHANGES:]


def _position(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))


class Decoder:
    """Reads our own events, and raw alert and Flux payloads.

    A raw entry is decoded again in every recovery and recording. With the `history` of its prefix,
    it is read with the aliases of its own time, and so always gives the same events.
    """

    def __init__(self, config: SourcesConfig | None = None, history: NameHistory = ()) -> None:
        self._stretches = [
            (_position(entry_id), Names(NamesConfig.model_validate_json(settings)))
            for entry_id, settings in history
        ] or [((), Names((config or SourcesConfig()).names))]

    def decode(
        self, data: bytes, entry_id: bytes | None = None
    ) -> tuple[Sequence[Event], Sequence[str]]:
        """The valid events, and the reasons for the invalid ones.

        `entry_id` is the stream's id for the entry; it dates payloads that carry no time.
        """
        if len(data) <= MAX_ENTRY_BYTES:
            try:
                if is_composed(data, found := _decode_tidy(data)):
                    return (found if type(found) is list else (found,)), ()
            except (msgspec.MsgspecError, UnicodeError, RecursionError):
                pass
        try:
            value = load_json(data)
            if type(value) is not list:
                return self._parse(value, entry_id), ()
        except InvalidEventError as error:
            return (), (str(error),)
        events: list[Event] = []
        reasons, invalid = [], 0
        for position, item in enumerate(value, 1):
            # Past the first reasons, what plainly is no event is only counted.
            if invalid >= _MAX_REASONS and (type(item) is not dict or not item):
                invalid += 1
                continue
            try:
                events += self._parse(item, entry_id)
            except InvalidEventError as error:
                if (invalid := invalid + 1) <= _MAX_REASONS:
                    reasons.append(f"item {position}: {error}")
        if invalid > _MAX_REASONS:
            reasons.append(f"{invalid - _MAX_REASONS:,} more items are invalid")
        return events, reasons

    def _parse(self, value: Any, entry_id: bytes | None) -> Sequence[Event]:
        if not isinstance(value, dict) or "type" in value:
            return (parse_event(value),)
        received = min(int(entry_id.split(b"-")[0]) / 1000, MAX_TS) if entry_id else None
        if is_flux(value):
            return parse_flux(value, self._names_at(entry_id), received)
        if "alerts" in value or is_alert(value):
            payload = value if "alerts" in value else [value]
            return parse_alerts(payload, self._names_at(entry_id), received)
        return (parse_event(value),)

    def _names_at(self, entry_id: bytes | None) -> Names:
        for after, names in reversed(self._stretches):
            if entry_id is None or after < _position(entry_id.decode()):
                return names
        return self._stretches[0][1]
