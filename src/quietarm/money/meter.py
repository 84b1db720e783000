"""The spend meter: a hard cap, and in front of it a stop that does not reveal a cost.

A test asks whether there is room for a grant: spent + reserved + grant + ν <= budget - margin + ρ.
ρ is drawn once and ν at each test; both are geometric on 0, 1, 2, ... with scale b. After a pass,
decisions draw their largest cost from the grant until it runs out. The first failure is final.

Claim: with b = Δ/ε the tests are ε-DP together. Replacing one cost moves `spent` by one amount d,
|d| <= Δ, in every test after it settles, and all else in a test is public. If d > 0, raising ρ by d
keeps every answer. If d < 0, passes stay passes, and raising the last ν by |d| keeps the failure.
Either shift makes the draws less likely by a factor of at most e^ε. While ρ <= margin, a pass means
that the grant is really there. So ρ is cut off at the margin, and the cap never fires. The stop's δ
is the chance that ρ lies too near the margin to be raised by Δ.

Where a person can move the sum up and then down again, as their own hold or their many visits do, ρ
is raised by the most that it ever rose, and the last ν by the most that it then fell. ν then has a
scale and an ε of its own: `BudgetTerms.tests`.

Campaigns that began with version 0.1, and the policies of that version, do not cut ρ off. Their δ
pays for the chance that ρ > margin, which takes a wider margin.

The meter is one int64 array, in money units, so that it is cheap to pass and to store.
"""

import math

import numpy as np

from quietarm._jit import lean

(
    BUDGET,
    SPENT,  # secret
    RESERVED,  # the largest cost of the open decisions; secret if each holds a private arm's
    GRANT,  # what decisions may still draw without a test
    WORST_ROUND,
    STOPPED,
    SCALE,  # b; 0 for the exact stop
    TAIL,  # the margin, in millionths of b; negative if ρ is cut off there
    OFFSET,  # secret: ρ - margin
    NEEDS_THRESHOLD,
    THRESHOLDS,  # how many have been drawn
) = range(11)


def new_meter(
    budget: int, worst_round: int, scale: int, tail: float, cut_off: bool = False
) -> np.ndarray:
    """A meter with nothing spent, whose margin is `tail` scales."""
    meter = np.zeros(THRESHOLDS + 1, np.int64)
    meter[[WORST_ROUND, SCALE, TAIL]] = worst_round, scale, math.ceil(tail * 1e6)
    meter[TAIL] *= -1 if cut_off else 1
    restart(meter, budget)
    return meter


def restart(meter: np.ndarray, budget: int) -> None:
    """Start afresh for new money and new people. Nothing of the old spend is carried over."""
    meter[[SPENT, RESERVED, STOPPED, OFFSET]] = 0
    # Worst cases that add up to the budget are safe whatever they turn out to cost.
    meter[[BUDGET, GRANT]] = budget
    meter[NEEDS_THRESHOLD] = 1


def add_money(meter: np.ndarray, amount: int) -> None:
    """Raise the threshold by a public amount, which the claim above allows at any time."""
    meter[[BUDGET, GRANT]] += amount
    meter[STOPPED] = 0


def widen(meter: np.ndarray, worst_round: int, scale: int) -> None:
    """Allow dearer rounds. Later people get a further, wider ρ, added to the one already drawn."""
    meter[WORST_ROUND] = worst_round
    if scale > meter[SCALE]:
        meter[[SCALE, NEEDS_THRESHOLD]] = scale, 1


def threshold_share(drawn: int) -> float:
    """The part of δ for the next threshold that is not cut off. The parts add up to 1."""
    return 0.9 if drawn == 0 else 0.1 / (drawn * (drawn + 1))


_threshold_share = lean(threshold_share)


@lean
def margin(meter: np.ndarray) -> int:
    """The margin that goes with the next threshold."""
    tail = abs(meter[TAIL]) / 1e6
    if meter[TAIL] >= 0:
        tail -= math.log(_threshold_share(meter[THRESHOLDS]))
    return math.ceil(meter[SCALE] * tail)


@lean
def draws_needed(meter: np.ndarray) -> int:
    """How many discrete Laplace draws of scale b the next `admit` needs: 0, 1 or 2."""
    if meter[STOPPED] or meter[SCALE] == 0 or meter[GRANT] >= meter[WORST_ROUND]:
        return 0
    return 1 + meter[NEEDS_THRESHOLD]


@lean
def _geometric(laplace: int) -> int:
    """Folding z < 0 onto -z - 1 turns a discrete Laplace into a geometric of the same scale."""
    return laplace if laplace >= 0 else -laplace - 1


@lean
def admit(meter: np.ndarray, draws: np.ndarray) -> bool:
    """Whether one more round may be played."""
    needed, committed = draws_needed(meter), meter[SPENT] + meter[RESERVED]
    if needed == 2:
        threshold, most = _geometric(draws[1]), margin(meter)
        if meter[TAIL] < 0:  # the remainder of a geometric draw is a geometric that is cut off
            threshold %= most + 1
        meter[OFFSET] += threshold - most
        meter[NEEDS_THRESHOLD] = 0
        meter[THRESHOLDS] += 1
    if needed:
        # Rarer tests would strand a larger grant; more of them would give ν more chances to fire.
        meter[GRANT] = meter[WORST_ROUND] + meter[SCALE]
        if committed + meter[GRANT] + _geometric(draws[0]) > meter[BUDGET] + meter[OFFSET]:
            meter[STOPPED] = 1
    if committed + meter[WORST_ROUND] > meter[BUDGET]:
        meter[STOPPED] = 1
    return meter[STOPPED] == 0


@lean
def reserve(meter: np.ndarray, largest: int) -> None:
    """Hold a new decision's largest cost."""
    meter[RESERVED] += largest
    meter[GRANT] = max(meter[GRANT] - largest, 0)


@lean
def settle(meter: np.ndarray, largest: int, cost: int) -> None:
    """Replace a decision's reservation by its cost."""
    meter[RESERVED] -= largest
    meter[SPENT] += cost
