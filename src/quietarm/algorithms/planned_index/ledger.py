"""The campaign's own released batches, kept for its figures, and arms compared over time.

The policy gives different arms at different times, so a base rate that moves would flatter the
arms that came late. Each batch is therefore taken as its arm's effect plus the base rate over the
batch's time. The base rate is a trend plus a random walk, as rough as the batches leave plausible.
"""

from typing import NamedTuple, Self

import numpy as np

from quietarm.algorithms.planned_index.history import ArmBatches, ArmHistory
from quietarm.algorithms.planned_index.releases import IDENTITY, diagonal
from quietarm.releases.arms import REWARD, largest_variance
from quietarm.releases.outcomes import ArmComparison, ArmOutcomes

# The columns of `totals`. Sums of batches' means, noise and bias are weighted by their counts.
_COUNT, _SUMS, _NOISE, _BIAS, _SQUARES, _AWAITED = 0, slice(1, 3), slice(3, 5), slice(5, 7), 7, 8
# The columns of `timing`: the open batch's people, the sum of their times and of those squared,
# and when that was last brought up to date. A time is a number of closed decisions.
_TIMED, _TIMES, _SQUARED_TIMES, _NOTED = range(4)
# The columns of `latest`.
_PEOPLE, _MEAN, _ERROR, _START, _END = range(5)
_BATCHES_KEPT = 12
_EDGES = np.linspace(0, 1, 25) ** 2  # of the periods, which like batches are short at first
# The scales of the base rate's movement that are tried, as shares of one reward's deviation.
_ROUGHNESS = np.geomspace(0.005, 0.7, 16)
_PLAUSIBLE = 2.0  # how far below the best a log likelihood may be


