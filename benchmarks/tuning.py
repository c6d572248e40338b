"""Seeded simulations of the trial and alert decisions, run on the product's own functions and default settings."""

import argparse
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from loop_pipeline.cli.app import print_table
from loop_pipeline.experiments.drops import BASELINE, WINDOWS, alarms, drops
from loop_pipeline.experiments.evidence import TurnCounts
from loop_pipeline.experiments.trials import compare
from loop_pipeline.experiments.tuning.guard import SURE
from loop_pipeline.settings import Settings

HOUR = timedelta(hours=1)
DEFAULTS = Settings.model_construct()


@dataclass(frozen=True)
class World:
    """With `users`, people come back, some far more often than others, each with an accept rate of their own."""

    turns_a_day: int
    accept: float = 0.5
    rated: float = 1
    regenerate: float = 0.05
    users: int = 0
    withheld: float = 0
    """The share of would-be rejections for which search returns nothing, so that nobody rates them."""


def simulate(world: World, hours: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each turn in order: its hour, its unit, and its columns of a `TurnCounts`."""
    count = rng.poisson(world.turns_a_day * hours / 24)
    unit, accept = np.arange(count), world.accept
    if world.users:
        activity = rng.lognormal(sigma=1, size=world.users)
        unit = rng.choice(world.users, count, p=activity / activity.sum())
        accept = rng.beta(3 * accept, 3 * (1 - accept), world.users)[unit]  # an intraclass correlation of 0.25
    liked = rng.random(count) < accept
    found = liked | (rng.random(count) >= world.withheld)
    rated = found & (rng.random(count) < world.rated)
    regenerated, hits, one = rng.random(count) < world.regenerate, found * rng.integers(1, 6, count), np.ones(count)
    columns = np.array([one, rated, rated & liked, regenerated, one, hits, found, rated, rated & liked])
    return np.sort(rng.uniform(0, hours, count)), unit, columns


def sample(turns: tuple[np.ndarray, np.ndarray, np.ndarray], since: float, until: float) -> TurnCounts:
    hour, unit, columns = turns
    window = slice(*np.searchsorted(hour, [since, until]))
    _, index = np.unique(unit[window], return_inverse=True)
    return TurnCounts(*(np.bincount(index, column[window]) for column in columns))


def trial(active: World, candidate: World, rng: np.random.Generator, every: int) -> tuple[str | None, int]:
    """The outcome, and the turns it took, of a trial that is looked at `every` so many hours until its time is up."""
    hours = int(DEFAULTS.experiment_max_days * 24)
    halves = [
        replace(world, turns_a_day=world.turns_a_day // 2, users=world.users // 2) for world in (active, candidate)
    ]
    arms = [simulate(world, hours, rng) for world in halves]
    for hour in range(every, hours + 1, every):
        old, new = (sample(arm, 0, hour) for arm in arms)
        if outcome := compare(old, new, DEFAULTS.experiment_alpha).outcome:
            break
    return outcome, int(old.turns.sum() + new.turns.sum())


def trials(active: World, candidate: World, runs: int, every: int = 1) -> dict[str, float]:
    rng = np.random.default_rng(0)
    outcomes, turns = zip(*(trial(active, candidate, rng, every) for _ in range(runs)), strict=True)
    shares = {name: outcomes.count(outcome) / runs for name, outcome in (("promoted", "promote"), ("lost", "drop"))}
    return {**shares, "median turns": int(np.median(turns)), "90% within": int(np.quantile(turns, 0.9))}


def days_with_alarm(world: World, days: int, segments: int = 1, every: int = 1) -> int:
    """Of so many steady days, those on which any check alarms in any segment."""
    rng, start, alarmed = np.random.default_rng(0), int(BASELINE / HOUR) + 24, set()
    for _ in range(segments):
        turns = simulate(world, start + days * 24, rng)
        for hour in range(start, start + days * 24, every):
            for window in WINDOWS:
                split = hour - window / HOUR
                before, after = sample(turns, split - BASELINE / HOUR, split), sample(turns, split, hour)
                if alarms(before, after, window, segments, DEFAULTS):
                    alarmed.add(hour // 24)
    return len(alarmed)


def caught(before: World, after: World, runs: int, segments: int = 1) -> float:
    """The share of runs in which a bad day has raised an alarm by its end."""
    rng, hours = np.random.default_rng(0), int(BASELINE / HOUR)
    pairs = ((simulate(before, hours, rng), simulate(after, 24, rng)) for _ in range(runs))
    found = (alarms(sample(a, 0, hours), sample(b, 0, 24), WINDOWS[0], segments, DEFAULTS) for a, b in pairs)
    return sum(map(bool, found)) / runs


def rolled_back(before: World, after: World, runs: int) -> float:
    """The share of direct changes, each made on a week of searches, that are taken back in the next two weeks."""
    rng, taken_back = np.random.default_rng(0), 0
    for _ in range(runs):
        week, turns = sample(simulate(before, 168, rng), 0, 168), simulate(after, 336, rng)
        looks = (drops(week, sample(turns, 0, hour), DEFAULTS) for hour in range(6, 337, 6))
        taken_back += any(drop.z > SURE for look in looks for drop in look)
    return taken_back / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000, help="A/A runs. Other cases take a fifth as many.")
    parser.add_argument("--every", type=int, default=8, help="Hours between looks at a trial.")
    parser.add_argument("--days", type=int, default=300, help="Steady days.")
    args = parser.parse_args()
    few = args.runs // 5

    # The least traffic that gets trials at all, which is the hardest case.
    worlds = {
        "100 turns a day, all rated": World(100),
        "500 a day, 20% rated": World(500, rated=0.2),
        "200 a day, 2,000 returning users": World(200, users=2_000),
    }
    cases = {"A/A": {}, "+10 points": {"accept": 0.6}, "-10 points": {"accept": 0.4}, "withholds": {"withheld": 0.5}}
    rows = []
    for name, world in worlds.items():
        for case, change in cases.items():
            runs = few if change else args.runs
            result = trials(world, replace(world, **change), runs, args.every)
            rows.append({"traffic": name, "case": case, "runs": runs, **result})
    print_table(rows)

    steady = {
        "30 turns a day": (World(30, 0.8), 1),
        "300 a day": (World(300, 0.8), 1),
        "300 a day, 100 returning users": (World(300, 0.8, users=100), 1),
        "3 segments of 100 a day": (World(100, 0.8), 3),
    }
    print_table(
        {
            "traffic": name,
            f"false alarms in {args.days} days": days_with_alarm(world, args.days, segments),
            "accept 0.8 → 0.5 caught": caught(world, replace(world, accept=0.5), few, segments),
            "regenerate 0.05 → 0.3 caught": caught(world, replace(world, regenerate=0.3), few, segments),
        }
        for name, (world, segments) in steady.items()
    )
    small = World(10)
    print_table(
        {"10 turns a day, accept rate 0.5 →": rate, "rolled back": rolled_back(small, replace(small, accept=rate), few)}
        for rate in (0.5, 0.3, 0.2)
    )


if __name__ == "__main__":
    main()
