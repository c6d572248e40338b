"""What sharing by evidence costs: how many of the facts that three users were told in different words are shared."""

import argparse
import re
from pathlib import Path

from loop_pipeline.text.terms import terms
from loop_pipeline_tests.knowledge.conversations import current, talk

LOGS = Path(__file__).parent / "knowledge_logs"


def read_facts(split: str) -> list[list[str]]:
    return [line.split("\t") for line in (LOGS / f"facts.{split}.tsv").read_text("utf-8").splitlines()]


def measure(split: str, show: bool = False) -> tuple[int, int, int]:
    """The number of facts, of those that are shared, and of those whose three answers have the very same terms.

    A fact is shared if a shared entry comes from its three conversations and has the value that was told.
    """
    facts = read_facts(split)
    logs = [
        talk(f"{number}-{user}", *said[2 * user : 2 * user + 2], user_id=f"user-{user}")
        for number, (_, *said) in enumerate(facts)
        for user in range(3)
    ]
    shared = {tuple(row.source_trace_ids): row.text for row in current(*logs) if not row.owner}
    found = 0
    for number, (value, question, *_) in enumerate(facts):
        text = shared.pop(tuple(f"{number}-{user}" for user in range(3)), "")
        found += (is_shared := bool(re.search(value, text)))
        if show:
            print("shared" if is_shared else f"MISSED {question}", repr(text))
    assert not shared, f"entries that join different facts: {shared}"
    return len(facts), found, sum(len({frozenset(terms(answer)) for answer in fact[2::2]}) == 1 for fact in facts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", nargs="*", default=["dev", "test"])
    parser.add_argument("--show", action="store_true", help="Print each shared entry, and each miss.")
    args = parser.parse_args()
    print("| Split | Facts | Shared | Baseline: the same terms |")
    for split in args.splits:
        print("| {} | {} | {} | {} |".format(split, *measure(split, args.show)))


if __name__ == "__main__":
    main()
