"""What noisy batches say about each model's linear weights, as a Gaussian likelihood."""

from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.logistic.policy.grams import likely_grams
from quietarm.algorithms.logistic.releases import (
    COVARIANCE,
    KEPT,
    UNIT,
    VARIANCE,
    Batches,
    Blocks,
    entry_weights,
)
from quietarm.policies.contextual.ridge import cleaned

# Beyond this, which a member's nonsense can reach, rounding would break the fit.
_MOST_PRECISION = 1e9


class FrameTotals(NamedTuple):
    """Weighted sums over the batches of one frame. The leading axes are (cells, models)."""

    gram: np.ndarray  # ΣWzzᵀ
    moment: np.ndarray  # ΣWyz
    noise: np.ndarray  # the variance of the noise in ΣWy
    sampling_ratio: np.ndarray  # the sampling variance of ΣWy, over ΣW and the outcome's variance


class WeightEvidence(NamedTuple):
    """The log likelihood -θᵀHθ/2 + hᵀθ of linear weights θ, and the people behind it.

    The leading axes are (groups, models). A group is a cell, or the batches of one frame, and has
    coordinates of its own: its θ is its matrix of `maps` times the model's weights.
    """

    precision: np.ndarray  # H
    pull: np.ndarray  # h
    mean: np.ndarray  # of z
    covariance: np.ndarray
    people: np.ndarray  # ΣW
    rewards: np.ndarray  # ΣWy
    noise: np.ndarray  # the variance of the noise in `rewards`
    maps: np.ndarray  # (groups, the length of z, weights)

    def combined(self, scales: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each model's H and h, over all groups, if each θ is also multiplied by its `scales`."""
        maps, models = self.maps.reshape(-1, self.maps.shape[-1]), self.pull.shape[1]
        half = (scales**2)[..., None, None] * self.precision @ self.maps[:, None]
        pulls = (scales[..., None] * pull).swapaxes(0, 1).reshape(models, -1)
        return maps.T @ half.swapaxes(0, 1).reshape(models, *maps.shape), pulls @ maps

    @property
    def rate(self) -> float:
        """The mean outcome over all models."""
        return mean_outcome(self.rewards, self.people, self.noise)


def joined(parts: list[WeightEvidence]) -> WeightEvidence:
    """Independent evidence about the same weights, as one."""
    return WeightEvidence(*map(np.concatenate, zip(*parts, strict=True)))


def mean_outcome(rewards: np.ndarray, people: np.ndarray, noise: np.ndarray) -> float:
    """A mean that stays as far from 0 and 1 as the noise leaves open."""
    doubt = 0.5 + 0.5 * float(np.sqrt(noise.sum()))
    count = max(float(people.sum()), 0.0)
    ones = min(max(float(rewards.sum()), 0.0), count)
    return (ones + doubt) / (count + 2 * doubt)


def add_up(batches: Batches, blocks: Blocks, outcome: int) -> FrameTotals:
    """Each block's batches, weighted for the least variance.

    Neighbouring batches' noise cancels in part, and a batch in which a model met few people holds
    little but noise. So the weights are those of generalised least squares, block by block.
    """
    sums = batches.sums.reshape(len(batches), blocks.models, blocks.cells, -1).swapaxes(1, 2)
    unit = UNIT * blocks.play * blocks.outcomes[outcome]
    variance, covariance = batches.facts[:, [VARIANCE, COVARIANCE]].T[..., None, None] / unit**2
    ones, zeros = (sums[..., (2 * outcome + i) * (1 + blocks.dim)] / unit for i in range(2))
    rate = mean_outcome(ones, ones + zeros, variance.sum() * (ones[0].size / len(batches)))
    # This count's noise is uncorrelated with the residual's, so the weights bring no bias.
    mix = rate**2 + (1 - rate) ** 2
    counts = np.maximum((rate * ones + (1 - rate) * zeros) / mix - np.sqrt(variance / mix), 0)
    sampling = rate * (1 - rate) * (0.5 if blocks.dim else 1.0) * counts + 1e-9
    belief = np.sqrt(batches.facts[:, KEPT])[:, None, None]
    diagonal, plain = (
        np.ascontiguousarray(each.reshape(len(batches), -1))
        for each in (mix * variance + sampling, belief * counts)
    )
    _solve_tridiagonal(diagonal, mix * covariance.ravel(), plain)
    plain = np.maximum(plain, 0).reshape(counts.shape)
    scale = np.maximum((plain * belief).max(axis=0), 1e-300)
    plain /= scale
    weights = plain * belief
    gram, moment = blocks.split(np.einsum("b...,b...e->...e", weights, sums), outcome)
    noise = (plain**2 * variance).sum(axis=0)
    noise += 2 * (plain[1:] * plain[:-1] * covariance[1:]).sum(axis=0)
    sampling_ratio = ((plain**2 * counts).sum(axis=0) + 1e-9) / (
        (weights * counts).sum(axis=0) + 1e-9
    )
    count = np.maximum(gram[..., 0, 0], 1e-9)
    spread = np.maximum(np.trace(gram[..., 1:, 1:], axis1=-2, axis2=-1), 0)
    return FrameTotals(
        gram, moment, noise, sampling_ratio * np.maximum(count / (count + spread), 0.05)
    )


@lean
def _solve_tridiagonal(diagonal: np.ndarray, before: np.ndarray, right: np.ndarray) -> None:
    """Solve a symmetric system in each column, in place. `before[i]` links rows i and i - 1."""
    rows = len(right)
    for j in range(right.shape[1]):
        for i in range(1, rows):
            factor = before[i] / diagonal[i - 1, j]
            diagonal[i, j] = max(diagonal[i, j] - factor * before[i], 1e-3 * diagonal[i, j])
            right[i, j] -= factor * right[i - 1, j]
        right[rows - 1, j] /= diagonal[rows - 1, j]
        for i in range(rows - 2, -1, -1):
            right[i, j] = (right[i, j] - before[i + 1] * right[i + 1, j]) / diagonal[i, j]


def weigh(
    totals: FrameTotals,
    maps: np.ndarray,
    everyone: tuple[np.ndarray, np.ndarray] | None = None,
    *,
    discount_noise: bool = False,
) -> WeightEvidence:
    """The likelihood that ΣWyz = ΣWzzᵀθ gives, up to sampling and noise.

    Noise in ΣWzzᵀ looks like data, and makes the slopes seem small. Given the mean and covariance
    of u for `everyone`, that matrix is replaced by its likely value. Figures must not lean on such
    a guess, and `discount_noise` instead.
    """
    gram, moment, noise, sampling_ratio = totals
    people, rewards, width = gram[..., 0, 0], moment[..., 0], gram.shape[-1]
    overall = mean_outcome(rewards, people, noise)
    count, doubt = np.maximum(people, 0), 2 + np.sqrt(noise)
    extra = doubt / min(overall, 1 - overall)
    rate = (np.minimum(np.maximum(rewards, 0), count) + extra * overall) / (count + extra)
    residual = moment - rate[..., None] * gram[..., 0, :]
    # In these coordinates the noise in every entry of `residual` is alike.
    stretch = entry_weights(width)
    square = stretch[:, None] * stretch
    if everyone:
        values, vectors = np.linalg.eigh(likely_grams(gram[0], noise[0], *everyone)[None] * square)
        values = np.maximum(values, 0)
    else:
        values, vectors = cleaned(gram * square, 2 * noise)
    along = ((residual * stretch)[..., None, :] @ vectors)[..., 0, :]
    blur = 2 * width * noise[..., None]
    mix = (rate**2 + (1 - rate) ** 2)[..., None]
    variance = (rate * (1 - rate) * sampling_ratio)[..., None] * values + 1e-9
    if everyone:
        variance = variance + noise[..., None] * mix + values**2 / _MOST_PRECISION
    else:
        rough = np.maximum(along**2 - mix * noise[..., None], 0) / (values**2 + blur + 1e-9)
        variance = variance + noise[..., None] * (mix + 2 * rough.sum(axis=-1, keepdims=True))
    trust = values**2 / (values**2 + 4 * blur + 1e-300) if discount_noise else 1.0
    back = vectors / stretch[:, None]
    precision = (back * (trust * values**2 / variance)[..., None, :]) @ back.mT
    pull = (back @ (trust * values * along / variance)[..., None])[..., 0]
    pull += precision[..., 0] * rate[..., None]
    second = (back * values[..., None, :]) @ back.mT
    second /= (count + 3 * np.sqrt(width * noise) + 1e-9)[..., None, None]
    mean = second[..., 0, :].copy()
    covariance = second - mean[..., :, None] * mean[..., None, :]
    mean[..., 0] = 1
    covariance[..., 0, :] = covariance[..., :, 0] = 0
    return WeightEvidence(precision, pull, mean, covariance, people, rewards, noise, maps)
