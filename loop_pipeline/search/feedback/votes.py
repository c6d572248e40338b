"""Votes: the searches that were rated, or found nothing. The `learned_queries` stage stores each with no text."""

import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import numpy as np

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.hashing import content_id
from loop_pipeline.models.embedding.embedder import Embedder
from loop_pipeline.search.config.model import embedders_for, model_recipe
from loop_pipeline.search.packing import pack, unpack
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.tuning import METRIC_ROWS
from loop_pipeline.text.terms import terms

METRICS = """
SELECT trace_id AS unit_id,
    cityHash64(metric_id, query, user_id, ifNull(accepted, 2), used_ids, ingested_at) AS item,
    toDate(created_at) AS day, stored_at
FROM metric_rows FINAL
"""

# A verdict is about the entries that the answer used or, where that is not known, about the first hit.
_SEARCHES = compose(
    """
SELECT concat(trace_id, '/', searches.metric_id) AS metric_id, trace_id, user_id, rater, query,
    lower(hex(sipHash128(query))) AS query_hash, created_at, ingested_at, revision,
    if(notEmpty(used_ids), used_ids, arraySlice(retrieved_ids, 1, 1)) AS knowledge_ids,
    if(empty(knowledge_ids) OR trimBoth(query) = '', 0, ifNull(2 * accepted - 1, 0)) AS vote,
    vote != 0 OR (ifNull(hits, 1) = 0 AND trimBoth(query) != '' AND NOT overridden) AS teaches
FROM metric_rows AS searches FINAL
WHERE trace_id IN traces AND $remembered
""",
    remembered=METRIC_ROWS.remembered,
)
_STORED = """
SELECT query_hash, anyIf(vector, vector != '') AS packed FROM query_votes
WHERE model = {model:String} AND query_hash IN hashes GROUP BY query_hash
"""
# A vote's row is written again whenever its conversation grows, so its key is of its content.
_KEY = "cityHash64(query_hash, metric_id, user_id, rater, knowledge_ids, vote, terms)"
_KEYS = f"""
SELECT groupArray({_KEY}) FROM query_votes FINAL PREWHERE model = {{model:String}}
WHERE ifNull(created_at < {{before:Nullable(DateTime64(6, 'UTC'))}}, true)
"""
# FINAL would read every vector.
_VOTES = f"""
SELECT {_KEY} AS key, query_hash, user_id, rater, trace_id, knowledge_ids, vote, vector, terms, created_at
FROM query_votes PREWHERE model = {{model:String}} AND key IN (SELECT toUInt64(value) FROM keys)
"""


@dataclass(frozen=True, slots=True)
class Vote:
    query_hash: str
    voter: str
    """A hash of the user who voted. Empty for an anonymous one."""
    trace_id: str
    knowledge_ids: list[str]
    vote: int
    """1 or -1, or 0 for a search that found nothing."""
    vector: np.ndarray
    terms: list[int]
    created_at: datetime


@dataclass(frozen=True, eq=False)
class Votes:
    """The stored votes of one vector space, in memory. With `before`, only those on searches before then."""

    space: str
    before: datetime | None = None
    by_key: dict[int, Vote | None] = field(default_factory=dict)
    """None for a row that teaches nothing."""

    @property
    def all(self) -> list[Vote]:
        return [vote for vote in self.by_key.values() if vote]

    def refreshed(self, store: Store) -> "Votes":
        """Reads only the rows that are new. Returns `self` if nothing has changed."""
        keys = set(store.value(_KEYS, model=self.space, before=self.before))
        if keys == self.by_key.keys():
            return self
        new = keys - self.by_key.keys()
        by_key = self.by_key | dict.fromkeys(new)
        for key in self.by_key.keys() - keys:
            del by_key[key]
        for row in store.stream(_VOTES, model=self.space, keys=set(map(str, new))) if new else ():
            key, packed, user_id, rater = map(row.pop, ("key", "vector", "user_id", "rater"))
            voter = rater or (user_id and content_id(user_id))
            by_key[key] = Vote(**row, voter=voter, vector=unpack(packed)[0]) if packed else None
        return replace(self, by_key=by_key)


@dataclass(frozen=True)
class _RatedSearch:
    metric_id: str
    trace_id: str
    user_id: str
    rater: str
    query: str
    query_hash: str
    knowledge_ids: list[str]
    vote: int
    teaches: bool
    created_at: datetime
    ingested_at: datetime
    revision: datetime


def learning_stages(store: Store, settings: Settings) -> list[Stage]:
    work, recipe = partial(record_votes, store, settings), f"2 {model_recipe(settings)}"
    return [Stage("learned_queries", METRICS, work, recipe, batch_size=1000, derived=True)]


def term_hashes(text: str) -> list[int]:
    return sorted({zlib.crc32(term.encode()) for term in terms(text)})


def record_votes(store: Store, settings: Settings, batch: Batch) -> Report:
    searches = store.rows(_RatedSearch, _SEARCHES, traces=batch.unit_ids)
    counts = Counter(votes_for=sum(s.vote > 0 for s in searches), votes_against=sum(s.vote < 0 for s in searches))
    for space, embedder in embedders_for(store, settings).items():
        counts["queries_embedded"] += _write(store, embedder, space, searches)
    return Report(counts)


def _write(store: Store, embedder: Embedder, space: str, searches: list[_RatedSearch]) -> int:
    """A search that teaches nothing gets a row only if its query has one, which may be a vote that it must replace."""
    stored = store.query(_STORED, model=space, hashes={search.query_hash for search in searches})
    vectors = {row["query_hash"]: row["packed"] for row in stored}
    if new := {s.query_hash: s.query for s in searches if s.teaches and not vectors.get(s.query_hash)}:
        vectors.update(zip(new, map(pack, embedder.embed_queries(list(new.values()))), strict=True))
    rows = (
        {name: value for name, value in vars(search).items() if name not in ("query", "teaches")}
        | {"model": space}
        | ({"vector": vectors[search.query_hash], "terms": term_hashes(search.query)} if search.teaches else {})
        for search in searches
        if search.query_hash in vectors
    )
    store.insert("query_votes", rows)
    return len(new)
