"""The files in `inbox/`, as work for the incremental runner."""

import math
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.ingest.documents import withdraw_missing
from loop_pipeline.ingest.files.folders import files_under
from loop_pipeline.ingest.files.opening import DOCUMENT_SUFFIXES, is_read_by_line, suffix_of
from loop_pipeline.ingest.following import follow
from loop_pipeline.ingest.loader import holds_corrections, ingest_file
from loop_pipeline.ingest.otel.intake import span_stage
from loop_pipeline.ingest.pulling import pull_stages
from loop_pipeline.ingest.rejections import printable
from loop_pipeline.ingest.values import as_json
from loop_pipeline.ingest.waiting import correction_stage
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

PATIENCE = 20
"""For this many quiet periods, a file that stops in the middle of a record may still go on."""

_INSIDE_JSON = re.compile(rb"(\n[ \t]+\S[^\n]*|[{\[]|},)\s*\Z")  # the last line is indented, or leads on
_ROTATED = re.compile(r"[.-]\d[\d_T-]*(\.gz)?$")
_FILES = """
SELECT JSONExtractString(value, 1) AS unit_id, cityHash64(value) AS item, toDate(now('UTC')) AS day, now() AS stored_at
FROM inbox
"""


@dataclass(frozen=True)
class _File:
    path: Path
    size: int
    modified_ns: int
    age: float
    growing: bool


def stages(store: Store, settings: Settings, *, wait: bool = False) -> list[Stage]:
    """With `wait`, files that were written just now are given their quiet period first."""
    quiet = settings.inbox_quiet_seconds
    files = _listing(settings)
    if wait and (youngest := min((file.age for file in files), default=quiet)) < quiet:
        time.sleep(quiet - youngest)
        files = _listing(settings)
    ready = {printable(str(f.path)): f for f in files if f.age >= quiet or is_read_by_line(f.path, settings)}
    listing = {as_json([name, file.size, file.modified_ns, file.growing]) for name, file in ready.items()}
    work = partial(_load, store, settings, ready)
    inbox = Stage("inbox", _FILES, work, batch_size=len(ready) or 1, derived=True, params={"inbox": listing})
    return [inbox, span_stage(store, settings), correction_stage(store, settings), *pull_stages(store, settings)]


def _listing(settings: Settings) -> list[_File]:
    files = []
    for path in files_under(settings.inbox):
        with suppress(FileNotFoundError):
            stat, now = path.stat(), time.time()
            age = max(0, now - (stat.st_mtime if stat.st_mtime <= now else stat.st_ctime))  # a copy keeps a wrong clock
            busy = age < settings.inbox_quiet_seconds or not stat.st_size  # rotation leaves an empty file
            growing = busy or (age < PATIENCE * settings.inbox_quiet_seconds and not _looks_finished(path))
            files.append(_File(path, stat.st_size, stat.st_mtime_ns, age, growing))
    return files


def _looks_finished(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 200))
            tail = file.read()
    except OSError:  # loading will report it
        return True
    if suffix_of(path) in DOCUMENT_SUFFIXES:
        return True
    return tail.endswith((b"\n", b"}", b"]")) and not _INSIDE_JSON.search(tail)


def _load(store: Store, settings: Settings, files: dict[str, _File], batch: Batch) -> Report:
    report, documents, passed_over = Report(), [], []
    for file in sorted((files[name] for name in batch.unit_ids), key=partial(_turn, settings)):
        with suppress(FileNotFoundError):
            growing = file.growing or _has_changed(file)
            if is_read_by_line(file.path, settings):
                loaded = follow(
                    store, settings, file.path, file.size, file.modified_ns, growing=growing, anew=batch.forced
                )
            else:
                loaded = ingest_file(store, settings, file.path, growing=growing)
            report.counts.update({key: count for key, count in loaded if isinstance(count, int)})
            documents += loaded.documents
            passed_over += loaded.passed_over
    report.counts["withdrawn"] += withdraw_missing(store, documents, passed_over)  # no folder: it may be cleared
    report.counts["passed_over"] += len(passed_over)
    return report


def _turn(settings: Settings, file: _File) -> tuple[bool, float, str]:
    """Corrections come after their traces, and the end of a rotated log before the start of the new one."""
    rotated_at = file.modified_ns if _ROTATED.search(file.path.name) else math.inf
    return holds_corrections(file.path, settings), rotated_at, str(file.path)


def _has_changed(file: _File) -> bool:
    """If so it will be pending again, whatever is read now."""
    return file.path.stat().st_mtime_ns != file.modified_ns
