"""DP-UCB-INT (Tossou and Dimitrakakis, 2016), adapted to budgets as in Liu and Li, 13.7.1.

The rule is our reconstruction. The chapter ranks arms by estimated reward over estimated cost; we
make both estimates optimistic. The releases noise the same sums again and again, so ε is nominal.
"""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import best_scaled_ratio, noisy_mean, try_unseen
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign

_LEAST_COST = 1e-9  # so that arms whose cost may be zero are ranked by reward


class DpUcbInt(NamedTuple):
    table: np.ndarray


def start(campaign: Campaign) -> DpUcbInt:
    return DpUcbInt(np.zeros_like(campaign.low))


@choose.register(DpUcbInt)
@lean
def _choose(
    state: DpUcbInt,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """The best ratio of ṽ + e to c̃ - e, with e = √(2 ln t / n)."""
    table = state.table
    count = try_unseen(structure, campaign, releases, table[REWARD], chosen)
    if count:
        return count
    width = 2 * math.log(round_number)
    for arm in range(table.shape[1]):
        radius = math.sqrt(width / max(releases.counts[arm], 1))
        table[REWARD, arm] = noisy_mean(releases, REWARD, arm) + radius
        table[COST, arm] = max(noisy_mean(releases, COST, arm) - radius, _LEAST_COST)
    return best_scaled_ratio(structure, campaign, table, chosen)


POLICY = Policy(name="dp-ucb-int", label="DP-UCB-INT", start=start, releases="interval")
