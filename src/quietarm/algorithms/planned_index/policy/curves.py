"""A ladder's rewards and costs as curves, so that a release about one rung informs the others.

Each curve is a level, a rise and a Gaussian process over the rungs. How large it is, how rough, and
whether the cost's curve is the reward's own, are unknown. So every combination is fitted, and they
are averaged by their likelihood.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from quietarm.algorithms.planned_index.releases import IDENTITY, ArmEvidence, diagonal
from quietarm.releases.arms import COST, REWARD, Campaign
from quietarm.releases.ladders import contradicted, never_falling

# Each choice comes with its prior weight. A size multiplies the rise and the process.
_SIZES = {1.0: 0.75, 0.3: 0.15, 0.1: 0.06, 0.025: 0.04}
# The expected rise, and the deviations of a random walk, which allows for steps, and of each rung.
_FALLING, _UNORDERED = (-0.8, 0.2, 0.005), (0.0, 0.15, 0.3)
_SHAPES = {(0.8, 0.1, 0.005): 0.79, (0.8, 0.5, 0.02): 0.19, _FALLING: 0.01, _UNORDERED: 0.01}
_JUMBLED = 0.5  # the last one's weight where the rungs' costs go both up and down
# The correlation of the cost's curve with the reward's.
_LINKS = {1.0: 0.9, 0.5: 0.1}
_LEVEL, _SLOPE = 0.25, 0.3  # the deviations of the level and of the rise
_BEND, _BEND_LENGTH = 0.15, 0.25  # the smooth part's deviation, and its share of the ladder
_LEAST_PRICE = 0.05  # the share of the dearest that is added to each, so that a free rung has a log
_UNKNOWN = 1e4  # the variance of a value that says nothing of its curve
_LEAST_ERROR = 1e-8  # a variance that is added to every measurement, for the arithmetic's sake
_NEGLIGIBLE = 0.01  # of the likeliest combination's weight


class FittedCurve(NamedTuple):
    """The posterior of one ladder's scaled means."""

    rungs: np.ndarray  # the arms, in order
    means: np.ndarray  # (rungs, 2)
    covariances: np.ndarray  # (rungs, 2, 2)
    correlations: np.ndarray  # (rungs, rungs): of the rewards

    def doubt_left(self, gains: np.ndarray) -> np.ndarray:
        """The share of each rung's variance that is left after more releases.

        `gains` has the precision of those about each rung, over the rung's present precision.
        """
        if not len(filled := np.flatnonzero(gains)):
            return np.ones(len(gains))
        links = self.correlations[filled]
        among = links[:, filled] + np.diag(1 / gains[filled])
        return 1 - (links * np.linalg.solve(among, links)).sum(axis=0)


class _Priors(NamedTuple):
    """Every combination. The first axis of each array is theirs."""

    log_weights: np.ndarray
    kinds: np.ndarray  # (combinations, 2): whether the rungs fall, and whether they are unordered
    means: np.ndarray  # (combinations, rungs, 2)
    kernels: np.ndarray  # (combinations, rungs, rungs)
    links: np.ndarray  # (combinations, 2, 2)


@lru_cache(maxsize=8)
def _priors(prices: tuple[float, ...]) -> _Priors:
    """Rungs lie by the log of their largest costs if those are in order, and otherwise evenly."""
    steps, along = np.diff(prices), np.arange(len(prices), dtype=float)
    if (steps > 0).all() or (steps < 0).all():
        along = np.log(np.add(prices, _LEAST_PRICE * max(prices)))
    place = (along - along[0]) / (along[-1] - along[0]) - 0.5
    apart = np.abs(place[:, None] - place)
    scaled = np.sqrt(3) * apart / _BEND_LENGTH
    smooth = _SLOPE**2 * np.outer(place, place) + _BEND**2 * (1 + scaled) * np.exp(-scaled)
    walk, jumbled, rows = np.exp(-2 * apart) / 4, steps.min() < 0 < steps.max(), []
    for size, shape, link in product(_SIZES, _SHAPES, _LINKS):
        rise, stepping, own = shape
        weight = _JUMBLED if jumbled and shape == _UNORDERED else _SHAPES[shape]
        kernel = _LEVEL**2 + size**2 * (smooth + stepping**2 * walk + own**2 * np.eye(len(place)))
        means = 0.5 + size * rise * np.outer(place, [1, link])
        kind = shape == _FALLING, shape == _UNORDERED and size == 1
        weight *= _SIZES[size] * _LINKS[link]
        rows.append((np.log(weight), kind, means, kernel, [[1, link], [link, 1]]))
    return _Priors(*map(np.array, zip(*rows, strict=True)))


