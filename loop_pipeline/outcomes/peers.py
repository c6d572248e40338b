"""What other runs tell an annotator: the closest success of a run's kind, and the tools that the agent has."""

from collections import defaultdict
from difflib import SequenceMatcher
from typing import Any

from loop_pipeline.outcomes.kinds.samples import latest_samples
from loop_pipeline.outcomes.totals import RunSelection, list_runs
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.store import Store
from loop_pipeline.text.terms import terms

_MOST_SUCCESSES, _MOST_TASKS, _FEWEST_CALLS = 50, 500, 3
_KIND = "SELECT task_kind FROM run_outcomes FINAL WHERE trace_id = {id:String} AND is_current AND outcome != 'success'"


def closest_success(store: Store, trace_id: str) -> Run | None:
    """By its request and its calls, among the latest. None for a run that succeeded itself."""
    if not (kind := store.value(_KIND, id=trace_id)):
        return None
    listed = list_runs(store, RunSelection(task=kind, outcome="success"), _MOST_SUCCESSES)
    runs = {
        run.unit_id: run for run in load_runs(store, [trace_id, *(row["trace_id"] for row in listed)], imported=True)
    }
    if not (own := runs.pop(trace_id, None)):
        return None

    def closeness(run: Run) -> float:
        tools = SequenceMatcher(None, [call.tool for call in own.calls], [call.tool for call in run.calls])
        requests = SequenceMatcher(None, terms(own.request[:1000]), terms(run.request[:1000]))
        return 2 * requests.ratio() + tools.ratio() - run.errors / 10

    return max(runs.values(), key=closeness, default=None)


def tools_in_use(store: Store, trace_id: str) -> list[dict[str, Any]]:
    """Definitions inferred from the calls that worked. Empty unless some other run shows a call."""
    samples, calls = latest_samples(store, _MOST_TASKS, with_calls=True), defaultdict(list)
    for call in (call for sample in samples for call in sample.task.done):
        calls[call.tool].append(call.arguments)
    if all(sample.unit_id == trace_id for sample in samples):
        return []
    return [{"name": name, "parameters": _parameters(made)} for name, made in sorted(calls.items())]


def _parameters(calls: list[dict[str, Any]]) -> dict[str, Any]:
    """A value that was seen gives a hint for the form, and no rule: another call may rightly use another type."""
    is_text = {name: isinstance(value, str) for call in calls for name, value in call.items()}
    required = [name for name in is_text if len(calls) >= _FEWEST_CALLS and all(name in call for call in calls)]
    properties = {name: {} if text else {"format": "json"} for name, text in is_text.items()}
    return {"type": "object", "properties": properties, "required": required}
