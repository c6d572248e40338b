"""The numbered steps of a run. People write corrections against these numbers, so they must not move.

Each tool call is a step, and so is each reply. Text that the agent wrote directly before a call is that call's thought.
The last reply is the final answer, unless a tool call comes after it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from typing import Any

from loop_pipeline.runs.call_text import as_text, write_call
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.corrections import Edit, Label
from loop_pipeline.runs.events import Event, EventType
from loop_pipeline.runs.objections import is_objection
from loop_pipeline.runs.trajectory import Trajectory, differs
from loop_pipeline.runs.turns import Turn

_THUMBS = ("positive", "negative")


@dataclass
class Step:
    """One tool call or reply of the agent."""

    number: int
    event: Event
    fields: dict[str, Any]
    """Its texts, as a trajectory holds them."""
    call: ToolCall | None = None
    """None for a reply."""
    thumb: bool | None = None
    """The user's latest thumb for it."""
    turned_down: bool = False
    """The user gave it a thumb down, had it regenerated, or rejected or corrected what came of it."""
    marks: list[Label] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    """Marks and edits are from each annotator's newest correction, oldest first."""

    @property
    def failed(self) -> bool:
        return self.call is not None and self.call.failed

    @property
    def faulted(self) -> bool:
        """Whether an annotator edited, deleted or moved it, put a step before it, or marked it wrong."""
        return bool(self.edits) or any(mark.verdict == "wrong" for mark in self.marks)


def read_steps(events: list[Event], calls: list[ToolCall]) -> tuple[list[dict[str, str]], list[Step]]:
    """The system and user messages before the first step, and the steps."""
    opening: list[dict[str, str]] = []
    steps: list[Step] = []
    by_event = {id(call.call or call.result): call for call in calls}
    previous = ""  # the type of the last event that was part of the conversation

    def add(event: Event, kind: str, action: str, thought: str) -> dict[str, Any]:
        call = None if kind == "message" else by_event.get(id(event)) or ToolCall.unanswered(event)
        steps.append(Step(len(steps), event, {"type": kind, "thought": thought, "action": action}, call))
        return steps[-1].fields

    for event in events:
        thought = as_text(event.metadata.get("thought"))
        match event.event_type:
            case "system" | "user_input":
                _add_message(event, opening, steps)
            case "llm_response" if event.content.strip() or thought:
                add(event, "message", event.content, thought)
            case "tool_call" if "reply" in event.metadata:
                add(event, "text_call", as_text(event.metadata["reply"]), "")
            case "tool_call":
                said = steps.pop().fields if previous == "llm_response" else {}
                thought = _join(said.get("thought", ""), said.get("action", ""), thought)
                fields = add(event, "tool_call", write_call(event.tool_name, event.content), thought)
                fields |= {"parallel": True} if previous == "tool_call" else {}
            case "tool_result" if id(event) in by_event:
                add(event, "tool_result", "", thought)
            case "tool_result" | "error":
                pass
            case "feedback" if event.content == "regenerated":
                for reply in [step for step in steps if not step.call and step.event.turn_id == event.turn_id][-1:]:
                    reply.fields["regenerated"] = True
            case _:
                continue
        previous = event.event_type
    for step in steps:
        if step.call and step.call.answered:
            step.fields |= {"observation": step.call.result.content} | ({"is_error": True} if step.failed else {})
    return opening, steps


def _add_message(event: Event, opening: list[dict[str, str]], steps: list[Step]) -> None:
    message = {"role": "system" if event.event_type == "system" else "user", "content": event.content}
    if event.event_type == "system" and message in opening:
        return  # some agents log their prompt again with each turn
    if steps:
        key = "system" if event.event_type == "system" else "user_reply"
        steps[-1].fields[key] = _join(steps[-1].fields.get(key, ""), event.content)
    else:
        opening.append(message)


