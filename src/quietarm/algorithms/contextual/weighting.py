"""Scaling integer sums down, so that noise of a fixed size protects them better.

Sums times a weight w, rounded down, have w times the sensitivity, plus two things that do not
shrink with it: at most 1 for rounding in each sum that a person moves, and the slack that noise in
shares is calibrated with. A weight below 1 is lowered by `room`, which covers both.
"""

import math

import numpy as np

# A weight is a whole number of steps, of which this many make 1.
WHOLE = 2**16


def room(size: int, shares: int) -> float:
    """A bound on what does not shrink, as a share of the sensitivity of `size` sums."""
    return 1e-4 + 3e-7 * shares * math.sqrt(size)


def split_weights(most: float, second: np.ndarray, room: float) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of weights whose squares add up to at most `most`², and have the shares `second`.

    >>> [(each / WHOLE).round(2).tolist() for each in split_weights(1, np.array([0, 0.36]), 0.01)]
    [[1.0, 0.79], [0.0, 0.59]]
    """
    weights = most * np.sqrt([1 - second, second])
    steps = (WHOLE * np.where(weights == 1, 1, np.maximum(weights - room, 0))).astype(np.int64)
    return steps[0], steps[1]


def weighted(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row of `sums` times its weight, rounded down. It cannot overflow."""
    high, low = np.divmod(sums, WHOLE)
    return high * weights[:, None] + low * weights[:, None] // WHOLE
