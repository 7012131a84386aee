"""Opening text files, and the files that lie beside them."""

import codecs
import gzip
from pathlib import Path
from typing import IO, Any

import numpy as np

from gbrank.core.query_ids import Grouping
from gbrank.core.roles import as_role

_HEAD_BYTES = 1 << 20


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> IO[bytes] | Any:
    return gzip.open(path) if is_compressed(path) else path.open("rb")


def first_lines(path: Path) -> list[str]:
    with open_bytes(path) as file:
        head = codecs.getincrementaldecoder("utf-8-sig")().decode(file.read(_HEAD_BYTES))
    return head.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def beside(path: Path, suffix: str) -> Path | None:
    """train.txt.query, also for train.txt.gz."""
    names = path.name, path.name.removesuffix(".gz")
    return next((found for name in names if (found := path.with_name(name + suffix)).is_file()), None)


def read_numbers(path: Path) -> np.ndarray:
    """A file with one number on each line."""
    numbers = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        try:
            numbers += [float(line)] if line.strip() else []
        except ValueError:
            raise ValueError(f"line {number} of {path.name} holds {line[:40]!r}, not one number.") from None
    return np.array(numbers)


def lightgbm_groups(path: Path, rows: int) -> Grouping:
    sizes = beside(path, ".query")
    if sizes is None:
        raise ValueError(f"the rows have no qid:, and there is no {path.name}.query with the queries' sizes.")
    return Grouping.given(None, read_numbers(sizes), rows)


def lightgbm_weights(path: Path, rows: int) -> dict[str, np.ndarray]:
    weights = beside(path, ".weight")
    return {} if weights is None else {"weight": as_role("weight", read_numbers(weights), weights.name, rows)}
