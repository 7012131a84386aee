"""LETOR, SVMrank, RankLib and LibSVM text. An absent feature is 0, and index i is the column named "fi"."""

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gbrank.core.query_ids import Grouping
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import letor_scanner as scanner
from gbrank.data.readers.catboost import Description
from gbrank.data.readers.columns import Columns, Layout, checked_values
from gbrank.data.readers.files import blocks
from gbrank.data.readers.letor_comments import comment_words, document_ids
from gbrank.data.readers.side_files import read_groups
from gbrank.data.schema import Encoded, Matrix, Schema

_BLOCK_BYTES = 1 << 23
_MAX_LINE_BYTES = 1 << 27
_DENSE_WIDTH = 1000  # A wider file stays sparse if under a tenth of its cells hold values.
_LINE = re.compile(r"\s*([^\s#,;|]+\s+)?(qid:|\d+:[^\s:,;|]*(\s|$))", re.IGNORECASE)
_PROBLEMS = {
    scanner.BAD_LABEL: "is not a finite number, as a label must be. Start a line of text with #",
    scanner.BAD_FEATURE: "is not index:value, with a decimal point and within float32, or the line is cut short",
    scanner.LARGE_INDEX: f"has a feature index above the limit of {scanner.MAX_FEATURE_INDEX:,}",
    scanner.REPEATED_INDEX: "repeats a feature index of that line",
    scanner.BAD_QID: "has no query id",
}


def looks_like_letor(lines: list[str]) -> bool:
    return any(map(_LINE.match, islice(filter(_is_row, lines), 100)))


def _is_row(line: str) -> bool:
    return line.lstrip(" \t")[:1] not in "#"


class _Rows(NamedTuple):
    """Scanned rows, less their features. An id is listed only where it changes."""

    labels: np.ndarray
    widths: np.ndarray
    has_id: np.ndarray
    ids: np.ndarray
    id_rows: np.ndarray
    large: np.ndarray
    comment_words: np.ndarray
    comment_rows: np.ndarray


def _scan(path: Path) -> tuple[_Rows, list[Matrix], bool]:
    """All the rows, each block's features, and whether index 0 occurs."""
    parts, matrices, count, whole = [], [], 0, True
    last_row_of = np.zeros(scanner.MAX_FEATURE_INDEX + 1, np.int64)
    for text in _whole_lines(path):
        whole = text.endswith((b"\n", b"\r"))
        out = scanner.Scanned.room_for(len(text) + 1, last_row_of)
        rows, status, fault, large = scanner.scan(np.frombuffer(text if whole else text + b"\n", np.uint8), out, count)
        if status != scanner.OK:
            token = re.split(rb"[ \t\r\n]", text[fault : fault + 60])[0].decode(errors="replace")
            raise ValueError(f"on {_place(path, count + rows)}, {token!r} {_PROBLEMS[status]}.")
        starts, ends, cells = out.id_starts[:rows], out.row_ends[: rows + 1], out.row_ends[rows]
        new = np.flatnonzero(starts > 0)
        spans = zip(starts[new].tolist(), out.id_stops[new].tolist(), strict=True)
        ids = np.array([text[start:stop].decode().strip() for start, stop in spans], object)
        labels, large_entries = out.labels[:rows].copy(), out.large[:large].copy()
        commented = np.flatnonzero(out.comment_starts[:rows])
        comments = comment_words(text, out.comment_starts[commented]), commented + count
        parts.append(_Rows(labels, np.diff(ends), starts != 0, ids, new + count, large_entries, *comments))
        width = int(out.indices[:cells].max(initial=0)) + 1
        matrix = sparse.csr_matrix((out.values[:cells], out.indices[:cells], ends), (rows, width))
        matrices.append(matrix.toarray() if width <= _DENSE_WIDTH or 10 * cells > rows * width else matrix.copy())
        count += rows
    joined = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
    widths = joined.widths
    if not whole and len(widths) > 2 and widths[-1] < widths[0] and (widths[:-1] == widths[0]).all():
        raise ValueError(f"the file is truncated: its last line has {widths[-1]} features, and all others {widths[0]}.")
    return joined, matrices, bool(last_row_of[0])


def read_letor(path: Path, description: Description | None, columns: Columns, optional: Collection[str]) -> RankingData:
    if columns.qid not in (None, "qid") or columns.labels() not in ([], ["label"]):
        raise ValueError("LETOR text has its own labels and query ids. Leave out label= and qid=.")
    rows, matrices, from_zero = _scan(path)
    if not rows.widths.any() and columns.features != []:
        raise ValueError("found no features to read: the lines hold labels and query ids, but no index:value pairs.")
    if "label" not in optional:
        checked_values("label", rows.labels, "its first field", partial(_place, path))
    grouping = _grouping(path, rows) if len(rows.ids) else read_groups(path, len(rows.labels))
    names, columns = _described(path, description, columns.without("qid", "label"), len(rows.ids) > 0)
    table = _table(matrices, rows.large, from_zero, names, columns)
    layout = Layout.of(table.schema.names, columns, optional, guess=False)
    side = {role: _column(table, name) for role, name in layout.roles.items()}
    for role in side.keys() - {"doc_id"}:
        checked_values(role, side[role], f"feature {layout.roles[role]!r}", partial(_place, path))
    if "doc_id" not in side and (ids := document_ids(rows.comment_words, rows.comment_rows, grouping)) is not None:
        side["doc_id"] = ids
    if layout.features != table.schema.names:
        table = Encoded(Schema(layout.features).encode(table), Schema(layout.features))
    if layout.categorical:
        schema = Schema.infer(table, layout.categorical)
        table = Encoded(schema.encode(table), schema)
    return RankingData.from_rows(table.matrix, rows.labels, grouping, table.schema, side, layout.roles)


