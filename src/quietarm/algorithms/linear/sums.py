"""The private sums behind a linear model, kept on an integer grid.

A record is features x with ‖x‖ ≤ 1 and a reward y in [-1, 1]. A longer x is scaled down together
with its y, which gives the record less weight and biases nothing. Both are cut towards zero onto a
grid, which keeps those bounds, so every product is an exact integer and rounding adds nothing to
the sensitivity. An entry above the diagonal of xxᵀ stands for two, so it has 7/5 < √2 times the
weight of the others. Replacing (x, y) by (x', y') then moves the sums by a squared norm of at most

    ‖xxᵀ - x'x'ᵀ‖² + ‖xy - x'y'‖² ≤ (2 - 2t²) + (2 + 2t) ≤ 4.5,    where t = |xᵀx'|.

A record may also move to another arm's model (at most 4), or be left out (at most 2).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.releases.linear import LinearReleases, ModelShape

STEPS = 2048
_PLAIN, _MIRRORED = 5, 7
_LONGEST = 1e6  # a row that is not shortened still stays finite
# What x = y = 1 adds to the diagonal of Σxxᵀ, and to Σxy.
UNIT = _PLAIN * STEPS**2
SENSITIVITY = math.sqrt(4.5) * UNIT


class Scaling(NamedTuple):
    """The declared map from a user's features and rewards to records."""

    max_norm: float
    constant: float  # the value of an added last feature, or 0 if there is no intercept
    low: float
    high: float
    centre: float
    spread: float

    @property
    def feature_factor(self) -> float:
        """What features no longer than `max_norm` are multiplied by."""
        return math.sqrt(1 - self.constant**2) / self.max_norm

    def rewards(self, raw: np.ndarray) -> np.ndarray:
        """Rewards clipped to their range and scaled into [-1, 1]."""
        return (np.clip(raw, self.low, self.high) - self.centre) / self.spread


def scaling_for(
    dim: int, reward_range: tuple[float, float], max_norm: float, intercept: bool
) -> Scaling:
    """Centre the rewards only with an intercept: without one, a shift can reverse a ranking."""
    low, high = reward_range
    centre = low / 2 + high / 2 if intercept else 0.0
    constant = math.sqrt(max(1 / (dim + 1), 0.1)) if intercept else 0.0
    return Scaling(max_norm, constant, low, high, centre, max(high - centre, centre - low) or 1.0)


@lean
def scale_rows(
    raw: np.ndarray, max_norm: float, constant: float, rows: np.ndarray, shorten: bool = True
) -> bool:
    """Write `raw` into `rows`, with `max_norm` as length 1. False if a value is not finite.

    Longer rows are scaled down to that, unless `shorten` is off: named features keep their values.
    """
    room = math.sqrt(1.0 - constant * constant)
    for i in range(raw.shape[0]):
        square, limit = 0.0, max_norm
        for j in range(raw.shape[1]):
            rows[i, j] = raw[i, j]
            square += raw[i, j] ** 2
        if not (square < 1e200 and max_norm > 1e-100):
            # The squares may have left the range of floats, so measure in units of the largest.
            square, limit, largest = 0.0, 1.0, max_norm
            for j in range(raw.shape[1]):
                if not math.isfinite(raw[i, j]):
                    return False
                largest = max(largest, abs(raw[i, j]))
            for j in range(raw.shape[1]):
                rows[i, j] = raw[i, j] / largest
                square += rows[i, j] ** 2
        factor = room / max(math.sqrt(square) / (1.0 if shorten else _LONGEST), limit)
        for j in range(raw.shape[1]):
            rows[i, j] *= factor
        if constant > 0:
            rows[i, raw.shape[1]] = constant
    return True


@lean
def add_record(sums: np.ndarray, model: int, features: np.ndarray, reward: float) -> None:
    """Add one record to a flat int64 vector of `ModelShape.size` sums."""
    dim = len(features)
    at = model * (dim * (dim + 3) // 2)
    square = 0.0
    for i in range(dim):
        square += features[i] ** 2
    steps = STEPS / math.sqrt(square) if square > 1 + 1e-12 else float(STEPS)
    y = int(min(max(reward, -1.0), 1.0) * steps)
    for i in range(dim):
        x = int(features[i] * steps)
        if x != 0:
            sums[at] += _PLAIN * x * x
            for j in range(i + 1, dim):
                sums[at + j - i] += _MIRRORED * x * int(features[j] * steps)
            sums[at + dim - i] += _PLAIN * x * y
        at += dim - i + 1


@cache
def entry_units(shape: ModelShape, diagonal: float = 1.0) -> np.ndarray:
    """What a real 1 is worth in each entry of the flat sums, times `diagonal` on the diagonal."""
    row, column = _places(shape.dim)
    weights = np.where(column == shape.dim, _PLAIN, float(_MIRRORED))
    weights[row == column] = _PLAIN * diagonal
    return np.tile(weights * STEPS**2, shape.models)


def unpack(sums: np.ndarray, shape: ModelShape, noise: float) -> LinearReleases:
    """Flat sums, whose entries hold noise of this standard deviation, as real matrices.

    Several sites' sums may be given as rows.
    """
    row, column = _places(shape.dim)
    values = (sums / entry_units(shape)).reshape(*sums.shape[:-1], shape.models, -1)
    both = np.zeros((*values.shape[:-1], shape.dim + 1, shape.dim + 1))
    both[..., row, column] = both[..., column, row] = values
    return LinearReleases(both[..., :-1, :-1], both[..., :-1, -1], noise / UNIT)


@cache
def _places(dim: int) -> tuple[np.ndarray, ...]:
    """Each sum's place in the upper triangle of the matrix [Σxxᵀ, Σxy]."""
    return np.nonzero(np.arange(dim)[:, None] <= np.arange(dim + 1))
