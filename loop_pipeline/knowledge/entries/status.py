"""The row of each entry, with its status. It depends on the claims and decisions, and never on the order of work."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import ANNOTATOR, SEGMENT, Claim
from loop_pipeline.knowledge.entries.groups import ClaimGroup
from loop_pipeline.knowledge.sharing.facts import rival_pairs
from loop_pipeline.knowledge.sharing.wordings import Wording, supersedes
from loop_pipeline.knowledge.sources.forget_requests import FORGET_REQUEST, is_about, term_hashes
from loop_pipeline.knowledge.visibility import distinct_users, segment_hash
from loop_pipeline.text.overlap import terms_of

_KINDS = {"answer", "correction", "fact", "error", "rule"}


@dataclass
class EntryRow:
    knowledge_id: str
    renewed_at: datetime
    text: str = ""
    tags: list[str] = field(default_factory=list)
    source_event_ids: list[str] = field(default_factory=list)
    source_trace_ids: list[str] = field(default_factory=list)
    conversations: int = 0
    source_type: str = ""
    owner: str = ""
    status: str = "withdrawn"
    replaced_by: str = ""
    created_at: datetime = EPOCH
    updated_at: datetime = EPOCH
    model: str = ""
    prompt_hash: str = ""
    held_as: str = ""
    witnesses: list[str] = field(default_factory=list)
    """Of a held entry, a hash for each user behind it."""
    hidden_from: list[str] = field(default_factory=list)
    """Hashes of the users who have corrected it, and of the segments that have another answer."""
    tally: str = ""

    @classmethod
    def of(cls, claim: Claim, status: str, replaced_by: str = "") -> "EntryRow":
        row = cls(**{name: getattr(claim, name) for name in _FROM_THE_CLAIM}, status=status, replaced_by=replaced_by)
        row.tags = [tag for tag in claim.tags if not tag.startswith(SEGMENT)]
        row.conversations = len(claim.source_trace_ids) + claim.unlisted
        return row

    def give_way(self, status: str, to: str = "") -> None:
        self.status, self.replaced_by, self.held_as, self.witnesses = status, to, "", []

    def hide_from(self, hashes: Iterable[str]) -> None:
        self.hidden_from = sorted({*self.hidden_from, *hashes})


_FROM_THE_CLAIM = (EntryRow.__annotations__.keys() & Claim.__annotations__.keys()) - {"replaced_by", "witnesses"}
Rows = dict[str, EntryRow]


def entry_rows(groups: list[ClaimGroup]) -> Rows:
    """Shared entries are settled first. Private ones then follow what they are copies of, and their user's word."""
    rows = {group.id: _row(group) for group in groups}
    shared, private = ([each for each in groups if bool(each.claim.owner) is owned] for owned in (False, True))
    _apply_corrections([each for each in shared if each.is_in_force], shared, rows)
    _apply_newer_facts(shared, rows)
    _follow_shared(private, shared, rows)
    _apply_forget_requests(private, rows)
    _apply_corrections([each for each in private if rows[each.id].status == "current"], groups, rows)
    _apply_newer_answers(private, rows)
    for group in groups:
        for other in group.other_wordings:  # its own words were never cleared for sharing, so the history lacks them
            rows[other.knowledge_id] = row = EntryRow.of(other, "merged", group.id)
            row.text, row.tags = rows[group.id].text, rows[group.id].tags
    return rows


def _row(group: ClaimGroup) -> EntryRow:
    claim, ruling = group.claim, group.ruling
    row = EntryRow.of(claim, "current")
    if ruling.retired:
        row.give_way("retired")
    elif not group.is_supported and not ruling.pin:
        row.give_way(*(("replaced", claim.replaced_by) if claim.stance == "superseded" else ("withdrawn", "")))
    elif group.held_as:
        row.status, row.held_as = "held", group.held_as
        row.witnesses = sorted(set(distinct_users(claim.witnesses).values()))
    if ruling.latest:
        row.renewed_at = max(row.renewed_at, ruling.latest.decided_at)
    if worded := ruling.worded:
        row.source_type, row.updated_at = worded.source_type, max(row.updated_at, worded.decided_at)
    return row


def _apply_corrections(corrections: list[ClaimGroup], groups: list[ClaimGroup], rows: Rows) -> None:
    """A correction replaces entries with the same owner. A private one hides shared entries from its user."""
    by_name = defaultdict(list)
    for group in groups:
        for name in group.names:
            by_name[name].append(group)
    for correction in sorted(corrections, key=lambda each: (each.corrected_at, each.id)):
        owner = correction.claim.owner
        for target in (each for name in correction.claim.corrects for each in by_name[name]):
            if (row := rows[target.id]).status == "retired" or not target.yields_to(correction):
                continue
            if row.owner == owner:
                row.give_way("replaced", correction.id)
            elif not row.owner and row.status == "current":
                row.hide_from([content_id(owner)])


