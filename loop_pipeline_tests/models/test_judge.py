"""Verdicts on runs that have no outcome. The runs are model-written."""

import json
import random

import pytest

from loop_pipeline import Loop
from loop_pipeline.advice.entries import procedure_stages
from loop_pipeline.annotation.queue import QueueFilters, read_queue
from loop_pipeline.annotation.stages import trajectory_stages
from loop_pipeline.datasets.stages import dataset_stages
from loop_pipeline.engine.health import health
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import Outage
from loop_pipeline.outcomes.judge.stages import judge_stages
from loop_pipeline.outcomes.judge.verdicts import Confusion
from loop_pipeline.settings import Settings
from loop_pipeline_tests.outcomes.runs import conversation, read_runs


def cancelling(n, looks, **fields):
    """It succeeds just when it looks the order up, and does not guess its id."""
    order = {"order_id": f"W{n}5512"}
    calls = [("find_order", {"item": "kettle"}, json.dumps(order))] * looks + [("cancel_order", order)]
    return conversation(*calls, trace_id=f"t{n}", user_id=f"u{n}", **fields)


def labelled(numbers, reward=lambda n: n % 2):
    return [cancelling(n, n % 2, reward=reward(n)) for n in numbers]


def judge(store, *runs, settings=None, then=()):
    settings = settings or store.settings
    Loop().log(list(runs))
    read_runs(store)
    stages = [stage for build in (judge_stages, *then) for stage in build(store, settings)]
    assert not sum(run_stage(store, stage).counts["set_aside"] for stage in stages), health(store, stages).reasons
    assert not health(store, judge_stages(store, settings)).pending
    rows = store.query("SELECT * FROM judged_outcomes WHERE known_outcome = 'unknown'")
    return {row["trace_id"]: (row["outcome"], row["counts"]) for row in rows}


def test_earlier_runs_get_verdicts_once_fifty_outcomes_are_known_and_these_count_once_they_are_borne_out(store):
    assert judge(store, cancelling(900, 1), cancelling(901, 0), *labelled(range(49))) == {}
    assert judge(store, *labelled([49], reward=lambda n: 0)) == {"t900": ("success", False), "t901": ("failure", True)}
    assert judge(store, *labelled(range(50, 90))) == {"t900": ("success", True), "t901": ("failure", True)}
    assert "order_id from a result" in store.value("SELECT reason FROM judged_outcomes WHERE trace_id = 't900'")
    [row] = Loop().outcomes("model")
    assert (row.successes, row.failures, row.unknown, row.judged) == (44, 46, 2, 2)
    assert row.judged_interval[0] < 0.5 < row.judged_interval[1]

    contrary = labelled(range(100, 130), reward=lambda n: 1 - n % 2)
    assert {counts for _, counts in judge(store, *contrary).values()} == {False}


def test_a_verdict_that_counts_reaches_advice_and_datasets_marked_as_one(store, tmp_path):
    settings = Settings(datasets_sources="outcomes")
    own = cancelling(900, 1, request="Please cancel my order of the kettle, which leaks.")
    judge(store, own, *labelled(range(60)), settings=settings, then=[procedure_stages, dataset_stages])

    advice = Loop().advise(own["messages"][0]["content"], user_id="u900")
    assert advice.examples[0].judged and "a judge found" in advice.text
    assert advice.procedures[0].successes == 31
    files = settings.home.glob("datasets/latest/**/sft_*.jsonl")
    lines = [json.loads(line) for path in files for line in path.read_bytes().splitlines() if b'"origin"' in line]
    assert {line["origin"] for line in lines if line["trace_id"] == "t900"} == {"judged_outcomes"}
    assert store.value("SELECT outcome FROM runs WHERE trace_id = 't900'") == "unknown"

    Loop().outcome("t900", 0)
    assert judge(store, settings=settings, then=[procedure_stages]) == {}
    assert Loop().advise("Please cancel my order.").procedures[0].successes == 30


def test_the_queue_offers_first_the_run_that_the_judge_is_least_sure_of(store):
    odd = conversation(("list_shops", {}, "[1]"), trace_id="odd", request="Where is a shop?")
    judge(store, cancelling(900, 1), odd, cancelling(901, 0), *labelled(range(60)), then=[trajectory_stages])
    listed = [item.trace_id for item in read_queue(store, QueueFilters(signal="no_outcome")).items]
    assert (listed[0], len(listed)) == ("odd", 3)


def test_the_corrected_rate_covers_the_true_one_where_the_judges_own_does_not():
    rng, covered, naive = random.Random(0), 0, []
    for _ in range(300):
        runs = [rng.random() < 0.3 for _ in range(2_000)]
        bands = [rng.choices(range(4), (1, 1, 4, 6) if done else (4, 3, 3, 1))[0] for done in runs]
        known, others = list(zip(runs, bands, strict=True))[:80], bands[80:]
        confusion = Confusion(*([known.count((done, band)) for band in range(4)] for done in (True, False)))
        _, (low, high) = confusion.corrected_rate([others.count(band) for band in range(4)])
        covered += low <= 0.3 <= high and high - low < 0.22
        naive.append(sum(band > 1 for band in bands) / len(bands))
    assert covered >= 0.93 * 300 and min(naive) > 0.45


def test_the_llm_reads_the_operators_criteria_and_sees_no_reward_or_address(store, use_llm, script):
    settings = use_llm("ollama", script.url, judge="llm", judge_criteria="A refund needs a reason.")
    script.replies = ['{"reason": "It wrote to mia@example.com.", "done": true}']
    runs = [cancelling(1, 1, request="I am mia@example.com. Cancel it."), cancelling(2, 1, reward=0.125)]
    assert judge(store, *runs, settings=settings) == {"t1": ("success", False)}
    assert all("A refund needs a reason." in request["messages"][0]["content"] for request in script.requests)
    seen = " ".join([*script.prompts, *store.column("SELECT reason FROM judged_outcomes")])
    assert "cancel_order" in seen and "0.125" not in seen and "mia@" not in seen


def test_a_long_run_is_shortened_to_fit_and_keeps_its_request_and_its_end(store, use_llm, script):
    settings = use_llm("ollama", script.url, judge="llm", llm_context_tokens=2048, llm_reply_tokens=512)
    script.replies = ['{"reason": "", "done": false}']
    judge(store, conversation(*[("read_page", {"page": n}, "word " * 500) for n in range(90)]), settings=settings)
    [prompt] = script.prompts
    assert "Please cancel" in prompt and "That is done" in prompt and len(prompt) < 2_500


def test_a_real_model_gives_a_verdict(store, use_llm, ollama_url):
    assert list(judge(store, cancelling(1, 1), settings=use_llm("ollama", ollama_url, judge="llm"))) == ["t1"]


def test_the_llm_judge_needs_an_llm_and_criteria_need_that_judge(store):
    with pytest.raises(Outage, match="needs an LLM"):
        judge(store, cancelling(1, 1), settings=Settings(judge="llm"))
    with pytest.raises(Exception, match="LOOP_JUDGE=llm"):
        Settings(judge_criteria="Be strict.")
