"""LangSmith's runs, MLflow's traces and Phoenix's tables of spans."""

from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.format import Format, Record
from loop_pipeline.ingest.formats.scores import score_span
from loop_pipeline.ingest.messages.payloads import unpacked
from loop_pipeline.ingest.messages.usage import read_usage
from loop_pipeline.ingest.otel.otlp import read_span
from loop_pipeline.ingest.otel.spans import Span
from loop_pipeline.ingest.values import as_time, decoded, first, snake_keys

_PHOENIX_COLUMNS = {"context.trace_id", "start_time"}
_WHOLE_VALUES = ("value", "json_schema", "arguments", "parameters", "metadata")


def _structure(cell: Any) -> Any:
    """A table's cell holds a list or an object as JSON or, from pandas, as Python writes it."""
    if isinstance(value := unpacked(cell), str) and value.startswith("[{'"):
        with suppress(ValueError, SyntaxError, MemoryError):
            return literal_eval(value)
    return value


def _object(cell: Any) -> Record:
    return value if isinstance(value := _structure(cell), dict) else {}


def _runs(raw: Record, parent: Record | None = None) -> Iterator[Record]:
    """A run, and those that are nested in it."""
    run = snake_keys(raw)
    run["parent_run_id"] = run.get("parent_run_id") or (parent and parent["id"])
    root_id = str(run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    run["trace_id"] = run.get("trace_id") or (parent and parent["trace_id"]) or root_id or run.get("id")
    children = _structure(run.pop("child_runs", None)) or []
    yield run
    for child in children:
        yield from _runs(child, run)


def _read_langsmith(run: Record) -> list[Span]:
    extra = _object(run.get("extra"))
    metadata = _object(extra.get("metadata"))
    inputs, outputs = _structure(run.get("inputs")), _structure(run.get("outputs"))
    if run["run_type"] == "tool":  # a lone value is wrapped in an object
        inputs, outputs = (_unwrapped(value, key) for value, key in ((inputs, "input"), (outputs, "output")))
    attributes = {
        "openinference.span.kind": run["run_type"],
        "input.value": inputs,
        "output.value": outputs,
        "session.id": first(metadata, "thread_id", "session_id", "conversation_id"),  # the run's own is its project
        "user.id": metadata.get("user_id"),
        "llm.model_name": metadata.get("ls_model_name"),
        "agent_version": first(metadata, "agent_version", "revision_id"),
        "gen_ai.tool.definitions": _object(extra.get("invocation_params")).get("tools"),
        "tool_call.id": extra.get("tool_call_id"),
    }
    ids = {"span_id": run.get("id"), "parent_id": run["parent_run_id"]}
    status = {"code": "ERROR", "message": run["error"]} if run.get("error") else {}
    span = read_span(run | ids | {"attributes": attributes, "status": status, "events": []})
    if span.kind != "other":
        span.usage = read_usage(run | {"extra": None}) | span.usage
    stats = _object(run.get("feedback_stats")) if not span.parent_id else {}
    scores = (
        {"id": name, "name": name, "value": each.get("avg"), "data_type": "NUMERIC"} for name, each in stats.items()
    )
    return [span, *(score_span(span.span_trace, score, span.end) for score in scores)]


def _unwrapped(value: Any, key: str) -> Any:
    is_wrapped = isinstance(value, dict) and value.keys() == {key}
    return value[key] if is_wrapped and (key == "output" or isinstance(unpacked(value[key]), dict)) else value


def _is_mlflow(record: Record) -> bool:
    in_a_table = isinstance(record.get("trace"), str) and "trace_id" in record
    return in_a_table or (isinstance(record.get("info"), dict) and "spans" in _object(record.get("data")))


def _read_mlflow(raw: Record) -> list[Span]:
    """A trace, or a row of `search_traces`, which has one in its column `trace`."""
    trace = _object(snake_keys(raw).get("trace")) or raw
    if "info" not in trace:
        raise InvalidInput("the column trace holds no JSON of an MLflow trace: export it whole, with to_json()")
    info = trace["info"]
    metadata = _object(first(info, "trace_metadata", "request_metadata"))
    spans = list(map(read_span, trace["data"]["spans"]))
    for span in spans:
        span.session_id = metadata.get("mlflow.trace.session") or span.session_id
        span.user_id = metadata.get("mlflow.trace.user") or span.user_id
    for assessment in info.get("assessments") or [] if spans else []:
        is_verdict = assessment.get("valid") is not False and assessment.get("feedback")
        score = {
            "id": assessment.get("assessment_id"),
            "name": assessment.get("assessment_name"),
            "value": assessment["feedback"].get("value") if is_verdict else None,
            "source": "API" if _object(assessment.get("source")).get("source_type") == "HUMAN" else "EVAL",
        }
        spans.append(score_span(spans[0].span_trace, score, as_time(assessment.get("create_time")) or spans[0].end))
    return spans


def _is_phoenix(record: Record) -> bool:
    return record.keys() >= _PHOENIX_COLUMNS or {"context", "span_kind"} <= record.keys()


def _rows(table: Record) -> list[Record]:
    """pandas writes a table as JSON column by column, unless it is told otherwise."""
    if not isinstance(index := table.get("context.trace_id"), dict):
        return [table]
    return [{"context.span_id": key} | {name: cells.get(key) for name, cells in table.items()} for key in index]


def _read_phoenix(raw: Record) -> list[Span]:
    row = {key: value for key, value in raw.items() if value is not None and value == value}
    flat = dict(pair for key in row if key.startswith(("attributes", "context")) for pair in _flat(key, row[key]))
    attributes = {key.removeprefix("attributes."): value for key, value in flat.items()}
    ids = {name: flat.get(f"context.{name}") for name in ("trace_id", "span_id")}
    events = decoded(row.get("events"))
    given = {"context": ids, "attributes": {"openinference.span.kind": row.get("span_kind")} | attributes}
    return [read_span(row | given | {"events": events if isinstance(events, list) else []})]


def _flat(key: str, cell: Any) -> Iterator[tuple[str, Any]]:
    """Attributes as OpenInference sent them. Phoenix nests them by the dots in their names."""
    value = cell if key.endswith((*_WHOLE_VALUES, "content", "text")) else _structure(cell)
    if isinstance(value, dict | list) and not key.endswith(_WHOLE_VALUES):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(f"{key}.{name}", member)
    elif value is not None:
        yield key, value


LANGSMITH = Format(
    "langsmith",
    lambda record: {"run_type", "start_time"} <= record.keys(),
    _read_langsmith,
    split=_runs,
    columns=({"id", "run_type", "start_time"},),
)
MLFLOW = Format("mlflow", _is_mlflow, _read_mlflow, columns=({"trace_id", "trace"},))
PHOENIX = Format("phoenix", _is_phoenix, _read_phoenix, split=_rows, columns=(_PHOENIX_COLUMNS,))
