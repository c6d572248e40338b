"""Each entry's profile: the centre and the terms of the queries that it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
from scipy import sparse

from loop_pipeline.search.feedback.examples import VoteTally, WeightedVotes, unit
from loop_pipeline.search.indexes.index import IndexView

_MAX_UNANSWERED = 2000  # the latest distinct ones, which bounds the time of a fit
_RIVALS, _ROUNDS = 20, 10
_STORE_CENTRE = 50  # weighs as much as the queries of this many entries
# How unanswered queries are shared out. Chosen on held-out queries, as docs/benchmarks/learning.md describes.
_TEMPERATURE = 0.07  # a lead of this much in cosine makes an entry e times as likely to be the one that a query wanted
_NO_ENTRY = 0.35  # the cosine at which a query is as likely to have wanted an entry as none
_THUMB_DOWN = 6  # what a rejection takes from the log-odds that its query wanted that entry
_CROWDING = 0.1  # what an entry loses in cosine for having e times the usual examples


@dataclass(frozen=True)
class Profiles:
    """Arrays by entry. Vectors are of unit length after `origin`, which all texts have in common, is taken off."""

    ids: list[str]
    origin: np.ndarray
    centres: np.ndarray
    examples: np.ndarray
    supporters: np.ndarray
    """Voters who accepted it."""
    opponents: np.ndarray
    """Voters who rejected it."""
    named_opponents: np.ndarray
    rejected: np.ndarray
    """The centre of the queries that those rejected it for."""
    terms: sparse.csc_array
    """Unit rows, with a column for each term of `vocabulary`."""
    vocabulary: dict[int, int]
    rarity: np.ndarray
    """By column, and last for a term that no query has had."""

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {entry: number for number, entry in enumerate(self.ids)}

    def term_match(self, terms: Sequence[int]) -> np.ndarray:
        """The cosine of a query's weighted terms with each entry's."""
        columns = np.array([self.vocabulary.get(term, -1) for term in terms], int)
        return self.terms[:, columns[columns >= 0]] @ unit(self.rarity[columns])[columns >= 0]


def fit_profiles(tally: VoteTally, entries: IndexView) -> Profiles:
    queries = np.stack([vote.vector for vote in tally.queries])
    unanswered = dict(islice(tally.unanswered.items(), _MAX_UNANSWERED))
    near = entries.nearest(queries[list(unanswered)], 5) if unanswered else set()
    ids = tally.ids + sorted(near - set(tally.ids))
    accepted, rejected = tally.accepted.capped(), tally.rejected.capped()
    supporters = accepted.totals(len(ids))

    # Each entry's queries count alike, or the origin would drift toward the most popular.
    means = (_matrix(accepted, ids, queries) @ queries) / np.maximum(supporters, 1)[:, np.newaxis]
    origin = (means.sum(0) + _STORE_CENTRE * entries.centre) / (np.minimum(supporters, 1).sum() + _STORE_CENTRE)
    origin = origin.astype(np.float32)
    texts = entries.vectors_of(ids)
    texts, queries = unit(texts - origin) * texts.any(1, keepdims=True), unit(queries - origin)

    examples = tally.accepted
    if unanswered and ids:
        sums = texts + _matrix(accepted, ids, queries) @ queries
        # In a small store, unrelated texts are alike in how they differ from the origin.
        chance = 1 / (entries.chunks + 1)
        examples += _share_out(unanswered, queries, sums, 1 + supporters, tally.rejected, chance)
    examples = examples.capped()
    weights, by_users = _matrix(examples, ids, queries), rejected.only(tally.named)
    return Profiles(
        ids,
        origin,
        unit(texts + weights @ queries),
        examples.totals(len(ids)),
        supporters,
        rejected.totals(len(ids)),
        by_users.totals(len(ids)),
        unit(_matrix(by_users, ids, queries) @ queries),
        *_term_profiles(weights, [vote.terms for vote in tally.queries]),
    )


def _share_out(
    unanswered: dict[int, int],
    queries: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    rejected: WeightedVotes,
    chance: float,
) -> WeightedVotes:
    """Expectation-maximisation: each unanswered query counts toward the entries that it likely wanted.

    It is compared with centres that leave it out, or it would confirm its own first guess.
    """
    numbers, count = np.array(list(unanswered)), min(_RIVALS, len(sums))
    vectors, centres = queries[numbers], unit(sums)
    blocks = np.array_split(vectors, len(vectors) // 256 + 1)
    rivals = np.concatenate([np.argpartition(block @ centres.T, -count)[:, -count:] for block in blocks])
    against = sparse.csr_array((rejected.weights, (rejected.queries, rejected.entries)), (len(queries), len(sums)))
    thumbs = against[numbers.repeat(count), rivals.ravel()].reshape(rivals.shape) * _THUMB_DOWN
    voters, entries = np.array(list(unanswered.values())).repeat(count), rivals.ravel()
    used, rivals = np.unique(rivals, return_inverse=True)
    sums, sizes, rows = sums[used], sizes[used], np.arange(len(numbers)).repeat(count)

    shares = np.zeros(rivals.shape, np.float32)
    for _ in range(_ROUNDS):
        matrix = sparse.csr_array((shares.ravel(), (rivals.ravel(), rows)), (len(used), len(numbers)))
        totals, counts = sums + matrix @ vectors, sizes + matrix.sum(1)
        dots = np.einsum("qd,qrd->qr", vectors, totals[rivals])
        lengths = np.sqrt(np.maximum((totals**2).sum(1)[rivals] - 2 * shares * dots + shares**2, 1e-6))
        fit = (dots - shares) / lengths - _CROWDING * np.log(counts / counts.mean())[rivals]
        odds = np.exp((fit - _NO_ENTRY - chance) / _TEMPERATURE - thumbs)
        weights = (odds / (1 + odds.sum(1, keepdims=True))).ravel()
        shared = WeightedVotes(voters, numbers.repeat(count), entries, weights).capped()
        shares = shared.weights.reshape(rivals.shape).astype(np.float32)
    return shared


def _term_profiles(
    weights: sparse.csr_array, terms: list[list[int]]
) -> tuple[sparse.csc_array, dict[int, int], np.ndarray]:
    vocabulary, columns, counts = np.unique(
        np.fromiter(chain.from_iterable(terms), np.int64), return_inverse=True, return_counts=True
    )
    rarity = np.log((len(terms) + 1) / (np.append(counts, 0) + 0.5))
    starts = np.cumsum([0, *map(len, terms)])
    queries = _unit_rows(sparse.csr_array((rarity[columns], columns, starts), (len(terms), len(vocabulary))))
    profiles = _unit_rows((weights @ queries).sqrt())  # the root keeps the commonest terms from being all that counts
    return profiles.tocsc(), {term: column for column, term in enumerate(vocabulary.tolist())}, rarity


def _matrix(examples: WeightedVotes, ids: list[str], queries: np.ndarray) -> sparse.csr_array:
    cells = examples.weights.astype(np.float32), (examples.entries, examples.queries)
    return sparse.csr_array(cells, (len(ids), len(queries)))


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(np.sqrt((matrix * matrix).sum(1)), 1e-9)) @ matrix
