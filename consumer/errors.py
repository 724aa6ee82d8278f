"""The errors that are the user's to fix, as opposed to bugs."""


class BlamerankError(Exception):
    """Bad input or a missing service. The message names the cause and needs no traceback."""


class InvalidEventError(BlamerankError):
    """An entry, line or payload that cannot become an event."""


class CheckpointError(BlamerankError):
    """A checkpoint that is damaged, or was written by a newer release."""
