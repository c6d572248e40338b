"""A logistic regression on what a run asked and did, fitted on the store's known outcomes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from loop_pipeline.hashing import content_id
from loop_pipeline.outcomes.judge.verdicts import JudgeVerdict
from loop_pipeline.outcomes.kinds.model import Task
from loop_pipeline.text.terms import terms

FEWEST_LABELS, MOST_LABELS = 50, 1_600
_FOLDS, _LONGEST_VALUE, _MOST_TERMS, _MOST_REASONS = 10, 40, 40, 3
_INVERSE_PENALTY = 50.0
_ORIGINS = {"request": "the request", "result": "a result", "prose": "a result's text", "agent": "the agent"}


class Classifier:
    """A run is judged by a model that was fitted without its fold, whether or not its own outcome is known.

    So agreement on the known outcomes is what can be expected on the others.
    """

    def __init__(self, runs: Mapping[str, list[Task]], labels: Mapping[str, bool]) -> None:
        """Both are by the id of the run."""
        from sklearn.feature_extraction.text import TfidfVectorizer  # its import takes a second

        self._runs, self._vectorizer = runs, TfidfVectorizer(analyzer=_features, use_idf=False)
        self._rows = self._vectorizer.fit_transform(runs[each] for each in labels)
        self._names = self._vectorizer.get_feature_names_out()
        self._labels, self._folds = np.array(list(labels.values())), np.array(list(map(_fold, labels)))
        self._without = cache(self._fit)

    def verdicts(self, run_ids: Sequence[str]) -> dict[str, JudgeVerdict]:
        """A run gets none if the other folds lack successes or failures."""
        rows, found = self._vectorizer.transform(self._runs[each] for each in run_ids), {}
        for run_id, (start, end) in zip(run_ids, pairwise(rows.indptr), strict=True):
            if model := self._without(_fold(run_id)):
                columns = rows.indices[start:end]
                found[run_id] = self._verdict(model.coef_[0, columns] * rows.data[start:end], columns, model)
        return found

    def _verdict(self, weights: np.ndarray, columns: np.ndarray, model: Any) -> JudgeVerdict:
        score = round(float(1 / (1 + np.exp(-weights.sum() - model.intercept_[0]))), 3)
        toward = weights if score >= 0.5 else -weights
        reasons = [self._names[columns[each]] for each in np.argsort(-toward)[:_MOST_REASONS] if toward[each] > 0]
        like = f"Like runs that {'succeeded' if score >= 0.5 else 'failed'}"
        return JudgeVerdict(score, f"{like}: {'; '.join(reasons)}." if reasons else f"{like}, as most did.")

    def _fit(self, fold: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        others = self._folds != fold
        if len(set(self._labels[others])) < 2:
            return None
        model = LogisticRegression(C=_INVERSE_PENALTY, solver="liblinear", random_state=0)
        return model.fit(self._rows[others], self._labels[others])


def _fold(run_id: str) -> int:
    return int(content_id(run_id)[:8], 16) % _FOLDS


def _features(tasks: list[Task]) -> list[str]:
    """Each reads as a reason."""
    return sorted({feature for task in tasks for feature in _of_task(task)})


def _of_task(task: Task) -> Iterator[str]:
    did = f"changed {' and '.join(task.changes) or 'nothing'}"
    yield from (did, f"about {2 ** len(task.calls).bit_length() // 2} calls")
    yield from (f'asked "{term}" and {did}' for term in list(dict.fromkeys(terms(task.request)))[:_MOST_TERMS])
    yield from (f"{a.action}, then {b.action}" for a, b in pairwise(task.calls))
    for call in task.calls:
        state = "failed" if call.error else "found nothing" if call.empty else "worked"
        yield from (f"{call.action} {state}", f"a call {state}")
        yield from [f"the last call {state}"] * (call is task.calls[-1])
        yield from ["a result prompted a change"] * call.prompted
        for name, origin in call.origins.items():
            source, value = _ORIGINS[origin.kind], call.arguments[name]
            yield from (f"{call.tool} with {name} from {source}", f"{name} from {source}")
            if origin.kind == "agent" and len(str(value)) <= _LONGEST_VALUE:
                yield f"{name}={value}"
