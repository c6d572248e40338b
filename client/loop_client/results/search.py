"""The results of logging, searching and asking."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Feedback = Literal["positive", "negative", "regenerated"]
Mode = Literal["keyword", "vector", "hybrid"]


class Receipt(BaseModel):
    accepted: int = Field(0, description="Valid events: the sum of the three counts below.")
    new: int = Field(0, description="Those that this call stored.")
    duplicates: int = Field(0, description="Those that were stored already.")
    forgotten: int = Field(0, description="Those left out because `loop forget` erased their trace.")


class Hit(BaseModel):
    knowledge_id: str
    text: str
    """The whole entry or, of a long document, the passage that matched best."""
    score: float
    tags: list[str]
    source_type: str
    source_event_ids: list[str]
    """Of a document, or of the user's own entry. Empty for what other users' conversations taught."""
    date: datetime | None = None
    """When it was last said, in event time."""
    conversations: int = 0
    """How many support it."""


class SearchResult(BaseModel):
    config_version: str
    hits: list[Hit]


class Forgotten(BaseModel):
    knowledge_ids: list[str] = Field(description="The entries that were erased. Empty if that was done before.")


class Memory(BaseModel):
    knowledge_id: str
    text: str
    tags: list[str]
    source_type: str = Field(description="`user_fact` for what the user said.")
    date: datetime = Field(description="When it was last said.")
    conversations: int = Field(description="How many conversations support it.")


class Topic(BaseModel, frozen=True):
    topic_id: str
    parent_id: str
    """Empty at the top."""
    name: str
    entries: int
    """With those of the topics below it."""


class Citation(Hit):
    number: int = Field(description="The hit's rank, by which the answer cites it: `[1]`.")


class Answer(BaseModel):
    text: str
    model: str
    citations: list[Citation] = Field([], description="The hits that the answer cites, or takes its words from.")
    hits: list[Hit] = Field([], description="All that the model was shown.")
    shortened: list[int] = Field([], description="Ranks of hits too long for the context, shown only in part.")
    config_version: str | None = Field(None, description="None without retrieval.")
    trace_id: str = Field("", description="With `turn_id`, where the answer was logged. Give feedback there.")
    turn_id: str = ""


class RagConfig(BaseModel):
    """A row of `rag_config`."""

    model_config = ConfigDict(frozen=True)

    config_id: str = ""
    version: str = ""
    segment: str = ""
    top_k: int
    similarity_threshold: float
    keyword_weight: float = 1
    """How much shared terms count beside similarity, in hybrid mode."""
    tag_filter: list[str] = []
    prompt_template: str
    embedding_model: str
    """The model on whose scale the threshold is."""
    is_active: bool = False
    is_pinned: bool = False
    experiment_share: float = 0
    parent: str = ""
    description: str = ""
    evidence: str = "{}"
    created_by: str = "tuner"
    created_at: datetime

    @property
    def number(self) -> int:
        return int(self.version.rpartition(".")[2])
