"""Does a real agent do more of WorkBench's tasks with advice? Each episode is saved, and a stopped run goes on.

python -m benchmarks.agent --url http://127.0.0.1:11434/v1 --model NAME none nearest advise own
"""

import argparse
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import orjson
from openai import OpenAI

from benchmarks.agent import workbench
from benchmarks.agent.agent import Agent, Help
from benchmarks.agent.helps import Advise, NearestSuccess, NoHelp, Playbooks
from benchmarks.agent.report import ARMS, print_report, read_episodes
from benchmarks.agent.sandbox import verdict
from benchmarks.agent.workbench import Task
from benchmarks.corpora import run_assets, temporary_home
from loop_pipeline import Loop
from loop_pipeline.advice.lessons.stages import lesson_stages
from loop_pipeline.advice.playbook.versions import write_version
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store


@dataclass(frozen=True)
class Bench:
    agent: Agent
    folder: Path
    own_domain: str | None
    per_domain: int

    def play(self, arm: str, tasks: list[Task], helper: Help) -> list[dict[str, Any]]:
        """The arm's episodes of these tasks. Only those that are not saved are played."""
        path = self.folder / f"{arm}.jsonl"
        saved = read_episodes(path)

        def play_one(task: Task) -> None:
            messages, tokens = self.agent.run(task, helper)
            done, wrong = verdict(task, [call for call, _ in workbench.calls_in(messages)])
            episode = {"task_id": task.task_id, "done": done, "wrong": wrong, "tokens": tokens, "messages": messages}
            with path.open("a") as file:
                file.write(json.dumps(episode) + "\n")

        def play_domain(domain: str) -> None:
            with ThreadPoolExecutor(self.per_domain) as pool:
                list(
                    pool.map(play_one, (task for task in tasks if task.domain == domain and task.task_id not in saved))
                )

        with ThreadPoolExecutor() as pool:  # each domain has its own threads, so that a server keeps its tools cached
            list(pool.map(play_domain, {task.domain for task in tasks}))
        saved = read_episodes(path)
        return [saved[task.task_id] for task in tasks]

    def run(self, arm: str, tasks: list[Task]) -> None:
        known = workbench.runs_of(workbench.LEARN)
        if arm == "own":
            self._learn_from_own_runs(tasks)
        elif arm == "advise":
            with _empty_loop() as (loop, learn):
                learn(known)
                self.play(arm, tasks, Advise(loop))
        elif arm == "lessons":
            self._with_lessons(tasks, known)
        elif arm == "playbook":
            self.play(arm, tasks, Playbooks({domain: _playbook(known, domain) for domain in {t.domain for t in tasks}}))
        else:
            self.play(arm, tasks, NearestSuccess(known) if arm == "nearest" else NoHelp())

    def _with_lessons(self, tasks: list[Task], known: list[dict[str, Any]]) -> None:
        """The agent's model words them. A task that gets none keeps its episode of `advise`, whose prompt it has."""
        with patch.dict(os.environ, LOOP_ADVICE_LESSONS="true"), _empty_loop() as (loop, learn):
            learn(known)
            llm = {"openai_model": self.agent.model, "openai_base_url": str(self.agent.client.base_url)}
            store, kept = open_store(Settings(**llm, llm_timeout_seconds=3600)), self.folder / "wordings.json"
            store.insert("lesson_wordings", json.loads(kept.read_bytes()) if kept.exists() else [])
            run_stage(store, *lesson_stages(store, store.settings))
            kept.write_bytes(orjson.dumps(store.query("SELECT * FROM lesson_wordings FINAL")))
            without = [task for task in tasks if not loop.advise(task.query).lessons]
            episodes = self.play("advise", without, Advise(loop))
            with (self.folder / "lessons.jsonl").open("a") as file:
                file.writelines(json.dumps(episode) + "\n" for episode in episodes)
            self.play("lessons", tasks, Advise(loop))

    def _learn_from_own_runs(self, tasks: list[Task]) -> None:
        """Round n tries the n-th task of each kind, advised from the rounds before."""
        with _empty_loop() as (loop, learn):
            for nth in workbench.LEARN:
                chosen = [task for task in workbench.tasks([nth]) if self.own_domain in (None, task.domain)]
                episodes = self.play("rounds", chosen, Advise(loop))
                learn([{"id": each["task_id"], "reward": int(each["done"])} | each for each in episodes])
            self.play("own", [task for task in tasks if self.own_domain in (None, task.domain)], Advise(loop))


def _playbook(runs: list[dict[str, Any]], domain: str) -> str:
    with _empty_loop() as (loop, learn):
        learn([run for run in runs if run["task_id"].startswith(domain)])
        write_version(open_store(Settings()))
        return loop.playbook().text


@contextmanager
def _empty_loop() -> Iterator[tuple[Loop, Any]]:
    with temporary_home() as settings:
        loop = Loop()

        def learn(runs: list[dict[str, Any]]) -> None:
            loop.log([{key: run[key] for key in ("id", "task_id", "reward", "messages")} for run in runs])
            run_assets(open_store(settings))

        yield loop, learn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arms", nargs="*", metavar="ARM", help=f"Of {', '.join(ARMS)}. With no arm, only report.")
    parser.add_argument("--url", default="http://127.0.0.1:11434/v1", help="The key, if any, is OPENAI_API_KEY.")
    parser.add_argument("--model", default="smollm3")
    parser.add_argument(
        "--prefill", default="", help="Text with which each reply is begun, where the server allows it."
    )
    parser.add_argument("--own-domain", help="Limits the arm `own` to one domain.")
    parser.add_argument("--per-domain", type=int, default=1, help="How many episodes of each domain run at once.")
    parser.add_argument("--nth", type=int, nargs="+", default=workbench.REPORT, help="Which tasks of each kind.")
    parser.add_argument("--out", type=Path, default=Path(".benchmarks/agent"))
    parser.add_argument("--chart", type=Path, help="An SVG file to write.")
    args = parser.parse_args()
    if unknown := set(args.arms) - ARMS.keys():
        parser.error(f"no such arm: {min(unknown)}")
    args.out.mkdir(parents=True, exist_ok=True)
    client = OpenAI(base_url=args.url, api_key=os.environ.get("OPENAI_API_KEY", "none"), timeout=3600)
    tasks = workbench.tasks(args.nth)
    for arm in args.arms:
        Bench(Agent(client, args.model, args.prefill), args.out, args.own_domain, args.per_domain).run(arm, tasks)
    print_report(args.out, tasks, args.chart)


if __name__ == "__main__":
    main()
