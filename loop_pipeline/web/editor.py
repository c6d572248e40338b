"""The trajectory editor: two pages, and the JSON calls behind them."""

from datetime import UTC, datetime
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from loop_client.results.search import Receipt
from loop_pipeline.annotation.call_checks import call_faults, new_step_faults
from loop_pipeline.annotation.catalog import find_trajectories, keep_opened, opened
from loop_pipeline.annotation.corrections import add_corrections, saved_by
from loop_pipeline.annotation.queue import Queue, QueueFilters, read_queue
from loop_pipeline.annotation.scheme import Scheme, load_scheme
from loop_pipeline.annotation.submissions import Annotator, Submission, check, tidy_name
from loop_pipeline.datasets.preview import preview_edits
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.outcomes.failures import failure_groups
from loop_pipeline.outcomes.peers import closest_success, tools_in_use
from loop_pipeline.outcomes.rates import outcomes
from loop_pipeline.outcomes.totals import RunSelection
from loop_pipeline.runs.call_text import as_text, tool_definitions
from loop_pipeline.runs.corrections import Correction, NewStep, SavedCorrection
from loop_pipeline.runs.outcomes import outcome_event
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.runs.trajectory import FINAL_ANSWER, Trajectory
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.web.pages import templates

# The page shows these keys of a step in ways of their own.
_CONTEXT = {"type", "parallel", "regenerated", "is_error", "user_reply", "system"}
_VERDICT = "SELECT outcome, reason FROM judged_outcomes WHERE trace_id = {id:String}"


class OpenRequest(BaseModel):
    trace_id: str
    annotator: Annotator
    version: str | None = None
    """That of a draft. Without one, an annotator sees the text that they corrected before, or else the newest."""


class OutcomeLabel(BaseModel):
    trace_id: str
    succeeded: bool


class SaveRequest(Submission):
    version: str | None = None
    """The text that the edits were made to. Without one, the newest."""
    replaces: str | None = None
    """The id of the annotator's correction that the page knew of, or "" for none. Without it, any is replaced."""
    save_id: str | None = Field(None, max_length=100)
    """By this the page knows its own save again, if the answer is lost."""


def router(store: Store, settings: Settings) -> APIRouter:
    routes = APIRouter(prefix="/editor", include_in_schema=False)
    saving = Lock()  # so that of two windows that save at once, one learns of the other

    def checked(request: SaveRequest, trajectory: Trajectory) -> Correction:
        saved = _saved(store, request.trace_id, request.annotator)
        return check(request, trajectory, load_scheme(settings).keeping(saved.correction if saved else None))

    @routes.get("")
    def queue_page(request: Request) -> HTMLResponse:
        return templates.TemplateResponse(request, "editor_queue.html")

    @routes.get("/trace")
    def trace_page(request: Request) -> HTMLResponse:
        return templates.TemplateResponse(request, "editor_trace.html")

    @routes.get("/api/queue")
    def queue(filters: Annotated[QueueFilters, Query()]) -> Queue:
        tidied = filters.model_copy(update={"annotator": tidy_name(filters.annotator)})
        return read_queue(store, tidied, _failures_of(store, filters.kind))

    @routes.get("/api/kinds")
    def kinds(kind: str = "") -> dict[str, dict[str, str]]:
        """The labels of the queue's filters, by their values."""
        rows = sorted(outcomes(store, "task", RunSelection()), key=lambda row: -row.failures)
        return {
            "kinds": {row.group: f"{row.name} ({row.failures:,} failed)" for row in rows if row.group},
            "causes": {cause: f"{cause} ({len(ids)})" for cause, ids in _failures_of(store, kind).items()},
        }

    @routes.post("/api/open")
    def open_trace(request: OpenRequest) -> dict[str, Any]:
        newest, saved = _newest(store, request.trace_id), _saved(store, request.trace_id, request.annotator)
        scheme = load_scheme(settings).keeping(saved.correction if saved else None)
        asked = _version(store, request.version, newest, saved) if request.version else None
        trajectory = asked or (saved.correction.trajectory if saved else newest)
        keep_opened(store, trajectory)
        success, tools = closest_success(store, trajectory.id), trajectory.tools or tools_in_use(store, trajectory.id)
        return {
            "trace": _trace_view(trajectory, scheme),
            "tools": [tool["function"] for tool in tool_definitions(tools, trajectory.calls)],
            "success": success and _success_view(success),
            "has_outcome": not any(run.outcome.succeeded is None for run in load_runs(store, [trajectory.id])),
            "verdict": next(iter(store.query(_VERDICT, id=trajectory.id)), None),
            "newest_version": newest.version,
            "saved": saved and _saved_view(saved.correction, saved.submission_id),
            "scheme": scheme.model_dump(),
            "required": scheme.requires_work,
            "arranges_steps": scheme.arranges_steps,
            "categories": settings.editor_error_categories,
        }

    @routes.post("/api/outcome")
    def record_outcome(request: OutcomeLabel) -> Receipt:
        line = settings.success_reward
        reward = max(line, 1) if request.succeeded else 0 if line > 0 else line - 1
        return log_events(store, settings, [outcome_event(_newest(store, request.trace_id).id, reward)])

    @routes.post("/api/saved")
    def newest_saved(request: OpenRequest) -> dict[str, Any]:
        saved = _saved(store, request.trace_id, request.annotator)
        return {"saved": saved and _saved_view(saved.correction, saved.submission_id)}

    @routes.post("/api/preview")
    def preview(request: SaveRequest) -> list[dict[str, Any]]:
        """For each edit in the request's order, then each inserted step: its faults, and the files that it reaches."""
        trajectory = opened(store, request.trace_id, request.version or "") or _edited_text(store, request)
        # Reasons come last, and the annotator should not have to give one to see this.
        reasoned = [edit.model_copy(update={"reason": "to come"}) for edit in request.edits]
        correction = checked(request.model_copy(update={"edits": reasoned}), trajectory)
        in_use = [] if trajectory.tools else tools_in_use(store, trajectory.id)
        faults = [call_faults(trajectory, edit, in_use) for edit in correction.edits]
        faults += [
            new_step_faults(trajectory, item.action, in_use) for item in correction.order if isinstance(item, NewStep)
        ]
        previews = [
            {"faults": found, "files": each.files, "why": each.why}
            for found, each in zip(faults, preview_edits(correction, settings), strict=True)
        ]
        of_edits = dict(zip([(edit.step_index, edit.field) for edit in correction.edits], previews, strict=False))
        unchanged = {"faults": [], "files": [], "why": ""}
        asked = [of_edits.get((edit.step_index, edit.field or ""), unchanged) for edit in request.edits]
        return asked + previews[len(correction.edits) :]

    @routes.post("/api/corrections")
    def save(request: SaveRequest) -> dict[str, Any]:
        correction = checked(request, _edited_text(store, request))
        with saving:
            saved = _saved(store, request.trace_id, request.annotator)
            if saved and saved.correction.id == correction.id:
                return _saved_view(correction, saved.submission_id)
            if request.replaces not in (None, saved.correction.id if saved else ""):
                raise HTTPException(409, f"A newer correction was saved as {request.annotator}.")
            save_id = request.save_id or content_id(correction.id, store.now())
            add_corrections(store, {save_id: correction})
        return _saved_view(correction, save_id)

    return routes


