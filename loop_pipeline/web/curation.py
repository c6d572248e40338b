"""The HTTP routes of `Loop.knowledge`."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, ConfigDict, Field

from loop_client.results.curation import Decision, Entry, ReviewQueue
from loop_pipeline.service import Service
from loop_pipeline.web.api import example


class Signature(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, frozen=True)

    by: str = Field("api", min_length=1, description="Who decides. It is logged as given.")
    reason: str = ""


class Rewording(Signature):
    model_config = example(text="Staging uses port 6432.", tags=["infra"], by="ops", reason="It moved.")

    text: str
    tags: list[str] | None = Field(None, description="If left out, an entry keeps its own.")


class NewEntry(Rewording):
    user_id: str = Field("", description="Makes the entry this user's alone.")


class Decisions(BaseModel):
    decisions: list[Decision]


def router(service: Callable[[], Service]) -> APIRouter:
    api = APIRouter()

    @api.post("/v1/knowledge")
    def add_entry(request: NewEntry) -> Entry:
        """Add an entry. The next search finds it, and the same text again gives the same entry."""
        return service().knowledge.add(**dict(request))

    @api.get("/v1/knowledge/{knowledge_id}")
    def get_entry(knowledge_id: str) -> Entry:
        """One entry, in any status."""
        return service().knowledge.get(knowledge_id)

    @api.post("/v1/knowledge/{knowledge_id}/edit")
    def edit_entry(knowledge_id: str, request: Rewording) -> Entry:
        """Reword an entry. It keeps its id."""
        return service().knowledge.edit(knowledge_id, **dict(request))

    @api.post("/v1/knowledge/{knowledge_id}/{action}")
    def decide_on_entry(
        knowledge_id: str,
        action: Literal["retire", "restore", "pin", "unpin", "approve", "reject"],
        request: Annotated[Signature | None, Body()] = None,
    ) -> Entry:
        """`retire`, `restore`, `pin` or `unpin` an entry, or `approve` or `reject` one in the review queue."""
        return getattr(service().knowledge, action)(knowledge_id, **dict(request or Signature()))

    @api.get("/v1/review")
    def review_queue(limit: int = 100, offset: int = 0) -> ReviewQueue:
        """Entries that are held back from other users, and then those that contradict each other."""
        return service().knowledge.review(limit, offset)

    @api.get("/v1/decisions")
    def decisions(knowledge_id: str = "", limit: int = 100) -> Decisions:
        """What operators decided of one entry or of all, newest first."""
        return Decisions(decisions=service().knowledge.decisions(knowledge_id, limit))

    return api
