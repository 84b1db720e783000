"""Confidence intervals for means of importance-weighted terms.

Such terms are skewed: a log that happens to lack a few large ones has both a low mean and a low
variance, so the usual mean ± 1.96 standard errors covers far too seldom. Wilson's interval for a
proportion cures this by using the variance at the value being tested. The same is done here, to
first order: a shift Δ is ruled out when Δ² > z² (variance + growth × Δ) / n.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

# Terms, and how far each would rise and fall if its reward were the best and the worst seen.
Terms = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """A mean reward per decision, with its interval. An end that one row cannot fix is infinite.

    Attributes:
        value: The estimate.
        low: The interval's low end.
        high: Its high end.

    >>> 0.5 in Estimate(value=0.4, low=0.3, high=0.6)
    True
    """

    value: float
    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


def parts(rows: int, width: int = 1) -> Iterator[slice]:
    """Slices of the rows, short enough that arrays this wide stay in the processor's cache."""
    step = min(max(2**19 // width, 1), 2**14)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def dot(first: np.ndarray, second: np.ndarray) -> float:
    """The inner product. `@` wakes BLAS's threads, which costs far more than the sum."""
    return float(np.einsum("i,i", first, second))


def half_width(variance: float, growth: float, rows: float, z: float, extra: float = 0.0) -> float:
    """The largest Δ with Δ² ≤ z² (variance + growth × Δ) / rows + extra²."""
    lean = z * z * growth / rows / 2
    return lean + math.sqrt(lean * lean + z * z * variance / rows + extra * extra)


def mean_interval(
    terms_of: Callable[[slice], Terms], rows: int, *, level: float, effective_rows: float
) -> Estimate:
    """The mean of independent terms, which are asked for a slice at a time, with an interval.

    On each side the variance grows at the faster of two rates: that which the terms' own skew
    implies, and that of turning a few rewards into the most extreme one seen.
    """
    sums, origin = np.zeros((3, 3)), None
    for part in parts(rows):
        terms, *moves = terms_of(part)
        origin = float(terms.mean()) if origin is None else origin  # Keeps the sums accurate.
        t = terms - origin
        sums[0] += t.sum(), dot(t, t), dot(t * t, t)
        sums[1:] += [(move.sum(), dot(move, t), dot(move, move)) for move in moves]
    (first, second, third), *sides = (sums / rows).tolist()
    value, variance = (origin or 0.0) + first, max(second - first**2, 0.0)
    if rows < 2:
        return Estimate(value, -math.inf, math.inf)
    skew = (third - 3 * first * second + 2 * first**3) / variance if variance else 0.0
    z, widths = float(stdtrit(max(effective_rows - 1, 1), (1 + level) / 2)), []
    for own, (shift, product, square) in zip((skew, -skew), sides, strict=True):
        moved = (2 * (product - first * shift) + square) / abs(shift) if shift else 0.0
        widths.append(half_width(variance * rows / (rows - 1), max(own, moved), rows, z))
    return Estimate(value, value - widths[1], value + widths[0])
