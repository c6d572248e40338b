"""Tool calls matched to their results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

from loop_pipeline.runs import effects
from loop_pipeline.runs.commands import command_line
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.values import parse


class _ToolMessage(Protocol):
    @property
    def call_id(self) -> str: ...

    @property
    def tool_name(self) -> str: ...


Call = TypeVar("Call", bound=_ToolMessage)


def call_of(result: _ToolMessage, waiting: Sequence[Call]) -> Call | None:
    """The call that a result answers, of those that have none yet, oldest first.

    Logs reuse ids, leave them out and get them wrong. So the call with the result's id comes first, then one with no
    id to compare, then any, and among those the oldest of the same tool.
    """
    same_id = [call for call in waiting if result.call_id and call.call_id == result.call_id]
    possible = same_id or [call for call in waiting if not (result.call_id and call.call_id)] or waiting
    same_tool = [call for call in possible if result.tool_name in ("", call.tool_name)]
    return next(iter(same_tool or same_id), None)


@dataclass(frozen=True)
class ToolCall:
    """A tool's result or an error, and the call that led to it where that was logged."""

    call: Event | None
    result: Event
    read_only: bool | None = None
    """MCP's `readOnlyHint`, where the tool's definition has it."""

    @classmethod
    def unanswered(cls, call: Event) -> "ToolCall":
        """A call whose result was not logged. It gets an empty one."""
        return cls(call, replace(call, event_id="", event_type="tool_result", content="", metadata={}))

    @property
    def answered(self) -> bool:
        return bool(self.result.event_id)

    @property
    def tool(self) -> str:
        return self.result.tool_name or (self.call.tool_name if self.call else "")

    @property
    def events(self) -> list[Event]:
        return [self.call, self.result] if self.call else [self.result]

    @cached_property
    def arguments(self) -> dict[str, Any]:
        arguments = parse(self.call.content) if self.call and self.call.content else {}
        return arguments if isinstance(arguments, dict) else {"input": arguments}

    @cached_property
    def command(self) -> str:
        """The line that it gave a shell to run, or ''."""
        return command_line(self.tool, self.arguments)

    @property
    def code(self) -> str:
        """The program that it gave an interpreter to run in a fenced block, or ''."""
        return str(self.arguments.get("code", "")) if self.call and "reply" in self.call.metadata else ""

    @property
    def failed(self) -> bool:
        return self.result.failed

    @cached_property
    def changes(self) -> bool:
        """Whether it changes something, as far as its definition, its command or its name shows."""
        return effects.changes_something(self.tool, self.command) if self.read_only is None else not self.read_only

    @property
    def only_reads(self) -> bool:
        """Whether it is known to change nothing. Where nothing tells, neither this nor `changes` holds."""
        known = self.read_only is not None or self.command or effects.name_suggests_change(self.tool) is not None
        return bool(known) and not self.changes


def tool_calls(events: list[Event], tools: Sequence[Any] = ()) -> list[ToolCall]:
    """In the order of the results. A call waits for its result until a later turn makes a call of its own."""
    found: list[ToolCall] = []
    waiting: list[Event] = []
    hints = _read_only_hints(tools)
    for event in events:
        if event.event_type == "tool_call":
            waiting = [*(call for call in waiting if call.turn_id == event.turn_id), event]
        elif event.event_type in ("tool_result", "error"):
            call = call_of(event, waiting)
            waiting = [other for other in waiting if other is not call]
            found.append(ToolCall(call, event, hints.get((call or event).tool_name)))
    return found


def mark_failures(events: list[Event]) -> None:
    """Sets `failed` on each error and each result, by its flag or its content."""
    for call in tool_calls(events):
        result = call.result
        flagged = result.event_type == "error" or bool(result.metadata.get("is_error"))
        result.failed = flagged or effects.reports_failure(result.content, call.command or call.code)


def _read_only_hints(tools: Sequence[Any]) -> dict[str, bool]:
    found = {}
    for tool in tools:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        hints = isinstance(function, dict) and (function.get("annotations") or tool.get("annotations"))
        if function and isinstance(hints, dict) and "readOnlyHint" in hints:
            found[str(function.get("name"))] = bool(hints["readOnlyHint"])
    return found
