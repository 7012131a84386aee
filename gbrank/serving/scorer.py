"""Scoring a matrix with a forest, as its host would."""

from functools import partial

import numpy as np
from scipy import sparse

from gbrank.data.schema import Matrix
from gbrank.serving.forest import Forest
from gbrank.serving.kernel import Rows, score_rows, scratch_floats
from gbrank.serving.tables import tables_of
from gbrank.simd.threads import Team

_LIGHTGBM_ZERO = float(np.float32(1e-35))  # It drops any smaller value from a dense row.
_BATCH_CELLS = 2**22
_LEAVES_PER_ROW = 2000  # With this many, scoring a row takes as long as a loss does, which is how `Team` counts work.


class Scorer:
    """It never changes, so threads can share it."""

    def __init__(self, forest: Forest, width: int) -> None:
        self._tables, self._width, self._base = tables_of(forest, width), width, float(forest.base)
        self._floats = scratch_floats(self._tables.channels)
        self.features = self._tables.features

    def __call__(self, matrix: Matrix, threads: int | None = None) -> np.ndarray:
        """Values must be NaN or within float32's range."""
        if matrix.ndim != 2 or matrix.shape[1] != self._width or matrix.dtype not in (np.float32, np.float64):
            raise ValueError(f"The trees take {self._width} columns of floats, got {matrix.dtype} {matrix.shape}.")
        scores, team = np.empty(matrix.shape[0]), Team.of(threads)
        if not sparse.issparse(matrix):
            self._score(matrix, self.features, _LIGHTGBM_ZERO, scores, team)
            return scores
        step, slots = max(_BATCH_CELLS // (len(self.features) + 1), 1), np.arange(len(self.features))
        for start in range(0, len(scores), step):
            batch = scores[start : start + step]
            self._score(self._used_columns(matrix, start, len(batch)), slots, 0.0, batch, team)
        return scores

    def _score(self, matrix: np.ndarray, features: np.ndarray, zero: float, scores: np.ndarray, team: Team) -> None:
        tables, (row_bytes, column_bytes) = self._tables, matrix.strides
        rows = Rows(matrix.ctypes.data, len(matrix), row_bytes, column_bytes, matrix.itemsize, zero)

        def task(held: np.ndarray, counter: np.ndarray, work: np.ndarray) -> None:
            """A thread may outlast an interrupt, so it holds the matrix whose address it reads."""
            score_rows(rows, features, tables.thresholds, tables.sets, tables.trees, self._base, scores, counter, work)

        team.run(partial(task, matrix), len(matrix) * len(tables.trees.leaves) // _LEAVES_PER_ROW, self._floats)

    def _used_columns(self, matrix: Matrix, start: int, rows: int) -> np.ndarray:
        """Of some rows of a CSR matrix, as an array. SciPy's own indexing takes time for every column."""
        ends = matrix.indptr[start : start + rows + 1]
        columns, values = matrix.indices[ends[0] : ends[-1]], matrix.data[ends[0] : ends[-1]]
        slots = np.searchsorted(self.features, columns)
        kept = np.flatnonzero(np.append(self.features, -1)[slots] == columns)
        row = np.searchsorted(ends - ends[0], kept, "right") - 1
        dense = np.zeros((len(self.features), rows), matrix.dtype)
        np.add.at(dense.reshape(-1), slots[kept] * rows + row, values[kept])
        return dense.T
