"""What hosted embedders share: requests within the provider's limits, retries, and checks of what comes back."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qsl

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from loop_pipeline.errors import Outage, explain
from loop_pipeline.hashing import content_id
from loop_pipeline.models.chat.tokens import estimate_tokens
from loop_pipeline.models.embedding.chunked import ChunkedEmbedder, Encoder, Task, mean_vector
from loop_pipeline.models.embedding.chunks import split_by_count
from loop_pipeline.models.embedding.prefixes import known_prefixes
from loop_pipeline.models.servers.faults import Refused, TooLong, call_or_blame, retried
from loop_pipeline.settings import Settings
from loop_pipeline.text.boundaries import last_boundary

SETTINGS = {"model_setting": "LOOP_EMBEDDING_MODEL", "timeout_setting": "LOOP_EMBEDDING_TIMEOUT_SECONDS"}
_SPECIAL_TOKENS = 4  # what a model may put around a text
_TOKENS_IN_A_REQUEST = 30_000  # a tenth of OpenAI's limit, so that one request also fits a low limit per minute
_SHORTEST_HALVED = 32  # characters


class Limits(NamedTuple):
    tokens_in_a_text: int
    texts_in_a_request: int


class EmbeddingOptions(BaseModel, extra="forbid"):
    """They stand in the model's name, so that the store records them and every client follows."""

    dimensions: PositiveInt | None = None
    max_tokens: int | None = Field(None, ge=32)


class HostedEmbedder(ChunkedEmbedder):
    """For a model named `provider:NAME?dimensions=256&max_tokens=512`, where the options may be left out."""

    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__(model, settings, batches_at_once=4)
        self.name, _, options = model.partition(":")[2].partition("?")
        try:
            self.options = EmbeddingOptions.model_validate(dict(parse_qsl(options, keep_blank_values=True)))
        except ValidationError as error:
            raise Outage(f"LOOP_EMBEDDING_MODEL takes dimensions and max_tokens after `?`: {explain(error)}") from None
        if not self.name:
            raise Outage(f"LOOP_EMBEDDING_MODEL names no model. Write it as {model.partition(':')[0]}:NAME.")
        self._prefixes = settings.embedding_prefixes.get(model) or known_prefixes(self.name)
        self._dimensions = self.options.dimensions

    @abstractmethod
    def send(self, texts: list[str]) -> Sequence[Sequence[float]]:
        """One request, for a vector of each text, in their order."""

    @abstractmethod
    def limits(self) -> Limits: ...

    def version(self) -> str:
        """Of the model behind the name, where the provider tells."""
        return ""

    @property
    def fingerprint(self) -> str:
        return content_id(self.version(), self._prefixes.query, self._prefixes.passage)[:12]

    def _open(self, task: Task) -> Encoder:
        limits = self.limits()
        limits = limits._replace(tokens_in_a_text=self.options.max_tokens or limits.tokens_in_a_text)
        return _Requests(self._vectors, limits, self._prefixes.query if task == "query" else self._prefixes.passage)

    def _vectors(self, texts: list[str]) -> np.ndarray:
        rows = self.send([text or " " for text in texts])  # OpenAI refuses an empty text
        if len(rows) != len(texts) or not all(map(len, rows)):
            raise Outage(f"{self.model} did not give a vector for each text. Check that it is an embedding model.")
        self._dimensions = self._dimensions or len(rows[0])
        if others := set(map(len, rows)) - {self._dimensions}:
            raise Outage(
                f"{self.model} gave vectors of {others.pop()} dimensions, not {self._dimensions}. "
                "Check LOOP_EMBEDDING_MODEL, and which model the server has under that name."
            )
        matrix = np.array(rows, np.float32)
        if not np.isfinite(matrix).all():
            raise Refused(f"{self.model} gave a vector that is not numbers for a text.")
        return matrix


@dataclass(frozen=True)
class _Requests:
    send: Callable[[list[str]], np.ndarray]
    limits: Limits
    prefix: str

    def split(self, text: str) -> list[str]:
        return split_by_count(text, estimate_tokens, self.limits.tokens_in_a_text - _SPECIAL_TOKENS, self.prefix)

    def encode(self, chunks: Sequence[str], *, urgent: bool) -> np.ndarray:
        rows = [row for batch in self._batches(chunks) for row in self._request(batch, urgent)]
        return np.array(rows) if rows else np.zeros((0, 0))

    def _batches(self, chunks: Sequence[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        tokens = 0
        for chunk in chunks:
            size = estimate_tokens(self.prefix + chunk)
            if batch and (len(batch) == self.limits.texts_in_a_request or tokens + size > _TOKENS_IN_A_REQUEST):
                yield batch
                batch, tokens = [], 0
            batch.append(chunk)
            tokens += size
        if batch:
            yield batch

    def _request(self, chunks: list[str], urgent: bool) -> list[np.ndarray]:
        """A server may have lower limits than we know, so what it refuses is halved: the batch, and then the text."""

        def send() -> list[np.ndarray]:
            return list(self.send([self.prefix + chunk for chunk in chunks]))

        try:
            return (
                retried(send, tries=2, longest_wait=1) if urgent else call_or_blame(send, lambda: self.send(["Hello"]))
            )
        except Refused as error:
            if half := len(chunks) // 2:
                return self._request(chunks[:half], urgent) + self._request(chunks[half:], urgent)
            [text] = chunks
            if not isinstance(error, TooLong) or len(text) < _SHORTEST_HALVED:
                raise
            cut = last_boundary(text, 0, len(text) * 2 // 3)
            parts = [text[:cut], text[cut:]]
            return [mean_vector(parts, self._request(parts, urgent))]
