"""MRCB's and DP-UCB-INT's rule: the best ratio of Σ(ṽ + e) to Σ(c̃ - e); e = √(κ ln t / n)."""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import best_scaled_ratio, noisy_mean, try_unseen
from quietarm.policies.budgeted.interface import choose
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign


class Bounds(NamedTuple):
    """κ, the limits to which the bounds are cut, and room for the bounds."""

    kappa: float
    most_reward: float
    least_cost: float
    table: np.ndarray


@lean
def fill_bounds(state: Bounds, releases: ArmReleases, round_number: int) -> None:
    """Write each arm's upper bound on its reward, and lower bound on its cost, into the table."""
    table, width = state.table, state.kappa * math.log(round_number)
    for arm in range(table.shape[1]):
        radius = math.sqrt(width / max(releases.counts[arm], 1))
        table[REWARD, arm] = min(noisy_mean(releases, REWARD, arm) + radius, state.most_reward)
        table[COST, arm] = max(noisy_mean(releases, COST, arm) - radius, state.least_cost)


@choose.register(Bounds)
@lean
def _choose(
    state: Bounds,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    count = try_unseen(structure, campaign, releases, state.table[REWARD], chosen)
    if count:
        return count
    fill_bounds(state, releases, round_number)
    return best_scaled_ratio(structure, campaign, state.table, chosen)