class ArmLedger(NamedTuple):
    """Each array has a row for each arm, and is never changed in place. No past row is in it."""

    totals: np.ndarray
    timing: np.ndarray
    latest: np.ndarray  # (arms, _BATCHES_KEPT, 5): the rewards of the latest batches

    def timed(self, closed: float, waiting: np.ndarray) -> Self:
        """With the people who have joined the open batches spread evenly over the time since."""
        timing, since = self.timing.copy(), self.timing[:, _NOTED].max()
        middle, joined = (since + closed) / 2, waiting - timing[:, _TIMED]
        moments = 1.0, middle, middle**2 + (closed - since) ** 2 / 12
        timing[:, :_NOTED] += joined[:, None] * moments
        timing[:, _NOTED] = closed
        return self._replace(timing=timing)

    def entered(self, batches: ArmBatches, awaited: np.ndarray) -> "ArmLedger":
        """With the open batches of some arms, which have just been `timed`."""
        totals, timing, latest = (array.copy() for array in self)
        arms, noise = batches.arms, diagonal(batches.noise)
        count, times, squares, _ = timing[arms].T
        weight, middle = count[:, None], times / count
        sums = count, weight * batches.means, weight**2 * noise, weight * batches.bias
        totals[arms, :_AWAITED] += np.column_stack([*sums, count**2 / batches.counts])
        totals[arms, _AWAITED], timing[arms, :_NOTED] = awaited, 0
        half = np.sqrt(3 * np.maximum(squares / count - middle**2, 0.01))
        error = noise[:, REWARD] + (batches.bias[:, REWARD] / 2) ** 2
        latest[arms, :-1] = latest[arms, 1:]
        latest[arms, -1] = np.column_stack(
            [batches.counts, batches.means[:, REWARD], error, middle - half, middle + half]
        )
        latest.flags.writeable = False  # so that a store need not look at it again
        return ArmLedger(totals, timing, latest)

    def outcomes(self) -> ArmOutcomes:
        """Each arm's plain means. An interval of two deviations holds what clipping can do."""
        totals, counts = self.totals, self.totals[:, _COUNT].astype(np.int64)
        people = np.maximum(counts, 1)
        means, noise, bias = (totals[:, each].T / people for each in (_SUMS, _NOISE, _BIAS))
        noise = noise / people + (bias / 2) ** 2
        uneven = np.maximum(totals[:, _SQUARES] - counts, 0) / people**2
        noise += uneven * largest_variance(means, np.sqrt(noise) + 1 / people)
        closed = counts + self.timing[:, _TIMED].astype(np.int64)
        return ArmOutcomes(closed, counts, totals[:, _AWAITED].copy(), means, noise)

    def compared(self, spans: np.ndarray, since: float, *, in_order: bool) -> ArmComparison:
        """The arms' scaled rewards, from the batches after a time. `spans` are those of ranges.

        Unless answers came `in_order`, a batch's time may say more about them than about the base
        rate, so the comparison must also hold if the base rate never moved.
        """
        people, means, errors, starts, ends = self.latest.transpose(2, 0, 1)
        people = people * (starts + ends > 2 * since)
        outcomes, last = self.outcomes(), max(ends.max(), 1.0)
        spread = outcomes.spread[REWARD]
        usual = np.average(spread, weights=outcomes.counts + 1e-9)
        weights = people / (people * errors + np.maximum(spread, usual)[:, None])
        precision = weights.sum(axis=1)
        shares = weights / np.where(precision, precision, 1)[:, None]
        # Each batch's share of each period, times how far the base rate moves its scaled reward.
        passed = (_EDGES * last - starts[..., None]) / np.maximum(ends - starts, 1e-9)[..., None]
        moved = np.divide(spans.max(), spans, out=np.zeros(len(spans)), where=spans > 0)
        paths = np.diff(passed.clip(0, 1)) @ _paths() * moved[:, None, None]
        mean, path = (shares * means).sum(axis=1), np.einsum("ab,abp->ap", shares, paths)
        apart = (paths - path[:, None]).reshape(weights.size, -1)
        values, vectors = np.linalg.eigh(apart.T * weights.ravel() @ apart)
        pull = (weights * (means - mean[:, None])).ravel() @ apart @ vectors
        variances = _path_variances(np.maximum(values, 0), pull, usual)
        own, none = 1 / np.maximum(precision, 1 / 0.25), np.zeros((len(spans), 0))
        effects, shared = mean - path @ vectors @ (variances * pull), path @ vectors
        level = np.average(effects, weights=precision + 1e-300)
        effects = np.where(precision, effects, level)
        found = ArmComparison(effects, own, shared * np.sqrt(variances), none, none)
        if in_order:
            return found
        return found.or_else(np.where(outcomes.counts, outcomes.means[REWARD], level))


def _paths() -> np.ndarray:
    """The base rate in each period, as this matrix times standard normal draws."""
    times = (_EDGES[1:] + _EDGES[:-1]) / 2
    return np.linalg.cholesky(np.minimum.outer(times, times) + np.outer(times, times))


def _path_variances(information: np.ndarray, pull: np.ndarray, spread: float) -> np.ndarray:
    """The draws' posterior variances, under the roughest base rate that is plausible."""
    priors = spread * _ROUGHNESS[:, None] ** 2
    variances = priors / (1 + priors * information)
    likelihood = (variances * pull**2 - np.log1p(priors * information)).sum(axis=1) / 2
    return variances[np.flatnonzero(likelihood >= likelihood.max() - _PLAUSIBLE)[-1]]


def no_ledger(arms: int) -> ArmLedger:
    """The ledger before any release."""
    shapes = (_AWAITED + 1,), (_NOTED + 1,), (_BATCHES_KEPT, _END + 1)
    return ArmLedger(*(np.zeros((arms, *shape)) for shape in shapes))


def ledger_from(counts: np.ndarray, history: ArmHistory, closed: float) -> ArmLedger:
    """For a store from before there was a ledger: its estimates, as one batch for each arm."""
    means, noise, _ = history.for_estimates()
    seen = np.flatnonzero(counts)
    noises = noise[seen, :, None] * IDENTITY
    batches = ArmBatches(seen, means[seen], noises, counts[seen], *[0 * means[seen]] * 2)
    return no_ledger(len(counts)).timed(closed, counts).entered(batches, np.zeros(len(seen)))
