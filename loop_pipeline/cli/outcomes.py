"""How runs ended: `loop outcome`, `loop outcomes` and `loop lift`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from loop_pipeline.cli.app import JsonFlag, app, open_service, out, print_json, print_table, printable

if TYPE_CHECKING:
    from loop_client.results.outcomes import GroupOutcomes, MeanDifference, OutcomeComparison, OutcomeDifference

Since = Annotated[str | None, typer.Option(help="Only runs that began at this date or time, or later.")]
Until = Annotated[str | None, typer.Option(help="Only runs that began before it.")]


@app.command(context_settings={"ignore_unknown_options": True})  # a reward may be negative
def outcome(trace_id: str, reward: float, as_json: JsonFlag = False) -> None:
    """Record how a run ended: 1 for a success, 0 for a failure, or any other reward."""
    receipt = open_service().outcome(trace_id, reward)
    if as_json:
        return print_json(receipt)
    return out.print(
        "Not recorded: that trace was erased." if receipt.forgotten else "Recorded. It counts after `loop run`."
    )


@app.command()
def outcomes(
    by: Annotated[Literal["task", "model", "version", "segment", "day"], typer.Option(help="How to group.")] = "task",
    since: Since = None,
    until: Until = None,
    compare: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Compare two groups on the same mix of tasks; exit 1 if B is worse."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the success rate, usage and cost of each group of runs."""
    if compare:
        found = open_service().compare(by, *compare, since, until)
        print_json(found) if as_json else print_comparison(found, f"{compare[1]} against {compare[0]}")
        raise typer.Exit(found.verdict == "worse")
    rows = open_service().outcomes(by, since, until)
    if as_json:
        return print_json(rows)
    return print_outcomes(by, rows) if rows else out.print("No runs. Load some, then `loop run`.")


@app.command()
def lift(since: Since = None, until: Until = None, as_json: JsonFlag = False) -> None:
    """Show whether advice helps: advised runs against those that were held out at random."""
    found = open_service().lift(since, until)
    if as_json:
        return print_json(found)
    if not found.kinds:
        return out.print("Too early to tell: no run has asked for advice with its trace_id.")
    return print_comparison(found, "Advised runs against held-out ones")


def print_outcomes(by: str, rows: "list[GroupOutcomes]") -> None:
    """Without the columns that no row has, which leaves room for the names."""
    cells = [_row(by, row) for row in rows]
    filled = {name for row in cells for name, value in row.items() if value} | {"success"}
    print_table({name: value for name, value in row.items() if name in filled} for row in cells)


def _row(by: str, row: "GroupOutcomes") -> dict[str, Any]:
    partly = f" ({row.priced_runs:,} runs)" if row.priced_runs < row.runs else ""
    return {
        by: row.name or "(none)",
        "runs": f"{row.runs:,}",
        "success": _rate(row.success_rate, row.interval),
        "unknown": f"{row.unknown:,}" if row.unknown else None,
        "with verdicts": _rate(row.judged_rate, row.judged_interval),
        "steps": f"{row.mean_steps:.1f}",
        "errors": f"{row.mean_errors:.1f}",
        "tokens": None if row.input_tokens is None else f"{row.input_tokens + (row.output_tokens or 0):,}",
        "cost": None if row.cost is None else f"{row.cost:,.2f}{partly}",
        "seconds": None if row.mean_seconds is None else f"{row.mean_seconds:,.1f}",
    }


def _rate(rate: float | None, interval: tuple[float, float] | None) -> str | None:
    return interval and f"{rate:.0%} ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})"


def print_comparison(found: "OutcomeComparison", title: str) -> None:
    out.print(printable(f"{title}: {found.verdict}."), style="bold")
    print_table([_difference("all", found), *(_difference(kind.name or "(none)", kind) for kind in found.kinds)])
    if found.runs_left_out:
        out.print(f"Left out: {found.runs_left_out:,} runs of kinds for which only one side has a known outcome.")


def _difference(name: str, found: "OutcomeDifference") -> dict[str, Any]:
    low, high = (100 * each for each in found.interval)
    interval = "" if found.verdict == "too early to tell" else f" ({low:+.0f} to {high:+.0f})"
    return {
        "task": name,
        "runs": f"{found.runs_a:,} / {found.runs_b:,}",
        "success, points": None if found.difference is None else f"{100 * found.difference:+.0f}{interval}",
        "verdict": found.verdict,
        "steps": _mean(found.steps, "+.1f"),
        "cost": _mean(found.cost, "+.4f"),
    }


def _mean(found: "MeanDifference | None", style: str) -> str:
    interval = f" ({found.interval[0]:{style}} to {found.interval[1]:{style}})" if found and found.interval else ""
    return f"{found.difference:{style}}{interval}" if found else ""
