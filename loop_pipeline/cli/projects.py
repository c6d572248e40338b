"""`loop projects` and `loop tokens`."""

from typing import Annotated, Literal

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, err, out, print_json, print_table
from loop_pipeline.settings import Settings
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT

projects = typer.Typer(help="List and delete projects. One starts when you first use it with --project.")
tokens = typer.Typer(help="Issue, list and revoke the tokens of a project.")
app.add_typer(projects, name="projects")
app.add_typer(tokens, name="tokens")


@projects.callback(invoke_without_command=True)
@tokens.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: JsonFlag = False) -> None:
    if not context.invoked_subcommand:
        (list_projects if context.info_name == "projects" else list_tokens)(as_json)


@projects.command("list")
def list_projects(as_json: JsonFlag = False) -> None:
    """List the projects."""
    from loop_pipeline.store.projects import Projects

    rows = [{"name": name} for name in (DEFAULT_PROJECT, *Projects(Settings()).ids())]
    return print_json(rows) if as_json else print_table(rows)


@projects.command()
def delete(
    name: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False, as_json: JsonFlag = False
) -> None:
    """Delete a project's database, files and tokens for good."""
    from loop_pipeline.store.projects import Projects

    settings = Settings(project=name)
    if not yes:
        typer.confirm(f"Delete all events, knowledge and datasets of {name}?", abort=True, err=True)
    Projects(settings).delete(name)
    if settings.datasets_url:
        err.print(f"Its datasets at LOOP_DATASETS_URL stay, under projects/{name}.")
    return print_json({"deleted": name}) if as_json else out.print(f"Deleted {name}.")


@tokens.command()
def create(
    role: Annotated[Literal["agent", "operator"], typer.Option(help="An agent may only log and ask.")] = "agent",
    name: Annotated[str, typer.Option(help="What it is for.", show_default=False)] = "",
    as_json: JsonFlag = False,
) -> None:
    """Issue a token. It is shown only now."""
    from loop_pipeline.store.tokens import issue_token

    issued = issue_token(store := connect(), role, name)
    if not store.settings.token:
        err.print("While LOOP_TOKEN is unset, whoever is on this machine and presents no token is the operator.")
    return print_json(issued) if as_json else out.print(issued.token, soft_wrap=True)


@tokens.command("list")
def list_tokens(as_json: JsonFlag = False) -> None:
    """List the valid tokens, without their secrets."""
    from loop_pipeline.store import tokens

    found = tokens.list_tokens(connect())
    return print_json(found) if as_json else print_table(map(dict, found))


@tokens.command()
def revoke(token_id: str, as_json: JsonFlag = False) -> None:
    """Make a token invalid at once."""
    from loop_pipeline.store.tokens import revoke_token

    record = revoke_token(connect(), token_id)
    return print_json(record) if as_json else out.print(f"Revoked {token_id}.")
