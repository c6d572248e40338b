"""The Python client. It imports what it needs when one is made, so that importing the package stays quick."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from loop_pipeline.ingest.values import as_id

if TYPE_CHECKING:
    from pandas import DataFrame

    from loop_pipeline.advice.advisor import Advice
    from loop_pipeline.ask import Answer
    from loop_pipeline.ingest.live.intake import Receipt
    from loop_pipeline.ingest.live.openai_client import Client
    from loop_pipeline.knowledge.curation.calls import Curation
    from loop_pipeline.knowledge.memories import Memory
    from loop_pipeline.knowledge.topics.tree import Topic
    from loop_pipeline.outcomes.differences import OutcomeComparison
    from loop_pipeline.outcomes.rates import GroupOutcomes
    from loop_pipeline.outcomes.totals import Grouping, When
    from loop_pipeline.remote import Remote
    from loop_pipeline.runs.events import Feedback
    from loop_pipeline.search.config.serving import RagConfig
    from loop_pipeline.search.searcher import Mode
    from loop_pipeline.service import Forgotten, SearchResult, Service
    from loop_pipeline.settings import Settings


class Loop:
    """An agent's handle on the loop. Threads may share one, and it sees new knowledge and configs while it stays open.

    `Loop()` works on the store that the environment names. `Loop(url=...)` makes the same calls over the HTTP API, with
    `token` or else `LOOP_TOKEN`. Bad arguments raise `InvalidInput`, and a store or server that is down `Outage`.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None, settings: Settings | None = None) -> None:
        self._service: Service | Remote
        if url is None:
            from loop_pipeline.service import Service
            from loop_pipeline.settings import Settings

            self._service = Service(settings or Settings())
        else:
            from loop_pipeline.remote import Remote

            self._service = Remote(url, token)
        self.knowledge: Curation = self._service.knowledge
        """An operator's calls: add, edit, retire, restore and pin entries, and work through the review queue."""

    def log(self, events: Iterable[Any]) -> Receipt:
        """Store events, chat messages or whole conversations: all of them or, if one is bad, none.

        The same call again stores nothing more.
        """
        return self._service.log(events)

    def wrap_openai(self, client: Client, *, trace_id: str = "", user_id: str = "", segment: str = "") -> Client:
        """A copy of an `openai` client that logs each of its chat calls, with their tool calls and results."""
        from loop_pipeline.ingest.live.model_calls import CallLog
        from loop_pipeline.ingest.live.openai_client import logging_copy

        return logging_copy(client, CallLog(self.log, **_ids(trace_id=trace_id, user_id=user_id, segment=segment)))

    def search(
        self,
        query: str,
        *,
        trace_id: str = "",
        turn_id: str = "",
        top_k: int | None = None,
        mode: Mode = "hybrid",
        tags: Sequence[str] | None = None,
        user_id: str = "",
        segment: str = "",
        previous: str | None = None,
        topic: str | None = None,
    ) -> SearchResult:
        """Search under the active config. With a trace and turn the search is logged, and the loop learns from it.

        `previous` is the user's message before a follow-up question: by default, the one that the trace has logged.
        `topic` is an id or a name from `topics()`.
        """
        ids = _ids(trace_id=trace_id, turn_id=turn_id, user_id=user_id, segment=segment)
        tags = [tags] if isinstance(tags, str) else None if tags is None else list(tags)
        return self._service.search(query, top_k=top_k, mode=mode, tags=tags, previous=previous, topic=topic, **ids)

    def advise(
        self,
        task: str,
        *,
        user_id: str = "",
        top_k: int | None = None,
        trace_id: str = "",
        turn_id: str = "",
        failed_call: Mapping[str, Any] | None = None,
        error: str = "",
    ) -> Advice:
        """How such a task was done before or, given a call's `name`, `arguments` and `error`, what fixed that error.

        With a trace it is logged, and a share of traces is held out, so that `lift` can measure the advice.
        """
        ids = _ids(user_id=user_id, trace_id=trace_id, turn_id=turn_id)
        return self._service.advise(task, top_k=top_k, failed_call=failed_call, error=error, **ids)

    def memories(self, user_id: str = "") -> list[Memory]:
        """The current entries that only this user can find, first what they said of themselves."""
        return self._service.memories(as_id("user_id", user_id))

    def forget_memory(self, user_id: str, knowledge_id: str) -> Forgotten:
        """Erase one of this user's own entries for good, with their others from the same turn."""
        return self._service.forget_memory(**_ids(user_id=user_id, knowledge_id=knowledge_id))

    def topics(self, user_id: str = "") -> list[Topic]:
        """What the shared knowledge is about: the largest topic first, each followed by those below it."""
        return self._service.topics(as_id("user_id", user_id))

    def feedback(
        self, trace_id: str, turn_id: str, feedback: Feedback, *, user_id: str = "", comment: str = ""
    ) -> Receipt:
        """Record what the user made of a turn's answer and, as `comment`, what they wrote about it."""
        ids = _ids(trace_id=trace_id, turn_id=turn_id, user_id=user_id)
        return self._service.feedback(feedback=feedback, comment=comment or "", **ids)

    def outcome(self, trace_id: str, reward: float) -> Receipt:
        """Record how a run ended, once that is known. The latest reward counts."""
        return self._service.outcome(as_id("trace_id", trace_id), reward)

    def outcomes(self, by: Grouping = "task", since: When = None, until: When = None) -> list[GroupOutcomes]:
        """The success rate, usage and cost of each group of runs. `until` is excluded."""
        return self._service.outcomes(by, since, until)

    def compare(self, by: Grouping, a: str, b: str, since: When = None, until: When = None) -> OutcomeComparison:
        """B's success rate, steps and cost less A's, on the same mix of tasks.

        By day, each is a date or a range such as `2025-03-01..2025-03-08`, whose end is excluded.
        """
        return self._service.compare(by, str(a), str(b), since, until)

    def lift(self, since: When = None, until: When = None) -> OutcomeComparison:
        """The success rate, steps and cost of advised runs less those of held-out runs. Look as often as you like."""
        return self._service.lift(since, until)

    def config(self, *, segment: str = "", user_id: str = "", trace_id: str = "") -> RagConfig:
        """The config that a search with these arguments would use."""
        return self._service.config(**_ids(segment=segment, user_id=user_id, trace_id=trace_id))

    def ask(
        self,
        question: str,
        *,
        rag: bool = True,
        trace_id: str = "",
        turn_id: str = "",
        user_id: str = "",
        segment: str = "",
    ) -> Answer:
        """Answer through the LLM, with citations, and log the turn."""
        from loop_pipeline.ask import ask
        from loop_pipeline.service import Service

        ids = _ids(trace_id=trace_id, turn_id=turn_id, user_id=user_id, segment=segment)
        if isinstance(self._service, Service):
            return ask(self._service, question, rag=rag, **ids)
        return self._service.ask(question, rag=rag, **ids)

    def query(self, sql: str, /, **params: Any) -> DataFrame:
        """Run read-only SQL on the store, with `{name:Type}` bound to `params`. Not over HTTP."""
        return self._service.query(sql, params)


def _ids(**given: object) -> dict[str, str]:
    return {name: as_id(name, value) for name, value in given.items()}
