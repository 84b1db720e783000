"""LinUCB: play the largest θ̂ᵀx + β√(xᵀV⁻¹x), where V is Σxxᵀ plus a regulariser."""

import math

import numpy as np

from quietarm._jit import kernel

# The chance that the confidence set misses the true weights (α).
FAILURE = 0.05


@kernel
def confidence_width(log_volume: float, bias: float) -> float:
    """β, from the growth of ln det V over the regulariser's, for rewards in [-1, 1]."""
    return math.sqrt(2 * math.log(2 / FAILURE) + max(log_volume, 0.0)) + bias


@kernel
def most_optimistic(
    inverse: np.ndarray, weights: np.ndarray, width: float, rows: np.ndarray, allowed: np.ndarray
) -> int:
    """The first allowed action with the largest upper bound."""
    chosen, best = -1, -np.inf
    for action in range(len(allowed)):
        if allowed[action]:
            model = action if len(inverse) > 1 else 0
            row = action if len(rows) > 1 else 0
            mean = variance = 0.0
            for i in range(rows.shape[1]):
                half = 0.5 * inverse[model, i, i] * rows[row, i]
                for j in range(i):
                    half += inverse[model, i, j] * rows[row, j]
                variance += 2 * half * rows[row, i]
                mean += weights[model, i] * rows[row, i]
            bound = mean + width * math.sqrt(max(variance, 0.0))
            if chosen < 0 or bound > best:
                chosen, best = action, bound
    return chosen


@kernel
def regress(
    inverse: np.ndarray, weights: np.ndarray, features: np.ndarray, reward: float, gain: np.ndarray
) -> float:
    """Add a record to one model's V⁻¹ and θ̂ (Sherman-Morrison). Gives the growth of ln det V."""
    dim = len(features)
    variance, error = 0.0, reward
    for i in range(dim):
        total = 0.0
        for j in range(dim):
            total += inverse[i, j] * features[j]
        gain[i] = total
        variance += total * features[i]
        error -= weights[i] * features[i]
    shrink = 1 / (1 + max(variance, 0.0))
    for i in range(dim):
        weights[i] += gain[i] * error * shrink
        for j in range(dim):
            inverse[i, j] -= gain[i] * gain[j] * shrink
    return -math.log(shrink)
