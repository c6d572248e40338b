"""The list of formats, and which of them a record is in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.formats.chat_exports import CHATGPT, CLAUDE_AI, OPEN_WEBUI
from loop_pipeline.ingest.formats.claude_code import CLAUDE_CODE
from loop_pipeline.ingest.formats.codex import CODEX
from loop_pipeline.ingest.formats.conversations import CONVERSATIONS, MESSAGES
from loop_pipeline.ingest.formats.format import Format, Lines, Record, well_shaped
from loop_pipeline.ingest.formats.langfuse import LANGFUSE
from loop_pipeline.ingest.formats.litellm import LITELLM
from loop_pipeline.ingest.formats.span_exports import LANGSMITH, MLFLOW, PHOENIX
from loop_pipeline.ingest.otel.otlp import ENVELOPE_KEYS, flat_records, is_bare_span, is_otlp, read_record
from loop_pipeline.ingest.values import as_json, decoded, snake_case, snake_keys

EVENT_COLUMNS = {"event_type", "content"}
EVENTS = Format("events", lambda record: "event_type" in record, lambda record: [record], columns=(EVENT_COLUMNS,))
OTLP = Format("otlp", is_otlp, lambda record: [read_record(record)], split=flat_records)
BARE_SPANS = Format("otlp", is_bare_span, OTLP.read, split=flat_records)
_EXPORTS = [CHATGPT, CLAUDE_AI, OPEN_WEBUI, LANGSMITH, MLFLOW, PHOENIX]
FORMATS = [EVENTS, *_EXPORTS, OTLP, LITELLM, CONVERSATIONS, LANGFUSE, BARE_SPANS, CLAUDE_CODE, CODEX, MESSAGES]
"""The first that recognises a record reads it."""

_WRAPPERS = ("data", "events", "spans", "traces", "runs", "conversations", "records", "rows", "items", "results")
_OF_A_RECORD = ("trace_id", "event_type", "steps", "messages", "role", "attributes", "run_type", "span_kind")


def format_of(record: Record) -> Format:
    """A record that looks like nothing else is taken for an event, and so is told what an event needs."""
    fields = snake_keys(record)
    return next((format for format in FORMATS if format.recognises(fields)), EVENTS)


def known_format_of(record: Record) -> Format:
    """Raises `InvalidInput` for a record that does not even look like an event with a field missing."""
    fields = snake_keys(record)
    if (
        (format := format_of(record)) is EVENTS
        and "event_type" not in fields
        and not {"trace_id", "content"} <= {*fields}
    ):
        names = ", ".join(map(str, list(record)[:8]))
        raise InvalidInput(f"the format is not known (its fields: {names:.200}): see docs/input-formats.md")
    return format


def members(record: Any) -> list[Any]:
    """The records inside a list, or inside an object that only wraps one. A list of messages is one conversation."""
    if isinstance(record, list):
        return [{"messages": record}] if _are_messages(record) else record
    return record[key] if isinstance(record, dict) and (key := wrapper_key(record)) else [record]


def wrapper_key(record: Record) -> str | None:
    lists = [key for key, value in record.items() if isinstance(value, list) and value]
    key = next((key for key in _WRAPPERS if key in lists), None)
    if key is None and len(lists) == len(record) == 1 and format_of(record) is EVENTS:
        key = lists[0] if isinstance(record[lists[0]][0], dict) else None
    return key if key and record.keys().isdisjoint(_OF_A_RECORD) and not _are_messages(record[key]) else None


def divisible_key(record: Record) -> str | None:
    """The key of a list that can be read a member at a time, each under that key."""
    return wrapper_key(record) or next((key for key in record if snake_case(key) in ENVELOPE_KEYS), None)


def _are_messages(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], dict) and format_of(values[0]) is MESSAGES


def events_of(records: Iterable[Any]) -> Lines:
    """The rows of events that a caller's events, conversations and messages come to, each with its record's number."""
    rows: Lines = []
    pieces: dict[Format, Lines] = defaultdict(list)
    for number, given in enumerate(records, 1):
        if isinstance(given, Mapping) and "event_type" in given:
            rows.append((number, dict(given)))
            continue
        with well_shaped(f"Event {number}"):
            record = decoded(as_json(given))  # as over HTTP: an SDK's messages are objects of its own
            record = {"messages": record} if isinstance(record, list) else record
            if not isinstance(record, dict):
                raise InvalidInput("an event or a message must be an object")
            if (format := format_of(record)).gather:
                pieces[format].append((number, record))
            else:
                rows += [(number, row) for row in _rows(format, record)]
    for format, lines in pieces.items():
        call = content_id(as_json(lines))  # two conversations may well start with the same message
        for number, record in format.gather(lines, call) if format.gather else ():
            with well_shaped(f"Event {number}"):
                rows += [(number, row) for row in _rows(format, record)]
    return rows


def _rows(format: Format, record: Record) -> list[Record]:
    read = [each for part in format.split(record) for each in format.read(part)]
    if len(rows := [each for each in read if isinstance(each, dict)]) < len(read):
        raise InvalidInput("these are spans: send them to /v1/traces, or load them with `loop ingest`")
    return rows
