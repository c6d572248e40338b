"""Replays CLINC150 through the product, which sees the labels only as thumbs, beside simple baselines.

The first query of each intent is its one entry. The next 3,000 are searched, and the top hit gets a thumb, a tenth of
them wrong. The assets run after every 500. Of the test queries, one that is out of scope is right if nothing is found.
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.corpora import DATA, clinc, run_assets, temporary_home
from loop_pipeline import Loop
from loop_pipeline.cli.app import err, print_table
from loop_pipeline.experiments.tuning.manual import Operator
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store

OUT_OF_SCOPE, ROUND, CURVE_QUERIES = "oos", 500, 400
FIXED = [step / 20 for step in range(4, 20)]
PRODUCT = "Loop Pipeline"


@dataclass(frozen=True)
class Query:
    text: str
    intent: str
    thumb_is_wrong: bool = False
    user_id: str = ""


@dataclass(frozen=True)
class Protocol:
    entries: dict[str, str]
    """The text of each intent."""
    stream: list[Query]
    test: list[Query]


def protocol(data: Path, seed: int, validation: bool, users: int) -> Protocol:
    """The validation split has few strays, so they are repeated up to their share of the test split."""
    splits, rng, askers = clinc(data), random.Random(seed), random.Random(seed)
    pool = splits["train"] + splits["oos_train"] + splits["oos_train" if validation else "oos_val"]
    test = splits["val"] + 7 * splits["oos_val"] if validation else splits["test"] + splits["oos_test"]
    rng.shuffle(pool)
    rng.shuffle(test)
    entries, stream = {}, []
    for text, intent in pool:
        if intent == OUT_OF_SCOPE or intent in entries:
            stream.append(Query(text, intent, rng.random() < 0.1, f"u{askers.randrange(users)}" if users else ""))
        else:
            entries[intent] = text
    return Protocol(entries, stream[:3000], [Query(*pair) for pair in test[:1500]])


class Replay:
    """An agent and its users. The ids of the documents tell the harness their intents, and search never reads them."""

    def __init__(self, settings: Settings, entries: dict[str, str]) -> None:
        self.loop, self.store = Loop(), open_store(settings)
        self.loop.log({"event_id": key, "event_type": "document", "content": text} for key, text in entries.items())
        run_assets(self.store)

    def rounds(self, stream: list[Query]) -> Iterator[int]:
        """Serve the stream, and tell after each run of the assets how many queries have been seen."""
        for first in range(0, len(stream), ROUND):
            queries = stream[first : first + ROUND]
            self.loop.log([thumb for n, query in enumerate(queries, first) for thumb in self._serve(query, f"t{n}")])
            self.loop.query("SELECT 1")  # waits for the searches to be logged
            run_assets(self.store)
            err.print(f"{first + len(queries):,} queries: {self.loop.config().description}", soft_wrap=True)
            yield first + len(queries)

    def _serve(self, query: Query, trace_id: str) -> Iterator[dict[str, str]]:
        turn = {"trace_id": trace_id, "turn_id": "1", "user_id": query.user_id}
        if hits := self.loop.search(query.text, **turn).hits:
            liked = (query.intent in hits[0].source_event_ids) != query.thumb_is_wrong
            yield {"event_type": "feedback", "content": "positive" if liked else "negative", **turn}

    def ranks(self, queries: list[Query], thresholds: list[float], learning: bool = True) -> np.ndarray:
        """By query and threshold, the place of its intent among the hits: 0 is right, and infinity not found."""
        searcher, config = Searcher(self.store, self.store.settings, learning=learning), self.loop.config()
        configs = [config.model_copy(update={"similarity_threshold": each, "top_k": 5}) for each in thresholds]

        def rank(query: Query, found: list[list[str]]) -> float:
            return next((n for n, intents in enumerate(found or [[OUT_OF_SCOPE]]) if query.intent in intents), np.inf)

        under = ((query, searcher.hits_under(query.text, configs)) for query in queries)
        return np.array([[rank(q, [hit.source_event_ids for hit in hits]) for hits in each] for q, each in under])

    def right(self, queries: list[Query], learning: bool = True) -> np.ndarray:
        """Under the active config."""
        return self.ranks(queries, [self.loop.config().similarity_threshold], learning)[:, 0] == 0


def baselines(plan: Protocol, settings: Settings) -> dict[str, np.ndarray]:
    """Which test queries each gets right with the same model, at the threshold that is best in hindsight."""
    embed = get_embedder(settings.embedding_model, settings).embed_queries
    intents, truth = np.array(list(plan.entries)), np.array([query.intent for query in plan.test])
    vectors = [embed([q.text for q in queries]) for queries in (plan.stream, plan.test)]
    origin = (texts := embed(list(plan.entries.values()))).mean(0)
    entries, stream, test = ((v - origin) / np.linalg.norm(v - origin, axis=1)[:, None] for v in (texts, *vectors))

    def right(sums: np.ndarray) -> np.ndarray:
        cosines = test @ sums.T / np.linalg.norm(sums, axis=1)
        answers = (np.where(cosines.max(1) >= n / 40, intents[cosines.argmax(1)], OUT_OF_SCOPE) for n in range(40))
        return max((answer == truth for answer in answers), key=np.sum)

    sums = entries.copy()
    for query, vector in zip(plan.stream, stream, strict=True):
        best = (sums @ vector / np.linalg.norm(sums, axis=1)).argmax()
        sums[best] += vector * ((intents[best] == query.intent) != query.thumb_is_wrong)
    return {"Vector search": right(entries), "Liked queries added to their entry's vector": right(sums)}


def plot(curve: dict[int, float], levels: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*curve.items(), strict=True), "o-", color="#2458d3", label=f"{PRODUCT}, default config")
    for (name, level), style in zip(reversed(levels.items()), ("--", ":"), strict=True):
        axes.axhline(level, color="0.4", linestyle=style, linewidth=1, label=f"{name}, best threshold in hindsight")
    axes.set(xlabel="Queries seen", ylabel=f"Accuracy on {CURVE_QUERIES} test queries", ylim=(0.45, 0.9))
    axes.set_title("CLINC150: learning from thumbs, a tenth of them wrong", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=130)


def accuracy(plan: Protocol, settings: Settings, picture: Path | None) -> dict[str, float]:
    replay, sample = Replay(settings, plan.entries), plan.test[:CURVE_QUERIES]
    curve = {0: fmean(replay.right(sample))} if picture else {}
    for seen in replay.rounds(plan.stream):
        if picture:
            curve[seen] = fmean(replay.right(sample))
    others = baselines(plan, settings)
    if picture:
        plot(curve, {name: fmean(right[:CURVE_QUERIES]) for name, right in others.items()}, picture)
    own = {f"{PRODUCT}, learning off": replay.right(plan.test, learning=False), PRODUCT: replay.right(plan.test)}
    strays = np.array([query.intent == OUT_OF_SCOPE for query in plan.test])
    invented = {f"{name}: hits for strays": 1 - fmean(right[strays]) for name, right in own.items()}
    return {name: fmean(right) for name, right in (others | own).items()} | invented


def from_threshold(plan: Protocol, settings: Settings, start: float) -> dict[str, float]:
    replay = Replay(settings, plan.entries)
    Operator(replay.store, settings, "benchmark").set(similarity_threshold=start)
    list(replay.rounds(plan.stream))
    end = replay.loop.config().similarity_threshold
    first, last, *fixed = (replay.ranks(plan.test, [start, end, *FIXED]) == 0).mean(0)
    thresholds = {"Tuned threshold": end, "Best threshold in hindsight": FIXED[np.argmax(fixed)]}
    return thresholds | {"Accuracy at the first": first, "At the tuned": last, "At the best": max(fixed)}


def other_topics(plan: Protocol, settings: Settings) -> dict[str, float]:
    """The halves are drawn at random, so many an intent has its closest relative in the other half."""
    replay, rated = Replay(settings, plan.entries), set(list(plan.entries)[::2])
    halves = {
        "With thumbs": [query for query in plan.test if query.intent in rated],
        "With none": [query for query in plan.test if query.intent not in rated | {OUT_OF_SCOPE}],
    }
    before = {name: replay.ranks(half, [replay.loop.config().similarity_threshold]) for name, half in halves.items()}
    list(replay.rounds([query for query in plan.stream if query.intent in rated]))
    after = {name: replay.ranks(half, [replay.loop.config().similarity_threshold]) for name, half in halves.items()}
    return {
        f"{name}: recall@{k} {when}": float(np.mean(ranks[name] < k))
        for name in halves
        for k in (1, 5)
        for when, ranks in (("before", before), ("after", after))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--validation", action="store_true", help="score on the split that is for choosing constants")
    parser.add_argument("--users", type=int, default=0, help="the thumbs come from so many users; 0 is anonymous")
    case = parser.add_mutually_exclusive_group()
    case.add_argument("--plot", type=Path, help="also test after each round of the first seed, and draw the curve")
    case.add_argument("--other-topics", action="store_true", help="give thumbs on half the intents, and test all")
    case.add_argument("--threshold", type=float, help="start from this threshold, and see where the tuner takes it")
    parser.add_argument("--queries", type=int, default=3000, help="how many are searched and rated")
    options, results = parser.parse_args(), {}
    for seed in options.seeds:
        plan = protocol(options.data, seed, options.validation, options.users)
        plan = replace(plan, stream=plan.stream[: options.queries])
        with temporary_home() as settings:
            if options.other_topics:
                results[seed] = other_topics(plan, settings)
            elif options.threshold is not None:
                results[seed] = from_threshold(plan, settings, options.threshold)
            else:
                results[seed] = accuracy(plan, settings, None if results else options.plot)
    print_table(
        {"": name}
        | {f"seed {seed}": f"{result[name]:.3f}" for seed, result in results.items()}
        | {"mean": f"{fmean(result[name] for result in results.values()):.3f}"}
        for name in results[options.seeds[0]]
    )


if __name__ == "__main__":
    main()
