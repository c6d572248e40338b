"""The editor's queue: the traces most worth fixing come first."""

import unicodedata
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from loop_pipeline.runs.call_text import as_text
from loop_pipeline.runs.run import Run
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.procedures import FAILURES_BY_KIND

PAGE_SIZE = 50
_ERROR_CHARS = 5_000
NEWEST = 5_000
"""The queue and its search look at this many logged traces, so that a long history does not slow them."""

# A trace that someone corrected is always listed, even once its events have expired. So is one that is asked for by id.
_TRACES = """
SELECT trace_id, argMax(task, revision) AS title, argMax(n_steps, revision) AS size, argMax(signals, revision) AS signs,
    argMax(queued_at, revision) AS place, sum(logged) AS n_logged,
    max(found) AND ({signal:String} IN ('', 'no_outcome') OR has(signs, {signal:String})) AND $chosen AS wanted,
    countIf(annotator != '' AND annotator = {annotator:String}) > 0 AS done,
    argMaxIf(n_edits, (queued_at, position), annotator = {annotator:String}) AS edits,
    uniqExactIf(annotator, annotator NOT IN ('', {annotator:String})) AS others
FROM (
    SELECT trace_id, task, n_steps, signals, queued_at, revision, 1 AS logged, $found AS found,
        '' AS annotator, 0 AS n_edits, 0 AS position
    FROM queue_rows ORDER BY queued_at DESC LIMIT {newest:UInt64}
    UNION ALL
    SELECT trace_id, leftUTF8(task, 300), n_steps, signals, corrected_at, toDateTime64(0, 6, 'UTC'), 0, $found,
        annotator, n_edits, position
    FROM correction_log
    UNION ALL
    SELECT trace_id, leftUTF8(task_description, 300), n_steps, signals, ingested_at, revision, 0, 1, '', 0, 0
    FROM trajectory_rows WHERE {id:String} != '' AND trace_id = {id:String}
)
GROUP BY trace_id
"""
_FOUND = "arrayAll(word -> position(words, word) > 0, {words:Array(String)})"
_PROGRESS = """
SELECT countIf(wanted) AS total, countIf(wanted AND done) AS n_done, sum(n_logged) AS looked_at FROM ($traces)
"""
_OF_A_KIND = "trace_id IN (SELECT trace_id FROM run_outcomes FINAL WHERE is_current AND task_kind = {kind:String})"
_NO_OUTCOME = "trace_id IN (SELECT trace_id FROM run_outcomes FINAL WHERE is_current AND outcome = 'unknown')"
# Of the newest traces, to rank them. A run's outcome is stored after the run is queued.
_OUTCOMES = """
run_outcomes FINAL WHERE is_current AND stored_at >= (
    SELECT toDateTime(min(queued_at))
    FROM (SELECT queued_at FROM queue_rows ORDER BY queued_at DESC LIMIT {newest:UInt64})
)
"""
# A corrected run becomes an example for its kind, so it helps as many runs as fail there, or fail in its way.
_BY_KIND = f"""
SELECT trace_id, any(failures) AS alike
FROM (SELECT trace_id, task_kind FROM {_OUTCOMES} AND outcome = 'failure') AS runs
INNER JOIN ({FAILURES_BY_KIND}) AS kinds USING task_kind
GROUP BY trace_id
"""
_BY_CAUSE = """
SELECT trace_id, alike FROM system.one ARRAY JOIN {failed:Array(String)} AS trace_id, {sizes:Array(UInt64)} AS alike
"""
# The label of a run teaches the judge most where it is least sure, or has no verdict.
_PAGE = f"""
SELECT trace_id, title AS task, size AS n_steps, signs AS signals, done, edits AS n_edits, others, alike AS helps,
    doubt
FROM ($traces) AS traces LEFT JOIN ($alike) AS failed USING trace_id
LEFT JOIN (SELECT trace_id, doubt FROM {_OUTCOMES} AND doubt > 0 LIMIT 1 BY trace_id) AS judged USING trace_id
WHERE wanted AND ({{status:String}} = 'all' OR done = ({{status:String}} = 'done'))
ORDER BY {{by_doubt:Bool}} * doubt DESC, helps * (others = 0) DESC,
    4 * has(signs, 'negative') + 3 * has(signs, 'regenerated') + 2 * has(signs, 'reward_0')
        + has(signs, 'tool_error') DESC,
    others, doubt DESC, place DESC, trace_id
LIMIT {{size:UInt32}} OFFSET {{offset:UInt64}}
"""


