"""What releases say about a budgeted bandit's arms and its spend."""

import math

import numpy as np

from quietarm._jit import kernel
from quietarm.live.results import Interval
from quietarm.policies.budgeted.beliefs import measurement
from quietarm.releases.arms import COST, ArmReleases, Campaign

# Laplace noise needs 2.12 deviations to cover 95%, a little more than a normal does.
_DEVIATIONS = 2.12


def interval_of(campaign: Campaign, releases: ArmReleases, row: int, arm: int) -> Interval:
    """One arm's reward or cost, in the user's units."""
    low, span = float(campaign.low[row, arm]), float(campaign.span[row, arm])
    if not releases.counts[arm]:
        return Interval(None if span else low, low, low + span)
    mean, variance = measurement(releases, row, arm)
    mean, reach = min(max(mean, 0), 1), _DEVIATIONS * math.sqrt(variance)
    return Interval(
        *(low + span * end for end in (mean, max(mean - reach, 0), min(mean + reach, 1)))
    )


@kernel
def spend_bound(campaign: Campaign, releases: ArmReleases, pulls: np.ndarray) -> float:
    """What these pulls have very probably cost at most: their estimate plus four deviations."""
    expected = variance = worst = 0.0
    for arm in range(len(pulls)):
        low, span = campaign.low[COST, arm], campaign.span[COST, arm]
        mean, error = measurement(releases, COST, arm) if releases.counts[arm] else (1.0, 0.0)
        expected += pulls[arm] * (low + span * min(max(mean, 0.0), 1.0))
        variance += (pulls[arm] * span) ** 2 * error + pulls[arm] * span**2 / 4
        worst += pulls[arm] * (low + span)
    return min(expected + 4 * math.sqrt(variance), worst)
