"""Matrices of labelling errors for YetiRank: `confusion[a][u]` is the chance that label a has true grade u."""

from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers, check_count, require
from gbrank.core.targets import Targets

MAX_GRADES = 256


def neighbor_confusion(grades: int, rate: float) -> np.ndarray:
    """Each label is wrong with chance `rate`, shared equally between the grades next to it."""
    check_count("grades", grades, 2, MAX_GRADES)
    if not 0 <= rate < 1:
        raise ValueError(f"rate must be at least 0 and below 1, got {rate!r}.")
    neighbors = np.eye(grades, k=1) + np.eye(grades, k=-1)
    return (1 - rate) * np.eye(grades) + rate * neighbors / neighbors.sum(axis=1, keepdims=True)


def estimate_confusion(first: Any, second: Any, grades: int | None = None) -> np.ndarray:
    """The matrix from rows that were labelled twice, by two independent and equally good judges.

    Both labels can be wrong, so their disagreements show two steps of error: first label to truth, and truth to second
    label. Taking a label a with true grade u to be as common as the reverse makes the two steps alike, so one step is
    the square root of the matrix of agreements.
    """
    first = as_numbers(first, "the first labels")
    second = as_numbers(second, "the second labels", len(first))
    if len(first) == 0:
        raise ValueError("There are no labels.")
    grades = grades or int(min(max(first.max(), second.max(), 1) + 1, MAX_GRADES))
    check_count("grades", grades, 2, MAX_GRADES)
    counts = np.zeros((grades, grades))
    np.add.at(counts, (_as_grades(first, grades), _as_grades(second, grades)), 1)
    counts = counts + counts.T + np.eye(grades)  # One agreement each, so that an unseen grade counts as right.
    root_mass = np.sqrt(counts.sum(axis=1))
    values, vectors = np.linalg.eigh(counts / np.outer(root_mass, root_mass))
    one_step = ((vectors * np.sqrt(values.clip(0))) @ vectors.T * root_mass).clip(0)
    return one_step / one_step.sum(axis=1, keepdims=True)


def as_confusion(confusion: Any) -> tuple[tuple[float, ...], ...]:
    """A checked matrix, in a form that can be hashed and compared."""
    rows = [as_numbers(row, f"confusion row {a}", len(confusion), "grade") for a, row in enumerate(confusion)]
    check_count("The number of grades in confusion", len(rows), 2, MAX_GRADES)
    matrix = np.array(rows, np.float64)
    require(matrix.min(axis=1) >= 0, matrix, "confusion's entries", "0 or more")
    require(abs(matrix.sum(axis=1) - 1) < 1e-3, matrix, "confusion's rows", "chances that add up to 1")
    return tuple(map(tuple, matrix.tolist()))


def signed_certainty(confusion: Any, targets: Targets) -> np.ndarray:
    """c(a, b), the chance that a row labelled a is truly better than one labelled b; -c(b, a) where b > a."""
    if targets.propensity is not None:
        raise ValueError("confusion= is for graded labels and propensity= is for clicks. Give one of them.")
    matrix = np.array(confusion)
    _as_grades(targets.labels, len(matrix))
    certainty = np.tril(matrix @ np.tri(len(matrix), k=-1) @ matrix.T, k=-1)
    return (certainty - certainty.T).astype(np.float32)


def _as_grades(labels: np.ndarray, grades: int) -> np.ndarray:
    known = (labels >= 0) & (labels < grades) & (labels == np.floor(labels))
    require(known, labels, "labels", f"whole numbers from 0 to {grades - 1}, the confusion matrix's grades")
    return labels.astype(np.intp)
