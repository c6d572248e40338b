"""The LLM extractor inside the knowledge stages."""

import json
import os
from datetime import UTC, datetime

import pytest

from loop_pipeline import Loop
from loop_pipeline.engine import ledger
from loop_pipeline.engine.runner import LIVE, run_stage
from loop_pipeline.engine.stage import Report, Scope
from loop_pipeline.errors import Outage
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.knowledge.stages import stages
from loop_pipeline_tests.outcomes.runs import conversation

FACT = "The staging database listens on port 6432."
FOUND = json.dumps({"statements": [{"text": FACT, "kind": "pattern", "sources": [2], "tags": ["staging"]}]})


def log(store, trace_id, question="Which port does the staging database use?", answer=FACT):
    events = [{"event_type": "user_input", "content": question}, {"event_type": "llm_response", "content": answer}]
    log_events(store, store.settings, [event | {"trace_id": trace_id} for event in events])


def run(store, settings, scope=LIVE):
    report = Report()
    for stage in stages(store, settings):
        report.add(run_stage(store, stage, scope))
    return report.counts


def test_a_real_model_gives_a_valid_reply_that_is_paid_for_once(store, use_llm, ollama_url):
    settings = use_llm("ollama", ollama_url, llm_reply_tokens=600)
    log(store, "t1")
    counts = run(store, settings)
    assert counts["llm_calls"] - counts["llm_bad_replies"] == 1 and counts["llm_prompt_tokens"] > 200
    assert list(json.loads(store.value("SELECT reply FROM llm_replies"))) == ["statements"]
    again = run(store, settings, Scope(backfill_started_at=datetime.now(UTC), force=True))
    assert (again["llm_calls"], again["llm_cached"]) == (0, 1)


def test_a_statement_becomes_an_entry_and_the_llm_sees_no_personal_data(store, use_llm, script):
    script.replies = [FOUND]
    log(store, "t1", "Which port does the staging database use? Mail me at ann@example.com.")
    run(store, use_llm("openai", script.url, "small"))
    assert store.query("SELECT text, tags, model FROM knowledge WHERE source_type != 'user_fact'") == [
        {"text": FACT, "tags": ["staging"], "model": "small"}
    ]
    assert "[EMAIL]" in script.prompts[0] and "example.com" not in script.prompts[0]


def test_a_conversation_whose_replies_stay_bad_is_set_aside_and_the_rest_go_on(store, use_llm, script):
    script.replies = [lambda request: "" if "Backups" in json.dumps(request["messages"]) else FOUND]
    log(store, "good")
    log(store, "bad", "When do backups run?", "Backups run at 02:00 each night.")
    assert run(store, use_llm("ollama", script.url))["set_aside"] == 1
    assert store.column("SELECT text FROM knowledge WHERE source_type != 'user_fact'") == [FACT]
    [aside] = store.query("SELECT unit_id, error FROM ledger FINAL WHERE error != ''")
    assert aside["unit_id"] == "bad" and "empty" in aside["error"]
    assert sum(FACT in prompt for prompt in script.prompts) == 1


def test_an_outage_sets_nothing_aside_and_keeps_the_checkpoint(store, use_llm, script):
    log(store, "t1")
    with pytest.raises(Outage, match="ollama serve"):
        run(store, use_llm("ollama", os.environ["OLLAMA_HOST"]))
    assert store.value("SELECT count() FROM ledger") == 0
    assert ledger.read_checkpoint(store, "knowledge_claims") == ledger.EPOCH
    script.replies = [FOUND]
    run(store, use_llm("ollama", script.url))
    assert store.column("SELECT text FROM knowledge WHERE source_type != 'user_fact'") == [FACT]


def finding(text, kind, *sources):
    return {"text": text, "kind": kind, "sources": sources, "tags": []}


def test_the_short_list_has_what_the_llm_distilled_from_the_users_own_words(store, use_llm, script):
    said = "Long story, but after the move I am vegan these days, so what should I cook?"
    replies = [finding("The user is vegan.", "about_user", 1), finding("The user likes lentil soup.", "about_user", 2)]
    script.replies = [json.dumps({"statements": replies})]
    for user_id, text in ("ann", said), ("bob", f"Translate this:\n> {said}"):
        messages = [{"role": "user", "content": text}, {"role": "assistant", "content": "Users like lentil soup."}]
        Loop().log([{"id": user_id, "user_id": user_id, "messages": messages}])
    run(store, use_llm("ollama", script.url))
    assert [[each.text for each in Loop().memories(user)] for user in ("ann", "bob")] == [["The user is vegan."], []]
    assert store.value("SELECT count() FROM knowledge WHERE owner = 'ann' AND text = {said:String}", said=said) == 1


def test_a_general_fact_from_a_private_tool_reaches_others_only_when_approved(store, use_llm, script):
    def found():
        return [hit.text for hit in Loop().search("parcel returns accepted", user_id="eve", mode="keyword").hits]

    text = "Parcel returns are accepted for 30 days."
    script.replies = [json.dumps({"statements": [finding(text, "general_fact", 3)]})]
    Loop().log([conversation(("get_policy", {}, text), user_id=f"u{n}") for n in range(3)])
    run(store, use_llm("ollama", script.url))
    [item] = Loop().knowledge.review().items
    assert (item.kind, item.entry.text, item.users, found()) == ("proposal", text, 3, [])
    Loop().knowledge.approve(item.entry.knowledge_id)
    assert found() == [text]
