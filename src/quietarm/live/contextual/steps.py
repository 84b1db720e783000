"""The compiled halves of `decide` and `feedback`, for one decision or many."""

from typing import Any

import numpy as np

from quietarm._jit import kernel
from quietarm.algorithms.contextual.kernels import (
    add_predictions,
    chances,
    learn,
    mix_uniform,
    pick,
)
from quietarm.algorithms.linear.sums import scale_rows
from quietarm.policies.contextual.interface import WORK

# A ticket is a row of floats: these fields, and then the chosen action's scaled features.
ACTION, PROBABILITY, COVERED, FEATURES = range(4)


@kernel
def decide_rows(
    state: Any,
    draw: tuple[int, int, int],
    settings: tuple[float, float, float, bool],
    raw: np.ndarray,
    predicted: np.ndarray | None,
    allowed: np.ndarray,
    probabilities: np.ndarray,
    tickets: np.ndarray,
) -> int:
    """Fill in a ticket for each of `raw`. Gives the first that is not finite, or -1.

    `allowed` and `probabilities` have a row for each decision, or one row for all.
    """
    seed, site, first_id = draw
    max_norm, constant, uniform, shorten = settings
    count = raw.shape[1] if predicted is None else allowed.shape[1]
    rows = np.empty((count, tickets.shape[1] - FEATURES))
    work = np.empty((allowed.shape[1] + 2, WORK))
    for i in range(len(raw)):
        if not scale_rows(raw[i], max_norm, constant, rows, shorten):
            return i
        if predicted is not None:
            add_predictions(rows, raw.shape[1], predicted[i])
        offered, out = allowed[i % len(allowed)], probabilities[i % len(probabilities)]
        chances(state, site, rows, offered, work, out)
        mix_uniform(out, offered, uniform)
        action = pick(out, seed, site, first_id + i)
        tickets[i, ACTION], tickets[i, PROBABILITY], tickets[i, COVERED] = action, out[action], 1.0
        for j in range(rows.shape[1]):
            tickets[i, FEATURES + j] = rows[action % len(rows), j]
    return -1


@kernel
def learn_rows(
    state: Any, site: int, per_arm: bool, tickets: np.ndarray, outcomes: np.ndarray
) -> tuple[int, bool]:
    """Learn until the site asks for a sync. Gives how many were learnt, and whether it asked.

    A row of `outcomes` is a scaled reward and, under a budget, where the cost fell in its range.
    """
    for i in range(len(tickets)):
        model = int(tickets[i, ACTION]) * per_arm if tickets[i, COVERED] else -1
        if learn(state, site, model, tickets[i, FEATURES:], outcomes[i, 0], outcomes[i, -1]):
            return i + 1, True
    return len(tickets), False
