"""Model-written runs of a support agent, and rows of runs for tests of the statistics."""

import json
from datetime import UTC, datetime
from itertools import count

from loop_pipeline.engine.runner import run_stage
from loop_pipeline.outcomes.daily import daily_stages
from loop_pipeline.outcomes.kinds.stages import kind_stages
from loop_pipeline.runs.stored import run_stages

DAY = datetime(2025, 3, 1, tzinfo=UTC)
_numbers = count()


def conversation(*calls, trace_id=None, request="Please cancel my order.", **fields):
    """Each call is a tool's name, its arguments and, optionally, its result."""
    messages = [{"role": "user", "content": request}]
    for number, (name, arguments, *result) in enumerate(calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result[0] if result else "ok"})
    messages.append({"role": "assistant", "content": "That is done."})
    return {"id": trace_id or f"t{next(_numbers)}", "messages": messages, "timestamp": DAY.isoformat(), **fields}


def read_runs(store):
    for stage in (*run_stages(store, store.settings), *kind_stages(store, store.settings)):
        assert not run_stage(store, stage).counts["set_aside"]


def add_rows(store, success=0, failure=0, unknown=0, kind="", **columns):
    labels = ["success"] * success + ["failure"] * failure + ["unknown"] * unknown
    shared = {"started_at": DAY, "ingested_at": store.now(), "steps": 2} | columns
    rows = [{"trace_id": f"r{next(_numbers)}", "outcome": label} | shared for label in labels]
    member = {"kind_id": kind, "is_member": True, "renewed_at": store.now()}
    store.insert("run_rows", rows)
    store.insert("kind_members", [member | {"unit_id": row["trace_id"]} for row in rows if kind])
    for stage in daily_stages(store):
        assert not run_stage(store, stage).counts["set_aside"]
