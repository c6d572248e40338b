"""The work of the asset `topics`: places new entries, and then describes the topics that changed."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from loop_pipeline.engine.stage import Batch, Report
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.topics.clustering import NOWHERE, Centring, means, nearest, place, place_under, unit
from loop_pipeline.knowledge.topics.summaries import OWN, Summaries
from loop_pipeline.models.embedding.embedder import Embedder
from loop_pipeline.store import Store

EMBEDDED = """
SELECT knowledge_id AS unit_id, cityHash64(model, revision) AS item, toDate(stored_at) AS day, stored_at
FROM entry_vectors FINAL
"""
"""The stage's source."""
BATCH_SIZE = 5_000  # entries are grouped best when they come together, but take memory by the square of their number

_MEMBERS = f"""
SELECT knowledge_id, text_hash, is_current AND owner = '' AS shared, is_current AND {OWN} AS own,
    renewed_at, topic_id, parent_id, topic_id = '' OR text_hash != placed_hash AS loose
FROM (
    SELECT knowledge_id, text_hash, is_current, owner, emptyArrayString() AS hidden_from, renewed_at
    FROM entry_vectors FINAL WHERE model = {{model:String}} AND knowledge_id IN ids
) AS embedded
LEFT JOIN (
    SELECT knowledge_id, text_hash AS placed_hash, topic_id, parent_id FROM topic_members FINAL
    WHERE knowledge_id IN ids
) AS placed USING knowledge_id
ORDER BY knowledge_id
"""
_WAITING = """
SELECT knowledge_id FROM topic_members FINAL WHERE topic_id = '' ORDER BY renewed_at DESC, knowledge_id LIMIT 2000
"""


@dataclass
class _Member:
    knowledge_id: str
    text_hash: str
    shared: bool
    own: bool
    """It is the default user's."""
    renewed_at: datetime
    topic_id: str
    parent_id: str
    loose: bool
    """It is new, or its text has changed."""


def place_entries(store: Store, embedder: Embedder, model: str, batch: Batch) -> Report:
    """`model` is the name that the embedder's vectors are stored under."""
    summaries = Summaries(store, embedder, model)
    members = store.rows(_Member, _MEMBERS, model=model, ids=batch.unit_ids, **summaries.viewer.params)
    left = {each.knowledge_id: (each.topic_id, each.parent_id) for each in members}
    for each in members:
        each.topic_id, each.parent_id = ("", "") if each.loose else (each.topic_id, each.parent_id)
    counts = Counter[str]()
    # Shared entries first, since the default user's may join their topics.
    for own in (False, True):
        if group := [each for each in members if each.own == own]:
            loose = [each for each in group if each.loose and (own or each.shared)]
            counts["topics_founded"] += _place_or_found(loose, summaries, own)
            _write(store, group, batch.revision)
            # Also where this batch was cut short before, and finds all of its entries placed.
            summaries.renew(
                {(each.topic_id, each.parent_id) for each in group} | {left[each.knowledge_id] for each in group}
            )

    waiting = {each.knowledge_id for each in members if not each.topic_id}
    waiting.update(store.column(_WAITING) if counts["topics_founded"] else ())  # earlier ones may fit a new topic
    if waiting:
        revision, private = (
            store.now(),
            store.rows(_Member, _MEMBERS, model=model, ids=waiting, **summaries.viewer.params),
        )
        _write(store, _place_private([each for each in private if each.loose and not each.shared], summaries), revision)
    counts["entries_placed"] = sum(bool(each.loose and each.topic_id) for each in members)
    return Report(counts)


def _place_or_found(members: list[_Member], summaries: Summaries, own: bool) -> int:
    """Gives the number of topics that it founded. A topic's id comes from an entry that it began with."""
    members, vectors = _with_vectors(members, summaries)
    if not members:
        return 0
    leaves = summaries.leaves(with_own=own)
    centres = np.array([leaf.centre for leaf in leaves], np.float32).reshape(len(leaves), vectors.shape[1])
    space = Centring.of(
        np.vstack([centres, vectors]), np.array([leaf.size or leaf.sampled for leaf in leaves] + [1] * len(members))
    )
    known, points = space.directions(centres), space.directions(vectors)
    groups = place(points, known, space.least_likeness)

    new = np.flatnonzero(groups >= len(leaves))
    founders = [members[index] for index in new[np.unique(groups[new], return_index=True)[1]]]
    parent_ids, parents = np.unique([leaf.parent_id for leaf in leaves], return_inverse=True)
    above, ids = dict(enumerate(parent_ids.tolist())), [(leaf.topic_id, leaf.parent_id) for leaf in leaves]
    under = place_under(unit(means(points[new], groups[new])), means(known, parents))
    for founder, parent in zip(founders, under.tolist(), strict=True):
        origin = founder.knowledge_id, founder.text_hash
        ids.append((content_id("topic", *origin), above.setdefault(parent, content_id("parent topic", *origin))))
    for member, group in zip(members, groups, strict=True):
        member.topic_id, member.parent_id = ids[group]
    return len(founders) + len(above) - len(parent_ids)


def _place_private(members: list[_Member], summaries: Summaries) -> list[_Member]:
    """Those that fit a topic. They found none and shape none, so nothing of them shows to others."""
    members, vectors = _with_vectors(members, summaries)
    if not members or not (leaves := summaries.leaves()):
        return []
    centres = np.array([leaf.centre for leaf in leaves], np.float32)
    space = Centring.of(centres, np.array([leaf.size for leaf in leaves]))
    groups = nearest(space.directions(vectors), space.directions(centres), space.least_likeness)
    placed = [(member, leaves[group]) for member, group in zip(members, groups, strict=True) if group != NOWHERE]
    for member, leaf in placed:
        member.topic_id, member.parent_id = leaf.topic_id, leaf.parent_id
    return [member for member, _ in placed]


def _with_vectors(members: list[_Member], summaries: Summaries) -> tuple[list[_Member], np.ndarray]:
    vectors = summaries.vectors({each.knowledge_id for each in members})
    members = [each for each in members if each.knowledge_id in vectors]
    return members, np.array([vectors[each.knowledge_id] for each in members])


def _write(store: Store, members: list[_Member], revision: datetime) -> None:
    rows = ({name: value for name, value in vars(each).items() if name not in ("loose", "own")} for each in members)
    store.insert("topic_members", (row | {"revision": revision} for row in rows))
