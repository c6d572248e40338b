"""Sorts the sentences of a dialogue: what asks, what tells, and what is only manners."""

import re
from collections.abc import Sequence
from functools import lru_cache

from loop_pipeline.text import wording
from loop_pipeline.text.comparison import all_sentences, is_japanese, sentences, subjects

_LIST_ITEM = re.compile(r"\s*(?:[-*•・]|\d+[.)])\s")
_CITATION = re.compile(r"`[^`]*`|( ?(?<![A-Za-z_=)])\[\^?\d{1,2}(?:, ?\d{1,2})*\](?![(:])|【\d[^】]{0,40}】)")
_MOST_OPENINGS = 6


def without_opening(sentence: str) -> str:
    """The sentence without its "Sure!", "Unfortunately," or "I understand, but"."""
    rest = sentence = sentence.strip()
    for _ in range(_MOST_OPENINGS):
        if not (opening := wording.OPENING.match(rest)):
            break
        rest = rest[opening.end() :]
    return capitalised(rest) if rest != sentence else rest


def capitalised(text: str) -> str:
    """Unless it opens with a name from code."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def as_sentence(clause: str) -> str:
    text = capitalised(clause.strip(" ,、"))
    return text if text.endswith((".", "!", "。", "！")) else text + ("。" if is_japanese(text) else ".")


@lru_cache(maxsize=8192)
def remarks(message: str) -> Sequence[str]:
    """The sentences of a user's message that are more than small talk."""
    said = map(without_opening, all_sentences(message))
    return [each for each in said if each and (not wording.SMALL_TALK.search(each) or _thanks_and_asks(each))]


def is_question(sentence: str) -> bool:
    return bool(wording.ASKS.search(sentence) or wording.QUESTION.search(sentence))


def is_search(sentence: str) -> bool:
    """As in "staging db port"."""
    return len(subjects(sentence)) <= 8 and not wording.NO_SEARCH.search(sentence)


def is_problem(sentence: str) -> bool:
    return bool(wording.PROBLEM.search(sentence))


def stands_alone(question: str) -> bool:
    return bool(subjects(question)) and not wording.LEANS.search(question) and not wording.PASSING.search(question)


def asks_back(answer: str) -> bool:
    """Whether the agent wants details or a go-ahead, which is more than offering further help."""
    return any(wording.ASKS.search(each) and not wording.OFFERS_MORE.search(each) for each in all_sentences(answer))


@lru_cache(maxsize=1024)
def substance(answer: str) -> str:
    """What an answer tells, without its manners, citations and own questions. Lists and code keep their lines."""
    lines, in_code, in_list_of_requests = [], False, False
    for line in answer.splitlines():
        fence = line.lstrip().startswith("```")
        if in_code or fence:
            in_code ^= fence
            lines.append(line)
        elif line.strip() and not (in_list_of_requests and (_LIST_ITEM.match(line) or line[0].isspace())):
            said = [_without_citations(without_opening(sentence)) for sentence in sentences(line)]
            told = [sentence for sentence in said if sentence and _tells(sentence)]
            in_list_of_requests = line.rstrip().endswith((":", "：")) and bool(wording.ASKS.search(said[-1]))
            if told:
                lines.append(line.rstrip() if told == [each.strip() for each in sentences(line)] else join(told))
    return "\n".join(lines)


def join(parts: Sequence[str]) -> str:
    return "".join(part if part.endswith(("。", "！", "？")) else part + " " for part in parts).rstrip()


def _without_citations(sentence: str) -> str:
    """A `[1]` points into a list that is gone. Of "See [1]." nothing is left."""
    rest = _CITATION.sub(lambda match: "" if match[1] else match[0], sentence).strip()
    if rest == sentence or wording.YES_OR_NO.match(rest):
        return rest
    return rest if subjects(wording.POINTER.sub(" ", rest)) else ""


def _tells(sentence: str) -> bool:
    """Manners may lead up to something: "I'll restart it, but that drops all connections"."""
    if wording.ASKS.search(sentence):
        return False
    if not _is_manners(sentence) or wording.WARNS.search(sentence):
        return True
    clauses = wording.FURTHER_CLAUSE.split(sentence)[1:]
    return any(len(subjects(clause)) > 1 and not _is_manners(clause.strip()) for clause in clauses)


def _is_manners(text: str) -> bool:
    return bool(wording.MANNERS.search(text) or wording.SMALL_TALK.match(text))


def _thanks_and_asks(sentence: str) -> bool:
    """As in "hi how do I reset my password?"."""
    return bool(wording.ASKS.search(sentence)) and len(subjects(wording.SMALL_TALK.sub("", sentence))) > 1
