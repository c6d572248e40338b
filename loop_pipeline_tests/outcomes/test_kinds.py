"""Kinds of task. The conversations here are model-written."""

from datetime import timedelta
from time import sleep

import pytest
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.agent import workbench
from loop_pipeline import InvalidInput, Loop
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.outcomes.daily import sum_days
from loop_pipeline.outcomes.kinds import samples
from loop_pipeline.outcomes.kinds.names import list_kinds, merge_kinds, rename_kind
from loop_pipeline.outcomes.kinds.stages import kind_stages
from loop_pipeline.runs.stored import run_stages
from loop_pipeline_tests.outcomes.runs import DAY, conversation, read_runs
from loop_pipeline_tests.support.commands import loop

TASKS = {"book_room": "Book a meeting room for {}", "order_badge": "Order a visitor badge for {}"}


def load(store, *guests):
    for guest in guests:
        for name, request in TASKS.items():
            fields = {"trace_id": f"{name}-{guest}", "request": request.format(guest), "user_id": f"host of {guest}"}
            Loop().log([conversation((name, {"guest": guest}), **fields, reward=1)])
    read_runs(store)
    return dict(store.column("SELECT (trace_id, task_kind) FROM runs"))


def test_ids_stay_as_runs_arrive_and_names_hold_only_shared_words(store):
    first = load(store, "Anouk", "Bastian")
    assert {kind.name for kind in list_kinds(store)} == {"unnamed"}
    later = load(store, "Cosima", "Dmitri")
    assert first.items() < later.items() and len(set(later.values())) == 2
    assert {(row.name, row.runs) for row in Loop().outcomes()} == {(text.format("…"), 4) for text in TASKS.values()}


def test_an_operators_name_and_merge_outlast_later_runs(store):
    kinds = load(store, "Anouk", "Bastian", "Cosima")
    rooms, badges = kinds["book_room-Anouk"], kinds["order_badge-Anouk"]
    assert loop("kinds", "rename", rooms, "Front  desk")["name"] == "Front desk"
    assert loop("kinds", "merge", badges, rooms)["tasks"] == 6
    assert [(row.name, row.runs) for row in Loop().outcomes()] == [("Front desk", 6)]
    load(store, "Dmitri")
    assert loop("kinds", "list") == [{"kind_id": rooms, "name": "Front desk", "tasks": 8}]
    for refused in (rename_kind, "x", "y"), (rename_kind, rooms, " "), (merge_kinds, rooms, rooms):
        with pytest.raises(InvalidInput):
            refused[0](store, *refused[1:])


def test_real_runs_fall_into_their_true_kinds(store, public_data):
    kinds = {task.task_id: task.kind for task in workbench.tasks()}
    runs = workbench.runs_of(range(4))
    Loop().log([{"id": f"{n:04}", "messages": run["messages"]} for n, run in enumerate(runs)])
    read_runs(store)
    found = store.column("SELECT task_kind FROM runs ORDER BY trace_id")
    assert adjusted_mutual_info_score([kinds[run["task_id"]] for run in runs], found) > 0.85


def test_a_task_counts_once_when_an_earlier_event_moves_its_run_to_another_day(store):
    load(store, "Anouk")
    earlier = {"event_type": "system", "content": "Be brief.", "timestamp": DAY - timedelta(days=2)}
    Loop().log([earlier | {"trace_id": "book_room-Anouk"}])
    read_runs(store)
    assert store.column("SELECT (tasks, first_at) FROM task_kinds ORDER BY first_at") == [
        (1, earlier["timestamp"]),
        (1, DAY),
    ]


def test_samples_are_the_latest_of_each_outcome_whether_or_not_the_days_are_summed(store, monkeypatch):
    def log(days, reward):
        at = {day: (DAY + timedelta(days=day)).isoformat() for day in days}
        Loop().log([conversation(("cancel", {}), trace_id=f"d{day}", timestamp=at[day], reward=reward) for day in days])

    monkeypatch.setattr(samples, "_PER_OUTCOME", 2)
    log([1], reward=0)
    log([0, 2, 3, 4], reward=1)
    read_runs(store)
    sleep(1)  # rows are stamped in whole seconds
    sum_days(store, {str(DAY.date())})
    assert [each.unit_id for each in samples.latest_samples(store, 10)] == ["d4", "d3", "d1"]

    log([5], reward=1)
    for stage in (*run_stages(store, store.settings), *kind_stages(store, store.settings)[:2]):
        run_stage(store, stage)
    assert [each.unit_id for each in samples.latest_samples(store, 10)] == ["d5", "d4", "d1"]
