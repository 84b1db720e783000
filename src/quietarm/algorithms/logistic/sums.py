"""The private sums behind the logistic policy, kept as integers.

A record is features u, of any length, and an outcome y in [0, 1]. With W = 1/(1 + ‖u‖²) it adds

    φ = W · (y, √2·yu, 1 - y, √2·(1 - y)u, uuᵀ).

For two records, let t = uᵀu' and s = yy' + (1 - y)(1 - y'), which lies in [0, 1]. Then

    φᵀφ' = WW'·(s(1 + 2t) + t²) ≥ WW'·s(1 + t)² ≥ 0,    and    ‖φ‖² ≤ W²(1 + ‖u‖²)² = 1.

So replacing a record moves the sums by at most √2 in the ℓ₂ norm, whatever the frame that gave u.
Without features, φ = (y, 1 - y) has an ℓ₁ norm of 1, and the sums move by at most 2 in that norm.
Several outcomes, and several arms for one person, share these bounds through `Blocks`' weights.
"""

import math

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.logistic.releases import UNIT, Blocks

# The part of a record's allowance that goes to its reward, where its cost is learnt too.
_REWARD_SHARE = 0.65


def blocks_for(models: int, cells: int, dim: int, *, costs: bool, plays: int, norm: int) -> Blocks:
    """A layout whose weights keep a person's whole record within 1 in the ℓ₁ or the ℓ₂ `norm`."""
    shares = (_REWARD_SHARE, 1 - _REWARD_SHARE) if costs else (1.0,)
    weights = tuple(share ** (1 / norm) for share in shares)
    return Blocks(models, cells, dim, weights, plays ** (-1 / norm))


def sensitivity(blocks: Blocks, plays: int, norm: int) -> tuple[float, int]:
    """The most that replacing one decision moves the sums, and the most sums that it moves.

    Each term is cut to an integer, which moves it by under 1.
    """
    moved = 2 * plays * blocks.block_size
    return 2 ** (1 / norm) * UNIT + moved ** (1 / norm), moved


@lean
def add_moments(
    sums: np.ndarray, at: int, u: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, play: float
) -> None:
    """Add one record to the block that starts at `at`."""
    square = 1.0
    for i in range(len(u)):
        square += u[i] * u[i]
    if not square < 1e300:
        return
    root, weight = math.sqrt(2.0), UNIT * play / square
    for outcome in range(len(weights)):
        y = min(outcomes[outcome], 1.0) if outcomes[outcome] > 0 else 0.0
        for part in (y, 1.0 - y):
            if part > 0:
                term = weight * weights[outcome] * part
                sums[at] += int(term)
                for i in range(len(u)):
                    sums[at + 1 + i] += int(term * root * u[i])
            at += 1 + len(u)
    for i in range(len(u)):
        term = weight * u[i]
        sums[at] += int(term * u[i])
        for j in range(i + 1, len(u)):
            sums[at + j - i] += int(term * root * u[j])
        at += len(u) - i
