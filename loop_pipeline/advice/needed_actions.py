"""How likely a request is to need each action.

Four signs add up: how common the action is, what past requests with the same words led to, and how close the request's
words and its sentences are to the action's name, which serves from the first run on. Failed runs count too: they still
show which request leads to which action.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from loop_pipeline.advice.centred_vectors import CentredVectors, words_in
from loop_pipeline.advice.procedures.model import TaskRun, name_of
from loop_pipeline.advice.procedures.requests import TermSpace, pair_counts, term_counts
from loop_pipeline.text.terms import terms

# Log-odds, from a logistic regression over two domains: see docs/benchmarks/procedures.md.
_BASE, _BY_SHARE, _BY_TERMS, _BY_PAIRS, _BY_WORDS, _BY_SENTENCES = -3.7, 5.6, 4.4, 2.9, 3.8, 5.6
_DESCRIPTION_WEIGHT = 0.2  # of a word, against one in the name
_MOST_WORDS = 2_000


class _Ridge:
    """Kernel ridge regression from a request's terms to how much more than usual it needs each action."""

    def __init__(self, requests: list[str], needed: np.ndarray, count: Callable[[str], Counter[str]]) -> None:
        self._space = TermSpace(requests, count)
        self._requests = self._space.vectors(requests)
        kernel = (self._requests @ self._requests.T).toarray()
        self._centre = kernel.mean(axis=0)
        kernel += self._centre.mean() - self._centre - self._centre[:, None]
        kernel[np.diag_indices_from(kernel)] += 1
        self._dual = np.linalg.solve(kernel, needed - needed.mean(axis=0))

    def of(self, request: str) -> np.ndarray:
        likeness = (self._requests @ self._space.vectors([request]).T).toarray()[:, 0]
        return (likeness - self._centre) @ self._dual


class NeededActions:
    def __init__(self, runs: Sequence[TaskRun], vectors: CentredVectors) -> None:
        self._vectors = vectors
        self.actions = {action: column for column, action in enumerate(sorted({a for run in runs for a in run.goal}))}
        needed, requests = np.zeros((len(runs), len(self.actions))), [run.request for run in runs]
        for row, run in zip(needed, runs, strict=True):
            row[[self.actions[action] for action in run.goal]] = 1
        self._terms, self._pairs = (_Ridge(requests, needed, count) for count in (term_counts, pair_counts))
        self._whole_names = vectors.of_sentences([name_of(action) or action for action in self.actions])
        self._names, self._name_weights = self._read_names(runs)
        self._base = _BASE + _BY_SHARE * needed.mean(axis=0) - _BY_WORDS * self._match_names(requests).mean(axis=0)

    def of(self, request: str, sentences: np.ndarray) -> np.ndarray:
        """A probability for each of `actions`. `sentences` holds the vectors of the request's sentences."""
        closeness = sentences @ self._whole_names.T
        return expit(
            self._base
            + _BY_TERMS * self._terms.of(request)
            + _BY_PAIRS * self._pairs.of(request)
            + _BY_WORDS * self._match_names([request])[0]
            + _BY_SENTENCES * (closeness - closeness.mean(axis=1, keepdims=True)).max(axis=0)
        )

    def _read_names(self, runs: Sequence[TaskRun]) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the words in names, and each word's share in each action. A word in many names says little."""
        steps = {step.action: run.descriptions.get(step.action, "") for run in runs[::-1] for step in run.steps}
        named = {
            action: dict.fromkeys(words_in(steps.get(action, "")), _DESCRIPTION_WEIGHT)
            | dict.fromkeys(words_in(name_of(action)), 1.0)
            for action in steps.keys() | self.actions.keys()
        }
        names_with = Counter(stem for words in named.values() for stem in {terms(word)[0] for word in words})
        words = sorted({word for action in self.actions for word in named[action]})
        rows = {word: row for row, word in enumerate(words)}
        weights = np.zeros((len(words), len(self.actions)))
        for action, column in self.actions.items():
            for word, weight in named[action].items():
                weights[rows[word], column] = weight / names_with[terms(word)[0]] ** 2
        return self._vectors.of_words(words), weights / weights.sum(axis=0).clip(1e-9)

    def _match_names(self, requests: list[str]) -> np.ndarray:
        """Each word of a name finds its closest word in the request."""
        said = [words_in(request) for request in requests]
        common = Counter(word for words in said for word in words).most_common(_MOST_WORDS)
        rows = {word: row for row, (word, _) in enumerate(common)}
        closeness = self._vectors.of_words(list(rows)) @ self._names.T
        best = [closeness[[rows[word] for word in words if word in rows]].max(axis=0, initial=0) for words in said]
        return np.array(best) @ self._name_weights
