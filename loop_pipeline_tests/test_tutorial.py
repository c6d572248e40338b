"""Runs docs/tutorial.md: each `python` block is saved, each `sh` block is run, and a `text` block is in its output."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_tutorial_works_as_it_is_written(settings, tmp_path):
    (tmp_path / "loop_pipeline").symlink_to(ROOT / "loop_pipeline")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    exports, output, checked = "", "", []
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S):
        if kind == "python":
            (tmp_path / "agent.py").write_text(block)
        elif kind == "sh":
            command = ["sh", "-ec", exports + block]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            output = " ".join(done.stdout.split())
            exports += "".join(re.findall(r"^export .*\n", block, re.M))
        elif kind == "text":
            assert re.search(".*".join(map(re.escape, block.splitlines())), output), output
            checked += block.splitlines()
    assert "Calling create_snapshot" in checked
