"""A logged conversation as a trajectory. People write corrections against these step numbers, so they must not move.

Each tool call is a step, and so is each reply but the final answer. Text that the agent wrote directly before a call is
that call's thought. The final answer is the last reply, unless a tool call comes after it.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from loop_pipeline.annotation.model import Provenance, Step, Trajectory, differs
from loop_pipeline.runs.call_text import as_text, write_call
from loop_pipeline.runs.calls import call_of
from loop_pipeline.runs.events import Event, is_error
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.verdicts import verdict


@dataclass
class _Act:
    event: Event
    step: dict[str, Any]

    @property
    def call_id(self) -> str:
        return self.event.call_id

    @property
    def tool_name(self) -> str:
        return self.event.tool_name


@dataclass
class _Reading:
    opening: list[dict[str, str]] = field(default_factory=list)
    acts: list[_Act] = field(default_factory=list)
    waiting: list[_Act] = field(default_factory=list)
    """Calls of this turn that have no result yet."""
    previous: str = ""
    """The type of the last event that was part of the conversation."""

    def add(self, event: Event) -> None:
        match event.event_type:
            case "system" | "user_input":
                self._message(event)
            case "llm_response" if event.content.strip() or event.metadata.get("thought"):
                self._step(event, "message", event.content)
            case "tool_call":
                self._call(event)
            case "tool_result" | "error":
                self._result(event)
            case "feedback" if event.content == "regenerated":
                self._regenerated(event)
            case _:
                return
        self.previous = event.event_type

    def _step(self, event: Event, kind: str, action: str) -> _Act:
        step = {"type": kind, "thought": as_text(event.metadata.get("thought")), "action": action}
        self.acts.append(_Act(event, step))
        return self.acts[-1]

    def _message(self, event: Event) -> None:
        role = "system" if event.event_type == "system" else "user"
        if role == "system" and {"role": role, "content": event.content} in self.opening:
            return  # some agents log their prompt again with each turn
        if self.acts:
            step, key = self.acts[-1].step, "system" if role == "system" else "user_reply"
            step[key] = _join(step.get(key, ""), event.content)
        else:
            self.opening.append({"role": role, "content": event.content})

    def _call(self, event: Event) -> None:
        said = self.acts.pop().step if self.previous == "llm_response" else {}
        act = self._step(event, "tool_call", write_call(event.tool_name, event.content))
        act.step["thought"] = _join(said.get("thought", ""), said.get("action", ""), act.step["thought"])
        if self.previous == "tool_call":
            act.step["parallel"] = True
        else:
            self.waiting = [call for call in self.waiting if call.event.turn_id == event.turn_id]
        self.waiting.append(act)

    def _result(self, event: Event) -> None:
        if call := call_of(event, self.waiting):
            self.waiting.remove(call)
        elif event.event_type == "tool_result":
            call = self._step(event, "tool_result", "")
        else:
            return
        call.step["observation"] = event.content
        if is_error(event):
            call.step["is_error"] = True

    def _regenerated(self, feedback: Event) -> None:
        replies = [a for a in self.acts if a.step["type"] == "message" and a.event.turn_id == feedback.turn_id]
        if replies:
            replies[-1].step["regenerated"] = True


def _read(trace: Run) -> _Reading:
    reading = _Reading()
    for event in trace.events:
        reading.add(event)
    return reading


def step_events(trace: Run) -> list[Event]:
    """The event behind each step, and then that of the final answer, if there is one."""
    return [act.event for act in _read(trace).acts]


def trajectory_of(trace: Run) -> Trajectory:
    reading = _read(trace)
    acts = reading.acts
    final = acts[-1] if acts and acts[-1].step["type"] == "message" else None
    steps: list[Step] = [act.step for act in acts if act is not final]
    return Trajectory(
        id=trace.unit_id,
        source="events",
        task_description=next((event.content for event in trace.events if event.event_type == "user_input"), ""),
        steps=steps,
        final_answer=final.step["action"] if final else "",
        opening=reading.opening,
        closing=final.step.get("user_reply", "") if final else "",
        tools=trace.tools,
        user_id=trace.user_id,
        reward=trace.reward,
        signals=_signals(trace, acts),
        provenance=_provenance(trace, acts[-1].event if acts else trace.events[-1]),
        regenerations=_regenerations(trace, acts),
    )


def _signals(trace: Run, acts: list[_Act]) -> list[str]:
    verdicts = [verdict(trace, turn) for turn in trace.turns]
    found = {
        "negative": any(v.accepted is False and v.feedback != "regenerated" for v in verdicts),
        "regenerated": any(v.regenerated for v in verdicts),
        "tool_error": any(act.step.get("is_error") for act in acts),
        "reward_0": trace.reward is not None and trace.reward <= 0,
    }
    return [name for name, present in found.items() if present]


def _provenance(trace: Run, last: Event) -> Provenance:
    turn = next(turn for turn in trace.turns if turn.turn_id == last.turn_id)
    answer = last if last.event_type == "llm_response" else None
    return Provenance(
        turn_id=turn.turn_id,
        question=turn.question.content if turn.question else "",
        answer_event_id=answer.event_id if answer else "",
        source_event_ids=[event.event_id for event in (turn.question, answer) if event],
    )


def _regenerations(trace: Run, acts: list[_Act]) -> list[tuple[int, int]]:
    """Pair each regenerated reply with the accepted one in its place: in its turn, or after the same question."""
    turns = {turn.turn_id: turn for turn in trace.turns}
    replies = [(index, act) for index, act in enumerate(acts) if act.step["type"] == "message"]
    pairs: list[tuple[int, int]] = []
    discarded: list[int] = []
    for (index, reply), (next_index, retry) in pairwise(replies):
        asked, turn = turns[reply.event.turn_id].question, turns[retry.event.turn_id]
        same_question = asked and turn.question and not differs(asked.content, turn.question.content)
        discarded = [*discarded, index] if reply.step.get("regenerated") and same_question else []
        if discarded and retry.event is turn.answer and verdict(trace, turn).accepted:
            pairs += [(rejected, next_index) for rejected in discarded]
    return pairs


def _join(*texts: str) -> str:
    return "\n\n".join(dict.fromkeys(filter(None, texts)))
