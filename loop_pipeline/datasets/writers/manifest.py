"""What a version or a shard holds: counted as it is written, and told in its manifest and its data card."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from loop_pipeline.datasets.examples import SKIP_REASONS
from loop_pipeline.datasets.writers.card import data_card
from loop_pipeline.datasets.writers.options import CARD, CORRECTIONS, LINEAGE, MANIFEST, POTATO_SFT, DatasetOptions
from loop_pipeline.hashing import content_id

Manifest = dict[str, Any]
_TRACES_NAMED = 10


@dataclass
class FileCounts:
    records: Counter[str] = field(default_factory=Counter)
    """By file."""
    inputs: Counter[str] = field(default_factory=Counter)
    examples: Counter[str] = field(default_factory=Counter)
    """By origin."""
    skipped: dict[str, dict[str, Any]] = field(default_factory=dict)

    def skip(self, reason: str, trace_ids: list[str], count: int = 1) -> None:
        entry = self.skipped.setdefault(
            reason, {"count": 0, "why": SKIP_REASONS.get(reason, ""), "first_trace_ids": []}
        )
        entry["count"] += count
        entry["first_trace_ids"] = list(dict.fromkeys([*entry["first_trace_ids"], *trace_ids]))[:_TRACES_NAMED]

    def add(self, shard: Manifest) -> None:
        self.records.update({name: file["records"] for name, file in shard["files"].items()})
        self.inputs.update(shard["lineage"]["inputs"])
        self.examples.update(shard["lineage"]["examples"])
        for reason, entry in shard["skipped"].items():
            self.skip(reason, entry["first_trace_ids"], entry["count"])

    @property
    def potato_totals(self) -> dict[str, int]:
        total, edited = self.records[CORRECTIONS], self.records[POTATO_SFT]
        return {"n_total": total, "n_edited": edited, "n_unedited": total - edited}


def write_manifest(
    folder: Path, counts: FileCounts, options: DatasetOptions, shards: dict[str, Manifest] | None = None
) -> Manifest:
    """With `shards`, the data is in those and not in the folder. No clock, path or machine is in the bytes."""

    def stored(name: str) -> dict[str, Any]:
        if shards is None:
            return _digest(folder / name)
        return {"bytes": sum(shard["files"][name]["bytes"] for shard in shards.values())}

    examples = {Path(name).stem: counts.records[name] for name in options.files if name.startswith("trl/")}
    manifest: Manifest = {
        "counts": counts.potato_totals | examples | {"regenerated_pairs": counts.examples["regenerated"]},
        "skipped": dict(sorted(counts.skipped.items())),
        "settings": options.describe(),
        "lineage": {
            "file": LINEAGE,
            "inputs": dict(sorted(counts.inputs.items())),
            "examples": dict(sorted(counts.examples.items())),
        },
        "files": {name: {"records": counts.records[name], **stored(name)} for name in options.files},
        **({} if shards is None else {"shards": list(shards)}),
    }
    (folder / CARD).write_bytes(data_card(manifest).encode())
    manifest["files"][CARD] = {"records": 0, **_digest(folder / CARD)}
    manifest = {"version": content_id(manifest)[:16], **manifest}
    (folder / MANIFEST).write_bytes(orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    return manifest


def own_files(manifest: Manifest) -> list[str]:
    """Those in its folder. The manifest comes last: where there is no rename, its arrival makes the version."""
    return [*(name for name, file in manifest["files"].items() if "sha256" in file), MANIFEST]


def _digest(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {"bytes": path.stat().st_size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
