"""Each arm's private sums of rewards and costs, and their release.

A value is clipped to its declared range and rounded to a whole number from 0 to GRID, so replacing
it moves one sum by at most GRID. A release falls due on counts alone. A driver calls `add_round`,
draws two integers of `release_scale` for each arm that is due, and passes them to `release`.

Claim, for batches: a value is in one batch, which is noised once and then forgotten. Merging a
batch into the earlier ones reads releases only.

When an arm's reward and cost belong to one person, Laplace noise goes on their sum and on their
difference. Replacing both moves that pair by 2·max(|Δreward|, |Δcost|) <= 2 GRID in the ℓ₁ norm,
as it would the plain pair, but each value that is recovered has half the variance.
"""

from typing import NamedTuple

import numpy as np

from quietarm._jit import kernel, lean
from quietarm.algorithms.budgeted import hybrid
from quietarm.releases.arms import ArmReleases

GRID = 2**20
EXACT, LOCAL, BATCHED, DOUBLING, HYBRID, INTERVAL = range(6)

# A middling variance for a value in [0, 1]. It weights batches, so it affects accuracy only.
_TYPICAL_VARIANCE = 0.1
# A locally noised reward is cut off this many noise scales past its range, which bounds the pull of
# a false report. An honest one is affected with chance e⁻¹².
LOCAL_REACH = 12.0
INTERVAL_POWER = 0.55  # v/2 in DP-UCB-INT


class Schedule(NamedTuple):
    """When sums are released, and with how much noise."""

    mode: int
    gaussian: bool
    scale: float  # on the grid, for a value that is noised once
    first_batch: int
    growth: float  # a batch's size, as a share of what has been released before it
    paired: bool = False  # whether the noise goes on reward + cost and reward - cost


class ArmSums(NamedTuple):
    """What has been observed and not yet released. Only `waiting` is public."""

    waiting: np.ndarray  # (arms,) int64
    pending: np.ndarray  # (2, arms) int64
    counters: np.ndarray  # (2, arms, 2, hybrid.SLOTS) int64; empty unless the mode is HYBRID


def no_sums(schedule: Schedule, arms: int) -> ArmSums:
    """The sums before anything has been observed."""
    slots = hybrid.SLOTS if schedule.mode == HYBRID else 0
    shapes = (arms,), (2, arms), (2, arms, 2, slots)
    return ArmSums(*(np.zeros(shape, np.int64) for shape in shapes))


@kernel
def on_grid(value: float, low: float, span: float, reach: float) -> int:
    """A value's place on the grid, clipped to `reach` spans beyond its range."""
    if span == 0:
        return 0
    return round(min(max((value - low) / span, -reach), 1.0 + reach) * GRID)


@lean
def add_round(
    schedule: Schedule,
    sums: ArmSums,
    releases: ArmReleases,
    low: np.ndarray,
    span: np.ndarray,
    arms: np.ndarray,
    count: int,
    outcomes: np.ndarray,
    due: np.ndarray,
) -> int:
    """Add one round's outcomes. Write the arms that need a release to `due`, and count them."""
    local_scale = count * schedule.scale / GRID if schedule.mode == LOCAL else 0.0
    due_count = 0
    for place in range(count):
        arm = arms[place]
        for row in range(2):
            reach = LOCAL_REACH * local_scale
            value = on_grid(outcomes[row, place], low[row, arm], span[row, arm], reach)
            if schedule.mode <= LOCAL:
                releases.sums[row, arm] += value / GRID
            else:
                sums.pending[row, arm] += value
        if schedule.mode <= LOCAL:
            releases.counts[arm] += 1
            releases.updates[arm] += 1
            releases.noise_variance[arm] += 2 * local_scale**2
            continue
        sums.waiting[arm] += 1
        if sums.waiting[arm] >= schedule.first_batch + schedule.growth * releases.counts[arm]:
            due[due_count] = arm
            due_count += 1
    return due_count


@kernel
def release_scale(schedule: Schedule, count: int) -> float:
    """The noise scale for a release that brings an arm's observations up to `count`."""
    if schedule.mode == HYBRID:
        return schedule.scale * hybrid.scale_factor(count)
    if schedule.mode == INTERVAL:
        return GRID * count**INTERVAL_POWER
    return schedule.scale


@kernel
def release(
    schedule: Schedule,
    sums: ArmSums,
    releases: ArmReleases,
    span: np.ndarray,
    arm: int,
    noise: np.ndarray,
) -> None:
    """Publish an arm's waiting observations, with two draws of noise."""
    before, size = releases.counts[arm], sums.waiting[arm]
    count = before + size
    variance = (release_scale(schedule, count) / GRID) ** 2 * (1 if schedule.gaussian else 2)
    paired = schedule.paired and span[0, arm] > 0 and span[1, arm] > 0
    parts = 2 if paired else 1
    variance /= parts
    keep, take, variance = _merging(schedule, before, releases.noise_variance[arm], size, variance)
    for row in range(2):
        exact, draw = sums.pending[row, arm], noise[row] if span[row, arm] else 0
        if schedule.mode == HYBRID:
            noisy = hybrid.append(sums.counters[row, arm], count, exact, draw)
        elif paired:  # the noisy sum, plus or minus the noisy difference
            noisy = 2 * exact + noise[0] + (noise[1] if row == 0 else -noise[1])
        else:
            noisy = exact + draw
        releases.sums[row, arm] = keep * releases.sums[row, arm] + take * noisy / (parts * GRID)
        if schedule.mode != INTERVAL:  # which noises its whole sum again and again
            sums.pending[row, arm] = 0
    releases.counts[arm], releases.noise_variance[arm] = count, variance
    releases.updates[arm] += 1
    sums.waiting[arm] = 0


@kernel
def _merging(
    schedule: Schedule, before: int, old_variance: float, size: int, new_variance: float
) -> tuple[float, float, float]:
    """Weights for the old sum and the new release, and the noise variance of their total."""
    count = before + size
    if schedule.mode == HYBRID:
        return 0.0, 1.0, hybrid.variance_factor(count) * (schedule.scale / GRID) ** 2
    if schedule.mode == INTERVAL or before == 0:
        return 0.0, 1.0, new_variance
    if schedule.mode == DOUBLING:
        return 1.0, 1.0, old_variance + new_variance
    # Small early batches are mostly noise, so each mean counts by its precision. The extra sampling
    # error that uneven weights cause is booked as noise.
    old = before**2 / (_TYPICAL_VARIANCE * before + old_variance)
    new = size**2 / (_TYPICAL_VARIANCE * size + new_variance)
    unit = count / (old + new)
    return unit * old / before, unit * new / size, (unit - _TYPICAL_VARIANCE) * count
