"""A stored event."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

EventType = Literal[
    "system", "user_input", "llm_response", "tool_call", "tool_result", "error", "feedback", "retrieval", "document"
]
OUTCOME = "outcome"
"""The content of a `feedback` event that gives the run's `reward`, and rates no answer."""


@dataclass(slots=True)
class Event:
    """One row of `events`.

    A `tool_call` holds its arguments as JSON in `content`, and a `retrieval` its query. Keys of `metadata` that have a
    meaning: `tool_call_id`, `is_error`, `thought`, `reward`, `tools` (OpenAI's tool definitions), `tags`, `title`,
    `task_id`, `model`, `agent_version`, `usage` and `cost` (`run_usage` and `run_cost` for a whole run), and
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
    failed: bool = False
    """Whether it is an error, or a result that reports one. It is set when the run is read."""

    @property
    def call_id(self) -> str:
        return str(self.metadata.get("tool_call_id") or "")
