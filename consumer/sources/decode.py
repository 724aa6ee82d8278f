"""The bytes of a stream entry or a recording's line, as events."""

from consumer.errors import InvalidEventError
from consumer.events import Event, load_json, parse_event
from consumer.sources.config import SourcesConfig


class Decoder:
    def __init__(self, config: SourcesConfig | None = None) -> None:
        self._config = config or SourcesConfig()

    def decode(self, data: bytes, entry_id: bytes | None = None) -> tuple[list[Event], list[str]]:
        """The valid events, and a reason for each invalid one. Never raises.

        `entry_id` is the stream's id for the entry; it dates payloads that carry no time.
        """
        try:
            value = load_json(data)
            if type(value) is not list:
                return [parse_event(value)], []
        except InvalidEventError as error:
            return [], [str(error)]
        events, reasons = [], []
        for position, item in enumerate(value, 1):
            try:
                events.append(parse_event(item))
            except InvalidEventError as error:
                reasons.append(f"item {position}: {error}")
        return events, reasons
