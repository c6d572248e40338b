"""A task: one request in a run, the calls that were made for it, and how it ended."""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from loop_pipeline.runs.commands import Command


class Origin(BaseModel):
    """Where the agent took an argument from."""

    kind: Literal["request", "result", "prose", "agent"]
    """`result` is a field of an earlier result, and `prose` is running text in one."""
    call: int = -1
    """The index of the call that gave that result."""
    field: str = ""
    record: int = 0
    records: int = 0
    """Where that result is a list: the number of the record that held the value, from 1, and how many there were."""


class TaskCall(BaseModel):
    """A tool call, or one command of a call to a shell."""

    tool: str
    arguments: dict[str, Any] = {}
    origins: dict[str, Origin] = {}
    command: list[str] = []
    """The words of the command."""
    changes: bool = False
    error: str = ""
    """What it answered, if it failed."""
    empty: bool = False
    """It found nothing."""
    excerpt: Any = None
    """The parts of its result that later calls used."""
    prompted: bool = False
    """The request does not name this change, and running text in an earlier result names it or gave it a value."""
    confirmed: bool = False
    """The agent asked before this change, and the user agreed."""
    event_id: str = ""

    @cached_property
    def given(self) -> frozenset[str]:
        """The names of the arguments that have a value."""
        return frozenset(name for name, value in self.arguments.items() if value not in ("", None))

    @cached_property
    def action(self) -> str:
        """The tool's name, or else the command's program with its subcommand or script."""
        if not self.command:
            return self.tool
        head = Command(tuple(self.command)).head
        scripts = [word for word in self.command[1:2] if len(head) == 1 and "." in word[1:] and word[0] != "-"]
        return " ".join([*head, *scripts])


class Task(BaseModel):
    request: str
    calls: list[TaskCall] = []
    outcome: Literal["success", "failure", "unknown"] = "unknown"
    outcome_source: Literal["run", "correction", "judge"] = "run"
    """With `correction`, an annotator wrote the calls."""
    schema_values: list[str] = []
    """The values that the definitions of the called tools list."""

    @cached_property
    def done(self) -> list[TaskCall]:
        """The calls that worked, without those that a result may have ordered."""
        return [call for call in self.calls if not call.error and not call.prompted]

    @property
    def was_prompted(self) -> bool:
        return any(call.prompted for call in self.calls)

    @cached_property
    def changes(self) -> tuple[str, ...]:
        """The tools that changed something, sorted."""
        return tuple(sorted({call.tool for call in self.done if call.changes}))

    @cached_property
    def goal(self) -> tuple[str, ...]:
        """The tools that changed something, or else the last one that answered."""
        return self.changes or tuple(call.tool for call in self.done[-1:])
