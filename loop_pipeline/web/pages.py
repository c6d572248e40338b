"""What the editor and the dashboard share: templates, static files, and how a page says that something is wrong."""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from fastapi.templating import Jinja2Templates

from loop_pipeline.errors import InvalidInput, LoopError, Outage
from loop_pipeline.ingest.rejections import printable
from loop_pipeline.web.access import access_of

STATIC = Path(__file__).parent / "static"
NAME_COOKIE = "loop_operator"


def _project(request: Request) -> dict[str, Any]:
    """A page's links start with `root`, so that they stay within its project."""
    return {"root": access_of(request).prefix, "project": access_of(request).project}


templates = Jinja2Templates(Path(__file__).parent / "templates", context_processors=[_project])  # escapes .html files


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(access_of(request).prefix + path, 303)


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    operator = unquote(request.cookies.get(NAME_COOKIE, ""))
    return templates.TemplateResponse(request, template, {"operator": operator, **values}, status)


def refusal(error: LoopError | RequestValidationError) -> tuple[int, str]:
    """The status, and the cause in words."""
    if isinstance(error, LoopError):
        status = 503 if isinstance(error, Outage) else 422 if isinstance(error, InvalidInput) else 409
        return status, printable(str(error))
    faults = (f"{'.'.join(map(str, fault['loc'][1:])) or 'body'}: {fault['msg']}" for fault in error.errors()[:5])
    return 422, printable("; ".join(faults))


class PageRoute(APIRoute):
    """Refuses with a page, where the API would with JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except (LoopError, RequestValidationError) as error:
                status, cause = refusal(error)
                return render(request, "refused.html", status, cause=cause)

        return handle_or_explain
