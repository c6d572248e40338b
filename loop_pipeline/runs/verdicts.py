"""The judge's verdicts that count as outcomes. They stay apart from a run's own outcome, so that they can be marked."""

from loop_pipeline.store import Store

COUNTED = """
SELECT trace_id AS unit_id, cityHash64('verdict', band > 2) * counts AS item, toDate(started_at) AS day, stored_at
FROM verdict_rows FINAL
"""
"""For the source of a stage that reads them. A verdict that does not count adds nothing to a fingerprint."""
_OF_RUNS = "SELECT (trace_id, toBool(band > 2)) FROM verdict_rows FINAL WHERE trace_id IN units AND counts"


def counted_verdicts(store: Store, unit_ids: set[str]) -> dict[str, bool]:
    """Whether each was judged to have succeeded."""
    return dict(store.column(_OF_RUNS, units=unit_ids)) if unit_ids else {}
