"""A warm start's past rows, checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import number
from quietarm._values import Arm, place_of
from quietarm.errors import InvalidInput
from quietarm.settings.costs import Costs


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
