"""Holds claims to today's rules when their events are gone, and only their text is left to go by."""

from dataclasses import replace

from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.privacy.generality import Reach, reach_of
from loop_pipeline.knowledge.privacy.particulars import Particulars
from loop_pipeline.knowledge.statements import entry_id, split_entry
from loop_pipeline.runs.run import Run
from loop_pipeline.text import wording

_NOTHING_KNOWN = Particulars(Run.of("", []))


def screened(claims: list[Claim], user_ids: list[str]) -> list[Claim]:
    """A shared claim that is not general goes to the conversation's user, or is dropped if it had not just one."""
    kept = []
    for claim in claims:
        question, text = split_entry(claim.text)
        if claim.source_type == "document" or not claim.text:
            kept.append(claim)
        elif wording.CREDENTIAL.search(text) or wording.CREDENTIAL.search(question):
            continue
        elif claim.owner or claim.hold or _is_general(claim, question, text, bool(user_ids)):
            kept.append(claim)
        elif len(user_ids) == 1:
            own_id, owner = entry_id(user_ids[0], text, question), user_ids[0]
            ids = {"knowledge_id": own_id, "other_ids": [claim.knowledge_id]}
            kept.append(replace(claim, **ids, owner=owner, questions=[], wording_keys=[]))  # type: ignore[arg-type]
    return kept


def _is_general(claim: Claim, question: str, text: str, has_owner: bool) -> bool:
    if claim.source_type == "tool_output":
        return not _NOTHING_KNOWN.named_in(text)
    return reach_of(text, question, _NOTHING_KNOWN, has_owner=has_owner) is Reach.GENERAL
