"""Budgeted Thompson sampling (Xia et al., 2015): a ratio of Beta draws. It is not private.

Each observation is rounded to 0 or 1 at random, keeping its mean. Where several of an arm's
observations arrive between two decisions, as after a restart, the rounded count starts again from
its expected value, the exact sum.
"""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm._random import normal, uniform
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import best_scaled_ratio
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import ArmReleases, Campaign


class BetaThompson(NamedTuple):
    counts: np.ndarray  # the observations rounded so far
    sums: np.ndarray  # their sums
    ones: np.ndarray  # their sums after rounding
    table: np.ndarray


def start(campaign: Campaign) -> BetaThompson:
    return BetaThompson(
        np.zeros(len(campaign.active), np.int64), *np.zeros((3, *campaign.low.shape))
    )


@lean
def gamma(stream: np.ndarray, shape: float) -> float:
    """A gamma draw with a shape of at least 1 (Marsaglia and Tsang, 2000)."""
    centre = shape - 1 / 3
    while True:
        z = normal(stream)
        cube, coin = (1 + z / math.sqrt(9 * centre)) ** 3, uniform(stream)
        if cube > 0 and (
            coin < 1 - 0.0331 * z**4
            or math.log(coin) < z * z / 2 + centre * (1 - cube + math.log(cube))
        ):
            return centre * cube


@choose.register(BetaThompson)
@lean
def _choose(
    state: BetaThompson,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    for arm in range(len(state.counts)):
        count = releases.counts[arm]
        for row in range(2):
            total = releases.sums[row, arm]
            if count == state.counts[arm] + 1:
                state.ones[row, arm] += uniform(stream) < total - state.sums[row, arm]
            elif count != state.counts[arm]:
                state.ones[row, arm] = total
            state.sums[row, arm] = total
            ones = min(max(state.ones[row, arm], 0.0), count)
            yes, no = gamma(stream, 1 + ones), gamma(stream, 1 + count - ones)
            state.table[row, arm] = yes / (yes + no)
        state.counts[arm] = count
    return best_scaled_ratio(structure, campaign, state.table, chosen)


POLICY = Policy(name="budgeted-thompson", label="Budgeted Thompson", start=start, releases="exact")
