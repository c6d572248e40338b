"""The table and the chart of the saved episodes."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.agent import workbench
from benchmarks.agent.workbench import Task
from loop_pipeline.outcomes.intervals import wilson

ARMS = {
    "none": "No advice",
    "nearest": "The nearest successful run",
    "advise": "advise",
    "own": "advise, from its own runs",
    "lessons": "advise, with LLM lessons",
    "playbook": "The playbook",
}


def read_episodes(path: Path) -> dict[str, dict[str, Any]]:
    episodes = map(json.loads, path.read_bytes().splitlines() if path.exists() else [])
    return {episode["task_id"]: episode for episode in episodes}


def paired_difference(a: np.ndarray, b: np.ndarray) -> str:
    """B less A in points, with a 95% bootstrap interval over the tasks."""
    differences = 100 * (b.astype(int) - a)
    low, high = np.percentile(np.random.default_rng(0).choice(differences, (10_000, len(a))).mean(axis=1), [2.5, 97.5])
    return f"{differences.mean():+.0f} ({low:+.0f} to {high:+.0f})"


def print_report(folder: Path, tasks: list[Task], chart: Path | None) -> None:
    """Of the arms that have played all the tasks."""
    saved = {arm: read_episodes(folder / f"{arm}.jsonl") for arm in ARMS}
    arms = {
        arm: {name: np.array([episodes[task.task_id][name] for task in tasks]) for name in ("done", "wrong", "tokens")}
        for arm, episodes in saved.items()
        if all(task.task_id in episodes for task in tasks)
    }
    needs_change = np.array([bool(task.expected) for task in tasks])
    print(f"{len(tasks)} tasks, of which {needs_change.sum()} need a change")
    for arm, results in arms.items():
        done = results["done"]
        print(
            f"{ARMS[arm]}: done {done.sum()} ({done[needs_change].sum()} with a change, {done[~needs_change].sum()} "
            f"without), wrong changes {results['wrong'].sum()}, tokens {results['tokens'].mean():.0f}"
        )
        for other in list(arms)[: min(list(arms).index(arm), 3)]:
            done, wrong = (paired_difference(arms[other][name], results[name]) for name in ("done", "wrong"))
            print(f"    against {other}: done {done}, wrong changes {wrong}")
    rounds = read_episodes(folder / "rounds.jsonl")
    for nth in workbench.LEARN:
        if played := [(task, rounds[task.task_id]) for task in workbench.tasks([nth]) if task.task_id in rounds]:
            changing = [episode["done"] for task, episode in played if task.expected]
            print(f"Round {nth + 1}: done {sum(changing)} of the {len(changing)} tasks that need a change")
    if chart:
        chart.write_text(_chart(arms))


def _chart(arms: dict[str, dict[str, np.ndarray]]) -> str:
    parts = [f'<rect width="760" height="{50 + 36 * len(arms)}" fill="white"/>']
    parts += [f'<text x="10" y="{57 + 36 * row}">{ARMS[arm]}</text>' for row, arm in enumerate(arms)]
    for left, name, title, colour in (220, "done", "Tasks done", "#2a7f62"), (500, "wrong", "Wrong changes", "#b5533c"):
        parts.append(f'<text x="{left}" y="24" font-weight="bold">{title}</text>')
        for row, results in enumerate(arms.values()):
            share, y = results[name].mean(), 40 + 36 * row
            low, high = (left + 280 * each for each in wilson(results[name].sum(), len(results[name])))
            parts.append(f'<rect x="{left}" y="{y}" width="{280 * share:.0f}" height="24" fill="{colour}"/>')
            parts.append(f'<path d="M{low:.0f} {y + 12}H{high:.0f}" stroke="black"/>')
            parts.append(f'<text x="{high + 6:.0f}" y="{y + 17}">{share:.0%}</text>')
    size = f'width="760" height="{50 + 36 * len(arms)}" font-family="sans-serif" font-size="14"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
