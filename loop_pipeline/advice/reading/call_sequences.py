"""Reads a conversation as its calls in order, where each value came from, and what the user agreed to."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from loop_pipeline.advice.procedures.model import AGENT, USER, Advised, CallSequence, Message, Review, Step
from loop_pipeline.advice.procedures.requests import plain_request, quotable
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.commands import Command, command_line, commands_in
from loop_pipeline.runs.injected import split_injected
from loop_pipeline.runs.outcomes import OutcomeSignal, is_advice
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.values import fields, is_code, parse
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import sentences
from loop_pipeline.text.masking import Masker

_TOKEN = re.compile(r"[a-z0-9]+|[^\W_a-z0-9]{1,64}")
_WORD = re.compile(r"[\w./#@-]+", re.ASCII)
_HARMLESS = re.compile(r"--?[A-Za-z][A-Za-z-]*|[a-z._*-]+|[A-Z][a-z]+file|>>?")
_RECENT = 4_000  # characters in which a value with no spaces around it is looked for


def calls_in(trace: Run) -> list[ToolCall]:
    """In the order that they were made. A call whose result was not logged gets an empty one."""
    results = {id(call.call): call for call in trace.calls}
    return [
        results.get(id(event)) or ToolCall(event, replace(event, event_type="tool_result", content="", metadata={}))
        for event in trace.events
        if event.event_type == "tool_call" and event.tool_name
    ]


def read_sequence(trace: Run, masker: Masker, reviews: dict[str, Review]) -> CallSequence:
    """From the unmasked trace, where values can still be followed. `reviews` go by the event id of the call."""
    calls = {id(call.call): call for call in calls_in(trace)}
    values = {_fold(value) for call in calls.values() for _, value in fields(call.arguments)}
    known, sequence, last_said = _Known(), CallSequence(reward=trace.reward), ""
    for number, turn in enumerate(trace.turns):
        said = "\n".join(split_injected(event.content)[0] for event in turn.of("user_input"))
        text, asked = plain_request(masker.mask(said[:_RECENT])), bool(wording.AWAITS_REPLY.search(last_said[-600:]))
        agrees = asked and bool(wording.AGREES.search(said[:200]))
        message = Message(text=text, quotable=quotable(said, masker, values), answers=asked, agrees=agrees)
        message.goes_on = dialogue.asks_back(last_said[-600:])
        sequence.messages.append(message)
        sequence.signs.append(OutcomeSignal.of(turn) if sequence.reward is None else OutcomeSignal(False, None, False))
        known.hear(said)
        proposal = set(_TOKEN.findall(_fold(last_said))) if agrees else None
        for event in turn.events:
            if call := calls.get(id(event)):
                facts = {"turn": number, "event_id": event.event_id, "review": reviews.get(event.event_id)}
                sequence.steps += [step.model_copy(update=facts) for step in _steps(call, known, proposal)]
                known.see(call, len(sequence.steps) - 1)
            elif event.event_type == "llm_response" and event.content.strip():
                last_said = event.content
            elif is_advice(event):
                task, given = plain_request(masker.mask(event.content[:_RECENT])), event.metadata.get("retrieved_ids")
                sequence.advised += [Advised(knowledge_id=str(each), task=task, turn=number) for each in given or []]
    described = descriptions_in(trace)
    for tool in sorted({step.tool for step in sequence.steps} & described.keys()):
        sequence.descriptions[tool] = masker.mask(sentences(" ".join(described[tool].split()))[0][:300])
    sequence.about_records = known.records
    return sequence


def descriptions_in(trace: Run) -> dict[str, str]:
    tools = (tool for tool in trace.tools if isinstance(tool, dict)) if isinstance(trace.tools, list) else ()
    functions = (function for tool in tools if isinstance(function := tool.get("function", tool), dict))
    return {str(each.get("name")): text for each in functions if (text := str(each.get("description") or "").strip())}


class _Known:
    """Where each value first came up."""

    def __init__(self) -> None:
        self.records = False
        self._heard: set[str] = set()
        self._recent = ""
        self._results: dict[str, tuple[int, str]] = {}
        self._asked_about: dict[str, int] = {}

    def hear(self, said: str) -> None:
        self._heard.update(_TOKEN.findall(_fold(said)))
        self._recent = (self._recent + _fold(said))[-_RECENT:]

    def see(self, call: ToolCall, index: int) -> None:
        given = {_fold(value) for key, value in fields(call.arguments) if is_code(value, key)}
        self.records = self.records or bool(given)
        self._asked_about |= dict.fromkeys(given, index)
        if call.failed:
            return
        result = parse(call.result.content)
        is_record = isinstance(result, dict) and not all(isinstance(member, dict) for member in result.values())
        for name, member in result.items() if is_record else [("", result)]:
            source = f"{call.tool} → {name}" if name and not re.search(r"[\d@ ]", name) else call.tool
            for value in _values_in(member):
                if value not in self._results and not self.said(value):
                    self._results[value] = index, source

    def said(self, value: str) -> bool:
        tokens = _TOKEN.findall(value[:200])
        return bool(tokens) and (self._heard.issuperset(tokens) or (not value.isascii() and value in self._recent))

    def source(self, value: Any) -> tuple[str, set[int]]:
        """Of a list or an object, the source of its codes if it has any. A small number may be anywhere by chance."""
        scalars = [(key, each) for key, each in fields(value) if not isinstance(each, bool)]
        texts = [_fold(each) for key, each in scalars if is_code(each, key)] or [_fold(each) for _, each in scalars]
        found = [self._results[text] for text in texts if text in self._results and len(text) > 2]
        about = {self._asked_about[text] for text in texts if text in self._asked_about}
        if found:
            return max(found)[1], {index for index, _ in found} | about
        return USER if any(map(self.said, texts)) else AGENT, about


def _steps(call: ToolCall, known: _Known, proposal: set[str] | None) -> Iterator[Step]:
    arguments, failed = call.arguments, call.failed
    if commands := commands_in(command_line(call.tool, arguments)):
        for command in [each for each in commands if not each.only_looks] or commands[-1:]:
            head, confirmed = " ".join(command.head), None if proposal is None else list[str]()
            yield Step(tool=call.tool, command=head, line=_line(command, known), failed=failed, confirmed=confirmed)
        return
    step = Step(tool=call.tool, failed=failed, confirmed=None if proposal is None else [])
    for name, value in arguments.items():
        step.sources[name], uses = known.source(value)
        step.uses = sorted({*step.uses, *uses})
        tokens = {token for _, each in fields(value) for token in _TOKEN.findall(_fold(each))}
        if proposal and step.confirmed is not None and 2 * len(tokens & proposal) > len(tokens):
            step.confirmed.append(name)
    yield step


def _line(command: Command, known: _Known) -> str:
    head, words = command.head, []
    for word in command.words[:30]:
        name, equals, _ = word.partition("=")
        if word in head or word.rpartition("/")[2] == head[0]:
            words.append(word.rpartition("/")[2])
        elif equals and re.fullmatch(r"[\w-]+", name):
            words.append(f"{name}=<value>")
        elif word.startswith("-") and not word.startswith("--") and len(word) > 4:
            words.append(f"{word[:2]}<value>")  # as in -pSECRET
        elif "/" in word or re.search(r"\.[A-Za-z]\w*$", word):
            words.append("<path>")
        elif not word.startswith("-") and known.said(_fold(word)):
            words.append("<from the user>")
        else:
            is_flag_value = words and words[-1].startswith("--") and not word.startswith("-")
            words.append(word if _HARMLESS.fullmatch(word) and not is_flag_value else "<value>")
    return " ".join(words)


def _values_in(result: Any) -> Iterator[str]:
    """With the words of a text that could be a code or a path, and the keys, since ids often stand there."""
    if isinstance(result, dict):
        yield from (_fold(key) for key in result if is_code(key))
    for _, value in fields(result):
        yield (text := _fold(value))
        if " " in text or "\n" in text or not text.isascii():
            yield from (word.rstrip(".") for word in _WORD.findall(text) if not word.rstrip(".").isalpha())


def _fold(value: Any) -> str:
    return str(value).casefold().strip().lstrip("#")
