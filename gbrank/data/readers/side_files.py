"""The files that LightGBM keeps beside its data: FILE.query, FILE.weight, FILE.position and FILE.init."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gbrank.core.query_ids import Grouping
from gbrank.core.roles import refuse_conflicts
from gbrank.data.ranking_data import RankingData
from gbrank.data.readers.columns import checked_values


def beside(path: Path, suffix: str) -> Path | None:
    """train.txt.query, also for train.txt.gz."""
    names = path.name, path.name.removesuffix(".gz")
    return next((found for name in names if (found := path.with_name(name + suffix)).is_file()), None)


def _cells(path: Path) -> dict[int, str]:
    lines = enumerate(map(str.strip, path.read_text("utf-8-sig").splitlines()), 1)
    return {number: line for number, line in lines if line}


def read_numbers(path: Path) -> np.ndarray:
    """A file with one number on each line."""
    numbers = []
    for number, cell in _cells(path).items():
        try:
            numbers.append(float(cell))
        except ValueError:
            raise ValueError(f"line {number} of {path.name} holds {cell[:40]!r}, not one number.") from None
    return np.array(numbers)


def _read_positions(path: Path) -> np.ndarray:
    """Whole numbers as they are. Any other names are numbered by first sight, as LightGBM does."""
    cells = np.array(list(_cells(path).values()), object)
    try:
        numbers = cells.astype(float)
    except ValueError:
        return Grouping.of(cells).codes()
    return numbers if ((numbers >= 0) & (numbers == numbers.round())).all() else Grouping.of(cells).codes()


def read_groups(path: Path, rows: int) -> Grouping:
    if (sizes := beside(path, ".query")) is None:
        raise ValueError(f"the rows have no qid:, and there is no {path.name}.query with the queries' sizes.")
    return Grouping.given(None, read_numbers(sizes), rows)


def with_side_files(data: RankingData, path: Path) -> RankingData:
    """A column that has the role already comes first, as in LightGBM."""
    files = (
        ("weight", "weight", read_numbers),
        ("position", "position", _read_positions),
        ("init_score", "init", read_numbers),
    )
    for role, suffix, reader in files:
        if role not in data.columns and (file := beside(path, f".{suffix}")):
            if len(values := reader(file)) != len(data.labels):
                raise ValueError(f"{file.name} holds {len(values):,} values, but there are {len(data.labels):,} rows.")
            values = checked_values(role, values, file.name, lambda row: f"line {list(_cells(file))[row]}")
            data = replace(data.with_columns(**{role: values[data.source_rows]}), roles=data.roles | {role: file.name})
            refuse_conflicts(data.targets.side)
    return data
