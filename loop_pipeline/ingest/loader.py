"""Loads files: detects each record's format, stores its events, and records the rejected ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from operator import iadd
from pathlib import Path
from typing import Any

from pydantic import Field, computed_field

from loop_client.results.search import Receipt
from loop_pipeline.annotation import imports
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.documents import has_documents, withdraw_missing
from loop_pipeline.ingest.files.folders import files_under, is_side_file
from loop_pipeline.ingest.files.opening import ByteRange, Document, UnknownFormat, read_file
from loop_pipeline.ingest.files.records import Records, Unreadable
from loop_pipeline.ingest.formats import catalog
from loop_pipeline.ingest.formats.format import Format, Lines, well_shaped
from loop_pipeline.ingest.live.intake import store_live
from loop_pipeline.ingest.otel.intake import check_span, make_events, store_spans
from loop_pipeline.ingest.otel.spans import Span
from loop_pipeline.ingest.rejections import Rejection, Rejections, printable
from loop_pipeline.ingest.values import check_depth
from loop_pipeline.ingest.waiting import correction_stage, keep_waiting
from loop_pipeline.ingest.writing.bulk import Occurrences, store_in_batches
from loop_pipeline.ingest.writing.planning import CONFLICT, InsertPlan
from loop_pipeline.ingest.writing.validation import EventRow, Validator, rejected_input
from loop_pipeline.settings import Settings
from loop_pipeline.settings.ingest import local_user
from loop_pipeline.store import Store

_BY_NAME = {format.name: format for format in catalog.FORMATS}
FORMATS = (*_BY_NAME, "document", *imports.FORMATS)
SHOWN_REJECTIONS = 20
_SPAN_BATCH, _TRACE_BATCH, _IMPORT_BATCH = 2000, 200, 1000


class LoadReport(Receipt):
    """The counts of a load. Events, trajectories and corrections are accepted; rows of files are rejected."""

    rejected: int = 0
    spans_without_conversation: int = 0
    files: int = 0
    withdrawn: int = 0
    """Documents whose files were moved, deleted or emptied."""
    documents: list[str] = Field(default_factory=list, exclude=True)
    """The keys of those that were loaded."""
    skipped_files: list[str] = Field(default_factory=list)
    """Those in a folder that are of no known format."""
    passed_over: list[str] = Field(default_factory=list)
    """The files beside a coding agent's transcripts or a chat export, such as memories and attachments."""
    rejections: list[Rejection] = Field(default_factory=list)
    """The first few. The table `rejected_input` has them all."""
    unnamed: list[str] = Field(default_factory=list, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def conversations_without_user(self) -> int:
        """What these teach is found only in the conversation itself, unless `LOOP_DEFAULT_USER` is set."""
        return len(set(self.unnamed))

    def count(self, plan: InsertPlan) -> None:
        plan.add_to(self)
        self.unnamed += plan.unnamed

    def add(self, other: "LoadReport") -> None:
        for name, value in other:
            setattr(self, name, iadd(getattr(self, name), value))
        del self.rejections[SHOWN_REJECTIONS:]


def ingest_paths(
    store: Store,
    settings: Settings,
    paths: Iterable[Path],
    format: str | None = None,
    progress: Callable[[str], object] = lambda _: None,
    *,
    keep_deleted: bool = False,
) -> LoadReport:
    """Load files, and all files under folders. Documents that are gone from these folders are withdrawn."""
    if format not in (None, *FORMATS):
        raise InvalidInput(f"There is no format {format!r}. Use one of {', '.join(FORMATS)}.")
    paths = list(paths)
    for path in paths:
        if not path.exists():
            raise InvalidInput(f"{path} does not exist. Check the path.")
        if path.is_dir() and not any(files_under(path)) and (keep_deleted or not has_documents(store, path)):
            raise InvalidInput(f"The folder {path} holds no files to load.")
    total = LoadReport()
    named = set(paths)
    files = [file for path in paths for file in (files_under(path) if path.is_dir() else [path])]
    if len(files) > 1:
        files.sort(key=lambda file: holds_corrections(file, settings))
    for file in files:
        loader = Loader(store, settings, name_of(file), format, progress, skips_unknown=file not in named)
        total.add(loader.load_file(file))
        progress(f"{total.files:,} of {len(files):,} files")
    folders = [] if keep_deleted else filter(Path.is_dir, paths)
    total.withdrawn = withdraw_missing(store, total.documents, total.passed_over, folders)
    run_stage(store, correction_stage(store, settings))
    return total


def holds_corrections(path: Path, settings: Settings) -> bool:
    """Corrections refer to traces, so their files are loaded after the others."""
    with suppress(UnknownFormat):
        for _, record in islice(read_file(path, settings), 5):
            for member in catalog.members(record)[:1]:
                if isinstance(member, dict):
                    return imports.recognise(member) in imports.CORRECTION_FORMATS
    return False


def ingest_file(
    store: Store, settings: Settings, path: Path, format: str | None = None, *, growing: bool = False
) -> LoadReport:
    return Loader(store, settings, name_of(Path(path)), format, growing=growing).load_file(Path(path))


def name_of(path: Path) -> str:
    return printable(str(path.parent.resolve() / path.name))


@dataclass
class Loader:
    """Loads one file, or one other source of records, once."""

    store: Store
    settings: Settings
    name: str
    format: str | None = None
    progress: Callable[[str], object] = lambda _: None
    skips_unknown: bool = False
    growing: bool = False
    """More may come, so a record that the end cuts short, and a trace with no root yet, are left for later."""
    lines_before: int = 0
    """How many lines of the source an earlier loading has dealt with."""
    occurrences: Occurrences = field(default_factory=Occurrences)

    def __post_init__(self) -> None:
        self.validator = Validator(self.settings)
        self.rejections = Rejections(self.store, self.name, self.lines_before)
        self.loaded = LoadReport(files=1)
        self.resumable = True  # the records after these can be loaded without them
        self.may_be_empty = self.growing or bool(self.lines_before)
        self.spans: list[Span] = []
        self.span_traces: dict[str, bool] = {}  # whether to make the trace's events now
        self.pieces: dict[Format, Lines] = defaultdict(list)
        self.imports: dict[str, Lines] = defaultdict(list)
        self.with_derived_ids: set[int] = set()  # lines

    def load_file(self, path: Path, part: ByteRange | None = None) -> LoadReport:
        if self.format != "document" and is_side_file(path):
            self.rejections.finish()
            return LoadReport(passed_over=[self.name])
        options = {"as_document": self.format == "document", "growing": self.growing}
        return self.load(read_file(path, self.settings, part=part, **options))

    def load(self, records: Records) -> LoadReport:
        try:
            batches = store_in_batches(self.store, self.events(records), self.occurrences, self.settings.default_user)
            for batch, plan in batches:
                conflicts = set(map(id, plan.conflicts))
                for line, event in batch if conflicts else ():
                    if id(event) in conflicts and line in self.with_derived_ids:
                        plan.duplicates += 1  # the same message, which an earlier release read in another way
                    elif id(event) in conflicts:
                        self.reject(line, CONFLICT, asdict(event))
                self.loaded.count(plan)
                self.progress(f"{Path(self.name).name}: {self.loaded.accepted:,} events")
        except UnknownFormat as error:
            if self.skips_unknown:
                return LoadReport(skipped_files=[self.name])
            self.reject(0, str(error))
        self.finish_spans()
        for format in list(self.imports):
            self.flush_imports(format)
        if not (self.loaded.accepted or self.loaded.rejected or self.may_be_empty):
            self.reject(0, self.why_nothing())
        self.rejections.finish()
        return self.loaded

    def why_nothing(self) -> str:
        if count := self.loaded.spans_without_conversation:
            return f"none of its {count:,} spans holds a conversation: turn on the capture of message content"
        if self.span_traces:
            return "its spans make no conversation, or only a forgotten one: load the rest of their traces too"
        return "the file holds nothing to load"

    def reject(self, line: int, reason: str, record: object = "") -> None:
        self.loaded.add(LoadReport(rejected=1, rejections=[self.rejections.add(line, reason, record)]))

    def events(self, records: Records) -> Iterator[tuple[int, EventRow]]:
        """The file's events. Records of other kinds are dealt with on the way."""
        check, plain = self.validator.check, self.format in (None, "events")
        for line, record in records:
            if plain and type(record) is dict and "event_type" in record:
                try:
                    yield line, check(record)
                except InvalidInput as error:
                    yield from self.refuse(line, error, record)
            elif not isinstance(record, Unreadable):
                for member in catalog.members(record):
                    yield from self.route(line, member)
            else:
                self.resumable &= bool(line) and not record.cut_short
                if not (record.cut_short and self.growing):
                    yield from self.refuse(line, record.reason, record.raw)
        for format, pieces in self.pieces.items():
            self.resumable = False
            for line, record in format.gather(pieces, self.name) if format.gather else ():
                yield from self.read(line, record, format)

    def refuse(self, line: int, reason: object, record: object) -> list[tuple[int, EventRow]]:
        self.reject(line, str(reason), record.text if isinstance(record, Document) else record)
        return rejected_input(line, record)

    def route(self, line: int, record: Any) -> list[tuple[int, EventRow]]:
        try:
            if isinstance(record, Document):
                self.load_document(record)
                return []
            check_depth(record, self.settings.max_json_depth)
            if not isinstance(record, dict):
                raise InvalidInput("a row must be a JSON object")
            with well_shaped():
                if (name := self.format or imports.recognise(record)) in imports.FORMATS:
                    format, parts = None, []
                else:
                    format = _BY_NAME[name] if name else catalog.known_format_of(record)
                    parts = list(format.split(record))
        except InvalidInput as error:
            return self.refuse(line, error, record)
        if format is None:
            self.add_import(str(name), line, record)
            return []
        if format.gather:
            self.pieces[format].append((line, record))
            return []
        return [entry for part in parts for entry in self.read(line, part, format)]

    def read(self, line: int, record: dict[str, Any], format: Format) -> list[tuple[int, EventRow]]:
        try:
            with well_shaped():
                read = list(format.read(record))
                spans = [check_span(each, self.validator) for each in read if isinstance(each, Span)]
                rows = [each for each in read if isinstance(each, dict)]
                for row in rows if format.is_local else ():
                    row["user_id"] = row["user_id"] or local_user(self.settings)
                events = [(line, self.validator.check(row)) for row in rows]
        except InvalidInput as error:
            return self.refuse(line, error, record)
        self.may_be_empty |= not read  # such as a transcript's file that holds only titles
        if events and format is not catalog.EVENTS:
            self.with_derived_ids.add(line)
        for span in spans:
            self.add_span(line, span, record)
        return events

    def load_document(self, document: Document) -> None:
        # Stored like a logged event, so that going back to an earlier text makes a new version too.
        metadata = {"document_key": self.name, "title": printable(document.title)}
        if document.text:
            event = self.validator.check({"event_type": "document", "content": document.text, "metadata": metadata})
            self.loaded.count(store_live(self.store, event))
            self.loaded.documents.append(self.name)

    def add_span(self, line: int, span: Span, record: object) -> None:
        self.spans.append(span)
        self.loaded.spans_without_conversation += not (span.holds_conversation or span.fault)
        if span.fault:
            self.reject(line, f"span {span.span_id!r:.40}: {span.fault}", record)
        if len(self.spans) >= _SPAN_BATCH:
            self.flush_spans()

    def flush_spans(self) -> None:
        if self.spans:
            rooted = store_spans(self.store, self.settings, self.spans)
            self.span_traces |= {span.span_trace: span.span_trace in rooted or not self.growing for span in self.spans}
            self.spans = []
            self.progress(f"{Path(self.name).name}: {len(self.span_traces):,} traces")

    def finish_spans(self) -> None:
        self.flush_spans()
        traces = [span_trace for span_trace, now in self.span_traces.items() if now]
        for start in range(0, len(traces), _TRACE_BATCH):
            self.loaded.count(make_events(self.store, self.settings, set(traces[start : start + _TRACE_BATCH])))

    def add_import(self, format: str, line: int, record: dict[str, Any]) -> None:
        self.imports[format].append((line, record))
        if len(self.imports[format]) >= _IMPORT_BATCH:
            self.flush_imports(format)

    def flush_imports(self, format: str) -> None:
        records = self.imports.pop(format)
        done = imports.import_records(
            self.store, self.settings, format, records, partial(keep_waiting, self.store, self.name)
        )
        self.loaded.add(
            LoadReport(accepted=done.accepted, new=done.accepted - done.duplicates, duplicates=done.duplicates)
        )
        by_line = dict(records)
        for line, reason in done.rejected:
            self.reject(line, reason, by_line.get(line, ""))
