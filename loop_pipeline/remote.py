"""The service's calls, made over the HTTP API."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from loop_pipeline.advice.advisor import Advice
from loop_pipeline.ask import Answer
from loop_pipeline.errors import InvalidInput, LoopError, Outage
from loop_pipeline.ingest.live.intake import Receipt, as_list
from loop_pipeline.ingest.values import as_json, decoded
from loop_pipeline.knowledge.curation.over_http import RemoteCuration
from loop_pipeline.knowledge.memories import Memory
from loop_pipeline.knowledge.topics.tree import Topic
from loop_pipeline.outcomes.differences import OutcomeComparison
from loop_pipeline.outcomes.rates import GroupOutcomes
from loop_pipeline.outcomes.totals import When
from loop_pipeline.search.config.serving import RagConfig
from loop_pipeline.service import Forgotten, SearchResult
from loop_pipeline.settings.connections import TOKEN_FORM, is_loopback, is_token

_ERRORS = {400: InvalidInput, 413: InvalidInput, 422: InvalidInput, 502: Outage, 503: Outage, 504: Outage}


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidInput("The url must read like http://127.0.0.1:8000.")
        if (token := token or os.environ.get("LOOP_TOKEN")) and not is_token(token):
            raise InvalidInput(f"Bad token: {TOKEN_FORM}.")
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

    def config(self, **params: str) -> RagConfig:
        return RagConfig.model_validate(self._call("GET", "/v1/config", params=params))

    def ask(self, question: str, **options: Any) -> Answer:
        return Answer.model_validate(self._call("POST", "/v1/ask", {"question": question, **options}, tries=1))

    def query(self, sql: str, params: Mapping[str, Any]) -> NoReturn:
        raise InvalidInput("The HTTP API runs no SQL. Use Loop() with LOOP_HOME or LOOP_CLICKHOUSE_URL set.")

    def _call(
        self, method: str, path: str, body: object = None, params: dict[str, str] | None = None, tries: int = 3
    ) -> Any:
        content = None if body is None else as_json(body)
        retrying = Retrying(
            retry=retry_if_exception_type((httpx.NetworkError, httpx.RemoteProtocolError)),
            stop=stop_after_attempt(tries),
            wait=wait_exponential(0.1),
            reraise=True,
        )
        try:
            response = retrying(self._http.request, method, path, content=content, params=params)
        except httpx.HTTPError as error:
            raise Outage(
                f"Cannot reach the loop at {self._server} ({type(error).__name__}). Check that `loop up` runs there."
            ) from None
        answer = decoded(response.text)
        if response.is_success and isinstance(answer, dict | list):
            return answer
        detail = answer.get("detail") if isinstance(answer, dict) and response.status_code != 404 else None
        unexpected = f"{self._server} answered {response.status_code}. Check that the url names the API of `loop up`."
        raise _ERRORS.get(response.status_code, LoopError)(detail or unexpected)


def _given(**params: object) -> dict[str, str]:
    return {name: str(value) for name, value in params.items() if value is not None}
