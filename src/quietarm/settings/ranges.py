"""Declared ranges of rewards and costs: one pair for all arms, or a pair for each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import interval, shown, within
from quietarm._values import Arm, by_arm
from quietarm.constraints.search import LARGEST
from quietarm.errors import InvalidInput

Pair = tuple[float, float]
Range = Pair | Mapping[Any, Pair]


def range_ends(arms: Sequence[Arm], given: Any, place: str) -> np.ndarray:
    """The low and the high end of each arm's range, shaped (2, arms)."""
    if isinstance(given, Mapping):
        pairs = [
            interval(pair, f"{place}[{shown(arm)}]")
            for arm, pair in zip(arms, by_arm(given, arms, place), strict=True)
        ]
    else:
        pairs = [interval(given, place)] * len(arms)
    ends = np.array(pairs).T
    if np.abs(ends).max() > LARGEST:
        raise InvalidInput(f"A range reaches {np.abs(ends).max():g}. Use larger units.")
    return ends


def cost_ends(arms: Sequence[Arm], given: Any) -> np.ndarray:
    """The same for `cost_range`, which cannot start below zero."""
    ends = range_ends(arms, given, "cost_range")
    for arm, (low, high) in zip(arms, ends.T, strict=True):
        if low < 0 and within(low, 0.0, high) is None:
            raise InvalidInput(
                f"cost_range starts at {low:g} for arm {shown(arm)}. Costs cannot be negative: "
                "count a refund as a reward."
            )
    return np.maximum(ends, 0.0)


def ranges_of(arms: Sequence[Arm], reward_range: Any, cost_range: Any) -> np.ndarray:
    """The low and high ends of both ranges, shaped (2, 2, arms)."""
    ends = range_ends(arms, reward_range, "reward_range"), cost_ends(arms, cost_range)
    return np.stack(ends, axis=1)


def checked_cost(arm: Arm, cost: float, low: float, high: float) -> float:
    """A cost within its range. One that is outside by more than rounding error is refused."""
    if (result := within(cost, low, high)) is None:
        raise InvalidInput(
            f"The cost of arm {shown(arm)} is {cost!r}, outside its cost_range ({low:g}, "
            f"{high:g}). The cap on the budget relies on that range, so correct the cost."
        )
    return result


def stored_range(ends: np.ndarray) -> list[Any]:
    """A range as a store keeps it: one pair, or a list of pairs in the arms' order."""
    pairs = ends.T.tolist()
    return pairs[0] if pairs.count(pairs[0]) == len(pairs) else pairs
