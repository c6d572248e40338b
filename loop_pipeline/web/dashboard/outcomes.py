"""The first page: how often the agent succeeds, at what cost, and where it fails."""

from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlencode

import orjson
from fastapi import APIRouter, Depends, Form, Query, Request, Response

from loop_client.results.outcomes import Grouping
from loop_pipeline.annotation.masked import ExampleMasker
from loop_pipeline.experiments.alerts import EPISODE, raised_alerts
from loop_pipeline.outcomes.comparison import compare
from loop_pipeline.outcomes.failures import MOST_READ, failure_groups
from loop_pipeline.outcomes.intervals import wilson
from loop_pipeline.outcomes.kinds.names import merge_kinds, rename_kind
from loop_pipeline.outcomes.lift import lift
from loop_pipeline.outcomes.rates import judge_agreement, kind_names, outcomes
from loop_pipeline.outcomes.totals import RunSelection, list_runs
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.service import Service
from loop_pipeline.web.access import access_of
from loop_pipeline.web.dashboard.knowledge import PAGE, Page
from loop_pipeline.web.pages import redirect, render

GROUPINGS = {"task": "Kind of task", "model": "Model", "version": "Agent version", "segment": "Segment", "day": "Day"}
_ROWS_SHOWN = 100


def _chosen(request: Request) -> dict[str, str]:
    """The query's fields of a `RunSelection`. A date field that was left empty sets no limit."""
    given = {name: value for name, value in request.query_params.items() if name in RunSelection.model_fields}
    return {name: value for name, value in given.items() if value or name not in ("since", "until")}


Chosen = Annotated[dict[str, str], Depends(_chosen)]


def add_routes(routes: APIRouter, service: Callable[[], Service]) -> None:
    def page(request: Request, template: str, chosen: dict[str, str], **values: Any) -> Response:
        def link(path: str, **fields: str) -> str:
            return f"{access_of(request).prefix}{path}?{urlencode(chosen | fields)}"

        return render(request, template, chosen=chosen, link=link, groupings=GROUPINGS, **values)

    @routes.get("/dashboard")
    def overview(request: Request, chosen: Chosen, by: Grouping = "task", a: str = "", b: str = "") -> Response:
        store, selection = service().store, RunSelection.of(**chosen)
        rows = outcomes(store, by, selection)
        return page(
            request,
            "dashboard/outcomes.html",
            chosen,
            by=by,
            a=a,
            b=b,
            alerts=raised_alerts(store, store.now() - EPISODE),
            overall=next(iter(outcomes(store, None, selection)), None),
            rows=(rows[::-1] if by == "day" else rows)[:_ROWS_SHOWN],
            row_count=len(rows),
            comparison=compare(store, by, a, b, selection) if a and b else None,
            lift=lift(store, selection),
            judge=judge_agreement(store, selection),
            wilson=wilson,
        )

    @routes.get("/dashboard/runs")
    def runs(request: Request, chosen: Chosen, number: Annotated[Page, Query(alias="page")] = 1) -> Response:
        store, selection = service().store, RunSelection.of(**chosen)
        found = list_runs(store, selection, PAGE + 1, (number - 1) * PAGE)
        explains = selection.task is not None and selection.outcome in (None, "failure") and number == 1
        return page(
            request,
            "dashboard/runs.html",
            chosen,
            runs=found[:PAGE],
            page=number,
            more=len(found) > PAGE,
            names=kind_names(store),
            failures=failure_groups(store, selection) if explains else [],
            most_read=MOST_READ,
        )

    @routes.get("/dashboard/failures.jsonl")
    def failures_as_dataset(chosen: Chosen, description: str) -> Response:
        groups = failure_groups(service().store, RunSelection.of(**chosen))
        ids = [trace_id for group in groups if group.description == description for trace_id in group.trace_ids]
        lines = (
            orjson.dumps(_test_case(run, description)) + b"\n" for run in load_runs(service().store, ids, imported=True)
        )
        return Response(b"".join(lines), headers={"Content-Disposition": "attachment"}, media_type="application/jsonl")

    @routes.post("/dashboard/kinds/{kind_id}/rename")
    def rename(request: Request, kind_id: str, name: Annotated[str, Form()] = "") -> Response:
        return _runs_of(request, rename_kind(service().store, kind_id, name).kind_id)

    @routes.post("/dashboard/kinds/{kind_id}/merge")
    def merge(request: Request, kind_id: str, into: Annotated[str, Form()] = "") -> Response:
        return _runs_of(request, merge_kinds(service().store, kind_id, into).kind_id)


def _runs_of(request: Request, kind_id: str) -> Response:
    return redirect(request, f"/dashboard/runs?{urlencode({'task': kind_id})}")


def _test_case(run: Run, failure: str) -> dict[str, Any]:
    """What the agent was given, masked, on which to try its next version."""
    masker = ExampleMasker(run.trajectory)
    messages = [message | {"content": masker.text(message["content"])} for message in run.trajectory.opening]
    return {"trace_id": run.unit_id, "messages": messages, "tools": masker.schema(run.tools), "failure": failure}
