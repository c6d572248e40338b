"""The calls that an agent makes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from loop_client.adapters.conversations import Recorder
from loop_client.background import BackgroundLog
from loop_client.curation import Curation
from loop_client.remote import Remote
from loop_client.results.advice import Advice, Playbook, PlaybookFormat
from loop_client.results.outcomes import Grouping, GroupOutcomes, OutcomeComparison, When
from loop_client.results.search import (
    Answer,
    Feedback,
    Forgotten,
    Memory,
    Mode,
    RagConfig,
    Receipt,
    SearchResult,
    Topic,
)
from loop_client.values import as_id

Client = TypeVar("Client")
DEFAULT_URL = "http://127.0.0.1:8000"
_MOST_MEMORIES = 20


class Loop:
    """An agent's handle on the loop. Threads may share one.

    `url`, `token` and `project` default to `LOOP_URL`, `LOOP_TOKEN` and `LOOP_PROJECT`. Bad arguments raise
    `InvalidInput`, and a store or server that is down `Outage`.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None, project: str | None = None) -> None:
        self._use(Remote((os.environ.get("LOOP_URL") or DEFAULT_URL) if url is None else url, token, project))

    def _use(self, service: Any) -> None:
        self._service, self._background = service, BackgroundLog(service.log)
        self.knowledge: Curation = service.knowledge
        """An operator's calls: add, edit, retire, restore and pin entries, and work through the review queue."""

    def log(self, events: Iterable[Any]) -> Receipt:
        """Store events, chat messages or whole conversations: all of them or, if one is bad, none.

        The same call again stores nothing more.
        """
        self.flush()
        return self._service.log(events)

    def flush(self, timeout: float = 10) -> bool:
        """Wait until what the wrappers have logged is stored, and say whether it is. Exiting does this too."""
        return self._background.flush(timeout)

    def wrap_openai(
        self,
        client: Client,
        *,
        trace_id: str = "",
        user_id: str = "",
        segment: str = "",
        advise: bool = False,
        memories: bool = False,
    ) -> Client:
        """A copy of an `openai` client that logs its calls in the background, with their tools and usage.

        `advise` and `memories` put those before the user's message.
        """
        from loop_client.adapters.openai import wrap

        return wrap(client, self._recorder(trace_id, user_id, segment, advise, memories))

    def wrap_anthropic(self, client: Client, **options: Any) -> Client:
        """The same, with the same options, for an `anthropic` client."""
        from loop_client.adapters.anthropic import wrap

        return wrap(client, self._recorder(**options))

    def wrap_langchain(self, model: Client, **options: Any) -> Client:
        """The same for a LangChain chat model. The config's `thread_id` and `user_id` name the trace and the user."""
        from loop_client.adapters.langchain import wrap

        return wrap(model, self._recorder(**options))

    def _recorder(
        self, trace_id: str = "", user_id: str = "", segment: str = "", advise: bool = False, memories: bool = False
    ) -> Recorder:
        def help_for(task: str, user_id: str, trace_id: str) -> str:
            known = self._service.memories(user_id)[:_MOST_MEMORIES] if memories and user_id else []
            lines = "\n".join(f"- {each.date:%Y-%m-%d}: {' '.join(each.text.split())}" for each in known)
            remembered = lines and "<memories>\n" + lines.replace("</memories", "<\\/memories") + "\n</memories>"
            advice = self._service.advise(task, user_id=user_id, trace_id=trace_id).text if advise else ""
            return "\n".join(filter(None, [remembered, advice]))

        ids = _ids(trace_id=trace_id, user_id=user_id, segment=segment)
        return Recorder(self._background, help_for if advise or memories else None, **ids)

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
        self.flush()
        return self._service.feedback(feedback=feedback, comment=comment or "", **ids)

    def outcome(self, trace_id: str, reward: float) -> Receipt:
        """Record how a run ended, once that is known. The latest reward counts."""
        self.flush()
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

    def playbook(
        self, format: PlaybookFormat = "markdown", max_tokens: int | None = None, version: str | None = None
    ) -> Playbook:
        """The shared procedures, lessons and pitfalls, for an agent that cannot call `advise` on each task."""
        return self._service.playbook(format, max_tokens, version)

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
        ids = _ids(trace_id=trace_id, turn_id=turn_id, user_id=user_id, segment=segment)
        return self._service.ask(question, rag=rag, **ids)


def _ids(**given: object) -> dict[str, str]:
    return {name: as_id(name, value) for name, value in given.items()}
