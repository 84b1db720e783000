"""Merging each arm's released batches, and forgetting them. All of it reads releases only.

Clipping biases a batch's means. That matters little to a choice between arms that were clipped
alike, and much to an estimate. So batches are merged twice: for the policy by their precision, and
for estimates by their precision with the most that clipping can have moved them.
"""

from typing import NamedTuple

import numpy as np

from quietarm.algorithms.planned_index.releases import IDENTITY, diagonal, inverse
from quietarm.releases.arms import largest_variance

# A batch shows a change when it is this many deviations from the arm's past. Laplace noise has long
# tails, so its deviations count for less.
_SAMPLING_DEVIATIONS, _NOISE_DEVIATIONS = 4.5, 7.0
# An interval of 2.12 deviations then holds the most that clipping can have moved a mean.
_BIAS_DEVIATIONS = 2.0
_FEWEST = 0.01  # an arm's past is never forgotten below this many observations

# Sums over batches. With P a batch's precision, `joint` has P, P·means, the noise in that, and its
# sampling error for each unit of a reward's and of a cost's variance. `single` is alike, for reward
# and cost apart, and ends with the bias.
_PRECISION, _MEANS, _NOISE, _SAMPLING, _BIAS = range(5)


class ArmBatches(NamedTuple):
    """One released batch for each of some arms."""

    arms: np.ndarray
    means: np.ndarray  # (arms, 2)
    noise: np.ndarray  # (arms, 2, 2): the covariance of the noise in the means
    counts: np.ndarray  # (arms,): how many equally weighted observations each is worth
    variances: np.ndarray  # (arms, 2): of one observation, as foreseen before the batch
    bias: np.ndarray  # (arms, 2): the most that clipping can have moved the means


class ArmHistory(NamedTuple):
    """Every arm's merged batches."""

    joint: np.ndarray  # (arms, 5, 2, 2)
    single: np.ndarray  # (arms, 5, 2)
    remembered: np.ndarray  # (arms,): observations, less those forgotten

    def merge(self, batches: ArmBatches) -> None:
        """Add a batch to each of its arms. No weight reads the batch's own means."""
        share, noise = 1 / batches.counts[:, None], diagonal(batches.noise)
        sampling = batches.variances * share
        precision = inverse(batches.noise + sampling[:, :, None] * IDENTITY)
        rows = precision[:, :, :, None] * precision[:, :, None, :] * share[:, :, None, None]
        joint = precision, precision * batches.means[:, None], precision @ batches.noise @ precision
        self.joint[batches.arms] += np.concatenate([np.stack(joint, 1), rows], 1)
        weight = 1 / (noise + sampling + batches.bias**2)
        single = weight**0, batches.means, weight * noise, weight * share, batches.bias
        self.single[batches.arms] += weight[:, None] * np.stack(single, 1)
        self.remembered[batches.arms] += batches.counts

    def forget(self, kept: np.ndarray | float) -> None:
        """Count each arm's past as this share of itself. Means stay, and their errors grow."""
        least = _FEWEST / np.maximum(self.remembered, _FEWEST)
        share = np.maximum(kept, least)
        for sums in self:
            sums.T[...] *= share

    def for_choice(self) -> tuple[np.ndarray, np.ndarray]:
        """Means shaped (arms, 2), and the covariances of their noise and of their sampling."""
        unseen = (self.remembered == 0)[:, None, None] * IDENTITY
        spread = inverse(self.joint[:, _PRECISION] + unseen)
        means = (spread @ self.joint[:, _MEANS]).sum(axis=2)
        sandwiches = spread[:, None] @ self.joint[:, _NOISE:] @ spread[:, None]
        doubt = np.sqrt(np.abs(diagonal(sandwiches[:, 0]))) + 1 / (self.remembered[:, None] + 1)
        sampling = sandwiches[:, 1:] * largest_variance(means, doubt)[:, :, None, None]
        return means, np.array([sandwiches[:, 0], sampling.sum(axis=1) + unseen])

    def for_estimates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means shaped (arms, 2), the variance of their noise and bias, and of their sampling."""
        means, noise, share, bias = self._single(slice(None))
        doubt = np.sqrt(noise) + bias / _BIAS_DEVIATIONS + share / (1 + share)
        return means, noise + (bias / _BIAS_DEVIATIONS) ** 2, largest_variance(means, doubt) * share

    def changed(self, batches: ArmBatches) -> np.ndarray:
        """The arms whose batch is too far from their past for luck, noise or clipping."""
        means, noise, share, bias = self._single(batches.arms)
        noise, share = noise + diagonal(batches.noise), share + 1 / batches.counts[:, None]
        gap = np.abs(batches.means - means)
        variance = largest_variance((batches.means + means) / 2, gap / 2 + share)
        allowed = _SAMPLING_DEVIATIONS**2 * variance * share + _NOISE_DEVIATIONS**2 * noise
        far = (gap > np.sqrt(allowed) + np.maximum(bias, batches.bias)).any(axis=1)
        return batches.arms[far & (self.remembered[batches.arms] > 0)]

    def _single(self, arms: np.ndarray | slice) -> tuple[np.ndarray, ...]:
        """Means, the variance of their noise, one over their number of observations, and bias."""
        sums = self.single[arms]
        total = np.where(sums[:, _PRECISION], sums[:, _PRECISION], 1.0)
        means, noise, share, bias = sums[:, _MEANS:].swapaxes(0, 1) / total
        return means, noise / total, share / total, bias


def no_history(arms: int) -> ArmHistory:
    """The history before any release."""
    return ArmHistory(np.zeros((arms, 5, 2, 2)), np.zeros((arms, 5, 2)), np.zeros(arms))
