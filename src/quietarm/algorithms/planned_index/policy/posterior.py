"""Each arm's reward and cost, given its own evidence and a prior that is fitted to all arms."""

import math
from collections.abc import Sequence

import numpy as np

from quietarm.algorithms.planned_index.policy.curves import FittedCurve
from quietarm.algorithms.planned_index.releases import IDENTITY, ArmEvidence, diagonal, inverse
from quietarm.releases.arms import COST, REWARD

# Before any release the arms' means are taken to be spread evenly over their ranges. That guess
# counts as this many arms when the real spread is estimated.
_FLAT_VARIANCE, _FLAT_WEIGHT = 1 / 12, 0.6
# The prior's narrowest direction has at least this share of the variance of its widest.
_NARROWEST = 0.05
_UNKNOWN = 1e4  # the variance of what has not been measured
# A cost taken for zero would make an endless ratio, so a mean is at least this many deviations.
_LEAST_MEAN = 0.3


def posterior(
    evidence: ArmEvidence, varying: np.ndarray, curves: Sequence[FittedCurve] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Scaled means shaped like `varying`, (arms, 2), and their covariances."""
    unknown = ~varying | (evidence.counts == 0)[:, None]
    errors = evidence.noise_errors + evidence.sampling_errors
    errors += _UNKNOWN * unknown[:, :, None] * IDENTITY
    measured = evidence.means[:, :, None]
    centre, prior = _fitted_prior(measured, errors)
    gains = prior @ inverse(prior + errors)
    means, covariances = (centre + gains @ (measured - centre))[:, :, 0], gains @ errors
    for curve in curves:
        means[curve.rungs], covariances[curve.rungs] = curve.means, curve.covariances
    for row in (COST, REWARD):
        _keep_in_range(means, covariances, row, varying[:, row])
    least = _LEAST_MEAN * np.sqrt(diagonal(covariances))
    return np.minimum(np.maximum(means, least), 1.0), covariances


def _fitted_prior(measured: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and covariance of the arms' means, by a few rounds of weighted moments."""
    prior, flat = IDENTITY / 50, _FLAT_WEIGHT * _FLAT_VARIANCE
    for _ in range(3):
        precisions = inverse(prior + errors)
        total = precisions.sum(axis=0) + _FLAT_WEIGHT / _FLAT_VARIANCE * IDENTITY
        pull = (precisions @ measured).sum(axis=0) + _FLAT_WEIGHT / _FLAT_VARIANCE / 2
        centre = np.minimum(np.maximum(inverse(total) @ pull, 0.0), 1.0)
        gains, gaps = prior @ precisions, measured - centre
        # Solve Σ G·(gap·gapᵀ - error - prior)·Gᵀ = 0, with G each arm's gain, for the prior.
        rows = gains.reshape(-1, 4)
        weights = (rows.T @ rows).reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(4, 4)
        weights += _FLAT_WEIGHT * np.eye(4)
        spreads = gains @ (gaps * gaps.swapaxes(1, 2) - errors) @ gains.swapaxes(1, 2)
        moments = spreads.sum(axis=0) + flat * IDENTITY
        sizes, axes = np.linalg.eigh(np.linalg.solve(weights, moments.ravel()).reshape(2, 2))
        squares = (axes[:, None] * axes).reshape(4, 2)
        least = np.maximum(flat / diagonal(squares.T @ weights @ squares), _NARROWEST * sizes[1])
        prior = axes * np.minimum(np.maximum(sizes, least), 2 * _FLAT_VARIANCE) @ axes.T
    return centre, prior


def _keep_in_range(means: np.ndarray, covariances: np.ndarray, row: int, used: np.ndarray) -> None:
    """Cut one value's normal off at the nearer of 0 and 1. The other value moves with it."""
    mean, deviation = means[:, row], np.sqrt(covariances[:, row, row])
    distance = np.maximum(np.minimum(mean, 1 - mean) / deviation, -6.0)
    tails = [math.erfc(each) for each in (distance / -math.sqrt(2)).tolist()]
    push = used * math.sqrt(2 / math.pi) * np.exp(-0.5 * distance**2) / tails
    link = covariances[:, :, row] / deviation[:, None]
    means += link * (push * np.sign(0.5 - mean))[:, None]
    covariances -= (push * (distance + push))[:, None, None] * link[:, :, None] * link[:, None]
