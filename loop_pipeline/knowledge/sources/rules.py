"""Sentences that hold in general, lifted out of talk about one case."""

import re
from collections.abc import Iterator

from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.privacy.generality import Reach, reach_of
from loop_pipeline.knowledge.privacy.particulars import Particulars
from loop_pipeline.knowledge.sources.answers import LONGEST_QUESTION
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import sentences, subjects

_LONGEST = 500  # characters


def statements(conversation: Conversation) -> Iterator[Statement]:
    """What the agent says is allowed or required, or in answer to a general question. Else what it tells many alike."""
    for turn in conversation.turns:
        for reply in turn.turn.of("llm_response"):
            asked = _general_questions(turn, conversation.particulars) if reply is turn.turn.answer else []
            for sentence in _self_contained(reply.content, conversation.particulars):
                answers = any(2 * len(about & subjects(sentence)) >= len(about) for about in asked)
                doubtful = not (answers or wording.RULE.search(sentence))
                yield Statement(
                    sentence, "conversation", turn.turn.turn_id, [reply], ["rule"], needs_repeating=doubtful
                )


def _general_questions(turn: TurnInContext, particulars: Particulars) -> list[frozenset[str]]:
    """The subjects of each question that anyone might have asked, whatever else the message tells."""
    if turn.on_a_case or len(turn.question) > LONGEST_QUESTION:
        return []
    clauses = (clause for sentence in sentences(turn.question) for clause in wording.OWN_CLAUSE.split(sentence))
    return [
        subjects(clause)
        for clause in clauses
        if dialogue.is_question(clause) and dialogue.stands_alone(clause) and not wording.SEEKS_ADVICE.search(clause)
        if reach_of("", clause, particulars, has_owner=True) is Reach.GENERAL
    ]


def _self_contained(reply: str, particulars: Particulars) -> Iterator[str]:
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", "", dialogue.substance(reply))
    for line in prose.splitlines():
        if line[:1].isalnum() and not re.match(r"\d+[.)]", line):  # an item depends on its list
            said = sentences(line.replace("**", ""))
            for sentence, following in zip(said, [*said[1:], ""], strict=True):
                if sentence[-1] in ".。" and len(sentence) <= _LONGEST and _is_general(sentence, particulars):
                    yield dialogue.join([sentence, following]) if wording.WARNS.search(following) else sentence


def _is_general(sentence: str, particulars: Particulars) -> bool:
    if wording.THIS_CASE.search(sentence) or wording.VAGUE.search(sentence):
        return False
    return len(subjects(sentence)) >= 3 and not particulars.bear_on(sentence)
