"""Writes the files of a version or a shard, a piece at a time, so that memory does not grow with their size."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import orjson

from loop_pipeline.annotation import potato
from loop_pipeline.datasets.examples import Row
from loop_pipeline.datasets.parts import TASK_BITS, Part
from loop_pipeline.datasets.writers import WRITERS
from loop_pipeline.datasets.writers.length import is_too_long
from loop_pipeline.datasets.writers.manifest import FileCounts, Manifest, write_manifest
from loop_pipeline.datasets.writers.options import CORRECTIONS, LINEAGE, POTATO_DPO, POTATO_SFT, DatasetOptions


@dataclass(frozen=True)
class PlannedPart:
    """A part, with the hash of its task and the examples that the plan drops from it."""

    part: Part
    task: int
    dropped: Mapping[int, str]
    """The reason, by the number of the example."""


def write_shard(folder: Path, parts: Iterable[PlannedPart], options: DatasetOptions) -> Manifest:
    with _open(folder, options) as files:
        for planned in parts:
            files.add(planned)
    return write_manifest(folder, files.counts, options)


def write_version(
    folder: Path, shards: dict[str, Manifest], options: DatasetOptions, join_from: Path | None
) -> Manifest:
    """A manifest that lists the shards or, with the folder that holds them, their files joined into whole ones."""
    if join_from:
        with _open(folder, options) as files:
            for name, manifest in shards.items():
                files.append(join_from / name, manifest)
        return write_manifest(folder, files.counts, options)
    counts = FileCounts()
    for manifest in shards.values():
        counts.add(manifest)
    return write_manifest(folder, counts, options, shards)


@contextmanager
def _open(folder: Path, options: DatasetOptions) -> Iterator["_Files"]:
    for trainer in WRITERS:
        (folder / trainer).mkdir()
    with ExitStack() as stack:
        files = _Files({name: stack.enter_context((folder / name).open("wb")) for name in options.files}, options)
        files.files[CORRECTIONS].write(b'{"records": [')
        yield files
        files.files[CORRECTIONS].write(b"\n], " + orjson.dumps(files.counts.potato_totals)[1:] + b"\n")


class _Files:
    def __init__(self, files: Mapping[str, BinaryIO], options: DatasetOptions) -> None:
        self.files, self.settings, self.splits_by_task = files, options.settings, options.splits_by_task
        self.counts = FileCounts()

    def add(self, planned: PlannedPart) -> None:
        part, settings = planned.part, self.settings
        origin, trace_id = part.lineage["origin"], part.lineage["trace_id"]
        is_judged = part.lineage.get("outcome_source") == "judge"
        point = planned.task / 2**TASK_BITS if self.splits_by_task else part.task_point
        split = "validation" if point < settings.datasets_validation_share else "train"
        lines: dict[str, list[int]] = {}
        skipped = list(part.skipped)

        def write(name: str, line: Row | None) -> None:
            if line is None:
                skipped.append("no_change_in_format")
            else:
                lines.setdefault(name, []).append(self._write(name, line))

        if record := part.record:
            self.files[CORRECTIONS].write(
                (b",\n" if self.counts.records[CORRECTIONS] else b"\n") + orjson.dumps(record)
            )
            self.counts.records[CORRECTIONS] += 1
            if record["n_edits"]:
                write(POTATO_SFT, potato.sft_line(record))
                write(POTATO_DPO, potato.dpo_line(record))
        for number, (kind, example) in enumerate(part.lines):
            if number in planned.dropped:
                skipped.append(planned.dropped[number])
            elif is_too_long(example, settings.datasets_max_tokens, settings.datasets_tokenizer):
                skipped.append("too_long")
            else:
                self.counts.examples[origin] += 1
                example |= {"trace_id": trace_id, "origin": "judged_outcomes" if is_judged else origin}
                for folder in (folder for folder, formats in WRITERS.items() if kind in formats):
                    write(f"{folder}/{kind}_{split}.jsonl", WRITERS[folder][kind](example))
        task = {"task": f"{planned.task:012x}"} if self.splits_by_task else {}
        self._write(LINEAGE, part.lineage | task | {"split": split, "lines": lines, "skipped": skipped})
        self.counts.inputs[f"{origin}s_of_{part.lineage['source']}" if part.record else f"{origin}_traces"] += 1
        for reason in skipped:
            self.counts.skip(reason, [trace_id])

    def _write(self, name: str, line: Row) -> int:
        self.files[name].write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        self.counts.records[name] += 1
        return self.counts.records[name]

    def append(self, shard: Path, manifest: Manifest) -> None:
        before = self.counts.records
        for name, target in self.files.items():
            with (shard / name).open("rb") as source:
                if name == LINEAGE:
                    for row in map(orjson.loads, source):
                        row["lines"] = {file: [n + before[file] for n in at] for file, at in row["lines"].items()}
                        target.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
                elif name != CORRECTIONS:
                    shutil.copyfileobj(source, target)
                elif records := source.read().partition(b"\n")[2].rpartition(b"\n], ")[0]:
                    target.write((b",\n" if before[name] else b"\n") + records)
        self.counts.add(manifest)
