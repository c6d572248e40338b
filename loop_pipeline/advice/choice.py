"""Scores each procedure by how likely it is to make just the changes that a request asks for."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.special import expit

from loop_pipeline.advice.experience import Experience
from loop_pipeline.advice.procedures import CleanRun, LearnedProcedure
from loop_pipeline.advice.verbs import VerbCheck
from loop_pipeline.outcomes.kinds.grouping import count_matrix, idf, request_features, unit_rows
from loop_pipeline.runs.effects import verb_of

LEAST_SCORE = 0.7
"""Below it, `advise` is silent."""
# Log-odds from a logistic regression, which `python -m benchmarks.advice --fit` repeats.
_BASE, _BY_SIMILARITY, _BY_AGREEMENT = -2.5, 1.3, 5.9
_MOST_CANDIDATES, _MOST_VOTERS, _MOST_WORDINGS = 20, 20, 8
_LEAST_SIMILARITY, SAME_KIND = 0.1, 0.5
_ABSTAINING = 0.25**3  # the weight of a request at that cosine which votes for nothing, so that far ones settle little
_VOTE = {"success": 1.0, "unknown": 0.5, "failure": 0.25}  # a failed run still shows what its request seemed to ask for


@dataclass(frozen=True)
class Choice:
    procedure: LearnedProcedure
    similarity: float
    """To the nearest request of the procedure's kind."""
    agreement: float
    """The share of like requests that led to the same changes."""
    similarities: dict[str, float]
    """To each of the procedure's own requests."""

    @property
    def score(self) -> float:
        return float(expit(_BASE + _BY_SIMILARITY * self.similarity + _BY_AGREEMENT * self.agreement))


class Chooser:
    def __init__(self, experience: Experience, verbs: VerbCheck) -> None:
        self._verbs, self._procedures = verbs, experience.procedures
        only_look = {each.kind_id for each in self._procedures if not each.changes}
        votes: dict[tuple[str, str], dict[tuple[str, ...], float]] = {}
        solved = {sample.task.request for sample in experience.samples if sample.task.outcome == "success"}
        for sample in experience.samples:
            task, counted = sample.task, votes.setdefault((sample.kind_id, sample.task.request), defaultdict(float))
            if task.outcome == "failure" and task.request in solved:
                continue
            if task.changes or (sample.kind_id in only_look and task.outcome != "failure"):
                counted[task.changes] += _VOTE[task.outcome]
        self._rows, self._votes = {key: row for row, key in enumerate(votes)}, list(votes.values())
        self._of_kind: dict[str, list[int]] = defaultdict(list)
        for (kind_id, _), row in self._rows.items():
            self._of_kind[kind_id].append(row)
        asked, self._columns = count_matrix([request_features(request) for _, request in votes])
        self._weights = idf(asked) * _typicality(asked, count_matrix([[kind_id] for kind_id, _ in votes])[0])
        self._unseen_weight = float(np.median(self._weights))
        self._requests = unit_rows(asked * self._weights)

    def rank(self, request: str, least_score: float = LEAST_SCORE) -> list[Choice]:
        """The likeliest first. Without those whose changes the request does not ask for."""
        similarity = self._similarities(request)
        nearest = {kind_id: float(similarity[rows].max()) for kind_id, rows in self._of_kind.items()}
        votes: dict[tuple[str, ...], float] = defaultdict(float)
        for row in np.argsort(-similarity, kind="stable")[:_MOST_VOTERS]:
            for changes, weight in self._votes[row].items():
                votes[changes] += similarity[row] ** 3 * weight / max(sum(self._votes[row].values()), 1)
        near = [each for each in self._procedures if nearest[each.kind_id] >= _LEAST_SIMILARITY]
        all_votes = sum(votes.values()) + _ABSTAINING
        choices = [
            Choice(
                each,
                nearest[each.kind_id],
                votes[each.changes] / all_votes,
                {text: float(similarity[self._rows[each.kind_id, text]]) for text in each.requests},
            )
            for each in sorted(near, key=lambda each: -nearest[each.kind_id])[:_MOST_CANDIDATES]
        ]
        likely = [each for each in choices if each.score >= least_score and self._is_asked(request, each)]
        return sorted(likely, key=lambda each: (-each.score, -max(each.similarities.values())))

    def nearest_kind(self, request: str) -> str:
        """The id of the request's kind, or '' if no known request is near."""
        similarity = self._similarities(request)
        return list(self._rows)[similarity.argmax()][0] if similarity.max() >= SAME_KIND else ""

    def similarity_to(self, request: str, runs: list[CleanRun]) -> dict[CleanRun, float]:
        similarity = self._similarities(request)
        return {run: float(similarity[self._rows[run.sample.kind_id, run.sample.task.request]]) for run in runs}

    def _similarities(self, request: str) -> np.ndarray:
        """Cosines. A term that no request has had weighs as much as the median term."""
        features = request_features(request)
        known = [self._columns[each] for each in features if each in self._columns]
        vector = np.zeros(len(self._weights), np.float32)
        vector[known] = self._weights[known]
        length = np.sqrt(vector @ vector + (len(features) - len(known)) * self._unseen_weight**2)
        return self._requests @ vector / max(length, 1e-9)

    def _is_asked(self, request: str, choice: Choice) -> bool:
        """A routine command, such as a test, needs no asking, but can be ruled out."""
        changes = [call for call in choice.procedure.typical[0].calls if call.changes]
        if not (verbs := sorted({verb_of(call.action) for call in changes} - {""})):
            return True
        past = list(islice(sorted(choice.similarities, key=lambda text: -choice.similarities[text]), _MOST_WORDINGS))
        if any(call.command for call in changes):
            return not self._verbs.rules_out(request, verbs, past)
        return self._verbs.allows(request, verbs, past)


def _typicality(asked: sparse.csr_array, kinds: sparse.csr_array) -> np.ndarray:
    """For each term, the share of a kind's requests that have it, over the kinds where it occurs. Names score low."""
    in_kind = kinds.T @ asked
    return (in_kind * (in_kind / (kinds.sum(axis=0)[:, None] + 1))).sum(axis=0) / in_kind.sum(axis=0).clip(1)
