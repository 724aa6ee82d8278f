"""The public Python API. Whatever is not named here is internal and may change."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from consumer.errors import BlamerankError
    from consumer.leads import Candidate, Lead
    from consumer.streams.subscriber import LeadSubscriber

__all__ = ["BlamerankError", "Candidate", "Lead", "LeadSubscriber"]

_HOMES = {
    "BlamerankError": "consumer.errors",
    "Candidate": "consumer.leads",
    "Lead": "consumer.leads",
    "LeadSubscriber": "consumer.streams.subscriber",
}


def __getattr__(name: str) -> object:
    """Imported on first use, so that `python -m blamerank` starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'blamerank' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
