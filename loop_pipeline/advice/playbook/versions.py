"""The playbook's versions, and which of them is served."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from loop_pipeline.advice.playbook.items import PlaybookItem, current_items
from loop_pipeline.engine.stage import Report
from loop_pipeline.errors import InvalidInput
from loop_pipeline.knowledge.visibility import VISIBLE, Viewer
from loop_pipeline.store import Store
from loop_pipeline.store.fence import fenced

_VERSIONS = "SELECT * FROM playbook ORDER BY created_at, version"
_ITEM_IDS = "SELECT item_ids FROM playbook_versions FINAL WHERE concat('v', toString(number)) = {version:String}"
_STORED = "SELECT (item_id, unit_ids) FROM playbook_items FINAL WHERE item_id IN ids"
_SERVABLE = f"""
SELECT * EXCEPT revision FROM playbook_items FINAL WHERE item_id IN ids AND knowledge_id IN (
    SELECT knowledge_id FROM knowledge_entries FINAL
    WHERE status = 'current' AND {VISIBLE} AND knowledge_id IN (SELECT knowledge_id FROM playbook_items)
)
"""


@dataclass(frozen=True)
class PlaybookVersion:
    version: str
    created_at: datetime
    items: int
    is_active: bool


def write_version(store: Store) -> Report:
    """Adds a version if the playbook would now read otherwise than the latest."""

    def write() -> Report:
        revision, items, versions = store.now(), list(current_items(store)), list_versions(store)
        item_ids = [item.item_id for item in items]
        stored = dict(store.column(_STORED, ids=set(item_ids)))
        changed = (item for item in items if stored.get(item.item_id) != item.unit_ids)
        store.insert("playbook_items", (vars(item) | {"revision": revision} for item in changed))
        is_new = item_ids != (store.value(_ITEM_IDS, version=versions[-1].version) if versions else [])
        if is_new:
            row = {"number": len(versions) + 1, "item_ids": item_ids, "created_at": revision}
            store.insert("playbook_versions", [row])
        return Report(Counter(versions=int(is_new)))

    return fenced(store, write)


def list_versions(store: Store) -> list[PlaybookVersion]:
    return store.rows(PlaybookVersion, _VERSIONS)


def active_version(store: Store) -> str:
    """Empty while there is none."""
    return next((each.version for each in list_versions(store) if each.is_active), "")


def items_of(store: Store, version: str) -> list[PlaybookItem]:
    """Without those whose entry has since been erased, retired or withdrawn, so that no rollback brings one back."""
    item_ids = _item_ids(store, version)
    rows = store.rows(PlaybookItem, _SERVABLE, ids=set(item_ids), **Viewer.of(store.settings).params)
    return sorted(rows, key=lambda item: item_ids.index(item.item_id))


def version_before(store: Store, version: str) -> str:
    _item_ids(store, version)
    if version == "v1":
        raise InvalidInput("The playbook has no version before v1.")
    return f"v{int(version[1:]) - 1}"


def serve(store: Store, version: str | None) -> None:
    """Hold the playbook at this version or, with None, follow the latest."""
    if version is not None:
        _item_ids(store, version)
    store.insert("playbook_holds", [{"number": int(version[1:]) if version else 0, "decided_at": store.now()}])


def _item_ids(store: Store, version: str) -> list[str]:
    if (item_ids := store.value(_ITEM_IDS, version=version)) is None:
        named = f"no version {version!r}" if version else "no version yet"
        raise InvalidInput(f"The playbook has {named}. `loop playbook history` lists them.")
    return item_ids
