"""How a user's own entries rank, among themselves and beside shared ones. Nothing here changes what is stored."""

from itertools import pairwise

import numpy as np

from loop_pipeline.knowledge.sharing.wordings import Wording
from loop_pipeline.knowledge.sources.users import QUESTION, QUOTED
from loop_pipeline.search.indexes.records import IndexedEntry
from loop_pipeline.search.ranking.pool import Pool
from loop_pipeline.search.ranking.similarity import similarity
from loop_pipeline.text import wording
from loop_pipeline.text.overlap import LIGHT_TERMS, terms_of

_NOT_A_STATEMENT, _OF_ONESELF, _CLEAR, _SQUEEZE = 0.2, 0.35, 0.2, 0.1
_LEADERS, _NEAR, _SAME_SUBJECT, _LEAD = 6, 0.6, 0.5, 0.001


def is_the_query(pool: Pool, place: int) -> bool:
    """The question that is being answered may be a memory by now, and is no answer to itself."""
    entry = pool.entry(place)
    is_a_question = entry.source_type == "user_fact" and QUESTION in entry.tags
    return is_a_question and terms_of(entry.text).order == terms_of(pool.query.masked).order


def memory_evidence(pool: Pool, places: list[int], evidence: np.ndarray, cut: float) -> np.ndarray:
    """What to add to each entry's evidence. `cut` is the evidence that a hit needs.

    A user's questions and pasted texts lose. Where users ask about themselves and only their own words can answer, a
    weak match is a hit too: a life is told in passing. Then, among the best few, an entry gains what it needs to pass
    those that it should come before.
    """
    query, entries = pool.query.masked, list(map(pool.entry, places))
    is_said = np.array([entry.source_type == "user_fact" for entry in entries])
    is_stated = np.array(list(map(_is_a_statement, entries)))
    ranked = evidence - _NOT_A_STATEMENT * (is_said & ~is_stated)
    asks_of_oneself = wording.FIRST_PERSON.search(query) or wording.RELATIVE.search(query)
    if asks_of_oneself and not wording.HOW_TO.search(query) and not (evidence[~is_said] >= cut + _CLEAR).any():
        raised = ranked + _OF_ONESELF - (1 - _SQUEEZE) * np.clip(ranked + _OF_ONESELF - cut, 0, _OF_ONESELF * 2)
        ranked = np.where(is_stated, np.maximum(ranked, raised), ranked)

    order: list[int] = []
    for index in np.argsort(-ranked, kind="stable")[:_LEADERS].tolist():
        near = (each for each in order if ranked[each] - ranked[index] < _NEAR * max(1, ranked[each]))
        near = (each for each in near if is_said[index] or ranked[index] >= cut)
        passed = next((each for each in near if _comes_before(pool, places[index], places[each])), None)
        order.insert(len(order) if passed is None else order.index(passed), index)
    for ahead, behind in reversed(list(pairwise(order))):
        if ranked[ahead] < ranked[behind]:
            ranked[ahead] = ranked[behind] + _LEAD
    return ranked - evidence


def _comes_before(pool: Pool, place: int, other_place: int) -> bool:
    entry, other, query = pool.entry(place), pool.entry(other_place), pool.query.masked
    if not entry.owner:  # what many users were told, or an operator wrote, before what one user was told
        asked = Wording.of(other.text).asked.content - LIGHT_TERMS
        is_an_answer = bool(other.owner and asked) and other.source_type == "conversation"
        only_asks = other.source_type == "user_fact" and QUESTION in other.tags
        return only_asks or (is_an_answer and asked <= terms_of(entry.text).content)
    if not _is_a_statement(entry) or other.source_type != "user_fact":
        return False
    said, before, asked = (terms_of(text).content - LIGHT_TERMS for text in (entry.text, other.text, query))
    if not _is_a_statement(other):
        return before & asked <= said
    alike = similarity(np.array([pool.vectors[place] @ pool.vectors[other_place]]), pool.chance)[0] > _SAME_SUBJECT
    is_of_another = _relatives(entry.text) != _relatives(other.text) or terms_of(query).values & before - said
    return entry.updated_at > other.updated_at and bool(said & before & asked or alike) and not is_of_another


def _is_a_statement(entry: IndexedEntry) -> bool:
    return entry.source_type == "user_fact" and QUESTION not in entry.tags and QUOTED not in entry.tags


def _relatives(text: str) -> set[str]:
    return {word.casefold() for word in wording.RELATIVE.findall(text)}
