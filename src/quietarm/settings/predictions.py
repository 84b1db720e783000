"""A user's own predictions of each action's reward, checked and turned into log odds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm._values import Arm, by_arm, is_mapping, numbers
from quietarm.errors import InvalidInput
from quietarm.settings.inputs import Inputs

# A prediction is kept this share of the range from its ends, so that its log odds are finite.
_LEAST = 1e-4


def checked_predictions(
    inputs: Inputs, given: Any, arms: Sequence[Arm], actions: int, decisions: int | None
) -> np.ndarray | None:
    """Log odds shaped (decisions, actions), or one row of them. None if the bandit takes none."""
    if not inputs.predictions:
        if given is not None:
            raise InvalidInput("This bandit takes no predictions. Make it with predictions=True.")
        return None
    if given is None:
        raise InvalidInput(
            "This bandit was made with predictions=True, so pass predicted=, with the expected "
            "reward of each action."
        )
    table = _table(given, arms, decisions)
    wanted = (actions,) if decisions is None else (decisions, actions)
    if table.shape not in (wanted, (1, *wanted) if decisions is None else wanted) and (
        table.size or decisions != 0
    ):
        rows = "" if decisions is None else f"{decisions} rows, each with "
        raise InvalidInput(
            f"predicted has shape {table.shape}. Pass {rows}a reward for each of the {actions} "
            f"{'arms' if arms else 'actions'}."
        )
    table = table.reshape(-1, actions)
    if not (finite := np.isfinite(table)).all():
        row, place = np.argwhere(~finite)[0].tolist()
        raise InvalidInput(
            f"The prediction for {f'arm {shown(arms[place])}' if arms else f'action {place}'}"
            f"{'' if decisions is None else f' in row {row}'} is {table[row, place]}. "
            "Give a finite number, such as the usual reward."
        )
    low, high = inputs.scaling.low, inputs.scaling.high
    shares = ((table.clip(low, high) - low) / (high - low or 1)).clip(_LEAST, 1 - _LEAST)
    return np.log(shares / (1 - shares), order="C")


def _table(given: Any, arms: Sequence[Arm], decisions: int | None) -> np.ndarray:
    """Where predictions carry their arms' names, those decide the order."""
    if arms and hasattr(given, "columns"):
        named = {name: given[name] for name in given.columns}
        given = named if {*map(str, named)} & {*map(str, arms)} else given
    elif arms and isinstance(given, list) and given and is_mapping(given[0]):
        return numbers([by_arm(row, arms, "predicted") for row in given], "predicted")
    if arms and is_mapping(given) and not hasattr(given, "columns"):
        values = by_arm(given, arms, "predicted")
        if decisions is not None:
            values = [numbers(column, "predicted") for column in values]
        return np.ascontiguousarray(numbers(values, "predicted").T)
    return numbers(given, "predicted")