def fitted_curve(
    evidence: ArmEvidence, campaign: Campaign, rungs: np.ndarray
) -> FittedCurve | None:
    """The curve of these arms, or None if their releases lie on no curve."""
    seen = np.flatnonzero(evidence.counts[rungs])
    arms = rungs[seen]
    errors = evidence.noise_errors[arms] + evidence.sampling_errors[arms]
    errors += np.where(campaign.span.T[arms, :, None], _LEAST_ERROR, _UNKNOWN) * IDENTITY
    priors = _priors(tuple((campaign.low + campaign.span)[COST, rungs].tolist()))
    weights, kinds, means, joint, covariances = _fits(priors, seen, evidence.means[arms], errors)
    falling, unordered = weights @ kinds > 0.5
    if unordered:
        return None
    mean = np.tensordot(weights, means, 1)
    gaps = np.sqrt(weights)[:, None, None] * (means - mean)
    covariance = np.tensordot(weights, covariances, 1) + np.einsum("hra,hrb->rab", gaps, gaps)
    joint = np.tensordot(weights, joint, 1) + gaps[..., REWARD].T @ gaps[..., REWARD]
    variances = joint.diagonal()
    if not (falling or contradicted(evidence.means[arms, REWARD], errors[:, REWARD, REWARD])):
        moved = never_falling(mean[:, REWARD], variances) - mean[:, REWARD]
        mean += (moved / variances)[:, None] * covariance[:, REWARD]
    covariance[:, COST, COST] *= 1 + 1e-4  # which keeps it invertible
    return FittedCurve(rungs, mean, covariance, joint / np.sqrt(np.outer(variances, variances)))


def _fits(
    priors: _Priors, seen: np.ndarray, measured: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For the likely combinations: weights, means, and covariances across rungs and within each."""
    rungs, count = priors.means.shape[1], 2 * len(seen)
    among = _paired(priors.kernels[:, seen][:, :, seen], priors.links)
    among += (np.eye(len(seen))[:, None, :, None] * errors[:, :, None]).reshape(count, count)
    gaps = (measured - priors.means[:, seen]).reshape(len(among), count, 1)
    roots = np.linalg.cholesky(among)
    gaps = np.linalg.solve(roots, gaps)
    likelihood = -(gaps**2).sum(axis=(1, 2)) / 2 - np.log(diagonal(roots)).sum(axis=1)
    weights = np.exp(priors.log_weights + likelihood - (priors.log_weights + likelihood).max())
    likely = np.flatnonzero(weights > _NEGLIGIBLE)
    kernels, links, shape = priors.kernels[likely], priors.links[likely], (len(likely), rungs, 2)
    across = _paired(kernels[:, :, seen], links) @ np.linalg.inv(roots[likely]).swapaxes(1, 2)
    means = priors.means[likely] + (across @ gaps[likely]).reshape(shape)
    across = across.reshape(*shape, count)
    joint = kernels - across[:, :, REWARD] @ across[:, :, REWARD].swapaxes(1, 2)
    own = diagonal(kernels)[:, :, None, None] * links[:, None] - across @ across.swapaxes(2, 3)
    return weights[likely] / weights[likely].sum(), priors.kinds[likely], means, joint, own


def _paired(kernels: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Covariances between rungs as those between their rewards and costs, which alternate."""
    count, rows, columns = kernels.shape
    both = kernels[:, :, None, :, None] * links[:, None, :, None, :]
    return both.reshape(count, 2 * rows, 2 * columns)
