"""Does `advise` name just the changes that a new task needs, and do the kinds of task match the true ones?

python -m benchmarks.advice          # the reported splits
python -m benchmarks.advice --fit    # the weights of the score, from the other splits
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.agent import workbench
from benchmarks.corpora import DATA, clinc, run_assets, temporary_home
from loop_pipeline import Loop
from loop_pipeline.advice.centred_vectors import CentredVectors
from loop_pipeline.advice.choice import Chooser
from loop_pipeline.advice.experience import Experience
from loop_pipeline.advice.verbs import VerbCheck
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.store import Store, open_store

# This defines the measure. The product has to tell for itself which tools change something.
_LOOKUPS = ("get_", "find_", "search_", "list_", "read_", "calculate", "think", "transfer_")
Log = dict[str, Any]


@dataclass(frozen=True)
class Question:
    request: str
    needed: frozenset[str]
    allowed: frozenset[str]
    """The changing tools that some task of its kind needs."""


Fold = tuple[list[Log], list[Question]]


def changing(tools: Iterable[str]) -> frozenset[str]:
    return frozenset(tool for tool in tools if not tool.startswith(_LOOKUPS))


def called(run: Log) -> frozenset[str]:
    return changing(call["function"]["name"] for message in run["messages"] for call in message.get("tool_calls") or [])


def request_of(run: Log) -> str:
    """All that the user said before the first change."""
    said = []
    for message in run["messages"]:
        if called({"messages": [message]}):
            break
        said += [message["content"]] if message["role"] == "user" else []
    return "\n".join(said)


def workbench_fold(
    known: Iterable[int], asked: Iterable[int], unseen_kinds: Callable[[str], bool] | None = None
) -> Fold:
    allowed: dict[str, set[str]] = {}
    for task in workbench.tasks():
        allowed.setdefault(task.kind, set()).update(name for name, _ in task.expected)
    runs = [
        run
        for run in workbench.runs_of(known)
        if not (unseen_kinds and unseen_kinds(run["task_id"].rpartition("-")[0]))
    ]
    tasks = workbench.tasks(asked)
    return runs, [Question(t.query, frozenset(dict(t.expected)), frozenset(allowed[t.kind])) for t in tasks]


def agentdojo_folds(half: int) -> Iterator[Fold]:
    """Every second task is asked, by a store that lacks it. It needs what all its successful runs changed."""
    runs = [json.loads(line) for line in (DATA / "agentdojo" / "runs.jsonl").read_bytes().splitlines()]
    asked = sorted({run["task_id"] for run in runs})[half::2]
    for fold in (asked[0::2], asked[1::2]):
        questions = []
        for task_id in fold:
            own = [run for run in runs if run["task_id"] == task_id]
            if changes := [called(run) for run in own if run["reward"]]:
                questions.append(
                    Question(request_of(own[0]), frozenset.intersection(*changes), frozenset.union(*changes))
                )
        yield [run for run in runs if run["task_id"] not in fold], questions


def airline_folds(half: int) -> Iterator[Fold]:
    rows = json.loads((DATA / "tau-bench" / "gpt-4o-airline.json").read_bytes())
    runs = [{"task_id": row["task_id"], "messages": row["traj"], "reward": row["reward"]} for row in rows]
    needs = [changing(action["name"] for action in row["info"]["task"]["actions"]) for row in rows]
    for fold in (half, half + 2):
        questions = [
            Question(request_of(r), n, n) for r, n in zip(runs, needs, strict=True) if r["task_id"] % 4 == fold
        ]
        yield [run for run in runs if run["task_id"] % 4 != fold], questions


@contextmanager
def learned(*loads: list[Log]) -> Iterator[Store]:
    with temporary_home() as settings:
        store = open_store(settings)
        stages = stages_by_asset(store)
        for load in loads:
            Loop().log(load)
            for stage in (*stages["runs"], *stages["task_kinds"], *stages["procedures"]):
                run_stage(store, stage)
        yield store


def nearest_success(runs: list[Log], least: float) -> Callable[[str], frozenset[str]]:
    good = [run for run in runs if run["reward"] and called(run)]
    terms = TfidfVectorizer()
    known = terms.fit_transform(map(request_of, good))

    def advised(request: str) -> frozenset[str]:
        cosines = (known @ terms.transform([request]).T).toarray()[:, 0]
        return called(good[cosines.argmax()]) if cosines.max() >= least else frozenset()

    return advised


def measure(name: str, folds: Iterable[Fold]) -> None:
    results: dict[str, list[tuple[frozenset[str], Question]]] = {}
    unrelated, answered = [query for query, _ in clinc(DATA)["oos_test"][::10]], []
    for runs, questions in folds:
        with learned(runs):
            loop = Loop()
            methods = {f"the nearest success from a cosine of {c}": nearest_success(runs, c) for c in (0, 0.3, 0.5)}
            methods["advise"] = lambda text, loop=loop: changing(
                t for p in loop.advise(text).procedures for t in p.tools
            )
            for method, advised in methods.items():
                results.setdefault(method, []).extend((advised(each.request), each) for each in questions)
            answered += [bool(loop.advise(query).text) for query in unrelated]
    print(f"{name}: {len(results['advise'])} requests; {np.mean(answered):.1%} of unrelated ones get advice")
    for method, pairs in results.items():
        needy = [(found, each.needed) for found, each in pairs if each.needed]
        right = np.mean([found == needed for found, needed in needy])
        f1 = np.mean([2 * len(found & needed) / (len(found) + len(needed)) for found, needed in needy])
        wrong = np.mean([bool(found - each.allowed) for found, each in pairs])
        print(f"    {method}: right {right:.0%}, wrong {wrong:.1%}, F1 {f1:.2f}")


def measure_kinds() -> None:
    kinds = {task.task_id: task.kind for task in workbench.tasks()}
    runs = workbench.runs_of(range(10))
    np.random.default_rng(0).shuffle(runs)
    truth = [kinds[run.pop("task_id")] for run in runs]
    for number, run in enumerate(runs):
        run["id"] = f"{number:05}"
    for loads in (1, 10):
        with learned(*(runs[start::loads] for start in range(loads))) as store:
            found = store.column("SELECT task_kind FROM runs ORDER BY trace_id")
        print(f"Kinds in {loads} loads: {len(set(found))}, AMI {adjusted_mutual_info_score(truth, found):.3f}")
    vectors = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(map(request_of, runs)).toarray()
    clusterings = (
        AgglomerativeClustering(None, metric="cosine", linkage="average", distance_threshold=d / 20)
        for d in range(10, 19)
    )
    best = max(adjusted_mutual_info_score(truth, each.fit_predict(vectors)) for each in clusterings)
    print(f"Requests by TF-IDF, at the best threshold: AMI {best:.3f}")


def measure_time() -> None:
    """Each request is new to the client, which has answered those of the other splits."""
    with learned(workbench.runs_of(workbench.LEARN)) as store:
        run_assets(store)
        calls = (loop := Loop()).advise, loop.search
        for split in ([*workbench.LEARN, *workbench.CHOOSE], workbench.REPORT):
            times = [[timeit(partial(call, task.query), number=1) for call in calls] for task in workbench.tasks(split)]
    advise, search = np.median(times, axis=0) * 1000
    print(f"advise {advise:.1f} ms, search {search:.1f} ms: {advise / search:.1f} times")


def fitting_folds() -> Iterator[Fold]:
    yield workbench_fold(workbench.LEARN, workbench.CHOOSE)
    yield workbench_fold(range(2), range(2, 6))
    for third in range(3):
        yield workbench_fold(range(4), range(4, 6), lambda kind, third=third: int(kind.rpartition("-")[2]) % 3 == third)
    yield from agentdojo_folds(0)
    yield from airline_folds(0)


def fit() -> None:
    evidence, right = [], []
    for runs, questions in fitting_folds():
        with learned(runs) as store:
            vectors = CentredVectors(get_embedder(store.settings.embedding_model, store.settings))
            chooser = Chooser(Experience.load(store), VerbCheck(vectors))
        for each in questions:
            for choice in chooser.rank(each.request, least_score=0):
                changes = changing(choice.procedure.changes)
                evidence.append((choice.similarity, choice.agreement))
                right.append(changes == each.needed or (not each.needed and changes == each.allowed))
    model = LogisticRegression(C=3).fit(evidence, right)
    print(f"{len(right)} candidates: base {model.intercept_[0]:.1f}, weights {model.coef_[0].round(1).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fit", action="store_true")
    if parser.parse_args().fit:
        fit()
    else:
        measure("WorkBench", [workbench_fold(workbench.LEARN, workbench.REPORT)])
        measure("AgentDojo", agentdojo_folds(1))
        measure("Airline", airline_folds(1))
        measure_kinds()
        measure_time()


if __name__ == "__main__":
    main()
