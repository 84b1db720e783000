"""What each arm would earn if everyone got it, according to the released linear model."""

import numpy as np

from quietarm.live.results import Interval
from quietarm.policies.contextual.voting import fit
from quietarm.privacy.linear_sums import Scaling
from quietarm.releases.linear import LinearReleases


def arm_means(releases: LinearReleases, scaling: Scaling) -> list[tuple[int | None, Interval]]:
    """For each arm, about how many people got it, and its reward for the average person.

    Only sums with an intercept tell who the average person is.
    """
    people = releases.gram[:, -1, -1] / (scaling.constant**2 or np.inf)
    if people.sum() < 1 + 5 * releases.noise / (scaling.constant**2 or 1):
        return [(None, Interval(None, scaling.low, scaling.high))] * len(people)
    average = releases.gram[:, -1].sum(axis=0) / (scaling.constant * people.sum())
    fitted = fit(releases)
    root = fitted.root(np.maximum((fitted.mean**2).sum(axis=1, keepdims=True), 1))
    means, reach = fitted.mean @ average, 1.96 * np.linalg.norm(root @ average, axis=1)
    ends = np.array([means, means - reach, means + reach]) * scaling.spread + scaling.centre
    rows = ends.clip(scaling.low, scaling.high).T.tolist()
    return [(max(round(n), 0), Interval(*row)) for n, row in zip(people, rows, strict=True)]
