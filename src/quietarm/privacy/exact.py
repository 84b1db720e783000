"""Composing one Gaussian with mechanisms of pure ε exactly, which costs less than adding their ε.

Randomised response at the same ε dominates any pure mechanism (Kairouz, Oh and Viswanath, 2015),
and its privacy loss is +ε or -ε. So δ is a mean, over those signs, of the Gaussian's δ at the ε
that they leave. That also holds when the mechanisms are interleaved (Vadhan and Zhang, 2023).
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

_MOST_PARTS = 10  # Any more are added up, which can only overstate the loss.
_SAFE = 1 - 1e-8


def composed_delta(epsilon: float, shift: float, pure: Sequence[float]) -> float:
    """δ at this ε, for a normal that is moved by `shift` deviations, with these pure parts."""
    parts, outcomes = sorted(filter(None, pure), reverse=True), [(epsilon, 1.0)]
    for part in [*parts[:_MOST_PARTS], *filter(None, [sum(parts[_MOST_PARTS:])])]:
        up = 1 / (1 + math.exp(-part))
        outcomes = [
            pair
            for left, chance in outcomes
            for pair in ((left - part, chance * up), (left + part, chance * (1 - up)))
        ]
    return sum(chance * _gaussian_delta(left, shift) for left, chance in outcomes)


def _gaussian_delta(epsilon: float, shift: float) -> float:
    above, below = (
        math.erfc((epsilon / shift + side * shift / 2) / math.sqrt(2)) / 2 for side in (-1, 1)
    )
    # Cutting ε off only overstates δ, and the allowance is far above the rounding of erfc.
    return above * (1 + 1e-11) - math.exp(min(epsilon, 500)) * below + 1e-300


def ends_of(holds: Callable[[float], bool], low: float, high: float) -> tuple[float, float]:
    """Two close numbers between which something that `holds` at `low` ceases to."""
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low, high


@lru_cache(maxsize=256)
def composed_epsilon(shift: float, delta: float, pure: tuple[float, ...], most: float) -> float:
    """The least ε, up to one that is known to hold, at which `composed_delta` is within δ."""
    return ends_of(lambda epsilon: composed_delta(epsilon, shift, pure) > delta, 0.0, most)[1]


@lru_cache(maxsize=256)
def epsilon_beside(epsilon: float, delta: float, pure: tuple[float, ...]) -> float:
    """The ε, at this δ, of the least Gaussian noise that fits into (ε, δ) with the pure parts."""
    most = 2 * math.sqrt(epsilon) + epsilon / math.sqrt(-math.log(delta))
    shift = ends_of(lambda shift: composed_delta(epsilon, shift, pure) <= delta, 0.0, most)[0]
    own = ends_of(lambda own: composed_delta(own, shift * _SAFE, ()) > delta, 0.0, epsilon)[0]
    return max(own * _SAFE, epsilon - sum(pure))
