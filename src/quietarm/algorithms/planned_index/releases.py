"""What a policy that plans may know, and what it may ask of the next releases.

Values are scaled to [0, 1]. An arm's reward and cost are the last axis, or the last two.
"""

from typing import NamedTuple

import numpy as np

IDENTITY = np.eye(2)
_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])
# How far an arm that is played alone may be better than a few rare rewards make it seem.
LONE_SKEW = 3.5


class ArmEvidence(NamedTuple):
    """Each arm's released means, with the covariance of their errors."""

    means: np.ndarray  # (arms, 2)
    noise_errors: np.ndarray  # (arms, 2, 2)
    sampling_errors: np.ndarray  # (arms, 2, 2)
    counts: np.ndarray  # (arms,): observations behind the means, less those forgotten
    pulls: np.ndarray  # (arms,): decisions that held the arm
    awaited: np.ndarray  # (arms,): pulls that a later release will cover
    noise: float  # the deviation of the noise in a batch's sum, for an arm that is in doubt
    unclipped_noise: float  # the same for an arm that is settled
    half_life: float  # in decisions; infinite if nothing is steadily forgotten
    most_costs: np.ndarray | float = np.inf  # in money: guesses that no release has contradicted
    least_price: float = 0.0  # the reward that one unit of money must bring, if it is to pay
    ladders: tuple[np.ndarray, ...] = ()  # arms along which the scaled reward is said never to fall
    lone_skew: float = LONE_SKEW  # a stored campaign keeps the one that it began with


class BatchRequest(NamedTuple):
    """What would be most useful to learn next. It shapes releases, and never their guarantee."""

    means: np.ndarray  # (arms, 2): what the next values are expected to be
    variances: np.ndarray  # (arms, 2): the most that they are expected to vary
    worth: np.ndarray  # (arms, 2): the choice turns on this combination of reward and cost
    doubt: np.ndarray  # (arms,): from 0, for an arm whose part is settled, to 1
    batches: np.ndarray  # (arms,): how many observations to release together
    gap: float  # the fewest decisions from one release to the next


def inverse(matrices: np.ndarray) -> np.ndarray:
    """The inverse of each 2 × 2 matrix."""
    products = matrices[..., 0, :] * matrices[..., 1, ::-1]
    determinants = products[..., :1, None] - products[..., 1:, None]
    return matrices[..., ::-1, ::-1].swapaxes(-1, -2) * _SIGNS / determinants


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """The diagonal of each matrix."""
    return matrices.diagonal(0, -2, -1)
