"""The tables that say what has been done, and what must not be done again."""

from loop_pipeline.store.tables.declaration import Retention, Table

SCHEMA_MIGRATIONS = Table("schema_migrations", "version", copied=False)
# Some stages work entry by entry.
LEDGER = Table("ledger", "stage, unit_id", units=("unit_id",), entry="unit_id", progress=True)
CHECKPOINTS = Table("checkpoints", "stage", copied=False)  # they follow one server's clock
LEASES = Table(
    "leases", "stage, renewed_at", Retention("events_retention_days", "renewed_at"), "MergeTree", copied=False
)
FORGOTTEN = Table("forgotten", "kind, id_hash")
ERASURES = Table("erasures", "request, role, id", copied=False)
ACCESS_TOKENS = Table("access_tokens", "token_id")
