"""The log of operators' decisions, and what they add up to for one entry."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter

from loop_client.results.curation import Decision
from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.knowledge import KNOWLEDGE_DECISIONS

# A pin is work once a day, since each update renews the entry. So no table needs an exception from its retention.
DECISIONS = """
SELECT knowledge_id AS unit_id, cityHash64(decided_at, action) AS item, toDate(decided_at) AS day, stored_at
FROM knowledge_decisions
UNION ALL
SELECT knowledge_id AS unit_id, cityHash64(day) AS item, toDate(now('UTC')) AS day, toDateTime(day, 'UTC') AS stored_at
FROM knowledge_decisions WHERE action IN ('pin', 'unpin', 'retire')
GROUP BY knowledge_id HAVING argMax(action, decided_at) = 'pin'
"""
_LOG = """
SELECT DISTINCT knowledge_id, action, text, tags, source_type, owner AS user_id, previous_text, previous_status,
    decided_by AS `by`, reason, decided_at
FROM knowledge_decisions WHERE $which AND $remembered ORDER BY $order
"""
_OF_ENTRIES, _LATEST = (
    compose(_LOG, which=which, order=order, remembered=KNOWLEDGE_DECISIONS.remembered)
    for which, order in [
        ("knowledge_id IN ids", "knowledge_id, decided_at, action"),
        ("({id:String} = '' OR knowledge_id = {id:String})", "decided_at DESC, knowledge_id LIMIT {limit:UInt32}"),
    ]
)


@dataclass
class Ruling:
    """All decisions on one entry, the later ones over the earlier."""

    latest: Decision | None = None
    vouched: Decision | None = None
    """The latest that says the entry is right. Nothing older replaces it, and its text is not held for review."""
    worded: Decision | None = None
    """The latest that gave it a text."""
    pin: Decision | None = None
    shared: Decision | None = None
    """The latest approval of something that a conversation taught."""
    approved_at: datetime = EPOCH
    revived: bool = False
    """It was restored when its own sources had given it up."""
    retired: bool = False

    @property
    def vouched_at(self) -> datetime:
        return self.vouched.decided_at if self.vouched else EPOCH

    @property
    def kept(self) -> Decision | None:
        """Holds the text of an entry that needs no other source."""
        return self.worded or self.pin or self.shared

    def apply(self, decision: Decision) -> None:
        action, self.latest = decision.action, decision
        if action in ("retire", "reject"):
            self.retired, self.pin = True, None
        elif action == "unpin":
            self.pin = None
        else:
            self.vouched = decision
            self.retired &= action == "edit"
            self.revived |= decision.previous_status in ("replaced", "withdrawn")
            self.worded = decision if action in ("add", "edit") else self.worded
            self.pin = decision if action == "pin" else self.pin
            is_taught = decision.source_type not in ("document", "procedure")
            self.shared = decision if action == "approve" and is_taught else self.shared
            self.approved_at = decision.decided_at if decision.previous_status == "held" else self.approved_at


def read_rulings(store: Store, ids: set[str]) -> dict[str, Ruling]:
    rulings = {}
    for known, decisions in groupby(store.rows(Decision, _OF_ENTRIES, ids=ids), attrgetter("knowledge_id")):
        rulings[known] = Ruling()
        for decision in decisions:
            rulings[known].apply(decision)
    return rulings


def latest_decisions(store: Store, knowledge_id: str, limit: int) -> list[Decision]:
    return store.rows(Decision, _LATEST, id=knowledge_id, limit=limit)


def record(store: Store, decisions: list[Decision]) -> None:
    """In one insert, so all or none."""
    columns = {"user_id": "owner", "by": "decided_by"}
    store.insert("knowledge_decisions", ({columns.get(name, name): v for name, v in each} for each in decisions))
