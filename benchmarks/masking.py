"""How much of the labelled personal data in the presidio sentences is masked, and how much else."""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.corpora import DATA
from loop_pipeline.settings import Settings
from loop_pipeline.text.names.recognizer import Recognizer
from loop_pipeline.text.names.tagger import tagger_for
from loop_pipeline.text.sensitive import TextSpan, find_sensitive

BY_SHAPE = ("EMAIL_ADDRESS", "CREDIT_CARD", "PHONE_NUMBER", "US_SSN", "IBAN_CODE", "US_DRIVER_LICENSE")
BY_MODEL, NOT_PERSONAL = ("PERSON", "STREET_ADDRESS"), ("ORGANIZATION", "GPE")
OTHERS = "other sentences changed"
SENTENCES = Path(__file__).with_name("names.txt")


def measure(
    rows: list[dict], find: Callable[[str], list[TextSpan]], kinds: tuple[str, ...]
) -> dict[str, tuple[int, int]]:
    """Hits and totals. A value counts as masked only when none of its letters and digits is left."""
    hits, totals = Counter[str](), Counter[str]()
    for row in rows:
        text, labels = row["full_text"], [span for span in row["spans"] if span["entity_type"] in kinds]
        covered = {i for span in find(text) for i in range(span.start, span.end)}
        for label in labels:
            wanted = {i for i in range(label["start_position"], label["end_position"]) if text[i].isalnum()}
            is_hit = wanted & covered if label["entity_type"] in NOT_PERSONAL else wanted <= covered
            hits[label["entity_type"]] += bool(is_hit)
            totals[label["entity_type"]] += 1
        if not labels:
            hits[OTHERS] += bool(covered)
            totals[OTHERS] += 1
    return {name: (hits[name], total) for name, total in sorted(totals.items())}


def presidio(data: Path) -> list[dict]:
    return list(map(json.loads, (data / "presidio" / "synth_even_rows.jsonl").read_text("utf-8").splitlines()))


def written(language: str) -> list[dict]:
    """Model-written lines: the language, a kind, and a sentence with its value between bars."""
    rows = []
    for line in SENTENCES.read_text("utf-8").splitlines():
        own, kind, sentence = line.split(" ", 2)
        before, value, after = sentence.split("|")
        span = {"entity_type": kind, "start_position": len(before), "end_position": len(before + value)}
        rows += [{"full_text": before + value + after, "spans": [span]}] * (own == language)
    return rows


def report(title: str, figures: dict[str, tuple[int, int]]) -> None:
    print(title, *(f"  {name:<25}{hit:>4} of {n:<4}{hit / n:>7.1%}" for name, (hit, n) in figures.items()), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--names", action="store_true", help="Also with the models of LOOP_NAME_MODELS.")
    args = parser.parse_args()
    report("By shape", measure(presidio(args.data), find_sensitive, BY_SHAPE))
    if args.names:
        find = Recognizer(list(map(tagger_for, Settings().name_models))).find
        for title, rows in {
            "presidio": presidio(args.data),
            "English": written("en"),
            "Japanese": written("ja"),
        }.items():
            report(title, measure(rows, find, BY_MODEL + NOT_PERSONAL))


if __name__ == "__main__":
    main()