class QueueFilters(BaseModel):
    annotator: str = Field("", max_length=200)
    status: Literal["todo", "done", "all"] = "todo"
    signal: Literal["", "negative", "regenerated", "tool_error", "reward_0", "no_outcome"] = ""
    kind: str = ""
    cause: str = ""
    """The description of one of the kind's groups of failures."""
    text: str = Field("", max_length=500)
    history: bool = False
    """Look at all traces, and not only the newest."""
    page: int = Field(0, ge=0)


class QueueItem(BaseModel):
    trace_id: str
    task: str
    n_steps: int
    signals: list[str]
    done: bool
    n_edits: int
    others: int
    """How many other annotators have corrected it."""
    helps: int
    """How many failed runs are of its kind or, where a kind is chosen, fail in its way."""
    doubt: float
    """Of a run with no outcome, how unsure the judge is, up to 1. Else 0."""


class Queue(BaseModel):
    total: int
    """The traces that match, done or not."""
    n_done: int
    newest: int | None
    """How many traces were looked at, if there may be older ones."""
    items: list[QueueItem]
    page: int
    """The last one, if a later one was asked for."""
    more: bool


def read_queue(store: Store, filters: QueueFilters, groups: Mapping[str, list[str]] | None = None) -> Queue:
    """`groups` has the ids of the chosen kind's failed runs, by the way in which they fail."""
    words = _folded(filters.text).split()
    sizes = {each: len(ids) for cause, ids in (groups or {}).items() if filters.cause in ("", cause) for each in ids}
    chosen = "has({failed:Array(String)}, trace_id)" if filters.cause else _OF_A_KIND if filters.kind else "1"
    by_doubt = filters.signal == "no_outcome"
    traces = compose(_TRACES, found=_FOUND if words else "1", chosen=f"{chosen} AND {_NO_OUTCOME if by_doubt else 1}")
    alike = _BY_CAUSE if filters.kind else _BY_KIND
    params = filters.model_dump() | {"words": words, "id": filters.text.strip()}
    params |= {"failed": list(sizes), "sizes": list(sizes.values()), "by_doubt": by_doubt}
    params["newest"] = 2**40 if filters.history else NEWEST
    total, n_done, looked_at = store.query(compose(_PROGRESS, traces=traces), **params)[0].values()
    listed = {"all": total, "done": n_done, "todo": total - n_done}[filters.status]
    page = min(filters.page, max(listed - 1, 0) // PAGE_SIZE)
    listing = compose(_PAGE, traces=traces, alike=alike)
    return Queue(
        total=total,
        n_done=n_done,
        newest=NEWEST if looked_at == params["newest"] else None,
        items=store.rows(QueueItem, listing, **params, size=PAGE_SIZE, offset=page * PAGE_SIZE),
        page=page,
        more=listed > (page + 1) * PAGE_SIZE,
    )


def queue_row(run: Run) -> dict[str, object]:
    """A run is queued when it begins to arrive, and again at each feedback. Other events leave it in its place."""
    trajectory, feedback = run.trajectory, [e.ingested_at for e in run.events if e.event_type == "feedback"]
    return {
        "queued_at": max(feedback, default=min(event.ingested_at for event in run.events)),
        "ingested_at": run.arrived_at,
        "trace_id": trajectory.id,
        "user_id": trajectory.user_id,
        "task": trajectory.task_description[:300],
        "n_steps": len(trajectory.steps),
        "signals": trajectory.signals,
        "words": searched_words(run),
    }


def searched_words(*runs: Run) -> str:
    """The id, all that the user said and that the agent said, thought or called, and errors. Each word stands once."""
    texts = []
    for run in runs:
        trajectory = run.trajectory
        texts += [run.unit_id, *(event.content for event in run.events if event.event_type == "user_input")]
        texts += [call.result.content[:_ERROR_CHARS] for call in run.calls if call.failed]
        for step in run.steps:
            texts += [trajectory.action(step.number), as_text(step.fields.get("thought"))]
    return " ".join(dict.fromkeys(_folded(" ".join(texts)).split()))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()
