"""Gives new tasks their kinds, by clustering them together with the latest tasks of the kinds that exist.

A cluster takes the id of the kind that it overlaps most, so ids stay as runs arrive. A kind that an operator has
renamed or merged into keeps all its tasks.
"""

from collections import Counter, defaultdict
from datetime import date, datetime
from typing import Any

from loop_pipeline.hashing import content_id
from loop_pipeline.outcomes.kinds.grouping import cluster
from loop_pipeline.outcomes.kinds.samples import MEMBERS, Key, Sample, latest_samples, read_samples
from loop_pipeline.store import Store

_MOST_KNOWN = 2_000
_COLUMNS = "kind_id, unit_id, number, goal_id, outcome, has_calls, digest, occurred_at, renewed_at"
_OF_RUNS = f"SELECT {_COLUMNS} FROM {MEMBERS} AND unit_id IN units ORDER BY revision"
_OF_KNOWN = f"SELECT {_COLUMNS} FROM {MEMBERS} AND day IN {{days:Array(Date)}} AND unit_id IN units"
_OF_KINDS = f"SELECT {_COLUMNS} FROM {MEMBERS} AND kind_id IN kinds"


def assign_kinds(store: Store, unit_ids: set[str], revision: datetime) -> Counter[str]:
    """Writes only the tasks that are new, have changed or have moved."""
    known = latest_samples(store, _MOST_KNOWN)
    days, others = {each.occurred_at.date() for each in known}, {each.unit_id for each in known} - unit_ids
    stored = [*store.query(_OF_RUNS, units=unit_ids), *store.query(_OF_KNOWN, days=sorted(days), units=others)]
    new = read_samples(store, unit_ids, {_key(row): row["kind_id"] for row in stored})
    samples = [*new, *(sample for sample in known if sample.unit_id not in unit_ids)]
    kinds = choose_kinds(samples, set(store.column("SELECT DISTINCT kind_id FROM kind_decisions")))

    wanted = {sample.key: _member_row(sample, kinds[sample.key]) for sample in samples}
    stored = [row for row in stored if row["unit_id"] in unit_ids or _key(row) in wanted]
    gone = [row for row in stored if _key(row) not in wanted or _place(row) != _place(wanted[_key(row)])]
    unchanged = {_key(row) for row in stored if row == wanted.get(_key(row))}
    written = [row for key, row in wanted.items() if key not in unchanged]
    absorbed = {s.kind_id: kinds[s.key] for s in reversed(samples) if s.kind_id and s.kind_id not in kinds.values()}
    for row in store.query(_OF_KINDS, kinds=set(absorbed)) if absorbed else []:
        if _key(row) not in wanted and row["unit_id"] not in unit_ids:
            gone.append(row)
            written.append(row | {"kind_id": absorbed[row["kind_id"]]})
    _write(store, written, gone, revision)
    return Counter(
        tasks=len(new), tasks_moved=len(gone), kinds_new=len({*kinds.values()} - {s.kind_id for s in samples})
    )


def choose_kinds(samples: list[Sample], fixed: set[str]) -> dict[Key, str]:
    """The kind of each task, given the kinds that some of them have so far."""
    clusters = defaultdict(list)
    for sample, label in zip(samples, cluster([sample.task for sample in samples]), strict=True):
        clusters[label].append(sample)
    overlaps = Counter((each.kind_id, label) for label, group in clusters.items() for each in group if each.kind_id)
    ids: dict[int, str] = {}
    taken: set[str] = set()
    for kind_id, label in sorted(overlaps, key=lambda pair: (-overlaps[pair], pair)):
        if label not in ids and (kind_id in fixed or kind_id not in taken):
            ids[label] = kind_id
            taken.add(kind_id)
    kinds: dict[Key, str] = {}
    for label, group in clusters.items():
        first = min(group, key=lambda sample: sample.key)
        kind_id = ids.get(label) or content_id("kind", first.key, first.kind_id)[:12]
        kinds |= {each.key: each.kind_id if each.kind_id in fixed else kind_id for each in group}
    return kinds


def move_kind(store: Store, kind_id: str, into: str) -> None:
    revision, rows = store.now(), store.query(_OF_KINDS, kinds={kind_id})
    _write(store, [row | {"kind_id": into} for row in rows], rows, revision)


def _write(store: Store, members: list[dict[str, Any]], gone: list[dict[str, Any]], revision: datetime) -> None:
    """In one insert. The row that a task leaves behind tells the stages of its old kind."""
    rows = [*(row | {"is_member": True} for row in members), *(row | {"is_member": False} for row in gone)]
    store.insert("kind_members", (row | {"revision": revision} for row in rows))


def _member_row(sample: Sample, kind_id: str) -> dict[str, Any]:
    task = sample.task
    digest = content_id(task.model_dump_json(), sample.owner, sample.witness, sample.renewed_at)
    return {
        **{name: getattr(sample, name) for name in ("unit_id", "number", "occurred_at", "renewed_at")},
        "kind_id": kind_id,
        "goal_id": content_id(task.goal),
        "outcome": task.outcome,
        "has_calls": bool(task.calls),
        "digest": int(digest[:16], 16),
    }


def _key(row: dict[str, Any]) -> Key:
    return row["unit_id"], row["number"]


def _place(row: dict[str, Any]) -> tuple[date, str]:
    return row["occurred_at"].date(), row["kind_id"]
