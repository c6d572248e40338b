"""The values in a tool's arguments and results."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

_CODE = re.compile(r"(?=\S*\d{3})\S{4,}|(?=[A-Z]*\d)[A-Z\d]{5,}")
_ID_KEY = re.compile(r"(?:^|[_ -])(?i:ids?|number|no|ref)$|[a-z](?:Id|Number)$|ID$|番号$")


def parse(content: str) -> Any:
    """A tool's arguments or result: JSON, or else text."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return content


def fields(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every scalar, with the key nearest to it."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from fields(member, name)
    elif isinstance(value, list):
        for member in value:
            yield from fields(member, key)
    elif value is not None:
        yield key, value


def is_id_key(key: str) -> bool:
    return bool(_ID_KEY.search(key))


def is_code(value: Any, key: str = "") -> bool:
    """Whether the value points to one record, by its key or by its shape: `#W2378156`, `4WQ15Z`."""
    return is_id_key(key) or (isinstance(value, str) and len(value) <= 64 and bool(_CODE.fullmatch(value)))


def show(value: Any) -> str:
    """JSON as a person would write it down."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_nested(member)}" for key, member in sorted(value.items()))
    if isinstance(value, list):
        return ", ".join(map(_nested, value))
    return value.strip() if isinstance(value, str) else json.dumps(value)


def _nested(value: Any) -> str:
    return f"({show(value)})" if isinstance(value, dict | list) else show(value)
