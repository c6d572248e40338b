"""The types that all readers of files share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from loop_pipeline.errors import InvalidInput

Records = Iterator[tuple[int, Any]]
"""Each record with the line that it starts on."""


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a record that could not be read."""

    reason: str
    raw: str = ""
    cut_short: bool = False
    """The file ends here, so the rest of the record may be yet to come."""


class TooLarge(InvalidInput):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the record is larger than {limit:,} bytes, the limit set by LOOP_MAX_REQUEST_BYTES")
