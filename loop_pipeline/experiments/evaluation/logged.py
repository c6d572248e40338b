"""Question sets made of logged searches."""

from loop_pipeline.experiments.evaluation.questions import Question
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.tuning import METRIC_ROWS

MAX_QUESTIONS = 500
_LATEST_SHARE = 0.2

_ACCEPTED = compose(
    """
SELECT query, user_id, segment, trace_id, created_at AS asked_at,
    if(notEmpty(used_ids), used_ids, arraySlice(retrieved_ids, 1, 1)) AS relevant
FROM metric_rows FINAL
WHERE accepted = 1 AND trimBoth(query) != '' AND $remembered
    AND relevant[1] IN (SELECT knowledge_id FROM knowledge_history)
""",
    remembered=METRIC_ROWS.remembered,
)
_LATEST = f"""
SELECT * FROM ({_ACCEPTED} ORDER BY asked_at DESC, trace_id LIMIT {{count:UInt32}})
ORDER BY asked_at, trace_id LIMIT 1 BY query, user_id
"""


def logged_questions(store: Store) -> list[Question]:
    """The latest fifth of the accepted searches, each with the entries that its answer used."""
    count = min(int(store.value(f"SELECT count() FROM ({_ACCEPTED})") * _LATEST_SHARE), MAX_QUESTIONS)
    return store.rows(Question, _LATEST, count=count)
