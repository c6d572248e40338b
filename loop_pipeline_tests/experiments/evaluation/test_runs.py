import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from loop_pipeline.cli import eval as _command  # noqa: F401
from loop_pipeline.cli.app import app
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.evaluation.questions import read_questions
from loop_pipeline.experiments.evaluation.scheduled import erase_questions, regressions, run_evaluations
from loop_pipeline.experiments.evaluation.targets import resolve
from loop_pipeline.experiments.tuning.manual import Operator
from loop_pipeline.knowledge.stages import stages
from loop_pipeline.service import Service
from loop_pipeline_tests.search.conftest import DAY, Library

DOCUMENTS = {
    "port": "The staging database listens on port 6543.",
    "refund": "Refunds are paid to the original card within five business days.",
    "dock": "Unplug the docking station and hold the power button for ten seconds.",
}
BLACK = "my screen stays black"


@pytest.fixture
def library(store, settings):
    events = [
        {"event_id": f"e-{key}", "event_type": "document", "content": text, "metadata": {"document_key": key}}
        for key, text in DOCUMENTS.items()
    ]
    Service(settings).log(events)
    for stage in stages(store, settings):
        run_stage(store, stage)
    library = Library(store)
    library.run()
    library.dock = store.value("SELECT knowledge_id FROM knowledge WHERE has(source_event_ids, 'e-dock')")
    return library


@pytest.fixture
def questions(library, settings):
    """They name a document key, an event, an entry and nothing. Only votes can answer the third."""
    path = settings.home / "evaluations" / "help.csv"
    path.parent.mkdir(parents=True)
    rows = ["Which port does staging use?,port", "When is my refund paid?,e-refund", f"{BLACK},{library.dock}"]
    path.write_text("\n".join(["query,relevant", *rows, "Who painted the Mona Lisa?,"]))
    return path


def loop_eval(*args, code=0):
    done = CliRunner().invoke(app, ["eval", *map(str, args)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout) if "--json" in args else done.output


def test_a_set_is_scored_and_compared_and_leaves_no_trace(library, questions, store, settings):
    scored = loop_eval(questions, "--json")
    assert (scored["questions"], scored["no_hit_accuracy"], scored["recall_at_k"]) == (4, 1, pytest.approx(2 / 3))
    assert scored["recall_at_k_interval"] == pytest.approx([0.208, 0.939], abs=0.001)
    assert "recall_at_k is 0.667, below 0.9" in loop_eval(questions, "--min", "recall_at_k=0.9", code=3)

    library.vote(BLACK, library.dock, True, users=["u1", "u2"])
    compared = loop_eval(questions, "--against", "no-learning", "--min", "mrr=1", "--json")
    assert compared["difference"]["score"] == 0.25
    assert [(each["query"], each["hits"][0]) for each in compared["changed"]] == [(BLACK, library.dock)]
    assert "1 for the worse" in loop_eval(questions, "--no-learning", "--against", "active", code=3)

    Operator(store, settings, "ann").set(similarity_threshold=0.999)
    assert loop_eval(questions, "--version", "v1.0.0", "--against", "active", "--json")["difference"]["mrr"] == 1
    assert store.value("SELECT count() FROM events") == len(DOCUMENTS)


def test_a_name_follows_its_document_to_a_new_version_and_an_unknown_one_is_missed(library, store, settings, tmp_path):
    newer = {"event_type": "document", "content": "Staging moved to port 7000.", "metadata": {"document_key": "port"}}
    Service(settings).log([newer])
    for stage in stages(store, settings):
        run_stage(store, stage)
    library.run()
    (path := tmp_path / "set.csv").write_text(
        "query,relevant\nstaging port,e-port\nstaging port,port\nstaging port,typo"
    )
    scored = loop_eval(path, "--json")
    assert (scored["recall_at_k"], scored["unknown"]) == (pytest.approx(2 / 3), ["typo"])


def test_an_event_id_that_several_traces_use_needs_its_trace(store):
    claim = {"source_event_ids": ["2"], "stance": "supports", "kept_from": store.now()}
    store.insert("knowledge_claims", [{"knowledge_id": f"k{n}", "unit_id": f"t{n}", **claim} for n in (1, 2)])
    Library(store).put({"k1": "One.", "k2": "Two."})
    assert resolve(store, {"t2/2"}) == {"t2/2": {"k2"}}
    with pytest.raises(InvalidInput, match="Several conversations have an event 2"):
        resolve(store, {"2"})


def test_a_set_from_the_logs_is_not_scored_on_its_own_votes_and_can_be_erased(library, settings):
    library.vote("the monitor shows nothing", library.dock, True, users=["a", "b"])
    library.vote("staging port", library.ids("staging port")[0], True, users=list("bcdefg"))
    later = {"created_at": DAY + timedelta(days=1)}
    library.vote("nothing shows on the monitor", library.dock, True, users=["ann"], **later)
    library.vote("who sells the best umbrellas", library.dock, True, users=["bob"], **later)
    assert library.ids("who sells the best umbrellas", user_id="bob") == [library.dock]
    path = settings.home / "evaluations" / "logged.jsonl"
    scored = loop_eval(path, "--from-logs", "--json")
    assert (scored["questions"], scored["recall_at_k"]) == (2, 0.5)
    assert erase_questions(settings, set(), "bob") == []
    assert [question.user_id for question in read_questions(path)] == ["ann"]


def test_scheduled_runs_record_the_gain_and_a_regression_holds_until_it_is_mended(library, questions, store, settings):
    library.vote(BLACK, library.dock, True, users=["u1", "u2"])
    run_evaluations(store, settings)
    assert store.query("SELECT question_set, score, score_without_learning FROM evaluations") == [
        {"question_set": "help.csv", "score": 1, "score_without_learning": 0.75}
    ]
    assert regressions(store, settings) == []
    Operator(store, settings, "ann").set(similarity_threshold=0.999)
    for _ in range(2):
        run_evaluations(store, settings)
        assert [line[:26] for line in regressions(store, settings)] == ["help.csv lost 75.0 points "]
    Operator(store, settings, "ann").rollback()
    questions.with_name("broken.jsonl").write_text("{")
    with pytest.raises(InvalidInput, match=r"broken\.jsonl: line 1"):
        run_evaluations(store, settings)
    assert regressions(store, settings) == []
