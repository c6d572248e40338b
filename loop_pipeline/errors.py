"""The errors that users see, which the client defines, and their wording."""

from pydantic import ValidationError

from loop_client.errors import InvalidInput, LoopError, Outage

__all__ = ["InvalidInput", "LoopError", "Outage", "explain"]


def explain(error: ValueError) -> str:
    """One line for a validation error. It leaves out the values, which may be secrets."""
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")]))
        for fault in error.errors()
    )
