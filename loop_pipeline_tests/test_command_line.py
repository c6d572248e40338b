import json

import pytest
import typer
from typer.core import TyperOption
from typer.testing import CliRunner

from loop_pipeline.cli import app
from loop_pipeline_tests.support.commands import printed


def options(command, path=()):
    yield from ((path, each) for each in command.params if isinstance(each, TyperOption))
    for name, below in getattr(command, "commands", {}).items():
        yield from options(below, (*path, name))


def test_a_repeated_option_of_any_command_either_counts_each_time_or_is_refused():
    root = typer.main.get_command(app)
    found = list(options(root))
    assert {("forget",), ("config", "set"), ("knowledge", "add")} <= {path for path, _ in found}
    for path, option in found:
        name, opposite = option.opts[0], (option.secondary_opts or option.opts)[-1]
        more = ["3"] * (option.nargs - 1)
        args = [*path, name, opposite] if option.is_flag else [*path, name, "1", *more, f"{opposite}=2", *more]
        if option.multiple:
            root.make_context("loop", list(args))
            command = root
            for part in path:
                command = command.commands[part]
            context = command.make_context("loop", args[len(path) :], resilient_parsing=True)
            assert list(context.params[option.name]) == ["1", "2"], args
        else:
            with pytest.raises(Exception, match=f"{name}.* is given 2 times"):
                root.make_context("loop", args)


def test_the_refusal_is_a_usage_error_and_text_that_looks_like_an_option_is_no_repeat():
    refused = CliRunner().invoke(app, ["search", "port", "--user", "a", "--user", "b"])
    assert (refused.exit_code, "--user is given 2 times" in refused.output) == (2, True)
    root = typer.main.get_command(app)
    root.make_context("loop", ["search", "--user", "--user", "--", "--user"])


def test_ingest_says_what_to_do_when_conversations_name_no_user(settings, tmp_path):
    def notice(**conversation):
        path = tmp_path / "chat.jsonl"
        path.write_text(json.dumps({"messages": [{"role": "user", "content": "Hi"}], **conversation}) + "\n")
        return printed("ingest", path).stderr

    assert "name no user: 1" in notice(id="a")
    assert "LOOP_DEFAULT_USER" in notice(id="a")
    assert notice(id="b", user_id="ann") == ""
