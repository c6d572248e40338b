"""A masked run as the sources of knowledge read it: each turn, with what the agent had before it and how it went."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

from loop_pipeline.knowledge.retrieved import Retrieved, retrieved_ids
from loop_pipeline.knowledge.visibility import owner_of, witness_of
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.objections import is_objection
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.turns import Turn
from loop_pipeline.settings import Settings
from loop_pipeline.text import dialogue
from loop_pipeline.text.overlap import repeats

_IN_VIEW = 50  # the latest hits and injected blocks, which an answer may be repeating


@dataclass
class TurnInContext:
    turn: Turn
    position: int
    asked: Event | None
    """The question at issue: after an objection, still the earlier one."""
    user_id: str
    """Empty where the conversation names none."""
    owner: str
    witness: str
    segment: str
    retrieved: list[Retrieved]
    injected: list[str]
    """What some other tool put into the messages."""
    accepted: bool | None
    """By explicit feedback or an objection. Asking again, which metrics count against an answer, withdraws nothing."""
    shares_its_time: bool
    """The log gives it the time of the turn before, as one does that dates only whole conversations."""
    disputed: bool = False
    objects_to: "TurnInContext | None" = None

    @cached_property
    def question(self) -> str:
        return dialogue.join(dialogue.remarks(self.asked.content)) if self.asked else ""

    @property
    def answer(self) -> str:
        return self.turn.answer.content if self.turn.answer else ""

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
        if self.objects_to or any(call.failed for call in self.turn.calls):
            return True
        if self.accepted is False:
            return self.disputed
        return bool(self.turn.calls) or not self.only_repeats(dialogue.substance(self.answer))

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
        is_known = bool(self.in_view and text) and repeats(text, self.in_view, self.question)
        return is_known or self._found_an_erased_entry


class Conversation:
    def __init__(self, run: Run, known: dict[str, Retrieved], settings: Settings) -> None:
        self.run, self.settings = run, settings
        self.turns: list[TurnInContext] = []
        self._retrieved: deque[Retrieved] = deque(maxlen=_IN_VIEW)
        self._injected: deque[str] = deque(maxlen=_IN_VIEW)
        self._witness = witness_of(run, settings)
        for turn in run.turns:
            for event in turn.events:
                self._retrieved.extend(known[each] for each in retrieved_ids(event) if each in known)
                self._injected.extend(filter(None, [event.metadata.get("injected")]))
            self._add(turn)
        self.by_id = {each.turn.turn_id: each for each in self.turns}

    def _add(self, turn: Turn) -> None:
        run, before = self.run, self.turns[-1] if self.turns else None
        user_id = (turn.question and turn.question.user_id) or (before.user_id if before else "") or run.user_id
        user_id = user_id or self.settings.default_user
        this = TurnInContext(
            turn,
            position=len(self.turns),
            asked=turn.question,
            user_id=user_id,
            owner=owner_of(run, user_id),
            witness=witness_of(run, self.settings, user_id) if user_id else self._witness,
            segment=run.segment,
            retrieved=list(dict.fromkeys(self._retrieved)),
            injected=list(dict.fromkeys(self._injected)),
            accepted=turn.verdict.accepted if turn.verdict.explicit else None,
            shares_its_time=bool(before and before.turn.events[0].timestamp == turn.events[0].timestamp),
        )
        if this.turned_down and turn.of("llm_response", "feedback")[-1] is turn.answer:
            this.accepted = None  # the feedback was on an earlier answer
        if before and is_objection(before.turn, turn):
            this.objects_to, this.asked, before.accepted, before.disputed = before, before.asked, False, True
        self.turns.append(this)
