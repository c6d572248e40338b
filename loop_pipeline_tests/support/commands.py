"""Runs `loop` in the test's own process, which is much quicker than the fixture `cli`."""

import json

from typer.testing import CliRunner

from loop_pipeline.cli import app


def printed(*args):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def loop(*args):
    return json.loads(printed(*args, "--json").stdout)