def _failures_of(store: Store, kind: str) -> dict[str, list[str]]:
    groups = failure_groups(store, RunSelection(task=kind)) if kind else []
    return {group.description: group.trace_ids for group in groups}


def _success_view(run: Run) -> dict[str, Any]:
    actions = [run.trajectory.action(step.number) for step in run.steps if not step.failed]
    return {"id": run.unit_id, "request": run.request, "actions": actions}


def _edited_text(store: Store, request: SaveRequest) -> Trajectory:
    newest = _newest(store, request.trace_id)
    if not request.version or request.version == newest.version:
        return newest
    if trajectory := _version(store, request.version, newest, _saved(store, request.trace_id, request.annotator)):
        return trajectory
    raise HTTPException(410, "The text that you edited is no longer kept. Reload the page.")


def _newest(store: Store, trace_id: str) -> Trajectory:
    if trajectory := find_trajectories(store, {trace_id}).get(trace_id):
        return trajectory
    raise HTTPException(404, f"There is no trace {trace_id!r}. It may have expired or been erased.")


def _saved(store: Store, trace_id: str, annotator: str) -> SavedCorrection | None:
    return saved_by(store, {trace_id}).get((trace_id, annotator))


def _version(store: Store, version: str, newest: Trajectory, saved: SavedCorrection | None) -> Trajectory | None:
    at_hand = [newest, saved.correction.trajectory] if saved else [newest]
    return next((each for each in at_hand if each.version == version), None) or opened(store, newest.id, version)


def _saved_view(correction: Correction, save_id: str) -> dict[str, Any]:
    ids = {"id": correction.id, "save_id": save_id, "version": correction.trajectory.version}
    totals = {"n_edits": len(correction.all_edits), "total_edit_distance": correction.total_edit_distance}
    return ids | totals | correction.model_dump(include={"edits", "labels", "steps"})


def _trace_view(trajectory: Trajectory, scheme: Scheme) -> dict[str, Any]:
    steps = Run.from_trajectory(trajectory, datetime.now(UTC)).steps[: len(trajectory.steps)]
    cards = [_step_view(trajectory, step.number, scheme) | {"is_error": step.failed} for step in steps]
    answer = {"name": FINAL_ANSWER, "text": trajectory.final_answer, "editable": scheme.edits_final_answer}
    cards.append({"index": None, "kind": "answer", "fields": [answer], "user_reply": trajectory.closing})
    about = trajectory.model_dump(include={"id", "task_description", "opening", "signals", "reward"})
    return about | {"version": trajectory.version, "cards": cards}


def _step_view(trajectory: Trajectory, index: int, scheme: Scheme) -> dict[str, Any]:
    step, editable, action = trajectory.fields(index), scheme.editable(trajectory, index), trajectory.action_key(index)
    call, result, result_key = trajectory.call(index), trajectory.observation(index), trajectory.result_key(index)
    kind = (
        "reply"
        if trajectory.is_reply(index)
        else "call"
        if call or step.get("type") in ("tool_call", "text_call")
        else "step"
    )
    shown = [name for name in step if name not in _CONTEXT and as_text(step[name]) not in ("", result)]
    names = sorted(dict.fromkeys([*editable, *shown]), key=lambda name: (name != "thought", name != action))
    return {
        "index": index,
        "kind": kind,
        "call": call and {"name": call.name, "arguments": call.arguments},
        "calls_in_text": trajectory.is_text_call(index),
        "fields": [
            {
                "name": name,
                "text": trajectory.text(index, name),
                "editable": name in editable,
                "action": name == action,
                "result": name == result_key,
                "code": name == result_key or (name == action and kind == "call"),
            }
            for name in names
        ],
        "result": None if result_key in editable else result,
        "result_field": scheme.result_field(trajectory, index),
        "regenerated": bool(step.get("regenerated")),
        "system": as_text(step.get("system")),
        "user_reply": as_text(step.get("user_reply")),
    }
