"""Does `advise` pick the right procedure for a task that it has not seen? Five folds by task, on tau-bench runs.

The product is given each run's messages and reward, and nothing of `info`, where the task's own actions are.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.corpora import DATA, clinc, temporary_home
from loop_pipeline.advice.advisor import Advisor
from loop_pipeline.advice.procedures.stages import procedure_stages
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store

FOLDS = 5
# This defines the score. The product has to tell for itself which tools change something.
LOOKUPS = ("get_", "find_", "search_", "list_", "calculate", "think", "transfer_")

Method = Callable[[str], Set[str] | None]


@dataclass(frozen=True)
class Run:
    task: int
    messages: list[dict]
    reward: float
    query: str
    """All that the user said before the first call that changes something."""
    called: frozenset[str]
    needed: frozenset[str]


def changing(tools: Iterable[str]) -> frozenset[str]:
    return frozenset(tool for tool in tools if not tool.startswith(LOOKUPS))


def read_runs(path: Path) -> list[Run]:
    runs = []
    for run in json.loads(path.read_bytes()):
        said, called = [], set()
        for message in run["traj"]:
            called |= changing(call["function"]["name"] for call in message.get("tool_calls") or [])
            if message["role"] == "user" and not called:
                said.append(message["content"])
        needed = changing(action["name"] for action in run["info"]["task"]["actions"])
        runs.append(Run(run["task_id"], run["traj"], run["reward"], "\n".join(said), frozenset(called), needed))
    return runs


def product(runs: list[Run], settings: Settings) -> Method:
    store, logs = open_store(settings), settings.home / "runs.json"
    logs.write_text(json.dumps([{"traj": run.messages, "reward": run.reward} for run in runs]))
    ingest_file(store, settings, logs)
    for stage in procedure_stages(store, settings):
        run_stage(store, stage)
    advisor = Advisor(store, settings)
    return lambda query: next((changing(each.tools) for each in advisor.advise(query).advice.procedures), None)


def baselines(runs: list[Run]) -> dict[str, Method]:
    """They are told which tools change something."""
    good = [run for run in runs if run.reward and run.called]
    tools = sorted({tool for run in runs for tool in run.called})
    terms = TfidfVectorizer(sublinear_tf=True, stop_words="english").fit(run.query for run in runs)
    seen, seen_good = (terms.transform(run.query for run in group) for group in (runs, good))
    names = terms.transform(tool.replace("_", " ") for tool in tools)
    models = [LogisticRegression(C=10).fit(seen, [tool in run.called for run in runs]) for tool in tools]

    def classify(query: str) -> set[str]:
        vector = terms.transform([query])
        likely = np.array([model.predict_proba(vector)[0, 1] for model in models])
        return {tools[(likely + (names @ vector.T).toarray()[:, 0]).argmax()]}

    def nearest(query: str) -> frozenset[str]:
        return good[(seen_good @ terms.transform([query]).T).argmax()].called

    commonest = Counter(run.called for run in good).most_common(1)[0][0]
    return {
        "the commonest set among successes": lambda _: commonest,
        "the nearest successful conversation": nearest,
        "a classifier for each tool, plus its name": classify,
    }


def f1(found: Set[str] | None, needed: frozenset[str]) -> float:
    return 2 * len(found & needed) / (len(found) + len(needed)) if found else 0


def interval(scores: list[tuple[int, float]]) -> np.ndarray:
    """95%, by resampling tasks, since the runs of one task are alike."""
    by_task = [np.mean([score for task, score in scores if task == each]) for each in sorted(dict(scores))]
    return np.percentile(np.random.default_rng(0).choice(by_task, (5_000, len(by_task))).mean(axis=1), [2.5, 97.5])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=DATA / "tau-bench" / "gpt-4o-airline.json")
    parser.add_argument("--seed", type=int, help="Deal the tasks to the folds at random, and not in their order.")
    args = parser.parse_args()
    runs = read_runs(args.runs)
    tasks = sorted({run.task for run in runs})
    if args.seed is not None:
        np.random.default_rng(args.seed).shuffle(tasks)
    unrelated = [query for query, _ in clinc(DATA)["oos_test"]]
    advised, scores = [], defaultdict(list)
    for number, fold in enumerate(np.array_split(tasks, FOLDS)):
        known = [run for run in runs if run.task not in fold]
        with temporary_home() as settings:
            advise = product(known, settings)
            advised += [advise(query) is not None for query in unrelated[number :: 4 * FOLDS]]
            for name, method in (baselines(known) | {"advise": advise}).items():
                scores[name].extend(
                    (run.task, f1(method(run.query), run.needed)) for run in runs if run.task in fold and run.needed
                )
    for name, scored in scores.items():
        low, high = interval(scored)
        print(f"{name}: F1 {np.mean([score for _, score in scored]):.3f} ({low:.2f} to {high:.2f}), {len(scored)} runs")
    print(f"Of {len(advised)} unrelated requests, {sum(advised)} got advice.")


if __name__ == "__main__":
    main()
