"""A run: one trace, read as turns, steps, tool calls, an outcome and usage. Everything else takes this reading."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from loop_pipeline.runs.call_text import as_text
from loop_pipeline.runs.calls import ToolCall, mark_failures, tool_calls
from loop_pipeline.runs.corrections import SavedCorrection
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.outcomes import SUCCESS_REWARD, Outcome, OutcomeSignal, is_advice, outcome_of
from loop_pipeline.runs.steps import Step, add_reactions, read_steps, regenerations, step_event_id, trajectory_events
from loop_pipeline.runs.text_calls import with_text_calls
from loop_pipeline.runs.trajectory import Provenance, Trajectory
from loop_pipeline.runs.turns import Turn, Verdict, fill_turn_ids, group_turns, read_verdicts
from loop_pipeline.runs.usage import Usage, read_usage


@dataclass(frozen=True)
class Run:
    """A conversation, or the versions of a document. Make one with `of` or `from_trajectory`, or load it."""

    unit_id: str
    events: list[Event]
    """Oldest first, as they were read: calls in text are calls, and results that report a failure are marked."""
    verdicts: dict[str, Verdict]
    """By turn id."""
    success_reward: float = SUCCESS_REWARD
    corrections: list[SavedCorrection] = field(default_factory=list)
    """Each annotator's newest, oldest first."""
    imported: Trajectory | None = None
    """The trajectory that it was made from, if it was not read from stored events."""

    @classmethod
    def of(cls, unit_id: str, events: list[Event], success_reward: float = SUCCESS_REWARD) -> "Run":
        """Reads events that are in order."""
        return cls._read(unit_id, with_text_calls(events), success_reward)

    @classmethod
    def from_trajectory(cls, trajectory: Trajectory, time: datetime, success_reward: float = SUCCESS_REWARD) -> "Run":
        events = list(trajectory_events(trajectory, time))
        return replace(cls._read(trajectory.id, events, success_reward), imported=trajectory)

    @classmethod
    def _read(cls, unit_id: str, events: list[Event], success_reward: float) -> "Run":
        fill_turn_ids(events)
        mark_failures(events)
        return cls(unit_id, events, read_verdicts(events), success_reward)

    def with_events(self, change: Callable[[Event], Event]) -> "Run":
        """The same reading over changed events, such as masked ones."""
        return replace(self, events=list(map(change, self.events)))

    @cached_property
    def turns(self) -> list[Turn]:
        return group_turns(self.events, self.calls, self.verdicts)

    @cached_property
    def turns_before(self) -> dict[str, Turn]:
        """By the id of the turn that follows each."""
        return {turn.turn_id: before for before, turn in pairwise(self.turns)}

    @cached_property
    def calls(self) -> list[ToolCall]:
        """Every result and error with its call, in the order of the results. `steps` has the order of the calls."""
        return tool_calls(self.events, self.tools)

    @cached_property
    def steps(self) -> list[Step]:
        """Numbered as in the editor. A final answer is the last."""
        steps = self._steps_of(self.imported) if self.imported else self._logged_steps[1]
        add_reactions(steps, self.turns)
        by_number = {step.number: step for step in steps}
        for correction in (saved.correction for saved in self.corrections):
            for edit in correction.all_edits:
                if step := by_number.get(correction.trajectory.number(edit.step_index)):
                    step.edits.append(edit)
            for mark in correction.labels:
                if step := by_number.get(correction.trajectory.number(mark.step_index)):
                    step.marks.append(mark)
        return steps

    @cached_property
    def corrected(self) -> "Run | None":
        """The run as the newest correction with edits has it. A changed call has no result, unless one was given."""
        if not (edited := [saved for saved in self.corrections if saved.correction.all_edits]):
            return None
        saved = replace(edited[-1], correction=edited[-1].correction.applied())
        run = Run.from_trajectory(saved.correction.trajectory, saved.corrected_at, self.success_reward)
        return replace(run, corrections=[saved])

    @cached_property
    def outcome(self) -> Outcome:
        return self.outcome_of(self.turns)

    def outcome_of(self, turns: Iterable[Turn]) -> Outcome:
        """Of the task that took these turns. A reward is for all tasks of the run."""
        return outcome_of(self.reward, [OutcomeSignal.of(turn) for turn in turns], self.success_reward)

    @cached_property
    def signals(self) -> list[str]:
        """The reasons for an annotator to look at it."""
        verdicts = self.verdicts.values()
        found = {
            "negative": any(each.accepted is False and each.feedback != "regenerated" for each in verdicts),
            "regenerated": any(each.regenerated for each in verdicts),
            "tool_error": self.errors > 0,
            "reward_0": self.outcome.source == "reward" and not self.outcome.succeeded,
        }
        return [name for name, present in found.items() if present]

    @property
    def errors(self) -> int:
        """The number of calls that failed. An error that belongs to no call is not counted."""
        return sum(call.failed for call in self.calls if call.call or call.result.event_type == "tool_result")

    @cached_property
    def trajectory(self) -> Trajectory:
        """The run's texts, as annotators edit them and as Potato's files hold them."""
        if self.imported:
            return self.imported.model_copy(update={"signals": self.signals})
        opening, steps = self._logged_steps
        final = steps[-1] if steps and not steps[-1].call else None
        last = steps[-1].event if steps else self.events[-1]
        question = next(turn.question for turn in self.turns if turn.turn_id == last.turn_id)
        answer = last if last.event_type == "llm_response" else None
        return Trajectory(
            id=self.unit_id,
            source="events",
            task_description=self.request,
            steps=[step.fields for step in steps if step is not final],
            final_answer=final.fields["action"] if final else "",
            opening=opening,
            closing=final.fields.get("user_reply", "") if final else "",
            tools=self.tools,
            user_id=self.user_id,
            reward=self.reward,
            signals=self.signals,
            provenance=Provenance(
                turn_id=last.turn_id,
                question=question.content if question else "",
                answer_event_id=answer.event_id if answer else "",
                source_event_ids=[event.event_id for event in (question, answer) if event],
            ),
            regenerations=regenerations(steps, self.turns),
        )

    @property
    def is_document(self) -> bool:
        return bool(self.events) and self.events[0].event_type == "document"

    @property
    def request(self) -> str:
        """The user's first message."""
        return next((event.content for event in self.events if event.event_type == "user_input"), "")

    @cached_property
    def user_id(self) -> str:
        """The first user who speaks, or else the first that is named. Rating a run does not make it one's own."""
        named = [event for event in self.events if event.user_id and event.event_type != "feedback"]
        return min(named, key=lambda event: event.event_type != "user_input").user_id if named else ""

    @cached_property
    def segment(self) -> str:
        return next((event.segment for event in self.events if event.segment), "")

    @cached_property
    def task_id(self) -> str:
        return as_text(next(iter(self._values("task_id")), ""))

    @cached_property
    def model(self) -> str:
        """The model that most events name, and of equals the latest."""
        counts = Counter(map(as_text, reversed(self._values("model"))))
        return counts.most_common(1)[0][0] if counts else ""

    @cached_property
    def agent_version(self) -> str:
        return as_text(self._latest("agent_version"))

    @cached_property
    def reward(self) -> float | None:
        reward = self._latest("reward")
        return None if reward is None else float(reward)

    @cached_property
    def tools(self) -> list[dict[str, Any]]:
        """The logged tool definitions."""
        return self._latest("tools") or []

    @cached_property
    def usage(self) -> Usage:
        return read_usage(self.events)

    @property
    def advice_arm(self) -> Literal["advised", "held_out", ""]:
        """Whether advice was given to the run or held out from it. Empty if it asked for none."""
        asked = [event for event in self.events if is_advice(event)]
        return "" if not asked else "held_out" if any(e.metadata.get("held_out") for e in asked) else "advised"

    @property
    def started_at(self) -> datetime:
        return self.events[0].timestamp

    @property
    def arrived_at(self) -> datetime:
        """When its newest event was stored."""
        return max(event.ingested_at for event in self.events)

    @property
    def seconds(self) -> float | None:
        """From the first message or call to the last. None where the log gives them all one time."""
        times = [event.timestamp for event in self.events if event.event_type not in ("feedback", "retrieval")]
        return (times[-1] - times[0]).total_seconds() or None if times else None

    @cached_property
    def _logged_steps(self) -> tuple[list[dict[str, str]], list[Step]]:
        return read_steps(self.events, self.calls)

    def _steps_of(self, trajectory: Trajectory) -> list[Step]:
        events = {event.event_id: event for event in self.events}
        calls = {id(call.call): call for call in self.calls}
        steps = []
        for number in range(len(trajectory.steps) + bool(trajectory.final_answer)):
            event = events[step_event_id(number)]
            call = calls.get(id(event)) or ToolCall.unanswered(event) if event.event_type == "tool_call" else None
            steps.append(Step(number, event, trajectory.fields(number), call))
        return steps

    def _values(self, key: str) -> list[Any]:
        return [value for event in self.events if (value := event.metadata.get(key)) not in (None, "")]

    def _latest(self, key: str) -> Any:
        return next(reversed(self._values(key)), None)
