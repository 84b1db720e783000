"""ω-UCB (Heyden, Arzamasov, Fouché and Böhm, 2024): a ratio of Wilson bounds. It is not private.

The default of `rho` is our reconstruction.
"""

import math
from typing import NamedTuple

import numpy as np

from quietarm._checks import positive
from quietarm._jit import lean
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import best_scaled_ratio, noisy_mean, try_unseen
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign


class OmegaUcb(NamedTuple):
    rho: float
    table: np.ndarray


def start(campaign: Campaign, *, rho: float = 0.25) -> OmegaUcb:
    """The bounds are z = √(2 · rho · ln t) standard deviations wide."""
    return OmegaUcb(positive(rho, "rho"), np.zeros_like(campaign.low))


@lean
def wilson(mean: float, count: int, z_squared: float, side: int) -> float:
    """The upper (side 1) or lower (side -1) root p of count · (mean - p)² = z² · p(1 - p)."""
    half = math.sqrt(z_squared * (count * max(mean * (1 - mean), 0.0) + z_squared / 4))
    return max(count * mean + z_squared / 2 + side * half, 0.0) / (count + z_squared)


@choose.register(OmegaUcb)
@lean
def _choose(
    state: OmegaUcb,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """The best ratio of rewards' upper bounds to costs' lower bounds."""
    table = state.table
    count = try_unseen(structure, campaign, releases, table[REWARD], chosen)
    if count:
        return count
    z_squared = 2 * state.rho * math.log(round_number)
    for arm in range(table.shape[1]):
        count = max(releases.counts[arm], 1)
        table[REWARD, arm] = wilson(noisy_mean(releases, REWARD, arm), count, z_squared, 1)
        table[COST, arm] = wilson(noisy_mean(releases, COST, arm), count, z_squared, -1)
    return best_scaled_ratio(structure, campaign, table, chosen)


POLICY = Policy(name="omega-ucb", label="ω-UCB", start=start, releases="exact")
