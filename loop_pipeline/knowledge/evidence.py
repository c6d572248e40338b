"""Weighs the statements of a conversation: whose each is, whether it is new, and what the user made of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.corrections import Corrections
from loop_pipeline.knowledge.privacy.sharing import claims_of
from loop_pipeline.knowledge.retrieved import retrieved_ids
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.events import is_error
from loop_pipeline.runs.outcomes import Outcome, outcome
from loop_pipeline.text.comparison import all_sentences, is_japanese, is_negated, numbers, words


def weigh(
    conversation: Conversation, statements: Iterable[Statement], similarity: Similarity, counts: Counter[str]
) -> list[Claim]:
    """The claims that the statements and the user's corrections make. `counts` gains what was left out, and why."""
    by_turn = defaultdict(list)
    for statement in statements:
        by_turn[statement.turn_id].append(statement)
    result, corrections = outcome(conversation.trace), Corrections(conversation)
    claims: list[Claim] = []
    taught: list[Claim] = []
    for turn in conversation.turns:
        found = by_turn[turn.turn.turn_id]
        if turn.objects_to and (corrected := corrections.read(turn, found, taught)):
            claims += corrected
            found = [each for each in found if each.source_type in ("tool_output", "user_fact")]  # the rest apologises
        taught, answered_for = [], set()
        for statement in found:
            if _is_the_agents_word(statement) and _went_wrong(statement, result, conversation):
                counts["skipped_failed_run"] += 1
                continue
            made = claims_of(statement, conversation, turn)
            if not made:
                counts["skipped_personal"] += 1
            elif _is_echo(statement, made, turn, similarity):
                counts["skipped_repeat_of_retrieved"] += "rule" not in statement.tags
            else:
                if "answer" in statement.tags:
                    answered_for |= {claim.owner for claim in made if not claim.hold}
                elif "rule" in statement.tags and statement.sources[0] is turn.turn.answer:  # the answer has it already
                    made = [claim for claim in made if not answered_for & {"", claim.owner}]
                for claim in made:
                    claim.stance = "rejected" if _is_rejected(statement, turn) else "supports"
                taught += made
        claims += taught
    return claims


def _is_the_agents_word(statement: Statement) -> bool:
    return statement.source_type == "conversation"


def _went_wrong(statement: Statement, result: Outcome, conversation: Conversation) -> bool:
    """A reward is for all of the run. Feedback is for one answer, and for the rules that decided a case."""
    decided_a_case = "rule" in statement.tags and conversation.turns[-1].on_a_case
    return result.succeeded is False and (result.told_by == "reward" or decided_a_case)


def _is_echo(statement: Statement, claims: list[Claim], turn: TurnInContext, similarity: Similarity) -> bool:
    """What came from our own store is no evidence for it. Nor may a repeat bring a forgotten entry back."""
    if any(event.event_type == "tool_result" and retrieved_ids(event) for event in statement.sources):
        return True
    if not _is_the_agents_word(statement) or not (turn.retrieved or turn.injected):
        return False
    if {claim.knowledge_id for claim in claims} & {entry.knowledge_id for entry in turn.retrieved}:
        return True
    told = all_sentences(statement.text)
    return all(turn.only_repeats(sentence) or _translates(sentence, turn, similarity) for sentence in told)


def _translates(sentence: str, turn: TurnInContext, similarity: Similarity) -> bool:
    """Where either is Japanese, the two may have no word in common but the numbers and the names in Latin letters."""
    exact = numbers(sentence) | {word for word in words(sentence) if word.isascii() and is_japanese(sentence)}
    return any(
        is_negated(sentence) == is_negated(part) and similarity.same_meaning(sentence, part)
        for text in turn.in_view[-5:]
        if (is_japanese(sentence) or is_japanese(text)) and exact <= words(text) | words(turn.question) | {"not"}
        for part in all_sentences(text)[:20]
        if numbers(sentence) - numbers(turn.question) <= numbers(part)
    )


def _is_rejected(statement: Statement, turn: TurnInContext) -> bool:
    """A bad answer takes all of its turn with it, but for the errors that happened and what the user said."""
    if statement.source_type in ("user_feedback", "user_fact") or (
        statement.source_type == "tool_output" and any(map(is_error, statement.sources))
    ):
        return False
    return turn.accepted is False or any(event.event_id in turn.turned_down for event in statement.sources)
