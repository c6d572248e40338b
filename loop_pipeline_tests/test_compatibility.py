"""The two promises: released names keep working, and released stores keep opening."""

import json
import re
import tarfile
from collections import defaultdict
from operator import attrgetter

import pytest

from loop_pipeline import Loop
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline_tests.conftest import ROOT
from loop_pipeline_tests.outcomes.runs import conversation
from loop_pipeline_tests.support.release import RELEASED, contents, surface

MODELS = {
    "1": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "2": "ibm-granite/granite-embedding-107m-multilingual",
    "3": "ibm-granite/granite-embedding-107m-multilingual",
}
OF_CURRENT_ENTRIES = {"knowledge", "knowledge_history", "embeddings", "procedures", "topics", "knowledge_topics"}
KEY_QUESTION = "How can I replace my API key?"


def released(version):
    return json.loads((RELEASED / f"{version}.json").read_text())


def unpack(version, home):
    with tarfile.open(RELEASED / f"{version}.tar.gz") as archive:
        archive.extractall(home, filter="data")


@pytest.mark.parametrize("version", MODELS)
def test_every_released_name_is_still_there_or_has_its_upgrade_step(store, version):
    gone = set(released(version)["surface"]) - set(surface(store))
    assert [name for name in gone if f"`{name}`" not in (ROOT / "CHANGELOG.md").read_text()] == []


@pytest.mark.parametrize("version", MODELS)
def test_every_released_call_takes_its_arguments_and_gives_its_fields(store, serve, version):
    names, entry = released(version)["surface"], Loop().knowledge.add("Staging uses port 6432.", tags=["infra"])
    given = {"events": [{"event_type": "document", "content": "Backups run nightly."}], "feedback": "positive"}
    given |= dict.fromkeys(["query", "task", "text", "previous"], "staging port") | {"tags": ["infra"], "topic": None}
    given |= {"top_k": 1, "limit": 1, "offset": 0, "mode": "keyword", "knowledge_id": entry.knowledge_id}
    given |= {"reward": 1, "timeout": 5, "error": "", "failed_call": None, "since": None, "until": None}
    calls = defaultdict(dict)
    for call, argument in re.findall(r"(?m)^Loop\.([\w.]+)\((?!self)(\w+)\)", "\n".join(names)):
        calls[call][argument] = given.get(argument, "" if call == "knowledge.add" else "1")
    need_more = {"__init__", "ask", "query", "compare", "playbook", "forget_memory", "knowledge.reject"}
    need_more |= {call for call in calls if call.startswith("wrap_")}  # each has tests of its own
    calls.get("outcomes", {})["by"] = "model"
    in_order = sorted(calls.keys() - need_more, key=lambda call: (call == "knowledge.retire", call))
    for loop in (Loop(), Loop(url=serve())):
        results = {call: attrgetter(call)(loop)(**calls[call]) for call in in_order}
        for result in (*results.values(), results["search"].hits[0]):
            fields = [name.partition(".")[2] for name in names if name.startswith(f"{type(result).__name__}.")]
            assert all(hasattr(result, field) for field in fields)
        assert results["log"].accepted == results["feedback"].accepted == 1
        loop.knowledge.restore(entry.knowledge_id)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_released_store_opens_whole_with_sharing_by_evidence_and_goes_on_working(own_home, cli, version):
    def top_hit(query, user_id=""):
        return next((hit.text for hit in Loop().search(query, user_id=user_id).hits), "")

    unpack(version, own_home)
    record, texts = released(version), "SELECT knowledge_id FROM knowledge_history WHERE text != ''"
    before = set(Store(Settings()).column(texts))
    store = open_store(Settings())

    changed = {name for name, now in contents(store, record["surface"]).items() if now != record["contents"][name]}
    assert {name.partition(".")[0] for name in changed} <= OF_CURRENT_ENTRIES
    assert len(before) >= 20 and before <= set(store.column(texts))
    assert len((own_home / "datasets/latest/trajectory_sft.jsonl").read_text().splitlines()) == 3
    assert "second key" not in top_hit(KEY_QUESTION, "stranger")
    assert "signed with HMAC" in top_hit("How are webhooks signed?", "stranger")

    Loop().log([{"event_type": "document", "content": "Invoices are sent on the first Monday of the month."}])
    cli("run")
    assert "second key" not in top_hit(KEY_QUESTION, "stranger")
    assert "second key" in Loop(settings=Settings(default_user="team")).search(KEY_QUESTION).hits[0].text
    cli("knowledge", "approve", "--all")
    assert "second key" in top_hit(KEY_QUESTION, "stranger")
    assert "first Monday" in top_hit("When are invoices sent?")
    assert "6432" in top_hit("Which port does the staging database use?")
    assert (
        sum(row.runs for row in Loop().outcomes())
        == store.value("SELECT uniqExact(trace_id) FROM events WHERE trace_id != ''")
        > 10
    )
    assert Loop().config().embedding_model == store.value("SELECT any(model) FROM embeddings") == MODELS[version]


def test_a_store_of_format_3_opens_unchanged_and_goes_on_from_its_ledger(own_home):
    unpack("3", own_home)
    record, store = released("3"), open_store(Settings())
    assert contents(store, record["surface"]) == record["contents"]

    Loop().log([conversation(("revoke_key", {"key_id": "K1"}), reward=1)])
    done = [run_stage(store, stage).counts for stages in stages_by_asset(store).values() for stage in stages]
    assert {counts[name] for counts in done for name in ("runs_units", "knowledge_claims_units")} == {0, 1}
    assert sum(row.runs for row in Loop().outcomes()) == record["contents"]["runs.trace_id"][0] + 1
    assert "6432" in Loop().search("Which port does the staging database use?").hits[0].text
    assert Loop().advise("Please revoke the billing key.").procedures[0].tools == ["find_key", "revoke_key"]
