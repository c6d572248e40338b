"""What the dashboard's forms post to. The guard has checked the token, and that the form was one of our pages."""

from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Request, Response
from pydantic import AwareDatetime, BaseModel, Field

from loop_client.results.curation import Entry
from loop_pipeline.errors import LoopError
from loop_pipeline.experiments.tuning.manual import Operator
from loop_pipeline.knowledge.statements import entry_text
from loop_pipeline.service import Service
from loop_pipeline.web.pages import NAME_COOKIE, redirect

_YEAR = 365 * 24 * 3600


class SignedForm(BaseModel, str_strip_whitespace=True):
    by: str = Field("", max_length=100)
    reason: str = ""
    shown_at: AwareDatetime | None = None
    """When the page read the entry."""

    @property
    def signature(self) -> dict[str, str]:
        return {"by": self.by or "dashboard", "reason": self.reason}

    def then(self, request: Request, path: str) -> Response:
        """Leads on to a page, and has the browser remember the name for the next form."""
        response = redirect(request, path)
        response.set_cookie(NAME_COOKIE, quote(self.by), max_age=_YEAR, httponly=True, samesite="strict")
        return response


class EditForm(SignedForm):
    text: str = ""
    tags: str = ""

    @property
    def tag_list(self) -> list[str]:
        return self.tags.replace("、", ",").split(",")


class AddForm(EditForm):
    question: str = ""
    user_id: str = ""


class DecisionForm(SignedForm):
    action: Literal["retire", "restore", "pin", "unpin", "approve", "reject"]
    from_review: bool = False


class ConfigForm(SignedForm):
    action: Literal["rollback", "pin", "unpin"]
    version: str
    segment: str = ""


def add_routes(routes: APIRouter, service: Callable[[], Service]) -> None:
    def refuse_if_stale(knowledge_id: str, form: SignedForm) -> None:
        for latest in service().knowledge.decisions(knowledge_id, 1):
            if form.shown_at and latest.decided_at > form.shown_at:
                raise LoopError(
                    f"Nothing was changed: {latest.by} chose to {latest.action} this entry after your page was loaded. "
                    "Open it again to see how it stands."
                )

    @routes.post("/knowledge")
    def add(form: Annotated[AddForm, Form()], request: Request) -> Response:
        text = form.text and entry_text(form.question, form.text)
        return form.then(
            request, _page_of(service().knowledge.add(text, form.tag_list, form.user_id, **form.signature))
        )

    @routes.post("/knowledge/{knowledge_id}/edit")
    def edit(knowledge_id: str, form: Annotated[EditForm, Form()], request: Request) -> Response:
        refuse_if_stale(knowledge_id, form)
        return form.then(
            request, _page_of(service().knowledge.edit(knowledge_id, form.text, form.tag_list, **form.signature))
        )

    @routes.post("/knowledge/{knowledge_id}")
    def decide(knowledge_id: str, form: Annotated[DecisionForm, Form()], request: Request) -> Response:
        refuse_if_stale(knowledge_id, form)
        entry = getattr(service().knowledge, form.action)(knowledge_id, **form.signature)
        return form.then(request, "/review" if form.from_review else _page_of(entry))

    @routes.post("/dashboard/config")
    def change_config(form: Annotated[ConfigForm, Form()], request: Request) -> Response:
        operator = Operator(service().store, service().settings, form.signature["by"], form.segment)
        if form.action == "unpin":
            operator.unpin(form.reason)
        else:
            getattr(operator, form.action)(form.version, form.reason)
        return form.then(request, f"/retrieval?segment={quote(form.segment)}#decisions")


def _page_of(entry: Entry) -> str:
    return f"/knowledge/{quote(entry.knowledge_id)}"
