"""Loading and processing: `loop ingest`, `pull`, `run`, `backfill` and `status`."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, err, out, print_json, print_table, show_progress
from loop_pipeline.settings import Settings

if TYPE_CHECKING:
    from loop_pipeline.defs.launch import LaunchedRun
    from loop_pipeline.ingest.loader import LoadReport

_FORMAT_HELP = "Read every record as this, such as events, conversations, otlp, langfuse or document."
_ENCODING_HELP = "Of text files, such as utf-16 (Windows) or cp932 (Shift-JIS). Else LOOP_INPUT_ENCODING, or UTF-8."
_KEEP_HELP = "Keep the documents whose files are gone from a folder. Else they are withdrawn."
_NAME_THE_USERS = (
    "What one of them teaches stays private to it, until enough others were told the same. If the agent serves one "
    "person or team, set LOOP_DEFAULT_USER, and all of it is found. Otherwise log a user_id with each conversation."
)
_DATE = {"formats": ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"], "metavar": "YYYY-MM-DD"}
_TABLES = [
    "events",
    "runs",
    "knowledge",
    "embeddings",
    "retrieval_metrics",
    "rag_config",
    "trajectories",
    "corrected_trajectories",
]
_REJECTED = """
SELECT file, count() AS rows, argMin(reason, line) AS first_reason FROM rejected_input GROUP BY file ORDER BY file
"""


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, or folders of files.")],
    format: Annotated[str | None, typer.Option(help=_FORMAT_HELP)] = None,
    encoding: Annotated[str | None, typer.Option(help=_ENCODING_HELP)] = None,
    keep_deleted: Annotated[bool, typer.Option("--keep-deleted", help=_KEEP_HELP)] = False,
    as_json: JsonFlag = False,
) -> None:
    """Load logs, traces, documents, trajectories and corrections. Loading a file again adds only what is new."""
    from loop_pipeline.ingest.loader import ingest_paths

    settings = Settings(input_encoding=encoding) if encoding else Settings()
    loaded = ingest_paths(connect(settings), settings, paths, format, _progress(), keep_deleted=keep_deleted)
    _print_loaded(loaded, as_json)
    if loaded.rejected or not (loaded.files or loaded.withdrawn):  # a folder may have held only skipped ones
        raise typer.Exit(1)


@app.command()
def pull(
    since: Annotated[datetime | None, typer.Option(help="Start here (UTC), and not where the last pull ended.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Load new traces and scores from the Langfuse project that LOOP_LANGFUSE_URL and its keys name."""
    from loop_pipeline.ingest.pulling import pull_langfuse

    settings = Settings()
    loaded = pull_langfuse(connect(settings), settings, since and since.replace(tzinfo=UTC), _progress())
    _print_loaded(loaded, as_json)
    if loaded.rejected:
        raise typer.Exit(1)


def _progress() -> Callable[[str], None]:
    shown = time.monotonic()

    def show(message: str) -> None:
        nonlocal shown
        if time.monotonic() - shown > 2:
            err.print(message)
            shown = time.monotonic()

    return show


def _print_loaded(loaded: "LoadReport", as_json: bool) -> None:
    if as_json:
        print_json(loaded)
    else:
        split = f"{loaded.new:,} new, {loaded.duplicates:,} already stored"
        split += f", {loaded.forgotten:,} forgotten and left out" if loaded.forgotten else ""
        out.print(f"Accepted {loaded.accepted:,} ({split}), rejected {loaded.rejected:,}.", soft_wrap=True)
        if loaded.withdrawn:
            out.print(f"Documents withdrawn from where their files no longer are: {loaded.withdrawn:,}.")
        if count := len(loaded.passed_over):
            out.print(f"Files passed over, which a coding agent keeps beside its transcripts: {count:,}.")
        if loaded.spans_without_conversation:
            out.print(f"Spans that hold no conversation: {loaded.spans_without_conversation:,}.")
    if count := loaded.conversations_without_user:
        err.print(f"Conversations that name no user: {count:,}. {_NAME_THE_USERS}")
    for file in loaded.skipped_files:
        err.print(f"{file}: skipped, because its format is not known")
    for rejection in loaded.rejections:
        err.print(f"{rejection.file}{f':{rejection.line}' if rejection.line else ''}: {rejection.reason}")
    if more := loaded.rejected - len(loaded.rejections):
        err.print(f'... and {more:,} more. See them with: loop sql "SELECT * FROM rejected_input"')


