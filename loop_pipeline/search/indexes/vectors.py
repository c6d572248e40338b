"""The vectors of one segment's chunks. A few are compared in full. Many are first sifted by their Faiss codes.

The codes are a 32nd of the vectors' size, and one core scans a million in a few milliseconds. Unlike a graph they are
quick to build, and do not lose their way on a query that is far from every entry.
"""

from pathlib import Path

import numpy as np

from loop_pipeline.search.indexes.arrays import largest

CODED_FROM = 8000  # chunks
_PER_CODE = 4  # components, which share 4 bits
_SIFTED = 6  # chunks compared in full for each one that is wanted


def write_vectors(folder: Path, vectors: np.ndarray) -> None:
    size, dimension = vectors.shape
    np.save(folder / "vectors.npy", vectors)
    if size >= CODED_FROM and dimension % _PER_CODE == 0:
        import faiss  # here, since most stores never need it

        codes = faiss.index_factory(dimension, f"PQ{dimension // _PER_CODE}x4fs", faiss.METRIC_L2)
        codes.train(vectors[:: max(size // 4000, 1)])
        codes.add(vectors)
        (folder / "codes.faiss").write_bytes(faiss.serialize_index(codes).tobytes())


class Vectors:
    def __init__(self, folder: Path) -> None:
        self.matrix = np.asarray(np.load(folder / "vectors.npy", mmap_mode="r"))
        self._codes = None
        if (path := folder / "codes.faiss").exists():
            import faiss

            self._codes = faiss.deserialize_index(np.fromfile(path, np.uint8))

    def sum(self, chunks: np.ndarray) -> np.ndarray:
        blocks = np.array_split(chunks, len(chunks) // 4096 + 1)  # picking rows out copies them
        return np.add.reduce([self.matrix[block].sum(axis=0, dtype=np.float64) for block in blocks])

    def can_sift(self, count: int, share: float = 1) -> bool:
        """Whether the codes find this many sooner than comparing a share of the vectors in full."""
        return self._codes is not None and count * _SIFTED < share * len(self.matrix) // 10

    def sift(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """A row for each query: its nearest chunks by the codes, nearest first, and their exact cosines."""
        assert self._codes is not None
        chunks = self._codes.search(queries, count * _SIFTED)[1]
        cosines = np.array([self.matrix[some] @ query for some, query in zip(chunks, queries, strict=True)])
        return _best(chunks, cosines, count)

    def scan(self, queries: np.ndarray, chunks: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The same among these chunks, each compared in full."""
        few = len(chunks) < len(self.matrix) // 4  # picking rows out copies them
        cosines = queries @ self.matrix[chunks].T if few else (queries @ self.matrix.T)[:, chunks]
        return _best(np.broadcast_to(chunks, cosines.shape), cosines, count)


def _best(chunks: np.ndarray, cosines: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    best = np.array([largest(row, count) for row in cosines])
    return np.take_along_axis(chunks, best, axis=1), np.take_along_axis(cosines, best, axis=1)
