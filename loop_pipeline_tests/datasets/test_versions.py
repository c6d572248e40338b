import hashlib
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from loop_pipeline.datasets import build
from loop_pipeline.datasets.versions import Destination, versions_holding
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import Outage

# Dies at the moment when the finished files would become a version.
KILLED_BUILD = """
import os, signal
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.datasets import build
from loop_pipeline.datasets import versions
destination = versions.Destination(Settings())
destination.publish = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
build.build_dataset(open_store(Settings()), Settings(), destination)
"""


def answer(bench, text, trace_id="w"):
    bench.weather(trace_id)
    bench.correct(trace_id, (None, "final_answer", text))


def up_to_the_build(bench):
    for stage in bench.stages()[:-1]:
        run_stage(bench.store, stage)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def listing(bench):
    return {path.name for path in bench.datasets.iterdir()}


def version(bench):
    return Destination(bench.settings).manifest("latest")["version"]


def test_with_no_corrections_there_is_no_version(bench):
    bench.weather()
    assert "datasets_units" not in bench.run()
    assert Destination(bench.settings).manifest("latest") is None


def test_a_change_makes_a_new_version_and_leaves_the_old_one_as_it_was(bench):
    answer(bench, "Cold.")
    bench.run()
    first, files = version(bench), contents(bench.datasets / "latest")
    assert not bench.run()
    answer(bench, "Warm.")
    bench.run()
    assert listing(bench) == {"latest", first, version(bench)} != {"latest", first}
    assert contents(bench.datasets / first) == files
    manifest = json.loads(files.pop("manifest.json"))
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert {name: file["sha256"] for name, file in manifest["files"].items()} == hashes


def test_the_same_corrections_give_the_same_bytes_whatever_their_history(bench, tmp_path):
    answer(bench, "Cold.", "a")
    answer(bench, "Warm.", "b")
    bench.run()
    expected = contents(bench.datasets / "latest")
    for table in ("events", "correction_log", "dataset_parts", "dataset_builds", "ledger"):
        bench.store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    bench.configure(home=tmp_path / "elsewhere")
    for text, trace_id in [("Draft.", "b"), ("Warm.", "b"), ("Cold.", "a")]:
        answer(bench, text, trace_id)
        bench.run()
    assert contents(bench.datasets / "latest") == expected


def test_looking_for_work_reads_no_parts(bench):
    answer(bench, "Cold.")
    bench.run()
    bench.store.execute("TRUNCATE TABLE dataset_parts")
    assert not bench.run()


def test_a_new_validation_share_makes_a_new_version(bench):
    answer(bench, "Cold.")
    for share in (0, 1):
        bench.configure(datasets_validation_share=share)
        assert bench.run()["sft_validation"] == share


def test_a_deleted_folder_is_built_again(bench):
    answer(bench, "Cold.")
    bench.run()
    expected = contents(bench.datasets / "latest")
    for _ in range(2):
        shutil.rmtree(bench.datasets)
        bench.run()
        assert contents(bench.datasets / "latest") == expected


def test_a_correction_outlives_its_events(bench):
    answer(bench, "Cold.")
    bench.store.execute("TRUNCATE TABLE events")
    assert bench.correct("w", (None, "final_answer", "Warm."), annotator="a2").accepted == 1
    bench.run()
    assert [pair["rejected"][0]["content"] for pair in bench.examples("trl/dpo")] == ["I cannot tell."] * 2


def test_a_forgotten_trace_leaves_the_next_version_and_the_old_versions_are_named(bench):
    answer(bench, "Cold.")
    bench.run()
    first = version(bench)
    bench.store.execute("INSERT INTO forgotten (kind, id_hash) SELECT 'unit', sipHash64('w')")
    bench.store.execute("DELETE FROM dataset_parts WHERE trace_id = 'w'")
    bench.run()
    assert bench.read("trajectory_corrections.json")["records"] == []
    assert (versions_holding(bench.settings, ["w"]), versions_holding(bench.settings, ["x"])) == ([first], [])


def test_a_killed_build_shows_no_version_and_the_next_run_clears_it_away(bench):
    answer(bench, "Cold.")
    up_to_the_build(bench)
    assert subprocess.run([sys.executable, "-c", KILLED_BUILD]).returncode == -signal.SIGKILL
    assert [name[0] for name in listing(bench)] == ["."]
    bench.run()
    assert listing(bench) == {"latest", version(bench)}


@pytest.mark.parametrize("moment", ["write_version", "publish"])
def test_a_slow_builder_does_not_turn_latest_back(bench, monkeypatch, moment):
    answer(bench, "Cold.")
    up_to_the_build(bench)
    owner = build if moment == "write_version" else build.Destination
    real = getattr(owner, moment)

    def overtaken(*arguments):
        result = real(*arguments)
        monkeypatch.setattr(owner, moment, real)
        answer(bench, "Warm.")
        bench.run()
        return result

    monkeypatch.setattr(owner, moment, overtaken)
    build.build_dataset(bench.store, bench.settings)
    assert bench.read("trajectory_sft.jsonl")[0]["completion"]["final_answer"] == "Warm."


def test_builders_that_race_make_one_version(bench):
    answer(bench, "Cold.")
    up_to_the_build(bench)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: build.build_dataset(bench.store, bench.settings), range(4)))
    assert listing(bench) == {"latest", version(bench)}
    assert len(contents(bench.datasets / "latest")) == 14


def test_latest_moves_on_after_a_copy_turned_it_into_a_real_folder(bench):
    answer(bench, "Cold.")
    bench.run()
    latest, first = bench.datasets / "latest", version(bench)
    latest.unlink()
    shutil.copytree(bench.datasets / first, latest)
    answer(bench, "Warm.")
    bench.run()
    assert version(bench) != first


def test_an_object_store_gets_the_same_files_and_loses_an_interrupted_upload(bench, tmp_path):
    answer(bench, "Cold.")
    bench.run()
    expected, bucket, root = contents(bench.datasets / "latest"), fsspec.filesystem("memory"), f"/{tmp_path.name}"
    bucket.pipe({f"{root}/0123456789abcdef/trajectory_sft.jsonl": b"half", f"{root}/notes/mine.txt": b"keep"})
    bench.configure(datasets_url=f"memory:/{root}")
    bench.run()
    uploaded = {f"{root}/{name}/{file}": data for name in ("latest", version(bench)) for file, data in expected.items()}
    assert bucket.cat(bucket.find(root)) == uploaded | {f"{root}/notes/mine.txt": b"keep"}
    assert versions_holding(bench.settings, ["w"]) == [version(bench)]


@pytest.mark.parametrize("url", ["nosuchscheme://bucket", "{folder}/file/datasets"])
def test_a_bad_destination_fails_the_run_and_the_work_stays_pending(bench, tmp_path, url):
    (tmp_path / "file").touch()
    answer(bench, "Cold.")
    bench.configure(datasets_url=url.format(folder=tmp_path))
    for _ in range(2):
        with pytest.raises(Outage, match="LOOP_DATASETS_URL"):
            bench.run()
