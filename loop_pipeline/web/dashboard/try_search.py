"""A search that is not logged, with what each score is made of."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from loop_client.results.search import Mode
from loop_pipeline.search.ranking.explanation import PARTS
from loop_pipeline.service import Service
from loop_pipeline.web.pages import render


class SearchForm(BaseModel, str_strip_whitespace=True):
    query: str = Field("", alias="q")
    mode: Mode = "hybrid"
    user_id: str = ""
    segment: str = ""
    previous: str = ""
    topic: str = ""


def add_routes(routes: APIRouter, service: Callable[[], Service]) -> None:
    @routes.get("/search")
    def try_search(request: Request, asked: Annotated[SearchForm, Query()]) -> Response:
        found = service().explain(**dict(asked)) if asked.query else None
        parts = {name: text for name, text in PARTS.items() if found and any(h.parts.get(name) for h in found.hits)}
        withheld = service().searcher.search_private(**asked.model_dump(exclude={"topic"})) if found else []
        return render(request, "dashboard/search.html", asked=asked, found=found, parts=parts, withheld=withheld)
