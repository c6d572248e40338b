"""How traces are edited, datasets are written and models are tuned."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode


def _listed(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json.loads(value)
    return [name.strip() for name in value.split(",") if name.strip()]


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_listed)]
"""`a,b` or `["a", "b"]`."""


class DatasetSettings(BaseModel):
    editor_scheme: Path | None = Field(
        None, description="A Potato YAML file with a `trajectory_edit` scheme. Unset: thought, action and final answer."
    )
    editor_error_categories: tuple[str, ...] = Field(
        ("wrong tool", "wrong arguments", "bad reasoning", "made up", "against policy", "unneeded step", "other"),
        description="What the editor offers when a step is marked wrong.",
    )
    datasets_sources: Names = Field(
        ("corrections",),
        min_length=1,
        description="Any of `corrections`, `regenerated`, `outcomes`, `task_pairs`, `feedback` and `step_labels`.",
    )
    datasets_segments: Names = Field((), description="Only runs in one of these segments.")
    datasets_tags: Names = Field((), description="Only runs with one of these tags.")
    datasets_tools: Names = Field((), description="Only runs that call one of these tools.")
    datasets_since: datetime | None = Field(None, description="Only runs that began at this time or later (UTC).")
    datasets_until: datetime | None = Field(None, description="Only runs that began before this time.")
    datasets_max_tokens: int | None = Field(None, ge=1, description="Longer examples are skipped and counted.")
    datasets_tokenizer: str | None = Field(
        None, description="A hub name or a folder whose tokenizer counts them. Unset: an estimate on the high side."
    )
    datasets_validation_share: float = Field(0.1, ge=0, le=1, description="The share of tasks kept for validation.")
    datasets_url: SecretStr | None = Field(
        None, description="A folder or fsspec URL (`s3://bucket/path`) for dataset versions. Unset: `datasets/`."
    )
    datasets_layout: Literal["files", "shards"] = Field(
        "files", description="`files`: each version has whole files. `shards`: versions share what has not changed."
    )
    datasets_keep_versions: int | None = Field(
        None, ge=1, description="Each build prunes all but this many of the newest versions. Unset: all are kept."
    )
    training_base_model: str | None = Field(
        None, description="The chat model that `tuned_model` tunes: a hub name or a folder. Unset: no training."
    )
    training_epochs: float = Field(2, gt=0, description="Passes over the supervised examples.")
    training_learning_rate: float = Field(2e-4, gt=0, description="The peak learning rate.")
    training_batch_size: int = Field(8, ge=1, description="Examples in one step. Lower it if memory runs out.")
    training_lora_rank: int = Field(16, ge=1, description="The rank of the adapter.")
    training_checkpoint_steps: int = Field(50, ge=1, description="Steps between checkpoints: the most a kill can cost.")

    @field_validator("editor_scheme")
    @classmethod
    def _absolute_scheme(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("datasets_since", "datasets_until")
    @classmethod
    def _in_utc(cls, time: datetime | None) -> datetime | None:
        return time and time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)

    @model_validator(mode="after")
    def _period_is_not_empty(self) -> Self:
        if self.datasets_since and self.datasets_until and self.datasets_since >= self.datasets_until:
            raise ValueError("LOOP_DATASETS_SINCE must come before LOOP_DATASETS_UNTIL")
        return self
