"""Opening a file, and naming it in errors."""

import codecs
import gzip
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import polars as pl

_BLOCK_BYTES = 1 << 23
_MAX_EXPANSION, _ANY_EXPANSION_BYTES = 500, 100 << 20  # Tables of numbers shrink 3 to 50 times; gzip allows 1,032.
_POLARS_PATIENCE_SECONDS = 5
_BINARY = {
    b"PK\x03\x04": "an Excel workbook (xlsx) or another zip archive. Save or unpack it as CSV or Parquet",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (xls). Save it as CSV",
    (b"ARROW1", b"\xff\xff\xff\xff"): "Feather (Arrow). End its name in .arrow",
    b"FEA1": "in Feather's first version. Save it as Feather 2 (Arrow) or Parquet",
    b"PAR1\x15": "Parquet. End its name in .parquet",
    b"\x1f\x8b": "gzipped. End its name in .gz",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed with bzip2, xz or zstd. Unpack it, or use gzip",
}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into one ValueError that names it."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{path}: the file is not UTF-8 text. Save it as UTF-8. ({error})") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path}: the file is truncated, damaged or not gzipped. ({error})") from error
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path}: {error}") from error


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def blocks(path: Path, size: int = _BLOCK_BYTES) -> Iterator[bytes]:
    """The file's bytes, unpacked and without a byte-order mark."""
    limit = max(_ANY_EXPANSION_BYTES, _MAX_EXPANSION * path.stat().st_size)
    with gzip.open(path) if is_compressed(path) else path.open("rb") as file:
        yield file.read(size).removeprefix(codecs.BOM_UTF8)
        while block := file.read(size):
            if file.tell() > limit:
                raise ValueError(f"it unpacks to over {_MAX_EXPANSION} times its size, the limit. Unpack it first.")
            yield block


def first_lines(path: Path) -> list[str]:
    head = next(blocks(path, 1 << 20))
    for start, kind in _BINARY.items():
        if head.startswith(start):  # type: ignore[arg-type]
            raise ValueError(f"the file is {kind}.")
    if b"\0\0" in head[:1000] and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE)):
        raise ValueError("the file is binary. Save it as CSV or Parquet.")
    text = codecs.getincrementaldecoder("utf-8")().decode(head)
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def require_polars() -> None:
    """Raise where polars would wait for ever: its threads do not survive a fork, and it cannot tell if they ran."""
    _try_polars(os.getpid())


@cache
def _try_polars(process: int) -> None:
    trial = threading.Thread(target=pl.read_csv, args=[b"a\n1\n"], daemon=True)
    trial.start()
    trial.join(_POLARS_PATIENCE_SECONDS)
    if trial.is_alive():
        raise RuntimeError(
            "polars does not answer, as happens in a process that was forked after polars was used. Read tables "
            'before forking, or start processes with multiprocessing.get_context("spawn").'
        )


def numbered_lines(path: Path) -> pl.DataFrame:
    """The `line` and `text` of each line that is not blank."""
    first_lines(path)  # It names a binary file's kind.
    require_polars()
    texts = pl.Series("text", b"".join(blocks(path)).splitlines(), pl.Binary)
    try:
        lines = (
            texts.cast(pl.String).str.strip_chars().to_frame().with_row_index("line", 1).filter(pl.col("text") != "")
        )
    except pl.exceptions.PolarsError as error:
        raise UnicodeError(error) from error
    if lines.is_empty():
        raise ValueError("the file is empty: it holds no rows.")
    return lines
