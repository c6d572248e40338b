"""The knowledge that the agent had before it when it answered."""

import re
from dataclasses import dataclass

from loop_pipeline.runs.events import Event
from loop_pipeline.runs.run import Run
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among

# An agent that searches through a tool logs the hits as that tool's result.
_IN_RESULT = re.compile(r'knowledge_id\\?"\s*:\s*\\?"([0-9a-f]{32})')
_STORED = """
SELECT knowledge_id, text, owner, source_type = 'document' AS is_document FROM knowledge_history
WHERE knowledge_id IN ids
"""
_CLAIMED = """
SELECT knowledge_id, argMin(c.text, (created_at, c.text)) AS text, any(owner) AS owner,
    argMin(source_type, (created_at, c.text)) = 'document' AS is_document
FROM knowledge_claims AS c WHERE knowledge_id IN ids AND c.text != '' GROUP BY knowledge_id
"""


@dataclass(frozen=True)
class Retrieved:
    knowledge_id: str
    text: str = ""
    """Empty where `loop forget` erased it."""
    owner: str = ""
    is_document: bool = False


def retrieved_ids(event: Event) -> list[str]:
    if event.event_type == "retrieval":
        return [str(known) for known in event.metadata.get("retrieved_ids") or []]
    return _IN_RESULT.findall(event.content) if event.event_type == "tool_result" else []


def read_retrieved(store: Store, traces: list[Run]) -> dict[str, Retrieved]:
    """Where an entry has lost its text since, the claims still have it."""
    ids = {known for trace in traces for event in trace.events for known in retrieved_ids(event)}
    if not ids:
        return {}
    entries = store.rows(Retrieved, _STORED, ids=ids)
    if gone := ids - {entry.knowledge_id for entry in entries}:
        entries += map(Retrieved, forgotten_among(store, gone, "knowledge", "orphan"))
        entries += store.rows(Retrieved, _CLAIMED, ids=gone)
    return {entry.knowledge_id: entry for entry in entries}
