"""A budget as compiled code sees it: whether a decision has its money, holding it, and settling."""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.money.blocks import NO_BLOCKS, OPEN, BlockArrays, close_in_block
from quietarm.money.meter import BUDGET, GRANT, RESERVED, SPENT, STOPPED, WORST_ROUND
from quietarm.money.rounds import close_round, open_round
from quietarm.privacy.totals import GRID, add_value

# The entries of `counts`. All but the last two are public.
(
    TERM,
    SPENDABLE,  # the money units that can be expected to be spent
    ALLOWED,  # decisions that the day and the pace allow without another look
    GRANTED,  # decisions that the last test admitted, where reserves are expected
    FUNDED,  # decisions that have been given money
    MOST_HELD,  # the most money units that open decisions have lately asked to hold
    UNFUNDED,  # people who got the control for want of money
    UNFUNDED_WHILE_HELD,  # those of them who got it only because open decisions held the money
    TURNED_AWAY,  # requests that were refused for want of money, where there is no control
    RATIONED,  # people in lists whose price was raised because money was held
    RETURNED,  # visits that got the control because their people had come before
    EVER_HELD,  # the money units that all decisions with private arms have held
    AT_OWN_CAP,  # visits at which a person's own cap ruled out an offer
) = range(13)
# A funded decision's role is its term, plus UNLEARNT if it is a visit that no learner may see.
# Where arms are private, it also holds NUMBERED times the number that were funded before it.
UNLEARNT, NUMBERED = 2**15, 2**16
# The rows of a table of costs. Where costs are reported, the price is NaN.
LOW, HIGH, PRICE = range(3)


class Funds(NamedTuple):
    """A decision holds the `flat` amount, and each of its arms' `holds`. One of the two is zero.

    Where arms are public, their uses are counted. Where they are private, `pulls` is empty, and
    holds and costs go into `blocks` and a `total`, which are released with noise.
    """

    meter: np.ndarray
    retired: np.ndarray
    counts: np.ndarray
    holds: np.ndarray
    pulls: np.ndarray
    closed_pulls: np.ndarray  # in the present term
    total: np.ndarray
    blocks: BlockArrays
    flat: int
    worst_cost: float
    per_coin: float
    expected: bool


def no_funds() -> Funds:
    """What stands in for them in a campaign without a budget."""
    return Funds._make([*[np.zeros(0, np.int64)] * 7, NO_BLOCKS, 0, 0.0, 0.0, False])


@lean
def is_granted(funds: Funds) -> bool:
    """Whether the next decision has its money already, whatever is chosen for it."""
    meter, worst = funds.meter, funds.meter[WORST_ROUND]
    if meter[STOPPED] or not worst:
        return not meter[STOPPED]
    if funds.counts[ALLOWED] <= 0:
        return False
    if funds.expected:
        return funds.counts[GRANTED] > 0
    return meter[GRANT] >= worst and meter[SPENT] + meter[RESERVED] + worst <= meter[BUDGET]


@lean
def hold(funds: Funds, arms: np.ndarray, count: int) -> int:
    """Count a decision that is granted, reserve the most that it can cost, and give its role."""
    counts, meter, role = funds.counts, funds.meter, funds.counts[TERM]
    if len(funds.pulls):
        open_round(meter, funds.pulls, funds.holds, arms, count)
    else:  # The grant is public, so it shrinks by the same amount whatever was chosen.
        meter[GRANT] = max(meter[GRANT] - meter[WORST_ROUND], 0)
        meter[RESERVED] += funds.flat
        for place in range(count):
            meter[RESERVED] += funds.holds[arms[place]]
            counts[EVER_HELD] += funds.holds[arms[place]]
        if funds.flat:
            counts[MOST_HELD] = max(counts[MOST_HELD], meter[RESERVED])
        funds.blocks.table[0, OPEN] += 1
        role += NUMBERED * counts[FUNDED]
    counts[FUNDED] += 1
    counts[ALLOWED] = max(counts[ALLOWED] - 1, 0)
    counts[GRANTED] = max(counts[GRANTED] - 1, 0)
    return role


@lean
def settle(funds: Funds, role: int, arms: np.ndarray, count: int, outcomes: np.ndarray) -> int:
    """Replace what a decision holds by what it cost. Gives the number of costs in the `total`."""
    present = role % UNLEARNT == funds.counts[TERM]
    meter, cost = funds.meter if present else funds.retired, 0.0
    close_round(meter, funds.holds, funds.per_coin, arms, count, outcomes)
    meter[RESERVED] -= funds.flat
    for place in range(count):
        cost += outcomes[1, place]
        if len(funds.pulls):
            funds.closed_pulls[arms[place]] += present
    if len(funds.pulls):
        return 0
    if present:
        close_in_block(funds.blocks.table, role // NUMBERED)
    # Rounding down keeps the sum of a person's many visits within their cap.
    return add_value(funds.total, math.floor(cost / (funds.worst_cost or 1.0) * GRID) / GRID, 0.0)


@lean
def cost_of(costs: np.ndarray, arm: int, reward: float, reported: float) -> float:
    """An arm's cost, within its range. One that was not reported is NaN."""
    due = reported if math.isnan(costs[PRICE, arm]) else costs[PRICE, arm] * reward
    return min(due, costs[HIGH, arm]) if due > costs[LOW, arm] else costs[LOW, arm]
