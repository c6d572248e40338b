"""Each message of a user, whole, as that user's memory. Wording only sets the tags that rank and list it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.events import Event
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences, sentences
from loop_pipeline.text.dates import resolve_dates
from loop_pipeline.text.masking import PLACEHOLDER
from loop_pipeline.text.overlap import terms_of

QUESTION, QUOTED, REMARK = "question", "quoted", "remark"
"""The tags of a message that only asks, of pasted text or role-play, and of one that tells nothing of the user."""
DISTILLED = "distilled"
"""The tag of what an LLM wrote of the user."""
LONGEST_MESSAGE = 20_000
"""In characters. Of a longer one, the start and the end are kept: a pasted file has the user's words around it."""

_PASTED = re.compile(r"```|^>|[:：]\s*\n\s*\S|[:：]\s*[\"“「].{20}", re.MULTILINE)
_LONGEST_STATEMENT = 300  # characters


def statements(conversation: Conversation) -> Iterator[Statement]:
    in_a_role = False
    for turn in conversation.turns:
        for message in turn.turn.of("user_input"):
            text = _text(message)
            in_a_role = (in_a_role or bool(wording.ROLE_PLAY.search(text))) and not wording.ROLE_ENDS.search(text)
            if _has_content(text):
                yield Statement(text, "user_fact", turn.turn.turn_id, [message], _tags(text, in_a_role))


def with_distilled(messages: list[Statement], found: list[Statement]) -> list[Statement]:
    """What an LLM distilled from a message takes its place in the short list. Quoted messages give nothing."""
    own = {each.sources[0].event_id for each in messages if QUOTED not in each.tags}
    distilled = [each for each in found if each.source_type == "user_fact" and each.sources[0].event_id in own]
    texts = {each.sources[0].event_id: each.text for each in distilled}
    return [
        *(each for each in found if each.source_type != "user_fact"),
        *(replace(each, text=_dated(each.text, each.sources[0]), tags=[DISTILLED]) for each in distilled),
        *(
            replace(each, tags=each.tags or [REMARK]) if each.sources[0].event_id in texts else each
            for each in messages
            if each.text != texts.get(each.sources[0].event_id)
        ),
    ]


def is_kept_elsewhere(message: Statement, is_a_correction: bool) -> bool:
    """Whether the entry of the turn's answer or correction has all that the message tells."""
    is_bare = is_a_correction or (QUESTION in message.tags and not re.search(r"[,;，、；]\s*\S", message.text))
    return is_bare and not wording.FIRST_PERSON.search(wording.IMPERSONAL_I.sub("", message.text))


def self_descriptions(message: str) -> list[str]:
    """The clauses in which users tell of themselves, or of how they want things done."""
    found = []
    for sentence in dialogue.remarks(message):
        rest, told_to_remember = wording.REMEMBER.subn("", sentence)
        for clause in filter(None, wording.OWN_CLAUSE.split(rest)) if len(rest) <= _LONGEST_STATEMENT else ():
            is_an_order = told_to_remember or wording.STANDING_ORDER.search(clause)
            tells = wording.OF_ONESELF.search(clause) and not wording.OF_THE_MOMENT.search(clause)
            tells = tells and not wording.FAULT.search(clause) and not wording.ASKS.search(clause)
            if (is_an_order or tells) and terms_of(clause).content and not PLACEHOLDER.search(clause):
                found.append(dialogue.as_sentence(clause))
    return found


def _text(message: Event) -> str:
    """With its dates written out by the sender's own calendar, and without the sentences that give a password."""
    text = message.content.strip()
    if len(text) > LONGEST_MESSAGE:
        text = f"{text[: LONGEST_MESSAGE // 2]}\n…\n{text[-LONGEST_MESSAGE // 2 :]}"
    if wording.CREDENTIAL.search(text):
        lines = (
            [each for each in sentences(line) if not wording.CREDENTIAL.search(each)] for line in text.splitlines()
        )
        text = "\n".join(map(dialogue.join, lines)).strip()
    return _dated(text, message)


def _dated(text: str, message: Event) -> str:
    local_time = message.timestamp + timedelta(minutes=message.metadata.get("utc_offset") or 0)
    return text if "```" in text else resolve_dates(text, local_time.date())


def _has_content(text: str) -> bool:
    """More than a greeting, thanks or a yes."""
    for sentence in all_sentences(PLACEHOLDER.sub("", text)):
        rest, courtesies = wording.SMALL_TALK.subn(" ", dialogue.without_opening(sentence))
        if len(terms_of(wording.AFFIRMATION.sub(" ", rest)).content) > (2 if courtesies else 0):
            return True
        if courtesies and wording.FIRST_PERSON.search(rest) and terms_of(rest).content:
            return True
    return False


def _tags(text: str, in_a_role: bool) -> list[str]:
    if in_a_role or _PASTED.search(text):
        return [QUOTED]
    if self_descriptions(text):
        return []
    asks = (dialogue.is_question(each) or wording.ASKS_FOR.search(each) for each in dialogue.remarks(text) or [""])
    return [QUESTION] if all(asks) else [REMARK]
