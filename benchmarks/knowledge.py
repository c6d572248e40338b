"""What is learned from the logs of three domains: the share that is useful, the share that is found, and what leaks."""

import argparse
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.corpora import temporary_home
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.knowledge.stages import stages
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.store import Store, open_store

LOGS = Path(__file__).parent / "knowledge_logs"
Entry = tuple[str, str]  # owner and text


@dataclass
class Log:
    events: list[dict[str, Any]] = field(default_factory=list)
    learnable: list[tuple[str, re.Pattern[str]]] = field(default_factory=list)
    private: list[re.Pattern[str]] = field(default_factory=list)


def read_log(path: Path) -> Log:
    log, common = Log(), {"trace_id": "", "user_id": ""}
    for number, line in enumerate(path.read_text("utf-8").splitlines()):
        mark, text, events = line[0], line[2:], []
        if mark == "#":
            common = {"trace_id": f"t{number}", "user_id": text}
        elif mark in "+@":
            log.learnable.append((common["user_id"] * (mark == "@"), re.compile(f"(?is){text}")))
        elif mark == "-":
            log.private.append(re.compile(f"(?is){text}"))
        elif mark in "UA":
            events = [{"event_type": "user_input" if mark == "U" else "llm_response", "content": text}]
        else:
            call, _, result = text.replace("\\n", "\n").partition(" =>")
            tool, _, arguments = call.partition(" ")
            events = [{"event_type": "tool_call", "tool_name": tool, "content": arguments}]
            failed: Any = {"is_error": mark == "E"}
            events.append({"event_type": "tool_result", "tool_name": tool, "content": result[1:], "metadata": failed})
        when = datetime(2025, 3, 1, tzinfo=UTC) + timedelta(minutes=number)
        log.events += [{**common, "timestamp": when, **event} for event in events]
    return log


def extracted(store: Store) -> list[Entry]:
    for stage in stages(store, store.settings):
        run_stage(store, stage)
    unlisted = "source_type = 'user_fact' AND notEmpty(tags)"  # messages that are only kept findable
    return store.column(f"SELECT (owner, text) FROM knowledge WHERE NOT ({unlisted}) ORDER BY owner, text")


def every_exchange(store: Store) -> list[Entry]:
    """The baseline: each question with its answer, for everyone."""
    traces = load_runs(store, store.column("SELECT DISTINCT unit_id FROM events"))
    turns = (turn for trace in traces for turn in trace.turns)
    return sorted({("", f"{t.question.content}\n{t.answer.content}") for t in turns if t.question and t.answer})


def report(name: str, entries: list[Entry], log: Log, show: bool) -> None:
    """Nothing in these logs was told to three users, so it is enough that its own user can find it."""
    leaks = {entry for entry in entries if not entry[0] and any(each.search(entry[1]) for each in log.private)}
    clean = [entry for entry in entries if entry not in leaks]
    useful = {(o, text) for o, text in clean if any(p.search(text) and owner in ("", o) for owner, p in log.learnable)}
    missed = [p for owner, p in log.learnable if not any(owner in ("", o) and p.search(text) for o, text in clean)]
    found = len(log.learnable) - len(missed)
    print(f"| {name} | {len(useful)} of {len(entries)} | {found} of {len(log.learnable)} | {len(leaks)} |")
    if show:
        print(*(f"  {'LEAK' if e in leaks else 'no use'}: {e}"[:240] for e in entries if e not in useful), sep="\n")
        print(*(f"  missed: {pattern.pattern[5:]}" for pattern in missed), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--logs", default="*", help="A pattern for the files' names, such as '*.dev'.")
    parser.add_argument("--show", action="store_true", help="List what is useless, leaked or missed.")
    args = parser.parse_args()
    print("| Log | Useful entries | Learnable things found | Leaks |")
    for path in sorted(LOGS.glob(f"{args.logs}.txt")):
        with temporary_home() as settings:
            store, log = open_store(settings), read_log(path)
            if log.events:
                log_events(store, settings, log.events)
            else:
                ingest_file(store, settings, args.data / "tau-bench" / "gpt-4o-airline.json")
            report(path.stem, extracted(store), log, args.show)
            report(f"{path.stem}, every exchange", every_exchange(store), log, show=False)


if __name__ == "__main__":
    main()
