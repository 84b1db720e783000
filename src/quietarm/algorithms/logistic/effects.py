"""Each arm's mean reward had everyone got it, from released batches, for a campaign's figures.

Within a batch the model is fixed, so there an arm's people differ from the rest by their features
alone. Arms are compared within each period of one or more batches, after a linear correction for
features. A base rate that moves, or a site that starts late, then cancels.

With e an arm's corrected rewards in a batch and n its people, the means μ solve, for each arm b,

    Σ (w·([arm is b] - b's share of the period) + b's share of all) · (e - nμ) = 0,

where w is a batch's weight for the arm, and shares are weighted alike. This is linear in the noisy
sums, so their noise has a known variance, and brings no bias.
"""

from dataclasses import replace

import numpy as np

from quietarm.algorithms.logistic.policy.evidence import mean_outcome
from quietarm.algorithms.logistic.policy.fitting import evidence_of
from quietarm.algorithms.logistic.policy.least_squares import ridge
from quietarm.algorithms.logistic.releases import (
    CLOSED,
    COVARIANCE,
    FRAME,
    KEPT,
    SYNC,
    UNIT,
    VARIANCE,
    Batches,
    MomentReleases,
    entry_weights,
)
from quietarm.releases.arms import largest_variance
from quietarm.releases.outcomes import ArmComparison, ArmEffects

_PRIOR = 0.5  # the deviation of an arm's mean from the overall one, before any release
_SLOPE_PRIOR = 1.5  # that of the log odds over people
_TARGETED = 0.5  # how far an arm's people may be from everyone, in deviations of their features
_LEAST_PERIOD = 6.0  # its people, in deviations of the noise in their number
# Rewards are seldom linear in features. These allow for that, as shares of the rate and of the
# deviation that features explain: for each deviation of extrapolation, and for any mean at all.
_EXTRAPOLATION, _CURVATURE = (0.25, 0.5), (0.05, 0.15)


def without_past(batches: Batches, sync: int | None) -> Batches:
    """All equally believed, and without those that hold past rows, which went into this `sync`."""
    facts = batches.facts.copy()
    facts[:, KEPT], own = 1.0, facts[:, SYNC] > 0
    if sync is not None:  # Old batches are joined under the number of the later one.
        own[np.flatnonzero(facts[:, SYNC] >= sync)[:1]] = False
    return replace(batches, facts=facts).rows(own)


def arm_effects(
    releases: MomentReleases, basis: np.ndarray, changed_at: int, *, in_order: bool
) -> ArmEffects | None:
    """The effects, unless noise hides them. `basis` centres the features and evens them out.

    After a change the arms are fitted afresh, and compared from then on. Unless answers came
    `in_order`, a batch's rate may say more about who answers first than about its time, so the
    figures must also hold if the base rate never moved.
    """
    batches, blocks = releases.batches, releases.blocks
    # Every record adds exactly 1 to the trace.
    sums = batches.sums.sum(axis=0).reshape(blocks.models, blocks.cells, -1)
    people = np.trace(blocks.split(sums, 0)[0], axis1=-2, axis2=-1).sum(axis=1)
    if people.sum() < 1 + 5 * np.sqrt(_noise(releases).sum() * blocks.models):
        return None
    if releases.layout.predictions:  # How they favour each arm over everyone is not released.
        return ArmEffects(people, *np.full((2, len(people)), np.nan))
    later = batches.facts[:, CLOSED] > changed_at * in_order
    parts = [
        _Stretch(releases._replace(batches=batches.rows(rows)), basis)
        for rows in (~later, later)
        if rows.any()
    ]
    shares = np.array([max(part.people.sum(), 1e-9) for part in parts])
    shares, found = shares / shares.sum(), [part.compared(part.periods()) for part in parts]
    if not in_order:
        found = [found[0].or_else(parts[0].compared(np.zeros(len(batches), int)).means)]
    variances = shares**2 @ np.array([(each.shared**2).sum(axis=1) for each in found])
    misfit = shares @ np.array([part.misfit(_CURVATURE) for part in parts]) * (blocks.dim > 0)
    means = shares @ np.array([each.means for each in found])
    latest = found[-1]._replace(means=np.where(people, found[-1].means, np.nan))  # as for a new arm
    return ArmEffects(people, means, np.sqrt(variances + misfit**2), latest)


