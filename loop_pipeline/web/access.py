"""Which project a request is for, and whether its token allows it."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from secrets import compare_digest

from starlette.exceptions import HTTPException
from starlette.requests import Request

from loop_client.remote import PROJECT_FORM, is_project
from loop_pipeline.settings import Settings
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT
from loop_pipeline.store import Store
from loop_pipeline.store.projects import Projects
from loop_pipeline.store.tokens import Role, project_of, role_of

_PREFIX = re.compile(r"/projects/([^/]*)")
_FOR_AGENTS = {
    "POST": {"events", "search", "advise", "ask", "feedback", "outcome", "memories/forget", "traces", "logs"},
    "GET": {"memories", "topics", "config", "playbook"},
}
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Loop Pipeline: any user name, and a token as the password"'}


@dataclass(frozen=True)
class Access:
    project: str
    role: Role = "operator"
    has_all_projects: bool = True
    prefix: str = ""
    """What stands before the path, where that names the project."""


def access_of(request: Request) -> Access:
    return request.scope.get("access") or Access(DEFAULT_PROJECT)


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._projects = settings, Projects(settings)

    def admit(self, request: Request) -> Access:
        """A project's token is held to its project and role, also where the server asks for no token."""
        named = _PREFIX.match(request.scope["path"])
        prefix, project = (named[0], named[1]) if named else ("", "")
        if named and not is_project(project):
            raise HTTPException(400, f"Bad project: {PROJECT_FORM}.")
        token, secret = _presented(request), self._settings.token
        if (own := project_of(token)) and (role := self._role(own, token)):
            if project not in ("", own):
                raise HTTPException(403, "This token is for another project.")
            if role == "agent" and not _is_for_agents(request.method, request.scope["path"].removeprefix(prefix)):
                raise HTTPException(403, "An agent's token may only log and ask. This needs an operator's.")
            return Access(own, role, False, prefix)
        if own or (secret and not compare_digest(token.encode(), secret.get_secret_value().encode())):
            cure = "as `Authorization: Bearer TOKEN`, or in a browser as the password"
            raise HTTPException(401, f"Present the server's LOOP_TOKEN or a project's valid token: {cure}.", _CHALLENGE)
        return Access(project or self._settings.project, prefix=prefix)

    def _role(self, project: str, token: str) -> Role | None:
        if project != DEFAULT_PROJECT and project not in self._projects.ids():
            return None
        return role_of(Store(self._settings.model_copy(update={"project": project})), token)


def _is_for_agents(method: str, path: str) -> bool:
    return path in ("/health", "/mcp") or path in {f"/v1/{name}" for name in _FOR_AGENTS.get(method, ())}


def _presented(request: Request) -> str:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":  # what a browser asks its user for
        with suppress(ValueError):
            return b64decode(given).partition(b":")[2].decode()
    return given.strip() if scheme.lower() == "bearer" else ""
