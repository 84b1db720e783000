"""DP-IMED (Azize, Wu, Honda, Orabona, Ito and Basu, 2025). It ignores costs.

It plays the arm with the smallest n · d(μ̃, μ̃*) + ln n. The paper plays single arms. For sets we
take μ̃* to be the mean that the arm would need to belong to a best set, and play the best set that
holds the arm. With single arms that is the paper's rule.
"""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.search import greedy, total
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import heaviest_with, noisy_mean, try_unseen
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import REWARD, ArmReleases, Campaign


class DpImed(NamedTuple):
    """The means, and the arm that was picked for the releases and pauses last seen."""

    means: np.ndarray
    seen: np.ndarray
    pick: np.ndarray


def start(campaign: Campaign) -> DpImed:
    arms = len(campaign.active)
    return DpImed(np.zeros(arms), np.full(arms, -2), np.zeros(1, np.int64))


@lean
def divergence(mean: float, rival: float, epsilon: float) -> float:
    """The least of ε(z - mean) + kl(z, rival), for z from `mean` up to `rival`."""
    if rival <= mean:
        return 0.0
    if rival >= 1:
        return epsilon * (1 - mean) if mean < 1 else 0.0
    z = max(mean, rival / (rival + (1 - rival) * math.exp(epsilon)))
    kl = (z * math.log(z / rival) if z else 0.0) + (1 - z) * math.log((1 - z) / (1 - rival))
    return kl + (epsilon * (z - mean) if z > mean else 0.0)


@lean
def _least_index(
    means: np.ndarray,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    chosen: np.ndarray,
) -> int:
    low, span = campaign.low[REWARD], campaign.span[REWARD]
    for arm in range(len(means)):
        means[arm] = low[arm] + span[arm] * min(noisy_mean(releases, REWARD, arm), 1.0)
    best = total(means, chosen, greedy(structure, means, campaign.active, chosen))
    pick, least = max(chosen[0], 0), np.inf
    for arm in range(len(means)):
        size = heaviest_with(structure, arm, means, campaign.active, chosen)
        gap = best - total(means, chosen, size)
        if size and (span[arm] or gap <= 0):
            mean, count = min(noisy_mean(releases, REWARD, arm), 1.0), releases.counts[arm]
            rival = mean + gap / span[arm] if gap > 0 else mean
            if rival > 1 + 1e-9:  # no mean in its range would do
                continue
            index = count * divergence(mean, rival, campaign.epsilon) + math.log(count)
            if index < least:
                pick, least = arm, index
    return pick


@choose.register(DpImed)
@lean
def _choose(
    state: DpImed,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    count = try_unseen(structure, campaign, releases, state.means, chosen)
    if count:
        state.seen[0] = -2
        return count
    changed = False
    for arm in range(len(state.seen)):
        mark = releases.updates[arm] if campaign.active[arm] else -1
        changed |= mark != state.seen[arm]
        state.seen[arm] = mark
    if changed:
        state.pick[0] = _least_index(state.means, structure, campaign, releases, chosen)
    return heaviest_with(structure, state.pick[0], state.means, campaign.active, chosen)


POLICY = Policy(name="dp-imed", label="DP-IMED", start=start, releases="doubling")
