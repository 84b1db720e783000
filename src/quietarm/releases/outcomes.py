"""What releases say of a campaign's own people, for its figures. No policy reads any of it.

A policy wants each arm's present worth, so it forgets, and counts past rows. A figure wants what
happened in this campaign. Values are scaled to [0, 1], and for rewards more is better.
"""

from typing import NamedTuple

import numpy as np

from quietarm.releases.arms import largest_variance

# A mean is only a guess if more than this share of the answers that belong in it are missing.
MOST_MISSING = 0.25
# A policy stops trying an arm when it has been unlucky, which makes its errors this much larger.
ADAPTIVITY = 1.15


class ArmOutcomes(NamedTuple):
    """Plain means over the people who got each arm. They mean nothing where `counts` is 0."""

    closed: np.ndarray  # (arms,): decisions that held the arm and have closed
    counts: np.ndarray  # (arms,): those of them that releases cover
    awaited: np.ndarray  # (arms,): decisions that held it and were open at its last release
    means: np.ndarray  # (2, arms)
    noise: np.ndarray  # (2, arms): the variance of a mean about that of those very people

    @property
    def spread(self) -> np.ndarray:
        """The most that one person's reward and cost can vary, shaped (2, arms)."""
        return largest_variance(self.means, np.sqrt(self.noise) + 1 / (self.counts + 1))

    @property
    def variances(self) -> np.ndarray:
        """The variance of each mean about what those people could be expected to bring."""
        return self.noise + self.spread / np.maximum(self.counts, 1)


class ArmComparison(NamedTuple):
    """Each arm's mean reward, had all been given at the same times to the same people.

    An arm's error is one of its `own`, plus its row of `shared` times standard normal draws.
    """

    means: np.ndarray  # (arms,): NaN for an arm that nobody was given
    own: np.ndarray  # (arms,): variances
    shared: np.ndarray  # (arms, any)
    # How the reward changes over one standard deviation of each feature, and the variance of that.
    slopes: np.ndarray  # (arms, features)
    slope_variances: np.ndarray

    def or_else(self, means: np.ndarray) -> "ArmComparison":
        """A comparison that also holds if these other means are the right ones."""
        half = (means - self.means) / 2
        shared = np.column_stack([self.shared, np.nan_to_num(half)])
        return self._replace(means=self.means + half, shared=shared)


class ArmEffects(NamedTuple):
    """With features: about how many got each arm, and its mean reward had everyone got it."""

    people: np.ndarray
    means: np.ndarray  # NaN where it is not known
    errors: np.ndarray  # standard deviations
    comparison: ArmComparison | None = None


def with_missing(means: np.ndarray, reach: np.ndarray, missing: np.ndarray | float) -> np.ndarray:
    """Means, or NaN, and the ends of their intervals, whatever a `missing` share might report.

    >>> with_missing(np.array([0.5, 0.5]), np.array(0.1), np.array([0, 0.5])).round(2).tolist()
    [[0.5, nan], [0.4, 0.2], [0.6, 0.8]]
    """
    means = np.clip(means, 0, 1)
    low, high = (np.clip(means + side * reach, 0, 1) * (1 - missing) for side in (-1, 1))
    return np.array([np.where(missing > MOST_MISSING, np.nan, means), low, high + missing])
