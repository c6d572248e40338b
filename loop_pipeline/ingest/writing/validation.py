"""Validates incoming rows, and turns them into events to store."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from operator import attrgetter, itemgetter
from typing import Any, get_args
from zlib import crc32

import orjson

from loop_client.results.search import Feedback
from loop_client.values import as_id
from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest import values
from loop_pipeline.ingest.values import as_json, as_text, check_depth, decoded, snake_case, snake_keys
from loop_pipeline.ingest.writing.metadata import BEFORE_THE_ID, converted, normalized
from loop_pipeline.runs.call_text import parse_call
from loop_pipeline.runs.events import OUTCOME, EventType
from loop_pipeline.settings import Settings

TYPES = get_args(EventType)
_FEEDBACK = get_args(Feedback)
_IDS = ("event_id", "trace_id", "turn_id", "tool_name", "user_id", "segment")
_BLANK: dict[str, Any] = dict.fromkeys(_IDS, "") | dict.fromkeys(["event_type", "content", "metadata", "timestamp"])
_get_ids = itemgetter(*_IDS)
_get_hashed = attrgetter("trace_id", "turn_id", "event_type", "content", *_IDS[3:], "metadata", "timestamp")
_SET_BY_THE_STORE = ("ingested_at", "position")  # an export of the table has them
MAX_ID_LENGTH = 1024


@dataclass
class EventRow:
    """A row for `events`. What is empty here of id, turn and times is filled in when it is stored."""

    event_id: str
    trace_id: str
    turn_id: str
    event_type: str
    content: str
    tool_name: str
    user_id: str
    segment: str
    metadata: str
    timestamp: datetime | None
    ingested_at: datetime | None = None
    position: int = 0
    _logged: "EventRow | None" = None
    """The event as it was logged, where it is stored in another form. orjson leaves this field out."""

    @property
    def unit_id(self) -> str:
        """As the table computes it."""
        if self.event_type != "document":
            return self.trace_id
        return "document:" + (orjson.loads(self.metadata).get("document_key") or self.event_id)

    @property
    def key(self) -> str:
        """What the table `forgotten` knows this one event by."""
        return f"{self.trace_id} {self.event_id}"

    def digest(self) -> str:
        """A hash of what the sender gave, so it stays the same when a release stores the event in a better form."""
        return content_id(*_get_hashed(self._logged or self))

    def has_checksum(self, checksum: int) -> bool:
        return checksum in (crc32(self.content.encode()), self._logged and crc32(self._logged.content.encode()))

    def stored_as(self, content: str, metadata: dict[str, Any]) -> "EventRow":
        return replace(self, content=content, metadata=as_json(metadata, sort=True), _logged=self._logged or self)

    def with_metadata(self, more: dict[str, Any]) -> "EventRow":
        return self.stored_as(self.content, orjson.loads(self.metadata) | more) if more else self


class RejectedInput(EventRow):
    """Stands for a user input that was rejected. It is not stored, but keeps its answer out of the turn before."""


def rejected_input(line: int, record: object) -> list[tuple[int, EventRow]]:
    """One, if a bad row or a broken line of JSON still shows that it is a user input of some trace."""
    if isinstance(record, str):
        record = dict(re.findall(r'"(trace_id|event_type)"\s*:\s*"?([^",}]*)', record))
    with suppress(InvalidInput):
        row = snake_keys(record) if isinstance(record, dict) else {}
        if _event_type(row.get("event_type")) == "user_input" and (trace_id := _id("trace_id", row.get("trace_id"))):
            return [(line, RejectedInput("rejected", trace_id, "", "user_input", "", "", "", "", "", None))]
    return []


def derived_id(digest: str, occurrence: int) -> str:
    """The id of an event that came without one, and after `occurrence` others just like it."""
    return f"{digest}-{occurrence}" if occurrence else digest


class Validator:
    """Turns rows into events, or raises `InvalidInput`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.earliest = datetime.combine(settings.partitions_start, time(), UTC)
        # Today's partition takes tomorrow's events too, which allows for clock skew and a forgotten time zone.
        self.end = datetime.combine(datetime.now(UTC).date() + timedelta(days=2), time(), UTC)
        self.surely_small = min(settings.max_event_bytes // 4, 100_000)

    def check(self, row: Mapping[str, Any]) -> EventRow:
        # This runs for each of millions of rows, so one that is already tidy takes the short way.
        fields = {**_BLANK, **row}
        if len(fields) > len(_BLANK):
            fields = _BLANK | _renamed(row)
        ids = _get_ids(fields)
        try:
            joined = "".join(ids)
        except TypeError:
            joined = " "
        if " " in joined or len(joined) > MAX_ID_LENGTH or not joined.isprintable():
            ids = [_id(name, value) for name, value in zip(_IDS, ids, strict=True)]
        event_id, trace_id, turn_id, tool_name, user_id, segment = ids

        event_type, content, metadata = fields["event_type"], fields["content"], fields["metadata"]
        if event_type not in TYPES:
            event_type = _event_type(event_type)
        if not trace_id and event_type != "document":
            raise InvalidInput("trace_id is missing: every event but a document needs one")
        if type(content) is not str:
            content = self._content(content)
        if event_type == "feedback" and not (
            content == OUTCOME and isinstance(metadata, dict) and "reward" in metadata
        ):
            content = _feedback(content)
        elif event_type == "tool_call" and not tool_name and not parse_call(content):
            raise InvalidInput("a tool call has no name: log the name of its tool (in an event, as tool_name)")
        metadata = self._metadata(metadata) if metadata else "{}"
        if len(content) + len(metadata) > self.surely_small or not content.isascii():
            content = self._storable(content, metadata)

        timestamp, offset = values.zoned_time(fields["timestamp"]), None
        if timestamp and timestamp.tzinfo is not UTC:
            timestamp, offset = timestamp.astimezone(UTC), timestamp.utcoffset()
        if timestamp and not self.earliest <= timestamp < self.end:
            raise self._outside_partitions(timestamp)
        event = EventRow(
            event_id, trace_id, turn_id, event_type, content, tool_name, user_id, segment, metadata, timestamp
        )
        if other_form := normalized(event_type, content, metadata):
            event = event.stored_as(*other_form)
        if offset and event_type == "user_input":
            return event.with_metadata({"utc_offset": offset // timedelta(minutes=1)})
        return event

    def _content(self, content: object) -> str:
        if content is None or content != content:
            raise InvalidInput("content is missing")
        check_depth(content, self.settings.max_json_depth)
        return as_text(content)

    def _metadata(self, metadata: Any) -> str:
        if type(metadata) is not dict:
            metadata = decoded(metadata)
            if metadata != metadata or (isinstance(metadata, str) and metadata.strip() in ("", "null")):
                return "{}"
            if not isinstance(metadata, Mapping):
                raise InvalidInput("metadata must be a JSON object")
        if not BEFORE_THE_ID.keys().isdisjoint(metadata):
            metadata = converted(metadata, BEFORE_THE_ID)
        try:
            text = as_json(metadata, sort=True)
        except InvalidInput:
            check_depth(metadata, self.settings.max_json_depth)
            raise
        if len(text) > 2 * self.settings.max_json_depth:
            check_depth(metadata, self.settings.max_json_depth)
        return text

    def _storable(self, content: str, metadata: str) -> str:
        try:
            size, limit = len(content.encode()) + len(metadata.encode()), self.settings.max_event_bytes
        except UnicodeEncodeError:
            return self._storable(values.without_half_pairs(content), metadata)
        if size > limit:
            raise InvalidInput(f"the event has {size:,} bytes, and LOOP_MAX_EVENT_BYTES allows {limit:,}")
        return content

    def _outside_partitions(self, timestamp: datetime) -> InvalidInput:
        if timestamp < self.earliest:
            return InvalidInput(
                f"timestamp {timestamp.date()} is before the first partition, {self.earliest.date()}: "
                "set LOOP_PARTITIONS_START earlier"
            )
        return InvalidInput(
            f"timestamp {timestamp.date()} is over a day past the last partition "
            "(they run from LOOP_PARTITIONS_START to today): check the sender's clock"
        )


def _renamed(row: Mapping[str, Any]) -> dict[str, Any]:
    """Fields under their proper names. Those that an event does not have are kept in its metadata."""
    fields: dict[str, Any] = {}
    extra = {}
    for key, value in row.items():
        name = snake_case(str(key))
        if name in fields:
            raise InvalidInput(f"{name} is given twice")
        if name in _BLANK:
            fields[name] = value
        elif name not in _SET_BY_THE_STORE and value not in (None, ""):
            extra[name if name in BEFORE_THE_ID else key] = value
    metadata = decoded(fields.get("metadata") or {})
    if extra and isinstance(metadata, Mapping):
        fields["metadata"] = {**extra, **metadata}
    return fields


def _id(name: str, value: object) -> str:
    text = as_id(name, value)
    if len(text) > MAX_ID_LENGTH:
        raise InvalidInput(f"{name} is longer than the limit of {MAX_ID_LENGTH:,} characters")
    return text


def _event_type(value: object) -> str:
    if isinstance(value, str) and (name := snake_case(value)) in TYPES:
        return name
    fault = "is missing" if value in (None, "") else f"{str(value)[:40]!r} is unknown"
    raise InvalidInput(f"event_type {fault}: use one of {', '.join(TYPES)}")


def _feedback(content: str) -> str:
    if (word := content.strip().lower()) not in _FEEDBACK:
        raise InvalidInput(f"feedback must be one of {', '.join(_FEEDBACK)}")
    return word
