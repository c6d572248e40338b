"""From a pool to the hits under one config."""

import math
from dataclasses import dataclass

import numpy as np

from loop_client.results.search import Hit, Mode, RagConfig
from loop_pipeline.search.entries import passage_at
from loop_pipeline.search.ranking.fusion import Parts, hybrid_evidence, keyword_evidence, lift, total, vector_evidence
from loop_pipeline.search.ranking.memories import is_the_query, memory_evidence
from loop_pipeline.search.ranking.pool import Pool


@dataclass(frozen=True)
class Ranking:
    """Every entry of a pool, best first."""

    pool: Pool
    places: list[int]
    """Of each one's best passage in the pool."""
    parts: Parts
    scores: list[float]
    returned: int
    """How many are hits under the config."""

    def hits(self) -> list[Hit]:
        return list(map(self.hit, range(self.returned)))

    def hit(self, rank: int) -> Hit:
        place = self.places[rank]
        segment, number = self.pool.passages[place]
        entry = self.pool.entry(place)
        return Hit(
            knowledge_id=entry.knowledge_id,
            text=passage_at(entry.text, int(segment.starts[number])).strip(),
            score=self.scores[rank],
            tags=entry.tags,
            source_type=entry.source_type,
            source_event_ids=entry.source_event_ids,
            date=entry.date,
            conversations=entry.conversations,
        )


def rank(pool: Pool, mode: Mode, config: RagConfig) -> Ranking:
    if not pool.passages:
        return Ranking(pool, [], {}, [], 0)
    threshold = 0 if mode == "keyword" else config.similarity_threshold
    if mode == "hybrid":
        parts = hybrid_evidence(pool, config.keyword_weight)
        cut = math.atanh(threshold) if abs(threshold) < 1 else threshold * math.inf
    else:
        parts, cut = vector_evidence(pool) if mode == "vector" else keyword_evidence(pool), threshold

    best: dict[str, int] = {}
    for place in np.argsort(-total(parts), kind="stable").tolist():
        best.setdefault(pool.ids[place], place)
    has_own = any(pool.entry(place).owner for place in best.values())
    if has_own and not (best := {entry: place for entry, place in best.items() if not is_the_query(pool, place)}):
        return Ranking(pool, [], {}, [], 0)
    places = np.array([best[entry] for entry in sorted(best)])
    parts = {name: values[places] for name, values in parts.items()}
    if pool.feedback and (query := pool.query.vector) is not None:
        before = total(parts)
        parts["feedback"] = pool.feedback.rescore(pool.query.masked, query, sorted(best), before, cut) - before
    if has_own:
        parts["memory"] = memory_evidence(pool, places.tolist(), total(parts), cut)
    if mode == "hybrid":
        parts["lift"] = lift(total(parts))

    evidence = total(parts)
    scores = np.tanh(evidence) if mode == "hybrid" else np.minimum(evidence, 1) if mode == "vector" else evidence
    scores = (
        (np.maximum(scores, 0) if mode == "keyword" else scores).astype(float).round(6)
    )  # so that every process agrees, however its segments are laid out
    order = np.argsort(-evidence.round(5), kind="stable")
    returned = int((scores[order[: config.top_k]] >= threshold).sum())
    parts = {name: values[order] for name, values in parts.items()}
    return Ranking(pool, places[order].tolist(), parts, scores[order].tolist(), returned)
