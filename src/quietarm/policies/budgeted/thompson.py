"""The default: Thompson sampling on batched releases.

Each round draws every arm's reward and cost from its posterior and plays the set with the best
ratio. With a horizon it plays the best mixture that spreads the money over the rounds left, where
the money left is estimated from releases.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm._random import bits, uniform
from quietarm.constraints.search import best_ratio
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.beliefs import update_beliefs
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.policies.budgeted.pacing import paced_set
from quietarm.releases.arms import COST, ArmReleases, Campaign

# Exploration needs no exact normal, and a table is ten times quicker.
_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 1024) for i in range(1024)])
_MEAN, _DEVIATION, _FLOOR, _SAMPLE, _SCRATCH = range(5)
_RATIO, _UPDATES = range(2)


class Thompson(NamedTuple):
    """Options, and the posteriors in the user's units, kept until the releases change."""

    width: float
    wide_share: float
    wide_width: float
    table: np.ndarray  # (5, 2, arms)
    memo: np.ndarray


def start(
    campaign: Campaign, *, width: float = 0.6, wide_share: float = 0.05, wide_width: float = 1.5
) -> Thompson:
    """Draws are `width` deviations wide, and `wide_width` in a `wide_share` of the rounds.

    Narrow draws waste little, and the wide ones keep an unlucky arm from being shut out for good.
    """
    table, memo = np.zeros((5, *campaign.low.shape)), np.array([0.0, -1.0])
    return Thompson(float(width), float(wide_share), float(wide_width), table, memo)


@kernel
def _refresh(table: np.ndarray, campaign: Campaign, releases: ArmReleases) -> None:
    update_beliefs(releases, campaign.span, table[_MEAN], table[_DEVIATION])
    for row in range(2):
        for arm in range(table.shape[2]):
            low, span = campaign.low[row, arm], campaign.span[row, arm]
            mean = table[_MEAN, row, arm]
            table[_MEAN, row, arm] = low + span * mean
            table[_DEVIATION, row, arm] *= span
            # A cost drawn as zero would make an endless ratio out of any reward.
            table[_FLOOR, row, arm] = low + span * mean * 0.1


@kernel
def _draw(table: np.ndarray, width: float, stream: np.ndarray) -> None:
    word, left = np.uint64(0), 0
    for row in range(2):
        for arm in range(table.shape[2]):
            if left == 0:
                word, left = bits(stream), 6
            step = width * _QUANTILES[word & np.uint64(1023)]
            word, left = word >> np.uint64(10), left - 1
            value = table[_MEAN, row, arm] + step * table[_DEVIATION, row, arm]
            table[_SAMPLE, row, arm] = max(value, table[_FLOOR, row, arm])


@choose.register(Thompson)
@kernel
def _choose(
    state: Thompson,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    table, memo, updates = state.table, state.memo, 0
    for arm in range(table.shape[2]):
        updates += releases.updates[arm]
    # Exact sums change every round, too little to be worth refitting each time.
    if memo[_UPDATES] < 0 or updates > memo[_UPDATES] * (1.002 if campaign.epsilon > 1e99 else 1):
        memo[_UPDATES] = updates
        _refresh(table, campaign, releases)
    wide = uniform(stream) < state.wide_share
    _draw(table, state.wide_width if wide else state.width, stream)
    sample, active = table[_SAMPLE], campaign.active
    if campaign.horizon == 0:
        count, memo[_RATIO] = best_ratio(
            structure, sample[0], sample[1], active, memo[_RATIO], chosen
        )
        return count
    money = campaign.budget
    for arm in range(table.shape[2]):
        money -= releases.pulls[arm] * table[_MEAN, COST, arm]
    rate = money / max(campaign.horizon - round_number + 1, 1)
    return paced_set(structure, sample, rate, active, uniform(stream), table[_SCRATCH, 0], chosen)


POLICY = Policy(
    name="batched-thompson", label="Default", start=start, releases="batched", paces=True
)
