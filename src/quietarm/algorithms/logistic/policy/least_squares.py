"""Linear weights to report, from the logistic policy's releases.

Each model is fitted by weighted least squares, and nothing is shared between models. So the weights
are rewards per unit, and their errors do not lean on the policy's prior.
"""

import numpy as np

from quietarm.algorithms.logistic.policy.fitting import evidence_of
from quietarm.algorithms.logistic.releases import MomentReleases

# A fitted intercept this many standard errors from zero is kept, even if none was asked for.
_CLEAR = 3.0


def row_weights(releases: MomentReleases) -> tuple[np.ndarray, np.ndarray]:
    """Each model's weights of a scaled row, for scaled rewards, and their standard errors."""
    layout, (low, high) = releases.layout, releases.layout.rewards
    mean, covariance = _fitted(releases, None if layout.constant else low / (low - high))
    mean, errors = mean * (high - low), _errors(covariance) * (high - low)
    mean[:, 0] += low
    places = np.arange(1, 1 + len(layout.columns))
    places = np.insert(places, len(layout.centre), 0) if layout.constant else places
    units = np.where(places == 0, layout.constant, 1)
    return mean[:, places] / units, errors[:, places] / units


def _fitted(releases: MomentReleases, origin: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Weights of (1, features), and their covariance. An intercept near `origin` is set to it."""
    width = 1 + len(releases.layout.columns)
    evidence = evidence_of(releases, np.eye(width))
    precision, pull = evidence.combined(np.ones(evidence.people.shape), evidence.pull)
    variances = np.ones((len(pull), width))
    mean, _ = ridge(precision, pull, variances, 0.5)
    variances *= np.maximum((mean[:, 1:] ** 2).sum(axis=1, keepdims=True), 1)
    mean, covariance = ridge(precision, pull, variances, 0.5)
    if origin is None:
        return mean, covariance
    variances[np.abs(mean[:, 0] - origin) < _CLEAR * _errors(covariance)[:, 0], 0] = 0
    return ridge(precision, pull, variances, origin)


def _errors(covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))


def ridge(
    precision: np.ndarray, pull: np.ndarray, variances: np.ndarray, intercept: float
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior under independent priors, whose means are 0 but for the intercept's."""
    outer = np.sqrt(variances[:, :, None] * variances[:, None, :])
    values, vectors = np.linalg.eigh(precision * outer)
    covariance = outer * ((vectors / (1 + np.maximum(values, 0))[:, None]) @ vectors.mT)
    mean = (covariance @ (pull - intercept * precision[:, :, 0])[..., None])[..., 0]
    mean[:, 0] += intercept
    return mean, covariance
