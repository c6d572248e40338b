"""The tables of claims, and of the entries that they fold into."""

from loop_pipeline.store.tables.declaration import Retention, Table

_WITH_UNIT = Retention("knowledge_retention_days", "kept_from")
WITH_ENTRY = Retention("knowledge_retention_days", "renewed_at")

KNOWLEDGE_CLAIMS = Table(
    "knowledge_claims",
    "knowledge_id, unit_id, revision",
    _WITH_UNIT,
    units=("unit_id",),
    sources=("source_trace_ids",),
    users=("owner",),
    entry="knowledge_id",
    mentions=("replaced_by",),
)
KNOWLEDGE_UNITS = Table(
    "knowledge_units",
    "unit_id, revision",
    _WITH_UNIT,
    units=("unit_id",),
    users=("user_ids",),
    mentions=("knowledge_ids",),
)
KNOWLEDGE_QUESTIONS = Table("knowledge_questions", "question, knowledge_id", _WITH_UNIT, entry="knowledge_id")
KNOWLEDGE_WORDINGS = Table("knowledge_wordings", "wording_key, knowledge_id", _WITH_UNIT, entry="knowledge_id")
KNOWLEDGE_DECISIONS = Table("knowledge_decisions", "knowledge_id, decided_at", users=("owner",), entry="knowledge_id")
KNOWLEDGE_ENTRIES = Table(
    "knowledge_entries",
    "knowledge_id",
    WITH_ENTRY,
    sources=("source_trace_ids",),
    users=("owner",),
    entry="knowledge_id",
    mentions=("replaced_by",),
)
KNOWLEDGE_SUBJECTS = Table("knowledge_subjects", "subject_key, knowledge_id", _WITH_UNIT, entry="knowledge_id")
KNOWLEDGE_CONFLICTS = Table("knowledge_conflicts", "knowledge_id, other_id", _WITH_UNIT, entry="knowledge_id")
RETRACTED_EVENTS = Table(
    "retracted_events", "unit_id, event_id", Retention("events_retention_days", "stored_at"), units=("unit_id",)
)
LLM_REPLIES = Table(
    "llm_replies", "request_id, trace_id", Retention("events_retention_days", "stored_at"), units=("trace_id",)
)
LLM_CALLS = Table("llm_calls", "called_at, purpose", Retention("events_retention_days", "called_at"))
