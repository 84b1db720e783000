"""`ladders`: lists of arms along which the mean reward, as a share of its range, never falls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm._checks import shown, suggestion
from quietarm._values import Arm, listed, plain_name
from quietarm.errors import InvalidInput

MOST_RUNGS = 200


def checked_ladders(given: Any, arms: Sequence[Arm]) -> list[list[Arm]]:
    """Ladders of these arms, in their plain form."""
    known, ladders = set(arms), []
    places: dict[Arm, str] = {}
    for number, ladder in enumerate(listed(given, "ladders")):
        place, rungs = f"ladders[{number}]", []
        if plain_name(ladder) is not None:
            raise InvalidInput(
                f"{place} is {shown(ladder)}, but each ladder is a list of arms. For one ladder, "
                "put a second pair of brackets around its arms."
            )
        if isinstance(ladder, set | frozenset):
            raise InvalidInput(f"{place} is a set, which has no order. Give a list.")
        for rung in listed(ladder, place, most=MOST_RUNGS):
            if (arm := plain_name(rung)) is None or arm not in known:
                raise InvalidInput(
                    f"{place} names {shown(rung)}, which is no arm. {suggestion(rung, arms)}"
                )
            if arm in places:
                where = "twice" if places[arm] == place else f"and so does {places[arm]}"
                raise InvalidInput(f"{place} names {shown(arm)} {where}. Give each arm one place.")
            places[arm] = place
            rungs.append(arm)
        if len(rungs) < 2:
            raise InvalidInput(f"{place} is {shown(rungs)}. Give it two arms or more, or drop it.")
        ladders.append(rungs)
    return ladders


def ladder_places(ladders: Sequence[Sequence[Arm]], arms: Sequence[Arm]) -> tuple[np.ndarray, ...]:
    """Each ladder as places among the arms."""
    places = {arm: place for place, arm in enumerate(arms)}
    return tuple(np.array([places[arm] for arm in ladder]) for ladder in ladders)
