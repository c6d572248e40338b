"""Turns a cleaned run into a worked example. For another user, private values give way to invented ones."""

import re
from collections.abc import Callable, Iterator
from itertools import count, cycle
from typing import Any

from loop_client.results.advice import Example, ExampleCall
from loop_pipeline.advice.procedures import CleanRun, points_to_one
from loop_pipeline.outcomes.kinds.model import TaskCall
from loop_pipeline.outcomes.kinds.origins import fold
from loop_pipeline.outcomes.kinds.words import ATOM, WORD, SharedWords, is_unspaced, join_gaps
from loop_pipeline.runs.values import fields
from loop_pipeline.text.overlap import GAP
from loop_pipeline.text.terms import terms

_LONGEST_REQUEST, _MOST_INVENTED_WORDS = 300, 4
_NAMES = "maren", "holt", "tobin", "vale", "linnea", "frost", "orin", "birch"
_UNSPACED_NAMES = "青木", "若葉", "北川", "白浜"
_DIGITS = "9472861538"
_DATE = re.compile(r"(\d{4}([-/])\d\d?\2)(\d\d?)")
_TIME = re.compile(r"\d\d?(:\d\d){1,2}")
_PIECE = re.compile(f"{_DATE.pattern}|{_TIME.pattern}|{WORD.pattern}")


def own_example(run: CleanRun) -> Example:
    calls = _calls(run, lambda call: call.arguments, lambda call: call.excerpt)
    return Example(request=_cut(run.sample.task.request), calls=calls, invented=False)


def shared_example(run: CleanRun, shared: SharedWords, wording: Callable[[str], list[str]]) -> Example:
    """`wording` gives the words of a request, with a gap for each that is not shared."""
    values = _StandIns(shared)
    for _ in range(2):  # a name that a later call has to replace is then replaced in the earlier ones too
        calls = _calls(run, values.arguments_of, lambda call: values.of("", call.excerpt))
    request = _cut(run.sample.task.request)
    kept = iter(wording(request))
    used = {word for call in run.calls for _, value in fields(call.arguments) for word in WORD.findall(fold(value))}

    def shown(word: re.Match[str]) -> str:
        in_common = next(kept)
        stem = re.sub(r"['’]s$", "", word[0])
        if fold(stem) in values.invented:
            return _in_case_of(stem, values.invented[fold(stem)]) + word[0][len(stem) :]
        return word[0] if (fold(stem) in used or not terms(stem)) and shared.has_word(stem) else in_common

    return Example(request=join_gaps(WORD.sub(shown, request)), calls=calls, invented=True)


def _calls(
    run: CleanRun, arguments: Callable[[TaskCall], dict[str, Any]], result: Callable[[TaskCall], Any]
) -> list[ExampleCall]:
    numbers, found = {index: number for number, index in enumerate(run.kept, 1)}, []
    for call in run.calls:
        given = {name: value for name, value in arguments(call).items() if value not in ("", None)}
        sources = {name: numbers[o.call] for name, o in call.origins.items() if name in given and o.call in numbers}
        found.append(ExampleCall(name=call.tool, arguments=given, result=result(call), sources=sources))
    return found


class _StandIns:
    """Invents one value for each private one. Only its shape and the order of asking decide what is invented."""

    def __init__(self, shared: SharedWords) -> None:
        self._shared = shared
        self._names, self._unspaced_names, self._numbers = cycle(_NAMES), cycle(_UNSPACED_NAMES), count()
        self._letters = cycle("krtwbndz")
        self.invented: dict[str, str] = {}
        """By the folded word, or part of a word, that it replaces."""

    def arguments_of(self, call: TaskCall) -> dict[str, Any]:
        if not call.command:
            return self.of("", call.arguments)
        [(name, line)] = call.arguments.items()
        if self._shared.has_value(line):
            return {name: line}
        return {name: join_gaps(" ".join(word if self._is_shared(word) else GAP for word in call.command))}

    def of(self, key: str, value: Any) -> Any:
        """An id is replaced even if many users met it, since an agent that copies it would change that record."""
        if isinstance(value, dict):
            named = {name: each for name, each in value.items() if self._shared.has_value(name)}
            return {name: self.of(name, each) for name, each in named.items()}
        if isinstance(value, list):
            return [self.of(key, each) for each in value]
        if value in (None, "") or isinstance(value, bool):
            return value
        text = str(value)
        is_id = points_to_one(key, value)
        if not is_id and self._shared.has_value(value) and self.invented.keys().isdisjoint(WORD.findall(fold(text))):
            return value
        if len(_PIECE.findall(text)) > _MOST_INVENTED_WORDS or len(text) > 80:
            return GAP
        text = _PIECE.sub(lambda piece: self._piece(piece[0]), text)
        return type(value)(text) if isinstance(value, int | float) and re.fullmatch(r"-?[\d.]+", text) else text

    def _is_shared(self, text: str) -> bool:
        return all(map(self._shared.has_word, WORD.findall(text)))

    def _piece(self, piece: str) -> str:
        if date := _DATE.fullmatch(piece):
            return piece if self._shared.has_affix(start=piece) else self._date(date)
        if _TIME.fullmatch(piece):
            return piece if self._shared.has_word(piece) else "10:30:00"[: 5 + 3 * (piece.count(":") - 1)]
        name, at, domain = piece.partition("@")
        if at:
            return f"{self._word(name)}@{domain if self._shared.has_affix(end=at + domain) else 'example.com'}"
        return self._word(piece)

    def _date(self, date: re.Match[str]) -> str:
        month = date[1] if self._shared.has_affix(start=date[1]) else f"2031{date[2]}04{date[2]}"
        return month + self.invented.setdefault(date[3].lstrip("0"), str(17 + next(self._numbers) % 10))

    def _word(self, word: str) -> str:
        in_a_code = any(map(str.isdigit, word))
        made = ATOM.sub(lambda atom: self._atom(atom[0], not atom.start() and word[-1].isdigit(), in_a_code), word)
        self.invented.setdefault(fold(word), made)
        return made

    def _atom(self, atom: str, is_prefix: bool, in_a_code: bool) -> str:
        if is_prefix and len(atom) <= 4 and not atom.isdigit() and self._shared.has_affix(start=atom):
            return atom
        if fold(atom) not in self.invented:
            if atom.isdigit():
                zeros = max(min(len(atom) - len(atom.lstrip("0")), len(atom) - 5), 0)  # so that no record has this id
                self.invented[atom] = "0" * zeros + "".join(self._digits(len(atom) - zeros))
            elif in_a_code and atom.isascii() and (len(atom) <= 3 or atom.isupper()):
                self.invented[fold(atom)] = "".join(next(self._letters) for _ in atom)
            else:
                self.invented[fold(atom)] = next(self._unspaced_names if is_unspaced(atom) else self._names)
        return _in_case_of(atom, self.invented[fold(atom)])

    def _digits(self, length: int) -> Iterator[str]:
        start = next(self._numbers)
        return (_DIGITS[place and (start + place) % 10 if length > 1 else start % 10] for place in range(length))


def _in_case_of(model: str, word: str) -> str:
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word.capitalize() if model[0].isupper() else word


def _cut(request: str) -> str:
    text = " ".join(request.split())
    return text if len(text) <= _LONGEST_REQUEST else WORD.sub(_only_last_as_gap, text[:_LONGEST_REQUEST])


def _only_last_as_gap(word: re.Match[str]) -> str:
    return GAP if word.end() == len(word.string) else word[0]
