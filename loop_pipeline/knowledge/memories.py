"""What is remembered for one user alone."""

from loop_client.results.search import Memory
from loop_pipeline.errors import InvalidInput
from loop_pipeline.knowledge.sources.users import DISTILLED, QUESTION, QUOTED, REMARK, self_descriptions
from loop_pipeline.knowledge.visibility import UNNAMED
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.text import dialogue, wording

LISTED = 50
"""The length of the short list."""

_OWNED = compose(
    """
SELECT knowledge_id, text, tags, source_type, updated_at AS date, conversations FROM knowledge_entries FINAL
WHERE knowledge_id IN (SELECT knowledge_id FROM knowledge_entries WHERE $own) AND $own
    AND status = 'current'
    AND ({everything:Bool} OR source_type IN ('user_fact', 'user_feedback', 'curated')
        AND NOT hasAny(tags, {unlisted:Array(String)}))
ORDER BY source_type != 'user_fact', updated_at DESC, knowledge_id
""",
    own=f"(owner = {{owner:String}} OR {{unnamed:Bool}} AND startsWith(owner, '{UNNAMED}'))",
)


def memories(store: Store, user_id: str, *, everything: bool = False) -> list[Memory]:
    """What the user told of themselves, then their corrections and what an operator added, each newest first.

    With `everything`, all the current entries that only this user can find, whole.
    """
    if not isinstance(user_id, str) or not user_id.strip():
        raise InvalidInput("The user id is empty. Give the user_id that the user's events carry.")
    viewer = {"owner": user_id, "unnamed": user_id == store.settings.default_user}
    found = store.rows(Memory, _OWNED, **viewer, everything=everything, unlisted=[QUESTION, QUOTED, REMARK])
    if everything:
        return found
    listed = {each.knowledge_id for each in sorted(found, key=_is_incidental)[:LISTED]}
    return [_shortened(each) for each in found if each.knowledge_id in listed]


def _is_incidental(memory: Memory) -> bool:
    """Where the list is too long, what the user or an operator asked to be kept stays in it."""
    asked = wording.REMEMBER.search(memory.text) or wording.STANDING_ORDER.search(memory.text)
    return not asked and memory.source_type != "curated"


def _shortened(memory: Memory) -> Memory:
    told = self_descriptions(memory.text) if memory.source_type == "user_fact" and DISTILLED not in memory.tags else []
    return memory.model_copy(update={"text": dialogue.join(told)}) if told else memory
