"""`loop up` and the real daemon, as a data engineer meets them: installed from the wheel."""

import json
import os
import signal

import dagster as dg
import httpx
import psutil

from benchmarks.harness.up import loop_up
from benchmarks.harness.waiting import wait_for, wait_until_equal
from loop_pipeline import Loop
from loop_pipeline.defs.launch import open_instance
from loop_pipeline.store.embedded.engine import free_port
from loop_pipeline_tests.defs import ui

TURN = [
    {"event_type": "user_input", "content": "Which port does the billing service use?"},
    {"event_type": "llm_response", "content": "The billing service listens on port 8443."},
]
FIX = {"step_index": None, "field": "final_answer", "edited_text": "The billing service listens on port 9443."}
TRACE, USER = "chat-of-quokka", "user-wombat"
NOT_BUILT = {"kto_dataset": "MISSING", "tuned_model": "MISSING"}
Status = dg.DagsterRunStatus


def alive(processes):
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def test_after_a_kill_all_finishes_by_itself_and_the_ui_tells_the_truth(
    settings, store, browser, installed_python, tmp_path, monkeypatch
):
    def found(port):
        return any(port in hit.text for hit in loop.search("billing service port", mode="vector", user_id=USER).hits)

    def runs(*statuses, **filters):
        return instance.get_runs(dg.RunsFilter(statuses=list(statuses) or None, **filters))

    def drop(name, events):
        rows = ({"trace_id": name, "user_id": USER, "timestamp": f"{ui.DAYS[1]}T12:00:00Z"} | event for event in events)
        (settings.inbox / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def blemishes():
        return dict(ui.blemishes(up.ui).items() - NOT_BUILT.items())

    loop, quick = Loop(), {"python": installed_python, **ui.QUICK}
    instance, ports, log = open_instance(settings), (free_port(), free_port()), tmp_path / "up.log"
    with loop_up(ports, **quick) as up:
        for page in ("editor", "static/base.css"):
            assert httpx.get(f"{up.api}/{page}").is_success
        drop(TRACE, TURN)
        drop("bad-of-quokka", [{"event_type": "nonsense"}])
        wait_for(lambda: runs(Status.STARTING, Status.STARTED, job_name="process_events"))
        of_job = ui.backfill_job(up.ui, "process_events")
        backfill = ui.force_backfill(up.ui, "trajectories")
        wait_for(lambda: runs(Status.STARTING, tags={"dagster/backfill": backfill}))
        family = psutil.Process(up.process.pid).children(recursive=True)
        up.process.kill()
        wait_for(lambda: not alive(family), 10)
    (victim,) = runs(Status.STARTING, Status.STARTED, tags={"dagster/backfill": backfill})

    monkeypatch.setenv("FORK_DAGSTER_RUNS", "1")  # not before: a forked run is STARTING too briefly to be caught
    with log.open("w") as output, loop_up(ports, output, **quick) as up:
        wait_for(lambda: found("8443"))
        wait_until_equal(
            lambda: {instance.get_backfill(i).status.name for i in (backfill, of_job)}, {"COMPLETED_SUCCESS"}
        )
        assert instance.get_run_by_id(victim.run_id).is_failure

        correction = {"trace_id": TRACE, "annotator": "a1", "edits": [FIX]}
        httpx.post(f"{up.api}/editor/api/corrections", json=correction).raise_for_status()
        drop("good", [{"event_type": "document", "content": "Backups run nightly."}])
        dataset = settings.home / "datasets" / "latest" / "trajectory_dpo.jsonl"
        wait_for(dataset.exists)
        assert json.loads(dataset.read_text())["chosen"]["final_answer"] == FIX["edited_text"]
        wait_for(lambda: found("9443") and store.value("SELECT count() FROM events WHERE event_type = 'document'"))

        wait_until_equal(blemishes, {"events:no_rejected_input": "FAILED"})
        (settings.inbox / "bad-of-quokka.jsonl").unlink()
        wait_until_equal(blemishes, {})

        page = browser.new_page()
        page.goto(f"{up.ui}/assets/daily_report")
        page.locator("button", has_text="Materialize").click(timeout=120_000)
        wait_for(lambda: [run for run in runs(Status.SUCCESS) if run.asset_selection == {dg.AssetKey("daily_report")}])

        family = psutil.Process(up.process.pid).children(recursive=True)
        os.killpg(up.process.pid, signal.SIGINT)
        assert up.process.wait(60) == 0
        wait_for(lambda: not alive(family), 10)
    history = b"".join(path.read_bytes() for path in (settings.home / "dagster").rglob("*") if path.is_file())
    assert b"process_events" in history
    assert [word for word in (b"quokka", b"wombat", b"billing", b"Backups") if word in history] == []
    assert [line for line in log.read_text().splitlines() if "DEBUG" in line or "Traceback" in line] == []
