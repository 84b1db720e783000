"""The compiled steps of a contextual bandit, which the simulator and the live objects share.

Each algorithm registers its own `chances` and `learn`, for the type of its learner's `arrays`.
"""

from typing import Any

import numpy as np

from quietarm._jit import generic, kernel, lean
from quietarm._random import scramble


@generic
def chances(
    state: Any, site: int, rows: np.ndarray, allowed: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Write each action's probability into `out`. `work` is (actions + 2, WORK)."""
    raise NotImplementedError


@generic
def learn(state: Any, site: int, model: int, row: np.ndarray, reward: float, cost: float) -> bool:
    """Take a scaled record, and say whether the site asks for a sync.

    `cost` is where the cost fell in its range, from 0 to 1. A `model` of -1 teaches nothing.
    """
    raise NotImplementedError


@kernel
def learn_records(state: Any, models: Any, rows: Any, rewards: Any, costs: Any) -> None:
    """Learn records at the first site."""
    for i in range(len(rows)):
        learn(state, 0, models[i], rows[i], rewards[i], costs[i])


@lean
def add_predictions(rows: np.ndarray, filled: int, odds: np.ndarray) -> None:
    """End each action's row with the mean of the predicted log `odds`, and its own above that.

    Rows past those that are `filled` get the first row's features.
    """
    last, mean = rows.shape[1] - 1, 0.0
    for action in range(len(rows)):
        mean += odds[action] / len(rows)
    for action in range(len(rows)):
        for j in range(last - 1 if action >= filled else 0):
            rows[action, j] = rows[0, j]
        rows[action, last - 1], rows[action, last] = mean, odds[action] - mean


@lean
def mix_uniform(probabilities: np.ndarray, allowed: np.ndarray, share: float) -> None:
    """Spread `share` of the probability evenly over the allowed actions."""
    if share > 0:
        count = 0
        for action in range(len(allowed)):
            count += allowed[action]
        for action in range(len(allowed)):
            even = allowed[action] / count
            probabilities[action] += share * (even - probabilities[action])


@lean
def pick(probabilities: np.ndarray, seed: int, site: int, id: int) -> int:
    """Draw an action. The draw is fixed by the decision's id, so no one shifts another's luck."""
    word = scramble(scramble(np.uint64(seed) + np.uint64(site)) + np.uint64(id))
    left = float(word >> np.uint64(11)) / 2.0**53
    chosen = 0
    for action in range(len(probabilities)):
        if probabilities[action] > 0:
            chosen = action
            left -= probabilities[action]
            if left < 0:
                break
    return chosen
