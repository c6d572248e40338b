"""The daily budget of LLM tokens, and which work gets it first."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from loop_pipeline.models.chat.base import Prompt, Reply
from loop_pipeline.models.chat.tokens import estimate_tokens
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.tables.procedures import FAILURES_BY_KIND

_SPENT = "SELECT sum(prompt_tokens + reply_tokens) FROM llm_calls FINAL WHERE called_at >= toStartOfDay(now('UTC'))"
# A unit is a run or a kind of task. Among equals the order is that of a hash, so those that fit are a fair sample.
_BY_FAILURES = f"""
SELECT value FROM given
LEFT JOIN (SELECT trace_id AS value, any(task_kind) AS kind FROM run_outcomes WHERE trace_id IN given GROUP BY trace_id)
    AS runs USING value
LEFT JOIN ({FAILURES_BY_KIND}) AS kinds ON kinds.task_kind = if(kind != '', toString(kind), value)
ORDER BY failures DESC, cityHash64(value)
"""


def by_failures(store: Store, unit_ids: set[str]) -> list[str]:
    """First the runs, or kinds, of the kind of task that has failed most often."""
    return store.column(_BY_FAILURES, given=unit_ids)


def spent_today(store: Store) -> int:
    return store.value(_SPENT)


class Budget:
    """For one batch of calls, whose threads share it. What other processes spend meanwhile shows in the next."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._charged = self._reserved = 0
        self._changed = threading.Condition()

    @cached_property
    def _left(self) -> int:
        return self._settings.llm_daily_tokens - spent_today(self._store)

    @contextmanager
    def reserved(self, prompt: Prompt) -> Iterator[bool]:
        """Whether there is room for the prompt and the longest reply. It is held until the call is charged."""
        most = prompt.tokens + self._settings.llm_reply_tokens
        with self._changed:
            self._changed.wait_for(lambda: not self._reserved or self._charged + self._reserved + most <= self._left)
            held = most if self._charged + most <= self._left else 0
            self._reserved += held
        try:
            yield bool(held)
        finally:
            with self._changed:
                self._reserved -= held
                self._changed.notify_all()

    def charge(self, purpose: str, model: str, prompt: Prompt, reply: Reply) -> None:
        """By our estimate, where the server reports no usage."""
        tokens = {
            "prompt_tokens": reply.prompt_tokens or prompt.tokens,
            "reply_tokens": reply.reply_tokens or estimate_tokens(reply.text),
        }
        with self._changed:
            self._charged += sum(tokens.values())
        self._store.insert("llm_calls", [{"called_at": self._store.now(), "purpose": purpose, "model": model} | tokens])
