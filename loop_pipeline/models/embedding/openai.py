"""`openai:NAME`: an embedding model of OpenAI, or of any server with its API."""

import openai

from loop_pipeline.models.embedding.hosted import SETTINGS, HostedEmbedder, Limits
from loop_pipeline.models.servers.openai import Endpoint, OpenAIServer
from loop_pipeline.settings import Settings

_OF_OPENAI = Limits(tokens_in_a_text=8192, texts_in_a_request=2048)
_OF_OTHERS = Limits(tokens_in_a_text=512, texts_in_a_request=32)  # the API can't tell, and some cut off in silence


class OpenAIEmbedder(HostedEmbedder):
    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__(model, settings)
        if settings.embedding_base_url or settings.embedding_api_key:
            endpoint = Endpoint.of(settings.embedding_base_url, settings.embedding_api_key, "LOOP_EMBEDDING")
        else:
            endpoint = Endpoint.of(settings.openai_base_url, settings.openai_api_key, "LOOP_OPENAI")
        self._server = OpenAIServer(endpoint, settings.embedding_timeout_seconds, **SETTINGS)

    def limits(self) -> Limits:
        name = self.name.removeprefix("openai/")
        return _OF_OPENAI if name.startswith(("text-embedding-3", "text-embedding-ada")) else _OF_OTHERS

    def send(self, texts: list[str]) -> list[list[float]]:
        with self._server.client() as client:
            answer = client.embeddings.create(
                model=self.name,
                input=texts,
                dimensions=self.options.dimensions or openai.omit,
                encoding_format="float",  # the SDK's default, base64, is unknown to some servers
                extra_headers=self._server.headers,
            )
            self._server.check(answer)
            return [list(map(float, item.embedding)) for item in sorted(answer.data, key=lambda item: item.index or 0)]
