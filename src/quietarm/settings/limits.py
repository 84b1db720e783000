"""Guesses at mean costs, and caps on arms and on people. Arms go by the text of their names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import not_negative, positive, shown, whole, within
from quietarm._values import Arm, by_arm, is_mapping, mapping
from quietarm.errors import InvalidInput
from quietarm.settings.costs import Costs


def checked_guesses(given: Any, costs: Costs) -> float | dict[str, float]:
    """`expected_cost`: one number for all arms, or one for each of some."""
    if not is_mapping(given):
        return not_negative(given, "expected_cost")
    guesses = {}
    values = by_arm(given, costs.arms, "expected_cost", rest=None)
    for arm, value, low, high in zip(costs.arms, values, costs.low, costs.high, strict=True):
        if value is not None:
            place = f"expected_cost[{shown(arm)}]"
            if (guess := within(not_negative(value, place), low, high)) is None:
                raise InvalidInput(
                    f"{place} is {shown(value)}, but that arm costs from {low:g} to {high:g}. "
                    "Give the mean cost of one decision."
                )
            guesses[str(arm)] = float(guess)
    return guesses


def guesses_for(expected_cost: Any, costs: Costs) -> np.ndarray:
    """Each arm's guess. An arm that has none is taken to cost the most that it can."""
    if isinstance(expected_cost, Mapping):
        expected_cost = [expected_cost.get(str(arm), np.inf) for arm in costs.arms]
    return np.clip(np.inf if expected_cost is None else expected_cost, costs.low, costs.high)


def checked_caps(
    given: Any, arms: Sequence[Arm] | None, control: Sequence[Arm]
) -> dict[str, int] | None:
    """`arm_caps`: the most uses of each of some arms."""
    if arms is None:
        raise InvalidInput("arm_caps names arms, and this bandit has none. Pass arms=.")
    caps = {}
    for arm, cap in zip(arms, by_arm(given, arms, "arm_caps", rest=None), strict=True):
        if cap is not None:
            if arm in control:
                raise InvalidInput(f"Arm {shown(arm)} is the control, so it cannot have a cap.")
            caps[str(arm)] = whole(cap, f"arm_caps[{shown(arm)}]", least=0)
    return caps or None


def checked_person_caps(given: Any, place: str) -> dict[str, float] | None:
    """`per_person`: the most that one person may cost, and count for in the readout."""
    caps = mapping(given, place, '{"cost": 24, "reward": 4}')
    names = sorted(caps, key=str)
    return {name: positive(caps[name], f"{place}[{shown(name)}]") for name in names} or None


def check_cost_cap(cap: float, costs: Costs | None) -> None:
    """Refuse a person's cap on cost, or the lack of one, that does not suit the arms."""
    if costs is None or not costs.high.any():
        if cap and costs is None:
            raise InvalidInput('per_person has a "cost", but no arm has one. Leave it out.')
    elif not cap:
        raise InvalidInput(
            'per_person needs a "cost" here: the most that one person may cost in all.'
        )
    elif cap < (cheapest := costs.high[costs.high > 0].min()):
        raise InvalidInput(
            f'per_person["cost"] is {cap:g}, but the cheapest offer can cost {cheapest:g}, so '
            "nobody could get one. Raise it."
        )
