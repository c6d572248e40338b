"""The two claims that a statement can make: its user's own, and a held one that offers it to all users."""

from dataclasses import replace
from datetime import timedelta

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import SEGMENT, UNSHARED, Claim
from loop_pipeline.knowledge.conversation import TurnInContext
from loop_pipeline.knowledge.sharing.wordings import Wording, question_id
from loop_pipeline.knowledge.statements import Statement, entry_id, entry_text
from loop_pipeline.text.masking import mask
from loop_pipeline.text.overlap import terms_of


def private_claim(statement: Statement, owner: str, turn: TurnInContext | None) -> Claim:
    """The text is masked once more: an LLM may have written it, or pieces may have been joined into something new."""
    sources, text, segment = statement.sources, mask(statement.text), turn.segment if turn else ""
    said_at = max((event.timestamp for event in sources), default=EPOCH)
    if turn and turn.shares_its_time:
        said_at += timedelta(microseconds=turn.position)
    vouched = statement.source_type != "conversation" or (turn and turn.turn.calls)
    tags = {mask(tag) for tag in statement.tags}.union(*(event.metadata.get("tags", ()) for event in sources))
    key = statement.about or question_id(question_of(statement, turn))
    return Claim(
        entry_id(owner, text, statement.question),
        "supports",
        mask(entry_text(statement.question, text)) if statement.question else text,
        sorted(tags | {SEGMENT + segment} if segment else tags),
        [content_id(owner, key)] if key else [],
        sorted({event.event_id for event in sources}),
        sorted({event.trace_id for event in sources}),
        statement.source_type,
        owner,
        created_at=said_at,
        updated_at=said_at,
        confirmed_at=said_at if vouched else EPOCH,
        renewed_at=max((event.ingested_at for event in sources), default=EPOCH),
        other_ids=[entry_id("", text, statement.question)],
    )


def held_claim(
    own: Claim, statement: Statement, turn: TurnInContext | None, witness: str, hold: str = UNSHARED
) -> Claim:
    """Makes `own` its private copy. It is dated no later than its arrival, so a future timestamp gains nothing.

    Its id covers the exact text and tags, so that each witness of the id has met every word of them.
    """
    said_at, wording = min(own.updated_at, own.renewed_at), Wording.of(own.text)
    is_reworded = hold == UNSHARED and not statement.about
    keys = [statement.about] if statement.about else Wording(question_of(statement, turn), wording.answer).questions()
    held = replace(
        own,
        knowledge_id=content_id(hold, own.text, own.tags, own.source_type, own.model),
        owner="",
        hold=hold,
        questions=keys,
        wording_keys=wording.pair_keys() if is_reworded else [],
        witnesses={witness: round(said_at.timestamp() * 1e6)} if witness else {},
        created_at=said_at,
        updated_at=said_at,
        confirmed_at=min(own.confirmed_at, said_at),
        other_ids=[own.knowledge_id, *own.other_ids],
    )
    own.copy_of, own.other_ids = [held.knowledge_id], [held.knowledge_id, *own.other_ids]
    return held


def question_of(statement: Statement, turn: TurnInContext | None) -> str:
    """An LLM's statement has no question of its own, but it may well answer that of its turn."""
    if statement.question or not turn or "rule" in statement.tags or statement.source_type != "conversation":
        return statement.question
    asked = terms_of(turn.question).content
    return turn.question if 2 * len(asked & terms_of(statement.text).content) > len(asked) else ""
