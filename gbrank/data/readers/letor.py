"""LETOR, SVMrank, RankLib and LibSVM text. An absent feature is 0, and index i is the column named "fi"."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from gbrank.core.query_ids import Grouping
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers import letor_scanner as scanner
from gbrank.data.readers.columns import ID_ROLES, Columns, Names
from gbrank.data.readers.files import lightgbm_groups, lightgbm_weights, open_bytes
from gbrank.data.schema import Encoded, Matrix, Schema

_BLOCK_BYTES = 1 << 23
_MAX_LINE_BYTES = 1 << 27
_DENSE_WIDTH = 1000  # A wider file stays sparse if under a tenth of its cells hold values.
_LINE = re.compile(r"\s*[^\s#]+\s+(qid:|\d+:[^\s:]*(\s|$))", re.IGNORECASE)
_PROBLEMS = {
    scanner.BAD_LABEL: "is not a finite number, as a label must be. Start a line of text with #",
    scanner.BAD_FEATURE: "is not index:value, with a decimal point and within float32, or the line is cut short",
    scanner.LARGE_INDEX: f"has a feature index above the limit of {scanner.MAX_FEATURE_INDEX:,}",
    scanner.REPEATED_INDEX: "repeats a feature index of that line",
    scanner.BAD_QID: "has no query id",
}


def looks_like_letor(lines: list[str]) -> bool:
    return any(_LINE.match(line) for line in lines)


class _Rows:
    """What the blocks have held so far."""

    def __init__(self) -> None:
        self.count = 0
        self.labels: list[np.ndarray] = []
        self.widths: list[np.ndarray] = []
        self.has_id: list[np.ndarray] = []
        self.ids: list[str] = []
        self.id_rows: list[np.ndarray] = []
        self.blocks: list[Matrix] = []
        self.last_row_of = np.zeros(scanner.MAX_FEATURE_INDEX + 1, np.int64)

    def add(self, block: bytes) -> tuple[int, int]:
        """Returns the scanner's status and the place of a fault."""
        # The most that fit. Pages that stay unused cost nothing.
        rows, cells = len(block) // 2 + 1, len(block) // 4 + 1
        ids, row_ends = np.empty((2, rows), np.int32), np.zeros(rows + 1, np.int32)
        entries = np.empty(cells, np.int32), np.empty(cells, np.float32)
        out = scanner.Scanned(np.empty(rows), ids[0], ids[1], row_ends, *entries, self.last_row_of)
        rows, status, fault = scanner.scan(np.frombuffer(block, np.uint8), out, self.count)
        starts, stops, cells = out.id_starts[:rows], out.id_stops[:rows], row_ends[rows]
        new = np.flatnonzero(starts > 0)
        self.ids += [
            block[start:stop].decode() for start, stop in zip(starts[new].tolist(), stops[new].tolist(), strict=True)
        ]
        self.id_rows.append(new + self.count)
        self.has_id.append(starts != 0)
        self.labels.append(out.labels[:rows].copy())
        self.widths.append(np.diff(row_ends[: rows + 1]))
        width = int(out.indices[:cells].max(initial=0)) + 1
        matrix = sparse.csr_matrix((out.values[:cells], out.indices[:cells], row_ends[: rows + 1]), (rows, width))
        self.blocks.append(matrix.toarray() if width <= _DENSE_WIDTH or 10 * cells > rows * width else matrix.copy())
        self.count += rows
        return status, fault


