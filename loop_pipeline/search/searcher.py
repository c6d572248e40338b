"""The one path of a query, from the Python client, HTTP, MCP, the CLI and evaluation alike.

The query is embedded while the store is checked for changes. The indexes then nominate a pool of passages, which is
ranked under a config.
"""

from collections.abc import Sequence, Set
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import Any, get_args

import numpy as np

from loop_client.results.search import Hit, Mode, RagConfig
from loop_pipeline.errors import InvalidInput, Outage
from loop_pipeline.knowledge.topics.tree import entries_in
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.search.audience import Audience
from loop_pipeline.search.config.model import VectorSpace
from loop_pipeline.search.config.serving import serving_config, trial_unit
from loop_pipeline.search.follow_ups import message_before
from loop_pipeline.search.indexes.index import IndexView
from loop_pipeline.search.ranking.hits import Ranking, rank
from loop_pipeline.search.ranking.keywords import KeywordQuery
from loop_pipeline.search.ranking.pool import Pool, QueryText, gather
from loop_pipeline.search.ranking.similarity import chance_level, nonsense_vector
from loop_pipeline.search.snapshots import Snapshot, SnapshotReader
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.text.masking import mask

__all__ = ["MAX_TOP_K", "Hit", "Mode", "PrivateHit", "Retrieval", "Searcher"]

MAX_TOP_K = 1000


class PrivateHit(Hit):
    owner: str
    """A user's id, or `unnamed:` and the trace id of a conversation that named no user."""


@dataclass(frozen=True)
class Retrieval:
    """One search and its result."""

    config: RagConfig
    hits: list[Hit]
    event: dict[str, Any]
    """The `retrieval` event that records it, not yet logged."""
    ranking: Ranking


@dataclass(frozen=True)
class _Prepared:
    """A query, made ready for one snapshot and audience."""

    snapshot: Snapshot
    view: IndexView
    mode: Mode
    texts: list[QueryText]
    chance: float

    def pool(self, viewer: Viewer | None, top_k: int, tags: Sequence[str], among: Set[str] | None = None) -> Pool:
        """With no viewer, feedback has no part in it."""
        feedback = self.snapshot.feedback_for(viewer) if viewer else None
        return gather(self.view.filtered(tags, among), self.texts, self.chance, feedback, top_k)


