"""Ridge regression on the released sums of a linear model."""

import math
from typing import NamedTuple

import numpy as np

from quietarm.releases.linear import LinearReleases

# The ridge, as a share of the spectral norm of the noise in Σxxᵀ, and without noise.
_RIDGE, _LEAST_RIDGE = 0.5, 0.05


class RidgeFit(NamedTuple):
    """Ridge regression on noisy sums, in the eigenvectors of each model's Σxxᵀ."""

    mean: np.ndarray  # (models, dim)
    vectors: np.ndarray  # (models, dim, dim)
    values: np.ndarray  # (models, dim)
    ridge: float
    noise: float

    def root(self, prior: np.ndarray) -> np.ndarray:
        """The root of the covariance that sampling, noise and the ridge's bias give the weights.

        `prior` is the true weights' variance along each eigenvector. The root is the symmetric
        one, which does not depend on the signs or the order of the eigenvectors.
        """
        # Noise in Σxxᵀ acts as noise in Σxy, in proportion to the length of the weights.
        noise = self.noise**2 * (1 + (self.mean**2).sum(axis=1, keepdims=True) / 2)
        spread = np.sqrt(self.values + noise + prior * self.ridge**2) / (self.values + self.ridge)
        return (self.vectors * spread[:, None, :]) @ self.vectors.mT


def likelihood(
    releases: LinearReleases, around: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """H and h of each model's log likelihood -θᵀHθ/2 + hᵀθ, for the noisiest rewards.

    θ is the weights less `around`. Directions in which Σxxᵀ is mostly noise count for less, as that
    noise would look like data.
    """
    _, vectors, values, _, noise = fit(releases)
    trust = values**2 / (values**2 + 4 * values.shape[1] * noise**2 + 1e-300)
    gain = (vectors * (trust * values / (values + 1.5 * noise**2 + 1e-9))[:, None, :]) @ vectors.mT
    gram = (vectors * values[:, None, :]) @ vectors.mT
    residual = releases.moment[:, :, None] - (0 if around is None else gram @ around[:, :, None])
    return gain @ gram, (gain @ residual)[:, :, 0]


def cleaned(matrices: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors of positive matrices whose entries hold noise of this variance."""
    values, vectors = np.linalg.eigh(matrices)
    # Noise pushes eigenvalues apart, each pair by about its variance over their gap.
    gaps, noise = values[..., :, None] - values[..., None, :], noise[..., None, None]
    values = values - (noise * gaps / (gaps**2 + noise / 2 + 1e-300)).sum(axis=-1)
    return np.maximum(values, 0), vectors


def fit(releases: LinearReleases) -> RidgeFit:
    """Clean the eigenvalues of Σxxᵀ, add a ridge of the noise's size, and solve."""
    noise = releases.noise
    values, vectors = cleaned(releases.gram, np.asarray(noise**2))
    ridge = _LEAST_RIDGE + _RIDGE * noise * math.sqrt(2 * values.shape[1])
    along = (releases.moment[:, None, :] @ vectors)[:, 0] / (values + ridge)
    return RidgeFit((vectors @ along[:, :, None])[:, :, 0], vectors, values, ridge, noise)
