"""A real `loop up`."""

import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from benchmarks.harness.waiting import answers, wait_for
from loop_pipeline.store.embedded.engine import free_port


@contextmanager
def loop_up(ports=None, output=None, python=sys.executable, **settings):
    api, ui = ports or (free_port(), free_port())
    command = [python, "-m", "loop_pipeline.cli", "up", "--port", str(api), "--dagster-port", str(ui)]
    env = os.environ | {f"LOOP_{name.upper()}": str(value) for name, value in settings.items()}
    with subprocess.Popen(command, env=env, start_new_session=True, stdout=output, stderr=output) as process:
        up = SimpleNamespace(process=process, api=f"http://127.0.0.1:{api}", ui=f"http://127.0.0.1:{ui}")
        try:
            wait_for(lambda: answers(f"{up.api}/dashboard") and answers(f"{up.ui}/server_info"))
            yield up
        finally:
            process.kill()
