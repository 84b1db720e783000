"""Private sums whose noise is sized for a typical person, not for the worst that ranges allow.

For each arm of a round, a person's reward and cost, less their expected values, go through a 2 × 2
matrix and join two integer sums. Expected values, matrices and the round's arms are all public.

Claim: replacing a person moves all the sums together by at most SENSITIVITY, in the ℓ₂ norm if
GAUSSIAN and otherwise in the ℓ₁ norm. A round is scaled in one of two ways, chosen from public
facts. Either the whole box of possible values has that diameter, and nothing is clipped. Or the
person's vector is shrunk into a ball of half that radius, together with one more number that says
how much it was shrunk. Rounding moves each number by at most a half, and is allowed for.
"""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.budgeted.arm_sums import GRID, LOCAL_REACH
from quietarm.algorithms.planned_index.releases import IDENTITY, BatchRequest

# The columns of `shapes`, which has a row for each arm. LOW, SPAN and CENTRE each start a pair, for
# reward and cost, and MATRIX starts four. TYPICAL and DIAMETER are squared under Gaussian noise.
LOW, SPAN, CENTRE, MATRIX, TYPICAL, DIAMETER, BATCH = 0, 2, 4, 6, 10, 11, 12
# The columns of `tallies`, which are public: the observations that wait, their weights since the
# shapes last changed, those squared, the part that was open to clipping, and the devices' noise.
WAITING, WEIGHT, SQUARES, CLIPPABLE, LOCAL_VARIANCE = range(5)
# The entries of `parameters`, which are public. SIZE is a real person's norm over the TYPICAL one.
SENSITIVITY, GAUSSIAN, WHOLE_ROUND, LOCAL_SCALE, SIZE, CLOSED, NEXT_RELEASE, EXPOSED = range(8)

# The share of the ball's radius for the number that says how much a person was shrunk.
SHRINKAGE_SHARE = 0.08
# Clipping biases means, so it must buy at least this factor in noise.
_WORTH_CLIPPING = 1.15
# A release is quiet enough when its noise is this share of its sampling error.
_QUIET = 0.6
# The weight of the direction that the choice does not turn on, beside the one that it does.
_SIDE_WEIGHT = 0.15
_LEAST_WEIGHT = 0.2
# No weight is so large that one value alone is over this many radii.
_MOST_RADII = 3.0

# Laplace noise on a difference and a sum leaves each value half the variance, for one sensitivity.
_PAIRED = np.array([[1.0, -1.0], [1.0, 1.0]])
_DIAGONALS = np.array([[1.0, 1.0], [1.0, -1.0]])


class ClippedSums(NamedTuple):
    """The first arguments of `add_person`. Only `pending` is private."""

    parameters: np.ndarray
    shapes: np.ndarray
    tallies: np.ndarray
    pending: np.ndarray


@lean
def _transformed(
    shapes: np.ndarray, arm: int, reward: float, cost: float, reach: float
) -> tuple[float, float]:
    """The two numbers for one arm. Values are clipped to `reach` spans beyond their ranges."""
    first = second = 0.0
    for row in range(2):
        if shapes[arm, SPAN + row] > 0:
            value = ((cost if row else reward) - shapes[arm, LOW + row]) / shapes[arm, SPAN + row]
            value = min(max(value, -reach), 1.0 + reach) - shapes[arm, CENTRE + row]
            first += shapes[arm, MATRIX + row] * value
            second += shapes[arm, MATRIX + 2 + row] * value
    return first, second


@lean
def _kept(norm: float, gaussian: bool) -> float:
    """The largest w for which (w · norm, SHRINKAGE_SHARE · (1 - w)) lies in the unit ball."""
    if norm <= 1:
        return 1.0
    if not gaussian:
        return (1 - SHRINKAGE_SHARE) / (norm - SHRINKAGE_SHARE)
    own, other = norm * norm, SHRINKAGE_SHARE * SHRINKAGE_SHARE
    return (other + math.sqrt(own + other - own * other)) / (own + other)


