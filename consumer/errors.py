"""The errors that are the user's to fix, as opposed to bugs."""


class BlamerankError(Exception):
    """Bad input or a missing service. The message names the cause and needs no traceback."""


class InvalidEventError(BlamerankError):
    """An entry, line or payload that cannot become an event."""


class CheckpointError(BlamerankError):
    """A checkpoint that cannot be read."""


class NewerFormatError(CheckpointError):
    """Stored by a newer release, and so to be left as it is."""


class SourceError(BlamerankError):
    """A polled source that cannot be read just now."""
