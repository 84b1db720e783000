"""The default policy: models drawn from the posterior vote for an action.

Each release gives a fixed set of plausible models. An action's probability is its share of their
votes, so the policy is Thompson sampling whose probabilities are exact, and it keeps exploring
while it is frozen between two releases.
"""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm.releases.linear import LinearReleases

VOTERS = 32
# The width of the draws, as a share of the posterior's, which assumes the noisiest rewards.
EXPLORATION = 0.4
# The ridge, as a share of the spectral norm of the noise in Σxxᵀ, and without noise.
RIDGE = 0.5
LEAST_RIDGE = 0.05


class Posterior(NamedTuple):
    """Each model's weights are `mean + root @ z`, for standard normal z."""

    mean: np.ndarray  # (models, dim)
    root: np.ndarray  # (models, dim, dim)


def posterior(releases: LinearReleases) -> Posterior:
    """Ridge regression on noisy sums, with the uncertainty of sampling, noise and the ridge."""
    dim = releases.moment.shape[1]
    values, vectors = np.linalg.eigh(releases.gram)
    values = np.maximum(values, 0)
    ridge = LEAST_RIDGE + RIDGE * releases.noise * math.sqrt(2 * dim)
    along = np.einsum("mij,mi->mj", vectors, releases.moment) / (values + ridge)
    mean = np.einsum("mij,mj->mi", vectors, along)
    # Noise in Σxxᵀ acts as noise in Σxy, in proportion to the length of the weights.
    noise = releases.noise**2 * (1 + (mean**2).sum(axis=1, keepdims=True) / 2)
    spread = np.sqrt(values + noise + ridge**2) / (values + ridge)
    # The symmetric root does not depend on the signs or order of the eigenvectors.
    return Posterior(mean, (vectors * spread[:, None, :]) @ vectors.transpose(0, 2, 1))


def draw_voters(
    releases: LinearReleases, exploration: float, generator: np.random.Generator
) -> np.ndarray:
    """(models, dim, VOTERS) weights, in mirrored pairs. Before any release they all tie."""
    mean, root = posterior(releases)
    if not releases.noise and not releases.gram.any():
        return np.zeros((*mean.shape, VOTERS))
    offsets = exploration * root @ generator.standard_normal((*mean.shape, VOTERS // 2))
    return mean[:, :, None] + np.concatenate([offsets, -offsets], axis=2)


@kernel
def vote(
    voters: np.ndarray, rows: np.ndarray, allowed: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Write each action's share of the votes into `out`. A voter splits its vote over a tie.

    Actions differ in their row of features or in their model. `work` is (actions + 2, VOTERS).
    """
    actions = len(allowed)
    best, ties = actions, actions + 1
    for voter in range(VOTERS):
        work[best, voter], work[ties, voter] = -np.inf, 0.0
    for action in range(actions):
        model = action if len(voters) > 1 else 0
        row = action if len(rows) > 1 else 0
        for voter in range(VOTERS):
            work[action, voter] = 0.0 if allowed[action] else -np.inf
        for j in range(rows.shape[1]):
            feature = rows[row, j]
            if feature != 0:
                for voter in range(work.shape[1]):
                    work[action, voter] += feature * voters[model, j, voter]
        for voter in range(VOTERS):
            work[best, voter] = max(work[best, voter], work[action, voter])
    for action in range(actions):
        for voter in range(VOTERS):
            work[ties, voter] += work[action, voter] == work[best, voter]
    for action in range(actions):
        votes = 0.0
        for voter in range(VOTERS):
            if work[action, voter] == work[best, voter]:
                votes += 1.0 / work[ties, voter]
        out[action] = votes / VOTERS
