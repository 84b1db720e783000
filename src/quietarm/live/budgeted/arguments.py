"""Checking what callers report about arms: a decision's feedback, and past rows."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import number, shown
from quietarm._values import Arm, by_arm, is_gap, listed, place_of
from quietarm.errors import InvalidInput
from quietarm.settings.costs import Costs


def _values(given: Any, arms: Sequence[Arm], place: str) -> list[float]:
    if type(given) is dict and len(given) == len(arms):
        values = [given.get(arm) for arm in arms]
        # A finite float is the usual case, and needs no message built for it.
        if all(type(value) is float and value - value == 0 for value in values):
            return [value + 0.0 for value in values]  # type: ignore[operator]
    pairs = zip(arms, by_arm(given, arms, place), strict=True)
    return [number(value, f"{place}[{shown(arm)}]") + 0.0 for arm, value in pairs]


def packed_feedback(
    arms: Sequence[Arm], rewards: Any, costs: Any, places: Mapping[Arm, int], declared: Costs
) -> bytes:
    """A decision's rewards and then its costs, as doubles. Equal feedback gives equal bytes."""
    earned = _values(rewards, arms, "rewards")
    paid = [None] * len(arms) if costs is None else _values(costs, arms, "costs")
    due = [
        declared.checked(places[arm], *row) for arm, *row in zip(arms, earned, paid, strict=True)
    ]
    return struct.pack(f"<{2 * len(arms)}d", *earned, *due)


def records(given: Any, place: str) -> list[Any]:
    """A mapping for each decision, from a list of them or from a table with a column an arm."""
    if not hasattr(given, "columns"):
        return listed(given, place)
    table = zip(*(listed(given[arm], place) for arm in given.columns), strict=True)
    return [
        {arm: value for arm, value in zip(given.columns, row, strict=True) if not is_gap(value)}
        for row in table
    ]


def past_rows(
    rows: Sequence[Sequence[Any]],
    places: Mapping[Arm, int],
    declared: Costs,
) -> tuple[np.ndarray, np.ndarray]:
    """From lists of arms, rewards and costs: each row's position, and values shaped (2, rows)."""
    if not rows[0]:
        raise InvalidInput("There are no past rows. Give at least one.")
    positions, values = [], []
    for row, (given, reward, cost) in enumerate(zip(*rows, strict=True), 1):
        try:
            positions.append(place_of(given, places))
            earned = number(reward, "The reward")
            paid = None if cost is None else number(cost, "The cost")
            values.append((earned, declared.checked(positions[-1], earned, paid)))
        except InvalidInput as error:
            raise InvalidInput(f"Row {row}: {error}") from None
    return np.array(positions), np.array(values).T
