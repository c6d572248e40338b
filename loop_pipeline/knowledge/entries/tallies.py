"""Sums up the claims on each entry. A popular entry's row keeps the sum so far, so that only new claims are read.

The sum is made anew from all claims when one that it counted has changed, may have expired, or may have been erased.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.knowledge.claims import Claim, combined
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.knowledge import KNOWLEDGE_CLAIMS

LISTED = 1_000
"""An entry lists the sources of this many conversations, the latest, and counts the others."""
POPULAR = 100
"""With claims from more conversations than this, the sum is kept."""

_FOREVER = datetime(2100, 1, 1, tzinfo=UTC)
_IN_WINDOW = "stored_at >= {since:DateTime64(6, 'UTC')} AND stored_at < {until:DateTime64(6, 'UTC')}"
_SUMS = compose(
    """
SELECT knowledge_id, stance, hold,
    (argMin((c.text, c.source_type, c.owner, c.model, c.prompt_hash), (c.created_at, c.text, unit_id)) AS first).1
        AS text, first.2 AS source_type, first.3 AS owner, first.4 AS model, first.5 AS prompt_hash,
    arraySort(groupUniqArrayArray(c.tags)) AS tags,
    arraySort(groupUniqArrayArray(c.questions)) AS questions,
    arraySort(groupUniqArrayArray(c.wording_keys)) AS wording_keys,
    arraySort(groupUniqArrayArray(c.corrects)) AS corrects,
    arraySort(groupUniqArrayArray(c.copy_of)) AS copy_of,
    arraySort(groupUniqArrayArray(c.quoted_words)) AS quoted_words, maxMap(c.witnesses) AS witnesses,
    min(c.created_at) AS created_at, max(c.updated_at) AS updated_at,
    max(c.confirmed_at) AS confirmed_at, max(c.renewed_at) AS renewed_at,
    max(c.replaced_by) AS replaced_by, count() AS units, min(kept_from) AS oldest, max(stored_at) AS newest,
    groupArraySorted($listed)((-toUnixTimestamp64Micro(c.updated_at), unit_id, c.source_event_ids, c.source_trace_ids))
        AS sources
FROM (
    SELECT *, stored_at FROM knowledge_claims
    WHERE knowledge_id IN ids AND $window AND $remembered AND concat(knowledge_id, unit_id) NOT IN counted
    ORDER BY revision DESC LIMIT 1 BY knowledge_id, unit_id
) AS c
WHERE stance != '' GROUP BY knowledge_id, stance, hold
""",
    listed=str(LISTED),
    window=_IN_WINDOW,
    remembered=KNOWLEDGE_CLAIMS.remembered,
)
_REVISED = compose(
    """
SELECT knowledge_id, unit_id,
    argMax(digest, revision) = argMaxIf(digest, revision, stored_at < {since:DateTime64(6, 'UTC')}) AS is_the_same
