"""Withdraws the documents whose files were moved or deleted. A document's key is its file's absolute path."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.ingest.rejections import printable
from loop_pipeline.knowledge.claims import read_claims
from loop_pipeline.store import Store

_UNIT = "document:"
_KEYS = f"""
SELECT DISTINCT substring(unit_id, {len(_UNIT) + 1})
FROM (SELECT unit_id FROM events UNION ALL SELECT unit_id FROM knowledge_units)
WHERE startsWith(unit_id, {{prefix:String}})
"""
_NAMESAKES = _KEYS + "AND splitByChar('/', unit_id)[-1] IN names"
_LATEST = """
SELECT (unit_id, argMax(content, (timestamp, ingested_at))) FROM events WHERE unit_id IN units GROUP BY unit_id
"""


def withdraw_missing(
    store: Store, loaded: Collection[str], passed_over: Iterable[str], folders: Iterable[Path] = ()
) -> int:
    """Withdraw the documents that were moved, are gone from the folders, or are now passed over. Returns their number.

    A withdrawal is an empty version of the document. So it survives a backfill, and the file may come back.
    """
    present = set(loaded)
    moves = _moves(store, present)
    gone = {old for old, _ in moves}.union(passed_over)
    for root in map(_root, folders):
        gone |= _missing(_under(store, root) - present)
        paths = {(old, new.removeprefix(root)) for old, new in moves if new.startswith(root)}
        for old_root in {old.removesuffix(path) for old, path in paths if old.endswith(f"/{path}")}:
            # One file in common, such as a licence, does not make another machine's folder this one.
            held = _texts(store, _under(store, old_root) - present).keys()
            if 2 * sum(root + key.removeprefix(old_root) in present for key in held) >= len(held):
                gone |= _missing(held)
    keys = sorted(_texts(store, gone))
    events = [{"event_type": "document", "content": "", "metadata": {"document_key": key}} for key in keys]
    return log_events(store, store.settings, events).new if events else 0


def has_documents(store: Store, folder: Path) -> bool:
    return bool(_texts(store, _under(store, _root(folder))))


def _root(folder: Path) -> str:
    return printable(str(folder.resolve())).rstrip("/") + "/"


def _under(store: Store, root: str) -> set[str]:
    return set(store.column(_KEYS, prefix=_UNIT + root))


def _moves(store: Store, present: set[str]) -> set[tuple[str, str]]:
    """From a file that is missing, to one with its name and text."""
    by_name = defaultdict(set)
    for key in present:
        by_name[Path(key).name].add(key)
    namesakes = store.column(_NAMESAKES, prefix=f"{_UNIT}/", names=set(by_name)) if present else []
    before = _texts(store, _missing(set(namesakes) - present))
    now = _texts(store, {new for old in before for new in by_name[Path(old).name]})
    pairs = ((old, new) for old in before for new in by_name[Path(old).name] & now.keys())
    return {(old, new) for old, new in pairs if f"\n\n{before[old]}".endswith(f"\n\n{now[new]}")}  # behind a title


def _missing(keys: Iterable[str]) -> set[str]:
    """Deleted or emptied. A file that cannot be looked at may well be there."""

    def is_missing(key: str) -> bool:
        try:
            return not Path(key).stat().st_size
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)

    return set(filter(is_missing, keys))


def _texts(store: Store, keys: set[str]) -> dict[str, str]:
    """Of the documents that are not withdrawn. An entry outlives the events, and then has the text."""
    units = {_UNIT + key for key in keys}
    texts = dict(store.column(_LATEST, units=units)) if units else {}
    if expired := units - texts.keys():
        earlier = read_claims(store, expired).values()
        texts |= {unit.unit_id: claim.text for unit in earlier for claim in unit.claims if claim.stance == "supports"}
    return {unit_id.removeprefix(_UNIT): text for unit_id, text in texts.items() if text}
