"""Which turns are worth a call to the LLM. In doubt a turn is, since the model can still find nothing."""

from loop_pipeline.runs.turns import Turn
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import subjects


def worth_a_call(turn: Turn) -> bool:
    """A tool returned something, the agent told something, or the user stated something."""
    if any(event.content.strip() not in ("", "[]", "{}", "null") for event in turn.of("tool_result", "error")):
        return True
    told = [dialogue.substance(event.content) for event in turn.of("llm_response")]
    remarks = [remark for event in turn.of("user_input") for remark in dialogue.remarks(event.content)]
    stated = [remark for remark in remarks if not dialogue.is_question(remark) and not wording.WISH.search(remark)]
    asked = any(map(dialogue.is_question, remarks))
    return any(_informs(text, fewest_words=1 if asked else 3) for text in told) or any(map(_tells, stated))


def _tells(remark: str) -> bool:
    """One word can say something lasting of the user: "I am vegan"."""
    return _informs(remark, fewest_words=1 if wording.FIRST_PERSON.search(remark) else 3)


def _informs(text: str, fewest_words: int = 3) -> bool:
    words = subjects(text)
    return len(words) >= fewest_words or any(map(str.isdigit, words))
