"""Noticing from releases that the rewards have changed.

The latest batches are set against a linear fit of all of them. A change counts if it is both far
beyond chance and large, since a fit that is only roughly right drifts a little with the policy.
"""

import numpy as np

from quietarm.algorithms.logistic.policy.evidence import add_up, mean_outcome
from quietarm.algorithms.logistic.releases import (
    COVARIANCE,
    FRAME,
    KEPT,
    UNIT,
    VARIANCE,
    MomentReleases,
)
from quietarm.policies.contextual.ridge import cleaned

# How much of the batches before a change is still believed.
AFTER_CHANGE = 0.01
_WINDOWS = (1, 2, 3, 5, 8)
# The least change of a rate that counts, as a share of its distance from 0 or 1.
_LARGE = 0.3
# And of the slopes, as a share of their size.
_LARGE_SLOPES = 0.6
# How far the mean features may have moved, in about their standard deviations.
_MOVED = 0.25
# An arm's aim has settled when its ΣWzzᵀ is so many times the noise and the number of its weights.
_SETTLED = 8.0


def changed_batches(releases: MomentReleases, *, targeted: bool) -> int:
    """How many of the latest batches clearly differ from those before them, or 0.

    Where arms are `targeted` at very different people, an arm's rewards rise as its aim improves,
    and by more than a linear fit foretells. There a rise is a sign only once the arm's people are
    many times the noise, so that its aim has settled.
    """
    batches, blocks = releases.batches, releases.blocks
    facts = batches.facts
    batches = batches.rows((facts[:, FRAME] == facts[-1, FRAME]) & (facts[:, KEPT] > 0.05))
    windows = np.array([window for window in _WINDOWS if 2 * window < len(batches)], int)
    if not len(windows):
        return 0
    totals, width = add_up(batches, blocks, 0), 1 + blocks.dim
    rate = mean_outcome(totals.moment[..., 0], totals.gram[..., 0, 0], totals.noise)
    values, vectors = cleaned(totals.gram, totals.noise)
    ridge = np.sqrt(width * totals.noise) + 1
    settled = np.median(values, axis=-1) > _SETTLED * (ridge + width)
    values += ridge[..., None]
    residual = totals.moment - rate * totals.gram[..., 0, :]
    weights = vectors @ (vectors.mT @ residual[..., None] / values[..., None])
    weights[..., 0, 0] += rate

    latest = batches.sums[::-1][: windows[-1]].cumsum(axis=0)[windows - 1]
    latest = latest.reshape(len(windows), blocks.models, blocks.cells, -1).swapaxes(1, 2)
    gram, moment = blocks.split(latest, 0)
    expected = (gram @ weights)[..., 0]
    squares = np.maximum(np.diagonal(gram, axis1=-2, axis2=-1), 1e-9)
    variances, covariances = batches.facts[::-1, [VARIANCE, COVARIANCE]].T
    noise = ((variances + 2 * covariances).cumsum() - 2 * covariances)[windows - 1]
    # Laplace noise has long tails, and counts are what it is used for.
    noise *= (1 if blocks.dim else 4) / (UNIT * blocks.play * blocks.outcomes[0]) ** 2
    rates = np.clip(np.maximum(expected, moment)[..., :1] / squares[..., :1], rate / 4, 1)
    spread = np.maximum(rates * (1 - rates), min(rate, 1 - rate) / 2)
    variance = spread * (squares + 25 / spread) * (0.7 if blocks.dim else 1)
    variance += noise[:, None, None, None] * (1 + (weights[..., 1:, :] ** 2).sum(axis=-2))
    surprise = (moment - expected) ** 2 / variance

    bar = 2 * np.log(surprise[..., 0].size) + 12
    shifts = (moment - expected) ** 2 / squares
    level = (surprise[..., 0] > bar) & (
        shifts[..., 0] > (_LARGE * np.minimum(rates, 1 - rates / 2)[..., 0]) ** 2 * squares[..., 0]
    )
    explained = (weights[..., 1:, 0] ** 2 * squares[..., 1:]).sum(axis=-1)
    slopes = (surprise[..., 1:].sum(axis=-1) > bar + 2.5 * blocks.dim) & (
        shifts[..., 1:].sum(axis=-1)
        > _LARGE_SLOPES**2 * explained + (_LARGE * spread[..., 0]) ** 2 * squares[..., 0]
    )
    # An arm that now meets other people may fare otherwise than a linear fit foretold.
    usual = totals.gram[..., 0, 1:] / (np.maximum(totals.gram[..., 0, :1], 0) + 1)
    moved = ((gram[..., 0, 1:] - squares[..., :1] * usual) ** 2).sum(axis=-1)
    by_chance = 2 * blocks.dim * noise[:, None, None] + 3 * squares[..., 1:].sum(axis=-1)
    alike = moved * blocks.dim <= (_MOVED * squares[..., 0]) ** 2 + by_chance * blocks.dim
    if targeted:
        alike &= settled | (moment[..., 0] < expected[..., 0])
    found = np.where((level | slopes) & alike, surprise.sum(axis=-1), 0).max(axis=(1, 2))
    return int(windows[found.argmax()]) if found.any() else 0
