"""What annotators said of a conversation's calls, and the conversation as they corrected it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from loop_pipeline.advice.procedures.model import Review
from loop_pipeline.advice.procedures.requests import plain_request
from loop_pipeline.runs.call_text import as_text, parse_call
from loop_pipeline.runs.events import Event, EventType
from loop_pipeline.runs.run import Run
from loop_pipeline.store import Store
from loop_pipeline.store.tables.training import CORRECTION_LOG
from loop_pipeline.text.masking import Masker

STEP = "step:"
"""With its number, the id of a call that is no stored event."""

# Where annotators disagree, the newest correction stands.
_NEWEST = f"""
SELECT trace_id, body, corrected_at FROM correction_log WHERE trace_id IN traces AND {CORRECTION_LOG.remembered}
ORDER BY trace_id, corrected_at DESC, position DESC, submission_id DESC LIMIT 1 BY trace_id
"""


@dataclass(frozen=True)
class Correction:
    """A row of `correction_log`."""

    trajectory: dict[str, Any]
    edits: list[dict[str, Any]]
    labels: list[dict[str, Any]]
    corrected_at: datetime

    def as_logged(self) -> Run:
        return self._as_trace(self._steps)

    def as_corrected(self) -> tuple[Run, dict[str, Review]] | None:
        """None where no call was rewritten. What a wrong call returned says nothing of the right one."""
        if not (rewritten := self._rewritten):
            return None
        steps = self._steps
        reviews = {f"{STEP}{label['step_index']}": Review(verdict=label["verdict"]) for label in self.labels}
        for index, edit in rewritten.items():
            steps[index] = {"action": edit["edited_text"], "user_reply": steps[index].get("user_reply")}
            reviews[f"{STEP}{index}"] = Review(verdict="corrected")
        return self._as_trace(steps), reviews

    def reviews(self, trace: Run, masker: Masker) -> dict[str, Review]:
        """By the event id of each call that was labelled or rewritten."""
        reviews = {
            label["step_index"]: Review(verdict=label["verdict"], reason=label.get("category", ""))
            for label in self.labels
        }
        for index, edit in self._rewritten.items():
            before, after = parse_call(edit["original_text"]), parse_call(edit["edited_text"])
            review = reviews[index] = Review(verdict="wrong", reason=edit.get("reason", ""))
            if before and after and before.name == after.name:
                names = before.arguments.keys() | after.arguments.keys()
                review.arguments = sorted(key for key in names if before.arguments.get(key) != after.arguments.get(key))
            elif after:
                review.instead = after.name
        for review in reviews.values():
            review.reason = plain_request(masker.mask(review.reason))
        ids = {index: f"{STEP}{index}" for index in range(len(self._steps))}
        if trace.events[0].event_id:  # stored events, which hold the calls in the order of the steps
            calls = (index for index, step in enumerate(self._steps) if step.get("type") == "tool_call")
            ids = dict(zip(calls, (e.event_id for e in trace.events if e.event_type == "tool_call"), strict=False))
        return {ids[index]: review for index, review in reviews.items() if index in ids}

    @property
    def _steps(self) -> list[dict[str, Any]]:
        """Each with its text under `action`."""
        key = self.trajectory["text_key"]
        return [
            {"action": step} if isinstance(step, str) else {"action": step.get(key), **step}
            for step in self.trajectory["steps"]
        ]

    @property
    def _rewritten(self) -> dict[int, dict[str, Any]]:
        """The edits that changed, added or took away a call, by step."""
        return {
            edit["step_index"]: edit
            for edit in self.edits
            if edit["step_index"] is not None
            and edit["field"] in ("action", self.trajectory["text_key"])
            and parse_call(edit["original_text"]) != parse_call(edit["edited_text"])
        }

    def _as_trace(self, steps: list[dict[str, Any]]) -> Run:
        """Events that tell the same story."""
        whole, at = self.trajectory, self.corrected_at
        events: list[Event] = []

        def add(kind: EventType, content: Any, tool: str = "", event_id: str = "", **metadata: Any) -> None:
            events.append(
                Event(event_id, whole["id"], "", kind, as_text(content), tool, whole["user_id"], "", metadata, at, at)
            )

        for message in whole["opening"] or [{"role": "user", "content": whole["task_description"]}]:
            add("system" if message["role"] == "system" else "user_input", message["content"])
        for index, step in enumerate(steps):
            if call := parse_call(as_text(step["action"])):
                results = (step[key] for key in ("observation", "tool_result", "result", "output") if key in step)
                add("tool_call", call.arguments, call.name, f"{STEP}{index}")
                add("tool_result", next(results, ""), call.name, is_error=step.get("is_error"))
            else:
                add("llm_response", step["action"])
            if step.get("user_reply"):
                add("user_input", step["user_reply"])
        add("llm_response", whole["final_answer"], reward=whole["reward"], tools=whole["tools"])
        return Run.of(whole["id"], events)


def read_corrections(store: Store, trace_ids: set[str]) -> dict[str, Correction]:
    return {
        row["trace_id"]: Correction(body["trajectory"], body["edits"], body.get("labels", []), row["corrected_at"])
        for row in store.query(_NEWEST, traces=trace_ids)
        for body in [orjson.loads(row["body"])]
    }
