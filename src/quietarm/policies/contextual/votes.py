"""Scoring actions with many models at once, and turning their votes into exact probabilities."""

import numpy as np

from quietarm._jit import lean
from quietarm.policies.contextual.interface import WORK

VOTERS = WORK


@lean
def score(
    voters: np.ndarray, model: int, rows: np.ndarray, row: int, work: np.ndarray, at: int
) -> None:
    """Write each voter's score of a row into `work[at]`. One weight beyond the row is an offset."""
    count, dim = work.shape[1], rows.shape[1]
    for v in range(count):
        work[at, v] = voters[model, dim, v] if voters.shape[1] > dim else 0.0
    # Four features a pass, with the voters innermost, is twice as fast as one.
    for j in range(0, dim - 3, 4):
        a, b, c, d = rows[row, j], rows[row, j + 1], rows[row, j + 2], rows[row, j + 3]
        for v in range(count):
            first = a * voters[model, j, v] + b * voters[model, j + 1, v]
            work[at, v] += first + (c * voters[model, j + 2, v] + d * voters[model, j + 3, v])
    for j in range(dim - dim % 4, dim):
        a = rows[row, j]
        for v in range(count):
            work[at, v] += a * voters[model, j, v]


@lean
def count_votes(allowed: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """Write each action's share of the votes into `out`. A voter splits its vote over a tie.

    `work` holds a row of scores for each action, and two spare rows.
    """
    actions, count = len(allowed), work.shape[1]
    best, ties = actions, actions + 1
    for v in range(count):
        work[best, v], work[ties, v] = -np.inf, 0.0
    for action in range(actions):
        if allowed[action]:
            for v in range(count):
                work[best, v] = max(work[best, v], work[action, v])
    cast = 0
    for action in range(actions):
        votes = 0
        if allowed[action]:
            for v in range(count):
                votes += work[action, v] == work[best, v]
        out[action] = votes / count
        cast += votes
    if cast > count:
        for action in range(actions):
            for v in range(count):
                work[action, v] = allowed[action] and work[action, v] == work[best, v]
                work[ties, v] += work[action, v]
        for action in range(actions):
            share = 0.0
            for v in range(count):
                share += work[action, v] / work[ties, v]
            out[action] = share / count
