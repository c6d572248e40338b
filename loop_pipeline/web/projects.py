"""Hands each request to its own project's application."""

from collections.abc import Callable
from threading import Lock

from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from loop_pipeline.errors import LoopError
from loop_pipeline.settings import Settings
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT
from loop_pipeline.store import open_store
from loop_pipeline.store.projects import Projects
from loop_pipeline.web.pages import refusal


class ProjectRouter:
    """An application is made on a project's first request, so an idle project costs the server nothing."""

    def __init__(self, app: ASGIApp, settings: Settings, create: Callable[[Settings], ASGIApp]) -> None:
        self._app, self._settings, self._create = app, settings, create
        self._projects, self._lock = Projects(settings), Lock()
        self._apps: dict[tuple[str, str], ASGIApp] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, access = self._app, scope.get("access")
        if access and access.project != self._settings.project:
            may_start = scope["path"].removeprefix(access.prefix).startswith("/v1/")
            try:
                app = await run_in_threadpool(self._app_of, access.project, may_start)
            except LoopError as error:
                status, cause = refusal(error)
                app = JSONResponse({"detail": cause}, status)
        await app(scope, receive, send)

    def _app_of(self, project: str, may_start: bool) -> ASGIApp:
        """By the id of its database, since that of a deleted project must not answer for a new one of its name."""
        with self._lock:
            ids = {DEFAULT_PROJECT: "", **self._projects.ids()}
            if project not in ids:
                if not may_start:
                    return JSONResponse({"detail": "There is no such project."}, 404)
                open_store(self._settings.of_project(project))
                ids |= self._projects.ids()
            self._apps = {key: app for key, app in self._apps.items() if key in ids.items()}
            if (key := (project, ids[project])) not in self._apps:
                self._apps[key] = self._create(self._settings.of_project(project))
            return self._apps[key]
