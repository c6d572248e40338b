"""The pipeline's calls to the LLM: held to a schema, kept within the daily budget, and never paid for twice."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, TypeVar, cast

from pydantic import BaseModel, ValidationError

from loop_pipeline.errors import Outage, explain
from loop_pipeline.hashing import content_id
from loop_pipeline.models.chat import llm_name, open_chat
from loop_pipeline.models.chat.base import BadReply, Chat, Prompt
from loop_pipeline.models.chat.budget import Budget
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among

T = TypeVar("T", bound=BaseModel)
Purpose = Literal["extraction", "judge", "lessons"]

_RETRY_TEMPERATURE = 0.6  # at 0, a second try would repeat the first
_OLLAMA_CLOUD = re.compile(r":([\w.]+-)?cloud$|(^|[/@])ollama\.com\b", re.IGNORECASE)
_KEPT = """
SELECT (request_id, reply) FROM llm_replies WHERE request_id IN requests ORDER BY stored_at LIMIT 1 BY request_id
"""


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    trace_id: str = ""
    """The reply is kept, and erased, with this trace. Without one, the caller has to keep it."""


class Caller(Generic[T]):
    """A bad reply raises `BadReply`, and the runner tries that unit again. Good replies are kept by then."""

    def __init__(self, store: Store, settings: Settings, purpose: Purpose, form: type[T], chat: Chat | None) -> None:
        """With this chat model, or else the one that the settings name. `model` is empty where there is neither."""
        self.model = chat.model if chat else llm_name(settings) or ""
        self._store, self._settings, self._purpose, self._form, self._given = store, settings, purpose, form, chat
        self._failed: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._seconds = 0.0
        self._lock = threading.Lock()

    @cached_property
    def chat(self) -> Chat:
        if not self._given and any(map(_OLLAMA_CLOUD.search, [self.model, self._settings.llm_address])):
            raise Outage(
                f"Ollama's cloud does not hold replies to a schema, so {self.model} can serve only `loop ask`. "
                "For the pipeline, use a model that Ollama runs locally, or another server with LOOP_OPENAI_MODEL."
            )
        return self._given or cast(Chat, open_chat(self._settings))

    def replies(self, requests: Sequence[Request]) -> list[T | None]:
        """None for those that the day's budget has no room for. It goes to the first ones first."""
        keys = [self._key(request) for request in requests]
        replies, stopped = self._kept(keys), threading.Event()
        self._counts["llm_cached"] += sum(key in replies for key in keys)
        wanted = {key: request for key, request in zip(keys, requests, strict=True) if key not in replies}
        budget = Budget(self._store, self._settings)

        def fetch(key: str) -> None:
            try:
                if not stopped.is_set() and (reply := self._call(key, wanted[key], budget)):
                    replies[key] = reply
            except BaseException:
                stopped.set()
                raise

        with ThreadPoolExecutor(self._settings.llm_concurrency) as pool:
            try:
                list(pool.map(fetch, wanted))
            finally:
                stopped.set()
        return [self._form.model_validate_json(replies[key]) if key in replies else None for key in keys]

    def tokens_needed(self, requests: Iterable[Request]) -> int:
        """A high estimate of the prompts whose replies are not kept."""
        prompts = {self._key(request): request.prompt for request in requests}
        return sum(prompts[key].tokens for key in prompts.keys() - self._kept(prompts).keys())

    def take_counts(self) -> Counter[str]:
        """What was spent since they were last taken, so that the calls of a batch that failed are counted too."""
        counts = self._counts + Counter(llm_milliseconds=round(self._seconds * 1000))
        self._counts, self._seconds = Counter(), 0
        return counts

    def _key(self, request: Request) -> str:
        return content_id(self.model, request.prompt.messages, request.prompt.schema)

    def _kept(self, keys: Iterable[str]) -> dict[str, str]:
        return dict(self._store.column(_KEPT, requests=wanted)) if (wanted := set(keys)) else {}

    def _call(self, key: str, request: Request, budget: Budget) -> str | None:
        with budget.reserved(request.prompt) as has_room:
            if not has_room:
                return None
            reply = self.chat.complete(request.prompt, temperature=_RETRY_TEMPERATURE if key in self._failed else 0)
            budget.charge(self._purpose, self.model, request.prompt, reply)
        with self._lock:
            self._counts.update(llm_calls=1, llm_prompt_tokens=reply.prompt_tokens, llm_reply_tokens=reply.reply_tokens)
            self._seconds += reply.seconds
        try:
            self._form.model_validate_json(self.chat.whole_text(reply))
        except (BadReply, ValidationError) as error:
            with self._lock:
                self._failed.add(key)
                self._counts["llm_bad_replies"] += 1
            if isinstance(error, BadReply):
                raise
            raise BadReply(f"The reply of {self.model} does not fit the schema: {explain(error)[:200]}") from None
        if request.trace_id and not forgotten_among(self._store, {request.trace_id}, "unit"):
            row = {"request_id": key, "trace_id": request.trace_id, "model": self.model, "reply": reply.text}
            tokens = {"prompt_tokens": reply.prompt_tokens, "reply_tokens": reply.reply_tokens}
            self._store.insert("llm_replies", [row | tokens])
        return reply.text
