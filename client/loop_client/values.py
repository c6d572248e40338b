"""Ids and JSON, from the values that callers really pass."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from loop_client.errors import InvalidInput


def as_id(name: str, value: object) -> str:
    if value is None or value != value:  # pandas marks an empty cell with NaN
        return ""
    if isinstance(value, float):
        if abs(value) >= 2**53:
            raise InvalidInput(f"{name} is a number too long to be exact: write it as text")
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, str | int | Decimal | UUID) and not isinstance(value, bool):
        utf8_size(name, text := str(value).strip())
        return text
    raise InvalidInput(f"{name} must be text or a number, not {type(value).__name__}")


def utf8_size(name: str, text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise InvalidInput(f"{name} is not valid Unicode: it holds half of a surrogate pair") from None


def as_list(records: object) -> list[Any]:
    if isinstance(records, Mapping | BaseModel):
        return [records]
    if isinstance(records, str | bytes) or not isinstance(records, Iterable):
        raise InvalidInput("Give a list of events (event_type, content, trace_id), or of chat messages (role, content)")
    return list(records)


def to_json(value: object) -> str:
    try:
        return json.dumps(value, default=_plain, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"a value cannot be written as JSON ({error})") from None


def _plain(value: Any) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True, warnings=False)
    if isinstance(value, date):
        return value.isoformat() if value == value else None
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal | UUID):
        return float(value) if isinstance(value, Decimal) else str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(type(value).__name__)
