"""What is learned from tool calls. The conversations here are model-written."""

import json

import pytest

from loop_pipeline.forget import forget
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline_tests.advice import shop
from loop_pipeline_tests.advice.shop import cancelling, learn, moving, procedures, tagged, tallies, visit
from loop_pipeline_tests.knowledge.conversations import feedback, talk, tool


def test_one_way_is_one_entry_with_its_steps_sources_and_outcomes(store):
    learn(store, cancelling(1), cancelling(4), cancelling(2, reward=0), cancelling(3, reward=None))
    assert tagged(store, "procedure") == [
        'When: the task needs cancel_order, as in "Please cancel the order I placed."\n'
        "1. find_user: email from the user\n"
        "2. get_user: user_id from find_user\n"
        "3. get_order: order_id from get_user → orders\n"
        "4. cancel_order: order_id from get_user → orders. Read out order_id and get the user's yes first"
    ]
    assert tallies(store) == {"cancel_order": (2, 1, 1)}
    assert learn(store) == {}


@pytest.mark.parametrize("table", ["knowledge_claims", "knowledge_entries", "procedure_rows"])
def test_a_run_that_dies_before_any_write_is_made_good_by_the_next(store, monkeypatch, table):
    def learn_with_a_crash(*conversations):
        def die(name, rows, real=store.insert, **options):
            if name == table:
                raise KeyboardInterrupt
            real(name, rows, **options)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(store, "insert", die)
            learn(store, *conversations)
        learn(store)

    learn_with_a_crash(cancelling(1))
    assert tallies(store) == {"cancel_order": (1, 0, 0)}
    store.execute("ALTER TABLE task_runs DELETE WHERE 1")  # as when they expire
    learn_with_a_crash(moving(2))
    assert ["modify_address" in text for text in tagged(store, "procedure")] == [True]


def test_two_tasks_teach_two_each_with_its_own_outcome_and_no_values(store):
    first = ["I have diabetes and want to cancel my order.", *shop.identify(1), *shop.cancel(1)]
    learn(store, visit(1, *first, "Thanks! Also, I moved to Tromso.", *shop.move(1), feedback("negative")))
    assert tallies(store) == {"cancel_order": (1, 0, 0), "modify_address": (0, 1, 0)}
    assert procedures(store)["modify_address"]["tools"] == ["find_user", "get_user", "modify_address"]
    shared = " ".join(store.column("SELECT text FROM knowledge WHERE owner = ''")).lower()
    assert not [
        value for value in ("diabetes", "mia", "5512", "mirabel", "larch", "tromso", "kettle") if value in shared
    ]


def test_tasks_that_users_ask_for_in_one_breath_also_become_one_procedure(store):
    def both(n):
        asked = "Cancel my order and change my address."
        return visit(n, asked, *shop.identify(n), *shop.cancel(n), "Good.", *shop.move(n), reward=1)

    def goals():
        return sorted(store.column("SELECT (arraySlice(tools, 3), successes) FROM procedures"))

    learn(store, both(1))
    assert goals() == [(["get_order", "cancel_order"], 1), (["modify_address"], 1)]
    learn(store, both(2))
    assert goals()[1] == (["get_order", "cancel_order", "modify_address"], 2)
    assert len(goals()) == 3


def test_what_changes_something_is_told_from_the_logs_and_earlier_runs_follow(store):
    def renamed(events):
        names = {"find_user": "op1", "get_user": "op2", "get_order": "op3", "cancel_order": "op4"}
        return [event | {"tool_name": names.get(event.get("tool_name"), "")} for event in events]

    silent = visit(1, "Stop order #W15512.", tool("cancel_order", {"order_id": "#W15512"}, {"a": 1}), "Fine.", reward=1)
    learn(store, renamed(silent))
    changes = "SELECT JSONExtractBool(runs[1], 'changes') FROM task_runs FINAL WHERE unit_id = 't1'"
    assert not store.value(changes)
    learn(store, renamed(cancelling(2)), renamed(cancelling(3)))
    assert store.value(changes)
    assert tallies(store) == {"op4": (3, 0, 0)}


