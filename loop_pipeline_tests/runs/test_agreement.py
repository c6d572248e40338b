"""Knowledge, advice, the editor, datasets and metrics agree on what failed and what succeeded."""

import json
import random

import pytest

from benchmarks.corpora import run_assets
from loop_pipeline import Loop
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline_tests.annotation.bench import Bench
from loop_pipeline_tests.outcomes.runs import conversation

FAILURES = ["Error: no quota", '{"success": false, "why": "no quota"}', '{"ok": false, "why": "no quota"}']
FAILURES += ['{"status": "error", "message": "no quota"}', "Traceback (most recent call last):\nQuotaError: no quota"]
RESULTS = ['{"success": true, "size": 40}', '{"size": 40, "error": null}', "The log has 0 errors in 40 lines."]


@pytest.mark.parametrize("seed", [1, 2])
def test_every_reader_sees_the_same_failed_calls_and_outcomes(settings, monkeypatch, seed):
    monkeypatch.setenv("LOOP_DATASETS_SOURCES", "outcomes")
    monkeypatch.setenv("LOOP_DEFAULT_USER", "team")
    rng, store, failed, succeeded = random.Random(seed), open_store(Settings()), set(), set()
    for number in range(24):
        name, reward, fails = f"t{number}", rng.choice([0, 0.05, 0.49, 0.5, 1, None]), rng.random() < 0.5
        first = "get_disk", {"disk": f"first-{number}"}, rng.choice(FAILURES if fails else RESULTS)
        calls = [first, ("get_disk", {"disk": f"second-{number}"}, RESULTS[0])]
        Loop().log(conversation(*calls, trace_id=name, request=f"How full is disk {number}?", reward=reward))
        failed |= {name} if fails else set()
        succeeded |= {name} if (reward or 0) >= 0.5 else set()
    run_assets(store)

    def traces(sql):
        return set(store.column(sql))

    assert failed == traces("SELECT trace_id FROM runs WHERE errors = 1")
    assert failed == traces("SELECT id FROM trajectories WHERE has(signals, 'tool_error')")
    assert failed == traces("""SELECT unit_id FROM run_tasks FINAL WHERE tasks[1] LIKE '%"error":"%'""")
    assert failed == traces("SELECT arrayJoin(source_trace_ids) FROM knowledge_history WHERE has(tags, 'error')")

    rows = Bench(store, store.settings).examples("trl/sft")
    taught = {row["trace_id"] for row in rows if "first-" in json.dumps(row["completion"])}
    assert succeeded == traces("SELECT trace_id FROM runs WHERE outcome = 'success'")
    assert succeeded == traces("SELECT unit_id FROM kind_members FINAL WHERE is_member AND outcome = 'success'")
    assert succeeded == {row["trace_id"] for row in rows} and succeeded - failed == taught
    assert len(succeeded) == sum(row.successes for row in Loop().outcomes()) > 5
