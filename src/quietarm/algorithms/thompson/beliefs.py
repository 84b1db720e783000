"""What the releases say about each arm's mean reward and cost, on the scale from 0 to 1."""

import math

import numpy as np

from quietarm._jit import kernel
from quietarm.releases.arms import ArmReleases

# Before any release the arms' means are taken to be spread evenly over their ranges. That guess
# counts as this many arms when the real spread is estimated.
_FLAT_VARIANCE, _FLAT_WEIGHT = 1 / 12, 0.25
_CLOSEST = 0.9  # the strongest correlation that is believed

Pair = tuple[float, float]


@kernel
def measurement(releases: ArmReleases, row: int, arm: int) -> tuple[float, float]:
    """An arm's noisy mean and its variance. A value with mean m varies by at most m(1 - m)."""
    count = releases.counts[arm]
    mean, noise = releases.sums[row, arm] / count, releases.noise_variance[arm] / count**2
    doubt = min(math.sqrt(noise) + 1 / (count + 1), 0.5)
    towards_middle = min(max(min(mean, 1 - mean), 0.0) + doubt, 0.5)
    return mean, noise + towards_middle * (1 - towards_middle) / count


@kernel
def _prior(releases: ArmReleases, span: np.ndarray, row: int) -> tuple[float, float]:
    """The centre and variance of the arms' means, by a few rounds of weighted moments."""
    centre, variance = 0.5, _FLAT_VARIANCE
    for _ in range(8):
        weights, first, second = _FLAT_WEIGHT, _FLAT_WEIGHT * 0.5, _FLAT_WEIGHT * _FLAT_VARIANCE
        squares = _FLAT_WEIGHT
        for arm in range(span.shape[1]):
            if releases.counts[arm] and span[row, arm]:
                mean, error = measurement(releases, row, arm)
                weight = variance / (variance + error)
                weights, first = weights + weight, first + weight * mean
                squares += weight**2
                second += weight**2 * ((mean - centre) ** 2 - error)
        centre = min(max(first / weights, 0.0), 1.0)
        variance = min(max(second, _FLAT_WEIGHT * _FLAT_VARIANCE) / squares, _FLAT_VARIANCE)
    return centre, variance


@kernel
def _within_range(mean: float, deviation: float) -> tuple[float, float]:
    """The mean and deviation of a normal that is cut off at the nearer of 0 and 1."""
    distance = max(min(mean, 1 - mean) / deviation, -6.0)
    if distance > 4:
        return mean, deviation
    push = math.exp(-0.5 * distance**2) / math.erfc(-distance / math.sqrt(2))
    push *= math.sqrt(2 / math.pi)
    inside = deviation * (distance + push)
    return inside if mean < 0.5 else 1 - inside, deviation * math.sqrt(1 - push * (distance + push))


@kernel
def _correlation(releases: ArmReleases, span: np.ndarray, centres: Pair, variances: Pair) -> float:
    """How closely the arms' mean rewards go with their mean costs."""
    product, squares = 0.0, 1.0
    for arm in range(span.shape[1]):
        if releases.counts[arm] and span[0, arm] and span[1, arm]:
            weight, moment = 1.0, 1.0
            for row in range(2):
                mean, error = measurement(releases, row, arm)
                weight *= variances[row] / (variances[row] + error)
                moment *= (mean - centres[row]) / math.sqrt(variances[row])
            product, squares = product + weight * moment, squares + weight
    return min(max(product / squares, -_CLOSEST), _CLOSEST)


@kernel
def update_beliefs(
    releases: ArmReleases,
    span: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
    correlations: np.ndarray,
) -> None:
    """Fill in normal posteriors, shaped (2, arms), whose variance includes the privacy noise.

    The prior is fitted to all arms, so that a noisy arm is drawn towards the others. Where rewards
    go with costs, as when a price is paid only for work done, each also tells of the other.
    """
    (reward, reward_variance), (cost, cost_variance) = (
        _prior(releases, span, 0),
        _prior(releases, span, 1),
    )
    link = _correlation(releases, span, (reward, cost), (reward_variance, cost_variance))
    for arm in range(span.shape[1]):
        # Kalman updates of the pair, by the measured reward and then by the measured cost.
        own, other, own_variance, other_variance = reward, cost, reward_variance, cost_variance
        shared = link * math.sqrt(reward_variance * cost_variance)
        for row in range(2):
            if releases.counts[arm] and span[row, arm]:
                measured, error = measurement(releases, row, arm)
                total = own_variance + error
                surprise, kept = (measured - own) / total, error / total
                own, other = own + own_variance * surprise, other + shared * surprise
                other_variance -= shared**2 / total
                own_variance, shared = own_variance * kept, shared * kept
            own, other, own_variance, other_variance = other, own, other_variance, own_variance
        means[0, arm], deviations[0, arm] = _within_range(own, math.sqrt(own_variance))
        means[1, arm], deviations[1, arm] = _within_range(other, math.sqrt(other_variance))
        correlations[arm] = shared / math.sqrt(own_variance * other_variance)
