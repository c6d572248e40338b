"""The HTTP API: each route is one call of the service."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, SkipValidation

from loop_client.results.advice import Advice, Playbook, PlaybookFormat
from loop_client.results.outcomes import Grouping, GroupOutcomes, OutcomeComparison
from loop_client.results.search import (
    Answer,
    Feedback,
    Forgotten,
    Memory,
    Mode,
    RagConfig,
    Receipt,
    SearchResult,
    Topic,
)
from loop_client.values import as_id
from loop_pipeline.advice.advisor import FailedCall
from loop_pipeline.errors import InvalidInput
from loop_pipeline.runs.events import EventType
from loop_pipeline.service import Service
from loop_pipeline.web.access import access_of

Id = Annotated[str, BeforeValidator(lambda value: as_id("an id", value))]  # callers like to send turn 1 as a number
SEND_JSON = "Send JSON, with Content-Type: application/json."


def example(**body: JsonValue) -> ConfigDict:
    """For /openapi.json and /docs."""
    return ConfigDict(json_schema_extra={"examples": [body]})


class NewEvent(BaseModel):
    """Other keys are kept in `metadata`."""

    model_config = example(trace_id="t1", turn_id="1", event_type="user_input", content="Which port does staging use?")

    event_type: EventType
    content: str | dict[str, Any] | list[Any] = Field(description="Text. Anything else is stored as JSON.")
    trace_id: str = Field("", description="The conversation. Required for all but documents.")
    turn_id: str = Field("", description="If left out, it follows from the order of user inputs.")
    event_id: str = Field("", description="If left out, it is derived from the event.")
    tool_name: str = ""
    user_id: str = ""
    segment: str = ""
    metadata: dict[str, Any] = {}
    timestamp: datetime | None = Field(None, description="If left out, the time of arrival.")


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _InTurn(_Request):
    trace_id: Id = Field("", description="The conversation.")
    turn_id: Id = Field("", description="Its turn.")
    user_id: Id = Field("", description="Lets this user's private knowledge be found.")
    segment: Id = Field("", description="Picks the segment's own config, where it has one.")


class SearchRequest(_InTurn):
    model_config = example(query="Which port does staging use?", trace_id="t1", turn_id="1")

    query: str
    top_k: int | None = Field(None, description="If left out, the config's.")
    mode: SkipValidation[Mode] = "hybrid"
    tags: list[str] | None = Field(None, description="If left out, the config's tag filter.")
    previous: str | None = Field(None, description="The user's message before. If left out, the one in the trace.")
    topic: str | None = Field(None, description="Only entries of this topic: an id or a name from /v1/topics.")


class AdviseRequest(_Request):
    model_config = example(task="I want to return the blue kettle.", trace_id="t2", turn_id="1")

    task: str = Field(description="What the user wants done, in their words.")
    top_k: int | None = Field(None, description="Most procedures. If left out, one.")
    trace_id: Id = Field("", description="The conversation.")
    turn_id: Id = Field("", description="Its turn.")
    user_id: Id = Field("", description="Lets this user's private knowledge be used.")
    failed_call: SkipValidation[FailedCall | None] = Field(None, description="Asks what fixed its error before.")
    error: str = Field("", description="What the failed call answered.")


class AskRequest(_InTurn):
    model_config = example(question="Which port does staging use?")

    question: str
    rag: bool = True


class FeedbackRequest(_Request):
    model_config = example(trace_id="t1", turn_id="1", feedback="positive")

    trace_id: str
    turn_id: str
    feedback: SkipValidation[Feedback]
    user_id: str = ""
    comment: str = Field("", description="What the user wrote about the answer.")


class ForgetRequest(_Request):
    user_id: Id = ""
    knowledge_id: Id


class OutcomeRequest(_Request):
    model_config = example(trace_id="t1", reward=1)

    trace_id: Id
    reward: SkipValidation[float]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


def router(service: Callable[[], Service]) -> APIRouter:
    api = APIRouter()

    # NewEvent only documents. The intake checks events, in the same way as those that come from Python or a file.
    @api.post("/v1/events")
    def log_events(events: Annotated[SkipValidation[list[NewEvent]], Body()], request: Request) -> Receipt:
        """Store all of the events or, if one is bad, none. A 200 means stored, and a retry stores nothing twice.

        Chat messages are taken too, as a list or as a conversation: `{"id": "c1", "messages": [...]}`.
        """
        given: Any = events
        if isinstance(given, bytes):
            raise InvalidInput(SEND_JSON)
        given = given["events"] if isinstance(given, dict) and given.keys() == {"events"} else given
        return service().log(given, documents=access_of(request).role == "operator")

    @api.post("/v1/search")
    def search(request: SearchRequest) -> SearchResult:
        """Search under the active config. With a trace and turn the search is logged, and the loop learns from it."""
        return service().search(**dict(request))

    @api.post("/v1/advise")
    def advise(request: AdviseRequest) -> Advice:
        """How such a task was done before, or what fixed an error. With a trace it is logged, and may be held out."""
        return service().advise(**dict(request))

    @api.get("/v1/playbook")
    def playbook(format: PlaybookFormat = "markdown", max_tokens: int | None = None, version: str = "") -> Playbook:
        """The shared procedures, lessons and pitfalls, for a system prompt or as Agent Skills."""
        return service().playbook(format, max_tokens, version)

    @api.get("/v1/memories")
    def memories(user_id: Id = "") -> list[Memory]:
        """The current entries that only this user can find, first what they said of themselves."""
        return service().memories(user_id)

    @api.post("/v1/memories/forget")
    def forget_memory(request: ForgetRequest) -> Forgotten:
        """Erase one of this user's own entries for good, with their others from the same turn."""
        return service().forget_memory(**dict(request))

    @api.get("/v1/topics")
    def topics(user_id: str = "") -> list[Topic]:
        """What the shared knowledge is about: the largest topic first, each followed by those below it."""
        return service().topics(user_id)

    @api.post("/v1/feedback")
    def record_feedback(request: FeedbackRequest) -> Receipt:
        """Record what the user made of a turn's answer."""
        return service().feedback(**dict(request))

    @api.post("/v1/outcome")
    def record_outcome(request: OutcomeRequest) -> Receipt:
        """Record how a run ended, once that is known. The latest reward counts."""
        return service().outcome(**dict(request))

    @api.get("/v1/outcomes")
    def outcomes(by: Grouping = "task", since: str | None = None, until: str | None = None) -> list[GroupOutcomes]:
        """The success rate, usage and cost of each group of runs. `until` is excluded."""
        return service().outcomes(by, since, until)

    @api.get("/v1/compare")
    def compare(by: Grouping, a: str, b: str, since: str | None = None, until: str | None = None) -> OutcomeComparison:
        """B's success rate, steps and cost less A's, on the same mix of tasks."""
        return service().compare(by, a, b, since, until)

    @api.get("/v1/lift")
    def lift(since: str | None = None, until: str | None = None) -> OutcomeComparison:
        """The success rate, steps and cost of advised runs less those of held-out runs."""
        return service().lift(since, until)

    @api.post("/v1/ask")
    def answer(request: AskRequest) -> Answer:
        """Answer through the LLM, with citations, and log the turn. Needs LOOP_OLLAMA_MODEL."""
        return service().ask(**dict(request))

    @api.get("/v1/config")
    def active_config(segment: str = "", user_id: str = "", trace_id: str = "") -> RagConfig:
        """The config that a search with these arguments would use."""
        return service().config(segment=segment, user_id=user_id, trace_id=trace_id)

    @api.get("/health")
    def health() -> Health:
        """200 while the store answers, and 503 while it does not."""
        service().store.now()
        return Health()

    return api
