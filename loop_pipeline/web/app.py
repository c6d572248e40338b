"""The web application of `loop up`: the API, the OTLP endpoint, the editor and the dashboard."""

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from loop_pipeline.errors import LoopError
from loop_pipeline.models.chat import llm_name
from loop_pipeline.settings import Settings
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT
from loop_pipeline.store import Store
from loop_pipeline.store.projects import Projects
from loop_pipeline.web import api, curation, dashboard, editor, otlp
from loop_pipeline.web.access import access_of
from loop_pipeline.web.pages import STATIC, redirect, refusal, render
from loop_pipeline.web.projects import ProjectRouter
from loop_pipeline.web.server import guarded_server, listen, on_demand

# This only describes the token in /openapi.json. The guard checks it, for every route.
_TOKEN = HTTPBearer(scheme_name="token", description="The server's LOOP_TOKEN, or a project's token.", auto_error=False)


def serve(settings: Settings) -> None:
    """Serve until the process is told to end."""
    with listen(settings) as socket:
        guarded_server(create_app(settings), settings).run([socket])


def create_app(settings: Settings) -> FastAPI:
    """For all projects."""
    app = _project_app(settings)
    app.add_middleware(ProjectRouter, settings=settings, create=_project_app)
    return app


def _project_app(settings: Settings) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="Loop Pipeline", version="1", docs_url=None, redoc_url=None)
    service = on_demand(settings)
    for part in (api, curation, otlp):
        app.include_router(part.router(service), dependencies=[Depends(_TOKEN)])
    app.include_router(dashboard.router(service))
    # Opening the service is what brings the schema up to date.
    app.include_router(editor.router(Store(settings), settings), dependencies=[Depends(service)])
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    def home(request: Request) -> Response:
        return redirect(request, "/dashboard")

    @app.get("/projects", include_in_schema=False)
    def projects(request: Request) -> Response:
        others = Projects(settings).ids() if access_of(request).has_all_projects else None
        return render(
            request, "projects.html", names=[settings.project] if others is None else [DEFAULT_PROJECT, *others]
        )

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> Response:
        return render(
            request, "api.html", api=app.openapi(), has_token=bool(settings.token), has_llm=llm_name(settings)
        )

    @app.exception_handler(LoopError)
    @app.exception_handler(RequestValidationError)
    def refused(request: Request, error: LoopError | RequestValidationError) -> Response:
        status, cause = refusal(error)
        if isinstance(error, RequestValidationError) and isinstance(error.body, bytes):
            cause = api.SEND_JSON
        return JSONResponse({"detail": cause}, status, {"Retry-After": "1"} if status == 503 else None)

    return app
