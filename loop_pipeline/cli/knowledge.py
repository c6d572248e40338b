"""`loop knowledge`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loop_pipeline.cli.app import JsonFlag, app, open_service, out, print_json, print_table, printable

if TYPE_CHECKING:
    from loop_client.results.curation import Entry

commands = typer.Typer(help="Look at what has been learned, and curate it.", no_args_is_help=True)
app.add_typer(commands, name="knowledge")

Id = Annotated[str, typer.Argument(metavar="ID", help="The entry's knowledge_id.")]
Text = Annotated[str, typer.Argument(help="What the entry says.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="May be repeated.")]
By = Annotated[str, typer.Option(help="Who decides, if not your login.", show_default=False)]
Reason = Annotated[str, typer.Option(help="Why, for the log of decisions.", show_default=False)]
User = Annotated[str, typer.Option(metavar="ID", help="The user_id of their events. Default: LOOP_DEFAULT_USER.")]
Limit = Annotated[int, typer.Option(help="How many to show.")]
File = Annotated[Path, typer.Argument(help="A .csv or .jsonl file.")]

_ACTIONS = {
    "retire": "Take an entry out of search, however often it is taught again.",
    "restore": "Bring back an entry that was retired, replaced or withdrawn.",
    "pin": "Keep an entry from expiring and from being replaced.",
    "unpin": "Let a pinned entry expire and be replaced again.",
    "reject": "Retire an entry in the review queue.",
}


def _show(entry: "Entry", as_json: bool) -> None:
    if as_json:
        print_json(entry)
        return
    notes = [entry.status, "pinned" * entry.pinned, entry.user_id and f"for {entry.user_id} alone"]
    out.print(printable(f"{entry.knowledge_id} ({', '.join(filter(None, notes))})\n{entry.text}"), soft_wrap=True)


@commands.command("list")
def list_entries(
    user: User = "",
    everything: Annotated[bool, typer.Option("--all", help="Every entry that only this user can find.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List what a user has told of themselves."""
    found = open_service().memories(user, everything=everything)
    if as_json:
        print_json(found)
    elif found:
        print_table(
            {"date": each.date.date(), "source": each.source_type, "text": each.text, "knowledge_id": each.knowledge_id}
            for each in found
        )
    else:
        out.print("Nothing is remembered for this user. Check the id, and that `loop run` has taken up their events.")


@commands.command()
def forget(knowledge_id: Id, user: User = "", as_json: JsonFlag = False) -> None:
    """Erase one of a user's own entries for good, with their others from the same turn."""
    forgotten = open_service().forget_memory(user, knowledge_id)
    if as_json:
        print_json(forgotten)
    else:
        out.print(f"Erased: {', '.join(forgotten.knowledge_ids)}" if forgotten.knowledge_ids else "Erased already.")


@commands.command()
def show(knowledge_id: Id, as_json: JsonFlag = False) -> None:
    """Show one entry, in any status."""
    _show(open_service().knowledge.get(knowledge_id), as_json)


@commands.command()
def add(
    text: Text,
    tags: Tags = None,
    user: Annotated[str, typer.Option(metavar="ID", help="Make it this user's alone.", show_default=False)] = "",
    by: By = "",
    reason: Reason = "",
    as_json: JsonFlag = False,
) -> None:
    """Add an entry."""
    _show(open_service().knowledge.add(text, tags or None, user, by=by, reason=reason), as_json)


@commands.command()
def edit(
    knowledge_id: Id, text: Text, tags: Tags = None, by: By = "", reason: Reason = "", as_json: JsonFlag = False
) -> None:
    """Reword an entry. It keeps its id and, unless others are given, its tags."""
    _show(open_service().knowledge.edit(knowledge_id, text, tags or None, by=by, reason=reason), as_json)


def _add_command(action: str, summary: str) -> None:
    @commands.command(action, help=summary)
    def decide(knowledge_id: Id, by: By = "", reason: Reason = "", as_json: JsonFlag = False) -> None:
        _show(getattr(open_service().knowledge, action)(knowledge_id, by=by, reason=reason), as_json)


