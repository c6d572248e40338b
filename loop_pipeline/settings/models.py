"""The embedding model and the LLM."""

import os
from typing import Literal, Self

from pydantic import BaseModel, Field, SecretStr, model_validator

Backend = Literal["auto", "int8", "bfloat16", "float32", "gpu"]
_PROVIDERS_VARIABLES = ("OLLAMA_HOST", "OPENAI_BASE_URL", "OPENAI_API_KEY")


class Prefixes(BaseModel, frozen=True, extra="forbid"):
    query: str = ""
    passage: str = ""


class ModelSettings(BaseModel):
    embedding_model: str = Field(
        "ibm-granite/granite-embedding-107m-multilingual",
        description="A hub name, a folder, `openai:NAME` or `ollama:NAME`. Unset: the store's own model, else this.",
    )
    embedding_backend: Backend = Field(
        "auto", description="`int8`, `bfloat16`, `float32` or `gpu`. `auto` takes the fastest that the machine has."
    )
    embedding_prefixes: dict[str, Prefixes] = Field(
        default_factory=dict,
        description='By model, where its files leave them out: `{"my/model": {"query": "q: ", "passage": "p: "}}`.',
    )
    embedding_base_url: str | None = Field(
        None, description="The endpoint of an `openai:` embedding model. With this and its key unset: the LLM's."
    )
    embedding_api_key: SecretStr | None = Field(
        None, description="Its key. Unset: `OPENAI_API_KEY`, unless `embedding_base_url` names another endpoint."
    )
    embedding_timeout_seconds: float = Field(60, gt=0, description="How long one call to a hosted model may take.")
    ollama_model: str | None = Field(None, description="The LLM, as an Ollama model at `OLLAMA_HOST`. Unset: no LLM.")
    openai_model: str | None = Field(None, description="The same, for a model behind an OpenAI-compatible endpoint.")
    openai_base_url: str | None = Field(
        None, description="That endpoint, such as `http://host:8000/v1`. Unset: `OPENAI_BASE_URL`, or else OpenAI."
    )
    openai_api_key: SecretStr | None = Field(
        None, description="Its key. Unset: `OPENAI_API_KEY`, unless `openai_base_url` names another endpoint."
    )
    llm_daily_tokens: int = Field(
        5_000_000, ge=0, description="The most that extraction, the judge and lessons may take in a UTC day, together."
    )
    llm_concurrency: int = Field(2, ge=1, le=256, description="The pipeline's calls in flight at once.")
    llm_timeout_seconds: float = Field(300, gt=0, description="How long one call may take.")
    llm_context_tokens: int = Field(8192, ge=1, description="The context window: a prompt and its reply together.")
    llm_reply_tokens: int = Field(2048, ge=1, description="The part of it kept for the reply, thinking included.")
    llm_reasoning_effort: str | None = Field(
        None,
        pattern="^[a-z]+$",
        description="How much the LLM thinks first: `none`, `low`, `medium`, `high` or another level that it has.",
    )

    @property
    def embedding_connection(self) -> tuple[object, ...]:
        """All that decides how a hosted embedding model is reached."""
        own = self.embedding_base_url, self.embedding_api_key, self.embedding_timeout_seconds
        return *own, self.openai_base_url, self.openai_api_key, *map(os.environ.get, _PROVIDERS_VARIABLES)

    @property
    def llm_address(self) -> str:
        if self.ollama_model:
            return os.environ.get("OLLAMA_HOST", "")
        return self.openai_base_url or os.environ.get("OPENAI_BASE_URL", "")

    @model_validator(mode="after")
    def _one_llm_with_room(self) -> Self:
        if self.ollama_model and self.openai_model:
            raise ValueError("set LOOP_OLLAMA_MODEL or LOOP_OPENAI_MODEL, not both")
        if self.llm_context_tokens - self.llm_reply_tokens < 1024:
            raise ValueError("LOOP_LLM_CONTEXT_TOKENS must be at least 1024 more than LOOP_LLM_REPLY_TOKENS")
        return self