def _join(*texts: str) -> str:
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def add_reactions(steps: list[Step], turns: list[Turn]) -> None:
    """A thumb is for the last step of its turn before it, and the latest thumb for a step counts."""
    by_event = {id(step.event): step for step in steps}
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        own = [by_event[id(event)] for event in turn.events if id(event) in by_event]
        rated = own[-1] if own else None  # for a thumb whose clock ran behind
        for event in turn.events:
            rated = by_event.get(id(event), rated)
            if rated and event.event_type == "feedback" and (word := event.content.strip().lower()) in _THUMBS:
                rated.thumb = word == "positive"
        disputed = not turn.verdict.explicit and following is not None and is_objection(turn, following)
        refused = disputed or turn.verdict.accepted is False
        for step in own:
            if step.call:
                blamed = refused and turn.verdict.feedback != "regenerated" and _may_be_at_fault(step.call, following)
            else:
                blamed = refused and step.event is turn.answer
            step.turned_down = blamed or step.thumb is False or bool(step.fields.get("regenerated"))


def _may_be_at_fault(call: ToolCall, following: Turn | None) -> bool:
    """For a rejected answer. A lookup is not, unless the agent then made it again with other arguments."""
    again = [each for each in following.calls if each.tool == call.tool] if following and not call.command else []
    return not call.only_reads or (bool(again) and all(each.arguments != call.arguments for each in again))


def regenerations(steps: list[Step], turns: list[Turn]) -> list[tuple[int, int]]:
    """Pairs each regenerated reply with the accepted one in its place: in its turn, or after the same question."""
    by_id = {turn.turn_id: turn for turn in turns}
    pairs: list[tuple[int, int]] = []
    discarded: list[int] = []
    for reply, retry in pairwise(step for step in steps if not step.call):
        asked, turn = by_id[reply.event.turn_id].question, by_id[retry.event.turn_id]
        same_question = asked and turn.question and not differs(asked.content, turn.question.content)
        discarded = [*discarded, reply.number] if reply.fields.get("regenerated") and same_question else []
        if discarded and retry.event is turn.answer and turn.verdict.accepted:
            pairs += [(rejected, retry.number) for rejected in discarded]
    return pairs


def step_event_id(number: int) -> str:
    """The id that `trajectory_events` gives to the event of a step."""
    return f"step:{number}"


def trajectory_events(trajectory: Trajectory, time: datetime) -> Iterator[Event]:
    """Events for a trajectory that has none stored. A step in words that has a result is a call with no tool name."""
    blank = Event("", trajectory.id, "", "system", "", "", trajectory.user_id, "", {}, time, time)

    def event(kind: EventType, event_id: str, content: str, tool: str = "", **metadata: Any) -> Event:
        return replace(blank, event_id=event_id, event_type=kind, content=content, tool_name=tool, metadata=metadata)

    for number, message in enumerate(trajectory.opening or [{"role": "user", "content": trajectory.task_description}]):
        yield event("system" if message["role"] == "system" else "user_input", f"opening:{number}", message["content"])
    for number in range(len(trajectory.steps)):
        own_id, call, result = step_event_id(number), trajectory.call(number), trajectory.observation(number)
        if call or result is not None:
            tool, arguments = (call.name, as_text(call.arguments)) if call else ("", trajectory.action(number))
            thought = trajectory.text(number, "thought")
            yield event("tool_call", own_id, arguments, tool, tool_call_id=own_id, thought=thought)
            if result is not None:
                flag = trajectory.fields(number).get("is_error")
                yield event("tool_result", f"{own_id}:result", result, tool, tool_call_id=own_id, is_error=flag)
        else:
            yield event("llm_response", own_id, trajectory.action(number))
        if said := trajectory.text(number, "user_reply"):
            yield event("user_input", f"{own_id}:reply", said)
    last = step_event_id(len(trajectory.steps))
    yield event("llm_response", last, trajectory.final_answer, reward=trajectory.reward, tools=trajectory.tools)
    if trajectory.closing:
        yield event("user_input", f"{last}:reply", trajectory.closing)
