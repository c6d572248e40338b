"""`loop demo`."""

import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

from rich.padding import Padding

from loop_pipeline.cli.app import JsonFlag, app, err, out, print_json
from loop_pipeline.cli.outcomes import print_comparison, print_outcomes
from loop_pipeline.settings import Settings

HOME = Path(".loop-demo")


@app.command()
def demo(as_json: JsonFlag = False) -> None:
    """Run the whole loop on a bundled, model-written sample, in ./.loop-demo, and show what was learned."""
    err.print("Running the loop twice on the sample. The first use downloads the embedding model.")
    from loop_pipeline.demo import run_demo

    with err.status("Working"):
        result = run_demo(HOME.resolve())
    if as_json:
        print_json(result)
        return

    kinds = Counter(entry["source_type"] for entry in result.knowledge)
    _title(f"Learned {len(result.knowledge)} entries from {result.events} events of a model-written sample")
    for kind, count in kinds.most_common():
        for entry in [entry for entry in result.knowledge if entry["source_type"] == kind][-2:]:
            _line(f"{kind} ({count})", entry["text"])

    _title("One team's agent (LOOP_DEFAULT_USER) finds all at once. The top hit, before and after a correction")
    for comparison in result.comparisons:
        _line("query", comparison.query)
        _line("  before", comparison.before or "(nothing)", "red")
        _line("  after", comparison.after or "(nothing)", "green")

    _title("Between users, only what three of them were told is shared")
    for each in result.sharing:
        _line("query", each.query)
        _line("  its user", each.for_its_user or "(nothing)")
        _line("  another user", each.for_another or "(nothing)")

    _title("The advice for a new task, before and after the logs of tasks like it")
    _line("task", result.task.query)
    _line("  before", result.task.before or "(nothing)", "red")
    _line("  after", "")
    out.print(Padding(result.task.after or "(nothing)", (0, 6), expand=False), style="green")

    old, new = result.config_before, result.config_after
    _title(f"Simulated users accepted {result.accepted} of {result.searches} searches, and the config moved")
    for config in (old, new):
        _line(config.version, f"top_k {config.top_k}, similarity_threshold {config.similarity_threshold:g}")
    out.print(f"  {new.description}")

    _title(f"Corrected traces became datasets in {HOME}/datasets/latest/")
    for folder in dict.fromkeys(Path(name).parent for name in result.dataset_files):
        names = [path.name for path in map(Path, result.dataset_files) if path.parent == folder]
        out.print(Padding(f"{folder}/  {' '.join(names)}", (0, 2), expand=False))

    _title("The outcomes of a simulated agent, which fails less often when it is advised")
    print_outcomes("task", [row for row in result.outcomes if row.name in {kind.name for kind in result.lift.kinds}])
    out.print()
    print_comparison(result.lift, "Advised runs against held-out ones")

    _title(f"To see this page at http://127.0.0.1:{Settings().port}/dashboard, with the editor and Dagster, run")
    command = Path(sys.executable).with_name("loop")
    out.print(
        f"  LOOP_HOME={HOME} {'loop' if shutil.which('loop') == str(command) else shlex.quote(str(command))} up",
        soft_wrap=True,
    )


def _title(text: str) -> None:
    out.print(f"\n{text}", style="bold")


def _line(label: str, text: str, style: str | None = None) -> None:
    answer = text.rpartition("\nA: ")[2]  # an entry's question would fill the line
    out.print(f"  {label:<19}{' '.join(answer.split())}", style=style, no_wrap=True, overflow="ellipsis")