def _noise(releases: MomentReleases) -> np.ndarray:
    """The covariance between batches of the noise in an arm's total reward."""
    blocks, facts = releases.blocks, releases.batches.facts
    before = facts[1:, COVARIANCE]
    noise = np.diag(facts[:, VARIANCE])
    if len(before):
        noise += np.diag(before, 1) + np.diag(before, -1)
    return noise * blocks.cells / (UNIT * blocks.play * blocks.outcomes[0]) ** 2


class _Stretch:
    """Some batches in a row, over which each arm has one model. Arrays start (batches, arms)."""

    def __init__(self, releases: MomentReleases, basis: np.ndarray) -> None:
        self.noise, (self.ones, features) = _noise(releases), _first_moments(releases, basis)
        self.people, doubt = features[..., 0], np.full(features.shape[1], self.noise.sum())
        self.rate = rate = mean_outcome(self.ones, self.people, doubt)
        # This count's noise is uncorrelated with the residual's, so shares bring no bias.
        zeros, self.mix = self.people - self.ones, rate**2 + (1 - rate) ** 2
        self.counts = (rate * self.ones + (1 - rate) * zeros) / self.mix
        self.worth = self._worth()
        total = max(self.people.sum(), 0) + np.sqrt(doubt.sum()) + 1
        centre = features[..., 1:].sum(axis=(0, 1)) / total
        self.offsets = features[..., 1:] - self.people[..., None] * centre
        evidence = evidence_of(releases, basis)
        precision, pull = evidence.combined(np.ones(evidence.people.shape), evidence.pull)
        priors = np.full(pull.shape, (_SLOPE_PRIOR * rate * (1 - rate)) ** 2)
        priors[:, 0] = 1.0
        weights, covariance = ridge(precision, pull, priors, rate)
        self.slopes, self.slope_covariance = weights[:, 1:], covariance[:, 1:, 1:]
        cells = releases.layout.cells  # With a weight for each, the fit is exact.
        self.exact = cells is not None and len(cells) <= 1 + np.linalg.matrix_rank(cells - cells[0])
        # The mean of W², over that of W, at most.
        self.squared_weight = 0.85 if releases.blocks.dim else 1.0

    def _worth(self) -> np.ndarray:
        """Weights up to 1, by least squares. Where an arm met few people, its sums are noise."""
        clear = np.maximum(self.counts - np.sqrt(np.diag(self.noise) / self.mix)[:, None], 0).T
        sampling = np.eye(len(self.noise)) * (self.rate * (1 - self.rate) * clear[:, None] + 1e-6)
        worth = np.linalg.solve(self.mix * self.noise + sampling, clear[..., None])[..., 0].T
        return np.maximum(worth, 0) / np.maximum(worth.max(axis=0), 1e-300)

    def periods(self) -> np.ndarray:
        """A period for each batch. Small batches are joined, or their shares would be noise."""
        arms, numbers, start = self.people.shape[1], np.zeros(len(self.people), int), 0
        for end in range(1, len(numbers) + 1):
            noise = np.sqrt(self.noise[start:end, start:end].sum() * arms / self.mix)
            if (self.worth * self.counts)[start:end].sum() > _LEAST_PERIOD * max(noise, arms):
                numbers[end:] += 1
                start = end
        numbers[start:] = numbers[max(start - 1, 0)]
        return numbers

    def misfit(self, sizes: tuple[float, float]) -> np.ndarray:
        """How far each arm's linear fit may be out."""
        explained = np.sqrt((self.slopes**2).mean(axis=1))
        least = sizes[0] * min(self.rate, 1 - self.rate)
        return np.hypot(least, sizes[1] * explained) * (not self.exact)

    def compared(self, periods: np.ndarray) -> ArmComparison:
        """The arms' means, where the base rate may differ between these periods."""
        (_, arms, dim), together = self.offsets.shape, periods[:, None] == periods
        residuals = self.ones - self.rate * self.people - (self.offsets * self.slopes).sum(axis=2)
        counts = together @ (self.worth * self.counts)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1.0)
        overall = np.maximum((self.worth * self.counts).sum(axis=0), 1) / max(self.counts.sum(), 1)
        weights = self.worth * (np.eye(arms)[:, None] - shares.T[..., None])
        weights += overall[:, None, None]
        base = together @ residuals.sum(axis=1) / np.maximum(together @ self.counts.sum(axis=1), 1)
        base = self.worth * base[:, None]
        variance = self._variance(weights)
        variance += np.diag((self.noise @ base * base).sum(axis=0) / self.mix + 1e-6)
        matrix, scores = (weights * self.people).sum(axis=1), (weights * residuals).sum(axis=(1, 2))
        whitened = np.linalg.solve(np.linalg.cholesky(variance), np.column_stack([matrix, scores]))
        matrix, scores = whitened[:, :-1], whitened[:, -1]
        root = np.linalg.inv(np.linalg.cholesky(matrix.T @ matrix + np.eye(arms) / _PRIOR**2)).T
        means = self.rate + root @ root.T @ matrix.T @ scores
        doubts = np.diagonal(self.slope_covariance, axis1=1, axis2=2)
        return ArmComparison(means, np.zeros(arms), root, self.slopes / dim**0.5, doubts / dim)

    def _variance(self, weights: np.ndarray) -> np.ndarray:
        """The covariance of the weighted residuals: from sampling, from noise and from slopes."""
        (arms, dim), people = self.slopes.shape, np.maximum(self.people.sum(axis=0), 0)
        extra = 2 + np.sqrt(self.noise.sum())
        rates = (self.ones.sum(axis=0).clip(0, people) + extra * self.rate) / (people + extra)
        spread = np.maximum(largest_variance(rates, 1 / (people + 2)), self.rate * (1 - self.rate))
        counts = np.maximum(self.counts, 0)
        counts *= np.minimum((people + extra) / (counts.sum(axis=0) + 1e-9), 1)
        mix = rates**2 + (1 - rates) ** 2 + 2 * (self.slopes**2).sum(axis=1)
        spreads = weights * (self.squared_weight * spread * counts) + self.noise @ weights * mix
        apart = np.einsum("bja,jai->abi", weights, self.offsets)
        misfit = np.eye(dim) * dim * self.misfit(_EXTRAPOLATION)[:, None, None] ** 2
        slopes = np.tensordot(apart @ (self.slope_covariance + misfit), apart, ([0, 2], [0, 2]))
        return spreads.reshape(arms, -1) @ weights.reshape(arms, -1).T + slopes


