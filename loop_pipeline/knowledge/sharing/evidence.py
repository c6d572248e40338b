"""Whether a statement is the agent's own knowledge. Only that counts toward sharing it."""

from collections import defaultdict
from collections.abc import Set
from datetime import datetime

from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.retrieved import retrieved_ids
from loop_pipeline.knowledge.sharing.wordings import Wording
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.values import fields, parse
from loop_pipeline.store import Store
from loop_pipeline.text import wording
from loop_pipeline.text.overlap import LIGHT_TERMS, terms_of

_READ = 20_000  # characters of a tool's result
_LATEST = 200  # of the things that a user has said
_SAID = """
SELECT owner, min(created_at) AS said_at, text FROM knowledge_claims
WHERE owner IN owners AND source_type IN ('user_fact', 'user_feedback') AND stance = 'supports'
GROUP BY owner, text ORDER BY said_at DESC, text LIMIT {latest:UInt32} BY owner
"""

Remembered = dict[str, list[tuple[datetime, str]]]
"""By user, what they have said and when. An agent may have read it among their memories without logging that."""


def remembered(store: Store, conversations: list[Conversation]) -> Remembered:
    said = defaultdict[str, set[tuple[datetime, str]]](set)
    for turn in (turn for conversation in conversations for turn in conversation.turns if turn.user_id):
        said[turn.user_id].update((event.timestamp, event.content) for event in turn.turn.of("user_input"))
    for row in store.query(_SAID, owners=set(said), latest=_LATEST) if said else ():
        said[row["owner"]].add((row["said_at"], row["text"]))
    return {user_id: sorted(texts)[-_LATEST:] for user_id, texts in said.items()}


class TermOrigins:
    """Follows a conversation, and knows which terms the user, or a tool that is not shareable, has brought into it."""

    def __init__(self, conversation: Conversation, said_before: Remembered) -> None:
        self._shareable = conversation.settings.shareable_tools
        self._said_before = said_before
        self._from_user: set[str] = set()
        self._from_tools: set[str] = set()
        self._unread: list[TurnInContext] = []

    def enter(self, turn: TurnInContext) -> None:
        """Call it for each turn in order, before asking about the turn's statements."""
        self._unread.append(turn)

    def is_evidence(self, statement: Statement, turn: TurnInContext) -> bool:
        calls = [call for call in turn.turn.calls if any(call.result is event for event in statement.sources)]
        if statement.source_type not in ("conversation", "tool_output"):
            return False
        if any(call.failed for call in calls):
            return True
        if statement.source_type == "tool_output":
            return bool(calls) and not any(map(self._is_private, calls))
        if turn.objects_to or any(map(self._is_private, turn.turn.calls)):
            return False
        told = Wording(statement.question, statement.text)
        if not told.main or wording.OWN_RECORD.search(statement.question):
            return False
        said_at = max(event.timestamp for event in statement.sources)
        earlier = (text for at, text in self._said_before.get(turn.user_id, ()) if at < said_at)
        known = (terms_of(text).content for text in (*turn.in_view, *earlier))
        if any(
            _comes_from(told, terms, 1 / 4 if told.subject <= terms else 2 / 3)
            for terms in known
            if terms & told.subject
        ):
            return False
        self._read_terms()
        return not _comes_from(told, self._from_user, 2 / 3) and not _comes_from(told, self._from_tools, 1 / 2)

    def _read_terms(self) -> None:
        """Only when they are needed, which most runs with tools never do."""
        while self._unread:
            turn = self._unread.pop().turn
            for message in turn.of("user_input"):
                self._from_user |= terms_of(message.content).content
            for call in filter(self._is_private, turn.calls):
                values = "\n".join(str(value) for _, value in fields(parse(call.result.content)))
                self._from_tools |= terms_of(values[:_READ]).content

    def _is_private(self, call: ToolCall) -> bool:
        """A search of this store is no tool: what it returns are hits."""
        return call.tool not in self._shareable and not retrieved_ids(call.result)


def _comes_from(told: Wording, source: Set[str], share: float) -> bool:
    """Whether a value that the answer adds, or else this share of the words that it adds, stood in the source."""
    news = told.news(told.main)
    if values := news & terms_of(told.main).values:
        return not values.isdisjoint(source)
    news = news - LIGHT_TERMS or news
    return len(news & source) >= share * len(news)
