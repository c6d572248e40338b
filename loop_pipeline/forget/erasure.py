"""Erases from the store, in rounds, until one finds nothing.

The ids are recorded first, so that no intake or stage takes them up again. Each round then begins with a fence, after
which work that read earlier can no longer write. If the round finds nothing, no table held the data at the fence, and
no later reader can have seen it.
"""

from collections import defaultdict
from typing import Literal

from loop_pipeline.advice.entries import LEARNED, write_entries
from loop_pipeline.errors import Outage
from loop_pipeline.forget import events, turns
from loop_pipeline.forget.mentions import rejected_rows_with
from loop_pipeline.forget.rows import Rows
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.live.intake import flush_outbox
from loop_pipeline.knowledge.entries.related import related_entries
from loop_pipeline.knowledge.entries.update import update_entries, wordings_of
from loop_pipeline.outcomes.daily import SUMMED, sum_days
from loop_pipeline.outcomes.kinds.names import write_names
from loop_pipeline.search.indexes.saved import erase_saved
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.fence import fenced, raise_fence
from loop_pipeline.store.forgotten import erase_rows, record_forgotten
from loop_pipeline.store.tables import TABLES

Kind = Literal["trace", "user", "knowledge", "memory"]
Role = Literal[
    "unit",  # a trace or document that goes
    "summary",  # a unit that sums others up, and goes
    "knowledge",  # an entry that goes
    "event",  # an event that goes from a trace that stays
    "source",  # a trace that such an entry or event came from
    "spoken_in",  # one from which a whole turn goes
    "turn",  # an event whose claims go
    "owner",  # of a memory: only their claims go
    "taught",  # an entry that loses claims
    "kind",  # a kind of task that loses runs
    "changed",  # an entry that this may change
]

_MOST_ROUNDS = 20
_NOT_OF_CLAIMS = [t for t in TABLES if t.name not in ("knowledge_claims", "knowledge_units")]
_NOTED = "SELECT role, id FROM erasures WHERE request = {request:String}"
_DOCUMENTS = """
SELECT unit_id FROM events WHERE trace_id IN traces AND event_type = 'document'
UNION DISTINCT SELECT unit_id FROM knowledge_claims
WHERE hasAny(source_trace_ids, (SELECT groupArray(value) FROM traces)) AND startsWith(unit_id, 'document:')
"""
# A span that is still waiting for its parent does not yet carry the session or the user.
_SIBLING_SPANS = """
SELECT DISTINCT trace_id FROM spans WHERE span_trace IN (SELECT span_trace FROM spans WHERE trace_id IN traces)
"""
_SOURCES = f"""
SELECT DISTINCT unit_id FROM knowledge_claims
WHERE knowledge_id IN ids AND text != '' AND NOT startsWith(unit_id, '{LEARNED}')
"""
_STILL_TAUGHT = """
SELECT DISTINCT knowledge_id FROM knowledge_claims WHERE knowledge_id IN ids AND text != ''
UNION DISTINCT SELECT knowledge_id FROM knowledge_decisions WHERE knowledge_id IN ids AND action = 'add'
"""
_VERSION, _VECTOR = "concat(knowledge_id, toString(revision))", "concat(knowledge_id, text_hash)"
_OLD_VERSIONS = f"""
SELECT {_VERSION} FROM knowledge_entries WHERE knowledge_id IN ids
ORDER BY revision DESC LIMIT 1, 1000000 BY knowledge_id
"""
_TEXTS = "SELECT knowledge_id, text FROM knowledge_entries FINAL WHERE knowledge_id IN ids"
_VECTORS = f"SELECT DISTINCT {_VECTOR} FROM entry_vectors WHERE knowledge_id IN ids"
_SUMS = "concat(toString(day), toString(revision))"
_OLD_SUMS = f"""
SELECT {_SUMS} FROM {{table:Identifier}} WHERE toString(day) IN days
GROUP BY day, revision ORDER BY revision DESC LIMIT 1, 1000000 BY day
"""


