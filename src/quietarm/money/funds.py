"""A budget as compiled code sees it: whether a decision has its money, holding it, and settling."""

import math
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.money.meter import BUDGET, GRANT, RESERVED, SPENT, STOPPED, WORST_ROUND, reserve
from quietarm.money.rounds import close_round, open_round
from quietarm.privacy.totals import add_value

# The entries of `counts`, which are all public.
(
    TERM,
    SPENDABLE,  # the money units that can be expected to be spent
    ALLOWED,  # decisions that the day and the pace allow without another look
    GRANTED,  # decisions that the last test admitted, where reserves are expected
    FUNDED,  # decisions that have been given money
    MOST_HELD,  # the most money units that open decisions have lately asked to hold
    UNFUNDED,  # people who got the control for want of money
    UNFUNDED_WHILE_HELD,  # those of them who got it only because open decisions held the money
) = range(8)
# The rows of a table of costs. Where costs are reported, the price is NaN.
LOW, HIGH, PRICE = range(3)


class Funds(NamedTuple):
    """Where arms are public, each holds its own largest cost and has its uses counted.

    Where they are private, `pulls` is empty, every decision holds the `flat` amount, and costs go
    into a `total` that is released with noise.
    """

    meter: np.ndarray
    retired: np.ndarray
    counts: np.ndarray
    holds: np.ndarray
    pulls: np.ndarray
    closed_pulls: np.ndarray  # in the present term
    total: np.ndarray
    flat: int
    worst_cost: float
    per_coin: float
    expected: bool


def no_funds() -> Funds:
    """What stands in for them in a campaign without a budget."""
    return Funds._make([*[np.zeros(0, np.int64)] * 7, 0, 0.0, 0.0, False])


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
    """Count a decision that is granted, reserve the most that it can cost, and give its term."""
    counts = funds.counts
    if len(funds.pulls):
        open_round(funds.meter, funds.pulls, funds.holds, arms, count)
    else:
        reserve(funds.meter, funds.flat)
        counts[MOST_HELD] = max(counts[MOST_HELD], funds.meter[RESERVED])
    counts[FUNDED] += 1
    counts[ALLOWED] = max(counts[ALLOWED] - 1, 0)
    counts[GRANTED] = max(counts[GRANTED] - 1, 0)
    return counts[TERM]


@lean
def settle(funds: Funds, term: int, arms: np.ndarray, count: int, outcomes: np.ndarray) -> int:
    """Replace what a decision holds by what it cost. Gives the number of costs in the `total`."""
    present = term == funds.counts[TERM]
    meter, cost = funds.meter if present else funds.retired, 0.0
    close_round(meter, funds.holds, funds.per_coin, arms, count, outcomes)
    meter[RESERVED] -= funds.flat
    for place in range(count):
        cost += outcomes[1, place]
        if len(funds.pulls):
            funds.closed_pulls[arms[place]] += present
    return 0 if len(funds.pulls) else add_value(funds.total, cost / (funds.worst_cost or 1.0), 0.0)


@lean
def cost_of(costs: np.ndarray, arm: int, reward: float, reported: float) -> float:
    """An arm's cost, within its range. One that was not reported is NaN."""
    due = reported if math.isnan(costs[PRICE, arm]) else costs[PRICE, arm] * reward
    return min(due, costs[HIGH, arm]) if due > costs[LOW, arm] else costs[LOW, arm]
