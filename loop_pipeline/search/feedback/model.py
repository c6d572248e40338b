"""What the votes teach about the entries of one audience, and how that moves a search's evidence."""

import time
from dataclasses import dataclass, replace

import numpy as np

from loop_pipeline.hashing import content_id
from loop_pipeline.search.feedback.examples import VoteTally, unit
from loop_pipeline.search.feedback.inheritance import inherit, read_successors
from loop_pipeline.search.feedback.profiles import Profiles, fit_profiles
from loop_pipeline.search.feedback.votes import Votes, term_hashes
from loop_pipeline.search.indexes.index import IndexView
from loop_pipeline.store import Store

# Chosen on held-out queries, as docs/benchmarks/learning.md describes.
_TERM_SHARE = 0.3  # of a query's fit to a profile. The rest is the cosine with the centre.
_FEW_EXAMPLES = 2.2  # a centre of n examples is noisy, which lowers its cosines by about sqrt(n / (n + this))
_SLOPE = 1.52  # from fit to evidence
_HALF_TRUST = 0.7  # with this many examples, a profile counts as much as the entry's text
_MAX_LOSS = 0.3  # of evidence, for a query that does not fit the profile
_REJECTION = 4  # from how much nearer a query is to the rejected ones than to the centre, to the evidence lost
_LIKE_REJECTED = 0.65  # the least cosine at which a query is like the rejected ones
_DISTINCT, _SAME = 0.75, 0.9  # cosines at which a query is not yet, and is, the one that a centre stands for
_NEARLY = 0.1  # in evidence
_ONE_VOTER = 1.01
_SLOW_FIT, _REFIT_SECONDS = 10_000, 60  # from so many votes, new ones wait so long for the next fit


@dataclass(frozen=True)
class FeedbackModel:
    """Immutable, so searches need no lock. Entries outside the view that it was fitted on have no part in it."""

    profiles: Profiles | None
    votes: Votes
    present: dict[str, bool]
    """For each entry that was voted on, and its successor: whether the view had it."""
    fitted_at: float

    @classmethod
    def fit(cls, store: Store, votes: Votes, entries: IndexView, own_user: str = "") -> "FeedbackModel":
        """For a model that serves `own_user` alone, that user's votes count question by question."""
        present = _present({entry for vote in votes.all for entry in vote.knowledge_ids}, entries)
        gone = {entry for entry in present if not present[entry]}
        successors = read_successors(store, gone)
        present |= _present({successor.knowledge_id for successor in successors.values()}, entries)
        successors = {old: new for old, new in successors.items() if present[new.knowledge_id]}
        own = content_id(own_user)
        current = (
            replace(vote, knowledge_ids=inherit(vote, gone, successors), voter="" if vote.voter == own else vote.voter)
            if vote.voter == own or not gone.isdisjoint(vote.knowledge_ids)
            else vote
            for vote in votes.all
        )
        pool_from = None if own_user else store.settings.pool_anonymous_from
        tally = VoteTally.of(
            (vote for vote in current if vote.knowledge_ids or not vote.vote), entries.centre, pool_from
        )
        return cls(fit_profiles(tally, entries) if tally.ids else None, votes, present, time.monotonic())

    def is_current(self, votes: Votes, entries: IndexView) -> bool:
        """Whether it can go on serving. A vote that was erased or changed never waits for the next fit."""
        can_wait = len(votes.by_key) > _SLOW_FIT and time.monotonic() < self.fitted_at + _REFIT_SECONDS
        if votes is not self.votes and not (can_wait and self.votes.by_key.keys() <= votes.by_key.keys()):
            return False
        return self.present == _present(set(self.present), entries)

    def suggest(self, query: np.ndarray, limit: int) -> list[str]:
        """The entries whose centres are nearest, in no order."""
        if not (profiles := self.profiles):
            return []
        cosines, count = profiles.centres @ (query - profiles.origin), min(limit, len(profiles.ids))
        return [profiles.ids[number] for number in np.argpartition(cosines, -count)[-count:]]

    def rescore(self, text: str, vector: np.ndarray, ids: list[str], evidence: np.ndarray, cut: float) -> np.ndarray:
        """The evidence of these entries for a masked query, with feedback. `cut` is the least evidence of a hit."""
        return _rescore(self.profiles, term_hashes(text), vector, ids, evidence, cut) if self.profiles else evidence


def _rescore(
    profiles: Profiles, terms: list[int], vector: np.ndarray, ids: list[str], before: np.ndarray, cut: float
) -> np.ndarray:
    numbers = np.array([profiles.numbers.get(entry, -1) for entry in ids])
    query, known = unit(vector - profiles.origin), numbers >= 0
    counts = profiles.examples, profiles.supporters, profiles.opponents, profiles.named_opponents
    examples, supporters, opponents, named_opponents = (each[numbers] * known for each in counts)

    cosines = profiles.centres[numbers] @ query
    fit = _SLOPE * ((1 - _TERM_SHARE) * cosines + _TERM_SHARE * profiles.term_match(terms)[numbers])
    change = fit * np.sqrt(1 + _FEW_EXAMPLES / (1 + examples)) - before
    nearer_rejected = profiles.rejected[numbers] @ query - np.maximum(cosines, _LIKE_REJECTED)
    # Where most thumbs are down, the few that are up are likely slips, and the profile is of another entry's queries.
    deserved = np.minimum(2 * (supporters + 1) / (supporters + opponents + 2), 1)
    # Whatever lowers an entry below its text takes a second voter.
    after = (
        before
        + deserved * _trust(examples) * np.maximum(change, 0)
        - _trust(_beyond(supporters, 1)) * np.clip(-change, 0, _MAX_LOSS)
        - _trust(_beyond(named_opponents, 1)) * _REJECTION * np.maximum(nearer_rejected, 0)
    )

    # An entry that one voter vouches for overtakes no hit.
    alone = (supporters < _ONE_VOTER) & (examples < 2)
    assured = np.where(alone, np.minimum(before, after), after)
    if (lead := assured.max()) >= cut:
        after = np.where(alone & (assured < lead), np.minimum(after, lead - 0.001), after)

    # An entry that about passes on its own text, and has had no chance to gather votes, gains as much as its rivals
    # do from queries that only resemble this one.
    gains = np.maximum(after - before, 0)
    from_resemblance = (gains * np.interp(cosines, (_DISTINCT, _SAME), (1, 0))).max()
    passes = np.minimum(before, after) >= cut - _NEARLY
    untried = 1 / (1 + _beyond(supporters, 2) + _beyond(opponents, 1) / 5) ** 2
    after += passes * untried * np.maximum(from_resemblance - gains, 0)

    if before.max() >= cut:
        return after
    # No text answers the query, and perhaps nothing does. Only the thumbs up of a second voter can say otherwise.
    return np.minimum(after, before + _trust(_beyond(supporters, 1)) * np.maximum(fit - before, 0))


def _trust(count: np.ndarray) -> np.ndarray:
    return count / (count + _HALF_TRUST)


def _beyond(count: np.ndarray, first: int) -> np.ndarray:
    return np.maximum(count - first, 0)


def _present(ids: set[str], entries: IndexView) -> dict[str, bool]:
    return dict(zip(ids, entries.has_vectors_of(list(ids)).tolist(), strict=True))
