"""Money as whole numbers of a small decimal unit, so that it adds up exactly."""

import math
from fractions import Fraction
from functools import cache

from quietarm._jit import kernel

# Budgets start below 10¹⁵ units. This leaves room for top-ups and noise within 64 bits.
MOST_UNITS = 10**18


def units_per_coin(budget: float) -> float:
    """The power of ten that gives the budget fifteen digits."""
    return 10.0 ** (14 - math.floor(math.log10(budget)))


def budget_units(amount: float, per_coin: float) -> int:
    """An amount as it is written in decimals, rounded down."""
    return math.floor(Fraction(repr(amount)) * Fraction(repr(per_coin)))


@cache
def _as_written(per_coin: float) -> tuple[int, int]:
    return Fraction(repr(per_coin)).as_integer_ratio()


def coins(units: int, per_coin: float) -> float:
    """The float nearest to an exact amount."""
    numerator, denominator = _as_written(per_coin)
    return int(units) * denominator / numerator


@kernel
def cost_units(cost: float, per_coin: float) -> int:
    """A cost, rounded up unless it is the float that stands for a whole number of units."""
    nearest = round(min(cost * per_coin, MOST_UNITS))
    return nearest + 1 if nearest / per_coin < cost else nearest