for _action, _summary in _ACTIONS.items():
    _add_command(_action, _summary)


@commands.command()
def approve(
    knowledge_id: Annotated[
        str, typer.Argument(metavar="[ID]", help="The entry's knowledge_id.", show_default=False)
    ] = "",
    unshared: Annotated[bool, typer.Option("--all", help="All that an upgrade stopped sharing.")] = False,
    by: By = "",
    reason: Reason = "",
    as_json: JsonFlag = False,
) -> None:
    """Share an entry that is private or held for review, or keep both sides of a contradiction."""
    if unshared == bool(knowledge_id):
        raise typer.BadParameter("Give either an entry's id or --all.")
    knowledge = open_service().knowledge
    if not unshared:
        _show(knowledge.approve(knowledge_id, by=by, reason=reason), as_json)
    elif as_json:
        print_json({"approved": knowledge.approve_unshared(by=by, reason=reason)})
    else:
        out.print(f"Entries shared: {knowledge.approve_unshared(by=by, reason=reason):,}.")


@commands.command()
def review(
    limit: Limit = 100, offset: Annotated[int, typer.Option(help="How many to skip.")] = 0, as_json: JsonFlag = False
) -> None:
    """Show what waits for you: corrections, instructions to the agent, unshared entries and contradictions."""
    queue = open_service().knowledge.review(limit, offset)
    if as_json:
        print_json(queue)
        return
    for item in queue.items:
        against = "contradicts" if item.kind == "contradiction" else "would replace"
        users = f", {item.users} known user{'s' * (item.users != 1)}" * (item.kind != "contradiction")
        lines = [f"{item.entry.knowledge_id} ({item.kind}{users})", _indented(item.entry.text)]
        lines += [f"  {against} {other.knowledge_id}\n{_indented(other.text)}" for other in item.others]
        out.print(printable("\n".join(lines)) + "\n", soft_wrap=True)
    waiting = f"{len(queue.items)} of {queue.total} shown. Decide with `loop knowledge approve ID` or `reject ID`."
    out.print(waiting if queue.total else "Nothing waits for review.", soft_wrap=True)


def _indented(text: str) -> str:
    return "    " + text.replace("\n", "\n    ")


@commands.command()
def decisions(
    knowledge_id: Annotated[str, typer.Argument(metavar="[ID]", help="Only this entry's.", show_default=False)] = "",
    limit: Limit = 100,
    as_json: JsonFlag = False,
) -> None:
    """Show who decided what, when and why, newest first."""
    found = open_service().knowledge.decisions(knowledge_id, limit)
    if as_json:
        print_json(found)
        return
    shown = ("by", "action", "reason", "text", "knowledge_id")
    print_table({"when": f"{d.decided_at:%Y-%m-%d %H:%M}"} | {name: getattr(d, name) for name in shown} for d in found)


@commands.command("export")
def export_file(file: File, as_json: JsonFlag = False) -> None:
    """Write the current and retired entries to a file that you can edit and import."""
    from loop_pipeline.ingest.knowledge_files import export_knowledge

    count = export_knowledge(open_service().store, file)
    if as_json:
        print_json({"entries": count})
    else:
        out.print(f"Entries written to {file}: {count:,}.", soft_wrap=True)


@commands.command("import")
def import_file(file: File, by: By = "", reason: Reason = "", as_json: JsonFlag = False) -> None:
    """Add the rows that have no knowledge_id, and change the entries whose rows were edited."""
    from loop_pipeline.ingest.knowledge_files import import_knowledge

    service = open_service()
    counts = import_knowledge(service.store, service.knowledge, file, by, reason)
    names = ("rows", "add", "edit", "retire", "restore", "pin", "unpin", "forgotten")
    if as_json:
        print_json({name: counts[name] for name in names})
    else:
        print_table([{name: counts[name] for name in names}])
