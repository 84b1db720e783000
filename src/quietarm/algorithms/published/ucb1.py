"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002). It is not private, and ignores costs."""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.search import greedy
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import noisy_mean, try_unseen
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import REWARD, ArmReleases, Campaign


class Ucb1(NamedTuple):
    weights: np.ndarray


def start(campaign: Campaign) -> Ucb1:
    return Ucb1(np.zeros(len(campaign.active)))


@choose.register(Ucb1)
@lean
def _choose(
    state: Ucb1,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """The set with the largest sum of mean + √(2 ln t / n)."""
    weights = state.weights
    count = try_unseen(structure, campaign, releases, weights, chosen)
    if count:
        return count
    width = 2 * math.log(round_number)
    for arm in range(len(weights)):
        index = noisy_mean(releases, REWARD, arm) + math.sqrt(width / max(releases.counts[arm], 1))
        weights[arm] = campaign.low[REWARD, arm] + campaign.span[REWARD, arm] * index
    return greedy(structure, weights, campaign.active, chosen)


POLICY = Policy(name="ucb1", label="UCB1", start=start, releases="exact")
