"""A masked conversation as the sources of knowledge read it: each turn, with what the others say of it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from loop_pipeline.knowledge.privacy.generality import disclosures
from loop_pipeline.knowledge.privacy.particulars import Particulars
from loop_pipeline.knowledge.privacy.visibility import owner_of, private_words, user_of
from loop_pipeline.knowledge.retrieved import Retrieved, retrieved_ids
from loop_pipeline.knowledge.trust import Trust, UsersWord
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.events import Event, is_error
from loop_pipeline.runs.objections import is_objection
from loop_pipeline.runs.run import Run, Turn
from loop_pipeline.runs.verdicts import verdict
from loop_pipeline.text import dialogue
from loop_pipeline.text.comparison import repeats, subjects

_IN_VIEW = 50  # the latest hits and injected blocks, which an answer may be repeating
_READ = 20_000  # characters of a tool's result


class PrivateWords:
    """Words that not everyone may see, and the turn from which on the agent knew each."""

    def __init__(self) -> None:
        self._since: dict[str, int] = {}

    def add(self, words: Iterable[str], position: int) -> None:
        for word in words:
            self._since.setdefault(word[:6], position)  # "pregnant" gives "pregnancy" away

    def among(self, words: Iterable[str], position: int) -> set[str]:
        return {word for word in words if self._since.get(word[:6], position + 1) <= position}


@dataclass
class TurnInContext:
    turn: Turn
    position: int
    asked: Event | None
    """The question at issue: after an objection, still the earlier one."""
    user_id: str
    owner: str
    """The user, if the turn used a tool whose results are not for everyone."""
    on_a_case: bool
    """Whether the conversation has come to somebody's record by now."""
    retrieved: list[Retrieved]
    injected: list[str]
    """What some other tool put into the messages."""
    users_word: UsersWord
    accepted: bool | None
    """By explicit feedback or an objection. Asking again, which metrics count against an answer, withdraws nothing."""
    shares_its_time: bool
    """The log gives it the time of the turn before, as one does that dates only whole conversations."""
    exchanges: list[ToolCall] = field(default_factory=list)
    disputed: bool = False
    objects_to: "TurnInContext | None" = None

    @cached_property
    def question(self) -> str:
        return dialogue.join(dialogue.remarks(self.asked.content)) if self.asked else ""

    @property
    def answer(self) -> str:
        return self.turn.answer.content if self.turn.answer else ""

    @cached_property
    def words_from_tools(self) -> frozenset[str]:
        return frozenset().union(*(subjects(event.content[:_READ]) for event in self.turn.of("tool_result")))

    @cached_property
    def turned_down(self) -> set[str]:
        """The ids of answers that the user refused before the agent answered again."""
        before = self.turn.of("llm_response", "feedback")
        while before and before.pop() is not self.turn.answer:
            pass
        while before and (before[-1].event_type != "feedback" or before[-1].content.strip().lower() == "positive"):
            before.pop()
        return {event.event_id for event in before}

    @property
    def worth_a_call(self) -> bool:
        """False where whatever an LLM found would be thrown away."""
        if self.objects_to or any(map(is_error, self.turn.events)):
            return True
        if self.accepted is False:
            return self.disputed
        return bool(self.turn.of("tool_result")) or not self.only_repeats(dialogue.substance(self.answer))

    @cached_property
    def in_view(self) -> list[str]:
        """The texts that the agent had before it."""
        return [entry.text for entry in self.retrieved if entry.text] + self.injected

    @cached_property
    def _found_an_erased_entry(self) -> bool:
        erased = {entry.knowledge_id for entry in self.retrieved if not entry.text}
        return bool(erased) and any(erased.intersection(retrieved_ids(event)) for event in self.turn.events)

    def only_repeats(self, text: str) -> bool:
        """Whether the text adds nothing to what was retrieved. Of an erased entry, that has to be assumed."""
        return self._found_an_erased_entry or (
            bool(self.in_view and text) and repeats(text, self.in_view, self.question)
        )


class Conversation:
    def __init__(
        self, trace: Run, known: dict[str, Retrieved], shareable_tools: frozenset[str], trust: Trust | None = None
    ) -> None:
        self.trace, self.particulars, self.trust = trace, Particulars(trace), trust or Trust()
        self.turns: list[TurnInContext] = []
        self.from_tools = PrivateWords()
        """What private tools and entries told the agent."""
        self.from_user = PrivateWords()
        """What the user told of themselves or of others."""
        self._retrieved: deque[Retrieved] = deque(maxlen=_IN_VIEW)
        self._injected: deque[str] = deque(maxlen=_IN_VIEW)
        for turn in trace.turns:
            self._note_input(turn, known)
            self._add(turn, owner_of(trace, turn, shareable_tools))
        self.by_id = {each.turn.turn_id: each for each in self.turns}
        for exchange in trace.calls:
            self.by_id[exchange.result.turn_id].exchanges.append(exchange)

    def _note_input(self, turn: Turn, known: dict[str, Retrieved]) -> None:
        position = len(self.turns)
        for event in turn.events:
            for entry in (known[each] for each in retrieved_ids(event) if each in known):
                self._retrieved.append(entry)
                self.from_tools.add(subjects(entry.text) if entry.owner else (), position)
            if injected := event.metadata.get("injected"):
                self._injected.append(injected)
                self.from_user.add(subjects(injected) if self.trace.user_id else (), position)
            if event.event_type == "user_input":
                self.from_user.add((word for told in disclosures(event.content) for word in subjects(told)), position)

    def _add(self, turn: Turn, owner: str) -> None:
        before = self.turns[-1] if self.turns else None
        word, answer = (before.users_word, before.answer) if before else (UsersWord(), "")
        this = TurnInContext(
            turn,
            position=len(self.turns),
            asked=turn.question,
            user_id=user_of(self.trace, turn),
            owner=owner,
            on_a_case=bool(before and before.on_a_case) or any(map(self.particulars.is_record, turn.events)),
            retrieved=list(dict.fromkeys(self._retrieved)),
            injected=list(dict.fromkeys(self._injected)),
            users_word=word.after(answer, turn.question.content if turn.question else ""),
            accepted=verdict(self.trace, turn).accepted if turn.of("feedback") else None,
            shares_its_time=bool(before and before.turn.events[0].timestamp == turn.events[0].timestamp),
        )
        if this.turned_down and turn.of("llm_response", "feedback")[-1] is turn.answer:
            this.accepted = None  # the feedback was on an earlier answer
        if before and is_objection(before.turn, turn):
            this.objects_to, this.asked, before.accepted, before.disputed = before, before.asked, False, True
        self.turns.append(this)
        if owner:
            self.from_tools.add(private_words(turn), this.position)
