"""One typed settings object, from `LOOP_*` variables or `loop.toml` in `LOOP_HOME`. Each topic has a module."""

import os
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.settings.connections import ConnectionSettings
from loop_pipeline.settings.datasets import DatasetSettings
from loop_pipeline.settings.ingest import IngestSettings
from loop_pipeline.settings.knowledge import KnowledgeSettings
from loop_pipeline.settings.models import ModelSettings
from loop_pipeline.settings.outcomes import OutcomeSettings
from loop_pipeline.settings.pipeline import DEFAULT_HOME, PipelineSettings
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
    """Arguments win over the environment, and the environment wins over `loop.toml`."""

    model_config = SettingsConfigDict(env_prefix="LOOP_", env_ignore_empty=True, frozen=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InvalidInput(f"Bad setting (a LOOP_* variable, or loop.toml): {explain(error)}") from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        path = Path(init_settings().get("home") or os.environ.get("LOOP_HOME") or DEFAULT_HOME).expanduser()
        path /= "loop.toml"
        try:
            from_file = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InvalidInput(f"{path} is not valid TOML in UTF-8: {error}") from None
        for key in from_file.keys() - cls.model_fields.keys():
            close = get_close_matches(key.lower().removeprefix("loop_"), cls.model_fields, n=1)
            raise InvalidInput(f"{path}: no setting is called {key!r}." + "".join(f" Use {c!r}." for c in close))
        return init_settings, env_settings, InitSettingsSource(settings_cls, from_file)
