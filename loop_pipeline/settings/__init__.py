"""One typed settings object, from `LOOP_*` variables or `loop.toml` in `LOOP_HOME`. Each topic has a module."""

import os
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from loop_client.remote import is_project
from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.settings.connections import ConnectionSettings
from loop_pipeline.settings.datasets import DatasetSettings
from loop_pipeline.settings.ingest import IngestSettings
from loop_pipeline.settings.knowledge import KnowledgeSettings
from loop_pipeline.settings.models import ModelSettings
from loop_pipeline.settings.outcomes import OutcomeSettings
from loop_pipeline.settings.pipeline import DEFAULT_HOME, DEFAULT_PROJECT, PipelineSettings, project_folder
from loop_pipeline.settings.privacy import PrivacySettings
from loop_pipeline.settings.search import SearchSettings
from loop_pipeline.settings.tuning import TuningSettings


class Settings(
    BaseSettings,
    PipelineSettings,
    ConnectionSettings,
    IngestSettings,
    KnowledgeSettings,
    PrivacySettings,
    ModelSettings,
    SearchSettings,
    TuningSettings,
    OutcomeSettings,
    DatasetSettings,
):
    """In order of precedence: arguments, a project's `loop.toml`, the environment, and the home's `loop.toml`."""

    model_config = SettingsConfigDict(env_prefix="LOOP_", env_ignore_empty=True, frozen=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InvalidInput(f"Bad setting (a LOOP_* variable, or loop.toml): {explain(error)}") from None

    def of_project(self, project: str) -> "Settings":
        """Another project of the same store."""
        return (
            self
            if project == self.project
            else Settings(home=self.home, project=project, clickhouse_url=self.clickhouse_url)
        )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        given = init_settings()
        home = Path(given.get("home") or os.environ.get("LOOP_HOME") or DEFAULT_HOME).expanduser()
        common, own = _read(home, set(cls.model_fields)), dict[str, Any]()
        project = str(given.get("project") or os.environ.get("LOOP_PROJECT") or common.get("project", DEFAULT_PROJECT))
        if project != DEFAULT_PROJECT and is_project(project):
            own = _NOT_INHERITED | _read(project_folder(home, project), cls.model_fields.keys() - _OF_THE_HOME)
        return (
            init_settings,
            InitSettingsSource(settings_cls, own),
            env_settings,
            InitSettingsSource(settings_cls, common),
        )


_NOT_INHERITED = {"langfuse_url": None, "langfuse_public_key": None, "langfuse_secret_key": None}
"""Or one project's traces would be pulled into all."""
_OF_THE_HOME = {"home", "project", "clickhouse_url", "token"}


def _read(folder: Path, allowed: set[str]) -> dict[str, Any]:
    path = folder / "loop.toml"
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{path} is not valid TOML in UTF-8: {error}") from None
    for key in values.keys() - allowed:
        if key in _OF_THE_HOME:
            raise InvalidInput(f"{path}: {key!r} is the same for all projects. Set it in the home's loop.toml.")
        close = get_close_matches(key.lower().removeprefix("loop_"), allowed, n=1)
        raise InvalidInput(f"{path}: no setting is called {key!r}." + "".join(f" Use {c!r}." for c in close))
    return values
