"""What an embedder is, and which one a name stands for."""

import pkgutil
from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np

from loop_pipeline.models.local.embedder import LocalEmbedder
from loop_pipeline.models.local.files import folder_stamp
from loop_pipeline.settings import Settings

_PROVIDERS = {  # named and not imported, since an SDK takes a second to load
    "ollama": "loop_pipeline.models.embedding.ollama:OllamaEmbedder",
    "openai": "loop_pipeline.models.embedding.openai:OpenAIEmbedder",
}


class Embedder(Hashable, Protocol):
    """Turns texts into unit float32 rows. Threads share one.

    A call raises `Outage` if no text could be embedded now. Any other error is the fault of a text in the call.
    """

    model: str

    @property
    def fingerprint(self) -> str:
        """Changes when the same name comes to give other vectors, as after retraining."""
        ...

    def embed_passages(self, texts: Sequence[str]) -> np.ndarray: ...

    def embed_queries(self, texts: Sequence[str]) -> np.ndarray: ...

    def split(self, text: str) -> list[str]:
        """Passages that each fit the model, and together hold all of the text but the white space between."""
        ...


_registered: dict[str, Embedder] = {}
_opened: dict[object, tuple[object, Embedder]] = {}


def register_embedder(embedder: Embedder) -> None:
    """In this process, have the embedder's `model` stand for it."""
    _registered[embedder.model] = embedder


def is_registered(model: str) -> bool:
    """Whether the name stands for an embedder that only this process has."""
    return model in _registered


def get_embedder(model: str, settings: Settings) -> Embedder:
    """This process's embedder for the name, which loads on first use. A folder that was saved again gets a new one."""
    if model in _registered:
        return _registered[model]
    scheme, colon, _ = model.partition(":")
    provider = colon and _PROVIDERS.get(scheme)
    key = model, settings.embedding_backend, settings.embedding_prefixes.get(model)
    state = settings.embedding_connection if provider else folder_stamp(model)
    if key not in _opened or _opened[key][0] != state:
        _opened[key] = state, (pkgutil.resolve_name(provider) if provider else LocalEmbedder)(model, settings)
    return _opened[key][1]
