"""Reads the topics. Only shared entries, and for the default user their own, are counted or lend a topic words."""

from collections import defaultdict
from functools import lru_cache

from loop_client.results.search import Topic
from loop_pipeline.errors import InvalidInput
from loop_pipeline.knowledge.topics.naming import PHRASES_IN_A_NAME, UNNAMED
from loop_pipeline.knowledge.visibility import VISIBLE, Viewer
from loop_pipeline.store import Store

ANYONE = Viewer()
_TABLES = ("topic_members", "topic_nodes", "knowledge_entries", "forgotten")
_SEEN = f"FROM knowledge_entries FINAL WHERE status = 'current' AND {VISIBLE}"
_COUNTS = f"""
SELECT toString(node.1) AS id, toString(node.2) AS parent, count() AS entries
FROM (
    SELECT arrayJoin([(topic_id, parent_id), (parent_id, '')]) AS node FROM topic_members FINAL
    WHERE topic_id != '' AND knowledge_id IN (SELECT knowledge_id {_SEEN})
)
GROUP BY node
"""
_PHRASES = f"""
SELECT topic_id, substringUTF8(text, start, size) AS phrase
FROM (
    SELECT topic_id, knowledge_id, text_hash, start, size, place FROM topic_nodes FINAL
    ARRAY JOIN knowledge_ids AS knowledge_id, text_hashes AS text_hash, starts AS start, lengths AS size,
        arrayEnumerate(starts) AS place
) AS places
INNER JOIN (
    SELECT knowledge_id, cityHash64(text) AS text_hash, text {_SEEN}
        AND knowledge_id IN (SELECT arrayJoin(knowledge_ids) FROM topic_nodes)
) AS holders USING (knowledge_id, text_hash)
ORDER BY place
"""
_MEMBERS = """
SELECT knowledge_id FROM topic_members FINAL WHERE {topic_id:String} IN (topic_id, parent_id)
    AND knowledge_id IN (SELECT knowledge_id FROM knowledge)
"""


def list_topics(store: Store, viewer: Viewer = ANYONE) -> list[Topic]:
    """The largest first, each followed by the topics below it."""
    return list(_topics(store, viewer if viewer.sees_unnamed else ANYONE, _state(store)))


@lru_cache(maxsize=2)
def _topics(store: Store, viewer: Viewer, while_tables_are: object) -> list[Topic]:
    phrases: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in store.query(_PHRASES, **viewer.params):
        phrases[row["topic_id"]][row["phrase"]] = None
    names = {topic_id: ", ".join([*found][:PHRASES_IN_A_NAME]) for topic_id, found in phrases.items()}
    topics = [
        Topic(topic_id=row["id"], parent_id=row["parent"], name=names.get(row["id"], UNNAMED), entries=row["entries"])
        for row in store.query(_COUNTS, **viewer.params)
    ]
    topics.sort(key=lambda each: (-each.entries, each.name, each.topic_id))
    places = {topic.topic_id: place for place, topic in enumerate(topics)}
    return sorted(topics, key=lambda each: (places.get(each.parent_id or each.topic_id, 0), bool(each.parent_id)))


def find_topic(store: Store, topic: str, viewer: Viewer = ANYONE) -> Topic:
    """By its id, or by its name in any case. A name that a topic shares with one below it means the upper one."""
    wanted = " ".join(topic.casefold().split())
    found = [each for each in list_topics(store, viewer) if wanted in (each.topic_id, each.name.casefold())]
    found = [each for each in found if each.parent_id not in {other.topic_id for other in found}]
    if not found:
        raise InvalidInput(f"There is no topic {topic[:100]!r}. Give an id or a whole name from `loop topics`.")
    if len(found) > 1:
        ids = ", ".join(each.topic_id for each in found)
        raise InvalidInput(f"{len(found)} topics are named {topic!r}. Give one of their ids: {ids}.")
    return found[0]


def entries_in(store: Store, topic: str, viewer: Viewer = ANYONE) -> frozenset[str]:
    """Private entries too: the caller decides who may see them."""
    if not isinstance(topic, str):
        raise InvalidInput("The topic must be a string: an id or a whole name from `loop topics`.")
    return _entries_in(store, find_topic(store, topic, viewer).topic_id, _state(store))


@lru_cache(maxsize=32)
def _entries_in(store: Store, topic_id: str, while_tables_are: object) -> frozenset[str]:
    return frozenset(store.column(_MEMBERS, topic_id=topic_id))


def _state(store: Store) -> object:
    return tuple(sorted(store.sizes(_TABLES).items()))
