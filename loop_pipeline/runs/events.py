"""A stored event."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

EventType = Literal[
    "system", "user_input", "llm_response", "tool_call", "tool_result", "error", "feedback", "retrieval", "document"
]
Feedback = Literal["positive", "negative", "regenerated"]
ERROR_TEXT = re.compile(r'\s*(error\b|exception\b|traceback\b|エラー|\{\s*"error"\s*:\s*["{])', re.IGNORECASE)


@dataclass(slots=True)
class Event:
    """One row of `events`.

    A `tool_call` holds its arguments as JSON in `content`, and a `retrieval` its query. Keys of `metadata` that have a
    meaning: `tool_call_id`, `is_error`, `thought`, `reward`, `tools` (OpenAI's tool definitions), `tags`, `title` and
    `document_key` (documents that share one are versions of each other); and on a retrieval `retrieved_ids`,
    `retrieved_scores`, `config_version`, `top_k`, `similarity_threshold` and `mode`.
    """

    event_id: str
    trace_id: str
    turn_id: str
    event_type: EventType
    content: str
    tool_name: str
    user_id: str
    segment: str
    metadata: dict[str, Any]
    timestamp: datetime
    ingested_at: datetime

    @property
    def call_id(self) -> str:
        return str(self.metadata.get("tool_call_id") or "")


def is_error(event: Event) -> bool:
    """Whether the event reports a failure, by its type, its flag or its first word."""
    if event.event_type == "tool_result":
        return bool(event.metadata.get("is_error") or ERROR_TEXT.match(event.content))
    return event.event_type == "error"
