"""A small, seeded run of `python -m benchmarks.tuning`."""

from dataclasses import replace

import pytest

from benchmarks.tuning import World, caught, days_with_alarm, rolled_back, trials

WORLDS = pytest.mark.parametrize("world", [World(100), World(200, users=2_000)], ids=["strangers", "returning users"])


@WORLDS
def test_an_equal_version_is_seldom_promoted_however_often_we_look(world):
    assert trials(world, world, runs=200, every=24)["promoted"] <= 0.05


@WORLDS
def test_ten_points_decide_a_trial(world):
    assert trials(world, replace(world, accept=0.6), runs=60, every=24)["promoted"] >= 0.9
    assert trials(world, replace(world, accept=0.4), runs=60, every=24)["lost"] >= 0.9


def test_withholding_the_answers_that_would_be_rejected_does_not_win():
    assert trials(World(100), World(100, withheld=0.8), runs=100, every=24)["promoted"] <= 0.05


@pytest.mark.parametrize("world", [World(30, 0.8), World(300, 0.8, users=100)], ids=["little", "returning users"])
def test_steady_traffic_raises_at_most_one_alarm_in_a_hundred_days(world):
    assert days_with_alarm(world, days=100, every=3) <= 1


def test_a_bad_day_is_caught():
    assert caught(World(100, 0.8), World(100, 0.5), runs=50) >= 0.9


def test_a_small_teams_change_is_rolled_back_if_harmful_and_else_kept():
    assert rolled_back(World(10), World(10, accept=0.15), runs=20) >= 0.9
    assert rolled_back(World(10), World(10), runs=40) <= 0.05
