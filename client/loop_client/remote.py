"""The service's calls, made over the HTTP API."""

import os
import re
import time
from collections.abc import Callable, Iterable
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote

import httpx

from loop_client.curation import Change, Curation
from loop_client.errors import InvalidInput, LoopError, Outage
from loop_client.results.advice import Advice, Playbook
from loop_client.results.curation import Decision, Entry, ReviewQueue
from loop_client.results.outcomes import GroupOutcomes, OutcomeComparison, When
from loop_client.results.search import Answer, Forgotten, Memory, RagConfig, Receipt, SearchResult, Topic
from loop_client.values import as_list, to_json

TOKEN_FORM = "a token is ASCII letters, digits and punctuation, with no space or line break"
PROJECT_FORM = "a project's name has up to 40 small letters and digits, with single hyphens or underscores between them"
_ERRORS = {400: InvalidInput, 413: InvalidInput, 422: InvalidInput, 502: Outage, 503: Outage, 504: Outage}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_token(text: str) -> bool:
    return bool(text) and all("!" <= character <= "~" for character in text)


def is_project(name: str) -> bool:
    return len(name) <= 40 and bool(re.fullmatch(r"[a-z0-9]+(?:[-_][a-z0-9]+)*", name))


class Remote:
    def __init__(self, url: str, token: str | None, project: str | None) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidInput("The url must read like http://127.0.0.1:8000.")
        if (token := token or os.environ.get("LOOP_TOKEN")) and not is_token(token):
            raise InvalidInput(f"Bad token: {TOKEN_FORM}.")
        if project := project or os.environ.get("LOOP_PROJECT"):
            if not is_project(project):
                raise InvalidInput(f"Bad project: {PROJECT_FORM}.")
            address = address.copy_with(path=f"{address.path.rstrip('/')}/projects/{project}")
        self.knowledge = RemoteCuration(self._call)
        self._server = address.netloc.decode()
        self._http = httpx.Client(
            base_url=address,
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=httpx.Timeout(600, connect=5),  # the first search may download a model
            trust_env=not is_loopback(address.host),
        )

    def log(self, events: Iterable[Any]) -> Receipt:
        return Receipt.model_validate(self._call("POST", "/v1/events", as_list(events)))

    def search(self, query: str, **options: Any) -> SearchResult:
        return SearchResult.model_validate(self._call("POST", "/v1/search", {"query": query, **options}))

    def advise(self, task: str, **options: Any) -> Advice:
        return Advice.model_validate(self._call("POST", "/v1/advise", {"task": task, **options}))

    def memories(self, user_id: str) -> list[Memory]:
        return list(map(Memory.model_validate, self._call("GET", "/v1/memories", params={"user_id": user_id})))

    def forget_memory(self, **ids: str) -> Forgotten:
        return Forgotten.model_validate(self._call("POST", "/v1/memories/forget", ids))

    def topics(self, user_id: str) -> list[Topic]:
        return list(map(Topic.model_validate, self._call("GET", "/v1/topics", params={"user_id": user_id})))

    def feedback(self, **fields: Any) -> Receipt:
        return Receipt.model_validate(self._call("POST", "/v1/feedback", fields))

    def outcome(self, trace_id: str, reward: float) -> Receipt:
        return Receipt.model_validate(self._call("POST", "/v1/outcome", {"trace_id": trace_id, "reward": reward}))

    def outcomes(self, by: str, since: When, until: When) -> list[GroupOutcomes]:
        params = _given(by=by, since=since, until=until)
        return list(map(GroupOutcomes.model_validate, self._call("GET", "/v1/outcomes", params=params)))

    def compare(self, by: str, a: str, b: str, since: When, until: When) -> OutcomeComparison:
        params = _given(by=by, a=a, b=b, since=since, until=until)
        return OutcomeComparison.model_validate(self._call("GET", "/v1/compare", params=params))

    def lift(self, since: When, until: When) -> OutcomeComparison:
        return OutcomeComparison.model_validate(self._call("GET", "/v1/lift", params=_given(since=since, until=until)))

    def playbook(self, format: str, max_tokens: int | None, version: str | None) -> Playbook:
        params = _given(format=format, max_tokens=max_tokens, version=version)
        return Playbook.model_validate(self._call("GET", "/v1/playbook", params=params))

    def config(self, **params: str) -> RagConfig:
        return RagConfig.model_validate(self._call("GET", "/v1/config", params=params))

    def ask(self, question: str, **options: Any) -> Answer:
        return Answer.model_validate(self._call("POST", "/v1/ask", {"question": question, **options}, tries=1))

    def _call(
        self, method: str, path: str, body: object = None, params: dict[str, str] | None = None, tries: int = 3
    ) -> Any:
        content = None if body is None else to_json(body)
        for attempt in range(1, tries + 1):
            try:
                response = self._http.request(method, path, content=content, params=params)
                break
            except httpx.HTTPError as error:
                if attempt == tries or not isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError):
                    cure = "Check that `loop up` runs there."
                    raise Outage(f"Cannot reach the loop at {self._server} ({type(error).__name__}). {cure}") from None
                time.sleep(0.1 * attempt)
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if response.is_success and isinstance(answer, dict | list):
            return answer
        detail = answer.get("detail") if isinstance(answer, dict) and response.status_code != 404 else None
        unexpected = f"{self._server} answered {response.status_code}. Check that the url names the API of `loop up`."
        raise _ERRORS.get(response.status_code, LoopError)(detail or unexpected)


def _given(**params: object) -> dict[str, str]:
    return {name: str(value) for name, value in params.items() if value is not None}


class RemoteCuration(Curation):
    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def _decide(self, changes: list[Change], by: str, reason: str) -> list[Entry]:
        entries = []
        for change in changes:
            body: dict[str, object] = {"by": by, "reason": reason}
            body |= {name: value for name in ("text", "user_id") if (value := getattr(change, name))}
            body |= {} if change.tags is None else {"tags": change.tags}
            path = "/v1/knowledge" if change.action == "add" else f"{_path(change.knowledge_id)}/{change.action}"
            entries.append(Entry.model_validate(self._call("POST", path, body)))
        return entries

    def _get(self, knowledge_id: str) -> Entry:
        return Entry.model_validate(self._call("GET", _path(knowledge_id)))

    def _decisions(self, knowledge_id: str, limit: int) -> list[Decision]:
        answer = self._call("GET", "/v1/decisions", params={"knowledge_id": knowledge_id, "limit": limit})
        return list(map(Decision.model_validate, answer["decisions"]))

    def _review(self, limit: int, offset: int) -> ReviewQueue:
        return ReviewQueue.model_validate(self._call("GET", "/v1/review", params={"limit": limit, "offset": offset}))


def _path(knowledge_id: str) -> str:
    """No id has a slash or a dot, and a wrong one that does must not lead to another route."""
    return "/v1/knowledge/" + quote(knowledge_id.replace("/", "-").replace(".", "-"), safe="")