def read_letor(path: Path, columns: Columns) -> RankingData:
    rows, ends_in_newline = _Rows(), True
    for number, block in enumerate(_blocks(path)):
        ends_in_newline = block.endswith((b"\n", b"\r"))
        status, fault = rows.add(block if ends_in_newline else block + b"\n")
        if status != scanner.OK:
            token = block[fault : fault + 60].split()[0].decode(errors="replace")
            raise ValueError(f"on line {_line_of(path, number, fault)}, {token!r} {_PROBLEMS[status]}.")
    widths = np.concatenate(rows.widths)
    if not widths.any():
        raise ValueError("found no features to read: the lines hold labels and query ids, but no index:value pairs.")
    if not ends_in_newline and len(widths) > 2 and widths[-1] < widths[0] and (widths[:-1] == widths[0]).all():
        raise ValueError(f"the file is truncated: its last line has {widths[-1]} features, and all others {widths[0]}.")
    grouping = _grouping(path, rows)
    return _select(path, rows, grouping, columns)


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines at a time, so that memory follows the matrix and not the text."""
    with open_bytes(path) as file:
        pending = file.read(3).removeprefix(b"\xef\xbb\xbf")
        while more := file.read(_BLOCK_BYTES):
            cut = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
            if cut:
                yield b"".join((pending, memoryview(more)[:cut]))
                pending = b""
            pending += more[cut:]
            if len(pending) > _MAX_LINE_BYTES:
                raise ValueError(f"a line is longer than the limit of {_MAX_LINE_BYTES >> 20} MB.")
        if pending:
            yield pending


def _line_of(path: Path, block_number: int, offset: int) -> int:
    blocks = _blocks(path)
    before = sum(len(next(blocks).splitlines()) for _ in range(block_number))
    return before + len((next(blocks)[:offset] + b".").splitlines())


def _grouping(path: Path, rows: _Rows) -> Grouping:
    has_id = np.concatenate(rows.has_id)
    if not has_id.any():
        return lightgbm_groups(path, rows.count)
    if not has_id.all():
        raise ValueError(
            f"row {np.argmin(has_id)} (from 0, without comments) has no qid:, though others do. Is it cut short?"
        )
    ids = np.array(rows.ids, object)
    if all(re.fullmatch(r"0|[1-9][0-9]{0,17}", id_) for id_ in rows.ids):
        ids = ids.astype(np.int64)
    return Grouping.of(np.repeat(ids, np.diff(np.concatenate(rows.id_rows), append=rows.count)))


def _select(path: Path, rows: _Rows, grouping: Grouping, columns: Columns) -> RankingData:
    given = _feature_names(path)
    # A sparse file may never mention a feature that the caller asks for. It is all zeros.
    asked = [int(name[1:]) for name in columns.features or () if re.fullmatch(r"f[0-9]{1,7}", name)]
    indices = [*given, *(index for index in asked if index <= scanner.MAX_FEATURE_INDEX)]
    first = 0 if rows.last_row_of[0] or 0 in indices else 1
    stop = max(*(block.shape[1] for block in rows.blocks), max(indices, default=0) + 1)
    table = Encoded(_stack(rows.blocks, first, stop), Schema([given.get(i, f"f{i}") for i in range(first, stop)]))
    names = Names(table.schema.names)
    roles = {
        role: names.find(name, role)
        for role, name in columns.roles().items()
        if (role, name) not in (("qid", "qid"), ("label", "label"))
    }
    if "qid" in roles or "label" in roles:
        raise ValueError("LETOR text has its own labels and query ids. Leave out label= and qid=.")
    for name in (*map(roles.get, ID_ROLES), *(names.find(name, "categorical") for name in columns.categorical)):
        if name is not None and (np.abs(_column(table, name)) >= 2**24).any():
            raise ValueError(
                f"{name} holds ids of 2^24 or more, which this format's float32 merges. Use CSV or Parquet."
            )
    side = {role: _column(table, name) for role, name in roles.items()}
    features = names.features(columns, [name for role, name in roles.items() if role != "value"])
    schema = Schema(features)
    if features != table.schema.names:
        table = Encoded(schema.encode(table), schema)
    if columns.categorical:
        schema = Schema.infer(table, [names.find(name, "categorical") for name in columns.categorical])
        table = Encoded(schema.encode(table), schema)
    side = lightgbm_weights(path, rows.count) | side
    return RankingData.from_rows(table.matrix, np.concatenate(rows.labels), grouping, schema, side)


def _column(table: Encoded, name: str) -> np.ndarray:
    column = Schema([name]).encode(table)
    return (column.toarray() if sparse.issparse(column) else column)[:, 0]


def _feature_names(path: Path) -> dict[int, str]:
    """From NAME.features.json beside NAME.train, a mapping of index to name."""
    file = path.with_name(path.name.split(".")[0] + ".features.json")
    names = json.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    indexed = isinstance(names, dict) and all(
        key.isdecimal() and int(key) <= scanner.MAX_FEATURE_INDEX for key in names
    )
    if not indexed or len(set(map(str, names.values()))) < len(names):
        raise ValueError(f"{file.name} must map feature indices to distinct names.")
    return {int(index): str(name) for index, name in names.items()}


def _stack(blocks: list[Matrix], first: int, stop: int) -> Matrix:
    rows = sum(block.shape[0] for block in blocks)
    cells = sum(block.nnz if sparse.issparse(block) else block.size for block in blocks)
    if stop > _DENSE_WIDTH and 10 * cells <= rows * stop:
        parts = [sparse.csr_matrix(block) for block in blocks]
        for part in parts:
            part.resize(part.shape[0], stop)
        return sparse.vstack(parts, "csr")[:, first:].sorted_indices()
    matrix = np.zeros((rows, stop - first), np.float32)
    while blocks:  # From the end, letting go of each block as it is copied.
        block = blocks.pop()[:, first:]
        matrix[rows - block.shape[0] : rows, : block.shape[1]] = block.toarray() if sparse.issparse(block) else block
        rows -= block.shape[0]
    return matrix
