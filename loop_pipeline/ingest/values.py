"""Names, ids, times and text, from the many ways in which people and programs write them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import orjson
from pydantic import BaseModel

from loop_pipeline.errors import InvalidInput

NOT_UTF8 = (
    "the text is not UTF-8: name a file's encoding with --encoding or LOOP_INPUT_ENCODING, "
    "such as utf-16 (Windows) or cp932 (Shift-JIS)"
)
JSON = json.JSONDecoder(parse_constant=lambda _: None)
"""Reads the NaN that Python writes, which orjson refuses, as null."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
_SURROGATE_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
_DUMP_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


def snake_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    return {snake_case(str(key)): value for key, value in record.items()}


def snake_case(name: str) -> str:
    """`Trace ID`, `traceId` and `TRACE-ID` are all `trace_id`. What is too long to be a name stays as it is."""
    return _snake_case(name) if len(name) < 100 else name


@lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", name))
    return "_".join(re.split(r"[\s_-]+", words.strip().lower()))


def as_json(value: object, *, sort: bool = False) -> str:
    try:
        return orjson.dumps(value, _plain, _DUMP_OPTIONS | (orjson.OPT_SORT_KEYS if sort else 0)).decode()
    except TypeError as error:
        if "surrogate" in str(error):
            return as_json(JSON.decode(_without_half_escapes(json.dumps(value, default=str))), sort=sort)
        raise InvalidInput(f"a value cannot be written as JSON ({error})") from None


def _without_half_escapes(text: str) -> str:
    """JSON with U+FFFD for each half of a surrogate pair, which JavaScript leaves when it cuts through an emoji."""
    return _SURROGATE_ESCAPE.sub(lambda match: "\\ufffd" if match[1] else match[0], text)


def without_half_pairs(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True, warnings=False)
    if isinstance(value, datetime):  # a subclass, such as pandas' own
        return value.isoformat() if value == value else None
    raise TypeError


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return "" if value is None else value if isinstance(value, str) else as_json(value)


def parse_json(data: bytes, max_depth: int) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(data)
    try:
        return JSON.decode(_without_half_escapes(data.decode("utf-8-sig").rstrip()))
    except UnicodeDecodeError:
        raise InvalidInput(NOT_UTF8) from None
    except RecursionError:
        raise too_deep(max_depth) from None
    except json.JSONDecodeError as error:
        raise InvalidInput(f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}") from None
    except ValueError:
        raise InvalidInput("not valid JSON: a number is too long") from None


def first(record: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    return next((value for key in keys if (value := record.get(key)) not in (None, "", [])), None)


def decoded(value: Any) -> Any:
    """The object or array that a string spells in JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError:
            whole = _without_half_escapes(value)
            return value if whole == value or isinstance(data := decoded(whole), str) else data
    return value


def as_time(value: object) -> datetime | None:
    """The time in UTC."""
    return time.astimezone(UTC) if (time := zoned_time(value)) else None


def zoned_time(value: object) -> datetime | None:
    """The time with the offset that it was written in. One that names no zone is in UTC."""
    try:
        if isinstance(value, str):
            time = _read_time(value)
        elif value is None or value != value:
            time = None
        elif isinstance(value, datetime):
            time = datetime.combine(value.date(), value.timetz())  # orjson takes no subclass, such as pandas' own
        elif isinstance(value, date):
            time = datetime(value.year, value.month, value.day, tzinfo=UTC)
        else:
            time = _from_epoch(Decimal(str(value)))
        if time is None or time.tzinfo is UTC:
            return time
        return time.astimezone(UTC).astimezone(time.tzinfo) if time.tzinfo else time.replace(tzinfo=UTC)
    except InvalidInput:
        raise
    except (ValueError, ArithmeticError):
        raise InvalidInput(
            f"timestamp {str(value)[:40]!r} is not a time: write it like 2025-03-04T09:30:00+09:00, or in epoch seconds"
        ) from None


def _read_time(text: str) -> datetime | None:
    if text[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    text = normalize("NFKC", text).strip()
    if _NUMBER.fullmatch(text) and len(text) != 14:  # 14 digits are YYYYMMDDhhmmss
        return _from_epoch(Decimal(text))
    return _spelled_out(text) if text else None


def _from_epoch(number: Decimal) -> datetime:
    """Seconds, or milli-, micro- or nanoseconds: only one of them gives a date in this era."""
    for _ in range(3):
        number /= 1000 if number >= 10**11 else 1
    return _EPOCH + timedelta(microseconds=int(number * 10**6))


def _spelled_out(text: str) -> datetime:
    from dateutil import parser

    if len(text) > 64 or not re.search(r"\d{4}", text) or re.search(r"\d[eE]\+\d", text):
        raise ValueError
    text = re.sub(r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3 ", text)
    text = re.sub(r"(?:GMT|UTC) ?(?=[+-]\d)| \(.*\)$", "", text)  # dateutil would turn the sign of GMT+9 around
    if short := re.match(r"(\d\d?)([/-])(\d\d?)\2\d{4}", text):
        numbers = {int(short[1]), int(short[3])}
        if len(numbers) == 2 and max(numbers) <= 12:
            raise InvalidInput(f"timestamp {text!r} could be day-first or month-first: write it year-month-day")
    day_first = bool(re.match(r"\d\d?\.\d\d?\.\d{4}", text))
    # Two defaults show up a date with a part missing, which dateutil would fill in.
    one, other = (
        parser.parse(text, default=datetime(2000, n, n, tzinfo=UTC), dayfirst=day_first, tzinfos=_zone) for n in (1, 3)
    )
    if one != other:
        raise ValueError
    return one


def _zone(name: str | None, offset: int | None) -> int:
    if offset is None and name not in (None, "JST"):
        raise InvalidInput(f"the time zone {name} is ambiguous: write its offset, such as -05:00")
    return offset if offset is not None else 9 * 3600 if name else 0


def check_depth(value: object, limit: int) -> None:
    level = [value]
    for _ in range(limit + 1):
        containers = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list | tuple)]
        if not containers:
            return
        level = [member for container in containers for member in container]
    raise too_deep(limit)


def too_deep(limit: int) -> InvalidInput:
    return InvalidInput(f"JSON is nested more than {limit} levels deep, the limit set by LOOP_MAX_JSON_DEPTH")
