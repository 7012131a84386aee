"""Matrices of labelling errors for YetiRank: `confusion[a][u]` is the chance that label a has true grade u."""

from typing import Any

import numpy as np

from gbrank.core.checks import as_numbers, check_count, require
from gbrank.core.targets import Targets
from gbrank.simd.jit import jit
from gbrank.simd.lanes import Vector, ints
from gbrank.simd.memory import gather

MAX_GRADES = 256


def neighbor_confusion(grades: int, rate: float) -> np.ndarray:
    """Make a confusion matrix in which a wrong label is off by one grade.

    Parameters
    ----------
    grades : int
        The number of grades, from 2 to 256. Labels run from 0 to `grades - 1`.
    rate : float
        The chance that a label is wrong, at least 0 and below 1. The grades next to it share this equally.

    Returns
    -------
    array of shape (grades, grades)
        Entry [a, u] is the chance that a row labelled a has true grade u. Give it to `YetiRank` as `confusion`.

    Examples
    --------
    >>> import gbrank
    >>> gbrank.neighbor_confusion(grades=3, rate=0.2).tolist()
    [[0.8, 0.2, 0.0], [0.1, 0.8, 0.1], [0.0, 0.2, 0.8]]
    """
    check_count("grades", grades, 2, MAX_GRADES)
    if not 0 <= rate < 1:
        raise ValueError(f"rate must be at least 0 and below 1, got {rate!r}.")
    neighbors = np.eye(grades, k=1) + np.eye(grades, k=-1)
    return (1 - rate) * np.eye(grades) + rate * neighbors / neighbors.sum(axis=1, keepdims=True)


def estimate_confusion(first: Any, second: Any, grades: int | None = None) -> np.ndarray:
    """Estimate a confusion matrix from rows that two independent and equally good judges have labelled.

    Both labels can be wrong, so their disagreements show two steps of error: first label to truth, and truth to second
    label. Taking a label a with true grade u to be as common as the reverse makes the two steps alike, so one step is
    the square root of the matrix of agreements.

    Parameters
    ----------
    first, second : array-like of shape (rows,)
        Each judge's labels: whole numbers from 0.
    grades : int, optional
        The number of grades, from 2 to 256. The default is the highest label plus one.

    Returns
    -------
    array of shape (grades, grades)
        Entry [a, u] is the chance that a row labelled a has true grade u. Give it to `YetiRank` as `confusion`.

    Examples
    --------
    >>> import gbrank
    >>> gbrank.estimate_confusion([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 0]).round(2).tolist()
    [[0.83, 0.17], [0.17, 0.83]]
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
    return np.ascontiguousarray(certainty - certainty.T, np.float32)


@jit
def certainty_of(certainty: np.ndarray, a: Vector, b: Vector) -> Vector:
    """`certainty[a, b]`. Spare lanes may hold anything, so the index is clipped."""
    return gather(certainty, ints(np.minimum(np.maximum(a * len(certainty) + b, 0.0), certainty.size - 1)))


def _as_grades(labels: np.ndarray, grades: int) -> np.ndarray:
    known = (labels >= 0) & (labels < grades) & (labels == np.floor(labels))
    require(known, labels, "labels", f"whole numbers from 0 to {grades - 1}, the confusion matrix's grades")
    return labels.astype(np.intp)
