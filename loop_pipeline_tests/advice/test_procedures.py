"""What is learned from tool calls. The conversations here are model-written."""

import json

import pytest

from loop_pipeline import Loop
from loop_pipeline.forget import forget
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline_tests.advice import shop
from loop_pipeline_tests.advice.shop import cancelling, learn, moving, procedures, tagged, tallies, visit
from loop_pipeline_tests.knowledge.conversations import feedback, tool


def test_one_way_is_one_entry_with_its_steps_sources_and_outcomes(store):
    learn(store, *map(cancelling, (1, 4, 7)), cancelling(10, reward=0), cancelling(13, reward=None))
    assert tagged(store, "procedure") == [
        "When: Please cancel the order I placed. It is …. Yes, please.\n"
        "1. find_user(email)\n"
        "2. get_user(user_id): user_id from find_user\n"
        "3. get_order(order_id): order_id from get_user\n"
        "4. cancel_order(order_id): order_id from get_user"
    ]
    assert tallies(store) == {"cancel_order": (3, 1, 1)}
    assert learn(store) == {}


def test_a_failure_is_not_charged_to_a_procedure_that_the_run_did_not_follow(store):
    learn(store, *map(cancelling, (1, 4, 7)), cancelling(10, reward=0, name="delete_account"))
    assert tallies(store) == {"cancel_order": (3, 0, 0)}


@pytest.mark.parametrize("table", ["kind_members", "knowledge_claims", "knowledge_entries", "procedure_rows"])
def test_a_run_that_dies_before_any_write_is_made_good_by_the_next(store, monkeypatch, table):
    def die(name, rows, real=store.insert, **options):
        if name == table:
            raise KeyboardInterrupt
        real(name, rows, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "insert", die)
        learn(store, cancelling(1))
    learn(store)
    assert tallies(store) == {"cancel_order": (1, 0, 0)}


def test_two_tasks_in_one_run_teach_two_procedures_and_no_values(store):
    def both(n):
        first = [f"I have illness{n} and want to cancel my order.", *shop.identify(n), *shop.cancel(n)]
        return visit(n, *first, "Thanks! Also, I moved house, so change my address.", *shop.move(n), reward=1)

    learn(store, *map(both, (1, 2, 3)))
    assert tallies(store) == {"cancel_order": (3, 0, 0), "modify_address": (3, 0, 0)}
    shared = " ".join(store.column("SELECT text FROM knowledge WHERE owner = ''")).lower()
    assert "modify_address" in shared and not [value for value in ("illness", "mia", "5512", "14 ") if value in shared]


def test_the_order_of_arrival_does_not_show(store):
    logs = [cancelling(1), moving(2), cancelling(3, reward=0, look=False), cancelling(4), moving(5), cancelling(7)]
    view = "SELECT text, tags, owner, source_trace_ids FROM knowledge ORDER BY text"
    learn(store, *logs)
    at_once = store.query(view), tallies(store)
    used = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0"
    for table in set(store.column(used)) - {"schema_migrations"}:
        store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    learn(store, logs[4], logs[5], logs[2][:5])
    learn(store, logs[3], logs[2][5:], logs[1], logs[0])
    assert at_once[0] and (store.query(view), tallies(store)) == at_once


def test_a_coding_agent_learns_how_the_tests_are_run_and_not_another_bugs_edit(store):
    def fix(n, bug):
        commands = [f"cat src/{bug}.py", f"sed -i 's/{bug}/fixed/' src/{bug}.py", "python tests/runtests.py --quick"]
        calls = [tool("shell", {"command": command}, "fine") for command in commands]
        return visit(n, f"Fix the bug in the {bug} module of the webshop", *calls, "Fixed.", feedback("positive"))

    learn(store, *(fix(n, bug) for n, bug in enumerate(["basket", "invoice", "login", "stock"])))
    (example,) = Loop().advise("Fix the bug in the coupon module of the webshop").examples
    assert [call.arguments for call in example.calls] == [{"command": "python tests/runtests.py --quick"}]
    assert len(procedures(store)) == 1


def test_an_annotators_correction_is_a_success_and_the_run_as_it_was_a_failure(store, bench):
    log_events(store, store.settings, cancelling(1, reward=None, name="delete_order") + moving(2, reward=None))
    bench.run()
    steps = json.loads(store.value("SELECT steps FROM trajectories WHERE id = 't1'"))
    bench.correct("t1", (len(steps) - 1, "action", 'cancel_order({"order_id": "#W15512"})'))
    labels = [{"step_index": index, "verdict": "right"} for index in (1, 2, 4)]
    assert bench.load({"trace_id": "t2", "annotator": "a1", "edits": [], "labels": labels}).accepted
    learn(store)
    assert tallies(store) == {"cancel_order": (1, 0, 0), "modify_address": (1, 0, 0)}


def test_forgetting_takes_a_conversation_out_of_the_sums_and_spares_the_rest(store, settings):
    learn(store, *map(cancelling, (1, 4, 7, 10)), moving(3))
    forget(store, settings, "trace", "t1")
    forget(store, settings, "user", "u3")
    assert tallies(store) == {"cancel_order": (3, 0, 0)}
    assert [(row.runs, row.successes) for row in Loop().outcomes(by="model")] == [(3, 3)]
    for table in ("knowledge_claims", "knowledge_entries"):
        assert set(store.column(f"SELECT arrayJoin(source_trace_ids) FROM {table}")) == {"t4", "t7", "t10"}
    learn(store, cancelling(13), moving(5))
    assert tallies(store) == {"cancel_order": (4, 0, 0), "modify_address": (1, 0, 0)}
    forget(store, settings, "knowledge", procedures(store)["cancel_order"]["knowledge_id"])
    learn(store, cancelling(16))
    assert list(tallies(store)) == ["modify_address"]
