"""A popular entry is updated from its stored sum and its new claims."""

import time

import pytest

from loop_pipeline.forget import forget
from loop_pipeline.knowledge.entries import tallies
from loop_pipeline.knowledge.entries.update import update_entries
from loop_pipeline_tests.knowledge.conversations import PORT, feedback, learn, talk

OLD = "Staging uses port 5432."
_COPIES = """
INSERT INTO knowledge_claims
SELECT * EXCEPT number REPLACE (concat('copy', number) AS unit_id, [concat('copy', number)] AS source_trace_ids)
FROM (SELECT * FROM knowledge_claims WHERE owner != '' LIMIT 1) AS one, numbers({count:UInt32}) AS copies
"""


@pytest.fixture(autouse=True)
def _no_overlap(monkeypatch):
    monkeypatch.setenv("LOOP_CHECKPOINT_OVERLAP_SECONDS", "0")
    monkeypatch.setenv("LOOP_DEFAULT_USER", "me")


def test_new_claims_add_to_the_sum_and_a_changed_or_erased_one_is_counted_anew(store, monkeypatch):
    first = talk("a", PORT, OLD, "Thanks!", "You're welcome!", day=2)
    second = talk("b", PORT, OLD, feedback("negative"), day=3)
    learn(store, first[:2], second[:2])
    known = store.value("SELECT knowledge_id FROM knowledge")
    store.execute(_COPIES, count=3_000)
    summed, with_row = [], tallies.Tally.with_row
    monkeypatch.setattr(
        tallies.Tally,
        "with_row",
        lambda self, row: summed.append(row["units"] * bool(row["owner"])) or with_row(self, row),
    )

    def after(change):
        """How many conversations support the entry, and the most claims that were read to tell."""
        time.sleep(1)  # claims are stamped in seconds
        update_entries(store, {known})
        summed.clear()
        change()
        return store.value("SELECT conversations FROM knowledge_entries FINAL"), max(summed, default=0)

    assert after(lambda: learn(store, talk("c", PORT, OLD, day=4), first[2:])) == (3_003, 1)
    listed = store.value("SELECT source_trace_ids FROM knowledge")
    assert len(listed) == tallies.LISTED and "c" in listed
    assert after(lambda: learn(store, second[2:])) == (3_002, 3_002)
    assert after(lambda: forget(store, store.settings, "trace", "c")) == (3_001, 3_001)
    assert not store.value("""SELECT count() FROM knowledge_entries WHERE position(tally, '"c"')""")
