"""Withdraws the advice for a kind of task whose advised runs succeed less often than its held-out ones."""

from loop_client.curation import Change
from loop_client.results.outcomes import KindDifference
from loop_pipeline.knowledge.curation.curator import Curator
from loop_pipeline.outcomes.lift import lift
from loop_pipeline.outcomes.totals import RunSelection
from loop_pipeline.store import Store

# What an operator has decided on, also by restoring it, is theirs to retire.
_UNDECIDED = """
SELECT knowledge_id FROM procedures
WHERE task_kind = {kind:String} AND knowledge_id NOT IN (SELECT knowledge_id FROM knowledge_decisions)
"""


def harmed_kinds(store: Store) -> list[KindDifference]:
    return [kind for kind in lift(store, RunSelection()).kinds if kind.verdict == "worse" and kind.group]


def describe_harm(kind: KindDifference) -> str:
    """It names the kind by its id, since alerts leave the machine and are never erased."""
    low, high = (100 * each for each in kind.interval)
    return f"Advice lowers the success of the kind of task {kind.group}: {low:+.0f} to {high:+.0f} points."


def withdraw_harmful_advice(store: Store) -> None:
    curator = Curator(store, embed=lambda _: None)
    for kind in harmed_kinds(store):
        if ids := store.column(_UNDECIDED, kind=kind.group):
            curator.decide([Change("retire", known) for known in ids], by="lift", reason=describe_harm(kind))