FROM (
    SELECT knowledge_id, unit_id, revision, stored_at,
        cityHash64(toString(tuple(* EXCEPT (revision, kept_from)))) AS digest
    FROM knowledge_claims
    WHERE (knowledge_id, unit_id) IN (
        SELECT knowledge_id, unit_id FROM knowledge_claims WHERE knowledge_id IN ids AND $window
    )
)
GROUP BY knowledge_id, unit_id HAVING min(stored_at) < {since:DateTime64(6, 'UTC')}
""",
    window=_IN_WINDOW,
)
_KEPT = """
SELECT knowledge_id, tally, (SELECT count() FROM forgotten) AS erasures, now('UTC') AS now
FROM knowledge_entries FINAL WHERE knowledge_id IN ids AND tally != ''
"""

Source = tuple[int, str, list[str], list[str]]
"""The time, negated so that the latest sorts first; the unit; its events; its traces."""


@dataclass
class Sum:
    """Of the claims on one entry that have the same stance and hold."""

    claim: Claim
    units: int
    sources: list[Source]

    def __add__(self, other: "Sum") -> "Sum":
        sources = sorted(self.sources + other.sources)[:LISTED]
        return Sum(combined([self.claim, other.claim]), self.units + other.units, sources)

    def as_claim(self) -> Claim:
        events = sorted({each for _, _, event_ids, _ in self.sources for each in event_ids})
        traces = sorted({each for _, _, _, trace_ids in self.sources for each in trace_ids})
        unlisted = self.units - len(self.sources) if traces else 0
        return replace(self.claim, source_event_ids=events, source_trace_ids=traces, unlisted=unlisted)


@dataclass
class Tally:
    until: datetime = EPOCH
    """It has counted all claims that were stored before."""
    sums: dict[str, Sum] = field(default_factory=dict)
    oldest: datetime = _FOREVER
    begun_on: date = date.min
    erasures: int = 0

    def with_row(self, row: dict[str, Any]) -> "Tally":
        kind = f"{row['stance']}/{row['hold']}"
        until, oldest = max(self.until, row.pop("newest") + timedelta(seconds=1)), min(self.oldest, row.pop("oldest"))
        units, sources = row.pop("units"), row.pop("sources")
        new = Sum(Claim(**row).with_few_witnesses(), units, sources)
        sums = self.sums | {kind: self.sums[kind] + new if kind in self.sums else new}
        return replace(self, until=until, oldest=oldest, sums=dict(sorted(sums.items())))


_AS_JSON = TypeAdapter(Tally)


def summed_claims(store: Store, ids: set[str], tallies: dict[str, Tally]) -> dict[str, list[Claim]]:
    """For each entry, one claim of each kind. `tallies` are what `kept` gave."""
    summed = _advanced(store, ids, {known: tallies[known] for known in ids & tallies.keys()}, _FOREVER)
    return {known: [each.as_claim() for each in tally.sums.values()] for known, tally in sorted(summed.items())}


def to_store(store: Store, claims: dict[str, list[Claim]], ids: Set[str], now: datetime) -> dict[str, str]:
    """The tallies of those that are popular. They stay behind the clock, since a slow insert shows up late."""
    popular = {
        known
        for known in ids & claims.keys()
        if sum(len(claim.source_trace_ids) for claim in claims[known]) > POPULAR
        if not any(claim.source_type == "procedure" for claim in claims[known])  # one claim, of many conversations
    }
    if not popular:
        return {}
    begun = {"begun_on": now.date(), "erasures": store.value("SELECT count() FROM forgotten")}
    until = now - timedelta(seconds=store.settings.checkpoint_overlap_seconds)
    return {
        known: _AS_JSON.dump_json(replace(tally, **begun) if tally.begun_on == date.min else tally).decode()
        for known, tally in _advanced(store, popular, kept(store, popular), until).items()
    }


def kept(store: Store, ids: set[str]) -> dict[str, Tally]:
    """The stored tallies that can be built on."""
    tallies = {}
    for row in store.query(_KEPT, ids=ids):
        tally, now = _AS_JSON.validate_json(row["tally"]), row["now"]
        expiring = tally.oldest + timedelta(days=store.settings.knowledge_retention_days) < now
        if tally.erasures == row["erasures"] and not (expiring and tally.begun_on < now.date()):
            tallies[row["knowledge_id"]] = tally
    return tallies


def by_start(ids: set[str], tallies: dict[str, Tally]) -> Iterator[tuple[datetime, set[str]]]:
    """The entries, grouped by the time from which their claims have to be read. Those with no tally come last."""
    groups = defaultdict(set)
    for known in ids & tallies.keys():
        groups[tallies[known].until].add(known)
    yield from groups.items()
    if rest := ids - tallies.keys():
        yield EPOCH, rest


def _advanced(store: Store, ids: set[str], tallies: dict[str, Tally], until: datetime) -> dict[str, Tally]:
    tallies, until = dict(tallies), until.replace(microsecond=0)
    for since, group in by_start(ids, tallies):
        window = {"since": since, "until": until}
        revised = store.query(_REVISED, ids=group, **window) if since > EPOCH else []
        for known in (outdated := {row["knowledge_id"] for row in revised if not row["is_the_same"]}):
            del tallies[known]
        counted = {row["knowledge_id"] + row["unit_id"] for row in revised}
        for row in store.query(_SUMS, ids=group - outdated, counted=counted, **window):
            known = row["knowledge_id"]
            tallies[known] = tallies.get(known, Tally()).with_row(row)
    return tallies
