"""Checking what callers say about arms: their ranges, their feedback and their past."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import interval, number, place_of, shown, suggestion
from quietarm.constraints import Arm, Constraint
from quietarm.constraints.names import listed
from quietarm.constraints.search import LARGEST
from quietarm.errors import InvalidInput

Range = tuple[float, float] | Mapping[Any, tuple[float, float]]


def checked_constraint(constraint: Any) -> Constraint:
    """The constraint, refused if it is something else."""
    if not isinstance(constraint, Constraint):
        raise InvalidInput(
            f"constraint cannot be {shown(constraint)}. Pass one such as Uniform(arms, size=2)."
        )
    return constraint


def ranges_of(arms: Sequence[Arm], reward_range: Any, cost_range: Any) -> np.ndarray:
    """The low and high ends of every range, shaped (2, 2, arms)."""
    rewards, costs = (
        _pairs(arms, reward_range, "reward_range"),
        _pairs(arms, cost_range, "cost_range"),
    )
    for arm, (low, _) in zip(arms, costs, strict=True):
        if low < 0:
            raise InvalidInput(
                f"cost_range starts at {low:g} for arm {shown(arm)}. Costs cannot be negative: "
                "count a refund as a reward."
            )
    ends = np.array([rewards, costs]).transpose(2, 0, 1).copy()
    if np.abs(ends).max() > LARGEST:
        raise InvalidInput(f"A range reaches {np.abs(ends).max():g}. Use larger units.")
    return ends


def _pairs(arms: Sequence[Arm], given: Any, place: str) -> list[tuple[float, float]]:
    if not isinstance(given, Mapping):
        return [interval(given, place)] * len(arms)
    _check_keys(given, arms, place)
    return [interval(given[arm], f"{place}[{shown(arm)}]") for arm in arms]


def _check_keys(given: Any, arms: Sequence[Arm], place: str) -> None:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{place} must map each arm to its value, not {shown(given)}.")
    expected = set(arms)
    for arm in given:
        if arm not in expected:
            raise InvalidInput(
                f"{place} names arm {shown(arm)}, which does not belong. {suggestion(arm, arms)}"
            )
    for arm in arms:
        if arm not in given:
            raise InvalidInput(f"{place} lacks arm {shown(arm)}. Give a value for each arm.")


def _values(given: Any, arms: Sequence[Arm], place: str) -> list[float]:
    if type(given) is dict and len(given) == len(arms):
        values = [given.get(arm) for arm in arms]
        # A finite float is the usual case, and needs no message built for it.
        if all(type(value) is float and value - value == 0 for value in values):
            return [value + 0.0 for value in values]  # type: ignore[operator]
    _check_keys(given, arms, place)
    return [number(given[arm], f"{place}[{shown(arm)}]") + 0.0 for arm in arms]


def _check_cost(arm: Arm, cost: float, low: float, high: float) -> None:
    if not low <= cost <= high:
        raise InvalidInput(
            f"The cost of arm {shown(arm)} is {cost!r}, outside its cost_range ({low:g}, "
            f"{high:g}). The cap on the budget relies on that range, so correct the cost."
        )


def packed_feedback(
    arms: Sequence[Arm], rewards: Any, costs: Any, cost_ranges: Mapping[Arm, Sequence[float]]
) -> bytes:
    """A decision's rewards and then its costs, as doubles. Equal feedback gives equal bytes."""
    earned, paid = _values(rewards, arms, "rewards"), _values(costs, arms, "costs")
    for arm, cost in zip(arms, paid, strict=True):
        _check_cost(arm, cost, *cost_ranges[arm])
    return struct.pack(f"<{2 * len(arms)}d", *earned, *paid)


def columns(**given: Any) -> list[list[Any]]:
    """Sequences that must be equally long, as lists."""
    lists = [listed(values, name) for name, values in given.items()]
    if len(set(map(len, lists))) > 1:
        lengths = ", ".join(f"{len(got)} {name}" for name, got in zip(given, lists, strict=True))
        raise InvalidInput(f"There are {lengths}. Give equally many of each.")
    return lists


def people_of(people: Any, count: int) -> list[Any]:
    """One name or None for each decision, or an empty list if nobody is named."""
    names = [] if people is None else listed(people, "people")
    if people is not None and len(names) != count:
        raise InvalidInput(f"people has {len(names)} names for {count} decisions. Give one each.")
    return names if any(name is not None for name in names) else []


def past_rows(
    rows: Sequence[Sequence[Any]],
    places: Mapping[Arm, int],
    cost_ranges: Mapping[Arm, Sequence[float]],
) -> tuple[np.ndarray, np.ndarray]:
    """From lists of arms, rewards and costs: each row's position, and values shaped (2, rows)."""
    if not rows[0]:
        raise InvalidInput("There are no past rows. Give at least one.")
    positions, values = [], []
    for row, (arm, reward, cost) in enumerate(zip(*rows, strict=True), 1):
        try:
            positions.append(place_of(arm, places))
            values.append((number(reward, "The reward"), number(cost, "The cost")))
            _check_cost(arm, values[-1][1], *cost_ranges[arm])
        except InvalidInput as error:
            raise InvalidInput(f"Row {row}: {error}") from None
    return np.array(positions), np.array(values).T