class Searcher:
    """Meant to live long, since it holds the indexes. Threads may share one. It logs nothing.

    For evaluation, it can use another `model` that has vectors, no `learning`, or only the `votes_before` a time.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        model: str = "",
        learning: bool = True,
        votes_before: datetime | None = None,
    ) -> None:
        self._store, self._settings = store, settings
        self._snapshots = SnapshotReader(
            store, settings, model, learning and settings.learn_from_feedback, votes_before
        )

    def config(self, *, segment: str = "", user_id: str = "", trace_id: str = "") -> RagConfig:
        return serving_config(self._store, self._settings, segment=segment, user_id=user_id, trace_id=trace_id)

    def search(
        self,
        query: str,
        *,
        trace_id: str = "",
        turn_id: str = "",
        top_k: int | None = None,
        mode: Mode = "hybrid",
        tags: Sequence[str] | None = None,
        user_id: str = "",
        segment: str = "",
        previous: str | None = None,
        topic: str | None = None,
        config: RagConfig | None = None,
    ) -> Retrieval:
        """The best entries that the user may see, under `config` or else the one in force.

        `previous` is the user's message before the query, by default the one that the trace has logged.
        """
        if bool(trace_id) != bool(turn_id):
            raise InvalidInput("Give both trace_id and turn_id to log a search, or neither to leave no record.")
        self._check(query, "" if previous is None else previous, mode, tags, top_k, user_id, segment)

        check = self._snapshots.check()
        previous = message_before(self._store, trace_id, turn_id, query) if previous is None else previous
        viewer = Viewer.of(self._settings, user_id, trace_id, segment)
        prepared = self._prepare(query, previous, mode, Audience.of(viewer), check)
        config = config or prepared.snapshot.configs.choose(segment, trial_unit(self._settings, user_id, trace_id))
        top_k, tags = top_k or config.top_k, config.tag_filter if tags is None else tags
        pool = prepared.pool(viewer, top_k, tags, entries_in(self._store, topic, viewer) if topic else None)
        ranking = rank(pool, mode, config.model_copy(update={"top_k": top_k}))
        hits = ranking.hits()

        overridden = {
            "top_k": top_k != config.top_k,
            "tags": set(tags) != set(config.tag_filter),
            "mode": mode != "hybrid",
            "topic": bool(topic),
        }
        metadata = {
            "retrieved_ids": [hit.knowledge_id for hit in hits],
            "retrieved_scores": [hit.score for hit in hits],
            "config_version": config.version,
            "top_k": top_k,
            "similarity_threshold": config.similarity_threshold,
            "mode": mode,
            "overrides": [name for name in overridden if overridden[name]],
        }
        event = {"event_type": "retrieval", "content": query, "metadata": metadata}
        turn = {"trace_id": trace_id, "turn_id": turn_id, "user_id": user_id, "segment": segment}
        return Retrieval(config, hits, event | turn, ranking)

    def search_private(
        self,
        query: str,
        *,
        top_k: int | None = None,
        mode: Mode = "hybrid",
        tags: Sequence[str] | None = None,
        user_id: str = "",
        segment: str = "",
        previous: str = "",
    ) -> list[PrivateHit]:
        """The matching private entries that `search` withholds from this user. For the operator: never serve them."""
        self._check(query, previous, mode, tags, top_k, user_id, segment)
        audience = Audience.withheld_from(Viewer.of(self._settings, user_id))
        prepared = self._prepare(query, previous, mode, audience, self._snapshots.check())
        config = prepared.snapshot.configs.choose(segment, trial_unit(self._settings, user_id, ""))
        config = config.model_copy(update={"top_k": top_k or config.top_k})
        pool = prepared.pool(None, config.top_k, config.tag_filter if tags is None else tags)
        ranking = rank(pool, mode, config)
        hits = zip(ranking.hits(), ranking.places, strict=False)
        return [PrivateHit(**dict(hit), owner=pool.entry(place).owner) for hit, place in hits]

    def hits_under(self, query: str, configs: Sequence[RagConfig], viewer: Viewer | None = None) -> list[list[Hit]]:
        """What a hybrid search would return under each config, at little more than the cost of one."""
        self._check(query, "", "hybrid", None, None)
        viewer = viewer or Viewer.of(self._settings)
        prepared = self._prepare(query, "", "hybrid", Audience.of(viewer), self._snapshots.check())
        top_k = max((config.top_k for config in configs), default=1)
        filters = {tuple(config.tag_filter) for config in configs}
        pools = {tags: prepared.pool(viewer, top_k, tags) for tags in filters}
        return [rank(pools[tuple(config.tag_filter)], "hybrid", config).hits() for config in configs]

    def _check(
        self, query: str, previous: str, mode: str, tags: Sequence[str] | None, top_k: int | None, *names: str
    ) -> None:
        tags = () if tags is None else tags
        if top_k is not None and (type(top_k) is not int or not 1 <= top_k <= MAX_TOP_K):
            raise InvalidInput(f"top_k must be a whole number from 1 to {MAX_TOP_K}.")
        if not isinstance(query, str) or not query.strip():
            raise InvalidInput("The query is empty. Give some text to search for.")
        if isinstance(tags, str) or not all(isinstance(text, str) for text in (previous, *names, *tags)):
            raise InvalidInput("tags must be a list of strings, and user_id, segment and previous each a string.")
        for name, text in {"query": query, "previous message": previous}.items():
            if len(text) > (limit := self._settings.max_query_chars):
                raise InvalidInput(
                    f"The {name} has {len(text):,} characters, and the limit is {limit:,}. "
                    "Shorten it, or raise LOOP_MAX_QUERY_CHARS."
                )
        if mode not in get_args(Mode):
            raise InvalidInput(f"There is no search mode {mode!r}. Use keyword, vector or hybrid.")
        try:
            "".join((query, previous, *names, *tags)).encode()
        except UnicodeEncodeError:
            raise InvalidInput("The search holds broken Unicode (a lone surrogate). Send it as UTF-8.") from None

    def _prepare(self, query: str, previous: str, mode: Mode, audience: Audience, check: Future[Snapshot]) -> _Prepared:
        """Embeds with the model of the last search while the check runs, and again should the model have changed."""
        given, last = [query, previous] if previous.strip() else [query], self._snapshots.last
        masked = given if mode == "keyword" else list(map(mask, given))  # as entries and votes are
        embedded: dict[VectorSpace, tuple[list[np.ndarray], np.ndarray]] = {}
        if mode != "keyword" and last and last.index.has_vectors:
            try:
                embedded[last.space] = self._embed(masked, last.space)
            except Outage:
                if check.result().space == last.space:
                    raise
        snapshot = check.result()
        view = snapshot.index.seen_by(audience)
        keywords = [None if mode == "vector" else KeywordQuery(text, view) for text in given]
        if mode == "keyword" or not view.chunks:
            return _Prepared(snapshot, view, mode, list(map(QueryText, masked, keywords, repeat(None))), chance=0)
        vectors, nonsense = embedded.get(snapshot.space) or self._embed(masked, snapshot.space)
        return _Prepared(
            snapshot, view, mode, list(map(QueryText, masked, keywords, vectors)), chance_level(nonsense, view.centre)
        )

    def _embed(self, texts: list[str], space: VectorSpace) -> tuple[list[np.ndarray], np.ndarray]:
        """The texts' vectors, and the model's vector for nonsense."""
        try:
            embedder = get_embedder(space.model, self._settings)
            if space.fingerprint not in ("", embedder.fingerprint):
                raise Outage(
                    f"{space.model} is no longer the model that embedded the entries. "
                    "If it was retrained, embed them again with `loop backfill --force`."
                )
            return list(embedder.embed_queries(texts)), nonsense_vector(embedder)
        except Outage as error:
            raise Outage(f"The query cannot be embedded, though keyword mode still works. {error}") from error
