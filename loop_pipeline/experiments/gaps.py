"""The queries that the knowledge still cannot answer, grouped as topics are."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from loop_pipeline.errors import LoopError
from loop_pipeline.experiments.report import records, run_report
from loop_pipeline.knowledge.topics.grouping import Group, group_texts
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.store import Store
from loop_pipeline.text.overlap import LIGHT_TERMS
from loop_pipeline.text.terms import terms

MOST_QUERIES = 200  # each is embedded, and searched again
_CLOSE_MATCH, _MOST_TERMS = 0.9, 0.7  # an entry that only shares the subject often scores 0.8


@dataclass(frozen=True)
class UnansweredGroup:
    name: str
    queries: list[dict[str, Any]]
    """Rows of the report `unanswered_queries`, the most frequent first."""

    @property
    def searches(self) -> int:
        return sum(row["searches"] for row in self.queries)


@dataclass(frozen=True)
class UnansweredQueries:
    groups: list[UnansweredGroup]
    """The one with the most searches first."""
    more: int
    """Rarer queries, which were not looked at."""
    fault: str = ""
    """Why the queries could be neither searched again nor grouped, if so."""


def open_gaps(store: Store, searcher: Searcher, first: date, last: date, segment: str | None) -> UnansweredQueries:
    """A query is left out once an entry answers it."""
    report = run_report(store, "unanswered_queries", first, last, segment)
    rows = [row for row in records(report.head(MOST_QUERIES)) if row["latest_wording"].strip()]
    fault = ""
    try:
        rows = [row for row in rows if not _is_answered(searcher, row, segment)]
        groups = _grouped(store, rows)
    except LoopError as error:
        groups, fault = [Group("", list(range(len(rows))))], str(error)
    gaps = [UnansweredGroup(group.name, [rows[member] for member in sorted(group.members)]) for group in groups]
    return UnansweredQueries(gaps, max(len(report) - MOST_QUERIES, 0), fault)


def _is_answered(searcher: Searcher, row: dict[str, Any], segment: str | None) -> bool:
    """By a hit that is close or has most of its terms, and was not rejected for it or was rewritten since."""
    query = row["latest_wording"]
    asked = set(terms(query)) - LIGHT_TERMS or set(terms(query))
    hits = searcher.search(query, user_id=row["only_user"], segment=segment or "").hits
    return any(
        (hit.score >= _CLOSE_MATCH or len(asked.intersection(terms(hit.text))) >= _MOST_TERMS * len(asked))
        and (hit.knowledge_id not in row["rejected_ids"] or (hit.date and hit.date > row["last_seen"]))
        for hit in hits
    )


def _grouped(store: Store, rows: list[dict[str, Any]]) -> list[Group]:
    if not rows:
        return []
    texts = [row["latest_wording"] for row in rows]
    embedder = get_embedder(serving_model(store, store.settings), store.settings)
    return group_texts(texts, embedder.embed_queries(texts), embedder, [row["searches"] for row in rows])
