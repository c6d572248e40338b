"""Langfuse exports: traces with their observations and scores, or any of the three on their own."""

import re
from typing import Any

from loop_client.values import as_id
from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.format import Format, Record, well_shaped
from loop_pipeline.ingest.formats.scores import ROOT, feedback_of, score_span
from loop_pipeline.ingest.messages.payloads import unpacked
from loop_pipeline.ingest.messages.usage import read_usage
from loop_pipeline.ingest.otel.spans import Span, describe
from loop_pipeline.ingest.values import as_text, as_time, first, snake_keys

_OBSERVATION, _SCORE, _TRACE = {"trace_id", "start_time", "type"}, {"name", "data_type"}, {"id", "timestamp"}
_OWN_ENVIRONMENT = re.compile("langfuse-.*|sdk-experiment")  # of Langfuse's judges and experiments, not of the agent
_CUT_AT = 200  # characters of a metadata value that the API gives, unless it is asked for that key
_PAYLOADS = ("input", "output", "metadata")
_NO_SCORES = {*_PAYLOADS, "tags", "trace_tags", "observations", "scores", "comments", "tool_call_names"}


def _recognises(record: Record) -> bool:
    keys = record.keys()
    return (
        "observations" in keys
        or keys >= _OBSERVATION
        or (keys >= _SCORE and not keys.isdisjoint(("trace_id", "subject", "session_id")))
        or (keys >= _TRACE and ("project_id" in keys or {"input", "output"} <= keys) and "role" not in keys)
    )


def read_langfuse(raw: Record) -> list[Span | Record]:
    record = {key: value if key in _PAYLOADS else _cell(value) for key, value in snake_keys(raw).items()}
    trace = snake_keys(record.get("trace") or record)
    if _OWN_ENVIRONMENT.fullmatch(as_text(trace.get("environment"))):
        return []
    if "start_time" in record:
        with well_shaped(f"observation {record.get('id')!r:.40}"):
            span = _observation(record, "")
            return [span, *_score_columns(record, span)]
    if "data_type" in record:
        with well_shaped(f"score {record.get('id')!r:.40}"):
            return _score(record, "")
    # The API's list of traces gives only the ids of their observations and scores.
    observations, scores = (
        [snake_keys(member) for member in record.get(key) or trace.get(key) or [] if isinstance(member, dict)]
        for key in ("observations", "scores")
    )
    trace_id = as_id("id", trace.get("id"))
    spans = [_observation(observation, trace_id) for observation in observations]
    verdicts = [each for score in scores for each in _score({"created_at": trace.get("timestamp"), **score}, trace_id)]
    if trace_id:
        whole = {**trace, "type": "chain", "metadata": None, "start_time": trace.get("timestamp"), "id": ROOT}
        root = _observation(whole, trace_id)
        root.parent_id, root.end = "", max(span.end for span in [root, *spans])
        root.start = min(span.start for span in [root, *spans])
        spans.append(root)
        verdicts += _score_columns(trace, root)
    return [*spans, *verdicts]


def _cell(value: Any) -> Any:
    """A CSV export writes times and lists as JSON, and some releases all other cells too."""
    if isinstance(value, str) and value.startswith(('"', "[", "{")):
        value = unpacked(value)
    return None if value in ("", "null") else value


def _score_columns(record: Record, span: Span) -> list[Span | Record]:
    """An exported table gives each score a column, with a list of its values."""
    scores = (
        {"name": name, "value": value, "timestamp": span.end, "id": f"{span.span_id}-{name}-{number}"}
        for name, values in record.items()
        if isinstance(values, list) and name not in _NO_SCORES
        for number, value in enumerate(values)
    )
    return [each for score in scores if feedback_of(score) for each in _score(score, span.span_trace)]


def _observation(observation: dict[str, Any], trace_id: str) -> Span:
    trace_id, span_id = as_id("traceId", observation.get("trace_id")) or trace_id, as_id("id", observation.get("id"))
    start = as_time(observation.get("start_time"))
    if not (trace_id and span_id and start):
        raise InvalidInput("a Langfuse trace or observation needs an id and a time")
    end = max(start, as_time(observation.get("end_time")) or start)
    span = Span(trace_id, span_id, as_id("parent", observation.get("parent_observation_id")) or ROOT, start, end)
    if observation.get("level") == "ERROR":
        span.error = as_text(observation.get("status_message")) or "Error"

    output = unpacked(observation.get("output"))
    kind = observation.get("type")
    if isinstance(output, dict) and output.get("type") == "tool":  # before Langfuse had a type for tools
        kind = "tool"
    own = {
        "langfuse.observation.type": kind,
        "input.value": observation.get("input"),
        "output.value": observation.get("output"),
        "llm.model_name": observation.get("model"),
        "session.id": observation.get("session_id"),
        "user.id": observation.get("user_id"),
        "langfuse.version": first(observation, "version", "release"),
    }
    attributes = _attributes(unpacked(observation.get("metadata"))) | {
        key: value for key, value in own.items() if value
    }
    attributes.pop("gen_ai.conversation.id", None)  # Langfuse has settled which session a trace is in
    describe(span, as_text(observation.get("name")), attributes, [])
    if span.kind != "other":
        span.usage |= read_usage({key: value for key, value in observation.items() if key not in _PAYLOADS})
    return span


def _attributes(metadata: Any) -> dict[str, Any]:
    """The span's own, which version 4 keeps under flat keys. A list with a member that was cut off is left out."""
    if not isinstance(metadata, dict):
        return {}
    if isinstance(nested := unpacked(metadata.get("attributes")), dict):
        return nested
    flat = {key.removeprefix("attributes."): value for key, value in metadata.items() if key.startswith("attributes.")}
    cut = tuple(re.split(r"\.\d", key)[0] for key, value in flat.items() if len(as_text(value)) == _CUT_AT)
    return {key: value for key, value in flat.items() if not key.startswith(cut)}


def _score(score: Record, trace_id: str) -> list[Span | Record]:
    subject = snake_keys(score.get("subject") or {})
    if subject.get("kind") == "experiment" or (score.get("dataset_run_id") and not score.get("trace_id")):
        return []
    named = {subject.get("kind"): subject.get("id")}
    trace_id = as_id("traceId", score.get("trace_id") or subject.get("trace_id") or named.get("trace")) or trace_id
    session_id = as_id("sessionId", score.get("session_id") or named.get("session"))
    time = as_time(first(score, "timestamp", "created_at"))
    if not ((trace_id or session_id) and time):
        raise InvalidInput("a Langfuse score needs a timestamp, and a traceId or a subject (ask for fields=subject)")
    span = score_span(trace_id, score, time)
    return [span] if trace_id else [{**vars(step), "trace_id": session_id, "timestamp": time} for step in span.outputs]


LANGFUSE = Format(
    "langfuse", _recognises, read_langfuse, columns=(_OBSERVATION, {*_SCORE, "trace_id"}, {*_TRACE, "input", "output"})
)
