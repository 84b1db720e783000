"""What a learner is told about the declared features, so that it can choose how to sum them."""

import math

import numpy as np

from quietarm.algorithms.linear.sums import Scaling
from quietarm.algorithms.logistic.releases import RowLayout
from quietarm.settings.features import Features

# Up to this many combinations of categories are counted one by one.
MOST_CELLS = 64


def layout_of(
    scaling: Scaling,
    dim: int,
    features: Features | None = None,
    *,
    per_arm: bool = True,
    predictions: bool = False,
) -> RowLayout:
    """The layout of `dim` features, not counting an intercept, once `scaling` is applied."""
    low, high = scaling.rewards(np.array([scaling.low, scaling.high])).tolist()
    rewards = low, high if high > low else low + 1
    length = math.sqrt(1 - scaling.constant**2)
    layout = RowLayout(np.zeros(dim), length, scaling.constant, predictions, rewards, per_arm)
    if features is None:
        return layout
    factor, (centre, length) = scaling.feature_factor, features.even_spread()
    layout = layout._replace(centre=centre * factor, length=length * factor)
    if not predictions and (cells := features.cells(MOST_CELLS)):
        return layout._replace(cells=cells[0] * factor, strides=cells[1] / factor)
    return layout
