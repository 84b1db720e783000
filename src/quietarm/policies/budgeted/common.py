"""Steps that several policies share. A table's rows REWARD and COST hold a number for each arm."""

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.greedy import part_greedy
from quietarm.constraints.search import best_ratio, copy_set, total
from quietarm.constraints.structure import ARM, START, STOP, TRIAL, Structure
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign


@lean
def noisy_mean(releases: ArmReleases, row: int, arm: int) -> float:
    """An arm's scaled mean, cut off at zero. It is zero before the first release."""
    return max(releases.sums[row, arm], 0.0) / max(releases.counts[arm], 1)


@lean
def holds(arms: np.ndarray, count: int, arm: int) -> bool:
    """Whether `arm` is among the first `count` of `arms`."""
    found = False
    for place in range(count):
        found |= arms[place] == arm
    return found


@lean
def heaviest_with(
    structure: Structure, arm: int, weights: np.ndarray, active: np.ndarray, chosen: np.ndarray
) -> int:
    """The heaviest feasible set that holds `arm`. Returns its size, or 0 if there is none."""
    count, own, trial = 0, weights[arm], structure.work[TRIAL]
    for part in range(len(structure.parts)):
        weights[arm] = np.inf
        size = part_greedy(structure, part, weights, active, trial)
        weights[arm] = own
        if holds(trial, size, arm) and (
            count == 0 or total(weights, trial, size) > total(weights, chosen, count)
        ):
            count = copy_set(trial, size, chosen)
    return count


@lean
def try_unseen(
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Choose a set with arms that have no release yet, or return 0 if none can be played.

    Such arms take turns while their feedback is awaited. `weights` is scratch space.
    """
    first = -1
    for member in range(structure.parts[0, START], structure.parts[-1, STOP]):
        arm = structure.members[ARM, member]
        unseen = releases.counts[arm] == 0 and campaign.active[arm]
        if unseen and (first < 0 or releases.pulls[arm] < releases.pulls[first]):
            first = arm
    if first < 0:
        return 0
    for arm in range(len(weights)):
        weights[arm] = (releases.counts[arm] == 0) - 1 + 1 / (1 + releases.pulls[arm])
    return heaviest_with(structure, first, weights, campaign.active, chosen)


@lean
def to_units(campaign: Campaign, table: np.ndarray) -> None:
    """Turn a table of scaled rewards and costs into the user's units."""
    for row in range(2):
        for arm in range(table.shape[1]):
            table[row, arm] = campaign.low[row, arm] + campaign.span[row, arm] * table[row, arm]


@lean
def best_scaled_ratio(
    structure: Structure, campaign: Campaign, table: np.ndarray, chosen: np.ndarray
) -> int:
    """Choose the best ratio by a table of scaled rewards and costs, which is overwritten."""
    to_units(campaign, table)
    return best_ratio(structure, table[REWARD], table[COST], campaign.active, 1.0, chosen)[0]
