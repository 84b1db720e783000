"""The linear policy: models drawn from the posterior vote for an action.

Each release gives a fixed set of plausible models. An action's probability is its share of their
votes, so the policy is Thompson sampling whose probabilities are exact, and it keeps exploring
while it is frozen between two releases.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm.policies.contextual.interface import chances
from quietarm.policies.contextual.votes import VOTERS, count_votes, score
from quietarm.policies.interface import Policy
from quietarm.releases.linear import LinearReleases

# The width of the draws, as a share of the posterior's, which assumes the noisiest rewards.
_EXPLORATION = 0.3
# The ridge, as a share of the spectral norm of the noise in Σxxᵀ, and without noise.
_RIDGE, _LEAST_RIDGE = 0.5, 0.05
# The prior variance of a weight about which nothing is known while much is known of the others.
_NEWCOMER = 9.0


class Fit(NamedTuple):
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
        return (self.vectors * spread[:, None, :]) @ self.vectors.transpose(0, 2, 1)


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


def fit(releases: LinearReleases) -> Fit:
    """Clean the eigenvalues of Σxxᵀ, add a ridge of the noise's size, and solve."""
    values, vectors = np.linalg.eigh(releases.gram)
    if noise := releases.noise:
        # Noise pushes eigenvalues apart, each pair by about its variance over their gap.
        gaps = values[:, :, None] - values[:, None, :]
        values = values - (noise**2 * gaps / (gaps**2 + noise**2 / 2)).sum(axis=2)
    values = np.maximum(values, 0)
    ridge = _LEAST_RIDGE + _RIDGE * noise * math.sqrt(2 * values.shape[1])
    along = (releases.moment[:, None, :] @ vectors)[:, 0] / (values + ridge)
    return Fit((vectors @ along[:, :, None])[:, :, 0], vectors, values, ridge, noise)


class Voting(NamedTuple):
    """The models that vote until the next release."""

    voters: np.ndarray  # (models, dim, VOTERS)


def start(
    releases: LinearReleases, generator: np.random.Generator, *, exploration: float = _EXPLORATION
) -> Voting:
    """Draw the voters, in mirrored pairs. Before any release they all tie."""
    models, dim = releases.moment.shape
    if not releases.noise and not releases.gram.any():
        return Voting(np.zeros((models, dim, VOTERS)))
    fitted = fit(releases)
    # A direction with far less data than the average, such as a new arm's, gets a wide prior.
    # Otherwise its estimate of zero would never outvote an arm that is known to be fair.
    known = (fitted.values + fitted.ridge) / (fitted.values.mean() + fitted.ridge)
    root = fitted.root(1 / dim + _NEWCOMER * np.maximum(1 - known, 0) ** 8)
    offsets = exploration * root @ generator.standard_normal((models, dim, VOTERS // 2))
    return Voting(fitted.mean[:, :, None] + np.concatenate([offsets, -offsets], axis=2))


@chances.register(Voting)
@kernel
def _chances(state: Voting, view: int, rows: Any, allowed: Any, work: Any, out: Any) -> None:
    voters = state.voters[view]
    for action in range(len(allowed)):
        score(voters, action % len(voters), rows, action % len(rows), work, action)
    count_votes(allowed, work, out)


POLICY = Policy(
    name="toeplitz-thompson",
    label="Linear Thompson",
    start=start,
    releases="linear",
    automatic=True,
)