def _apply_newer_facts(shared: list[ClaimGroup], rows: Rows) -> None:
    """Where segments were told different things, each finds its own."""
    current = {group.fact: group for group in shared if group.fact and rows[group.id].status == "current"}
    for old, new in ((current[first], current[second]) for first, second in rival_pairs(list(current))):
        ours, theirs = old.claim.segments or {""}, new.claim.segments or {""}
        if not ours <= theirs:
            rows[old.id].hide_from(map(segment_hash, theirs))
            rows[new.id].hide_from(map(segment_hash, ours - theirs))
        elif _replaces(new, old):
            rows[old.id].give_way("replaced", new.id)


def _apply_newer_answers(private: list[ClaimGroup], rows: Rows) -> None:
    """Of one user's answers to one question, or results of one call. What the user said has no question, and stays."""
    by_question = defaultdict(list)
    for group in sorted(private, key=lambda each: (each.claim.updated_at, each.id)):
        for question in group.claim.questions if rows[group.id].status == "current" else ():
            by_question[question].append(group)
    for answers in by_question.values():
        for old in answers:
            rivals = (new for new in answers[:-20:-1] if new.claim.segments == old.claim.segments)
            if new := next((new for new in rivals if _replaces(new, old)), None):
                rows[old.id].give_way("replaced", new.id)


def _replaces(new: ClaimGroup, old: ClaimGroup) -> bool:
    """What was said at one time stands together, and other tags mean another matter.

    The agent's word alone does not undo an operator's or a correction.
    """
    ours, theirs = ({tag for tag in each.claim.tags if not tag.startswith(SEGMENT)} - _KINDS for each in (old, new))
    if new.claim.updated_at <= old.claim.updated_at or (ours and theirs and ours.isdisjoint(theirs)):
        return False
    vouched_at = max(old.ruling.vouched_at, old.claim.updated_at if old.claim.source_type == "user_feedback" else EPOCH)
    if old.ruling.pin or old.claim.model == ANNOTATOR or (vouched_at > EPOCH and new.claim.confirmed_at <= vouched_at):
        return False
    return new.claim.source_type != "conversation" or supersedes(Wording.of(new.claim.text), Wording.of(old.claim.text))


def _follow_shared(private: list[ClaimGroup], shared: list[ClaimGroup], rows: Rows) -> None:
    """A private copy goes with what it is a copy of. While that is shared, it stays only if it tells more."""
    by_id = {known: group for group in shared for known in group.ids}
    for copy in (each for each in private if rows[each.id].status == "current" and not each.ruling.vouched):
        for group in (by_id[known] for known in copy.claim.copy_of if known in by_id):
            row, original = rows[copy.id], rows[group.id]
            if original.status == "retired" and group.ruling.latest and group.ruling.latest.action != "reject":
                row.give_way("retired")
            elif original.status == "replaced" and _outdates(by_id.get(original.replaced_by), copy):
                row.give_way("replaced", original.replaced_by)
            elif original.status == "current" and group.ruling.worded:
                row.give_way("replaced", group.id)
            elif original.status == "current" and _adds_nothing(copy.claim, group.claim):
                row.give_way("merged", group.id)


def _outdates(newer: ClaimGroup | None, copy: ClaimGroup) -> bool:
    is_a_correction = copy.claim.source_type == "user_feedback"
    return newer is not None and (not is_a_correction or newer.corrected_at > copy.claim.updated_at)


def _adds_nothing(copy: Claim, shared: Claim) -> bool:
    told = Wording.of(copy.text)
    return told.news(told.answer) - {"not"} <= Wording.of(shared.text).content


def _apply_forget_requests(private: list[ClaimGroup], rows: Rows) -> None:
    requests = defaultdict(list)
    for claim in (each.claim for each in private if each.claim.source_type == FORGET_REQUEST):
        requests[claim.owner].append(claim)
    for group in private:
        claim = group.claim
        for request in requests[claim.owner] if claim.text and claim.source_type != "procedure" else ():
            is_earlier = max(claim.updated_at, group.ruling.vouched_at) < request.updated_at
            if is_earlier and is_about(set(request.corrects), term_hashes(claim.owner, terms_of(claim.text).content)):
                rows[group.id].give_way("withdrawn")
