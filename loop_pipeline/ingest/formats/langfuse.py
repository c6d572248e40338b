"""Langfuse exports: traces with their observations and scores, or any of the three on their own."""

import re
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.formats.format import Format, Record, well_shaped
from loop_pipeline.ingest.messages.payloads import unpacked
from loop_pipeline.ingest.messages.steps import LoggedStep
from loop_pipeline.ingest.messages.usage import read_usage
from loop_pipeline.ingest.otel.spans import Span, describe
from loop_pipeline.ingest.values import as_id, as_text, as_time, first, snake_case, snake_keys
from loop_pipeline.runs.events import Feedback

_ROOT = "trace"  # the id of the span that stands for the trace itself
_LOWER_IS_BETTER = re.compile(
    r"(?<!non_)(?<!not_)(?<!no_)(?<![a-z])"
    r"(toxic|halluc|harmful|bias|malicious|unsafe|error|incorrect|irrelevan|refus|frustrat|distress|disagree|pii|"
    r"inject|jailbreak|profan|thumbs?_down|dislike|out_of_scope)"
)
_NO_VERDICT = re.compile(r"latency|cost|token|length|duration|count\b")
_NUMBER = re.compile(r"(?!-?[1-9]\d*,\d{3}$)-?\d+([.,]\d+)?([eE][+-]?\d+)?")  # 1,000 could be 1 or 1000
_STARS = re.compile(r"(?<![a-z])(stars?|rating|csat|likert)\b")
_WORDS = {
    **dict.fromkeys(["true", "yes", "positive", "good", "correct", "helpful", "pass", "up", "thumbs_up", "like"], 1.0),
    **dict.fromkeys(["false", "no", "negative", "bad", "incorrect", "wrong", "unhelpful", "not_helpful"], 0.0),
    **dict.fromkeys(["fail", "down", "thumbs_down", "dislike", "👎"], 0.0),
    "👍": 1.0,
}
_OBSERVATION, _SCORE, _TRACE = {"trace_id", "start_time", "type"}, {"name", "data_type"}, {"id", "timestamp"}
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
    if "start_time" in record:
        with well_shaped(f"observation {record.get('id')!r:.40}"):
            span = _observation(record, "")
            return [span, *_score_columns(record, span)]
    if "data_type" in record:
        with well_shaped(f"score {record.get('id')!r:.40}"):
            return _score(record, "")
    trace = snake_keys(record.get("trace") or record)
    # The API's list of traces gives only the ids of their observations and scores.
    observations, scores = (
        [snake_keys(member) for member in record.get(key) or trace.get(key) or [] if isinstance(member, dict)]
        for key in ("observations", "scores")
    )
    trace_id = as_id("id", trace.get("id"))
    spans = [_observation(observation, trace_id) for observation in observations]
    verdicts = [each for score in scores for each in _score({"created_at": trace.get("timestamp"), **score}, trace_id)]
    if trace_id:
        whole = {**trace, "type": "chain", "metadata": None, "start_time": trace.get("timestamp"), "id": _ROOT}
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
    return [each for score in scores if _feedback(score) for each in _score(score, span.span_trace)]


def _observation(observation: dict[str, Any], trace_id: str) -> Span:
    trace_id, span_id = as_id("traceId", observation.get("trace_id")) or trace_id, as_id("id", observation.get("id"))
    start = as_time(observation.get("start_time"))
    if not (trace_id and span_id and start):
        raise InvalidInput("a Langfuse trace or observation needs an id and a time")
    end = max(start, as_time(observation.get("end_time")) or start)
    span = Span(trace_id, span_id, as_id("parent", observation.get("parent_observation_id")) or _ROOT, start, end)
    if observation.get("level") == "ERROR":
        span.error = as_text(observation.get("status_message")) or "Error"

    metadata = unpacked(observation.get("metadata"))
    kept = unpacked(metadata.get("attributes")) if isinstance(metadata, dict) else None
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
    attributes = (kept if isinstance(kept, dict) else {}) | {key: value for key, value in own.items() if value}
    attributes.pop("gen_ai.conversation.id", None)  # Langfuse has settled which session a trace is in
    describe(span, as_text(observation.get("name")), attributes, [])
    if span.kind != "other":
        span.usage |= read_usage({key: value for key, value in observation.items() if key not in _PAYLOADS})
    return span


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
    if isinstance(score.get("value"), str) and score.get("data_type") in ("NUMERIC", "BOOLEAN"):
        score = score | {"value": _number(score["value"])}
    details = {
        key: score[key] for key in ("name", "value", "string_value", "source", "comment") if score.get(key) is not None
    }
    feedback = None if score.get("data_type") in ("TEXT", "CORRECTION") else _feedback(score)
    outputs = [LoggedStep("feedback", feedback, metadata={"score": details})] if feedback else []
    if not trace_id:
        return [{**vars(step), "trace_id": session_id, "timestamp": time} for step in outputs]
    span_id = f"score-{score.get('id') or content_id(details)}"
    return [Span(trace_id, span_id, _ROOT, time, time, "score", outputs=outputs)]


def _number(cell: str) -> float | str:
    """A value from a table. A word such as `TRUE` stays a label."""
    if snake_case(cell) in _WORDS:
        return cell
    if not _NUMBER.fullmatch(cell.strip()):
        raise InvalidInput(f"a score's value is {cell!r:.40}: write a number, such as 0.75 or 1000")
    return float(cell.replace(",", "."))


def _feedback(score: dict[str, Any]) -> Feedback | None:
    """What a score says of the answer, or None where its name and value leave that open."""
    name, value = snake_case(as_text(score.get("name"))), score.get("value")
    label = first(score, "string_value") or (value if isinstance(value, str) else None)
    if label is not None:
        value = _WORDS.get(snake_case(str(label)))
        if snake_case(str(label)) not in ("true", "false", "yes", "no"):
            name = ""  # the label is a verdict by itself
    if not isinstance(value, int | float) or _NO_VERDICT.search(name) or value > 100:
        return None
    if 1 < value <= 5 or (value == 1 and label is None and _STARS.search(name.replace("_", " "))):
        value = (value - 1) / 4
    elif value > 5:
        value /= 10 if value <= 10 else 100
    if value == 0.5:
        return None
    return "positive" if (value > 0.5) != bool(_LOWER_IS_BETTER.search(name)) else "negative"


LANGFUSE = Format(
    "langfuse", _recognises, read_langfuse, columns=(_OBSERVATION, {*_SCORE, "trace_id"}, {*_TRACE, "input", "output"})
)
