"""`ollama:NAME`: an embedding model served by Ollama."""

import time
from collections.abc import Sequence
from functools import cached_property

from loop_pipeline.models.embedding.hosted import SETTINGS, HostedEmbedder, Limits
from loop_pipeline.models.servers.ollama import OllamaServer
from loop_pipeline.settings import Settings

_LONGEST = 2048  # tokens. Ollama embeds a text in one batch, which is no larger whatever the model's context.
_VERSION_SECONDS = 2  # how long a model that was replaced may go unnoticed


class OllamaEmbedder(HostedEmbedder):
    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__(model, settings)
        self._server = OllamaServer(self.name, settings.embedding_timeout_seconds, **SETTINGS)
        self._version, self._version_expires = "", 0.0

    def limits(self) -> Limits:
        return Limits(tokens_in_a_text=self._context, texts_in_a_request=16)

    def version(self) -> str:
        if time.monotonic() >= self._version_expires:
            self._version, self._version_expires = self._server.digest(), time.monotonic() + _VERSION_SECONDS
        return self._version

    def send(self, texts: list[str]) -> Sequence[Sequence[float]]:
        options = {"num_ctx": self._context}
        with self._server.client() as client:
            return client.embed(
                self.name, texts, truncate=False, options=options, dimensions=self.options.dimensions
            ).embeddings

    @cached_property
    def _context(self) -> int:
        return self.options.max_tokens or min(self._server.context_length() or 512, _LONGEST)
