"""Runs a question set through the searcher, and compares two runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from loop_client.results.search import RagConfig
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.evaluation.measures import RATES, Estimate, difference, mean_of, measure
from loop_pipeline.experiments.evaluation.questions import Question
from loop_pipeline.experiments.evaluation.targets import resolve
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.config.versions import for_model
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.search.vectors import embed_all
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


@dataclass(frozen=True)
class SearchSetup:
    """What is scored. The default is search as it serves now."""

    config: RagConfig | None = None
    """In place of the active version of each question's segment."""
    model: str = ""
    learning: bool = True
    top_k: int | None = None


@dataclass(frozen=True)
class ScoredQuestion:
    question: Question
    hits: list[str]
    rates: dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    outcomes: list[ScoredQuestion]
    k: int
    config_version: str
    embedding_model: str
    learning: bool
    unknown: list[str]
    """The names in `relevant` that stand for no current entry. They count as missed."""

    def values(self, rate: str = "score") -> list[float]:
        return [outcome.rates[rate] for outcome in self.outcomes if rate in outcome.rates]

    def rates(self) -> dict[str, Estimate]:
        """Those that apply to some question."""
        return {rate: mean_of(values) for rate in RATES if (values := self.values(rate))}

    def gains_over(self, other: "Evaluation") -> dict[str, Estimate]:
        return {rate: difference(values, other.values(rate)) for rate in RATES if (values := self.values(rate))}

    def changes_from(self, other: "Evaluation") -> list[tuple[ScoredQuestion, ScoredQuestion]]:
        """The questions whose score differs, each as before and after, the greatest loss first."""
        pairs = [(old, new) for old, new in zip(other.outcomes, self.outcomes, strict=True) if old.rates != new.rates]
        return sorted(pairs, key=lambda pair: pair[1].rates["score"] - pair[0].rates["score"])

    def summary(self) -> dict[str, Any]:
        about = {name: value for name, value in vars(self).items() if name != "outcomes"}
        return {"questions": len(self.outcomes), **flat(self.rates()), **about}


def flat(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Each rate and its interval, with None for one that does not apply."""
    fields: dict[str, Any] = {}
    for rate in RATES:
        found = estimates.get(rate)
        fields |= {rate: found and found.value, f"{rate}_interval": found and [found.low, found.high]}
    return fields


class Evaluator:
    """Keeps its searchers, so that several sets or configs cost one load of the indexes."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._searchers: dict[tuple[str, bool, datetime | None], Searcher] = {}

    def evaluate(self, questions: Sequence[Question], *setups: SearchSetup) -> list[Evaluation]:
        """Each setup is measured at the same k: the largest `top_k` among them."""
        names = {name for question in questions for name in question.relevant}
        entries = resolve(self._store, names)
        targets = [[*{entries.get(name, frozenset([name])) for name in each.relevant}] for each in questions]
        runs = [self._search(questions, setup) for setup in setups]
        k = max(config.top_k for _, configs in runs for config in configs)
        return [
            Evaluation(
                [
                    ScoredQuestion(q, found, measure(found, t, k))
                    for q, found, t in zip(questions, hits, targets, strict=True)
                ],
                k,
                ", ".join(sorted({config.version for config in configs})),
                configs[0].embedding_model,
                setup.learning and self._settings.learn_from_feedback,
                sorted(names - entries.keys()),
            )
            for setup, (hits, configs) in zip(setups, runs, strict=True)
        ]

    def _search(self, questions: Sequence[Question], setup: SearchSetup) -> tuple[list[list[str]], list[RagConfig]]:
        serving = serving_model(self._store, self._settings)
        model = setup.model or serving
        # Questions from the logs are scored on the votes from before the first of them, and so never on their own.
        before = min((question.asked_at for question in questions if question.asked_at), default=None)
        if (key := (model, setup.learning, before)) not in self._searchers:
            if model != serving:
                embed_all(self._store, get_embedder(model, self._settings))
            other = "" if model == serving else model
            self._searchers[key] = Searcher(self._store, self._settings, other, setup.learning, before)
        searcher, configs = self._searchers[key], {}
        for segment in sorted({question.segment for question in questions}):
            config = for_model(setup.config or searcher.config(segment=segment), model)
            configs[segment] = config.model_copy(update={"top_k": setup.top_k or config.top_k})
        hits = []
        for number, each in enumerate(questions, 1):
            asker: dict[str, Any] = {"user_id": each.user_id, "segment": each.segment}
            try:
                found = searcher.search(each.query, tags=each.tags or None, config=configs[each.segment], **asker)
            except InvalidInput as error:
                raise InvalidInput(f"Question {number}: {error}") from None
            hits.append([hit.knowledge_id for hit in found.hits])
        return hits, list(configs.values())