@lean
def add_person(
    parameters: np.ndarray,
    shapes: np.ndarray,
    tallies: np.ndarray,
    pending: np.ndarray,
    arms: np.ndarray,
    count: int,
    outcomes: np.ndarray,
) -> bool:
    """Add one round's outcomes to `pending`, and say whether a release has fallen due.

    `pending` has a row for each arm, and a last one for the shrinkage. It alone is private.
    """
    gaussian, local_scale = parameters[GAUSSIAN] > 0, count * parameters[LOCAL_SCALE]
    reach = LOCAL_REACH * local_scale
    typical = diameter = norm = 0.0
    for place in range(count):
        arm = arms[place]
        first, second = _transformed(shapes, arm, outcomes[0, place], outcomes[1, place], reach)
        norm += first * first + second * second if gaussian else abs(first) + abs(second)
        typical, diameter = typical + shapes[arm, TYPICAL], diameter + shapes[arm, DIAMETER]
    if gaussian:
        typical, diameter, norm = math.sqrt(typical), math.sqrt(diameter), math.sqrt(norm)
    weight, kept, clippable = 1.0, 1.0, False
    if parameters[WHOLE_ROUND] > 0 and diameter > 0:
        radius = (parameters[SENSITIVITY] - (2 * count + 2) / GRID) / 2
        weight, wanted = 2 * radius / diameter, min(radius / (parameters[SIZE] * typical), 1.0)
        if wanted > _WORTH_CLIPPING * weight:
            weight, kept, clippable = wanted, _kept(wanted * norm / radius, gaussian), True
            pending[len(shapes), 0] += round((1 - kept) * SHRINKAGE_SHARE * radius * GRID)
            parameters[EXPOSED] += 1
    due = False
    for place in range(count):
        arm = arms[place]
        first, second = _transformed(shapes, arm, outcomes[0, place], outcomes[1, place], reach)
        pending[arm, 0] += round(first * weight * kept * GRID)
        pending[arm, 1] += round(second * weight * kept * GRID)
        tallies[arm, WAITING] += 1
        tallies[arm, WEIGHT] += weight
        tallies[arm, SQUARES] += weight * weight
        tallies[arm, CLIPPABLE] += weight * clippable
        tallies[arm, LOCAL_VARIANCE] += 2 * local_scale * local_scale
        due |= tallies[arm, WAITING] >= shapes[arm, BATCH]
    parameters[CLOSED] += 1
    return due and parameters[CLOSED] >= parameters[NEXT_RELEASE]


@lean
def add_people(
    parameters: np.ndarray,
    shapes: np.ndarray,
    tallies: np.ndarray,
    pending: np.ndarray,
    table: np.ndarray,
    outcomes: np.ndarray,
    start: int,
) -> int:
    """Add the rounds from `start` on. If a release falls due, give the next round's row, else 0."""
    for row in range(start, len(table)):
        arms, count = table[row, 1:], 0
        while count < len(arms) and arms[count] >= 0:
            count += 1
        if table[row, 0] < 0:
            continue
        if add_person(parameters, shapes, tallies, pending, arms, count, outcomes[row]):
            return row + 1
    return 0


def _both(varying: np.ndarray) -> np.ndarray:
    return varying[:, 0] & varying[:, 1]


def plain_matrices(varying: np.ndarray, *, paired: bool) -> np.ndarray:
    """Matrices that weigh each arm's reward and cost alike. `varying` is shaped (arms, 2)."""
    return np.where(_both(varying)[:, None, None] & paired, _PAIRED, IDENTITY)


def focused_matrices(
    plain: np.ndarray, varying: np.ndarray, request: BatchRequest, *, noise: float, radius: float
) -> np.ndarray:
    """Matrices that give most weight to what the choice turns on, for the arms still in doubt.

    An arm's weight is what would make its release quiet, so it falls as batches grow. An arm that
    needs no more than `plain` would give it is weighed plainly, so large campaigns are not clipped.
    """
    worth = np.where(_both(varying)[:, None], np.abs(request.worth) + 1e-100, varying + 1e-100)
    cos, sin = (worth / np.hypot(*worth.T)[:, None]).T
    variance = cos**2 * request.variances[:, 0] + sin**2 * request.variances[:, 1]
    weight = request.doubt * noise / (_QUIET * np.sqrt(request.batches * variance))
    weight = np.minimum(np.maximum(weight, _LEAST_WEIGHT), _MOST_RADII * radius)[:, None, None]
    turned = np.array([[cos, -sin], [_SIDE_WEIGHT * sin, _SIDE_WEIGHT * cos]]).transpose(2, 0, 1)
    turned = np.where(_both(varying)[:, None, None], turned, IDENTITY)
    usual = np.hypot(plain[:, :1, :1], plain[:, :1, 1:])
    return weight * np.where(weight > usual, turned, plain / usual)


def set_matrices(
    shapes: np.ndarray,
    arms: np.ndarray | slice,
    matrices: np.ndarray,
    variances: np.ndarray,
    gaussian: bool,
) -> None:
    """Write these arms' matrices into `shapes`, with the norms that follow from them."""
    used, power = matrices[arms] * (shapes[arms, None, SPAN:CENTRE] > 0), 2 if gaussian else 1
    shapes[arms, MATRIX:TYPICAL] = matrices[arms].reshape(-1, 4)
    shapes[arms, TYPICAL] = ((used**2 @ variances[arms, :, None]) ** (power / 2)).sum(axis=(1, 2))
    # A norm is convex, so two points of a box are furthest apart along one of its diagonals.
    shapes[arms, DIAMETER] = (np.abs(used @ _DIAGONALS) ** power).sum(axis=1).max(axis=1)
