"""Votes as examples of what an entry does and does not answer, weighted so that nobody counts twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loop_pipeline.search.feedback.votes import Vote

_REWORDING = 0.92  # the cosine from which two anonymous queries are taken for one person's
_PADDED = 0.7  # the same, for two that differ only in terms which no other query has, such as a counter
_LEAST_BUDGET = 3  # thumbs, which any voter may weigh in all
_COMPARED = 256  # the latest queries of an entry, which bounds the time that this takes


@dataclass(frozen=True)
class WeightedVotes:
    """Parallel arrays, with an element for each voter, query and entry. Queries and entries go by their numbers."""

    voters: np.ndarray
    queries: np.ndarray
    entries: np.ndarray
    weights: np.ndarray

    def capped(self) -> "WeightedVotes":
        """A voter weighs at most 1 on an entry, and in all no more than the third heaviest voter does."""
        _, pairs = np.unique(self.voters << 32 | self.entries, return_inverse=True)
        weights = self.weights / np.maximum(np.bincount(pairs, self.weights)[pairs], 1)
        totals = np.bincount(self.voters, weights, minlength=3)
        budget = max(np.sort(totals)[-3], _LEAST_BUDGET)
        return replace(self, weights=weights / np.maximum(totals[self.voters] / budget, 1))

    def __add__(self, other: "WeightedVotes") -> "WeightedVotes":
        return WeightedVotes(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def only(self, voters: np.ndarray) -> "WeightedVotes":
        """Those of the voters that this mask keeps."""
        return WeightedVotes(*(column[voters[self.voters]] for column in vars(self).values()))

    def totals(self, entries: int) -> np.ndarray:
        return np.bincount(self.entries, self.weights, entries)


@dataclass(frozen=True)
class VoteTally:
    """What the votes say, once those for and against an entry on one query have cancelled out."""

    ids: list[str]
    queries: list[Vote]
    """A vote on each distinct query, the latest first."""
    accepted: WeightedVotes
    rejected: WeightedVotes
    named: np.ndarray
    """By voter, whether it is a user."""
    unanswered: dict[int, int]
    """The queries for which no entry was accepted, the latest first, each with a voter who asked it."""

    @classmethod
    def of(cls, votes: Iterable[Vote], centre: np.ndarray, pool_from: int | None) -> "VoteTally":
        """A voter is a user, or all anonymous users together.

        While fewer than `pool_from` users have voted, there is little else to learn from, and each anonymous
        conversation is a voter, together with those that repeat its query. `centre` is what all vectors have in common.
        """
        latest = sorted(votes, key=lambda vote: (vote.created_at, vote.query_hash, vote.voter), reverse=True)
        is_pooled = pool_from is not None and len({vote.voter for vote in latest if vote.vote} - {""}) >= pool_from
        askers = {} if is_pooled else _askers([vote for vote in latest if not vote.voter], centre)
        in_trace: dict[str, str] = {}
        ids: dict[str, int] = {}
        voters: dict[tuple[str, str], int] = {}
        queries: dict[str, tuple[int, int, Vote]] = {}
        cast: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for vote in latest:
            asker = "" if vote.voter else in_trace.setdefault(vote.trace_id, askers.get(vote.query_hash, ""))
            voter = voters.setdefault((vote.voter, asker), len(voters))
            query, _, _ = queries.setdefault(vote.query_hash, (len(queries), voter, vote))
            for entry in vote.knowledge_ids:
                cast[query, ids.setdefault(entry, len(ids))][voter] += vote.vote
        accepted: list[tuple[int, int, int, float]] = []
        rejected = accepted.copy()
        for (query, number), said in cast.items():
            if lead := sum((vote > 0) - (vote < 0) for vote in said.values()):
                side = [voter for voter, vote in said.items() if vote * lead > 0]
                rows = [(voter, query, number, abs(lead) / len(side)) for voter in side]
                (accepted if lead > 0 else rejected).extend(rows)
        answered = {query for _, query, _, _ in accepted}
        unanswered = {query: voter for query, voter, _ in queries.values() if query not in answered}
        asked = [vote for _, _, vote in queries.values()]
        named = np.array([bool(user) for user, _ in voters], bool)
        return cls(list(ids), asked, _examples(accepted), _examples(rejected), named, unanswered)


def _askers(votes: list[Vote], centre: np.ndarray) -> dict[str, str]:
    """For each query, the latest that found the same entry and is much the same."""
    by_entry: defaultdict[tuple[str, ...], dict[str, Vote]] = defaultdict(dict)
    for vote in votes:
        by_entry[tuple(vote.knowledge_ids[:1])][vote.query_hash] = vote
    askers: dict[str, str] = {}
    for queries in by_entry.values():
        hashes, vectors = list(queries), unit(np.stack([vote.vector for vote in queries.values()]) - centre)
        counts = Counter(term for vote in queries.values() for term in vote.terms)
        stems = np.array([hash(tuple(term for term in vote.terms if counts[term] > 1)) for vote in queries.values()])
        least = np.where(stems[:, np.newaxis] == stems[:_COMPARED], _PADDED, _REWORDING)
        for query, alike in zip(hashes, vectors @ vectors[:_COMPARED].T >= least, strict=True):
            askers.setdefault(query, askers.get(hashes[alike.argmax()], query) if alike.any() else query)
    return askers


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _examples(rows: Sequence[tuple[int, int, int, float]]) -> WeightedVotes:
    voters, queries, entries, weights = np.array(rows, float).reshape(-1, 4).T
    return WeightedVotes(voters.astype(np.int64), queries.astype(np.int64), entries.astype(np.int64), weights)