def _first_moments(releases: MomentReleases, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ΣWy, and ΣW times (1, features) in the basis, for each batch and arm."""
    batches, blocks, cells = releases.batches, releases.blocks, releases.layout.cells
    width = 1 + blocks.dim
    sums = batches.sums.reshape(len(batches), blocks.models, blocks.cells, -1)[..., : 2 * width]
    sums = sums / (UNIT * blocks.play * blocks.outcomes[0] * np.tile(entry_weights(width), 2))
    both = sums[..., :width] + sums[..., width:]
    if cells is None:
        frames = batches.facts[:, FRAME].astype(int)
        maps = (basis @ np.linalg.inv(releases.frames))[frames]
        features, noise = both[:, :, 0] @ maps.mT, _noise(releases)
        # A frame that hardly saw a feature vary holds only noise about it, as did the policy then.
        for rows in frames == np.unique(frames)[:, None]:
            turn, stretch, _ = np.linalg.svd(maps[rows][0, 1:, 1:])
            signal = (_TARGETED * features[rows, :, :1].sum(axis=0)) ** 2 / blocks.dim + 1e-9
            kept = signal / (signal + noise[np.ix_(rows, rows)].sum() * stretch**2)
            features[rows, :, 1:] = features[rows, :, 1:] @ turn * kept @ turn.T
    else:
        features = both[..., 0] @ np.insert(cells, 0, 1, axis=1) @ basis.T
    return sums[..., 0].sum(axis=2), features