def _whole_lines(path: Path) -> Iterator[bytes]:
    """A block at a time, so that memory follows the matrix and not the text."""
    pending = b""
    for more in blocks(path, _BLOCK_BYTES):
        if cut := more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1:
            yield b"".join((pending, memoryview(more)[:cut]))
            pending = b""
        pending += more[cut:]
        if len(pending) > _MAX_LINE_BYTES:
            raise ValueError(f"a line is longer than the limit of {_MAX_LINE_BYTES >> 20} MB.")
    if pending:
        yield pending


def _place(path: Path, row: int) -> str:
    lines = (line.decode(errors="replace") for block in _whole_lines(path) for line in block.splitlines())
    return f"line {next(islice((number for number, line in enumerate(lines, 1) if _is_row(line)), row, None))}"


def _grouping(path: Path, rows: _Rows) -> Grouping:
    if not rows.has_id.all():
        raise ValueError(f"{_place(path, int(np.argmin(rows.has_id)))} has no qid:, though others do. Is it cut short?")
    ids = rows.ids
    if all(re.fullmatch(r"0|[1-9][0-9]{0,17}", id_) for id_ in ids):
        ids = ids.astype(np.int64)
    elif spaced := [row for row, id_ in zip(rows.id_rows, ids, strict=True) if re.search(r"\s\d+:", id_)]:
        raise ValueError(f"on {_place(path, spaced[0])}, a no-break space or the like joins a feature to the query id.")
    return Grouping.of(np.repeat(ids, np.diff(rows.id_rows, append=len(rows.labels))))


def _described(
    path: Path, description: Description | None, columns: Columns, has_id: bool
) -> tuple[dict[int, str], Columns]:
    """Features' names by index, from NAME.features.json beside NAME.train or from a .cd file, and their roles."""
    file = path.with_name(path.name.split(".")[0] + ".features.json")
    given = json.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    if not isinstance(given, dict) or not all(map(str.isdecimal, given)):
        raise ValueError(f"{file.name} must map feature indices to names.")
    names = {int(index): str(name) for index, name in given.items()}
    if description and description.fits_libsvm(has_id):
        # CatBoost counts the label and the query id as columns, and features from 1.
        shift = int(description.index_of("qid") == 1)
        by_column = {at: name or f"f{at - shift}" for at, name in description.names.items() if at > shift}
        names |= {at - shift: name for at, name in by_column.items()}
        columns = description.applied(columns, by_column)
    if len(set(names.values())) < len(names) or max(names, default=0) > scanner.MAX_FEATURE_INDEX:
        raise ValueError(f"the features need distinct names, and indices up to {scanner.MAX_FEATURE_INDEX:,}.")
    return names, columns


def _table(
    matrices: list[Matrix], large: np.ndarray, from_zero: bool, given: dict[int, str], columns: Columns
) -> Encoded:
    # A sparse file may never mention a feature that the caller asks for. It is all zeros.
    asked = (int(name[1:]) for name in columns.features or () if name[:1] == "f" and name[1:].isdecimal())
    indices = [*given, *(index for index in asked if index <= scanner.MAX_FEATURE_INDEX)]
    first = 0 if from_zero or 0 in indices else 1
    stop = max(*(matrix.shape[1] for matrix in matrices), max(indices, default=0) + 1)
    names = [f"f{index}" for index in range(first, stop)]
    for index, name in given.items():
        names[index - first] = name
    index_of, row_of, exact = large.T
    # A column that is asked for may hold ids, or be meant for a model that was trained on the exact values.
    is_asked = columns.features or columns.categorical or columns.roles()
    wide = (exact != exact.astype(np.float32)).any() and bool(is_asked or _float32_merges(index_of, exact))
    matrix = _stack(matrices, first, stop, np.float64 if wide else np.float32)
    if wide:
        matrix[row_of.astype(int), index_of.astype(int) - first] = exact
    return Encoded(matrix, Schema(names))


def _float32_merges(feature: np.ndarray, values: np.ndarray) -> bool:
    order = np.lexsort((values, feature))
    feature, values = feature[order], values[order]
    return ((np.diff(feature) == 0) & (np.diff(values) > 0) & (np.diff(values.astype(np.float32)) == 0)).any()


def _column(table: Encoded, name: str) -> np.ndarray:
    column = Schema([name]).encode(table)
    return (column.toarray() if sparse.issparse(column) else column)[:, 0]


def _stack(blocks: list[Matrix], first: int, stop: int, dtype: type) -> Matrix:
    rows = sum(block.shape[0] for block in blocks)
    cells = sum(block.nnz if sparse.issparse(block) else block.size for block in blocks)
    if stop > _DENSE_WIDTH and 10 * cells <= rows * stop:
        parts = [sparse.csr_matrix(block) for block in blocks]
        for part in parts:
            part.resize(part.shape[0], stop)
        return sparse.vstack(parts, "csr", dtype)[:, first:].sorted_indices()
    matrix = np.zeros((rows, stop - first), dtype)
    while blocks:  # From the end, letting go of each block as it is copied.
        block = blocks.pop()[:, first:]
        matrix[rows - block.shape[0] : rows, : block.shape[1]] = block.toarray() if sparse.issparse(block) else block
        rows -= block.shape[0]
    return matrix
