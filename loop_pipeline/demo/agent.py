"""A simulated agent, whose runs fill the outcomes page. It shows the reports, and is no evidence that advice helps."""

from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any

import orjson

from loop_pipeline.service import Service

_RUNS, _DAYS = 240, 14
_SKIPS_THE_SNAPSHOT = {"unadvised": 0.6, "advised": 0.1}


def play_tasks(service: Service, sample: Path) -> None:
    """Replays the sample's runs for new users. Where a task has a failed run too, advice makes that one rarer."""
    known = list(map(orjson.loads, sample.read_bytes().splitlines()))
    rng, now, runs = Random(0), service.store.now(), list[dict[str, Any]]()
    for number in range(_RUNS):
        run, user_id = rng.choice([each for each in known if each["reward"]]), f"customer-{number}"
        advice = service.advise(run["messages"][1]["content"], trace_id=f"simulated-{number}", user_id=user_id)
        failed = [each for each in known if each["id"][:-1] == run["id"][:-1] and not each["reward"]]
        if failed and rng.random() < _SKIPS_THE_SNAPSHOT["advised" if advice.text else "unadvised"]:
            run = rng.choice(failed)
        tokens = {"input_tokens": 300 * len(run["messages"]) + len(advice.text), "output_tokens": rng.randint(80, 200)}
        runs.append(
            run
            | {"user_id": user_id}
            | {"id": f"simulated-{number}", "timestamp": now - timedelta(days=_DAYS) * (1 - number / _RUNS)}
            | {"agent_version": "1.0" if number < _RUNS / 2 else "1.1", "model": "simulated", "usage": tokens}
        )
    service.log(runs)
