"""`loop playbook`: write it out, compare its versions, and roll it back."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, err, open_service, out, print_json, print_table, printable
from loop_pipeline.errors import InvalidInput

playbook = typer.Typer()
app.add_typer(playbook, name="playbook")
Version = Annotated[str | None, typer.Argument()]


@playbook.callback(invoke_without_command=True)
def show(
    context: typer.Context,
    format: Annotated[Literal["markdown", "skills"], typer.Option(help="One text, or Agent Skills.")] = "markdown",
    max_tokens: Annotated[int | None, typer.Option(help="For the text, or for each skill. Else 5,000.")] = None,
    version: Annotated[str | None, typer.Option(help="Else the active one.")] = None,
    folder: Annotated[Path, typer.Option("--out", help="Where skills are written.")] = Path("skills"),
    as_json: JsonFlag = False,
) -> None:
    """Print the shared procedures and lessons for a system prompt, or write them as Agent Skills."""
    if context.invoked_subcommand:
        return None
    found = open_service().playbook(format, max_tokens, version)
    if as_json:
        return print_json(found)
    if found.left_out:
        err.print(f"{found.left_out:,} items did not fit. To have them all, raise --max-tokens.")
    elif not (found.text or found.files):
        err.print("The playbook is empty. It needs successes of three users, or LOOP_DEFAULT_USER, and `loop run`.")
    if format == "skills":
        _write_skills(folder, found.files)
    return typer.echo(printable(found.text), nl=False)


def _write_skills(folder: Path, files: dict[str, str]) -> None:
    """Skills of an earlier version go, since an agent would still follow them. A list in the folder tells which."""
    listed = folder / ".loop-playbook"
    earlier = listed.read_text("utf-8").split() if listed.exists() else []
    if foreign := [name for name in files if name not in earlier and (folder / name).exists()]:
        raise InvalidInput(f"{folder / foreign[0]} is not from this command, and would be overwritten. Move it.")
    folder.mkdir(parents=True, exist_ok=True)
    listed.write_text("\n".join({*earlier, *files}), "utf-8")
    for path in folder.glob("*/SKILL.md"):
        if path.relative_to(folder).as_posix() in earlier:
            path.unlink()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    out.print(f"Wrote {len(files):,} skills to {folder}.")


@playbook.command()
def history(as_json: JsonFlag = False) -> None:
    """List the versions."""
    from loop_pipeline.advice.playbook.versions import list_versions

    found = list_versions(connect())
    return print_json(found) if as_json else print_table(map(vars, found))


@playbook.command()
def diff(old: Version = None, new: Version = None, as_json: JsonFlag = False) -> None:
    """Show what changed from one version to another. By default, what the active one changed."""
    from loop_pipeline.advice.playbook import formats
    from loop_pipeline.advice.playbook.versions import active_version, version_before

    store = connect()
    new = new or active_version(store)
    text = formats.diff(store, old or version_before(store, new), new)
    return print_json({"diff": text}) if as_json else typer.echo(printable(text), nl=False)


@playbook.command()
def rollback(version: Version = None, as_json: JsonFlag = False) -> None:
    """Serve this version, or the one before the active one, until `loop playbook resume`."""
    from loop_pipeline.advice.playbook.versions import active_version, serve, version_before

    store = connect()
    serve(store, version or version_before(store, active_version(store)))
    history(as_json)


@playbook.command()
def resume(as_json: JsonFlag = False) -> None:
    """Serve the latest version again."""
    from loop_pipeline.advice.playbook.versions import serve

    serve(connect(), None)
    history(as_json)
