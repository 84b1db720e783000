"""Choosing a set of arms: each voter takes the best feasible set by its own scores.

A set's probability is the share of the voters who take exactly that set.
"""

from typing import Any

import numpy as np

from quietarm._jit import kernel, lean
from quietarm.constraints import Constraint
from quietarm.constraints.search import greedy
from quietarm.constraints.structure import Structure


@lean
def mark_best(
    structure: Structure, scores: Any, allowed: Any, chosen: np.ndarray, marks: np.ndarray
) -> None:
    """Mark, for each row of `scores`, the feasible set of allowed arms with the largest total."""
    for row in range(len(scores)):
        for arm in range(scores.shape[1]):
            marks[row, arm] = False
        for i in range(greedy(structure, scores[row], allowed, chosen)):
            marks[row, chosen[i]] = True


@lean
def share_of(marks: np.ndarray, wanted: np.ndarray) -> float:
    """The share of the rows that mark exactly the `wanted` arms."""
    votes = 0
    for row in range(len(marks)):
        same = True
        for arm in range(len(wanted)):
            same &= marks[row, arm] == wanted[arm]
        votes += same
    return votes / len(marks)


@kernel
def _best_sets(structure: Structure, scores: Any, allowed: Any, chosen: Any, marks: Any) -> None:
    mark_best(structure, scores, allowed, chosen, marks)


def best_sets(constraint: Constraint, scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Marks each row's best feasible set."""
    marks, chosen = np.empty(scores.shape, bool), np.empty(constraint.max_size, np.int64)
    _best_sets(constraint.structure(), np.ascontiguousarray(scores), allowed, chosen, marks)
    return marks
