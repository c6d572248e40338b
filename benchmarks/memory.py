"""Recall of the turn that holds the answer, in one user's long conversations, beside the same turns as documents."""

import argparse
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.corpora import DATA, clinc, temporary_home
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.knowledge.stages import stages
from loop_pipeline.search.stages import embedding_stages
from loop_pipeline.service import Service

LOGS = Path(__file__).parent / "knowledge_logs"
REPLIES = ["Thanks for telling me.", "I see. Here is what I would suggest: take it one step at a time.", "Noted."]


def recall(split: str, fillers: list[str], as_documents: bool) -> tuple[float, float]:
    """At 1 and at 10. The turns that matter stand among the fillers, in conversations of 20 turns."""
    facts = [line.split("\t") for line in (LOGS / f"memories.{split}.tsv").read_text("utf-8").splitlines()]
    turns = random.Random(0).sample(said := [turn for _, turn in facts] + fillers, len(said))
    events = []
    for number, turn in enumerate(turns):
        when = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=number // 20, minutes=number)
        common = (
            {"timestamp": when} if as_documents else {"timestamp": when, "trace_id": f"t{number // 20}", "user_id": "u"}
        )
        kind = "document" if as_documents else "user_input"
        events.append({**common, "event_id": f"e{number}", "event_type": kind, "content": turn})
        events += [] if as_documents else [{**common, "event_type": "llm_response", "content": REPLIES[number % 3]}]
    with temporary_home() as settings:
        service = Service(settings)
        service.log(events)
        for stage in [*stages(service.store, settings), *embedding_stages(service.store, settings)]:
            run_stage(service.store, stage)
        found = [
            [
                f"e{turns.index(turn)}" in hit.source_event_ids
                for hit in service.search(asked, user_id="u", top_k=10).hits
            ]
            for asked, turn in facts
        ]
    return sum(any(each[:1]) for each in found) / len(facts), sum(map(any, found)) / len(facts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", nargs="*", default=["dev", "test"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--fillers", type=int, default=570, help="How many of CLINC150's messages the user also sends.")
    args = parser.parse_args()
    fillers = [text for text, _ in random.Random(0).sample(clinc(args.data)["train"], args.fillers)]
    print("| Split | Recall@1 | Recall@10 | As documents: recall@1 | recall@10 |")
    for split in args.splits:
        figures = [*recall(split, fillers, as_documents=False), *recall(split, fillers, as_documents=True)]
        print(f"| {split} | " + " | ".join(f"{each:.2f}" for each in figures) + " |")


if __name__ == "__main__":
    main()
