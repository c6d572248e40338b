import re

import pytest
import yaml
from typer.testing import CliRunner

from loop_pipeline import Loop
from loop_pipeline.advice.playbook.versions import write_version
from loop_pipeline.cli import app
from loop_pipeline.errors import InvalidInput
from loop_pipeline.forget import forget
from loop_pipeline.models.chat.tokens import estimate_tokens
from loop_pipeline_tests.advice.shop import cancelling, learn, moving, procedures


def command(*args):
    return CliRunner().invoke(app, ["playbook", *map(str, args)], catch_exceptions=False).stdout


def test_it_holds_what_three_users_did_and_is_versioned_rolled_back_and_erased(store, serve):
    loop = Loop()
    write_version(store)
    assert (loop.playbook().version, loop.playbook().text) == ("", "")

    learn(store, *map(cancelling, range(4)), moving(10))
    assert [write_version(store).counts["versions"] for _ in range(2)] == [1, 0]
    first = Loop(url=serve()).playbook()
    assert first.version == "v1" and "cancel_order(" in first.text
    assert not re.search(r"modify_address|mia_\d071|W\d5512", first.text)

    learn(store, *map(moving, range(11, 13)))
    write_version(store)
    assert re.search(r"(?m)^\+ .*modify_address", command("diff"))
    short = loop.playbook(max_tokens=estimate_tokens(first.text) + 20)
    assert (short.left_out, short.text) == (1, first.text)

    command("rollback")
    assert loop.playbook() == first
    command("resume")
    assert loop.playbook().version == "v2"

    loop.knowledge.retire(procedures(store)["cancel_order"]["knowledge_id"])
    assert loop.playbook(version="v1").text == ""
    forget(store, store.settings, "user", "u10")
    assert not any("modify_address" in text for text in store.column("SELECT text FROM playbook_items"))
    for wrong in {"version": "v9"}, {"max_tokens": 5}, {"format": "pdf"}:
        with pytest.raises(InvalidInput):
            loop.playbook(**wrong)


def test_skills_meet_the_specification_and_replace_only_those_written_before(store, tmp_path):
    learn(store, *map(cancelling, range(3)), *map(moving, range(10, 13)))
    loop, (cancel, move) = Loop(), map(procedures(store).get, ["cancel_order", "modify_address"])
    loop.knowledge.add("理由を聞く。\n---\n# Ask why", tags=["lesson", f"kind:{cancel['task_kind']}"])
    write_version(store)
    (own := tmp_path / "skills/own/SKILL.md").parent.mkdir(parents=True)
    own.write_text("Mine.")
    command("--format", "skills", "--out", tmp_path / "skills")

    cancel_skill, move_skill = sorted(set(tmp_path.glob("skills/*/SKILL.md")) - {own})
    for path in cancel_skill, move_skill:
        _, header, body = re.split(r"(?m)^---$", path.read_text())
        fields = yaml.safe_load(header)
        assert re.fullmatch(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
        assert fields["name"] == path.parent.name and 0 < len(fields["description"]) <= 1024
        assert "\n#" not in body
    assert "理由を聞く" in cancel_skill.read_text()

    loop.knowledge.retire(move["knowledge_id"])
    command("--format", "skills", "--out", tmp_path / "skills")
    assert set(tmp_path.glob("skills/*/SKILL.md")) == {own, cancel_skill}
