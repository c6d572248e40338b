"""`loop eval`: score search on a question set."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loop_pipeline.cli.app import JsonFlag, app, connect, err, out, print_json, print_table, printable
from loop_pipeline.errors import InvalidInput
from loop_pipeline.settings import Settings

if TYPE_CHECKING:
    from loop_pipeline.experiments.evaluation.measures import Estimate
    from loop_pipeline.experiments.evaluation.scoring import Evaluation

FAILED = 3  # 1 is an error, and 2 a wrong command line
_CHANGES_SHOWN = 20


@app.command("eval")
def evaluate(
    file: Annotated[Path, typer.Argument(help="JSON Lines or CSV, with `query` and `relevant`.")],
    version: Annotated[str, typer.Option(help="Score this config version, not the active one.")] = "",
    model: Annotated[str, typer.Option(help="Score this embedding model. It embeds all entries first.")] = "",
    learning: Annotated[bool, typer.Option(help="Rank with what votes have taught.")] = True,
    top_k: Annotated[int | None, typer.Option(min=1, max=100, help="Default: the config's.")] = None,
    against: Annotated[
        str, typer.Option(help="Compare with `active`, `no-learning`, a version or `model:NAME`; exit 3 if worse.")
    ] = "",
    minimum: Annotated[
        list[str] | None, typer.Option("--min", metavar="RATE=VALUE", help="Exit 3 below it, as in recall_at_k=0.9.")
    ] = None,
    from_logs: Annotated[bool, typer.Option("--from-logs", help="First write FILE from rated searches.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Score search on questions whose answers are known. It logs nothing and teaches nothing."""
    from loop_pipeline.experiments.evaluation.logged import logged_questions
    from loop_pipeline.experiments.evaluation.questions import read_questions, write_questions
    from loop_pipeline.experiments.evaluation.scoring import Evaluator, SearchSetup
    from loop_pipeline.experiments.tuning.manual import find_version
    from loop_pipeline.search.config.serving import ensure_first_version
    from loop_pipeline.search.config.versions import read_versions

    floors, settings = dict(map(_floor, minimum or ())), Settings()
    if from_logs:
        if file.exists() or file.suffix != ".jsonl":
            raise InvalidInput(f"--from-logs writes {file}, so name a .jsonl file that does not exist yet.")
        if not (logged := logged_questions(connect(settings))):
            raise InvalidInput("There are too few accepted searches to make a question set. Run `loop run` first.")
        file.parent.mkdir(parents=True, exist_ok=True)
        write_questions(file, logged)
    questions, store = read_questions(file), connect(settings)
    ensure_first_version(store, settings)
    versions = read_versions(store)
    config = find_version(versions, version) if version else None
    setups = [SearchSetup(config, model, learning, top_k)]
    if against == "no-learning":
        setups.append(SearchSetup(config, model, False, top_k))
    elif against.startswith("model:"):
        setups.append(SearchSetup(config, against.removeprefix("model:"), learning, top_k))
    elif against:
        setups.append(SearchSetup(None if against == "active" else find_version(versions, against), top_k=top_k))

    scored, *baseline = Evaluator(store, settings).evaluate(questions, *setups)
    failures = _failures(scored, baseline, floors, settings.evaluation_tolerance)
    if as_json:
        print_json(scored.summary() | (_comparison(scored, *baseline) if baseline else {}) | {"failures": failures})
    else:
        _show(scored, *baseline)
    if unknown := scored.unknown:
        names = printable(", ".join(unknown[:5]))
        err.print(f"{len(unknown):,} of the names in `relevant` match no current entry, and count as missed: {names}")
    if failures:
        err.print("\n".join(failures))
        raise typer.Exit(FAILED)


def _floor(text: str) -> tuple[str, float]:
    from loop_pipeline.experiments.evaluation.measures import RATES

    rate, _, value = text.partition("=")
    if rate not in RATES or not value.replace(".", "", 1).isdecimal() or float(value) > 1:
        raise InvalidInput(f"--min takes one of {', '.join(RATES)} and a value from 0 to 1, as in mrr=0.8.")
    return rate, float(value)


def _failures(
    scored: "Evaluation", baseline: list["Evaluation"], floors: dict[str, float], tolerance: float
) -> list[str]:
    from loop_pipeline.experiments.evaluation.measures import is_regression

    rates = scored.rates()
    if missing := floors.keys() - rates.keys():
        raise InvalidInput(f"No question of this set has a {min(missing)}, so --min cannot test it.")
    failures = [
        f"{r} is {rates[r].value:.3f}, below {floor:g}." for r, floor in floors.items() if rates[r].value < floor
    ]
    for other in baseline:
        if is_regression(change := scored.gains_over(other)["score"], tolerance):
            failures.append(f"The score is {-change.value:.3f} below that of {_name(other)}.")
    return failures


def _comparison(scored: "Evaluation", other: "Evaluation") -> dict[str, Any]:
    from loop_pipeline.experiments.evaluation.scoring import flat

    changed = [
        {"query": new.question.query, "score": new.rates["score"], "hits": new.hits}
        | {"score_against": old.rates["score"], "hits_against": old.hits}
        for old, new in scored.changes_from(other)
    ]
    return {"against": other.summary(), "difference": flat(scored.gains_over(other)), "changed": changed}


def _show(scored: "Evaluation", other: "Evaluation | None" = None) -> None:
    versus = f", against {_name(other)}" if other else ""
    out.print(f"{len(scored.outcomes):,} questions, k = {scored.k}: {_name(scored)}{versus}\n", soft_wrap=True)
    rows = {rate: {"rate": rate, "value (95%)": _cell(estimate)} for rate, estimate in scored.rates().items()}
    if not other:
        return print_table(rows.values())
    before, changes = other.rates(), scored.changes_from(other)
    for rate, gain in scored.gains_over(other).items():
        rows[rate] |= {"against": f"{before[rate].value:.3f}", "difference (95%)": _cell(gain, "+")}
    print_table(rows.values())
    worse = sum(new.rates["score"] < old.rates["score"] for old, new in changes)
    rest = " --json lists them all." if len(changes) > _CHANGES_SHOWN else ""
    out.print(f"\nQuestions that changed: {worse:,} for the worse, {len(changes) - worse:,} for the better.{rest}")
    if changes:
        print_table(
            {"query": new.question.query, "score": f"{new.rates['score']:.2f}", "against": f"{old.rates['score']:.2f}"}
            for old, new in changes[:_CHANGES_SHOWN]
        )
    return None


def _name(run: "Evaluation") -> str:
    return f"{run.config_version} on {run.embedding_model}" + ("" if run.learning else " without learning")


def _cell(estimate: "Estimate", sign: str = "") -> str:
    return f"{estimate.value:{sign}.3f} ({estimate.low:{sign}.3f} to {estimate.high:{sign}.3f})"