@app.command()
def run(
    retry: Annotated[bool, typer.Option("--retry", help="Also try again the units that were set aside.")] = False,
    reconcile: Annotated[bool, typer.Option("--reconcile", help="Also look behind the checkpoints.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Materialize all that is pending, once, through Dagster."""
    from loop_pipeline.defs.launch import run_pending

    show_progress()
    _print_runs(run_pending(Settings(), "retry" if retry else "reconcile" if reconcile else "live"), as_json)


@app.command()
def backfill(
    first: Annotated[datetime, typer.Option("--from", help="The first day, in UTC.", **_DATE)],
    last: Annotated[datetime, typer.Option("--to", help="The last day, included.", **_DATE)],
    force: Annotated[bool, typer.Option("--force", help="Redo finished work too.")] = False,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes that share the work.")] = 1,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only say what it would send to the LLM.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Materialize a range of days: what is pending, stale or set aside there."""
    from loop_pipeline.defs import launch
    from loop_pipeline.models.chat.budget import spent_today

    settings = Settings()
    tokens = launch.estimate_backfill(settings, first.date(), last.date(), force)
    left = max(settings.llm_daily_tokens - spent_today(connect(settings)), 0)
    if estimate and as_json:
        return print_json({"prompt_tokens": tokens, "left_today": left})
    if tokens or estimate:
        parts = ", ".join(f"{asset} {count:,}" for asset, count in tokens.items()) or "no LLM is set"
        said = f"Prompts will take up to about {sum(tokens.values()):,} tokens ({parts}). Left for today: {left:,}."
        (out if estimate else err).print(said)
    if not estimate:
        show_progress()
        _print_runs(launch.backfill(settings, first.date(), last.date(), force, workers), as_json)
    return None


def _print_runs(outcomes: list["LaunchedRun"], as_json: bool) -> None:
    if as_json:
        return print_json({"runs": outcomes})
    for outcome in outcomes:
        if outcome.assets:
            days = f", {outcome.days.first} to {outcome.days.last}" if outcome.days else ""
            out.print(f"Run {outcome.run_id[:8]} ({outcome.job}{days})", style="bold")
            print_table({"asset": asset, "did": _summary(counts)} for asset, counts in outcome.assets.items())
        if outcome.failed_checks:
            err.print(f"Failed checks: {', '.join(outcome.failed_checks)}. See `loop status`.", style="yellow")
    return None


def _summary(counts: dict[str, int | float]) -> str:
    return ", ".join(f"{name} {round(count, 3):,}" for name, count in counts.items() if count) or "nothing pending"


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Show row counts, backlog, checkpoints, rejected input and the active config version."""
    from loop_pipeline.defs.location import stages_by_asset
    from loop_pipeline.engine import ledger
    from loop_pipeline.engine.health import health
    from loop_pipeline.search.config.model import serving_model, wanted_model
    from loop_pipeline.search.config.serving import serving_config

    store = connect()
    active = serving_config(store, store.settings, segment="", user_id="", trace_id="").version
    model = serving_model(store, store.settings)
    rows = {table: store.value("SELECT count() FROM {table:Identifier}", table=table) for table in _TABLES}
    work = {asset: health(store, stages) for asset, stages in stages_by_asset(store).items()}
    checkpoints = ledger.checkpoints(store)
    rejected = store.query(_REJECTED)
    if as_json:
        report = {"rows": rows, "backlog": work, "checkpoints": checkpoints, "rejected_input": rejected}
        return print_json({"active_version": active, "embedding_model": model, **report})

    out.print(f"Active config: {active}\nEmbedding model: {model}")
    if model != (wanted := wanted_model(store, store.settings)):
        out.print(f"Search switches to {wanted} once `loop backfill` has covered all days.")
    out.print()
    print_table({"table": table, "rows": f"{count:,}"} for table, count in rows.items())
    out.print()
    print_table(
        {"asset": asset} | {k: v for k, v in asdict(state).items() if k != "reasons"} for asset, state in work.items()
    )
    sections: dict[str, list[dict[str, Any]]] = {
        "Checkpoints": [{"stage": stage, "position": position} for stage, position in checkpoints.items()],
        "Set aside (cure the cause, then `loop run --retry`)": [
            {"asset": asset, "unit": unit, "reason": reason}
            for asset, state in work.items()
            for unit, reason in state.reasons.items()
        ],
        "Rejected input (the rows are in the table rejected_input)": rejected,
    }
    for title, section in sections.items():
        if section:
            out.print(f"\n{title}", style="bold")
            print_table(section)
    return None
