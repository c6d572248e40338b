"""Finds where a user says that an answer is wrong, and what they say is right."""

from functools import lru_cache

from loop_pipeline.runs.replies import read_reply
from loop_pipeline.runs.turns import Turn
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import numbers, subjects, words


def is_objection(turn: Turn, following: Turn) -> bool:
    """Whether the message that opens `following` disputes the answer of `turn`."""
    answer, reply = turn.answer, following.question
    return answer is not None and reply is not None and _disputes(reply.content, answer.content)


@lru_cache(maxsize=8192)
def _disputes(reply: str, answer: str) -> bool:
    if len(reply) < 15 and not dialogue.remarks(reply):
        return False
    if read_reply("", answer, reply) is False:
        return True
    if not wording.CONTRAST.search(reply):
        return False
    # "Actually, it is 6432" has no word of rejection. It shows by putting a new number in place of an old one.
    told, claim = dialogue.substance(answer), correction_in(reply, answer)
    swaps = numbers(claim) - numbers(told) and numbers(told) and not dialogue.asks_back(answer)
    related = len(subjects(claim) - numbers(claim) - subjects(told)) <= 1 + len(subjects(claim) & subjects(told))
    return bool(swaps and related)


def without_objection(sentence: str) -> str:
    """Without the "No, that's wrong," that it opens with."""
    start = 0
    while opening := wording.OBJECTION.match(sentence, start):
        start = opening.end()
    return sentence[start:]


def correction_in(objection: str, answer: str) -> str:
    """What an objection says is right, or '' if it only says no."""
    said = []
    for sentence in dialogue.remarks(objection):
        sentence = without_objection(sentence)
        if sentence and not sentence.endswith(("?", "？", "か。")) and not wording.NO_CORRECTION.search(sentence):
            said.append(sentence)
    correction = dialogue.join(said)
    return correction if words(correction) - words(answer) or (said and "not" in words(answer)) else ""
