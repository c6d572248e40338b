"""`loop kinds`: list, rename and merge the kinds of task."""

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, out, print_json, print_table

kinds = typer.Typer(help="List, rename and merge the kinds of task.", no_args_is_help=True)
app.add_typer(kinds, name="kinds")


@kinds.command("list")
def list_all(as_json: JsonFlag = False) -> None:
    """List the kinds, the commonest first."""
    from loop_pipeline.outcomes.kinds.names import list_kinds

    found = list_kinds(connect())
    if as_json:
        return print_json(found)
    return print_table(map(dict, found)) if found else out.print("No kinds yet. Load some runs, then `loop run`.")


@kinds.command()
def rename(kind_id: str, name: str, as_json: JsonFlag = False) -> None:
    """Give a kind a name of your own. It keeps that name and its tasks."""
    from loop_pipeline.outcomes.kinds.names import rename_kind

    kind = rename_kind(connect(), kind_id, name)
    return print_json(kind) if as_json else print_table([dict(kind)])


@kinds.command()
def merge(kind_id: str, into: str, as_json: JsonFlag = False) -> None:
    """Move all tasks of one kind to another. Later tasks like them go there too."""
    from loop_pipeline.outcomes.kinds.names import merge_kinds

    kind = merge_kinds(connect(), kind_id, into)
    return print_json(kind) if as_json else print_table([dict(kind)])
