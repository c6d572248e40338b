"""Which procedures fit a task, best first."""

from dataclasses import dataclass

import numpy as np

from loop_pipeline.advice.centred_vectors import CentredVectors, words_in
from loop_pipeline.advice.needed_actions import NeededActions
from loop_pipeline.advice.procedures.examples import by_procedure
from loop_pipeline.advice.procedures.model import Example, name_of
from loop_pipeline.advice.procedures.requests import TermSpace, most_typical, sentences_in

_CANDIDATES, _TYPICAL, _MOST_SENTENCES = 20, 8, 40
# A task is unlike a procedure's below this likeness, which rises with each request that it could match by chance.
_FAMILIAR, _FOR_EACH_TYPICAL = 0.41, 0.015
_BY_WORDS = 0.3  # how much of the likeness single words decide
_LIKENESS_WEIGHT = 0.1
_LIKELY = 0.4  # from this expected overlap, a familiar task gets the procedure in whatever words it is asked
_ONLY_LOOKS = 0.5  # a task that could be either is better served by the way to the change, which has the lookups too
_TIE_BREAK = 0.02
_ALIKE = 0.5  # the cosine from which the outcome of one request bears on another


@dataclass(frozen=True)
class Fit:
    knowledge_id: str
    score: float


class Ranker:
    """Learned once from the latest runs. Threads may share one."""

    def __init__(self, examples: list[Example], vectors: CentredVectors) -> None:
        self._vectors = vectors
        self._runs = by_procedure([each for each in examples if each.run.goal])
        runs = [each.run for group in self._runs.values() for each in group if each.run.extent != "part"]
        runs += [group[0].run for group in self._runs.values() if all(each.run.extent == "part" for each in group)]
        self._changing = {action for run in runs if run.changes for action in run.goal}
        self._any = NeededActions(runs, vectors)
        self._change = NeededActions([run for run in runs if run.changes], vectors) if self._changing else self._any

        self._space = TermSpace([each.run.request for each in examples])
        self._judged = {
            known: (
                self._space.vectors(each.run.request for each in group),
                np.array([e.outcome == "success" for e in group]),
            )
            for known, group in by_procedure([each for each in examples if each.outcome != "unknown"]).items()
        }
        self._successes = sum(each.outcome == "success" for each in examples)
        self._outcomes = sum(each.outcome != "unknown" for each in examples)
        self._typical: dict[str, list[str]] = {}

    def rank(self, task: str, among: set[str]) -> list[Fit]:
        if not (said := [each for each in sentences_in(task) if words_in(each)][:_MOST_SENTENCES]):
            return []
        asked = self._vectors.of_sentences(said)
        overlap = self._expected_overlap(task, asked, among & self._runs.keys())
        candidates = sorted(overlap, key=lambda known: (-overlap[known], known))[:_CANDIDATES]
        likeness = {known: self._likeness(known, said, asked) for known in candidates}
        fitting = {known for known in candidates if likeness[known] >= self._least_likeness(known)}
        if fitting and overlap[candidates[0]] >= _LIKELY:
            fitting.add(candidates[0])
        fits = []
        for known in fitting:
            fit = overlap[known] + _LIKENESS_WEIGHT * likeness[known]
            weight = 1 if self._runs[known][0].run.changes else _ONLY_LOOKS
            fits.append(Fit(known, float(fit * weight * self._reliability(known, task))))
        return sorted(fits, key=lambda fit: (-fit.score, fit.knowledge_id))

    def names_in(self, known: str) -> list[str]:
        """The tools and commands of a procedure's goal, as errors are tagged."""
        return [action.rpartition(": ")[2] for action in self._runs[known][0].run.goal]

    def _expected_overlap(self, task: str, sentences: np.ndarray, among: set[str]) -> dict[str, float]:
        """The F1 to expect between each procedure's goal and what the task needs."""
        any_action, change = self._any.of(task, sentences), self._change.of(task, sentences)
        overlap = {}
        for known in among:
            run = self._runs[known][0].run
            model, likely = (self._change, change) if run.changes else (self._any, any_action)
            hits = sum(likely[model.actions[action]] for action in run.goal)
            overlap[known] = 2 * hits / (len(run.goal) + max(likely.sum(), 1))
        return overlap

    def _likeness(self, known: str, said: list[str], vectors: np.ndarray) -> float:
        """Of the task's closest sentence to a typical request. Its words count too, or a shared manner would do."""
        typical = self._typical_requests(known)
        closeness = (vectors @ self._vectors.of_sentences(typical).T).max(axis=1)
        texts = said[closeness.argmax()], " ".join(typical)
        words, typical_words = (self._vectors.of_words(words_in(text)) for text in texts)
        coverage = (words @ typical_words.T).max(axis=1, initial=0).mean()
        return float((1 - _BY_WORDS) * closeness.max() + _BY_WORDS * coverage)

    def _least_likeness(self, known: str) -> float:
        return _FAMILIAR + _FOR_EACH_TYPICAL * len(self._typical_requests(known))

    def _typical_requests(self, known: str) -> list[str]:
        if known not in self._typical:
            runs = [each.run for each in self._runs[known]]
            name = " ".join(map(name_of, runs[0].goal))
            profile = self._space.profile([run.request for run in runs], name)
            said = (each for run in runs for each in sentences_in(run.request) if _says_enough(each))
            self._typical[known] = [*most_typical(said, profile)[:_TYPICAL], name]
        return self._typical[known]

    def _reliability(self, known: str, task: str) -> float:
        """Its rate of success on requests much like this one, where an untried procedure has one half.

        Failing more often than not lowers it for any request, as far as the other procedures do better: where most
        runs fail, the choice of calls is seldom the cause.
        """
        if known not in self._judged:
            return 0.5
        requests, succeeded = self._judged[known]
        likeness = (requests @ self._space.vectors([task]).T).toarray()[:, 0]
        weights = ((likeness - _ALIKE) / (1 - _ALIKE)).clip(0) ** 2
        rate = (succeeded.sum() + 1) / (len(succeeded) + 2)
        others = (self._successes - succeeded.sum() + 1) / (self._outcomes - len(succeeded) + 2)
        blame = np.clip(8 * (others - 0.5), 0, 3)
        overall = min(2 * rate, 1) ** blame * (1 + _TIE_BREAK * rate)
        return float(overall * (weights @ succeeded + 0.5) / (weights.sum() + 1))


def _says_enough(sentence: str) -> bool:
    """More than "Hello" or "Yes, please", which would match any task."""
    return len(words_in(sentence)) + (sentence.count(" ") > 2) > 1
