"""The interface of a format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.otel.spans import Span

Record = dict[str, Any]
Lines = list[tuple[int, Record]]
"""Records, each with the line that it starts on."""


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    recognises: Callable[[Record], bool]
    """Is given a record with its keys in snake case."""
    read: Callable[[Record], Iterable[Record | Span]]
    """Gives rows of events, or spans to assemble into events. Raises `InvalidInput` to reject the record."""
    split: Callable[[Record], Iterable[Record]] = lambda record: [record]
    """Splits a record that holds many, so that each is read or rejected by itself."""
    gather: Callable[[Lines, str], Lines] | None = None
    """Joins the records that belong together. Is given all that a file has, and the file's name."""
    columns: tuple[set[str], ...] = ()
    """Any of these sets in the header makes a CSV file or a sheet one of this format."""
    is_local: bool = False
    """Its files are one person's own, so they belong to the local user."""


@contextmanager
def well_shaped(subject: str = "") -> Iterator[None]:
    """Turns the errors that a reader meets in a malformed record into `InvalidInput`."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{subject}: {error}") if subject else error from None
    except (TypeError, AttributeError, LookupError, ValueError, OverflowError, RecursionError) as error:
        fault = f"a field does not have the shape that its format gives it ({error!r:.120})"
        raise InvalidInput(f"{subject}: {fault}" if subject else fault) from None
