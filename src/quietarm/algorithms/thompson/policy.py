"""Thompson sampling on batched releases, which was the default of version 0.1.

Each round draws every arm's reward and cost from its posterior and plays the set with the best
ratio. With a horizon it plays the best mixture that spreads the money over the rounds left. The
money left is estimated from releases, and draws narrow as it runs out, since what is learnt late
has little time to pay.

Narrow draws and a shared prior can shut out an unusual arm for good, such as a very cheap one whose
first batch was unlucky. So a few rounds are hopeful: they take each arm at the best that its own
releases allow, and so keep to one doubtful arm until its next batch settles the matter.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from quietarm._checks import number
from quietarm._jit import lean
from quietarm._random import bits, uniform
from quietarm.algorithms.thompson.beliefs import measurement, update_beliefs
from quietarm.algorithms.thompson.pacing import MixtureSearch, new_search, paced_set
from quietarm.constraints.search import best_ratio
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign

# Exploration needs no exact normal, and a table is ten times quicker.
_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 1024) for i in range(1024)])
# A cost drawn as zero would make an endless ratio of any reward, so draws stop at this share of the
# posterior mean.
_LEAST_SHARE = 0.3
_MEAN, _DEVIATION, _MIX, _FLOOR, _SAMPLE = range(5)
_RATIO, _UPDATES = range(2)


class Thompson(NamedTuple):
    """Options, and the posteriors in the user's units, kept until the releases change."""

    width: float
    hopeful_share: float
    hope: float
    table: np.ndarray  # (5, 2, arms)
    memo: np.ndarray
    mixture: MixtureSearch


def start(
    campaign: Campaign, *, width: float = 0.8, hopeful_share: float = 0.06, hope: float = 2.0
) -> Thompson:
    """At first, draws are `width` deviations wide, and hopeful rounds reach `hope` deviations."""
    options = number(width, "width"), number(hopeful_share, "hopeful_share"), number(hope, "hope")
    arms = len(campaign.active)
    return Thompson(*options, np.zeros((5, 2, arms)), np.array([0.0, -1.0]), new_search(arms))


@lean
def _refresh(table: np.ndarray, campaign: Campaign, releases: ArmReleases) -> None:
    update_beliefs(releases, campaign.span, table[_MEAN], table[_DEVIATION], table[_MIX, 0])
    for arm in range(table.shape[2]):
        table[_MIX, 1, arm] = math.sqrt(1 - table[_MIX, 0, arm] ** 2)
        for row in range(2):
            low, span = campaign.low[row, arm], campaign.span[row, arm]
            mean = table[_MEAN, row, arm]
            table[_MEAN, row, arm] = low + span * mean
            table[_DEVIATION, row, arm] *= span
            table[_FLOOR, row, arm] = low + span * mean * _LEAST_SHARE


@lean
def _draw(table: np.ndarray, width: float, stream: np.ndarray) -> None:
    word, left = np.uint64(0), 0
    for arm in range(table.shape[2]):
        if left == 0:
            word, left = bits(stream), 3
        cost = width * _QUANTILES[word & np.uint64(1023)]
        own = width * _QUANTILES[(word >> np.uint64(10)) & np.uint64(1023)]
        word, left = word >> np.uint64(20), left - 1
        steps = table[_MIX, 0, arm] * cost + table[_MIX, 1, arm] * own, cost
        for row in range(2):
            value = table[_MEAN, row, arm] + steps[row] * table[_DEVIATION, row, arm]
            table[_SAMPLE, row, arm] = max(value, table[_FLOOR, row, arm])


@lean
def _hope(sample: np.ndarray, reach: float, campaign: Campaign, releases: ArmReleases) -> None:
    for arm in range(sample.shape[1]):
        for row in range(2):
            mean, variance = measurement(releases, row, arm) if releases.counts[arm] else (0.5, 0.1)
            step = reach * math.sqrt(variance)
            best = min(max(mean + step if row == REWARD else mean - step, step / 20), 1.0)
            sample[row, arm] = campaign.low[row, arm] + campaign.span[row, arm] * best


@choose.register(Thompson)
@lean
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
    if updates > memo[_UPDATES] * (1.002 if math.isinf(campaign.epsilon) else 1):
        memo[_UPDATES] = updates
        _refresh(table, campaign, releases)
    money = campaign.budget
    for arm in range(table.shape[2]):
        money -= releases.pulls[arm] * table[_MEAN, COST, arm]
    rounds = campaign.horizon - round_number + 1
    left = min(money / campaign.budget, rounds / campaign.horizon if campaign.horizon else 1.0)
    left = max(left, 0.01)
    sample, active = table[_SAMPLE], campaign.active
    if uniform(stream) < state.hopeful_share:
        _hope(sample, state.hope * math.sqrt(left), campaign, releases)
    else:
        _draw(table, state.width * left**2, stream)
    if campaign.horizon:
        rate = money / max(rounds, 1)
        return paced_set(state.mixture, structure, sample, active, rate, uniform(stream), chosen)
    count, memo[_RATIO] = best_ratio(
        structure, sample[REWARD], sample[COST], active, memo[_RATIO], chosen
    )
    return count


POLICY = Policy(
    name="batched-thompson",
    label="Batched Thompson",
    start=start,
    releases="batched",
    paces=True,
    automatic=True,
)
