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
