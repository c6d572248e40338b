"""Makes claims of a statement: for its user alone, unless it is shown to be general."""

from datetime import timedelta

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import UNREPEATED, Claim
from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.privacy.generality import Reach, reach_of
from loop_pipeline.knowledge.relations.rewordings import wording_keys
from loop_pipeline.knowledge.statements import Statement, entry_id, entry_text
from loop_pipeline.knowledge.trust import witness
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences, names_in, numbers, question_key, subjects, words
from loop_pipeline.text.masking import mask


def claims_of(statement: Statement, conversation: Conversation, turn: TurnInContext) -> list[Claim]:
    """A shared claim; or a private one, a shared one that is held until others make it too, both, or neither."""
    if wording.CREDENTIAL.search(statement.text) or wording.CREDENTIAL.search(statement.question):
        return []
    reach = reach_in(statement, conversation, turn)
    claims = [] if reach is Reach.PERSONAL else [claim_of(statement, "", turn)]
    if claims and _is_the_users_word(statement, turn):
        claims[0] = conversation.trust.holding(claims[0], turn.user_id)
    if claims and (reach is Reach.UNSURE or statement.needs_repeating):
        if claims[0].hold:
            claims.clear()  # not worth an operator's time
        else:
            claims[0].hold = UNREPEATED
            claims[0].witnesses = witness(turn.user_id or conversation.trace.unit_id, claims[0])
    if turn.user_id and not statement.needs_repeating and (not claims or claims[0].hold):
        claims.insert(0, claim_of(statement, turn.user_id, turn))
    return claims


def _is_the_users_word(statement: Statement, turn: TurnInContext) -> bool:
    if statement.source_type != "conversation":
        return statement.source_type == "user_feedback"
    return turn.users_word.is_said_back(statement.text, statement.question, turn.words_from_tools)


def reach_in(statement: Statement, conversation: Conversation, turn: TurnInContext) -> Reach:
    """By its wording, and by where its words came from."""
    particulars, is_rule = conversation.particulars, "rule" in statement.tags
    if statement.source_type == "user_fact":
        return Reach.PERSONAL
    if statement.source_type == "tool_output":
        from_a_record = "fact" in statement.tags and any(map(particulars.is_record, statement.sources))
        named = particulars.named_in(statement.text, any_id="fact" not in statement.tags)  # products have ids too
        reach = Reach.PERSONAL if from_a_record or named else Reach.GENERAL
    else:
        reach = reach_of(statement.text, statement.question, particulars, has_owner=bool(turn.user_id))
    if turn.on_a_case and statement.question and not _stands_apart(statement, conversation):
        return Reach.PERSONAL

    new_words = subjects(statement.text) - subjects(statement.question)
    from_tools = conversation.from_tools.among(new_words, turn.position) if turn.user_id else set()
    if from_tools or turn.owner or any(conversation.by_id[event.turn_id].owner for event in statement.sources):
        # A rule may name what the record has, "economy" say, and still be the agent's own knowledge.
        is_its_own = is_rule and 2 * len(from_tools) <= len(new_words) and not from_tools & numbers(statement.text)
        return min(reach, Reach.UNSURE if is_its_own else Reach.PERSONAL)
    if statement.source_type != "user_feedback" and (told := conversation.from_user.among(new_words, turn.position)):
        names_it = told & words(" ".join(names_in(statement.text)))
        holds_anyway = "error" in statement.tags or (is_rule and wording.RULE.search(statement.text) and not names_it)
        return reach if holds_anyway and not turn.user_id else min(reach, Reach.UNSURE)
    return reach


def _stands_apart(statement: Statement, conversation: Conversation) -> bool:
    """In the midst of somebody's case, little does."""
    asks = all(map(dialogue.is_question, all_sentences(statement.question)))
    if not asks or wording.ON_THE_CASE.search(statement.question):
        return False
    told = all_sentences(statement.text)
    return not any(wording.THIS_CASE.search(each) or conversation.particulars.bear_on(each) for each in told)


def claim_of(statement: Statement, owner: str, turn: TurnInContext | None) -> Claim:
    """The text is masked once more: an LLM may have written it, or pieces may have been joined into something new."""
    sources, text = statement.sources, mask(statement.text)
    entry = mask(entry_text(statement.question, text)) if statement.question else text
    said_at = max((event.timestamp for event in sources), default=EPOCH)
    if turn and statement.source_type == "user_fact" and turn.shares_its_time:
        said_at += timedelta(microseconds=turn.position)
    vouched = statement.source_type != "conversation" or (turn and turn.exchanges)
    tags = {mask(tag) for tag in statement.tags}.union(*(event.metadata.get("tags", ()) for event in sources))
    may_be_reworded = statement.source_type in ("conversation", "tool_output") and not {"fact", "error"} & tags
    return Claim(
        entry_id(owner, text, statement.question),
        "supports",
        entry,
        sorted(tags),
        _questions(statement, owner, turn),
        sorted({event.event_id for event in sources}),
        sorted({event.trace_id for event in sources}),
        statement.source_type,
        owner,
        created_at=said_at,
        updated_at=said_at,
        confirmed_at=said_at if vouched else EPOCH,
        renewed_at=max((event.ingested_at for event in sources), default=EPOCH),
        wording_keys=wording_keys(owner, entry) if may_be_reworded else [],
        other_ids=[entry_id(each, text, statement.question, ordered=False) for each in {"", owner}],
    )


def _questions(statement: Statement, owner: str, turn: TurnInContext | None) -> list[str]:
    """The keys by which a later answer, result or statement finds the entry that it replaces."""
    if statement.source_type == "user_fact":
        return [content_id("user", owner)]
    if statement.about:
        return [content_id("call", owner, statement.about)]
    question = statement.question
    if not question and turn and "rule" not in statement.tags and _answers(statement, turn.question):
        question = turn.question
    specific = len(subjects(question)) > 1 and dialogue.stands_alone(question)
    return [content_id("topic", owner, question_key(question))] if specific else []  # stored keys have this label


def _answers(statement: Statement, question: str) -> bool:
    """An LLM's statement has no question of its own, but it may well answer that of its turn."""
    said = any(event.event_type == "llm_response" for event in statement.sources)
    return said and 2 * len(subjects(question) & subjects(statement.text)) > len(subjects(question))
