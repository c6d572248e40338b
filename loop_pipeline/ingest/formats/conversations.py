"""A record that holds a whole conversation as a list of messages, and messages that stand alone in a file."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from loop_client.values import as_id
from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.formats.format import Format, Lines, Record
from loop_pipeline.ingest.messages.dialects import is_message, read_message
from loop_pipeline.ingest.messages.payloads import logged_steps
from loop_pipeline.ingest.messages.steps import LoggedStep, MetadataStep, all_redacted, flattened, linked
from loop_pipeline.ingest.messages.tools import tool_definitions
from loop_pipeline.ingest.messages.usage import SPENDING_KEYS, add_usage, read_usage
from loop_pipeline.ingest.values import as_json, decoded, first, snake_case, snake_keys, zoned_time

MESSAGE_KEYS = ("messages", "traj", "history", "conversation", "conversations")
ID_KEYS = ("trace_id", "conversation_id", "id", "session_id", "thread_id")
_TIME_KEYS = ("timestamp", "created_at", "created")
_OWN_KEYS = {*MESSAGE_KEYS, *ID_KEYS, *_TIME_KEYS, "user_id", "segment", "system", "reward", "tools", "response"}


class TimedStep(NamedTuple):
    step: LoggedStep
    time: datetime | None = None
    user_id: str = ""
    """The one that its message names."""


def read_conversation(raw: Record) -> list[Record]:
    record = snake_keys(raw)
    lists = [decoded(record.get(key)) for key in MESSAGE_KEYS]
    messages = next((value for value in lists if value and isinstance(value, list)), None)
    if not messages:
        raise InvalidInput("the conversation has no list of messages under messages, traj or history")
    steps = list(map(TimedStep, read_message({"role": "system", "content": record.get("system")})))
    steps += timed_steps(messages)
    response = record if "choices" in record else record.get("response")
    reply = logged_steps(response, "assistant", of_model=isinstance(response, str))
    said = [each.step for each in steps if not isinstance(each.step, MetadataStep)]
    replied = [step.content for step in reply if not isinstance(step, MetadataStep)]
    if replied and [step.content for step in said[-len(replied) :]] == replied:  # it is among the messages too
        reply = said[-len(replied) :]
    else:
        steps += map(TimedStep, reply)
    spent, totals = read_usage(record), {}
    if opening := next(flattened(reply), None):  # the record is of one call
        opening.metadata |= spent
    else:
        totals = {f"run_{key}": spent[key] for key in ("usage", "cost") if key in spent}
    if not (rows := event_rows(record, steps)):
        raise InvalidInput("the conversation's messages are all empty")
    rows[-1]["metadata"] |= totals
    return rows


def timed_steps(
    messages: list[Any],
    read: Callable[[Any], list[LoggedStep]] = read_message,
    usage_of: Callable[[Any], Record] = read_usage,
) -> list[TimedStep]:
    """A message's usage goes to its first step or, where it has none, to the step before."""
    steps: list[TimedStep] = []
    latest: LoggedStep | None = None
    for number, message in enumerate(messages, 1):
        try:
            said, fields = read(message), snake_keys(message)
            if not said and fields.keys().isdisjoint(("content", "parts", "tool_calls", "type")):
                raise InvalidInput("content is missing")
            if any(step.event_type == "tool_call" and not step.tool_name for step in flattened(said)):
                raise InvalidInput("a tool call has no name: log the name of its tool")
            time = zoned_time(first(message, *_TIME_KEYS)) if said else None
            steps += [TimedStep(step, time, _user_of(fields)) for step in said]
        except InvalidInput as error:
            raise InvalidInput(f"message {number}: {error}") from None
        own = list(flattened(said))
        if owner := own[0] if own else latest:
            add_usage(owner.metadata, usage_of(message))
        latest = own[-1] if own else latest
    return steps


