"""What an agent can do with the loop. The Python client, HTTP, MCP and the CLI are thin layers over this."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from loop_client.results.advice import Advice, Playbook, PlaybookFormat
from loop_client.results.outcomes import Grouping, GroupOutcomes, OutcomeComparison, When
from loop_client.results.search import Answer, Feedback, Forgotten, Memory, RagConfig, Receipt, SearchResult, Topic
from loop_pipeline.advice.advisor import Advisor, FailedCall, advice_event
from loop_pipeline.advice.playbook.formats import playbook
from loop_pipeline.errors import InvalidInput
from loop_pipeline.forget import forget_memory
from loop_pipeline.ingest.live.intake import flush_outbox, log_events, log_later
from loop_pipeline.knowledge.curation.curator import Curator
from loop_pipeline.knowledge.memories import memories
from loop_pipeline.knowledge.topics.tree import list_topics
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.outcomes.comparison import compare
from loop_pipeline.outcomes.lift import lift
from loop_pipeline.outcomes.rates import outcomes
from loop_pipeline.outcomes.totals import RunSelection
from loop_pipeline.runs.outcomes import outcome_event
from loop_pipeline.search.ranking.explanation import Explanation, explain
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.search.vectors import embed_now
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.client import DataRefused, QueryFailed

if TYPE_CHECKING:
    from pandas import DataFrame


class Service:
    """Threads may share one. A call that names no user is the default user's, where one is set."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = open_store(settings)
        self.knowledge = Curator(self.store, partial(embed_now, self.store, settings))
        flush_outbox(self.store)

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.store, self.settings)

    @cached_property
    def advisor(self) -> Advisor:
        return Advisor(self.store, self.settings)

    def log(self, events: Iterable[Any], *, documents: bool = True) -> Receipt:
        return log_events(self.store, self.settings, events, documents=documents)

    def ask(self, question: str, **options: Any) -> Answer:
        from loop_pipeline.ask import ask  # it imports the clients of the LLMs

        return ask(self, question, **options)

    def query(self, sql: str, params: Mapping[str, Any]) -> "DataFrame":
        flush_outbox(self.store)
        try:
            return self.store.frame(sql, **params)
        except (QueryFailed, DataRefused) as error:
            raise InvalidInput(str(error)) from None

    def config(self, *, segment: str = "", user_id: str = "", trace_id: str = "") -> RagConfig:
        return self.searcher.config(segment=segment, user_id=user_id, trace_id=trace_id)

    def search(self, query: str, **options: Any) -> SearchResult:
        """Retrieve and, given a trace and turn, log the search. The options are the searcher's."""
        found = self.searcher.search(query, **options)
        if found.event["trace_id"]:
            log_later(self.store, found.event)
        return SearchResult(config_version=found.config.version, hits=found.hits)

    def explain(self, query: str, **options: Any) -> Explanation:
        """The hits and the nearest misses, each with what its score is made of. It is not logged."""
        found = self.searcher.search(query, **options)
        return explain(found.ranking, found.config, query)

    def advise(
        self,
        task: str,
        *,
        user_id: str = "",
        trace_id: str = "",
        turn_id: str = "",
        failed_call: FailedCall | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Advice:
        """Given a trace the advice is logged, with whether that trace was held out."""
        if turn_id and not trace_id:
            raise InvalidInput(
                "A turn_id needs its trace_id. Give both to log the advice, or neither to leave no record."
            )
        try:
            call = None if failed_call is None else FailedCall.model_validate(failed_call)
        except ValidationError:
            raise InvalidInput("failed_call needs the tool's name, and may have its arguments.") from None
        advice = self.advisor.advise(task, user_id=user_id, trace_id=trace_id, failed_call=call, **options)
        if trace_id:
            turn = {"trace_id": trace_id, "turn_id": turn_id, "user_id": user_id or self.settings.default_user}
            log_later(self.store, advice_event(task, advice) | turn)
        return advice

    def playbook(
        self, format: PlaybookFormat = "markdown", max_tokens: int | None = None, version: str | None = None
    ) -> Playbook:
        return playbook(self.store, format, max_tokens, version)

    def memories(self, user_id: str = "", *, everything: bool = False) -> list[Memory]:
        return memories(self.store, self._named(user_id).owner, everything=everything)

    def forget_memory(self, user_id: str, knowledge_id: str) -> Forgotten:
        return Forgotten(knowledge_ids=forget_memory(self.store, self.settings, self._named(user_id), knowledge_id))

    def topics(self, user_id: str = "") -> list[Topic]:
        return list_topics(self.store, Viewer.of(self.settings, user_id))

    def feedback(
        self, trace_id: str, turn_id: str, feedback: Feedback, *, user_id: str = "", comment: str = ""
    ) -> Receipt:
        if not isinstance(comment, str):
            raise InvalidInput("The comment must be text.")
        turn = {"trace_id": trace_id, "turn_id": turn_id, "user_id": user_id}
        metadata = {"comment": comment} if comment.strip() else {}
        return self.log([{"event_type": "feedback", "content": feedback, "metadata": metadata, **turn}])

    def outcome(self, trace_id: str, reward: float) -> Receipt:
        if not isinstance(reward, Real) or not math.isfinite(reward):
            raise InvalidInput("The reward must be a number, such as 1 for a success and 0 for a failure.")
        return self.log([outcome_event(trace_id, reward)])

    def outcomes(self, by: Grouping = "task", since: When = None, until: When = None) -> list[GroupOutcomes]:
        return outcomes(self.store, by, RunSelection.of(since=since, until=until))

    def compare(self, by: Grouping, a: str, b: str, since: When = None, until: When = None) -> OutcomeComparison:
        return compare(self.store, by, a, b, RunSelection.of(since=since, until=until))

    def lift(self, since: When = None, until: When = None) -> OutcomeComparison:
        return lift(self.store, RunSelection.of(since=since, until=until))

    def _named(self, user_id: str) -> Viewer:
        if not (viewer := Viewer.of(self.settings, user_id.strip())).owner:
            raise InvalidInput("The user id is empty. Give the user_id of the user's events, or set LOOP_DEFAULT_USER.")
        return viewer
