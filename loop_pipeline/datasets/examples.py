"""Training examples, and their masked lines in TRL's conversational format, from which every writer works."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from loop_pipeline.annotation.masked import ExampleMasker
from loop_pipeline.datasets.messages import ChatMessage, StepGroup, alternating, native_call
from loop_pipeline.runs.call_text import tool_definitions
from loop_pipeline.runs.trajectory import Trajectory

Row = dict[str, Any]
SKIP_REASONS = {
    "unedited": "The correction has no edits.",
    "white_space_only": "The edits change only white space.",
    "no_change_in_format": "The edits change nothing that the assistant says or calls in the format, once masked.",
    "broken_call": "The arguments of the corrected call do not parse.",
    "empty_message": "The corrected message is empty or, for a pair, the original one is.",
    "no_user_message": "No user message comes before the edit.",
    "after_changed_call": "Further edits follow a changed call, whose true result is not known.",
    "failed_call": "The call failed, or its arguments do not parse.",
    "loop": "The agent repeated itself and learned nothing new.",
    "rejected": "The user turned the message down, or an annotator edited it or marked it wrong.",
    "reworded": "The two runs part ways at a reply that says much the same in other words.",
    "not_shown_to_matter": "No other run shows that the call at which two runs part goes with the outcome.",
    "duplicate": "An equal example is already in the file.",
    "near_duplicate": "An example with nearly the same prompt and answer is already in the file.",
    "task_in_both_splits": "A run in the training split opens with the same request.",
    "too_long": "The example has more tokens than the limit.",
}


@dataclass(frozen=True)
class TrainingExample:
    """What the assistant should say after `history`, in the place of `group`. With `worse`, what it should not."""

    group: StepGroup
    history: list[ChatMessage]
    better: ChatMessage
    worse: ChatMessage | None = None


@dataclass(frozen=True)
class Skip:
    reason: str
    steps: StepGroup


class ExampleRows:
    """Turns the examples of some trajectories into lines, and notes why any is left out."""

    def __init__(self, examples: Iterable[TrainingExample], *trajectories: Trajectory) -> None:
        self._trajectories = trajectories
        self.skips: list[Skip] = []
        self.examples: list[TrainingExample] = []
        examples = list(examples)
        logged = (native_call(trajectories[0], index) for index in range(len(trajectories[0].steps)))
        self._calls = [*(call for example in examples for call in example.better.calls), *filter(None, logged)]
        for example in examples:
            history, worse = list(map(self._masked, example.history)), example.worse and self._masked(example.worse)
            example = TrainingExample(example.group, history, self._masked(example.better), worse)
            if reason := _fault(example):
                self.skips.append(Skip(reason, example.group))
            else:
                self.examples.append(replace(example, history=alternating(history)))

    def supervised(self) -> list[Row]:
        conversations = (_messages([*example.history, example.better]) for example in self.examples)
        return [{"prompt": each[:-1], "completion": each[-1:], "tools": self._tools} for each in conversations]

    def pairs(self, limit: int | None = None) -> list[Row]:
        lines = []
        for example in self.examples[:limit]:
            if example.worse:
                *prompt, chosen = _messages([*example.history, example.better])
                rejected = _messages([*example.history, example.worse])[-1]
                lines.append({"prompt": prompt, "chosen": [chosen], "rejected": [rejected], "tools": self._tools})
            else:
                self.skips.append(Skip("empty_message", example.group))
        return lines

    @cached_property
    def _masker(self) -> ExampleMasker:
        return ExampleMasker(*self._trajectories)

    @cached_property
    def _tools(self) -> list[Row]:
        return self._masker.schema(tool_definitions(self._trajectories[0].tools, self._calls))

    def _masked(self, message: ChatMessage) -> ChatMessage:
        calls = [replace(call, arguments=self._masker.value(call.arguments)) for call in message.calls]
        return ChatMessage(message.role, self._masker.text(message.content), calls)


def _fault(example: TrainingExample) -> str | None:
    if not any(message.role == "user" for message in example.history):
        return "no_user_message"
    if not example.better:
        return "empty_message"
    return "no_change_in_format" if example.worse and example.better.digest == example.worse.digest else None


def _messages(messages: list[ChatMessage]) -> list[Row]:
    """Calls get fresh ids, because logs reuse theirs. Nine letters and digits suit every template, Mistral's too."""
    lines: list[Row] = []
    calls: list[Row] = []
    answered = 0
    for message in messages:
        line: Row = {"role": message.role, "content": message.content}
        for call in message.calls:
            function = {"name": call.name, "arguments": call.arguments}
            calls.append({"id": f"call{len(calls) + 1:05}", "type": "function", "function": function})
            line.setdefault("tool_calls", []).append(calls[-1])
        if message.role == "tool":
            line |= {"name": calls[answered]["function"]["name"], "tool_call_id": calls[answered]["id"]}
            answered += 1
        lines.append(line)
    return lines


def answers(line: Row) -> list[Row]:
    """The assistant messages that a conversational line teaches, for or against."""
    return [message for key in ("completion", "chosen", "rejected") for message in line.get(key, ())]


def functions(message: Row) -> list[Row]:
    """The name and arguments of each call in a message of a line."""
    return [call["function"] for call in message.get("tool_calls") or ()]
