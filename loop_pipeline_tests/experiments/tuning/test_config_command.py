import json

import pytest
from typer.testing import CliRunner

from loop_pipeline.cli import app
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.tuning.tuner import tune
from loop_pipeline.search.config.serving import serving_config


@pytest.fixture
def config(settings):
    def run(*args):
        result = CliRunner().invoke(app, ["config", *map(str, args)], catch_exceptions=False)
        return json.loads(result.stdout) if "--json" in args else result.stdout

    return run


def test_set_makes_a_version_and_leaves_the_old_one_as_it_was(config, cli, tmp_path):
    [first] = config("list", "--json")
    prompt = tmp_path / "prompt.txt"
    prompt.write_bytes("\ufeff資料: {context}\r\n質問: {question}".encode())
    done = cli("config", "set", "--top-k", 8, "--threshold", 0.5, "--tag", "faq", "--prompt-file", prompt)
    assert done.stdout == "v1.0.1 is active: top_k 8, similarity_threshold 0.5, tags faq.\n"
    old, new = config("list", "--json")
    assert old == first | {"is_active": False}
    assert (new["parent"], new["prompt_template"]) == ("v1.0.0", "資料: {context}\n質問: {question}")
    assert config("diff", "--json")["changes"]["top_k"] == {"from": 5, "to": 8}
    assert "    + 質問: {question}" in config("diff", "v1.0.0", "1.0.1").splitlines()
    assert config("set", "--tag", "", "--json")["tag_filter"] == []


def test_setting_what_is_set_already_makes_no_version(config):
    assert config("set", "--top-k", 5, "--json")["version"] == "v1.0.0"


def test_rollback_walks_back_one_version_at_a_time_or_goes_to_the_one_named(config):
    config("set", "--top-k", 6)
    config("set", "--top-k", 7)
    assert [config("rollback", "--json")["top_k"] for _ in range(2)] == [6, 5]
    assert config("rollback", "v1.0.2", "--json")["top_k"] == 7
    assert config("set", "--top-k", 9, "--json")["version"] == "v1.0.3"


def test_a_pin_outlasts_a_change_by_hand(config):
    config("set", "--top-k", 6)
    assert config("pin", "v1.0.0").startswith("v1.0.0 is pinned")
    assert config("set", "--top-k", 7).startswith("v1.0.2 is pinned")
    assert config("unpin").startswith("v1.0.2 is active")


def test_a_segment_set_by_hand_gets_its_own_line(config, store, settings):
    config("set", "--top-k", 9, "--segment", "jp")
    assert [serving_config(store, settings, segment=segment).top_k for segment in ("jp", "en")] == [9, 5]
    assert config("rollback", "--segment", "jp", "--json").items() >= {"segment": "jp", "top_k": 5}.items()


def test_rollback_ends_a_trial(config, store, settings, traffic):
    traffic(negative=700)
    tune(store, settings)
    assert "on trial" in config("list")
    config("rollback")
    assert {serving_config(store, settings, user_id=f"u{n}").version for n in range(20)} == {"v1.0.0"}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["set"], "Give a value"),
        (["set", "--top-k", 0], "top_k"),
        (["set", "--threshold", "nan"], "similarity_threshold"),
        (["set", "--prompt-file", __file__.replace("test_config_command", "conftest")], "must contain"),
        (["rollback"], "first version"),
        (["rollback", "--segment", "jp"], "no versions of its own"),
        (["pin", "v1.0.0", "--segment", "jp"], "belongs to the default segment"),
        (["diff", "v7"], "no config version 'v7'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(config, args, message):
    with pytest.raises(InvalidInput, match=message):
        config(*args)
    assert [version["version"] for version in config("list", "--json")] == ["v1.0.0"]
