"""The Redis keys of one prefix."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Keys:
    prefix: str

    @property
    def events(self) -> str:
        return f"{self.prefix}:events"

    @property
    def leads(self) -> str:
        return f"{self.prefix}:leads"

    @property
    def dead(self) -> str:
        return f"{self.prefix}:dead"

    @property
    def incidents(self) -> str:
        """A hash from incident id to its view, as JSON."""
        return f"{self.prefix}:incidents"
