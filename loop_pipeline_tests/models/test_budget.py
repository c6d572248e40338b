from datetime import date

import pytest

from loop_pipeline import Loop
from loop_pipeline.engine.health import health
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Scope
from loop_pipeline.errors import Outage
from loop_pipeline.knowledge.stages import stages
from loop_pipeline.models.chat.budget import spent_today
from loop_pipeline_tests.outcomes.runs import DAY, conversation, read_runs
from loop_pipeline_tests.support.commands import loop

REFUNDS = [conversation(("refund", {"n": n}), request="Refund the parcel.", reward=n // 3) for n in range(4)]
OTHERS = [conversation(("track", {"n": n}), request="Where is my bicycle now?", reward=1) for n in range(25)]


def test_the_budget_goes_to_the_kind_that_fails_most_and_a_backfill_does_the_rest(store, use_llm, script):
    Loop().log([*OTHERS, *REFUNDS])
    read_runs(store)
    [stage, _] = stages(store, use_llm("ollama", script.url, llm_daily_tokens=1_600, llm_reply_tokens=100))
    counts = run_stage(store, stage).counts

    assert 4 <= len(script.requests) == 29 - counts["llm_over_budget"] < 10
    assert sum("Refund" in prompt for prompt in script.prompts) == 4
    assert spent_today(store) == 107 * len(script.requests) <= 1_600
    assert (health(store, [stage]).pending, health(store, [stage]).stale) == (0, counts["llm_over_budget"])

    [stage, _] = stages(store, use_llm("ollama", script.url, llm_daily_tokens=10**6))
    days = ["--from", str(DAY.date()), "--to", str(date(2025, 3, 2))]
    estimate = loop("backfill", *days, "--estimate")
    assert 500 < estimate["prompt_tokens"]["knowledge"] / counts["llm_over_budget"] < 1_200
    assert estimate["left_today"] == 10**6 - spent_today(store)
    run_stage(store, stage, Scope(backfill_started_at=store.now()))
    assert (len(script.requests), health(store, [stage]).stale) == (29, 0)


@pytest.mark.parametrize("model", ["gpt-oss:120b-cloud", "glm-4.6:cloud"])
def test_a_model_in_ollamas_cloud_is_refused_before_any_call(store, use_llm, script, interface, model):
    Loop().log(REFUNDS[:1])
    with pytest.raises(Outage, match="does not hold replies to a schema"):
        run_stage(store, stages(store, use_llm(interface, script.url, model))[0])
    assert not script.requests
