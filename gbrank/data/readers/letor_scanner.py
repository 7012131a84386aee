"""A compiled scanner for lines of `label qid:ID index:value ... # comment`."""

from typing import NamedTuple

import numpy as np

from gbrank.simd.jit import entry, jit
from gbrank.simd.memory import Pointer, at

MAX_FEATURE_INDEX = 2_000_000
OK, BAD_LABEL, BAD_FEATURE, LARGE_INDEX, REPEATED_INDEX, BAD_QID = range(6)

_NEWLINE, _RETURN, _SPACE, _TAB, _HASH, _COLON, _POINT, _MINUS, _PLUS, _ZERO = b"\n\r \t#:.-+0"
_E, _N, _A, _U, _L, _Q, _I, _D = b"enaulqid"
_LOWER = 0x20
_COARSE = 2.0**17  # From here on, float32 cannot tell hundredths apart.
_POWERS = 10.0 ** np.arange(309)
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Scanned(NamedTuple):
    """Room for a block's rows. A row's id is `text[id_starts[row] : id_stops[row]]`; a start of -1 repeats one."""

    labels: np.ndarray
    id_starts: np.ndarray
    id_stops: np.ndarray
    comment_starts: np.ndarray  # 0 for a row without a comment.
    row_ends: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    large: np.ndarray  # The entries that are too large for float32 to be trusted: index, row and exact value.
    last_row_of: np.ndarray  # For each feature index, the last row that held it, counted from 1 over all blocks.

    @classmethod
    def room_for(cls, size: int, last_row_of: np.ndarray) -> "Scanned":
        """The most that fit in `size` bytes. Pages that stay unused cost nothing."""
        rows, cells = size // 2 + 1, size // 4 + 1
        starts, stops, comments, row_ends = np.zeros((4, rows + 1), np.int32)
        entries = np.empty(cells, np.int32), np.empty(cells, np.float32), np.empty((cells, 3))
        return cls(np.empty(rows), starts, stops, comments, row_ends, *entries, last_row_of)


@jit
def _ends_token(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _NEWLINE) | (byte == _RETURN) | (byte == _HASH)


@jit
def _skip_blanks(text: Pointer, i: int) -> int:
    while (text[i] == _SPACE) | (text[i] == _TAB):
        i += 1
    return i


@jit
def _digits(text: Pointer, i: int, value: float) -> tuple[float, int]:
    while (text[i] >= _ZERO) & (text[i] <= _ZERO + 9):
        value, i = value * 10 + (text[i] & 15), i + 1
    return value, i


@jit
def _missing(text: Pointer, i: int) -> int:
    """Where na, nan or null ends, if it starts at i."""
    if text[i] | _LOWER != _N:
        return i
    if text[i + 1] | _LOWER == _A:
        return i + 2 + (text[i + 2] | _LOWER == _N)
    return i + 4 * (text[i + 1] | _LOWER == _U and text[i + 2] | _LOWER == _L and text[i + 3] | _LOWER == _L)


@jit
def _is_qid(text: Pointer, i: int) -> bool:
    return (
        text[i] | _LOWER == _Q and text[i + 1] | _LOWER == _I and text[i + 2] | _LOWER == _D and text[i + 3] == _COLON
    )


@jit
def _number(text: Pointer, i: int) -> tuple[float, int]:
    """The number at i and where it ends; infinity if there is none."""
    sign = -1.0 if text[i] == _MINUS else 1.0
    start = i + ((text[i] == _MINUS) | (text[i] == _PLUS))
    value, i = _digits(text, start, 0.0)
    digits, exponent = i - start, 0
    if text[i] == _POINT:
        value, stop = _digits(text, i + 1, value)
        digits, exponent, i = digits + stop - i - 1, i + 1 - stop, stop
    if digits == 0:
        stop = _missing(text, i)
        return (np.nan, stop) if start == i < stop and _ends_token(text[stop]) else (np.inf, i)
    if text[i] | _LOWER == _E:
        start = i + 1 + ((text[i + 1] == _MINUS) | (text[i + 1] == _PLUS))
        power, stop = _digits(text, start, 0.0)
        if stop > start:
            exponent, i = exponent + int(min(power, 999.0)) * (-1 if text[i + 1] == _MINUS else 1), stop
    value = value / _POWERS[min(-exponent, 308)] if exponent < 0 else value * _POWERS[min(exponent, 308)]
    return (sign * value if _ends_token(text[i]) and value <= _FLOAT32_MAX else np.inf), i


@jit
def _same_text(text: Pointer, start: int, stop: int, other_start: int, other_stop: int) -> bool:
    if stop - start != other_stop - other_start:
        return False
    for offset in range(stop - start):  # noqa: SIM110 (Numba compiles no generators)
        if text[start + offset] != text[other_start + offset]:
            return False
    return True


@entry
def scan(block: np.ndarray, out: Scanned, rows_before: int) -> tuple[int, int, int, int]:
    """Scan a block that ends in a newline. Returns the rows, a status, where a fault starts, and the large entries."""
    text, size, i, row, count, large, id_start, id_stop = at(block, 0), len(block), 0, 0, 0, 0, 0, 0
    indices, values, last_row_of = at(out.indices, 0), at(out.values, 0), at(out.last_row_of, 0)
    while i < size:
        token = i = _skip_blanks(text, i)
        if not _ends_token(text[i]):
            out.labels[row], i = _number(text, i)
            if _is_qid(text, token) or (text[i] == _COLON and i > token):
                out.labels[row], i = np.nan, token
            elif not np.isfinite(out.labels[row]):
                return row, BAD_LABEL, token, large
            token = i = _skip_blanks(text, i)
            out.id_starts[row] = out.id_stops[row] = 0
            if _is_qid(text, i):
                while not _ends_token(text[i]):
                    i += 1
                if i == token + 4:
                    return row, BAD_QID, token, large
                out.id_starts[row] = -1 if _same_text(text, token + 4, i, id_start, id_stop) else token + 4
                id_start, id_stop, out.id_stops[row] = token + 4, i, i
                token = i = _skip_blanks(text, i)
            while not _ends_token(text[i]):
                number, i = _digits(text, i, 0.0)
                if i == token or text[i] != _COLON:
                    return row, BAD_FEATURE, token, large
                if number > MAX_FEATURE_INDEX:
                    return row, LARGE_INDEX, token, large
                index = int(number)
                if last_row_of[index] == rows_before + row + 1:
                    return row, REPEATED_INDEX, token, large
                value, i = _number(text, i + 1)
                if value == np.inf:
                    return row, BAD_FEATURE, token, large
                indices[count], values[count], last_row_of[index] = index, value, rows_before + row + 1
                if abs(value) >= _COARSE:
                    out.large[large, 0], out.large[large, 1], out.large[large, 2] = index, rows_before + row, value
                    large += 1
                count += 1
                token = i = _skip_blanks(text, i)
            if text[i] == _HASH:
                out.comment_starts[row] = i + 1
            row += 1
            out.row_ends[row] = count
        while (text[i] != _NEWLINE) & (text[i] != _RETURN):
            i += 1
        i += 1
    return row, OK, 0, large
