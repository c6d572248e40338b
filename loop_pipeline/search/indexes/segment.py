"""Some entries with their postings and vectors, in a folder that never changes once it is written."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import orjson

from loop_pipeline.search.audience import groups_of, labels_of
from loop_pipeline.search.entries import passages
from loop_pipeline.search.indexes.arrays import bounds_of, id_array, rows_of
from loop_pipeline.search.indexes.keywords import Postings, term_codes, writing_postings
from loop_pipeline.search.indexes.records import EmbeddedEntry, IndexedEntry
from loop_pipeline.search.indexes.vectors import Vectors, write_vectors
from loop_pipeline.text.terms import terms

LARGE_GROUP = 500
"""From so many entries, what is summed over a group is kept, and not summed for each search."""


def write_segment(folder: Path, records: Iterable[EmbeddedEntry]) -> None:
    """The records come in the order of their ids."""
    ids, stamps, shown, codes, vectors = [], [], [], [], []
    starts: list[int] = []
    passage_counts, chunk_counts = [], []
    labelled: defaultdict[str, list[int]] = defaultdict(list)
    groups: dict[str, int] = {}
    with writing_postings(folder / "postings") as post:
        for row, record in enumerate(records):
            entry, chunks = record.entry, Counter(record.chunk_starts)
            ids.append(entry.knowledge_id)
            stamps.append(record.stamps)
            shown.append(bytes(memoryview(orjson.dumps(entry))))  # a copy, without orjson's spare 4 KB
            vectors += [record.vectors] if chunks else []
            for label in labels_of(entry.owner, entry.tags, entry.source_type, entry.hidden_from):
                labelled[label].append(row)
            numbers = [groups.setdefault(group, len(groups)) for group in groups_of(entry.owner)]
            pieces = list(passages(entry.text))
            passage_counts.append(len(pieces))
            for start, text in pieces:
                post(len(starts), words := terms(text), numbers)
                starts.append(start)
                codes.append(term_codes(words))
                chunk_counts.append(chunks[start])
    write_vectors(folder, np.concatenate(vectors) if vectors else np.zeros((0, 0), np.float32))
    labelled = defaultdict(list, {group: labelled[group] for group in groups} | labelled)  # as the postings number them
    arrays = {
        "ids": id_array(ids),
        "stamps": np.array(stamps, np.int64).reshape(-1, 2),
        "shown": np.frombuffer(b"".join(shown), np.uint8),
        "shown_bounds": bounds_of(list(map(len, shown))),
        "passage_bounds": bounds_of(passage_counts),
        "starts": np.array(starts, np.int64),
        "terms": np.concatenate([term_codes([]), *codes]),
        "term_bounds": bounds_of(list(map(len, codes))),
        "chunk_bounds": bounds_of(chunk_counts),
        "labelled": np.fromiter(chain(*labelled.values()), np.int64),
        "label_bounds": bounds_of(list(map(len, labelled.values()))),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    (folder / "labels.json").write_bytes(orjson.dumps(list(labelled)))
    (folder / "sums.json").write_text("{}")
    segment = Segment(folder)
    sums = {group: segment.group_sum(group).tolist() for group in groups if len(labelled[group]) >= LARGE_GROUP}
    (folder / "sums.json").write_bytes(orjson.dumps(sums))


def read_array(folder: Path, name: str) -> np.ndarray:
    """Mapped, so processes share it, and it outlives the removal of its file."""
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))


class Segment:
    """An entry has a row and a run of passages. A passage has a run of terms and, once embedded, a run of chunks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ids, self.stamps = read_array(folder, "ids"), read_array(folder, "stamps")
        self.passage_bounds, self.starts = read_array(folder, "passage_bounds"), read_array(folder, "starts")
        self.term_bounds, self.terms = read_array(folder, "term_bounds"), read_array(folder, "terms")
        self.chunk_bounds = read_array(folder, "chunk_bounds")
        self.entry_chunk_bounds = self.chunk_bounds[self.passage_bounds]
        self.postings, self.vectors = Postings(folder / "postings"), Vectors(folder)
        self._shown_bounds, self._shown = read_array(folder, "shown_bounds"), read_array(folder, "shown")
        self._label_bounds, self._labelled = read_array(folder, "label_bounds"), read_array(folder, "labelled")
        self._labels = {label: n for n, label in enumerate(orjson.loads((folder / "labels.json").read_bytes()))}
        self._sums: dict[str, list[float]] = orjson.loads((folder / "sums.json").read_bytes())

    def entry(self, row: int) -> IndexedEntry:
        return IndexedEntry.from_json(self._shown[self._shown_bounds[row] : self._shown_bounds[row + 1]].tobytes())

    def labelled(self, label: str) -> np.ndarray:
        """The rows that have a label."""
        if (number := self._labels.get(label)) is None:
            return self._labelled[:0]
        return self._labelled[self._label_bounds[number] : self._label_bounds[number + 1]]

    def mask(self, labels: Iterable[str]) -> np.ndarray:
        """By row: whether it has any of the labels."""
        mask = np.zeros(len(self.ids), bool)
        for rows in map(self.labelled, labels):
            mask[slice(None) if len(rows) == len(mask) else rows] = True
        return mask

    def size_of(self, groups: Iterable[str]) -> int:
        return sum(len(self.labelled(group)) for group in groups)

    def narrowing(self, groups: tuple[str, ...]) -> list[int] | None:
        """The groups as the postings take them."""
        return None if self.size_of(groups) == len(self.ids) else [self._labels[g] for g in groups if g in self._labels]

    def group_sum(self, group: str) -> np.ndarray:
        """Of the vectors of a group's chunks."""
        if group in self._sums:
            return np.array(self._sums[group])
        return self.vectors.sum(rows_of(self.entry_chunk_bounds, self.labelled(group)))

    def records(self, rows: np.ndarray) -> Iterator[EmbeddedEntry]:
        """What these rows were written from."""
        for row in rows.tolist():
            first, end = self.passage_bounds[row : row + 2]
            chunks = self.chunk_bounds[first : end + 1]
            starts = np.repeat(self.starts[first:end], np.diff(chunks)).tolist()
            yield EmbeddedEntry(
                self.entry(row), tuple(self.stamps[row]), starts, self.vectors.matrix[chunks[0] : chunks[-1]]
            )
