"""Means over runs, with 95% intervals from Student's t."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit


class MeanEstimate(NamedTuple):
    """A mean and its interval. One run gives no interval, and its ends are then NaN."""

    mean: float
    low: float
    high: float


def mean_of(values: Any, shared: float = 0.0) -> MeanEstimate:
    """The mean of one value a run. `shared` is the variance of an error that all runs share."""
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return MeanEstimate(mean, math.nan, math.nan)
    luck = float(np.var(values, ddof=1)) / count
    # Welch and Satterthwaite's degrees of freedom.
    freedom = (count - 1) * min((luck + shared) / luck, 1e6) ** 2 if luck else 1e12
    reach = float(stdtrit(freedom, 0.975)) * math.sqrt(luck + shared)
    return MeanEstimate(mean, mean - reach, mean + reach)


def ratio_of(values: Any, references: Any) -> MeanEstimate:
    """The ratio of two means over the same seeds, or NaN unless the second is above zero.

    The interval is the delta method's, in which luck that a pair of runs shares cancels out.
    """
    values, references = np.asarray(values), np.asarray(references)
    if (base := references.mean()) <= 0:
        return MeanEstimate(math.nan, math.nan, math.nan)
    ratio = values.mean() / base
    return mean_of(ratio + (values - ratio * references) / base)
