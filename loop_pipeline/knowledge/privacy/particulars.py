"""What belongs to one person in a conversation, told by where each value came from."""

import re
from collections.abc import Iterator
from typing import Any

from loop_pipeline.runs.events import Event
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.values import fields, parse
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import all_sentences

_ID_KEY = re.compile(r"(?:^|_)(?i:ids?|number|no|ref)$|[a-z]I[dD]s?$|番号$")
_PERSON_KEY = re.compile(
    r"(?i)(?:^|_)(?:user|customer|account)(?:_?(?:id|number|name))?$|(?:ユーザー?|顧客)(?:ID|番号|名)"
)
_PERSON = re.compile(r"\[(?:NAME|ADDRESS|BIRTH_DATE|ID_NUMBER)\]")
_CONTACT = re.compile(r"\[(?:EMAIL|PHONE|CARD)\]")
_VALUE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{2,}(?:[.,]\d+)*")
_LABELLED = wording.any_of(rf"(?:{wording.NUMBER_LABEL.pattern})(?=[a-z_-]{{0,40}}\d)(?P<id>[a-z0-9_-]{{4,}})")
_LOOKS_LIKE_AN_ID = re.compile(r"[A-Za-z]{0,4}-?\d{5,}|[a-z_]+_\d{3,}|(?=.{6,10}$)(?:[A-Z]*\d+[A-Z]+)+\d*")
_NO_ID = re.compile(r"(?i)\d+(?:[KMGT]B|ms|000)|(?:19|20)\d\d(?:-\d\d){0,2}|[a-z]+[-_]?\d{1,2}")


class Particulars:
    """The ids and names that the user of one masked conversation gave, and the values in their records."""

    def __init__(self, trace: Run) -> None:
        self._ids = {event.user_id for event in trace.events if any(map(str.isdigit, event.user_id))}
        self._names: set[str] = set()
        self._values: set[str] = set()
        self._kinds: set[str] = set()  # of record: `invoice_id` gives "invoice"
        self._listed: set[str] = set()  # in a catalogue, so they stay public when the user picks one
        typed: set[str] = set()
        for event in trace.events:
            if event.event_type == "user_input":
                typed.update(_VALUE.findall(event.content))
                self._ids.update(ids_in(event.content))
                for introduction in wording.INTRODUCTION.finditer(event.content):
                    self._names.update(filter(None, introduction.groups()))
            elif event.event_type in ("tool_call", "tool_result") and self.is_record(event):
                self._read_record(parse(event.content))
            elif event.event_type == "tool_result":
                self._listed.update(_listed_in(parse(event.content)))
        self._values = {value for value in self._values | typed if _is_specific(value)}

    def _read_record(self, record: Any) -> None:
        """Ids deeper down are of other things, such as the products in an order."""
        for key, value in fields(record):
            self._values.update(_VALUE.findall(str(value)))
            if _ID_KEY.search(key):
                self._kinds.add(_ID_KEY.sub("", key).lower())
        for key, value in record.items() if isinstance(record, dict) else ():
            for each in value if isinstance(value, list) else [value]:
                if str(each) in self._listed:
                    continue
                if isinstance(each, str | int) and (_ID_KEY.search(key) or _LOOKS_LIKE_AN_ID.fullmatch(str(each))):
                    self._ids.update(
                        word for word in _VALUE.findall(str(each)) if not word.istitle() or not word.isalpha()
                    )

    def is_record(self, event: Event) -> bool:
        """Whether a message, a call or a result names a person, or something by an id of theirs."""
        if event.event_type not in ("user_input", "tool_call", "tool_result"):
            return False
        if _PERSON.search(event.content) or not self._ids.isdisjoint(_VALUE.findall(event.content)):
            return True
        return any(
            _PERSON_KEY.search(key)
            or (key == "id" and _PERSON_KEY.search(event.tool_name))
            or (key and _CONTACT.fullmatch(str(value)) and event.event_type == "tool_call")
            for key, value in fields(parse(event.content))
        )

    def named_in(self, text: str, *, any_id: bool = True) -> bool:
        """Whether the text names this person, or something of theirs. With `any_id`, an unknown id is taken for one."""
        if any_id and any(ids_in(text, labelled=True)):
            return True
        if _PERSON.search(text) or not self._ids.isdisjoint(_VALUE.findall(text)):
            return True
        return bool(self._names) and not self._names.isdisjoint(_possible_names(text))

    def bear_on(self, sentence: str) -> bool:
        """Whether the sentence has a code or an amount from this case, or speaks of "the" record in it."""
        definite = re.findall(r"(?i)\bthe (\w+)(?= (?:is|has|can|does|will|includes|details)\b)", sentence)
        return not self._values.isdisjoint(_VALUE.findall(sentence)) or not self._kinds.isdisjoint(definite)


def ids_in(text: str, *, labelled: bool = False) -> Iterator[str]:
    """What a label such as "ID" or "#" marks as an id or, unless only those are wanted, what has the shape of one."""
    for sentence in all_sentences(text) if any(map(str.isdigit, text)) else ():
        places = [match.span("id") for match in _LABELLED.finditer(sentence)]
        places = [(start, end) for start, end in places if not _is_public(sentence, start, labelled=True)]
        if not labelled and not wording.FAULT.search(sentence):  # error codes have any shape
            shaped = (match.span() for match in _VALUE.finditer(sentence) if _LOOKS_LIKE_AN_ID.fullmatch(match[0][:64]))
            places += [(start, end) for start, end in shaped if not _is_public(sentence, start, labelled=False)]
        yield from (sentence[start:end] for start, end in places if not _NO_ID.fullmatch(sentence[start:end]))


def _listed_in(result: Any) -> Iterator[str]:
    """The ids of the items that a result lists."""
    for member in result.values() if isinstance(result, dict) else [result]:
        if isinstance(member, dict | list):
            yield from (str(value) for key, value in fields(member) if _ID_KEY.search(key))


def _is_public(sentence: str, start: int, *, labelled: bool) -> bool:
    before = sentence[max(0, start - 30) : start]
    if wording.PUBLIC_NUMBER_LABEL.search(before):
        return True
    return not labelled and sentence[start].isdigit() and bool(wording.BEFORE_AN_AMOUNT.search(before))


def _is_specific(value: str) -> bool:
    """A rule has small and round numbers too."""
    return any(map(str.isdigit, value)) and not re.fullmatch(r"\d{1,2}0+|\d+-[a-z]+", value)


def _possible_names(text: str) -> Iterator[str]:
    yield from re.findall(r"[A-Z][a-z]+", text)
    for run in re.findall(r"[一-鿿]{2,}", text):
        yield from (run[start : start + length] for start in range(len(run)) for length in (2, 3, 4))
