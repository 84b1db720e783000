"""What each arm would earn if everyone got it, according to the released linear model."""

import numpy as np

from quietarm.algorithms.contextual.base import ContextualLearner
from quietarm.algorithms.linear.sums import Scaling
from quietarm.live.results import Interval


def arm_means(
    learner: ContextualLearner, site: int, scaling: Scaling
) -> list[tuple[int | None, Interval]]:
    """For each arm, about how many people got it, and its reward for the average person."""
    if (found := learner.average_rewards(site)) is None:
        return [(None, Interval(None, scaling.low, scaling.high))] * learner.shape.models
    people, means, errors = found
    ends = np.array([means, means - 1.96 * errors, means + 1.96 * errors])
    rows = (ends * scaling.spread + scaling.centre).clip(scaling.low, scaling.high).T.tolist()
    return [(max(round(n), 0), Interval(*row)) for n, row in zip(people, rows, strict=True)]
