"""Makes a conversation's claims from its statements: which are new, which are evidence, and how the user took them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from loop_pipeline.knowledge.claims import PROPOSED, UNSHARED, Claim
from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.retrieved import retrieved_ids
from loop_pipeline.knowledge.sharing.claims import held_claim, private_claim
from loop_pipeline.knowledge.sharing.evidence import Remembered, TermOrigins
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.knowledge.sources.corrections import Corrections
from loop_pipeline.knowledge.sources.forget_requests import ForgetRequests
from loop_pipeline.knowledge.sources.users import is_kept_elsewhere
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import all_sentences, is_japanese
from loop_pipeline.text.overlap import terms_of


def extract_claims(
    conversation: Conversation,
    statements: Iterable[Statement],
    said_before: Remembered,
    similarity: Similarity,
    counts: Counter[str],
) -> list[Claim]:
    """`counts` gains what was left out, and why."""
    by_turn = defaultdict(list)
    for statement in statements:
        by_turn[statement.turn_id].append(statement)
    outcome = conversation.run.outcome
    failed = outcome.succeeded is False and outcome.source == "reward"  # feedback is for one answer only
    provenance, corrections = TermOrigins(conversation, said_before), Corrections(conversation)
    requests = ForgetRequests(conversation)
    claims, taught = requests.claims(), list[Claim]()
    for turn in conversation.turns:
        provenance.enter(turn)
        found = requests.permitted(by_turn[turn.turn.turn_id], turn)
        counts["skipped_on_request"] += len(by_turn[turn.turn.turn_id]) - len(found)
        corrected = corrections.read(turn, found, taught) if not requests.withholds(turn) else []
        if corrected:  # the rest of the turn apologises
            found = [each for each in found if each.source_type in ("tool_output", "user_fact")]
        answered = corrected or any("answer" in each.tags for each in found)
        taught = []
        for statement in found:
            if statement.source_type == "user_fact" and answered and is_kept_elsewhere(statement, bool(corrected)):
                continue
            if wording.CREDENTIAL.search(statement.text) or wording.CREDENTIAL.search(statement.question):
                counts["skipped_credential"] += 1
            elif statement.source_type == "conversation" and failed:
                counts["skipped_failed_run"] += 1
            elif _repeats_a_hit(statement, turn, similarity):
                counts["skipped_repeat_of_retrieved"] += 1
            else:
                own = private_claim(statement, turn.owner, turn)
                own.stance = "rejected" if _is_rejected(statement, turn) else "supports"
                hold = UNSHARED if provenance.is_evidence(statement, turn) else PROPOSED * statement.is_general
                taught += [own, held_claim(own, statement, turn, turn.witness, hold)] if hold else [own]
        claims += corrected + taught + ([] if requests.withholds(turn) else corrections.read_comments(turn, taught))
    return claims


def _repeats_a_hit(statement: Statement, turn: TurnInContext, similarity: Similarity) -> bool:
    """What came from this store is no news to it. Nor may a repeat bring an erased entry back."""
    if any(event.event_type == "tool_result" and retrieved_ids(event) for event in statement.sources):
        return True
    if statement.source_type != "conversation" or not (turn.retrieved or turn.injected):
        return False
    told = all_sentences(statement.text)
    return all(turn.only_repeats(sentence) or _translates(sentence, turn, similarity) for sentence in told)


def _translates(sentence: str, turn: TurnInContext, similarity: Similarity) -> bool:
    """In two languages, or in Japanese of two styles, a sentence may share only its numbers and names with a hit."""
    said, asked = terms_of(sentence), terms_of(turn.question)
    return any(
        said.negated == terms_of(part).negated and similarity.same_meaning(sentence, part)
        for text in turn.in_view[-5:]
        if is_japanese(sentence) or 3 * len(said.content & terms_of(text).content - said.values) <= len(said.content)
        if said.values - asked.content <= terms_of(text).content
        for part in all_sentences(text)[:20]
        if said.numbers - asked.numbers <= terms_of(part).numbers
    )


def _is_rejected(statement: Statement, turn: TurnInContext) -> bool:
    """A bad answer takes all of its turn with it, but for the errors that happened and what the user said."""
    failures = (call.result for call in turn.turn.calls if call.failed)
    is_an_error = statement.source_type == "tool_output" and any(each in statement.sources for each in failures)
    if is_an_error or statement.source_type in ("user_feedback", "user_fact"):
        return False
    return turn.accepted is False or any(event.event_id in turn.turned_down for event in statement.sources)
