"""Lists, compares and removes dataset versions."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from loop_pipeline.datasets.build import build_dataset
from loop_pipeline.datasets.versions import LATEST, Destination, remove_versions, versions_holding
from loop_pipeline.datasets.writers.manifest import Manifest
from loop_pipeline.hashing import content_id
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_BUILT = "SELECT version, max(read_at) AS built_at FROM dataset_builds GROUP BY version"
_TRAINED = "SELECT dataset_version, model_id FROM tuned_models ORDER BY trained_at"


@dataclass(frozen=True)
class Version:
    version: str
    built_at: datetime | None
    """None if this store did not build it."""
    latest: bool
    sources: list[str]
    counts: dict[str, int]
    bytes: int
    tuned_models: list[str]


def list_versions(store: Store, destination: Destination) -> list[Version]:
    """Oldest first."""
    built = {row["version"]: row["built_at"] for row in store.query(_BUILT)}
    trained, latest = store.query(_TRAINED), (destination.manifest(LATEST) or {}).get("version")
    versions = [
        Version(
            version=name,
            built_at=built.get(name),
            latest=name == latest,
            sources=manifest["settings"].get("sources", ["corrections"]),
            counts=manifest["counts"],
            bytes=sum(file["bytes"] for file in manifest["files"].values()),
            tuned_models=[row["model_id"] for row in trained if row["dataset_version"] == name],
        )
        for name in destination.versions()
        if (manifest := destination.manifest(name))
    ]
    return sorted(versions, key=lambda version: version.built_at or datetime.min.replace(tzinfo=UTC))


@dataclass(frozen=True)
class FileChange:
    file: str
    before: int
    after: int
    added: int
    removed: int


@dataclass(frozen=True)
class VersionDiff:
    old: str
    new: str
    files: list[FileChange]
    traces: dict[str, list[str]]
    """Those whose examples were `added`, `removed` or `changed`."""
    settings: dict[str, tuple[Any, Any]]
    """Those that differ, before and after."""


def compare_versions(destination: Destination, old: str, new: str) -> VersionDiff:
    """By the examples in TRL's files, from which those of the other trainers follow."""
    before, after = destination.find(old), destination.find(new)
    files, touched, had, has = [], set[str](), set[str](), set[str]()
    for file in sorted(name for name in before["files"].keys() | after["files"].keys() if name.startswith("trl/")):
        was, now = _examples(destination, before, file), _examples(destination, after, file)
        added, removed = now - was, was - now
        files.append(FileChange(file, was.total(), now.total(), added.total(), removed.total()))
        for traces, examples in ((touched, added + removed), (had, was), (has, now)):
            traces.update(trace_id for trace_id, _ in examples)
    names = sorted(before["settings"].keys() | after["settings"].keys())
    settings = {name: (before["settings"].get(name), after["settings"].get(name)) for name in names}
    return VersionDiff(
        before["version"],
        after["version"],
        files,
        {"added": sorted(has - had), "removed": sorted(had - has), "changed": sorted(touched & had & has)},
        {name: values for name, values in settings.items() if values[0] != values[1]},
    )


def _examples(destination: Destination, manifest: Manifest, file: str) -> Counter[tuple[str, str]]:
    lines = destination.lines(destination.folders(manifest), file) if file in manifest["files"] else ()
    return Counter((line["trace_id"], content_id(line)) for line in lines)


def prunable(store: Store, destination: Destination, keep: int) -> list[str]:
    """All but the newest `keep`, the latest, and those that a model was tuned on."""
    old = list_versions(store, destination)[:-keep]
    return [version.version for version in old if not version.latest and not version.tuned_models]


def remove_versions_holding(store: Store, settings: Settings, trace_ids: Iterable[str]) -> list[str]:
    """Call it once the traces are erased from the store. A version without them is built first, and is the latest."""
    destination = Destination(settings)
    if holding := versions_holding(settings, trace_ids, destination):
        build_dataset(store, settings, destination)
        remove_versions(destination, holding)
    return holding
