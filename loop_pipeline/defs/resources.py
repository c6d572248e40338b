"""The outside systems, as resources. A field that is left unset comes from the settings of the environment."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from traceback import format_tb
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from loop_pipeline.defs import dagster_runs
from loop_pipeline.errors import LoopError
from loop_pipeline.models.chat import Chat, ChatModel
from loop_pipeline.models.embedding.embedder import Embedder, register_embedder
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.client import DataRefused, QueryFailed

_QUOTED = re.compile(r"""(?<!\w)['"].*""", re.DOTALL)


class StoreResource(dg.ConfigurableResource[Any]):
    """ClickHouse."""

    url: str | None = Field(default=None, description="As LOOP_CLICKHOUSE_URL. Give it as an `EnvVar`.")
    project: str | None = Field(default=None, description="As LOOP_PROJECT.")

    def overrides(self) -> dict[str, str | None]:
        return {"clickhouse_url": self.url, "project": self.project}


class EmbedderResource(dg.ConfigurableResource[Any]):
    """The embedding model."""

    model: str | None = Field(default=None, description="As LOOP_EMBEDDING_MODEL.")

    def load(self) -> Embedder | None:
        """Override it to give an embedder of your own. It is called often, so load the weights on first use."""
        return None

    def overrides(self) -> dict[str, str | None]:
        if own := self.load():
            register_embedder(own)
        return {"embedding_model": own.model if own else self.model}


class ChatResource(dg.ConfigurableResource[Any]):
    """The LLM that extracts knowledge, writes lessons and may judge runs."""

    ollama_model: str | None = Field(default=None, description="As LOOP_OLLAMA_MODEL.")
    openai_model: str | None = Field(default=None, description="As LOOP_OPENAI_MODEL.")
    openai_base_url: str | None = Field(default=None, description="As LOOP_OPENAI_BASE_URL.")
    openai_api_key: str | None = Field(default=None, description="As LOOP_OPENAI_API_KEY. Give it as an `EnvVar`.")

    def overrides(self) -> dict[str, str | None]:
        given = {name: getattr(self, name) for name in ChatResource.model_fields if getattr(self, name) is not None}
        replaced = {"ollama_model": "", "openai_model": ""} if self.ollama_model or self.openai_model else {}
        return replaced | given

    def load(self) -> ChatModel | None:
        """Override it to give a model of your own. It is called often, so connect on first use."""
        return None

    def own_chat(self, settings: Settings) -> Chat | None:
        return Chat(own, settings) if (own := self.load()) else None


class DatasetsResource(dg.ConfigurableResource[Any]):
    """Where dataset versions are written."""

    url: str | None = Field(default=None, description="As LOOP_DATASETS_URL.")

    def overrides(self) -> dict[str, str | None]:
        return {"datasets_url": self.url}


class LoopResource(dg.ConfigurableResource[Any]):
    """The store, the models and the dataset destination. Under one key, they clash with none of another project's."""

    store: StoreResource
    embedder: EmbedderResource
    chat: ChatResource
    datasets: DatasetsResource
    force: bool = Field(default=False, description="Redo finished work in the chosen partitions.")
    _opened: Store | None = PrivateAttr(None)

    def settings(self) -> Settings:
        given = self.store.overrides() | self.embedder.overrides() | self.chat.overrides() | self.datasets.overrides()
        # Dagster resolves an EnvVar only within a run, and sensors need it too.
        values = {name: each.get_value() if isinstance(each, dg.EnvVar) else each for name, each in given.items()}
        return Settings(**{name: value for name, value in values.items() if value is not None})

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["LoopResource"]:
        instance, run = context.instance, context.run
        with dagster_runs.heartbeat(instance, run.run_id) if instance and run else nullcontext():
            yield self

    @contextmanager
    def open(self, context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> Iterator[Store]:
        """The store, with its queries tagged."""
        try:
            if self._opened is None:
                self._opened = open_store(self.settings())
            self._opened.log_comment = f"loop run={context.run.run_id} step={context.op_def.name}"
            yield self._opened
        except (dg.DagsterError, dg.Failure):
            raise
        except Exception as error:
            raise _failure(error) from None


def _failure(error: Exception) -> dg.Failure:
    """Our own messages name a cause and a cure. Others may quote logged text, which `loop forget` cannot reach here."""
    if isinstance(error, LoopError) and not isinstance(error, QueryFailed | DataRefused):
        return dg.Failure(str(error))
    message = _QUOTED.sub("[the rest quotes data, and is left out]", str(error))
    return dg.Failure(f"{type(error).__name__}: {message}", {"traceback": "".join(format_tb(error.__traceback__))})
