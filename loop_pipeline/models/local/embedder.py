"""A sentence-transformers model, on the fastest backend that it and the machine allow."""

import logging
from functools import cached_property
from typing import Protocol

from loop_pipeline.errors import Outage
from loop_pipeline.hashing import content_id
from loop_pipeline.models.embedding.chunked import ChunkedEmbedder, Encoder, Task
from loop_pipeline.models.local.backends import choose_backend, processors
from loop_pipeline.models.local.download import find_model
from loop_pipeline.models.local.files import ModelFiles, folder_stamp
from loop_pipeline.settings import Settings
from loop_pipeline.settings.models import Prefixes

logger = logging.getLogger(__name__)


class _LoadedModel(Protocol):
    def encoder(self, task: Task, prefix: str) -> Encoder: ...


class LocalEmbedder(ChunkedEmbedder):
    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__(model, settings, batches_at_once=processors())
        self._stamp = folder_stamp(model)
        self._backends: dict[str, _LoadedModel] = {}

    @cached_property
    def fingerprint(self) -> str:
        digests = self._files.digests()
        self._check_unchanged()
        return content_id(digests, self._prefixes.query, self._prefixes.passage)[:12]

    @cached_property
    def _files(self) -> ModelFiles:
        return find_model(self.model)

    @cached_property
    def _prefixes(self) -> Prefixes:
        return self._settings.embedding_prefixes.get(self.model) or self._files.prefixes

    def _open(self, task: Task) -> Encoder:
        backend = choose_backend(self._settings.embedding_backend, self._files, queries=task == "query")
        if backend not in self._backends:
            logger.info("Loading %s (%s)", self.model, backend)
            loaded = _load_backend(self._files, backend)
            self._check_unchanged()
            self._backends[backend] = loaded
        return self._backends[backend].encoder(
            task, self._prefixes.query if task == "query" else self._prefixes.passage
        )

    def _check_unchanged(self) -> None:
        """So that the fingerprint and the weights are of one model."""
        if folder_stamp(self.model) != self._stamp:
            raise Outage(f"The model in {self.model} changed while it was read. Try again once it is saved.")


def _load_backend(files: ModelFiles, backend: str) -> _LoadedModel:
    if backend == "int8":
        from loop_pipeline.models.local.onnx_backend import Int8Model

        return Int8Model(files)
    from loop_pipeline.models.local.torch_backend import TorchModel

    return TorchModel(files, backend)
