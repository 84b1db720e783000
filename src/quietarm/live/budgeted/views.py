"""What a budgeted bandit shows, and how it is worked out from releases."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm.constraints import Arm
from quietarm.policies.budgeted.beliefs import measurement
from quietarm.releases.arms import COST, ArmReleases, Campaign

# Laplace noise needs 2.12 deviations to cover 95%, a little more than a normal does.
_DEVIATIONS = 2.12


class Decision(NamedTuple):
    """The arms to play, and the id to give with their feedback."""

    id: int
    arms: tuple[Arm, ...]


class Interval(NamedTuple):
    """An estimate with a 95% interval. Before any release the value is None."""

    value: float | None
    low: float
    high: float

    def guess(self) -> float:
        """The value, or the middle of the range if there is none."""
        return (self.low + self.high) / 2 if self.value is None else self.value


@dataclass(frozen=True)
class ArmEstimate:
    """An arm's mean reward and cost, from the `observations` that have been released."""

    reward: Interval
    cost: Interval
    observations: int
    pulls: int
    paused: bool


@dataclass(frozen=True)
class Progress:
    """Public facts. `estimated_spend` comes from releases and can be far out early on."""

    decisions: int
    open: int
    budget: float
    estimated_spend: float
    horizon: int | None
    stopped: bool
    releases: int


@dataclass(frozen=True)
class OperatorView:
    """Exact figures, which are not private. `spent` is the cost of the `settled` decisions."""

    decisions: int
    settled: int
    spent: float
    reserved: float
    budget: float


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
