"""Joins what the models marked into whole names and addresses."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from loop_pipeline.text.names.addresses import whole_addresses
from loop_pipeline.text.sensitive import PLACEHOLDER, TextSpan, fold

_WORD = re.compile(r"[^\W_⺀-￿]+(?:-[^\W\d_⺀-￿]+)*")  # of a script that has spaces
_WITHIN_A_NAME = re.compile(r"[ ・]|\.? (?:[A-Z]\.? )?")
_TRIMMED = re.compile(r"[^\W_](?:.*[^\W_])?", re.DOTALL)


class Recognizer:
    """What any of the taggers marks counts, except the words that are `allowed`. Threads may share one."""

    def __init__(self, taggers: Sequence[Callable[[str], list[TextSpan]]], allowed: Iterable[str] = ()) -> None:
        self._taggers, self._allowed = taggers, {fold(each).casefold() for each in allowed}
        self.find = lru_cache(maxsize=4096)(self._find)  # each stage masks the same messages

    def _find(self, text: str) -> list[TextSpan]:
        """In order, none overlapping."""
        text = fold(text)
        if not any(map(str.isalpha, PLACEHOLDER.sub("", text))):
            return []
        kinds = [""] * len(text)
        for start, end, kind in (span for tagger in reversed(self._taggers) for span in tagger(text)):
            kinds[start:end] = [kind] * (end - start)
        for word in _WORD.finditer(text):
            kinds[word.start() : word.end()] = [max(kinds[word.start() : word.end()])] * len(word[0])
        _spare_placeholders(text, kinds)
        marked, kinds = list(_spans(text, kinds)), [""] * len(text)
        names = [span for span in _joined(text, marked) if text[span.start : span.end].casefold() not in self._allowed]
        for start, end, kind in [*names, *whole_addresses(text, (span for span in marked if span.kind == "ADDRESS"))]:
            kinds[start:end] = [kind] * (end - start)
        _spare_placeholders(text, kinds)
        return list(_spans(text, kinds))


def _spare_placeholders(text: str, kinds: list[str]) -> None:
    for match in PLACEHOLDER.finditer(text):
        kinds[match.start() : match.end()] = [""] * len(match[0])


def _spans(text: str, kinds: list[str]) -> Iterator[TextSpan]:
    end = 0
    for kind, run in groupby(kinds):
        start, end = end, end + len(list(run))
        if kind and (match := _TRIMMED.search(text, start, end)):
            yield TextSpan(*match.span(), kind)


def _joined(text: str, spans: list[TextSpan]) -> list[TextSpan]:
    """The names, each with its initials and other parts."""
    names: list[TextSpan] = []
    for span in (span for span in spans if span.kind == "NAME"):
        if names and _WITHIN_A_NAME.fullmatch(text, names[-1].end, span.start):
            span = span._replace(start=names.pop().start)
        names.append(span)
    return [name for name in names if any(map(str.isalpha, text[name.start : name.end]))]
