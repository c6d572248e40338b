"""What is kept of a conversation with tool calls. No value of an argument or a result is."""

from datetime import datetime
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from loop_pipeline.runs.effects import name_words
from loop_pipeline.runs.outcomes import Outcome, OutcomeSignal, outcome_of

USER, AGENT = "user", "agent"
"""Where a value came from, if not from a result."""

Result = Literal["success", "failure", "unknown"]


def name_of(action: str) -> str:
    """An action's name as plain words."""
    return " ".join(word for part in action.rpartition(": ")[2].split() for word in name_words(part))


class Review(BaseModel):
    """What an annotator made of a call."""

    verdict: Literal["right", "wrong", "corrected"]
    """`corrected` marks the call that they wrote in place of a wrong one."""
    instead: str = ""
    """The tool that should have been called."""
    arguments: list[str] = []
    """Those that they changed."""
    reason: str = ""


class Step(BaseModel):
    tool: str
    command: str = ""
    """Of a shell: the program and its subcommand."""
    line: str = ""
    """The whole command, with placeholders for its values."""
    sources: dict[str, str] = {}
    """For each argument: `USER`, `AGENT`, or the earlier result, as `tool` or `tool → field`."""
    uses: list[int] = []
    """The earlier steps that gave its values, or that were about the same record."""
    confirmed: list[str] | None = None
    """The arguments that the agent read out before the user agreed. None where nobody agreed."""
    failed: bool = False
    turn: int = 0
    event_id: str = ""
    review: Review | None = None

    @property
    def action(self) -> str:
        """What is done: the tool or, where one tool runs many commands, the command."""
        return f"{self.tool}: {self.command}" if self.command else self.tool


class Message(BaseModel):
    """What the user said in one turn, masked and without codes."""

    text: str = ""
    quotable: list[str] = []
    """The sentences that hold no name, number or argument."""
    answers: bool = False
    """The agent had asked something."""
    goes_on: bool = False
    """And not only whether there is more to do."""
    agrees: bool = False


class Advised(BaseModel):
    knowledge_id: str
    task: str
    turn: int


class CallSequence(BaseModel):
    """A whole conversation, before it is cut into tasks."""

    messages: list[Message] = []
    signs: list[OutcomeSignal] = []
    steps: list[Step] = []
    reward: float | None = None
    descriptions: dict[str, str] = {}
    """What each called tool is for, in the operator's words."""
    about_records: bool = False
    advised: list[Advised] = []
    corrected: "CallSequence | None" = None
    """The same, as an annotator says that it should have gone."""

    @cached_property
    def approved(self) -> bool:
        """Feedback on the conversation as a whole speaks for each task that has no outcome of its own."""
        return outcome_of(self.reward, self.signs) == Outcome(succeeded=True, source="feedback")


class TaskRun(BaseModel):
    """One go at one task. With no goal, it only tells how a trace ended that was given a procedure as advice."""

    request: str
    quotable: list[str] = []
    goal: list[str] = []
    """The actions that changed something or, where none did, the last one. Runs with one goal make one procedure."""
    changes: bool = False
    extent: Literal["alone", "part", "whole"] = "alone"
    """One request may need several tasks. Each is then a run, and so is the whole."""
    steps: list[Step] = []
    descriptions: dict[str, str] = {}
    about_records: bool = False

    @property
    def verdicts(self) -> set[str]:
        return {step.review.verdict for step in self.steps if step.review}

    @property
    def done(self) -> list[Step]:
        """The steps that went through, and that no annotator found wrong."""
        return [step for step in self.steps if not step.failed and not (step.review and step.review.verdict == "wrong")]


class Example(BaseModel):
    """A stored run."""

    knowledge_id: str
    run: TaskRun
    outcome: Result
    unit_id: str
    user_id: str
    occurred_at: datetime
    renewed_at: datetime
