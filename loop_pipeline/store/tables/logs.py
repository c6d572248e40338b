"""The tables of what was logged."""

from loop_pipeline.store.tables.declaration import Retention, Table

EVENTS = Table(
    "events",
    "unit_id, event_id",
    Retention("events_retention_days", "ingested_at"),
    units=("unit_id", "trace_id"),
    users=("user_id",),
)
RUN_ROWS = Table(
    "run_rows", "trace_id", Retention("events_retention_days", "ingested_at"), units=("trace_id",), users=("user_id",)
)
REJECTED_ROWS = Table("rejected_rows", "file, line, reason", Retention("events_retention_days", "rejected_at"))
SPANS = Table(
    "spans",
    "span_trace, span_id, trace_id, user_id",
    Retention("events_retention_days", "received_at"),
    units=("trace_id",),
    users=("user_id",),
)
INBOX_READS = Table(
    "inbox_reads", "opening, reading, start", Retention("events_retention_days", "read_at"), progress=True
)
WAITING_CORRECTIONS = Table(
    "waiting_corrections",
    "trace_id, submission_id, file",
    Retention("events_retention_days", "received_at"),
    units=("trace_id",),
    progress=True,
)
