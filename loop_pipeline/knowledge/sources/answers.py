"""A question that stands alone, with what the agent answered."""

from collections.abc import Iterator

from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.privacy.particulars import ids_in
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences, subjects

LONGEST_QUESTION, LONGEST_ANSWER = 2_000, 6_000  # characters. More is a pasted file or a piece of writing.


def statements(conversation: Conversation) -> Iterator[Statement]:
    for turn in conversation.turns:
        if turn.asked and turn.turn.answer and (question := question_in(turn.asked.content)):
            answer = _answer_in(turn.answer, question)
            if answer and not _reports_work(turn, question, answer):
                sources = [turn.asked, turn.turn.answer]
                yield Statement(answer, "conversation", turn.turn.turn_id, sources, ["answer"], question)


def question_in(message: str) -> str:
    """What a message asks, without the sentences that only say who is asking, or how to reply."""
    if len(message) > LONGEST_QUESTION:
        return ""
    said = [sentence for sentence in dialogue.remarks(message) if not _identifies(sentence)]
    question = dialogue.join(said)
    asks = any(map(dialogue.is_question, said)) or dialogue.is_problem(question) or wording.WISH.search(question)
    searches = len(said) == 1 and dialogue.is_search(question)
    return question if (asks or searches) and dialogue.stands_alone(question) else ""


def _identifies(sentence: str) -> bool:
    if wording.SIGNATURE.search(sentence) or wording.OF_REPLIES.search(sentence):
        return True
    gives_an_id = any(ids_in(sentence, labelled=True)) and len(subjects(sentence)) <= 3
    return gives_an_id and not dialogue.is_question(sentence) and not dialogue.is_problem(sentence)


def _answer_in(reply: str, question: str) -> str:
    """What a reply tells, if that answers the question and is not a step on the way to an answer."""
    told = dialogue.substance(reply) if len(reply) <= LONGEST_ANSWER else ""
    if not (subjects(told) or wording.YES_OR_NO.search(told)) or told.endswith((":", "：")):
        return ""
    asked = any(map(dialogue.is_question, all_sentences(question))) or dialogue.is_problem(question)
    if not asked and not subjects(told) & subjects(question):
        return ""
    own = (wording.FIRST_PERSON.search(question) or not question.isascii()) and not wording.HOW_OR_WHY.search(question)
    on_the_way = (own or not asked) and len(subjects(told)) < 20 and dialogue.asks_back(reply)
    return "" if on_the_way else told


def _reports_work(turn: TurnInContext, question: str, answer: str) -> bool:
    """A report of something done is no answer for the next time."""
    if not any(call.changes for call in turn.exchanges):
        return False
    return not wording.HOW_OR_WHY.search(question) or bool(wording.REPORT.search(answer))
