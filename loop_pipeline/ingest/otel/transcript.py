"""A conversation pieced together from witnesses that repeat each other: model calls, tool spans and agent spans."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from loop_pipeline.ingest.messages.steps import Step
from loop_pipeline.ingest.values import as_json, decoded
from loop_pipeline.runs.calls import call_of

_NO_RESULT = ("", "{}", "null")


@dataclass(eq=False)
class Entry:
    step: Step
    time: datetime
    result: "Entry | None" = None
    """Of a tool call."""
    witnessed: bool = False
    """A span of this trace saw it happen. Otherwise it is known only from a history."""
    executed: bool = False
    """A tool span has claimed this call."""
    usage: dict[str, Any] = field(default_factory=dict)
    """Metadata that is no part of the event's id."""


def squeezed(text: str) -> str:
    return "".join(text.split())


def _arguments(call: Step) -> str:
    return as_json(decoded(call.content), sort=True)


class Transcript:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._alike: dict[tuple[str, str], list[Entry]] = defaultdict(list)

    def of(self, event_type: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.step.event_type == event_type]

    def add(self, step: Step, time: datetime, *, witnessed: bool = True) -> Entry:
        entry = Entry(replace(step, metadata=dict(step.metadata)), time, witnessed=witnessed)
        self.entries.append(entry)
        self._alike[self._key(step)].append(entry)
        return entry

    def recall(self, history: list[Step], time: datetime) -> None:
        """Take from a history what is not here yet. The second "yes" of a history is the second "yes" here."""
        matched: set[Entry] = set()
        unanswered: list[Entry] = []
        placed = len(self.entries)
        for step in history:
            if step.event_type == "tool_result" and (call := self._call_for(step, unanswered)):
                unanswered = [other for other in unanswered if other is not call]
                self.answer(call, step, time, witnessed=False)
                continue
            if step.event_type == "system" and any(entry.step.event_type != "system" for entry in self.entries):
                continue
            entry = self._match(step, matched)
            if entry is None:
                entry = self.add(step, time, witnessed=False)
            elif placed < len(self.entries):  # what was new so far comes before something old
                late, at = self.entries[placed:], self.entries.index(entry)
                self.entries[at:] = late + self.entries[at:placed]
                placed = len(self.entries)
                for earlier in late:
                    earlier.time = entry.time
            matched.add(entry)
            if step.event_type == "tool_call":
                unanswered.append(entry)

    def say(self, output: list[Step], time: datetime) -> None:
        """Add what a model put out, unless a second instrumentation of the same call has done so."""
        before = len(self.entries)
        calls: list[Entry] = []
        for step in output:
            earlier = self._alike[self._key(step)]
            if step.event_type == "tool_result" and (call := self._call_for(step, calls)):
                self.answer(call, step, time)
            elif step.event_type == "tool_call":
                twin = earlier and step.call_id and earlier[-1].step.call_id == step.call_id and not earlier[-1].result
                calls.append(earlier[-1] if twin else self.add(step, time))
            elif step.event_type == "llm_response" and not (earlier and earlier[-1] in self.entries[before - 1 :]):
                self.add(step, time)

    def execute(self, call: Step, time: datetime) -> Entry:
        """The entry of the call that a tool span carries out."""
        waiting = [entry for entry in self.of("tool_call") if not entry.executed and not entry.result]
        by_id = [entry for entry in waiting if call.call_id and entry.step.call_id == call.call_id]
        named = [entry for entry in waiting if entry.step.tool_name == call.tool_name]
        named = named or [entry for entry in waiting if entry.step.tool_name in call.tool_name]  # as in "tool.NAME"
        exact = [entry for entry in named if _arguments(entry.step) == _arguments(call)]
        entry = next(iter(by_id or exact or named), None) or self.add(call, time)
        entry.executed = True
        return entry

    def answer(self, call: Entry, result: Step, time: datetime, *, witnessed: bool = True) -> None:
        """The first report of a result stands, unless it is empty."""
        if call.result is None:
            metadata = result.metadata | ({"tool_call_id": call.step.call_id} if call.step.call_id else {})
            step = replace(result, tool_name=call.step.tool_name, metadata=metadata)
            call.result = self.add(step, time, witnessed=witnessed)
        elif call.result.step.content in _NO_RESULT:
            call.result.step.content = result.content

    @staticmethod
    def _key(step: Step) -> tuple[str, str]:
        return step.event_type, step.tool_name if step.event_type == "tool_call" else squeezed(step.content)

    def _match(self, step: Step, matched: set[Entry]) -> Entry | None:
        alike = [entry for entry in self._alike[self._key(step)] if entry not in matched]
        if step.event_type == "tool_call":
            by_id = [entry for entry in alike if step.call_id and entry.step.call_id == step.call_id]
            alike = by_id or [entry for entry in alike if _arguments(entry.step) == _arguments(step)]
        elif step.event_type == "llm_response" and not alike:  # some agents append to what the model said
            said = (entry for entry in self.of("llm_response") if entry.witnessed and entry not in matched)
            alike = [entry for entry in said if step.content.startswith(entry.step.content)]
        return next(iter(alike), None)

    def _call_for(self, result: Step, in_history: list[Entry]) -> Entry | None:
        """A history that holds only the newest messages leaves out the call."""
        possible = [e.step for e in in_history if not result.call_id or e.step.call_id in ("", result.call_id)]
        if found := call_of(result, possible):
            return next(entry for entry in in_history if entry.step is found)
        calls = self.of("tool_call")[::-1]
        if result.call_id:
            calls = [entry for entry in calls if entry.step.call_id == result.call_id] or [
                entry for entry in calls if not entry.step.call_id
            ]
        calls = [entry for entry in calls if result.tool_name in ("", entry.step.tool_name)]
        agreeing = [entry for entry in calls if entry.result and entry.result.step.content == result.content]
        return next(iter(agreeing or [entry for entry in calls[::-1] if not entry.result] or calls), None)
