"""The errors and the warning that users can catch."""


class OpTraceError(Exception):
    """A problem with the input, explained in one line."""


class NotFoundError(OpTraceError):
    """No run, tag, step, op or graph goes by that name."""


class RecordError(OpTraceError):
    """A stored record cannot be read."""


class OpTraceWarning(UserWarning):
    """Recording fell short; training goes on."""
