"""Checks of single arguments, so that one mistake gets one message everywhere."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from quietarm.errors import InvalidInput


def shown(value: object) -> str:
    """A value as it appears in a message, cut short if long."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def number(value: Any, place: str) -> float:
    """A finite number. Booleans count as 0 and 1; text does not count."""
    if type(value) is float and math.isfinite(value):
        return value
    is_boolean_scalar = getattr(value, "dtype", None) == "bool" and value.shape == ()
    if isinstance(value, Real | Decimal) or is_boolean_scalar:
        try:
            if math.isfinite(result := float(value)):
                return result
        except (OverflowError, ValueError):
            pass
    raise InvalidInput(f"{place} must be a finite number, not {shown(value)}.")


def positive(value: Any, place: str) -> float:
    """A finite number above zero."""
    if isinstance(value, bool) or (result := number(value, place)) <= 0:
        raise InvalidInput(f"{place} must be a number above zero, not {shown(value)}.")
    return result


def whole(value: Any, place: str, *, least: int = 1) -> int:
    """A whole number of at least `least`. A float such as 1e5 counts."""
    integral = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not integral or not least <= value < 2**62:
        raise InvalidInput(
            f"{place} must be a whole number of at least {least}, not {shown(value)}."
        )
    return int(value)


def interval(value: Any, place: str) -> tuple[float, float]:
    """A pair (low, high) of finite numbers with low <= high."""
    try:
        low, high = value
    except (TypeError, ValueError):
        raise InvalidInput(f"{place} must be a pair (low, high), not {shown(value)}.") from None
    low, high = number(low, f"The low end of {place}"), number(high, f"The high end of {place}")
    if low > high:
        raise InvalidInput(f"{place} is ({low:g}, {high:g}). Put the low end first.")
    if not math.isfinite(high - low):
        raise InvalidInput(f"{place} is too wide to compute with. Use larger units.")
    return low, high


def suggestion(word: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of the `known` names, or lists them."""
    names = {str(name): name for name in known}
    if close := get_close_matches(str(word)[:100], names, n=1):
        return f"Did you mean {shown(names[close[0]])}?"
    listed = ", ".join(shown(name) for name in list(names.values())[:20])
    return f"Choose from {listed}{', ...' if len(names) > 20 else '.'}"


def place_of(arm: Any, places: Mapping[Any, int]) -> int:
    """The position of an arm, which is named by text or an integer."""
    if isinstance(arm, bool) or not isinstance(arm, str | Integral) or arm not in places:
        raise InvalidInput(f"There is no arm {shown(arm)}. {suggestion(arm, places)}")
    return places[arm]


def one_of(value: Any, known: Iterable[str], place: str) -> str:
    """One of a few fixed words."""
    known = list(known)
    if not isinstance(value, str) or value not in known:
        raise InvalidInput(f"{place} cannot be {shown(value)}. {suggestion(value, known)}")
    return value
