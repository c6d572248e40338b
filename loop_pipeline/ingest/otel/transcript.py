"""Merges the messages of model calls, tool spans and agent spans, which repeat each other, into one list."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from loop_pipeline.ingest.messages.steps import LoggedStep
from loop_pipeline.ingest.values import as_json, decoded
from loop_pipeline.runs.calls import call_of

_NO_RESULT = ("", "{}", "null")


@dataclass(eq=False)
class TranscriptStep:
    step: LoggedStep
    time: datetime
    result: "TranscriptStep | None" = None
    """Of a tool call."""
    observed: bool = False
    """A span of this trace saw it happen. Otherwise it is known only from a history."""
    executed: bool = False
    """A tool span has claimed this call."""
    usage: dict[str, Any] = field(default_factory=dict)
    """Metadata that is no part of the event's id."""


def without_spaces(text: str) -> str:
    return "".join(text.split())


def _arguments(call: LoggedStep) -> str:
    return as_json(decoded(call.content), sort=True)


class Transcript:
    def __init__(self) -> None:
        self.entries: list[TranscriptStep] = []
        self._alike: dict[tuple[str, str], list[TranscriptStep]] = defaultdict(list)

    def of(self, event_type: str) -> list[TranscriptStep]:
        return [entry for entry in self.entries if entry.step.event_type == event_type]

    def add(self, step: LoggedStep, time: datetime, *, observed: bool = True) -> TranscriptStep:
        entry = TranscriptStep(replace(step, metadata=dict(step.metadata)), time, observed=observed)
        self.entries.append(entry)
        self._alike[self._key(step)].append(entry)
        return entry

    def add_history(self, history: list[LoggedStep], time: datetime) -> None:
        """Take from a history what is not here yet. The second "yes" of a history is the second "yes" here."""
        matched: set[TranscriptStep] = set()
        unanswered: list[TranscriptStep] = []
        placed = len(self.entries)
        for step in history:
            if step.event_type == "tool_result" and (call := self._call_for(step, unanswered)):
                unanswered = [other for other in unanswered if other is not call]
                self.add_result(call, step, time, observed=False)
                continue
            if step.event_type == "system" and any(entry.step.event_type != "system" for entry in self.entries):
                continue
            entry = self._match(step, matched)
            if entry is None:
                entry = self.add(step, time, observed=False)
            elif placed < len(self.entries):  # what was new so far comes before something old
                late, at = self.entries[placed:], self.entries.index(entry)
                self.entries[at:] = late + self.entries[at:placed]
                placed = len(self.entries)
                for earlier in late:
                    earlier.time = entry.time
            matched.add(entry)
            if step.event_type == "tool_call":
                unanswered.append(entry)

    def add_output(self, output: list[LoggedStep], time: datetime) -> None:
        """Add what a model put out, unless a second instrumentation of the same call has done so."""
        before = len(self.entries)
        calls: list[TranscriptStep] = []
        for step in output:
            earlier = self._alike[self._key(step)]
            if step.event_type == "tool_result" and (call := self._call_for(step, calls)):
                self.add_result(call, step, time)
            elif step.event_type == "tool_call":
                twin = earlier and step.call_id and earlier[-1].step.call_id == step.call_id and not earlier[-1].result
                calls.append(earlier[-1] if twin else self.add(step, time))
            elif step.event_type == "llm_response" and not (earlier and earlier[-1] in self.entries[before - 1 :]):
                self.add(step, time)

    def claim_call(self, call: LoggedStep, time: datetime) -> TranscriptStep:
        """The entry of the call that a tool span carries out."""
        waiting = [entry for entry in self.of("tool_call") if not entry.executed and not entry.result]
        by_id = [entry for entry in waiting if call.call_id and entry.step.call_id == call.call_id]
        named = [entry for entry in waiting if entry.step.tool_name == call.tool_name]
        named = named or [entry for entry in waiting if entry.step.tool_name in call.tool_name]  # as in "tool.NAME"
        exact = [entry for entry in named if _arguments(entry.step) == _arguments(call)]
        entry = next(iter(by_id or exact or named), None) or self.add(call, time)
        entry.executed = True
        return entry

    def add_result(self, call: TranscriptStep, result: LoggedStep, time: datetime, *, observed: bool = True) -> None:
        """The first report of a result stands, unless it is empty."""
        if call.result is None:
            metadata = result.metadata | ({"tool_call_id": call.step.call_id} if call.step.call_id else {})
            step = replace(result, tool_name=call.step.tool_name, metadata=metadata)
            call.result = self.add(step, time, observed=observed)
        elif call.result.step.content in _NO_RESULT:
            call.result.step.content = result.content

    @staticmethod
    def _key(step: LoggedStep) -> tuple[str, str]:
        return step.event_type, step.tool_name if step.event_type == "tool_call" else without_spaces(step.content)

    def _match(self, step: LoggedStep, matched: set[TranscriptStep]) -> TranscriptStep | None:
        alike = [entry for entry in self._alike[self._key(step)] if entry not in matched]
        if step.event_type == "tool_call":
            by_id = [entry for entry in alike if step.call_id and entry.step.call_id == step.call_id]
            alike = by_id or [entry for entry in alike if _arguments(entry.step) == _arguments(step)]
        elif step.event_type == "llm_response" and not alike:  # some agents append to what the model said
            said = (entry for entry in self.of("llm_response") if entry.observed and entry not in matched)
            alike = [entry for entry in said if step.content.startswith(entry.step.content)]
        return next(iter(alike), None)

    def _call_for(self, result: LoggedStep, in_history: list[TranscriptStep]) -> TranscriptStep | None:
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
