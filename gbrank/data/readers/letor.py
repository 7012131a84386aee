"""LETOR, SVMrank, RankLib and LibSVM text. An absent feature is 0, and index i is the column named "fi"."""

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from scipy import sparse

from gbrank.core.query_ids import Grouping
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import letor_scanner as scanner
from gbrank.data.readers.catboost import Description
from gbrank.data.readers.columns import ID_ROLES, Columns, Layout, checked_values
from gbrank.data.readers.files import blocks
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


class _Rows:
    """What the blocks have held so far."""

    def __init__(self) -> None:
        self.count = 0
        self.labels: list[np.ndarray] = []
        self.widths: list[np.ndarray] = []
        self.has_id: list[np.ndarray] = []
        self.ids: list[str] = []
        self.id_rows: list[np.ndarray] = []
        self.large: list[np.ndarray] = []
        self.blocks: list[Matrix] = []
        self.last_row_of = np.zeros(scanner.MAX_FEATURE_INDEX + 1, np.int64)

    def add(self, block: bytes) -> tuple[int, int]:
        """Returns the scanner's status and the place of a fault."""
        # The most that fit. Pages that stay unused cost nothing.
        rows, cells = len(block) // 2 + 1, len(block) // 4 + 1
        ids, row_ends = np.empty((2, rows), np.int32), np.zeros(rows + 1, np.int32)
        entries = np.empty(cells, np.int32), np.empty(cells, np.float32)
        out = scanner.Scanned(
            np.empty(rows), ids[0], ids[1], row_ends, *entries, np.empty((cells, 3)), self.last_row_of
        )
        rows, status, fault, large = scanner.scan(np.frombuffer(block, np.uint8), out, self.count)
        starts, stops, cells = out.id_starts[:rows], out.id_stops[:rows], row_ends[rows]
        new = np.flatnonzero(starts > 0)
        self.ids += [
            block[start:stop].decode().strip()
            for start, stop in zip(starts[new].tolist(), stops[new].tolist(), strict=True)
        ]
        self.id_rows.append(new + self.count)
        self.has_id.append(starts != 0)
        self.labels.append(out.labels[:rows].copy())
        self.large.append(out.large[:large].copy())
        self.widths.append(np.diff(row_ends[: rows + 1]))
        width = int(out.indices[:cells].max(initial=0)) + 1
        matrix = sparse.csr_matrix((out.values[:cells], out.indices[:cells], row_ends[: rows + 1]), (rows, width))
        self.blocks.append(matrix.toarray() if width <= _DENSE_WIDTH or 10 * cells > rows * width else matrix.copy())
        self.count += rows
        return status, fault


def read_letor(path: Path, description: Description | None, columns: Columns, optional: Collection[str]) -> RankingData:
    rows, ends_in_newline = _Rows(), True
    for block in _whole_lines(path):
        ends_in_newline = block.endswith((b"\n", b"\r"))
        status, fault = rows.add(block if ends_in_newline else block + b"\n")
        if status != scanner.OK:
            token = re.split(rb"[ \t\r\n]", block[fault : fault + 60])[0].decode(errors="replace")
            raise ValueError(f"on {_place(path, rows.count)}, {token!r} {_PROBLEMS[status]}.")
    widths = np.concatenate(rows.widths)
    if not widths.any():
        raise ValueError("found no features to read: the lines hold labels and query ids, but no index:value pairs.")
    if not ends_in_newline and len(widths) > 2 and widths[-1] < widths[0] and (widths[:-1] == widths[0]).all():
        raise ValueError(f"the file is truncated: its last line has {widths[-1]} features, and all others {widths[0]}.")
    labels, has_id = np.concatenate(rows.labels), np.concatenate(rows.has_id)
    if "label" not in optional:
        checked_values("label", labels, "its first field", partial(_place, path))
    if columns.qid not in (None, "qid") or columns.label not in (None, "label"):
        raise ValueError("LETOR text has its own labels and query ids. Leave out label= and qid=.")
    grouping = _grouping(path, rows, has_id) if has_id.any() else read_groups(path, rows.count)
    names, columns = _described(path, description, columns.without("qid", "label"), bool(has_id.any()))
    table = _table(rows, names, columns)
    layout = Layout.of(table.schema.names, columns, optional, guess=False)
    side = {role: _column(table, name) for role, name in layout.roles.items()}
    for role in side.keys() - ID_ROLES:
        checked_values(role, side[role], f"feature {layout.roles[role]!r}", partial(_place, path))
    if layout.features != table.schema.names:
        table = Encoded(Schema(layout.features).encode(table), Schema(layout.features))
    if layout.categorical:
        schema = Schema.infer(table, layout.categorical)
        table = Encoded(schema.encode(table), schema)
    return RankingData.from_rows(table.matrix, labels, grouping, table.schema, side, layout.roles)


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


def _grouping(path: Path, rows: _Rows, has_id: np.ndarray) -> Grouping:
    if not has_id.all():
        raise ValueError(f"{_place(path, int(np.argmin(has_id)))} has no qid:, though others do. Is it cut short?")
    ids, starts = np.array(rows.ids, object), np.concatenate(rows.id_rows)
    if all(re.fullmatch(r"0|[1-9][0-9]{0,17}", id_) for id_ in rows.ids):
        ids = ids.astype(np.int64)
    elif spaced := [row for row, id_ in zip(starts, rows.ids, strict=True) if re.search(r"\s\d+:", id_)]:
        raise ValueError(f"on {_place(path, spaced[0])}, a no-break space or the like joins a feature to the query id.")
    return Grouping.of(np.repeat(ids, np.diff(starts, append=rows.count)))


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


def _table(rows: _Rows, given: dict[int, str], columns: Columns) -> Encoded:
    # A sparse file may never mention a feature that the caller asks for. It is all zeros.
    asked = (int(name[1:]) for name in columns.features or () if name[:1] == "f" and name[1:].isdecimal())
    indices = [*given, *(index for index in asked if index <= scanner.MAX_FEATURE_INDEX)]
    first = 0 if rows.last_row_of[0] or 0 in indices else 1
    stop = max(*(block.shape[1] for block in rows.blocks), max(indices, default=0) + 1)
    names = [f"f{index}" for index in range(first, stop)]
    for index, name in given.items():
        names[index - first] = name
    index_of, row_of, exact = np.concatenate(rows.large).T
    # A column that is asked for may hold ids, or be meant for a model that was trained on the exact values.
    is_asked = columns.features or columns.categorical or columns.roles()
    wide = (exact != exact.astype(np.float32)).any() and bool(is_asked or _float32_merges(index_of, exact))
    matrix = _stack(rows.blocks, first, stop, np.float64 if wide else np.float32)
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
