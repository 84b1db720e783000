"""What releases say about a budgeted bandit's arms and its spend."""

import math

import numpy as np

from quietarm.live.results import Interval
from quietarm.releases.arms import COST, Campaign, Measured

# Laplace noise needs 2.12 deviations to cover 95%, a little more than a normal does.
DEVIATIONS = 2.12


def interval_of(campaign: Campaign, measured: Measured, row: int, arm: int) -> Interval:
    """One arm's reward or cost, in the user's units."""
    low, span = float(campaign.low[row, arm]), float(campaign.span[row, arm])
    if not measured.counts[arm]:
        return Interval(None if span else low, low, low + span)
    mean, variance = measured.means.item(row, arm), measured.variances.item(row, arm)
    mean, reach = min(max(mean, 0), 1), DEVIATIONS * math.sqrt(variance)
    return Interval(
        *(low + span * end for end in (mean, max(mean - reach, 0), min(mean + reach, 1)))
    )


def spend_bound(campaign: Campaign, measured: Measured, pulls: np.ndarray) -> float:
    """What these pulls have very probably cost at most: their estimate plus four deviations."""
    low, span, seen = campaign.low[COST], campaign.span[COST], measured.counts > 0
    expected = pulls @ (low + span * np.where(seen, measured.means[COST].clip(0, 1), 1.0))
    variance = (pulls * span) ** 2 @ (seen * measured.variances[COST]) + pulls @ span**2 / 4
    return float(min(expected + 4 * math.sqrt(variance), pulls @ (low + span)))