def test_the_order_of_arrival_does_not_show(store):
    logs = [cancelling(1), moving(2), cancelling(3, reward=0, look=False), cancelling(4), moving(5)]
    view = "SELECT knowledge_id, text, tags, owner, source_trace_ids FROM knowledge ORDER BY knowledge_id"
    learn(store, *logs)
    at_once = store.query(view), procedures(store)
    used = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0"
    for table in set(store.column(used)) - {"schema_migrations"}:
        store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    learn(store, logs[4], logs[2][:5])
    learn(store, logs[3], logs[2][5:], logs[1], logs[0])
    assert (store.query(view), procedures(store)) == at_once


def test_a_pitfall_is_what_failed_runs_did_otherwise(store):
    skipping = [cancelling(n, reward=0, look=False) for n in (4, 5)]
    learn(store, cancelling(1), cancelling(2), cancelling(3), *skipping, moving(6), moving(7), moving(8, reward=0))
    assert tagged(store, "pitfall") == [
        "Pitfall (cancel_order): failed runs left out get_order, which successful runs of the same task called."
    ]


def test_a_change_that_successful_runs_refused_is_warned_of_with_that_change(store):
    asked = "Please cancel the order that has already shipped."
    look = [tool("get_order", {"order_id": "#W15512"}, {"status": "shipped"}), "That is not possible."]
    refused = [visit(n, asked, *look, reward=1) for n in (1, 2)]
    learn(store, *refused, *(visit(n, asked, *shop.cancel(n), reward=0) for n in (3, 4)), cancelling(5))
    (pitfall,) = tagged(store, "pitfall")
    assert pitfall.startswith("Pitfall (cancel_order): failed runs called cancel_order where successful runs")


def test_commands_of_one_shell_are_told_apart(store):
    def session(name, task, *commands):
        calls = [tool("shell", {"command": ["bash", "-lc", command]}, "fine") for command in commands]
        return talk(name, task, *calls, "Finished.", feedback("positive"))

    learn(
        store,
        session("a", "Release the package.", "git status", "make test", "git tag v1.4 && git push --tags"),
        session("b", "Release the package.", "ls", "make test", "git tag v1.5", "git push --tags"),
        session("c", "Start the database.", "cat compose.yaml", "PASS=hunter2 docker compose up -d db"),
    )
    assert [text.split("\n")[1:] for text in tagged(store, "procedure")] == [
        ["1. shell: `PASS=<value> docker compose up -d db`"],
        ["1. shell: `make test`", "2. shell: `git tag <value>`", "3. shell: `git push --tags`"],
    ]


def test_an_annotators_correction_teaches_the_right_call_and_warns_of_the_wrong(store, bench):
    log_events(store, store.settings, cancelling(1, reward=None, name="delete_order") + moving(2, reward=None))
    bench.run()
    steps = json.loads(store.value("SELECT steps FROM trajectories WHERE id = 't1'"))
    assert steps[-1]["action"].startswith("delete_order")
    bench.correct("t1", (len(steps) - 1, "action", 'cancel_order({"order_id": "#W15512"})'))
    labels = [{"step_index": index, "verdict": "right"} for index in (1, 2, 4)]
    assert bench.load({"trace_id": "t2", "annotator": "a1", "edits": [], "labels": labels}).accepted
    learn(store)
    assert tallies(store) == {"cancel_order": (1, 0, 0), "modify_address": (1, 0, 0)}
    assert tagged(store, "pitfall") == [
        "Pitfall (cancel_order): an annotator marked a call of delete_order as wrong. Call cancel_order instead."
    ]


def test_forgetting_takes_a_conversation_out_of_the_sums_and_spares_the_rest(store, settings):
    learn(store, cancelling(1), cancelling(2), moving(3))
    forget(store, settings, "trace", "t1")
    forget(store, settings, "user", "u3")
    assert tallies(store) == {"cancel_order": (1, 0, 0)}
    for table in ("knowledge_claims", "knowledge_entries"):
        assert set(store.column(f"SELECT arrayJoin(source_trace_ids) FROM {table}")) == {"t2"}
    learn(store, cancelling(4), moving(5))
    assert tallies(store) == {"cancel_order": (2, 0, 0), "modify_address": (1, 0, 0)}
    forget(store, settings, "knowledge", procedures(store)["cancel_order"]["knowledge_id"])
    learn(store, cancelling(6))
    assert list(tallies(store)) == ["modify_address"]
