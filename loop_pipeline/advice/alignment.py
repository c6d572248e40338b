"""Finds a new request's values for the arguments that past runs took from their requests."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from loop_pipeline.outcomes.kinds.model import Task
from loop_pipeline.outcomes.kinds.words import UNSPACED

_TOKEN = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+|\S")
_LONGEST_REQUEST, _LEAST_SHARED = 400, 0.75  # characters, and a share of the other tokens


def values_in(request: str, tasks: Iterable[Task]) -> dict[tuple[str, str], str]:
    """By tool and argument. It needs a past request that reads the same around its values. Earlier tasks win."""
    found: dict[tuple[str, str], str] = {}
    for task in tasks if len(request) <= _LONGEST_REQUEST else ():
        found = (_aligned(task, request) if len(task.request) <= _LONGEST_REQUEST else {}) | found
    return found


def _aligned(task: Task, request: str) -> dict[tuple[str, str], str]:
    old, new = (list(_TOKEN.finditer(text.rstrip(" .?!。？！"))) for text in (task.request, request))
    words, slots = [token[0].casefold() for token in old], _slots(task, old)
    in_values = {place for start, end, _ in slots.values() for place in range(start, end)}
    frame = [word if place not in in_values else "" for place, word in enumerate(words)]
    blocks = SequenceMatcher(None, frame, [token[0].casefold() for token in new], autojunk=False).get_matching_blocks()
    places = {a + step: b + step for a, b, size in blocks for step in range(size)}
    if len(places) < _LEAST_SHARED * (len(old) - len(in_values)):
        return {}
    places |= {-1: -1, len(old): len(new)}
    found = {}
    for key, (start, end, is_title) in slots.items():
        if start - 1 in places and end in places and (span := new[places[start - 1] + 1 : places[end]]):
            value = request[span[0].start() : span[-1].end()]
            is_like_in_size = len(span) <= 2 * (end - start) + 3  # a longer one is a description, and no value
            if is_like_in_size and not re.search(r"[.?!,;]\s|[。、？！]", value):
                found[key] = value.title() if is_title else value
    return found


def _slots(task: Task, tokens: list[re.Match[str]]) -> dict[tuple[str, str], tuple[int, int, bool]]:
    """Where each argument stands in the request, and whether the call gave it capitals. Each must have one place."""
    words, given = [token[0].casefold() for token in tokens], dict[tuple[str, str], set[str]]()
    for call in task.done:
        for name, origin in call.origins.items():
            is_said = origin.kind == "request" and isinstance(call.arguments[name], str)
            given.setdefault((call.tool, name), set()).add(call.arguments[name] if is_said else "")
    slots: dict[tuple[str, str], tuple[int, int, bool]] = {}
    for key, (value, *others) in given.items():
        wanted = _TOKEN.findall(value.casefold())
        starts = [n for n in range(len(words)) if wanted and words[n : n + len(wanted)] == wanted]
        if len(starts) == 1 and not others:
            start, end = starts[0], starts[0] + len(wanted)
            said = task.request[tokens[start].start() : tokens[end - 1].end()]
            slots |= {key: (start, end, value != said)} if value in (said, said.title()) else {}
    return slots
