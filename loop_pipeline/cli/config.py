"""`loop config`: show and change the versions of the RAG config."""

import getpass
from difflib import ndiff
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, out, print_json, print_table
from loop_pipeline.errors import InvalidInput
from loop_pipeline.settings import Settings

if TYPE_CHECKING:
    from loop_client.results.search import RagConfig
    from loop_pipeline.experiments.tuning.manual import Operator

config = typer.Typer(help="Show and change the versions of the RAG config.", no_args_is_help=True)
app.add_typer(config, name="config")

Segment = Annotated[str, typer.Option(help="The segment, if not the default one.", show_default=False)]


@config.command("list")
def list_versions(as_json: JsonFlag = False) -> None:
    """List all versions, oldest first, each with its reason."""
    versions = list(_versions().values())
    if as_json:
        return print_json(versions)
    segments = any(version.segment for version in versions)
    return print_table(
        {
            "version": version.version,
            **({"segment": version.segment} if segments else {}),
            "state": _state(version),
            "top_k": version.top_k,
            "threshold": f"{version.similarity_threshold:g}",
            "keyword_weight": f"{version.keyword_weight:g}",
            "by": version.created_by,
            "reason": version.description,
        }
        for version in versions
    )


@config.command("set")
def set_values(
    top_k: Annotated[int | None, typer.Option(help="Hits per search.")] = None,
    similarity_threshold: Annotated[
        float | None, typer.Option("--similarity-threshold", "--threshold", help="From 0 to 1.")
    ] = None,
    keyword_weight: Annotated[float | None, typer.Option(help="Of keywords beside meaning, from 0 to 4.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Search only this tag. Repeat it, or give '' for all.")] = None,
    prompt_file: Annotated[Path | None, typer.Option(help="A UTF-8 template with {context} and {question}.")] = None,
    reason: Annotated[str, typer.Option(help="Why, for the record.", show_default=False)] = "",
    segment: Segment = "",
    as_json: JsonFlag = False,
) -> None:
    """Make a new version from the active one, and activate it. Tuning goes on from there unless you pin it."""
    try:
        template = prompt_file.read_text("utf-8-sig") if prompt_file else None
    except UnicodeDecodeError:
        raise InvalidInput(f"{prompt_file} is not UTF-8. Save it as UTF-8 text.") from None
    active = _operator(segment).set(
        reason,
        top_k=top_k,
        similarity_threshold=similarity_threshold,
        keyword_weight=keyword_weight,
        tag_filter=[name for name in tag if name] if tag else None,
        prompt_template=template,
    )
    _show(active, as_json)


@config.command()
def rollback(
    version: Annotated[str | None, typer.Argument(help="Default: undo the latest change.")] = None,
    segment: Segment = "",
    as_json: JsonFlag = False,
) -> None:
    """Activate an earlier version."""
    _show(_operator(segment).rollback(version), as_json)


@config.command()
def pin(
    version: Annotated[str | None, typer.Argument(help="Default: the active one.")] = None,
    segment: Segment = "",
    as_json: JsonFlag = False,
) -> None:
    """Hold a version active: no automatic changes until `loop config unpin`."""
    _show(_operator(segment).pin(version), as_json)


@config.command()
def unpin(segment: Segment = "", as_json: JsonFlag = False) -> None:
    """Allow automatic changes again."""
    _show(_operator(segment).unpin(), as_json)


@config.command()
def diff(
    old: Annotated[str | None, typer.Argument(help="Default: the parent of the active version.")] = None,
    new: Annotated[str | None, typer.Argument(help="Default: the active version.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what differs between two versions."""
    from loop_pipeline.experiments.tuning.manual import find_version

    versions = _versions()
    segment = find_version(versions, old).segment if old else ""
    active = next(version for version in versions.values() if version.is_active and version.segment == segment)
    after = find_version(versions, new) if new else active
    before = find_version(versions, old or after.parent or after.version)
    from loop_pipeline.search.config.versions import differences

    changes = differences(before, after)
    if as_json:
        pairs = {name: {"from": pair[0], "to": pair[1]} for name, pair in changes.items()}
        return print_json({"from": before.version, "to": after.version, "changes": pairs})
    lines = [f"{before.version} → {after.version}" + ("" if changes else ": no differences")]
    for name, (was, now) in changes.items():
        if name == "prompt_template":
            changed = [line for line in ndiff(was.splitlines(), now.splitlines()) if line[0] in "+-"]
            lines += [f"  {name}:", *(f"    {line}" for line in changed)]
        else:
            lines.append(f"  {name}: {was} → {now}")
    return out.print("\n".join(lines), soft_wrap=True)


def _operator(segment: str) -> "Operator":
    from loop_pipeline.experiments.tuning.manual import Operator

    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        name = "cli"
    settings = Settings()
    return Operator(connect(settings), settings, name, segment)


def _versions() -> dict[str, "RagConfig"]:
    from loop_pipeline.search.config.serving import ensure_first_version
    from loop_pipeline.search.config.versions import read_versions

    store = connect()
    ensure_first_version(store, store.settings)
    return read_versions(store)


def _state(version: "RagConfig") -> str:
    if version.experiment_share:
        return f"on trial ({version.experiment_share:.0%})"
    return "pinned" if version.is_pinned else "active" if version.is_active else ""


def _show(active: "RagConfig", as_json: bool) -> None:
    if as_json:
        return print_json(active)
    where = f" for segment {active.segment!r}" if active.segment else ""
    tags = f", tags {', '.join(active.tag_filter)}" if active.tag_filter else ""
    weight = f", keyword_weight {active.keyword_weight:g}" if active.keyword_weight != 1 else ""
    values = f"top_k {active.top_k}, similarity_threshold {active.similarity_threshold:g}{weight}{tags}"
    return out.print(f"{active.version} is {_state(active)}{where}: {values}.", soft_wrap=True)
