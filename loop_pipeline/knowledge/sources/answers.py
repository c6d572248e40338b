"""A question that stands alone, with what the agent answered. Of other replies, the rules that they state."""

import re
from collections.abc import Iterator

from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences, sentences
from loop_pipeline.text.overlap import terms_of

LONGEST_QUESTION, LONGEST_ANSWER = 2_000, 6_000  # characters. More is a pasted file or a piece of writing.
_LONGEST_RULE = 500


def statements(conversation: Conversation) -> Iterator[Statement]:
    for turn in conversation.turns:
        question = question_in(turn.asked.content) if turn.asked else ""
        for reply in turn.turn.of("llm_response"):
            answer = _answer_in(reply.content, question) if question and reply is turn.turn.answer else ""
            if turn.asked and answer and not _reports_work(turn, question, answer):
                yield Statement(answer, "conversation", turn.turn.turn_id, [turn.asked, reply], ["answer"], question)
            else:
                for rule in _rules_in(reply.content):
                    yield Statement(rule, "conversation", turn.turn.turn_id, [reply], ["rule"])


def question_in(message: str) -> str:
    """What a message asks, without its small talk. Empty if it asks nothing, or leans on the turns before it."""
    if len(message) > LONGEST_QUESTION:
        return ""
    question = dialogue.join(said := dialogue.remarks(message))
    asks = any(map(dialogue.is_question, said)) or dialogue.is_problem(question) or wording.WISH.search(question)
    searches = len(said) == 1 and dialogue.is_search(question)
    return question if (asks or searches) and dialogue.stands_alone(question) else ""


def _answer_in(reply: str, question: str) -> str:
    """What a reply tells, if that answers the question and is not a step on the way to an answer."""
    told = dialogue.substance(reply) if len(reply) <= LONGEST_ANSWER else ""
    said, about = terms_of(told).content, terms_of(question).content
    if not (said or wording.YES_OR_NO.search(told)) or told.endswith((":", "：")):
        return ""
    if wording.SERVICE_FAILURE.search(told) and len(said) < 20 and 2 * len(said & about) < min(len(about), 4):
        return ""
    asked = any(map(dialogue.is_question, all_sentences(question))) or dialogue.is_problem(question)
    if not asked and not said & about:
        return ""
    own = (wording.FIRST_PERSON.search(question) or not question.isascii()) and not wording.HOW_OR_WHY.search(question)
    on_the_way = (own or not asked) and len(said) < 20 and dialogue.asks_back(reply)
    return "" if on_the_way else told


def _reports_work(turn: TurnInContext, question: str, answer: str) -> bool:
    """A report of something done is no answer for the next time."""
    if not any(call.changes for call in turn.turn.calls):
        return False
    return not wording.HOW_OR_WHY.search(question) or bool(wording.REPORT.search(answer))


def _rules_in(reply: str) -> Iterator[str]:
    """The sentences that say what is allowed or required, and need nothing around them."""
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", "", dialogue.substance(reply))
    for line in prose.splitlines():
        if line[:1].isalnum() and not re.match(r"\d+[.)]", line):  # an item depends on its list
            for sentence in sentences(line.replace("**", "")):
                is_whole = sentence[-1] in ".。" and len(sentence) <= _LONGEST_RULE
                if is_whole and wording.RULE.search(sentence) and not wording.THIS_CASE.search(sentence):
                    yield from [sentence] if len(terms_of(sentence).content) >= 3 else []
