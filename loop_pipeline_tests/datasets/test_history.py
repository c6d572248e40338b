"""Large versions, which are built from shards, and the commands that list, compare and prune versions."""

import json

import pytest
from typer.testing import CliRunner

from loop_pipeline.cli import app
from loop_pipeline.datasets import build, plan
from loop_pipeline.datasets.versions import Destination
from loop_pipeline.errors import InvalidInput


def add(bench, numbers, answer="Done"):
    """Each task comes twice, far apart, so that a duplicate lies in another shard."""
    bench.load(*({"id": f"t{n:03}", "task_description": f"Task {n % 30}", "steps": []} for n in numbers))
    edits = [{"step_index": None, "edited_text": answer}]
    bench.load(*({"trace_id": f"t{n:03}", "annotator": "a1", "edits": edits} for n in numbers))
    return bench.run()


def latest(bench):
    return bench.read("manifest.json")["version"]


def loop(*arguments):
    done = CliRunner().invoke(app, ["datasets", *arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def test_joined_shards_are_the_files_of_a_single_shard_and_one_more_correction_writes_one_shard(bench, monkeypatch):
    monkeypatch.setattr(plan, "SHARD_TRACES", 6)
    assert add(bench, range(60))["shards_written"] > 5
    assert add(bench, [40], "Finished")["shards_written"] == 1
    joined = latest(bench)
    assert bench.skipped() == {"duplicate": 29, "empty_message": 60}
    assert len(bench.read("trajectory_corrections.json")["records"]) == 60

    monkeypatch.setattr(plan, "SHARD_TRACES", 2**31)
    assert build.build_dataset(bench.store, bench.settings).counts["new_versions"] == 0
    assert (latest(bench), len(Destination(bench.settings).cache.versions())) == (joined, 1)


@pytest.mark.parametrize("url", [None, "memory://{name}"])
def test_versions_share_shards_and_pruning_keeps_those_in_use(bench, monkeypatch, tmp_path, url):
    monkeypatch.setattr(plan, "SHARD_TRACES", 6)
    bench.configure(datasets_url=url and url.format(name=tmp_path.name))
    add(bench, range(30))
    place = Destination(bench.settings)
    expected = list(place.lines(place.folders(place.find("latest")), "trl/sft_train.jsonl"))

    bench.configure(datasets_url=place.url, datasets_layout="shards", datasets_keep_versions=1)
    assert add(bench, [10], "Finished")["shards_written"] > 2
    counts = add(bench, [10])
    manifest = place.find("latest")
    assert (counts["shards_written"], counts["pruned_versions"], place.versions()) == (1, 1, [manifest["version"]])
    assert place.shards.versions() == sorted(manifest["shards"])
    assert list(place.lines(place.folders(manifest), "trl/sft_train.jsonl")) == expected
    assert not place.fs.exists(f"{place.root}/latest/trl/sft_train.jsonl")


def test_the_commands_list_compare_and_prune(bench):
    versions = []
    for numbers, answer in [([0], "Done"), ([1, 2], "Done"), ([1, 3], "Finished"), ([4], "Done")]:
        add(bench, numbers, answer)
        versions.append(latest(bench))
    bench.store.insert("tuned_model_rows", [{"model_id": "m", "dataset_version": versions[0]}])

    listed = [(each["version"], each["counts"]["n_total"], each["latest"]) for each in loop("list", "--json")]
    assert listed == list(zip(versions, [1, 3, 4, 5], [False, False, False, True], strict=True))
    assert versions[0] in loop("list")

    comparison = loop("compare", versions[1][:8], versions[2], "--json")
    assert comparison["traces"] == {"added": ["t003"], "removed": [], "changed": ["t001"]}
    assert [sum(file[change] for file in comparison["files"]) for change in ("added", "removed")] == [2, 1]
    assert "Traces added: t004\n" in loop("compare", versions[2])
    with pytest.raises(InvalidInput, match="no dataset version"):
        loop("compare", "../x")

    assert loop("prune", "--keep", "2", "--dry-run") == f"Would delete: {versions[1]}\n"
    assert loop("prune", "--keep", "1", "--json")["versions"] == versions[1:3]
    assert {path.name for path in bench.datasets.iterdir()} == {"latest", versions[0], versions[3]}
