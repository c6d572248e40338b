"""The knowledge browser: from a topic or a user to entries, and from an entry to its sources and searches."""

import unicodedata
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from loop_pipeline.advice.entries import LEARNED
from loop_pipeline.knowledge.curation.entries import read_entries
from loop_pipeline.knowledge.entries.update import wordings_of
from loop_pipeline.knowledge.topics.tree import entries_in, list_topics
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.service import Service
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.text.masking import mask
from loop_pipeline.web.pages import render

PAGE = 50
MOST_COUNTED = 10_000
Page = Annotated[int, Field(ge=1, le=1_000_000)]
Source = Literal["", "conversation", "tool_output", "user_feedback", "user_fact", "document", "curated", "procedure"]
Status = Literal["current", "held", "retired", "replaced", "withdrawn"]

_FILTERS = {
    "status": "status = {status:String}",
    "source": "source_type = {source:String}",
    "user": "owner = {user:String}",
    "topic": "knowledge_id IN members",
    "q": """arrayAll(
        word -> position(lowerUTF8(normalizeUTF8NFKC(concat(text, ' ', arrayStringConcat(tags, ' ')))), word) > 0,
        {words:Array(String)}
    ) OR knowledge_id = {q:String}""",
}
"""They are joined by AND in this order, so an id finds its entry whatever else is chosen."""
_COUNT = "SELECT count() FROM (SELECT 1 FROM knowledge_entries FINAL WHERE text != '' AND $matches LIMIT {most:UInt32})"
_ENTRIES = """
SELECT knowledge_id, leftUTF8(text, 300) AS opening, lengthUTF8(text) > 300 AS is_cut, tags, source_type, owner, status,
    conversations, updated_at
FROM knowledge_entries FINAL WHERE text != '' AND $matches
ORDER BY updated_at DESC, knowledge_id LIMIT {limit:UInt32} OFFSET {offset:UInt64}
"""
# Without FINAL, which would merge the whole table. Those of these versions that are current open the list.
_IS_AMONG_LATEST = """
(knowledge_id, revision) IN (
    SELECT knowledge_id, revision FROM knowledge_entries WHERE $matches
    ORDER BY updated_at DESC, knowledge_id LIMIT 3 * ({offset:UInt64} + {limit:UInt32})
)
"""
_CLAIMS = """
SELECT unit_id, source_event_ids, source_trace_ids FROM (
    SELECT * FROM knowledge_claims WHERE knowledge_id IN ids ORDER BY revision DESC LIMIT 1 BY knowledge_id, unit_id
)
WHERE text != '' ORDER BY updated_at DESC, unit_id LIMIT {limit:UInt32}
"""
_EVENTS = """
SELECT event_id, trace_id, turn_id, event_type, tool_name, toValidUTF8(content) AS content, timestamp FROM events
WHERE unit_id IN units AND concat(unit_id, '\n', event_id) IN pairs
ORDER BY timestamp, ingested_at, position LIMIT 1 BY unit_id, event_id
"""
_SEARCHES = """
SELECT query, indexOf(retrieved_ids, {id:String}) AS rank, has(used_ids, {id:String}) AS used, accepted, regenerated,
    rag_config_version, created_at, count() OVER () AS found, sum(used) OVER () AS times_used
FROM retrieval_metrics WHERE has(retrieved_ids, {id:String})
ORDER BY created_at DESC, metric_id LIMIT {limit:UInt32}
"""
_PROCEDURES = "SELECT * FROM procedure_rows FINAL WHERE knowledge_id IN ids"


class EntryFilters(BaseModel, str_strip_whitespace=True):
    q: str = Field("", max_length=1000)
    source: Source = ""
    status: Status = "current"
    user: str = ""
    topic: str = ""
    page: Page = 1


