"""The storage that `deploy/dagster.yaml` names, so that each of Dagster's processes imports this before it connects."""

import os

from dagster_postgres.storage import DagsterPostgresStorage as PostgresStorage

__all__ = ["PostgresStorage"]

# Dagster reads the database's local time as UTC, and would fail new runs for taking hours to start.
os.environ["PGTZ"] = "UTC"
