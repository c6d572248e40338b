"""Each topic's centre and name, both from a sample of its entries, so that a large topic costs no more.

Shared entries shape the topics that everyone sees. The default user's own add words and topics for that user alone.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loop_pipeline.knowledge.topics.background import without_background
from loop_pipeline.knowledge.topics.naming import PHRASES_IN_A_NAME, Namer
from loop_pipeline.knowledge.visibility import VISIBLE, Viewer
from loop_pipeline.models.embedding.embedder import Embedder
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose

_TOPICS_AT_ONCE = 200
_HOLDERS = 3  # of each phrase: the name keeps it while one of them is left

OWN = f"{{viewer_sees_unnamed:Bool}} AND owner != '' AND {VISIBLE}"
"""Whether an entry is the default user's. Bind the `params` of that viewer."""

_OWN_ENTRIES = f"FROM knowledge_entries FINAL WHERE status = 'current' AND {OWN}"
# Ids are hashes, so the lowest are a fair sample.
_SAMPLES = f"""
SELECT $column AS id, countIf(shared) AS size, max(renewed_at) AS renewed_at,
    groupArraySortedIf(100)(knowledge_id, shared) AS shared_ids,
    groupArraySortedIf(100)(knowledge_id, knowledge_id IN (SELECT knowledge_id {_OWN_ENTRIES})) AS own_ids
FROM topic_members FINAL WHERE $column IN topics GROUP BY id ORDER BY id
"""
_VECTORS = """
SELECT knowledge_id, text, embedding
FROM (SELECT knowledge_id, embedding FROM entry_vectors FINAL WHERE model = {model:String} AND knowledge_id IN ids) AS v
INNER JOIN (
    SELECT knowledge_id, leftUTF8(text, 500) AS text FROM knowledge
    WHERE knowledge_id IN ids AND source_type != 'procedure'
) AS k USING knowledge_id
WHERE notEmpty(embedding)
"""
_TEXTS = """
SELECT knowledge_id, leftUTF8(text, 600) AS start, cityHash64(text) AS text_hash, owner FROM knowledge
WHERE knowledge_id IN ids
"""
_ANY_SHARED = "SELECT knowledge_id FROM topic_members FINAL WHERE shared ORDER BY knowledge_id LIMIT 500"
_ANY_OWN = f"SELECT leftUTF8(text, 600) {_OWN_ENTRIES} ORDER BY knowledge_id LIMIT 500"
_CENTRES = """
SELECT topic_id, parent_id, size, length(knowledge_ids) AS sampled, centre FROM topic_centres FINAL
WHERE model = {model:String}
"""
_WITHOUT_CENTRE = f"""
SELECT topic_id, parent_id FROM topic_nodes FINAL
WHERE parent_id != '' AND topic_id NOT IN (SELECT topic_id FROM ({_CENTRES}))
"""


@dataclass(frozen=True)
class Leaf:
    topic_id: str
    parent_id: str
    size: int
    """In shared entries. With none, the topic is the default user's."""
    sampled: int
    centre: list[float]


