"""Confidence intervals for means of importance-weighted terms.

Such terms are skewed: a log that happens to lack a few large ones has both a low mean and a low
variance, so the usual mean ± 1.96 standard errors covers far too seldom. Wilson's interval for a
proportion cures this by using the variance at the value being tested. The same is done here, to
first order: a shift Δ is ruled out when Δ² > z² (variance + growth × Δ) / n.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    """A mean reward per decision, with its interval. An end that one row cannot fix is infinite.

    >>> 0.5 in Estimate(value=0.4, low=0.3, high=0.6)
    True
    """

    value: float
    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


class Room(NamedTuple):
    """How much each term would rise and fall if its reward were the best and the worst seen."""

    up: np.ndarray
    down: np.ndarray


def half_width(variance: float, growth: float, rows: float, z: float, extra: float = 0.0) -> float:
    """The largest Δ with Δ² ≤ z² (variance + growth × Δ) / rows + extra²."""
    lean = z * z * growth / rows / 2
    return lean + math.sqrt(lean * lean + z * z * variance / rows + extra * extra)


def _growth(centred: np.ndarray, moves: np.ndarray) -> float:
    """Variance gained per unit of mean, as a small share of the terms make these moves."""
    shift = abs(float(moves.sum()))
    return float(2 * (centred @ moves) + moves @ moves) / shift if shift else 0.0


def mean_interval(
    terms: np.ndarray, room: Room | None, *, level: float, effective_rows: float
) -> Estimate:
    """The mean of independent terms, with an interval.

    On each side the variance grows at the faster of two rates: that which the terms' own skew
    implies, and that of turning a few rewards into the most extreme one seen.
    """
    rows, value = len(terms), float(terms.mean())
    if rows < 2:
        return Estimate(value, -math.inf, math.inf)
    centred = terms - value
    squares = float(centred @ centred)
    skew = float((centred * centred) @ centred) / squares if squares else 0.0
    up, down = skew, -skew
    if room is not None:
        up, down = max(up, _growth(centred, room.up)), max(down, _growth(centred, room.down))
    z = float(stdtrit(max(effective_rows - 1, 1), (1 + level) / 2))
    below, above = (half_width(squares / (rows - 1), growth, rows, z) for growth in (down, up))
    return Estimate(value, value - below, value + above)
