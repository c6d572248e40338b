"""Reads a score from Langfuse, LangSmith or MLflow as feedback."""

import re
from datetime import datetime
from typing import Any

from loop_client.results.search import Feedback
from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.messages.steps import LoggedStep
from loop_pipeline.ingest.otel.spans import Span
from loop_pipeline.ingest.values import as_text, first, snake_case

ROOT = "trace"
"""The id of the span that stands for a trace itself."""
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
_DETAILS = ("name", "value", "string_value", "source", "comment")


def score_span(trace_id: str, score: dict[str, Any], time: datetime) -> Span:
    """One that gives no verdict has no output, and still replaces an earlier version of the score."""
    if isinstance(score.get("value"), str) and score.get("data_type") in ("NUMERIC", "BOOLEAN"):
        score = score | {"value": _number(score["value"])}
    details = {key: score[key] for key in _DETAILS if score.get(key) is not None}
    feedback = None if score.get("data_type") in ("TEXT", "CORRECTION") else feedback_of(score)
    outputs = [LoggedStep("feedback", feedback, metadata={"score": details})] if feedback else []
    return Span(trace_id, f"score-{score.get('id') or content_id(details)}", ROOT, time, time, "score", outputs=outputs)


def _number(cell: str) -> float | str:
    """A value from a table. A word such as `TRUE` stays a label."""
    if snake_case(cell) in _WORDS:
        return cell
    if not _NUMBER.fullmatch(cell.strip()):
        raise InvalidInput(f"a score's value is {cell!r:.40}: write a number, such as 0.75 or 1000")
    return float(cell.replace(",", "."))


def feedback_of(score: dict[str, Any]) -> Feedback | None:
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
