"""Looking after the store: `loop sql`, `stop`, `backup`, `restore`, `copy` and `forget`."""

from pathlib import Path
from typing import Annotated

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, err, out, print_json, print_table, show_progress
from loop_pipeline.errors import InvalidInput
from loop_pipeline.settings import Settings


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One statement, without FORMAT.")], as_json: JsonFlag = False
) -> None:
    """Run read-only SQL."""
    rows = connect().read_only(query)
    if as_json:
        print_json(rows)
    else:
        print_table(rows)


@app.command()
def stop(as_json: JsonFlag = False) -> None:
    """End this home's embedded engine. The next use starts it again."""
    from loop_pipeline.store.embedded.engine import Engine

    stopped = Engine(Settings().home).stop()
    if as_json:
        print_json({"stopped": stopped})
    else:
        out.print("Stopped the embedded engine." if stopped else "The embedded engine was not running.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, outside the home.")], as_json: JsonFlag = False
) -> None:
    """Save the store and the home's files in one zip file. The pipeline may go on running."""
    from loop_pipeline.store.backup.archive import back_up

    show_progress()
    done = back_up(Settings(), file)
    _warn(done.notes)
    if as_json:
        print_json(done)
    else:
        rows = sum(done.rows.values())
        out.print(f"Saved {rows:,} rows and {done.files:,} files in {done.file} ({done.bytes / 1e6:,.1f} MB).")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `loop backup` wrote.")],
    files: Annotated[bool, typer.Option(help="Put the home's files back too, and not only the tables.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Load a backup into an empty store, which may be embedded, a server or a cluster. Nothing is overwritten."""
    from loop_pipeline.store.backup.archive import restore

    show_progress()
    done = restore(Settings(), file, with_files=files)
    since = f"What was forgotten after {done.taken_at:%Y-%m-%d %H:%M:%S} UTC is back. Run those `loop forget` again."
    _warn([*done.notes, *_expiry(done.expired), since])
    if as_json:
        print_json(done)
    else:
        out.print(f"Restored {sum(done.rows.values()):,} rows and {done.files:,} files.")


@app.command()
def copy(
    url: Annotated[str, typer.Option("--to", envvar="LOOP_COPY_TO", help="The URL of an empty ClickHouse database.")],
    as_json: JsonFlag = False,
) -> None:
    """Copy the whole store to a ClickHouse server or cluster. What is logged after the start may be left behind."""
    from loop_pipeline.store import Store
    from loop_pipeline.store.backup.transfer import copy_store

    show_progress()
    done = copy_store(connect(), Store(Settings(clickhouse_url=url)))
    _warn([*done.notes, *_expiry(done.expired)])
    if as_json:
        print_json(done)
    else:
        print_table({"table": table, "rows": f"{count:,}"} for table, count in done.rows.items())


def _expiry(expired: dict[str, int]) -> list[str]:
    return [
        f"{rows:,} rows of {table} are past their retention, and are dropped. To keep them, start again in an empty "
        "store with a longer LOOP_*_RETENTION_DAYS."
        for table, rows in expired.items()
    ]


def _warn(notes: list[str]) -> None:
    for note in notes:
        err.print(note)


@app.command()
def forget(
    trace: Annotated[str | None, typer.Option(metavar="ID", help="A conversation, or document:KEY.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Every trace in which this user_id appears.")] = None,
    knowledge: Annotated[str | None, typer.Option(metavar="ID", help="One entry. Its source events stay.")] = None,
    delete_datasets: Annotated[
        bool,
        typer.Option("--delete-datasets", help="Also delete the dataset versions that hold it, and build a new one."),
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return only once large tables are rewritten on disk.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase a trace, a user or an entry, and all that was derived from it. This cannot be undone."""
    from loop_pipeline import forget as erasure

    options: dict[erasure.Kind, str | None] = {"trace": trace, "user": user, "knowledge": knowledge}
    given = [(kind, target) for kind, target in options.items() if target is not None]
    if len(given) != 1:
        raise InvalidInput("Give exactly one of --trace, --user and --knowledge.")
    settings, (kind, target) = Settings(), given[0]
    erased = erasure.forget(connect(settings), settings, kind, target, delete_datasets=delete_datasets, wait=wait)
    if as_json:
        return print_json(erased)
    if erased.rows:
        print_table({"table": table, "rows erased": count} for table, count in sorted(erased.rows.items()))
    else:
        out.print(f"The store holds nothing for --{kind} {target}. Check the id, unless it was erased before.")
    if kind == "knowledge" and erased.traces:
        out.print(f"Its source events stay. To erase them, use --trace on: {', '.join(erased.traces)}")
    if (versions := ", ".join(erased.dataset_versions)) and delete_datasets:
        out.print(f"Deleted the dataset versions that held it: {versions}")
    elif versions:
        out.print(f"These dataset versions hold it: {versions}")
        out.print("To replace them with one that does not, forget its traces with --delete-datasets.")
    if erased.tuned_models:
        out.print(f"These models were tuned on them, and stay: {', '.join(erased.tuned_models)}")
    if files := erased.inbox_files + [str(settings.home / "evaluations" / name) for name in erased.question_sets]:
        out.print("These files of yours still hold it. Delete or edit them:", *files, sep="\n  ", soft_wrap=True)
    if erased.rewriting:
        out.print(f"It is hidden in {', '.join(erased.rewriting)}, whose files ClickHouse is rewriting.")
    return None
