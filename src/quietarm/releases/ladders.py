"""What releases say of a ladder: arms along which the scaled mean reward never falls.

The mean of any run of measured rungs lies between the means of its first and its last. So its
interval bounds all the later rungs from below, and all the earlier ones from above. That holds for
steps and flat stretches too, since it assumes nothing but the order.
"""

import math
from collections.abc import Sequence

import numpy as np

from quietarm.releases.arms import COST, DEVIATIONS, REWARD, Measured, intervals

# A band takes the best of many intervals, so each is wider by this times the log of their rungs.
# The order is tested with narrower ones, since a false alarm merely withholds a curve.
_MULTIPLICITY, _TEST_MULTIPLICITY = 0.6, 0.25


def _runs(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pooled mean and precision of each run of rungs, by its last rung and then its first.

    Where the first would come after the last, the precision is next to nothing.
    """
    weights = 1 / np.maximum(variances, 1e-12)
    totals, sums = (np.append(0, np.cumsum(each)) for each in (weights, weights * means))
    precision = np.maximum(totals[1:, None] - totals[:-1], 1e-300)
    return np.tril(sums[1:, None] - sums[:-1]) / precision, precision


def never_falling(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The isotonic regression of these means: the nearest curve that never falls."""
    pooled, run = _runs(means, variances)[0], np.tri(len(means), dtype=bool)
    least = np.minimum.accumulate(pooled[::-1])[::-1]
    return np.where(run, least, -np.inf).max(axis=1)


def _bounds(
    means: np.ndarray, variances: np.ndarray, multiplicity: float
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that each measured rung's mean can be, if the order is true."""
    mean, precision = _runs(means, variances)
    reach = (DEVIATIONS + multiplicity * math.log(len(means))) / np.sqrt(precision)
    lows, highs = (mean - reach).max(axis=1), (mean + reach).min(axis=0)
    return np.maximum.accumulate(lows), np.minimum.accumulate(highs[::-1])[::-1]


def contradicted(means: np.ndarray, variances: np.ndarray) -> bool:
    """Whether these measured rungs fall by more than luck and noise are likely to explain."""
    return len(means) > 1 and bool(np.greater(*_bounds(means, variances, _TEST_MULTIPLICITY)).any())


def along_ladders(
    measured: Measured, ladders: Sequence[np.ndarray], low: np.ndarray, high: np.ndarray, tied: bool
) -> tuple[np.ndarray, list[bool]]:
    """The `intervals` of rewards and of costs, with each ladder's curve in place of its rungs' own.

    Costs that are `tied` to rewards follow the curve. It also says which ladders are contradicted,
    and so have none.
    """
    found = np.array([intervals(measured, row, low[row], high[row]) for row in (REWARD, COST)])
    flags = []
    for rungs in ladders:
        seen = np.flatnonzero(((measured.counts > 0) & (high > low)[REWARD])[rungs])
        own = measured.means[REWARD, rungs[seen]], measured.variances[REWARD, rungs[seen]]
        flags.append(contradicted(*own))
        if len(seen) and not flags[-1]:
            arms = rungs[seen[0] : seen[-1] + 1]
            for row in (REWARD, COST) if tied else (REWARD,):
                found[row][:, arms] = low[row, arms] + (high - low)[row, arms] * _band(seen, *own)
    return found, flags


def _band(rungs: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The scaled curve and its band's ends, from the first of these measured `rungs` to the last.

    The curve is the nearest one that never falls, with straight lines between measured rungs.
    """
    lows, highs = _bounds(means, variances, _MULTIPLICITY)
    fit = never_falling(means, variances)
    steps = np.arange(rungs[0], rungs[-1] + 1)
    below, above = rungs.searchsorted(steps, "right") - 1, rungs.searchsorted(steps)
    curve = np.interp(steps, rungs, fit.clip(lows, highs))
    return np.clip([curve, lows[below], highs[above]], 0, 1)
