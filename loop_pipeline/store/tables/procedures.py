"""The tables of kinds of task, and of how they were done."""

from loop_pipeline.store.tables.declaration import Retention, Table
from loop_pipeline.store.tables.knowledge import WITH_ENTRY

_WITH_EVENTS = Retention("events_retention_days", "renewed_at")

RUN_TASKS = Table("run_tasks", "unit_id", _WITH_EVENTS, units=("unit_id",), users=("user_ids",))
KIND_MEMBERS = Table("kind_members", "kind_id, unit_id, number", _WITH_EVENTS, units=("unit_id",))
KIND_NAMES = Table("kind_names", "kind_id", _WITH_EVENTS, sources=("unit_ids",))
KIND_DECISIONS = Table("kind_decisions", "kind_id, decided_at")
PROCEDURE_ROWS = Table(
    "procedure_rows", "knowledge_id", WITH_ENTRY, entry="knowledge_id", mentions=("rule_ids", "pitfall_ids")
)
