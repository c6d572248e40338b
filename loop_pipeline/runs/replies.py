"""Reads acceptance or rejection from a user's reply, in English and Japanese. In doubt it says neither."""

import re
import unicodedata
from dataclasses import dataclass

from rapidfuzz import fuzz

from loop_pipeline.text import wording
from loop_pipeline.text.comparison import reverses, subjects, tokens
from loop_pipeline.text.terms import terms

_READ = 1_000  # characters: a reaction stands at the start of a reply, and a question at the end of an answer
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。!?])(?![a-z0-9=。!?])|\n")
_QUESTION_WORD = re.compile(r"\b(?:who|when|where|why|how)\b")


def read_reply(question: str, answer: str, reply: str) -> bool | None:
    """True if `reply` accepts `answer`, False if it rejects it, and None if it does not say."""
    reply = wording.NEW_TOPIC.split(_plain(reply[:_READ]))[0]
    said = _Answer.of(_plain(answer[-_READ:]))
    sentences = [wording.ASIDE.sub("", sentence).strip() for sentence in _sentences(reply)]
    opinions = _opinions(sentences, until=_other_subject(sentences, f"{question[:_READ]} {answer[-_READ:]}"))
    if opinions and not opinions[-1]:
        return None if said.questions and not (said.statements or said.asks_if_helped) else False
    if said.asks_if_helped and (wording.YES.match(reply) or wording.NO.match(reply)):
        return bool(wording.YES.match(reply))
    if not opinions and (_contradicts(reply, said) or _repeats(_plain(question[:_READ]), reply)):
        return False
    if not all(opinions):  # "It didn't work at first, but now it works."
        return True
    if wording.NOT_THANKS.search(reply) or wording.BUT.search(" ".join(sentences[:2])):
        return None
    # Thanks after a request are for what is yet to come.
    thanks = wording.THANKS.search(reply)
    return True if opinions or (thanks and not wording.REQUEST.search(reply[: thanks.start()])) else None


@dataclass(frozen=True)
class _Answer:
    statements: str
    questions: str
    """Those that want a reply, which "anything else?" does not."""
    asks_for_more: bool
    asks_if_helped: bool

    @classmethod
    def of(cls, text: str) -> "_Answer":
        sentences = _sentences(text)
        asked = [sentence for sentence in sentences if wording.WANTS_A_REPLY.search(sentence)]
        questions = [sentence for sentence in asked if not wording.ASKS_FOR_MORE.search(sentence)]
        statements = [sentence for sentence in sentences if sentence not in asked]
        helped = bool(asked and wording.ASKS_IF_HELPED.search(asked[-1]))
        return cls(" ".join(statements), " ".join(questions), asked != questions, helped)


def _other_subject(sentences: list[str], exchange: str) -> tuple[int, int]:
    """Where the reply brings up a thing of its own: in "I have a cron job, it failed", "it" is the job."""
    for number, sentence in enumerate(sentences):
        if (thing := wording.BRINGS_UP.search(sentence)) and not subjects(wording.captured(thing)) & subjects(exchange):
            return number, thing.end()
    return len(sentences), 0


def _opinions(sentences: list[str], until: tuple[int, int]) -> list[bool]:
    """Each stated opinion of the answer in order: True for praise. Where the two overlap, the complaint comes last."""
    found = [
        (number, match.end(), complains)
        for number, sentence in enumerate(sentences)
        for complains, pattern in ((False, wording.WORKED), (True, wording.REJECTS))
        for match in pattern.finditer(sentence)
        if complains or not sentence.endswith("?")
        if (number, match.start()) < until or wording.OF_THE_ANSWER.search(sentence)
    ]
    return [not complains for *_, complains in sorted(found)]


def _contradicts(reply: str, said: _Answer) -> bool:
    """Whether the reply disputes the answer. A "no" may also just decline an offer, or answer a question."""
    no = wording.NO.match(reply)
    claim = next(iter(_sentences(reply[no.end() :] if no else reply)), "")
    if wording.DECLINES.search(claim):
        return False
    if no and not (said.questions or said.asks_for_more):
        return bool(said.statements or claim)
    if not wording.STATES.search(claim) or wording.OWN_AFFAIRS.search(claim):
        return False
    if no and not said.questions:
        return True
    # It corrects a statement if it is more about what was stated than about what was asked.
    denied = wording.INSTEAD_OF.search(claim)
    if not (no or denied or _corrects_a_figure(claim, said)):
        return False
    about = set(terms(wording.captured(denied) if denied and not no else claim))
    return len(about & set(terms(said.statements))) > len(about & set(terms(said.questions)))


def _corrects_a_figure(claim: str, said: _Answer) -> bool:
    """As in "Actually, the link is valid for 1 hour", after an answer that gave another number."""
    stated, claimed = (set(re.findall(r"\d+", text)) for text in (said.statements, claim))
    return bool(wording.IN_FACT.match(claim) and "?" not in claim and stated and claimed - stated)


def _repeats(question: str, reply: str) -> bool:
    """Whether the reply asks the same. One changed word, like "staging" for "production", is a new question."""
    if wording.THANKS.search(question) or wording.YES.match(question) or wording.NO.match(question):
        return False
    before, again = ({*terms(wording.AGAIN.sub("", text)), *_QUESTION_WORD.findall(text)} for text in (question, reply))
    if len(before) < 2 or before != again or fuzz.partial_ratio(question, reply) < 75:
        return False
    return not reverses(tokens(question), tokens(reply))


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().strip()
    for short, full in wording.SHORT_FORMS.items():
        text = re.sub(short, full, text)
    return re.sub(r"[^\S\n]+", " ", text)


def _sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]
