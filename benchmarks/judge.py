"""How often does each judge agree with rewards that it has not seen?

python -m benchmarks.judge              # with an LLM set, also the LLM on a sample; its replies are kept in --home
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from benchmarks.agent import workbench
from benchmarks.corpora import DATA, run_assets, temporary_home
from loop_pipeline import Loop
from loop_pipeline.cli.app import print_table
from loop_pipeline.outcomes.intervals import wilson
from loop_pipeline.outcomes.judge.classifier import Classifier
from loop_pipeline.outcomes.judge.llm import LLMJudge
from loop_pipeline.outcomes.kinds.tasks import tasks_in
from loop_pipeline.outcomes.rates import judge_agreement
from loop_pipeline.outcomes.totals import RunSelection
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.embedded.engine import Engine

_DRAWS = 20


def logs() -> dict[str, list[dict]]:
    """The features and the penalty were chosen on the other tasks of each set."""
    dojo = map(json.loads, (DATA / "agentdojo" / "runs.jsonl").read_bytes().splitlines())
    odd = [run for run in dojo if int(run["task_id"].rpartition("_")[2]) % 2]
    return {"WorkBench": workbench.runs_of(workbench.REPORT), "AgentDojo": odd}


def by_classifier(runs: list[Run], labels: int) -> Iterator[float]:
    """For each draw of labelled runs, the agreement on all others."""
    tasks, rewards = {run.unit_id: tasks_in(run) for run in runs}, {run.unit_id: run.outcome.succeeded for run in runs}
    for seed in range(_DRAWS):
        ids = random.Random(seed).sample(sorted(tasks), len(tasks))
        verdicts = Classifier(tasks, {each: rewards[each] for each in ids[:labels]}).verdicts(ids[labels:])
        yield mean((verdicts[each].band > 2) == rewards[each] for each in ids[labels:])


def compare_judges(name: str, runs: list[Run], llm: LLMJudge, sample: int) -> dict[str, str]:
    def last_call_worked(some: list[Run]) -> float:
        return mean((not any(call.failed for call in run.calls[-1:])) == run.outcome.succeeded for run in some)

    rate = mean(bool(run.outcome.succeeded) for run in runs)
    row = {"runs": f"{name}, {len(runs)}", "commoner": f"{max(rate, 1 - rate):.0%}"}
    row["last call"] = f"{last_call_worked(runs):.0%}"
    row |= {f"{n} labels": f"{mean(by_classifier(runs, n)):.0%}" for n in (50, 100)}
    if llm.caller.model:
        some = random.Random(0).sample(runs, sample)
        agreed = sum((v.band > 2) == run.outcome.succeeded for v, run in zip(llm.verdicts(some), some, strict=True))
        row["LLM"] = "{:.0%} ({:.0%} to {:.0%})".format(agreed / sample, *wilson(agreed, sample))
        row["last call, same runs"] = f"{last_call_worked(some):.0%}"
    return row


def through_the_pipeline(runs: list[dict], labels: int) -> None:
    """All rewards but some are hidden. Does the corrected rate cover the true one, and are counted verdicts right?"""
    shown, rewards = {run["id"] for run in random.Random(0).sample(runs, labels)}, {r["id"]: r["reward"] for r in runs}
    with temporary_home() as settings:
        Loop().log(
            [
                {"id": r["id"], "messages": r["messages"], "reward": r["reward"] if r["id"] in shown else None}
                for r in runs
            ]
        )
        run_assets(store := open_store(settings))
        [row], checked = Loop().outcomes("segment"), judge_agreement(store, RunSelection())
        counted = store.query("SELECT trace_id, outcome FROM judged_outcomes WHERE counts")
        right = sum((each["outcome"] == "success") == bool(rewards[each["trace_id"]]) for each in counted)
        print(f"{labels} rewards: agreement {checked.agreed / checked.checked:.0%}")
        print(f"  {right} of the {len(counted)} verdicts that count are right")
        print(f"  true rate {mean(rewards.values()):.3f}; known {row.interval}; with verdicts {row.judged_interval}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", type=int, default=40, help="How many runs of each set the LLM judges.")
    parser.add_argument("--home", type=Path, default=Path(".benchmarks/judge"))
    parser.add_argument("--pipeline", type=int, metavar="LABELS", help="Instead run the assets, with so many rewards.")
    args = parser.parse_args()
    if args.pipeline:
        return through_the_pipeline(workbench.runs_of(range(10)), args.pipeline)
    service, rows = Service(Settings(home=args.home.resolve(), clickhouse_url=None)), []
    try:
        for name, logged in logs().items():
            service.log(logged)
            runs = load_runs(service.store, (run["id"] for run in logged))
            rows.append(compare_judges(name, runs, LLMJudge(service.store, service.settings, None), args.sample))
    finally:
        Engine(service.settings.home).stop()
    return print_table(rows)


if __name__ == "__main__":
    main()
