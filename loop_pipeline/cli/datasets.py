"""`loop datasets`: list, compare and prune dataset versions, and tune a model on one."""

from typing import Annotated

import typer
from rich.filesize import decimal

from loop_pipeline.cli.app import JsonFlag, app, connect, out, print_json, print_table, printable, show_progress
from loop_pipeline.settings import Settings

datasets = typer.Typer(help="List, compare and prune dataset versions, and tune a model on one.", no_args_is_help=True)
app.add_typer(datasets, name="datasets")

Name = Annotated[str, typer.Argument(help="A version, the start of its name, or `latest`.")]
_TRACES_SHOWN = 10


@datasets.command("list")
def list_all(as_json: JsonFlag = False) -> None:
    """List the versions, oldest first, with their examples for training and for validation."""
    from loop_pipeline.datasets.history import list_versions
    from loop_pipeline.datasets.versions import Destination

    settings = Settings()
    versions = list_versions(connect(settings), Destination(settings))
    if as_json:
        return print_json(versions)
    names = dict.fromkeys(name for version in versions for name in version.counts)
    kinds = [name.removesuffix("_train") for name in names if name.endswith("_train")]
    return print_table(
        {
            "version": version.version,
            "built (UTC)": version.built_at and f"{version.built_at:%Y-%m-%d %H:%M}",
            **{k: "+".join(str(version.counts.get(f"{k}_{s}", 0)) for s in ("train", "validation")) for k in kinds},
            "size": decimal(version.bytes),
            "note": " ".join(["latest"] * version.latest + ["tuned"] * bool(version.tuned_models)),
        }
        for version in versions
    )


@datasets.command()
def compare(old: Name, new: Name = "latest", as_json: JsonFlag = False) -> None:
    """Show which examples, traces and settings differ between two versions."""
    from loop_pipeline.datasets.history import compare_versions
    from loop_pipeline.datasets.versions import Destination

    comparison = compare_versions(Destination(Settings()), old, new)
    if as_json:
        return print_json(comparison)
    print_table(map(vars, comparison.files))
    for change, traces in comparison.traces.items():
        more = f" and {len(traces) - _TRACES_SHOWN:,} more" if len(traces) > _TRACES_SHOWN else ""
        out.print(printable(f"Traces {change}: {', '.join(traces[:_TRACES_SHOWN]) or 'none'}{more}"))
    for name, (before, after) in comparison.settings.items():
        out.print(printable(f"{name}: {before} → {after}"))
    return None


@datasets.command()
def prune(
    keep: Annotated[int, typer.Option(min=1, help="How many of the newest versions stay.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say which would go.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete old versions. The latest stays, and so does any that a model was tuned on."""
    from loop_pipeline.datasets.history import prunable
    from loop_pipeline.datasets.versions import Destination, remove_versions

    settings = Settings()
    destination = Destination(settings)
    old = prunable(connect(settings), destination, keep)
    if not dry_run:
        remove_versions(destination, old)
    if as_json:
        return print_json({"versions": old, "deleted": not dry_run})
    return out.print(f"{'Would delete' if dry_run else 'Deleted'}: {', '.join(old) or 'nothing'}")


@datasets.command()
def train(version: Name = "latest", as_json: JsonFlag = False) -> None:
    """Tune LOOP_TRAINING_BASE_MODEL on a version, as the asset `tuned_model` does. After a kill, run it again."""
    from loop_pipeline.datasets.training.tuned_model import tune_model

    show_progress()
    settings = Settings()
    tuned = tune_model(connect(settings), settings, version=version)
    if as_json:
        return print_json(tuned)
    print_table(
        {
            "measure": name,
            "tasks": s.tasks,
            "base": f"{s.base:.0%}",
            "tuned": f"{s.tuned:.0%}",
            "gain": f"{s.gain:+.0%}",
        }
        for name, s in tuned.scores.items()
    )
    if skipped := tuned.examples.get("longer_than_context"):
        out.print(f"Examples left out as longer than the model's context: {skipped:,}")
    verdict = "is better" if tuned.better else "is not shown to be better"
    return out.print(f"Model {tuned.model_id} {verdict} than its base. Its adapter: {tuned.adapter}", soft_wrap=True)
