"""The bookkeeping of one round, shared by the live bandit and the simulator."""

import numpy as np

from quietarm._jit import lean
from quietarm.money.meter import reserve, settle
from quietarm.money.units import cost_units


@lean
def open_round(
    meter: np.ndarray, pulls: np.ndarray, largest_costs: np.ndarray, arms: np.ndarray, count: int
) -> None:
    """Count a decision, and reserve the most that it can cost."""
    largest = 0
    for place in range(count):
        pulls[arms[place]] += 1
        largest += largest_costs[arms[place]]
    reserve(meter, largest)


@lean
def close_round(
    meter: np.ndarray,
    largest_costs: np.ndarray,
    per_coin: float,
    arms: np.ndarray,
    count: int,
    outcomes: np.ndarray,
) -> None:
    """Replace a decision's reservation by what it cost."""
    largest = cost = 0
    for place in range(count):
        largest += largest_costs[arms[place]]
        cost += cost_units(outcomes[1, place], per_coin)
    settle(meter, largest, cost)


@lean
def close_rounds(
    meter: np.ndarray,
    retired: np.ndarray,
    term: int,
    largest_costs: np.ndarray,
    per_coin: float,
    closed_pulls: np.ndarray,
    table: np.ndarray,
    outcomes: np.ndarray,
) -> int:
    """The same for many decisions. Gives the number that had reserved money.

    A row of `table` has the decision's term, which is negative if it reserved nothing, and then its
    arms, with -1 for none. The present term's pulls are counted in `closed_pulls`.
    """
    funded = 0
    for row in range(len(table)):
        if table[row, 0] < 0:
            continue
        present, count = table[row, 0] == term, 0
        while count + 1 < table.shape[1] and table[row, count + 1] >= 0:
            count += 1
            closed_pulls[table[row, count]] += present
        own = meter if present else retired
        close_round(own, largest_costs, per_coin, table[row, 1:], count, outcomes[row])
        funded += 1
    return funded
