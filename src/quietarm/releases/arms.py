"""What a budgeted policy may know: the declared campaign, and noisy sums for each arm."""

from typing import NamedTuple

import numpy as np

# The two rows of every (2, arms) array.
REWARD, COST = 0, 1
# Laplace noise needs 2.12 deviations to cover 95%, a little more than a normal does.
DEVIATIONS = 2.12


class Campaign(NamedTuple):
    """The public settings. A value x is scaled to (x - low) / span, which lies in [0, 1]."""

    low: np.ndarray  # (2, arms)
    span: np.ndarray  # (2, arms); 0 where the value is a known constant
    active: np.ndarray  # (arms,) bool; False while an arm is paused
    budget: float
    horizon: int  # 0 if rounds are unlimited
    epsilon: float  # what each single reward or cost gets; infinite without privacy


class ArmReleases(NamedTuple):
    """Noisy sums of scaled rewards and costs. A noisy mean is `sums / counts`."""

    pulls: np.ndarray  # (arms,) int64: decisions that held the arm, answered or not
    counts: np.ndarray  # (arms,) int64: observations that the sums cover
    updates: np.ndarray  # (arms,) int64: releases so far; the sums change only with this
    sums: np.ndarray  # (2, arms)
    noise_variance: np.ndarray  # (arms,): the variance of the noise in each of an arm's sums


class Measured(NamedTuple):
    """What releases say of each arm's scaled means. It means nothing where the count is 0."""

    counts: np.ndarray  # (arms,) int64
    means: np.ndarray  # (2, arms)
    variances: np.ndarray  # (2, arms): of their errors, from noise, sampling and any clipping


def intervals(measured: Measured, row: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Each arm's mean reward or cost in the user's units, or NaN, and its 95% interval's ends."""
    mean, seen = measured.means[row].clip(0, 1), measured.counts > 0
    reach = DEVIATIONS * np.sqrt(np.where(seen, measured.variances[row], 0))
    released = low + (high - low) * np.clip([mean, mean - reach, mean + reach], 0, 1)
    return np.where(seen, released, [np.where(high > low, np.nan, low), low, high])


def no_releases(arms: int) -> ArmReleases:
    """The releases before anything has been observed."""
    pulls, counts, updates = (np.zeros(arms, np.int64) for _ in range(3))
    return ArmReleases(pulls, counts, updates, np.zeros((2, arms)), np.zeros(arms))


def largest_variance(means: np.ndarray, doubt: np.ndarray | float) -> np.ndarray:
    """A value with mean m varies by at most m(1 - m). Here m is known only to within `doubt`."""
    nearer = np.minimum(np.maximum(np.minimum(means, 1 - means), 0) + doubt, 0.5)
    return nearer * (1 - nearer)