class Erasure:
    """Notes each id in `erasures` before deleting the rows that led there, so the same request goes on after a cut."""

    def __init__(
        self, store: Store, settings: Settings, kind: Kind, targets: set[str], *, user_id: str = "", wait: bool = False
    ) -> None:
        self.store, self.settings, self.rows = store, settings, Rows(store, wait=wait)
        self.kind, self.targets = kind, targets
        self._request = content_id(kind, *sorted(targets), *filter(None, [user_id]))
        self.ids: dict[Role, set[str]] = defaultdict(set)
        for row in store.query(_NOTED, request=self._request):
            self.ids[row["role"]].add(row["id"])
        self.is_resumed = bool(self.ids)
        self._must_derive_again = bool(self.ids["event"])

    def stored_targets(self) -> set[str]:
        """The targets of which some table holds a row."""
        ties = [
            (table.name, column)
            for table in TABLES
            for column in {"trace": table.units, "user": table.users}.get(self.kind, [table.entry])
            if column
        ]
        return self.rows.present(ties, self.targets)

    def run(self) -> None:
        self._gather()
        for _ in range(_MOST_ROUNDS):
            raise_fence(self.store)
            before = self.rows.changes, len(self.ids["unit"]), len(self.ids["knowledge"])
            self._gather()
            self._sweep()
            if before == (self.rows.changes, len(self.ids["unit"]), len(self.ids["knowledge"])):
                return erase_saved(self.settings, self.ids["knowledge"] | self.ids["changed"])
        raise Outage(f"New data of this {self.kind} keeps coming in. Stop it at its source, and forget again.")

    def finish(self) -> None:
        erase_rows(self.store, "erasures", "request", {self._request})

    def note(self, role: Role, ids: set[str]) -> None:
        new = sorted(ids - self.ids[role])
        self.store.insert("erasures", ({"request": self._request, "role": role, "id": each} for each in new))
        self.ids[role] |= ids

    def _gather(self) -> None:
        """Find what is to go, and record it. From then on no intake and no stage takes it up."""
        store, targets = self.store, self.targets
        flush_outbox(store)
        if self.kind == "memory":
            found = turns.turns_behind(store, targets)
            self.note("source", {trace_id for trace_id, _ in found})
            self.note("turn", set(map(" ".join, found)))
            self.note("knowledge", targets)
            record_forgotten(store, {f"{who} {key}" for who in self.ids["owner"] for key in self.ids["turn"]}, "memory")
        elif self.kind == "knowledge":
            self.note("knowledge", {each for target in targets for each in wordings_of(store, target)})
        else:
            units = self._gather_users() if self.kind == "user" else targets
            self.note("summary", {each for each in units if each.startswith(LEARNED)})
            units = (units | self.ids["unit"]) - self.ids["summary"]
            units.update(store.column(_DOCUMENTS, traces=units), store.column(_SIBLING_SPANS, traces=units))
            self.note("unit", units)
        record_forgotten(store, self.ids["unit"], "unit")
        record_forgotten(store, self.ids["knowledge"], "knowledge")
        record_forgotten(store, self.ids["event"], "event")

    def _gather_users(self) -> set[str]:
        """Note the users' events in other users' traces, and return the units that are their own."""
        units = self.rows.units_of_users(self.targets) - self.ids["unit"]
        of_others = events.traces_of_others(self.store, self.targets, units) | self.ids["source"]
        found = events.events_of_users(self.store, self.targets, of_others)
        self.note("source", {event.trace_id for event in found})
        self.note("spoken_in", {event.trace_id for event in found if event.is_spoken})
        self.note("turn", {event.key for event in found if event.is_spoken})
        self.note("event", {event.key for event in found})
        return units - of_others

    def _sweep(self) -> None:
        if self.kind != "knowledge":
            self._sweep_units(self.ids["unit"] | self.ids["summary"])
        if entries := self.ids["knowledge"]:
            self.note("source", set(self.store.column(_SOURCES, ids=entries)))
            self.rows.delete([("llm_replies", "trace_id")], self.ids["source"])
            self.rows.erase_entries(entries, TABLES)
        if self.kind in ("trace", "user"):
            rejected = rejected_rows_with(self.store, self.targets | self.ids["unit"])
            record_forgotten(self.store, set(map(content_id, rejected)), "row")
            self.rows.delete_found("rejected_rows", "toValidUTF8(raw)", rejected)
        if keys := self.ids["event"]:
            self._sweep_events(keys)
        if self.kind == "user":
            owned = self.rows.find("knowledge_id", [("knowledge_entries", "owner")], self.targets)
            self.note("changed", owned)  # those that are left came from no conversation
            self.rows.erase_entries(owned, TABLES)
            self.rows.erase_users(self.targets)

    def _sweep_events(self, keys: set[str]) -> None:
        """What was derived goes in a later round than the events, when nobody who read them can still write."""
        if events.erase_events(self.rows, self.targets, self.ids["source"], keys):
            self._must_derive_again = True
        elif self._must_derive_again:
            days = self._days_of(self.ids["source"])
            events.derive_again(self.rows, self.ids["source"], self.ids["spoken_in"])
            self._sum_again(days)
            self._must_derive_again = False

    def _sweep_units(self, units: set[str]) -> None:
        """Entries are made anew without the units before any row goes, so that search never lacks one that stays."""
        store, rows, claims = self.store, self.rows, "knowledge_claims"
        ties = [(claims, "unit_id"), (claims, "source_trace_ids"), ("knowledge_entries", "source_trace_ids")]
        of_turns = turns.claims_from(store, self.ids["source"], self.ids["turn"], min(self.ids["owner"], default=""))
        held = rows.find("knowledge_id", ties, units) | {knowledge_id for knowledge_id, _ in of_turns}
        self.note("taught", held)
        if held:
            self.note("changed", related_entries(store, held).ids)
        self.note("kind", rows.find("toString(kind_id)", [("kind_members", "unit_id")], units))
        self._sum_again(self._days_of(units))
        if held or self.ids["kind"]:
            fenced(store, lambda: write_entries(store, store.now()))
        rows.delete_found(claims, turns.CLAIM_KEY, set(map("".join, of_turns)))
        if changed := self.ids["changed"]:  # in every round: an entry may have been taught again just as it went
            fenced(store, lambda: update_entries(store, changed, self.settings))
        if held or (changed and self.is_resumed):
            rows.delete_found("knowledge_entries", _VERSION, set(store.column(_OLD_VERSIONS, ids=changed)))
        rows.erase_units(units)
        if kinds := self.ids["kind"]:
            fenced(store, lambda: write_names(store, kinds, store.now()))
        if changed:
            orphans = self.ids["taught"] - set(store.column(_STILL_TAUGHT, ids=self.ids["taught"]))
            record_forgotten(store, orphans, "orphan")
            rows.erase_entries(orphans, _NOT_OF_CLAIMS)
            vectors = set(store.column(_VECTORS, ids=changed))
            texts = {row["knowledge_id"] + content_id(row["text"]) for row in store.query(_TEXTS, ids=changed)}
            rows.delete_found("entry_vectors", _VECTOR, vectors - texts)

    def _days_of(self, units: set[str]) -> set[str]:
        return self.rows.find("toString(day)", [("run_outcomes", "trace_id"), ("kind_members", "unit_id")], units)

    def _sum_again(self, days: set[str]) -> None:
        """Earlier sums go too, since a model or segment may be named in one run only."""
        store = self.store
        if days:
            fenced(store, lambda: sum_days(store, days))
            for table in SUMMED:
                self.rows.delete_found(table, _SUMS, set(store.column(_OLD_SUMS, table=table, days=days)))