def add_routes(routes: APIRouter, service: Callable[[], Service]) -> None:
    @routes.get("/knowledge")
    def entries(request: Request, filters: Annotated[EntryFilters, Query()]) -> Response:
        store, viewer = service().store, Viewer.of(service().settings)
        found, matches = _matching(store, filters, viewer)
        rows, more = found[:PAGE], len(found) > PAGE
        return render(
            request,
            "dashboard/entries.html",
            filters=filters,
            chosen=filters.model_dump(exclude_defaults=True, exclude={"page"}),
            entries=rows,
            procedures=_procedures(store, {row["knowledge_id"] for row in rows}),
            matches=matches,
            most_counted=MOST_COUNTED,
            more=more,
            topics=list_topics(store, viewer),
            source_types=get_args(Source)[1:],
            statuses=get_args(Status),
        )

    @routes.get("/knowledge/new")
    def new_entry(request: Request, question: str = "", user: str = "", tags: str = "") -> Response:
        return render(request, "dashboard/new_entry.html", question=question, user=user, tags=tags)

    @routes.get("/knowledge/{knowledge_id}")
    def entry(request: Request, knowledge_id: str) -> Response:
        store = service().store
        shown_at = store.now()
        if not (entry := read_entries(store, {knowledge_id}).get(knowledge_id)):
            cause = "There is no such entry. It may have expired, or been erased."
            return render(request, "refused.html", 404, cause=cause)
        procedure = _procedures(store, {knowledge_id}).get(knowledge_id)
        cited = [*procedure["rule_ids"], *procedure["pitfall_ids"]] if procedure else []
        others = read_entries(store, {entry.replaced_by, *cited})
        return render(
            request,
            "dashboard/entry.html",
            entry=entry,
            shown_at=shown_at,
            successor=others.get(entry.replaced_by),
            procedure=procedure,
            cited=[others[known] for known in cited if known in others],
            decisions=service().knowledge.decisions(knowledge_id, PAGE),
            searches=store.query(_SEARCHES, id=knowledge_id, limit=PAGE),
            limit=PAGE,
            **_sources(store, knowledge_id),
        )

    @routes.get("/review")
    def review(request: Request, page: Annotated[Page, Query()] = 1) -> Response:
        shown_at, queue = service().store.now(), service().knowledge.review(PAGE, (page - 1) * PAGE)
        more = queue.total > page * PAGE
        return render(request, "dashboard/review.html", queue=queue, page=page, more=more, shown_at=shown_at)


def _matching(store: Store, filters: EntryFilters, viewer: Viewer) -> tuple[list[dict[str, Any]], int]:
    """The page's entries with the next one, and how many match, up to one more than `MOST_COUNTED`."""
    params = dict(filters, limit=PAGE + 1, offset=(filters.page - 1) * PAGE)
    params["words"] = unicodedata.normalize("NFKC", filters.q).lower().split()
    params["members"] = entries_in(store, filters.topic, viewer) if filters.topic else frozenset()
    matches = "(" + " AND ".join(sql for name, sql in _FILTERS.items() if params[name]) + ")"
    among_latest = compose(_IS_AMONG_LATEST, matches=matches)
    found = [] if filters.q else store.query(compose(_ENTRIES, matches=among_latest), **params)  # words read all texts
    if len(found) <= PAGE:
        found = store.query(compose(_ENTRIES, matches=matches), **params)
    if len(found) <= PAGE and filters.page == 1:
        return found, len(found)
    return found, store.value(compose(_COUNT, matches=matches), **params, most=MOST_COUNTED + 1)


def _procedures(store: Store, ids: set[str]) -> dict[str, dict[str, Any]]:
    return {row["knowledge_id"]: row for row in store.query(_PROCEDURES, ids=ids)}


def _sources(store: Store, knowledge_id: str) -> dict[str, Any]:
    """An event's id means something only within its conversation. What sums many of those up names just the traces."""
    claims = store.query(_CLAIMS, ids=wordings_of(store, knowledge_id), limit=PAGE)
    told = [claim for claim in claims if not claim["unit_id"].startswith(LEARNED)]
    pairs = {f"{claim['unit_id']}\n{event_id}" for claim in told for event_id in claim["source_event_ids"]}
    events = store.query(_EVENTS, units={claim["unit_id"] for claim in told}, pairs=pairs)
    return {
        "events": [row | {"content": mask(row["content"])} for row in events],
        "event_count": len(pairs),
        "traces": [trace for claim in claims if claim not in told for trace in claim["source_trace_ids"]][:PAGE],
    }
