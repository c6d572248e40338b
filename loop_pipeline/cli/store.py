"""Looking after the store: `loop sql`, `stop`, `backup`, `restore`, `copy` and `forget`."""

from pathlib import Path
from typing import Annotated

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, err, out, print_json, print_table, printable, show_progress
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
    """Save a project's store and files in one zip file. The pipeline may go on running."""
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
    from loop_pipeline.store.projects import create_project

    show_progress()
    create_project(target := Settings(clickhouse_url=url))
    done = copy_store(connect(), Store(target))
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
    trace: Annotated[list[str] | None, typer.Option(metavar="ID", help="A conversation, or document:KEY.")] = None,
    user: Annotated[list[str] | None, typer.Option(metavar="ID", help="A user, with their conversations.")] = None,
    knowledge: Annotated[list[str] | None, typer.Option(metavar="ID", help="An entry. Its events stay.")] = None,
    delete_datasets: Annotated[
        bool, typer.Option("--delete-datasets", help="Also replace the dataset versions that hold it.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return only once it is gone from ClickHouse's disk.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase traces, users or entries, and all that was derived from them, for good. Repeat the option for several."""
    from loop_pipeline import forget as erasure

    options: dict[erasure.Kind, list[str] | None] = {"trace": trace, "user": user, "knowledge": knowledge}
    given = [(kind, targets) for kind, targets in options.items() if targets]
    if len(given) != 1:
        raise InvalidInput("Give exactly one of --trace, --user and --knowledge, as often as you need.")
    settings, (kind, targets) = Settings(), given[0]
    erased = erasure.forget(connect(settings), settings, kind, *targets, delete_datasets=delete_datasets, wait=wait)
    if as_json:
        return print_json(erased)
    if erased.rows:
        print_table({"table": table, "rows erased": count} for table, count in sorted(erased.rows.items()))
    question_sets = [str(settings.folder / "evaluations" / name) for name in erased.question_sets]
    replace = "These dataset versions hold it. To replace them, forget its traces with --delete-datasets"
    notes = {
        "The store holds nothing for these ids. Check them, unless they were erased before": erased.not_found,
        "These conversations are other users'. They stay, without this user's events": erased.partly_erased,
        "Its source events stay. To erase them, use --trace on": erased.traces if kind == "knowledge" else [],
        "Deleted the dataset versions that held it" if delete_datasets else replace: erased.dataset_versions,
        "These models were tuned on them, and stay": erased.tuned_models,
        "These files of yours still hold it. Delete or edit them": erased.inbox_files + question_sets,
        "It is hidden in these tables, whose files ClickHouse is rewriting": erased.rewriting,
    }
    for note, names in notes.items():
        if names:
            out.print(f"{note}:", *map(printable, names), sep="\n  ", soft_wrap=True)
    return None
