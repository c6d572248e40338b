"""Whether a text would read the same in anybody's conversation. It has to show that it would."""

import re
from enum import IntEnum

from loop_pipeline.knowledge.privacy.particulars import Particulars, ids_in
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences

_SERIAL = re.compile(r"(?<![\w.$€£¥,-])(?:[A-Z]{1,4}-?)?(?!(?:19|20)\d\d\b)\d{4,}(?<!00)\b")


class Reach(IntEnum):
    PERSONAL = 0
    """For its own user, or for nobody where the log names none."""
    UNSURE = 1
    """The same, until another user's conversation gives it too."""
    GENERAL = 2


def reach_of(text: str, question: str, particulars: Particulars, *, has_owner: bool) -> Reach:
    """Of something that the agent or a tool said, with the question that it answers if it needs one.

    With `has_owner` a doubtful text is not lost by being private, so it gets less benefit of the doubt.
    """
    if particulars.named_in(f"{question}\n{text}") or any(ids_in(question)):
        return Reach.PERSONAL
    told = all_sentences(text)
    if any(wording.YOUR_STATE.search(sentence) or wording.REPORT.search(sentence) for sentence in told):
        return Reach.PERSONAL
    # "Your refund takes five days" may be said to anyone, but not in reply to "Where is it?".
    to_anyone = wording.HOW_OR_WHY.search(question) or (question and question.isascii() and not _is_own(question))
    if not to_anyone and any(map(wording.YOUR_AFFAIRS.search, told)):
        return Reach.PERSONAL
    asked = all_sentences(question)
    reports_a_fault = any(map(wording.FAULT.search, asked))
    reach = min((_reach_of_sentence(each, reports_a_fault, has_owner) for each in asked), default=Reach.GENERAL)
    return reach if reports_a_fault or not _tells_as_it_asks(asked, has_owner) else min(reach, Reach.UNSURE)


def _tells_as_it_asks(asked: list[str], has_owner: bool) -> bool:
    """People leave out the "I" ("Just got laid off. What now?"), and give a number without saying that it is theirs."""
    questions = list(filter(dialogue.is_question, asked))
    others = [each for each in asked if each not in questions and not wording.WISH.search(each)]
    if (questions and not all(map(dialogue.is_problem, others))) or any(map(wording.PREAMBLE.search, questions)):
        return True
    return any(
        not wording.PUBLIC_NUMBER_LABEL.search(sentence[max(0, serial.start() - 30) : serial.start()])
        for sentence in asked
        if has_owner or wording.OF_ONE_THING.search(sentence)
        for serial in _SERIAL.finditer(sentence)
    )


def _reach_of_sentence(sentence: str, reports_a_fault: bool, has_owner: bool) -> Reach:
    doubtful = Reach.UNSURE if has_owner else Reach.GENERAL
    asks, own = dialogue.is_question(sentence), _is_own(sentence)
    if wording.ABOUT_A_PERSON.search(sentence) or (not asks and wording.SOMEONES.search(sentence)):
        return Reach.PERSONAL
    if reports_a_fault:
        return doubtful if own or not (asks or wording.FAULT.search(sentence)) else Reach.GENERAL
    if own:
        return Reach.UNSURE if wording.HOW_OR_WHY.search(sentence) or dialogue.is_problem(sentence) else Reach.PERSONAL
    if asks or dialogue.is_search(sentence):
        return Reach.GENERAL
    return doubtful if wording.WISH.search(sentence) or dialogue.is_problem(sentence) else Reach.PERSONAL


def disclosures(message: str) -> list[str]:
    """The sentences in which a user tells of themselves or of someone else."""
    return [sentence for sentence in dialogue.remarks(message) if is_disclosure(sentence)]


def is_disclosure(sentence: str) -> bool:
    if wording.ABOUT_A_PERSON.search(sentence):
        return True
    tells = not dialogue.is_question(sentence) and not wording.OF_THE_MOMENT.search(sentence)
    return tells and bool(wording.OF_ONESELF.search(sentence))


def _is_own(text: str) -> bool:
    return bool(wording.FIRST_PERSON.search(wording.IMPERSONAL_I.sub("", text)))