def _user_of(fields: Record) -> str:
    metadata = snake_keys(fields["metadata"]) if isinstance(fields.get("metadata"), dict) else {}
    return as_id("user_id", fields.get("user_id")) or as_id("user_id", metadata.get("user_id"))


def trace_id_of(record: Record) -> str:
    return as_id("id", first(record, *ID_KEYS)) or content_id(as_json(record, sort=True))


def event_rows(record: Record, steps: list[TimedStep]) -> list[Record]:
    """An id hashes the steps so far, so a conversation that comes back longer adds only its end."""
    if not (kept := linked(each.step for each in steps)):
        return []
    if all_redacted(kept):
        raise InvalidInput("the messages were redacted before they were logged: turn on the logging of their content")
    extra: Record = {
        key: value for key, value in record.items() if key not in _OWN_KEYS and isinstance(value, str | int | float)
    }
    if isinstance(given := record.get("metadata"), dict):
        extra |= given
    if read_usage(extra).keys() - {"model"}:  # the caller gives it to the event that it belongs to
        extra = {key: value for key, value in extra.items() if snake_case(key) not in SPENDING_KEYS}
    if tools := tool_definitions(first(record, "tools", "functions")):
        extra["tools"] = tools
    kept[0].metadata = extra | kept[0].metadata
    if record.get("reward") is not None:
        kept[-1].metadata["reward"] = record["reward"]

    trace_id = trace_id_of(record)
    start = next((each.time for each in steps if each.time), None) or zoned_time(first(record, *_TIME_KEYS))
    places = _places(trace_id, start, _user_of(record), steps)
    common = {"trace_id": trace_id, "segment": record.get("segment", "")}
    return [{**vars(step), **common, **places[id(step)]} for step in kept]


def _places(trace_id: str, time: datetime | None, owner: str, steps: list[TimedStep]) -> dict[int, Record]:
    """The id, time and user of each step. Of the steps parsed from a raw step, the primary one takes its id."""
    so_far = trace_id
    places: dict[int, Record] = {}
    named = sorted((each for each in steps if each.user_id), key=lambda each: each.step.event_type != "user_input")
    user_id = owner or (named[0].user_id if named else "")
    for logged, own_time, speaker in steps:
        time = own_time or time  # a step with no time of its own keeps its place behind the one before
        if logged.event_type == "user_input":  # what the agent then does is for this user
            user_id = speaker or owner or user_id
        readings = list(flattened([logged]))
        primary = min(
            readings, key=lambda s: (isinstance(s, MetadataStep), s.event_type != logged.event_type), default=None
        )
        if hashed := bool(logged.content) or logged.event_type == "tool_result":
            # Stored ids were made when a result in tags was matched to no call.
            named_by_its_call = logged.event_type == "tool_result" and not logged.content.startswith("<tool_response>")
            tool_name = primary.tool_name if primary and named_by_its_call else logged.tool_name
            so_far = content_id(as_json([so_far, logged.event_type, logged.content, tool_name]))
        for step in readings:
            event_id = (
                so_far if hashed and step is primary else content_id(as_json([so_far, len(places), step.content]))
            )
            places[id(step)] = {"event_id": event_id, "timestamp": time, "user_id": user_id}
    return places


def gather_messages(messages: Lines, file: str) -> Lines:
    """Grouped by the conversation that they name, or else all in one."""
    conversations: dict[str, tuple[int, Record]] = {}
    unnamed = content_id(file, repr(messages[0][1]))
    for line, message in messages:
        fields = snake_keys(message)
        named = first(fields, *(key for key in ID_KEYS if key != "id"))
        record: dict[str, Any] = {"id": named or unnamed, "messages": []}
        conversations.setdefault(repr(named), (line, record))[1]["messages"].append(message)
    return list(conversations.values())


CONVERSATIONS = Format("conversations", lambda record: not record.keys().isdisjoint(MESSAGE_KEYS), read_conversation)
MESSAGES = Format("messages", is_message, read_conversation, gather=gather_messages)
