"""What users say of themselves, and how they want things done."""

from collections.abc import Iterator
from functools import cache

from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.privacy.particulars import ids_in
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.objections import without_objection
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import is_japanese, subjects
from loop_pipeline.text.dates import resolve_dates
from loop_pipeline.text.masking import PLACEHOLDER

_LONGEST = 300  # characters


def statements(conversation: Conversation) -> Iterator[Statement]:
    """With no `user_id` there is nobody to remember. An order about the agent's tools then holds for everyone."""

    @cache
    def commands() -> frozenset[str]:
        calls = (event for event in conversation.trace.events if event.event_type == "tool_call")
        return frozenset().union(*(subjects(call.content) for call in calls))

    was_asked = False
    for turn in conversation.turns:
        for message in turn.turn.of("user_input"):
            for text in _statements_in(message, in_reply=was_asked or bool(turn.objects_to)):
                if turn.user_id:
                    yield Statement(text, "user_fact", turn.turn.turn_id, [message])
                elif _is_order(text) and not turn.on_a_case and len(subjects(text) & commands()) > 1:
                    yield Statement(text, "user_feedback", turn.turn.turn_id, [message], ["rule"])
        was_asked = dialogue.asks_back(turn.answer)


def _statements_in(message: Event, *, in_reply: bool) -> Iterator[str]:
    for remark in dialogue.remarks(message.content):
        sentence, told_to_remember = (
            wording.REMEMBER.subn("", without_objection(remark)) if len(remark) <= _LONGEST else ("", 0)
        )
        for clause in filter(None, wording.OWN_CLAUSE.split(sentence)):
            if _is_worth_keeping(clause) and (told_to_remember or _is_lasting(clause, in_reply)):
                text = resolve_dates(dialogue.capitalised(clause.strip(" ,、")), message.timestamp.date())
                yield text if text.endswith((".", "!", "。", "！")) else text + ("。" if is_japanese(text) else ".")


def _is_worth_keeping(clause: str) -> bool:
    """A masked value leaves nothing to remember."""
    asks = clause.endswith(("?", "？")) if _is_order(clause) else wording.ASKS.search(clause)
    return bool(subjects(clause)) and not asks and not PLACEHOLDER.search(clause)


def _is_lasting(clause: str, in_reply: bool) -> bool:
    if _is_order(clause) or wording.OF_REPLIES.search(clause):
        return True
    if wording.OF_THE_MOMENT.search(clause) or wording.FAULT.search(clause) or any(ids_in(clause)):
        return False
    if wording.OF_ONESELF.search(clause):
        return True
    return not in_reply and bool(wording.NO_SUBJECT.search(clause))  # 「Windowsです」 in reply is about anything


def _is_order(clause: str) -> bool:
    return bool(wording.STANDING_ORDER.search(clause)) and len(subjects(clause)) > 1
