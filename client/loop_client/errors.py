"""The errors that users see. Each message is one line that names the cause and the cure."""


class LoopError(Exception):
    """Something that the user can put right."""


class InvalidInput(LoopError, ValueError):
    """A value, row or file that cannot be accepted."""


class Outage(LoopError):
    """A service is down or set up wrongly. It fails the run, and no unit of work takes the blame."""
