"""The LLM extractor inside the knowledge stages."""

import json
import os
from datetime import UTC, datetime

import pytest

from loop_pipeline.engine import ledger
from loop_pipeline.engine.runner import LIVE, run_stage
from loop_pipeline.engine.stage import Report, Scope
from loop_pipeline.errors import Outage
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.knowledge.stages import stages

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
