"""Which arm each row got, and which arm is the control."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from quietarm._checks import shown, suggestion
from quietarm.draft import vocabulary as usual
from quietarm.draft.vocabulary import words
from quietarm.errors import InvalidInput
from quietarm.spec.rows import HELD_OUT
from quietarm.tables import Table
from quietarm.tables.numbers import readings
from quietarm.tables.table import EMPTY_NAME

_MOST_ORDERED = 12  # Of more numbered arms than this, number 0 is just the first.


class ArmRows:
    """`names` lists the arms, and `given` holds each row's place in that list."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self.columns = list(columns)
        self.names, self.given = table.combinations(columns)
        self.sizes = np.bincount(self.given)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each arm's sum of these values."""
        return np.bincount(self.given, values, len(self.names))

    def ends(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's least value, and its greatest."""
        low, high = np.full((2, len(self.names)), np.nan)
        np.fmin.at(low, self.given, values)
        np.fmax.at(high, self.given, values)
        return low, high

    def free(self, costs: np.ndarray) -> list[str]:
        """The arms of which no row cost anything."""
        paid = self.totals(np.nan_to_num(abs(costs)))
        return [name for name, total in zip(self.names, paid, strict=True) if not total]

    def rates(self, rewards: np.ndarray, costs: np.ndarray) -> dict[str, float] | None:
        """Each arm's cost for a unit of reward, if every cost is exactly that."""
        rewards, costs = np.nan_to_num(rewards), np.nan_to_num(costs)
        if rewards.min() != 0:
            return None
        earned = self.totals(rewards)
        rates = self.totals(costs) / np.where(earned, earned, 1)
        if not np.allclose(costs, rates[self.given] * rewards, rtol=1e-6, atol=0):
            return None
        return {name: float(f"{rate:.9g}") for name, rate in zip(self.names, rates, strict=True)}

    def called(self, said: str, flag: str) -> str:
        """The arm that the user means."""
        for arm in sorted(self.names, key=lambda arm: arm != said):
            if arm.casefold() == said.strip().casefold():
                return arm
        raise InvalidInput(
            f"{flag} {shown(said)} is not an arm in column {shown(self.columns[0])}. "
            f"{suggestion(said, self.names)}"
        )

    def named_control(self) -> str | None:
        """The one arm that is named like a control, or is an amount of nothing."""
        column = words(self.columns[0])
        numbers = readings(pl.Series(self.names[: _MOST_ORDERED + 1])).either().to_list()
        ordered = len(self.names) <= _MOST_ORDERED and not re.match("item|product|price", column)
        number = 1 if usual.CONTROL_FLAG.fullmatch(column) else 0
        by_number = [arm for arm, x in zip(self.names, numbers, strict=False) if x == number]
        worded = [arm for arm in self.names if arm != HELD_OUT and re.search(r"[^\W\d]", arm)]
        for found in (
            by_number * (number == 1),
            [arm for arm in worded if usual.SURELY_CONTROL.fullmatch(words(arm))],
            by_number * ordered,
            [arm for arm in worded if usual.CONTROL.fullmatch(words(arm))],
            [arm for arm in self.names if arm == HELD_OUT],
            [arm for arm in self.names if arm == EMPTY_NAME],
        ):
            if found:
                return found[0] if len(found) == 1 else None
        return None
