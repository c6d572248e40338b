"""Where state lives, how long it is kept, and how work is scheduled."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel, Field, SecretStr, field_validator

from loop_client.remote import PROJECT_FORM, is_project

DEFAULT_HOME, DEFAULT_PROJECT = Path(".loop"), "default"


def project_folder(home: Path, project: str) -> Path:
    return home if project == DEFAULT_PROJECT else home / "projects" / project


class PipelineSettings(BaseModel):
    home: Path = Field(DEFAULT_HOME, validate_default=True, description="The folder that holds all local state.")
    project: str = Field(DEFAULT_PROJECT, description="The project to work on. Each has a database of its own.")
    clickhouse_url: SecretStr | None = Field(
        None, description="`http(s)://user:password@host:port/database`. Unset: the embedded engine."
    )
    dagster_port: int = Field(3000, ge=1, le=65535, description="The port of the Dagster UI, on loopback.")
    engine_idle_minutes: float = Field(10, gt=0, description="The embedded engine ends after this long unused.")
    events_retention_days: int = Field(90, ge=1, le=20_000, description="Days from arrival that events are kept.")
    knowledge_retention_days: int = Field(
        365, ge=1, le=20_000, description="Days that knowledge is kept, from the arrival of its latest source."
    )
    metrics_retention_days: int = Field(90, ge=1, le=20_000, description="Days from arrival that metrics are kept.")
    partitions_start: date = Field(date(2023, 1, 1), description="The first daily partition, and the earliest event.")
    checkpoint_overlap_seconds: float = Field(
        60, ge=0, description="How long an insert may take to become visible. Reconciliation finds slower ones."
    )
    max_attempts: int = Field(3, ge=1, description="Tries at a failing unit of work before it is set aside.")
    stage_workers: int | None = Field(
        None, ge=1, description="Processes that share a run's large backlog. Unset: one for each core, up to four."
    )
    sensor_interval_seconds: int = Field(5, ge=1, description="Time between sensor ticks.")
    retry_backoff_seconds: float = Field(
        10, ge=0, description="The wait after a failed run. It doubles with each further failure, up to 64 times."
    )
    backfill_days_per_run: int | None = Field(
        None, ge=1, description="Splits a backfill from the UI into runs of so many days. Unset: one run."
    )
    express_lane: bool = Field(
        True, description="Whether `loop up` makes new events searchable ahead of Dagster's run."
    )
    inbox_quiet_seconds: float = Field(3, ge=0, description="A file in `inbox/` is read once unchanged for this long.")
    max_backlog_minutes: float = Field(60, gt=0, description="The backlog check fails when work has waited longer.")
    tuning_cron: str = Field("15 * * * *", description="When tuning runs and the playbook is renewed, in UTC.")
    report_cron: str = Field("5 0 * * *", description="When the daily report is made, in UTC.")
    health_cron: str = Field("*/10 * * * *", description="When alerts are raised, and all asset checks run, in UTC.")
    reconcile_cron: str = Field("45 * * * *", description="When rows behind the checkpoints are looked for, in UTC.")

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @field_validator("project")
    @classmethod
    def _is_a_name(cls, project: str) -> str:
        if not is_project(project):
            raise ValueError(PROJECT_FORM)
        return project

    @property
    def folder(self) -> Path:
        """The project's own files. The engine and Dagster serve all projects, from the home."""
        return project_folder(self.home, self.project)

    @property
    def inbox(self) -> Path:
        return self.folder / "inbox"
