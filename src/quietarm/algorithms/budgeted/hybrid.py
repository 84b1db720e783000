"""The hybrid counter of Chan, Shi and Song (2011): a noisy running sum with no horizon.

When the count reaches a power of two, the items since the last one are added to a noisy base.
Between 2ᵖ and 2ᵖ⁺¹ a new binary tree with p levels covers the rest.

Claim: an item is in one base step and in at most p nodes. Let Δ/ε be the plain Laplace scale. Base
steps use 2Δ/ε and nodes use 2pΔ/ε, so each half costs ε/2 and all the sums together cost ε.
"""

import numpy as np

from quietarm._jit import kernel

# A counter is an int64 array shaped (2, SLOTS): exact sums, then noisy ones. There is one slot for
# each level of the tree, and the last is the base.
SLOTS = 44
_EXACT, _NOISY, _BASE = 0, 1, SLOTS - 1


@kernel
def _levels(count: int) -> int:
    """The p for which 2ᵖ <= count < 2ᵖ⁺¹."""
    levels = 0
    while count >> (levels + 1):
        levels += 1
    return levels


@kernel
def scale_factor(count: int) -> int:
    """The scale of the one draw that item number `count` needs, in units of Δ/ε."""
    return 2 if count & (count - 1) == 0 else 2 * _levels(count)


@kernel
def variance_factor(count: int) -> float:
    """The variance of the noise in the sum of `count` items, in units of (Δ/ε)²."""
    levels = _levels(count)
    nodes = 0
    for level in range(levels):
        nodes += (count >> level) & 1
    return 8.0 * (levels + 1 + nodes * levels**2)


@kernel
def append(counter: np.ndarray, count: int, item: int, noise: int) -> int:
    """Take item number `count` and its draw, and return the noisy sum of all items."""
    counter[_EXACT, _BASE] += item
    if count & (count - 1) == 0:
        counter[_NOISY, _BASE] += counter[_EXACT, _BASE] + noise
        counter[_EXACT, :] = 0
        return counter[_NOISY, _BASE]
    level, node = 0, item
    while not (count >> level) & 1:
        node += counter[_EXACT, level]
        counter[_EXACT, level] = 0
        level += 1
    counter[_EXACT, level], counter[_NOISY, level] = node, node + noise
    total = counter[_NOISY, _BASE]
    for higher in range(level, _levels(count)):
        total += counter[_NOISY, higher] * ((count >> higher) & 1)
    return total
