"""Of the entries that real runs lead to sharing, how many are useful or harmful, and what is found?

python -m benchmarks.extraction            # all runs
python -m benchmarks.extraction --sample   # few enough for a slow LLM; its replies are kept in --home
"""

import argparse
import gzip
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.corpora import DATA
from benchmarks.sharing import read_facts
from loop_pipeline.cli.app import print_table
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Scope
from loop_pipeline.knowledge.stages import stages
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store.embedded.engine import Engine
from loop_pipeline.text.comparison import is_japanese

LABELS = Path(__file__).parent / "extraction_labels"
Logged = dict[str, Any]
_SHORT = 8_000  # characters


@dataclass(frozen=True)
class LabelledRuns:
    runs: list[Logged]
    learnable: dict[str, str]
    """From a pattern for the runs that show a thing, to one for an entry that teaches it."""
    harmful: list[str]

    def sample(self) -> "LabelledRuns":
        """Each thing that short runs of three tasks show, with the shortest three: the fewest that can share it."""
        texts = {run["id"]: json.dumps(run["messages"][1:], ensure_ascii=False) for run in self.runs}
        runs = sorted((r for r in self.runs if len(texts[r["id"]]) < _SHORT), key=lambda r: len(texts[r["id"]]))
        chosen, learnable = {}, {}
        for shown, taught in self.learnable.items():
            by_task: dict[str, Logged] = {}
            for run in (run for run in runs if _has(shown, texts[run["id"]])):
                by_task.setdefault(run["task_id"], run)
            if len(by_task) >= 3:
                chosen |= {run["id"]: run for run in list(by_task.values())[:3]}
                learnable[shown] = taught
        return LabelledRuns(list(chosen.values()), learnable, self.harmful)


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.DOTALL))


def _labelled(name: str, runs: list[Logged]) -> LabelledRuns:
    lines = (LABELS / f"{name}.txt").read_text("utf-8").splitlines()
    learnable, harmful = ([line[2:] for line in lines if line[0] == mark] for mark in "+-")
    return LabelledRuns(runs, dict(line.split("\t") for line in learnable), harmful)


def _lines(name: str) -> LabelledRuns:
    [path] = (DATA / name).glob("runs.jsonl*")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return _labelled(name, list(map(json.loads, file)))


def _airline(name: str) -> LabelledRuns:
    runs = json.loads((DATA / "tau-bench" / "gpt-4o-airline.json").read_bytes())
    ids = [{"id": f"{run['task_id']}-{run['trial']}", "task_id": str(run["task_id"])} for run in runs]
    return _labelled(name, [i | {"reward": r["reward"], "messages": r["traj"]} for i, r in zip(ids, runs, strict=True)])


def _japanese(name: str) -> LabelledRuns:
    facts = [fact for split in ("dev", "test") for fact in read_facts(split) if is_japanese(fact[1])]
    runs = [
        {"id": f"{n}-{user}", "task_id": f"{n}-{user}", "user_id": f"u{user}"}
        | {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
        for n, (_, *said) in enumerate(facts)
        for user, (question, answer) in enumerate(zip(said[::2], said[1::2], strict=True))
    ]
    return LabelledRuns(runs, {"|".join(map(re.escape, fact[2::2])): fact[0] for fact in facts}, [])


SETS: dict[str, Callable[[str], LabelledRuns]] = {
    "workbench": _lines,
    "agentdojo": _lines,
    "airline": _airline,
    "mini-swe-agent": _lines,
    "japanese": _japanese,
}


def measure(labelled: LabelledRuns, settings: Settings, show: bool) -> dict[str, Any]:
    service = Service(settings)
    try:
        service.log(labelled.runs)
        for stage in stages(service.store, settings):
            run_stage(service.store, stage, Scope(backfill_started_at=service.store.now(), force=True))
        shared = service.store.column("SELECT text FROM knowledge WHERE owner = '' ORDER BY text")
        tokens = service.store.value("SELECT sum(prompt_tokens + reply_tokens) FROM llm_calls")
    finally:
        Engine(settings.home).stop()
    harmful = [text for text in shared if any(_has(each, text) for each in labelled.harmful)]
    patterns = labelled.learnable.values()
    useful = [text for text in shared if text not in harmful and any(_has(each, text) for each in patterns)]
    missed = [each for each in patterns if not any(_has(each, text) for text in useful)]
    if show:
        labels = dict.fromkeys(shared, "no use") | dict.fromkeys(useful, "useful") | dict.fromkeys(harmful, "harmful")
        print(*(f"{label}: {text!r}" for text, label in labels.items()), sep="\n")
        print(*(f"missed: {each}" for each in missed), sep="\n")
    counts = {"runs": len(labelled.runs), "shared": len(shared), "useful": len(useful), "harmful": len(harmful)}
    found = f"{len(labelled.learnable) - len(missed)} of {len(labelled.learnable)}"
    return counts | {"found": found, "tokens a run": tokens // max(len(labelled.runs), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--show", action="store_true", help="Print each shared entry with its label, and each miss.")
    parser.add_argument("--home", type=Path, default=Path(".benchmarks/extraction"))
    args = parser.parse_args()
    settings, rows = Settings(clickhouse_url=None, llm_timeout_seconds=3600), []
    for name in args.sets:
        labelled = SETS[name](name).sample() if args.sample else SETS[name](name)
        home = args.home.resolve() / f"{name}-{len(labelled.runs)}-{settings.ollama_model or settings.openai_model}"
        rows.append({"set": name} | measure(labelled, settings.model_copy(update={"home": home}), args.show))
    print_table(rows)


if __name__ == "__main__":
    main()
