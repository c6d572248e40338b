"""The words and values that a task's user met, and which of them enough users met for all to see."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from loop_pipeline.knowledge.visibility import count_users
from loop_pipeline.outcomes.kinds.model import Task
from loop_pipeline.outcomes.kinds.origins import fold
from loop_pipeline.runs.values import fields
from loop_pipeline.text.overlap import GAP

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\U00020000-\U0003134f"
# A letter is whatever is no digit, space or common punctuation, so that no script or symbol passes unchecked.
_LETTER = rf"[^\s\d!-/:-@\[-`{{-~、。，！？：「」（）“”’{GAP}{UNSPACED}]"
ATOM = re.compile(rf"\d+|{_LETTER}+|[{UNSPACED}]+")
"""A number, or a run of letters."""
WORD = re.compile(rf"[{UNSPACED}]+|(?:\d|{_LETTER})+(?:[-_./:@'’+]+(?:\d|{_LETTER})+)*")
"""A word, a date, a code or an address. In scripts without spaces, all up to the next punctuation."""
is_unspaced = re.compile(f"[{UNSPACED}]").match
_GAPS = re.compile(rf"{GAP}(?:[^\w{GAP}]*{GAP})+")
_GRAM, _QUOTED = 3, 400


@dataclass(frozen=True)
class Vocabulary:
    """Words and values are folded."""

    actions: set[str]
    words: set[str]
    values: set[str]
    """The names and whole values of calls that worked, of what results gave them, and of the tools' definitions."""
    phrases: set[str]
    """Each three neighbouring words of the request."""

    @classmethod
    def of(cls, task: Task) -> "Vocabulary":
        worked = [[call.arguments for call in task.done], [call.excerpt for call in task.calls], task.schema_values]
        values = {fold(each) for each in _keys_and_values(worked)}
        failed = [each for call in task.calls if call.error for each in _keys_and_values([call.arguments, call.error])]
        words = {word for text in (task.request, *values, *failed) for word in WORD.findall(fold(text))}
        words |= {gram for word in words if is_unspaced(word) for gram in _grams(word)}
        actions = {name for call in task.calls for name in (call.action, call.tool)}
        return cls(actions, words, values, set(_phrases(WORD.findall(fold(task.request[:_QUOTED])))))


class SharedWords:
    """What at least `least` different users met in some tasks, each given with its witness."""

    def __init__(self, met: Iterable[tuple[str, Vocabulary]], least: int) -> None:
        self._least, self._count_users = least, lru_cache(maxsize=2_000)(count_users)
        self._witnesses: dict[str, dict[str, set[str]]] = {
            name: defaultdict(set) for name in Vocabulary.__annotations__
        }
        for witness, vocabulary in met:
            for name, witnesses in self._witnesses.items():
                for each in getattr(vocabulary, name):
                    witnesses[each].add(witness)

    def with_least(self, least: int) -> "SharedWords":
        other = copy(self)
        other._least = least
        return other

    def has_action(self, action: str) -> bool:
        return self.is_met_by(self._witnesses["actions"].get(action, ()))

    def has_word(self, word: str) -> bool:
        return self.is_met_by(self._witnesses["words"].get(fold(word), ()))

    def has_value(self, value: Any) -> bool:
        """A value of one word needs only to have been met. A longer one must have worked."""
        if WORD.fullmatch(text := fold(value)) and self.has_word(text):
            return True
        return self.is_met_by(self._witnesses["values"].get(text, ()))

    def has_affix(self, start: str = "", end: str = "") -> bool:
        """Whether enough users met some word that starts and ends so."""
        start, end, words = start.casefold(), end.casefold(), self._witnesses["words"].items()
        return self.is_met_by(
            {each for word, met in words if word.startswith(start) and word.endswith(end) for each in met}
        )

    def shared_part(self, word: str) -> str:
        """The word or a gap. Of text without spaces, the stretches that are shared."""
        if self.has_word(word):
            return word
        starts = [start for start, gram in enumerate(_grams(word)) if self.has_word(gram)] if is_unspaced(word) else []
        kept = {start + offset for start in starts for offset in range(_GRAM)}
        return join_gaps("".join(character if place in kept else GAP for place, character in enumerate(word)))

    def shared_words(self, text: str, phrases: "SharedWords") -> list[str]:
        """Each word's shared part. A word also stays inside a phrase that the users of `phrases` share."""
        words = WORD.findall(text)
        met = phrases._witnesses["phrases"]
        starts = [n for n, each in enumerate(_phrases(list(map(fold, words)))) if self.is_met_by(met.get(each, ()))]
        kept = {start + offset for start in starts for offset in range(_GRAM)}
        return [word if place in kept else self.shared_part(word) for place, word in enumerate(words)]

    def shared_text(self, text: str) -> str:
        return join_gaps(WORD.sub(lambda word: self.shared_part(word[0]), " ".join(text.split())))

    def is_met_by(self, witnesses: Iterable[str]) -> bool:
        witnesses = frozenset(witnesses)
        return len(witnesses) >= self._least and self._count_users(witnesses) >= self._least


def join_gaps(text: str) -> str:
    return _GAPS.sub(GAP, text)


def _phrases(words: list[str]) -> list[str]:
    return [" ".join(words[start : start + _GRAM]) for start in range(len(words) - _GRAM + 1)]


def _grams(word: str) -> list[str]:
    return [word[start : start + _GRAM] for start in range(len(word) - _GRAM + 1)]


def _keys_and_values(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _keys_and_values(member)
    else:
        yield from (each for _, each in fields(value))
