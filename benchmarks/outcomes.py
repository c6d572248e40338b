"""Can `lift` be trusted, and do the outcomes pages stay fast?

python -m benchmarks.outcomes simulation pages episodes
"""

import argparse
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

from benchmarks.agent.report import read_episodes
from benchmarks.corpora import run_assets, temporary_home
from loop_pipeline import Loop
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.outcomes.daily import daily_stages
from loop_pipeline.outcomes.differences import outcome_difference
from loop_pipeline.outcomes.totals import Moments
from loop_pipeline.store import Store, open_store
from loop_pipeline.web.app import create_app

_TRIALS, _LOOKS, _RUNS_PER_LOOK, _HOLDOUT, _RATE = 400, 200, 100, 0.1, 0.5
_RUNS = """
INSERT INTO run_rows (trace_id, started_at, ingested_at, model, agent_version, outcome, advice_arm, steps, cost)
SELECT hex(sipHash64(number)), now() - toIntervalSecond(rand(1) % (30 * 86400)) AS at, now(),
    concat('m', toString(rand(2) % 2)), toString(intDiv(toUInt32(toDate(at)), 10)),
    ['success', 'success', 'failure', 'unknown'][1 + rand(3) % 4], if(rand(4) % 10, 'advised', 'held_out'), 3, 0.01
FROM numbers({runs:UInt32})
"""
_KINDS = """
INSERT INTO kind_members (kind_id, unit_id, is_member, renewed_at)
SELECT concat('k', toString(rand() % 25)), trace_id, true, now() FROM run_rows
"""
_PAGES = ["", "?by=day", "?by=model&a=m0&b=m1", "/runs", "/runs?task=k1"]


def simulate(gain: float) -> None:
    """Each trial is looked at after every 100 runs, up to 20,000."""
    rng, covered, seen_at = np.random.default_rng(0), 0, []
    for _ in range(_TRIALS):
        held_out = rng.binomial(_RUNS_PER_LOOK, _HOLDOUT, _LOOKS)
        arms = [
            [
                {"success": Moments(n, s, s), "steps": Moments(), "cost": Moments()}
                for n, s in zip(runs.cumsum().tolist(), rng.binomial(runs, rate).cumsum().tolist(), strict=True)
            ]
            for runs, rate in ((held_out, _RATE), (_RUNS_PER_LOOK - held_out, _RATE + gain))
        ]
        looks = [outcome_difference([pair], sequential=True) for pair in zip(*arms, strict=True)]
        covered += all(each.interval[0] <= gain <= each.interval[1] for each in looks)
        seen_at += [n * _RUNS_PER_LOOK for n, each in enumerate(looks, 1) if each.verdict in ("better", "worse")][:1]
    runs = f", after {np.percentile(seen_at, [50, 90]).tolist()} runs (median, 90th percentile)" if gain else ""
    print(f"A gain of {gain:.0%}: in every interval {covered / _TRIALS:.1%}; called {len(seen_at) / _TRIALS:.1%}{runs}")


def filled(store: Store, runs: int) -> Store:
    """30 days of 25 kinds, 2 models and a new version every 10 days."""
    store.execute(_RUNS, runs=runs)
    store.execute(_KINDS)
    for stage in daily_stages(store):
        assert not run_stage(store, stage).counts["set_aside"]
    while store.value("SELECT count() FROM system.merges"):
        time.sleep(1)
    return store


def time_pages() -> None:
    with ExitStack() as stack:
        stores = [filled(open_store(stack.enter_context(temporary_home())), runs) for runs in (10_000, 1_000_000)]
        clients = [TestClient(create_app(store.settings), "http://127.0.0.1") for store in stores]
        for page in _PAGES:
            rounds = [[web.get(f"/dashboard{page}").raise_for_status().elapsed for web in clients] for _ in range(9)]
            small, large = (statistics.median(each).total_seconds() for each in zip(*rounds, strict=True))
            print(f"/dashboard{page}: {small:.2f} s and {large:.2f} s, {large / small:.1f} times")


def lift_of_episodes(folder: Path) -> None:
    """The agent benchmark's arm `none` stands for the held-out runs."""
    with temporary_home() as settings:
        loop = Loop()
        for arm in ("none", "advise"):
            for task_id, episode in read_episodes(folder / f"{arm}.jsonl").items():
                run = {"id": f"{arm}-{task_id}", "reward": int(episode["done"]), "messages": episode["messages"]}
                asked = {"trace_id": run["id"], "event_type": "retrieval", "content": task_id}
                loop.log([run, asked | {"metadata": {"mode": "advice", "held_out": arm == "none"}}])
        run_assets(open_store(settings))
        print(loop.lift().model_dump(exclude={"kinds"}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["simulation", "pages", "episodes"])
    parser.add_argument("--episodes", type=Path, default=Path(".benchmarks/agent"))
    args = parser.parse_args()
    for gain in (0, 0.1) if "simulation" in args.parts else ():
        simulate(gain)
    if "pages" in args.parts:
        time_pages()
    if "episodes" in args.parts:
        lift_of_episodes(args.episodes)


if __name__ == "__main__":
    main()