class Summaries:
    def __init__(self, store: Store, embedder: Embedder, model: str) -> None:
        self._store, self._embedder, self._model = store, embedder, model
        self.viewer = Viewer.of(store.settings)
        self._vectors: dict[str, np.ndarray] = {}

    def vectors(self, ids: set[str]) -> dict[str, np.ndarray]:
        """Of those that are current and embedded. Procedures are for `advise`, and have no topic."""
        unread = ids - self._vectors.keys()
        if rows := self._store.query(_VECTORS, model=self._model, ids=unread) if unread else []:
            stored = np.array([row["embedding"] for row in rows], np.float32)
            vectors = without_background([row["text"] for row in rows], stored, self._embedder)
            self._vectors.update(zip((row["knowledge_id"] for row in rows), vectors, strict=True))
        return {each: self._vectors[each] for each in ids if each in self._vectors}

    def leaves(self, with_own: bool = False) -> list[Leaf]:
        """A centre is missing after a change of model, and after one of its entries was erased."""
        missing = self._store.query(_WITHOUT_CENTRE, model=self._model)
        self.renew({(row["topic_id"], row["parent_id"]) for row in missing})
        leaves = self._store.rows(Leaf, f"{_CENTRES} AND notEmpty(centre) ORDER BY topic_id", model=self._model)
        return [leaf for leaf in leaves if leaf.size or with_own]

    def renew(self, leaves: set[tuple[str, str]]) -> None:
        """Of these topics, each given with its parent, and of the parents."""
        parents = {topic_id: parent_id for topic_id, parent_id in leaves if topic_id}
        if not parents:
            return
        revision = self._store.now()  # the samples hold what this batch has just written
        usual = self._store.query(_TEXTS, ids=set(self._store.column(_ANY_SHARED)))
        shared_texts = [row["start"] for row in usual if not row["owner"]]
        own_texts = self._store.column(_ANY_OWN, **self.viewer.params)
        namers = Namer(shared_texts), Namer(shared_texts + own_texts)
        for column, ids in (("parent_id", set(parents.values())), ("topic_id", set(parents))):
            samples = self._store.query(compose(_SAMPLES, column=column), topics=ids, **self.viewer.params)
            for first in range(0, len(samples), _TOPICS_AT_ONCE):
                topics = [
                    {"topic_id": (topic_id := row.pop("id")), "parent_id": parents.get(topic_id, ""), **row}
                    | {"revision": revision}
                    for row in samples[first : first + _TOPICS_AT_ONCE]
                ]
                self._write_names(topics, *namers)
                self._write_centres([topic for topic in topics if topic["parent_id"]])

    def _write_names(self, topics: list[dict[str, Any]], namer: Namer, own_namer: Namer) -> None:
        """As places in entries, and not as words. So a word shows only to those who may see one of its entries."""
        ids = {each for topic in topics for each in topic["shared_ids"] + topic["own_ids"]}
        texts, rows = {row["knowledge_id"]: row for row in self._store.query(_TEXTS, ids=ids)}, []
        for topic in topics:
            own = [texts[each] for each in topic["own_ids"] if each in texts]
            shared = [texts[each] for each in topic["shared_ids"] if each in texts and not texts[each]["owner"]]
            spans = _spans(own_namer, own, shared) + _spans(namer, shared, [])
            columns = ("knowledge_ids", "text_hashes", "starts", "lengths")
            row = {name: topic[name] for name in ("topic_id", "parent_id", "renewed_at", "revision")}
            rows.append(row | {name: [span[n] for span in spans] for n, name in enumerate(columns)})
        self._store.insert("topic_nodes", rows)

    def _write_centres(self, topics: list[dict[str, Any]]) -> None:
        rows = [
            {name: topic[name] for name in ("topic_id", "parent_id", "size", "renewed_at", "revision")}
            | {"model": self._model, "knowledge_ids": topic["shared_ids"] or topic["own_ids"]}
            for topic in topics
        ]
        vectors = self.vectors({each for row in rows for each in row["knowledge_ids"]})
        for row in rows:
            sample = [vectors[each] for each in row["knowledge_ids"] if each in vectors]
            row["centre"] = np.mean(sample, axis=0) if sample else []
        self._store.insert("topic_centres", rows)


def _spans(namer: Namer, holders: list[dict[str, Any]], others: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
    """Where the phrases that best name both lists of texts stand in the first."""
    phrases = namer.phrases([each["start"] for each in holders + others], 2 * PHRASES_IN_A_NAME) if holders else []
    return [
        (holders[index]["knowledge_id"], holders[index]["text_hash"], start + 1, len(phrase.text))
        for phrase in phrases
        for index, start in phrase.places[:_HOLDERS]
        if index < len(holders)
    ]
