"""Checks of single arguments, so that one mistake gets one message everywhere."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from difflib import get_close_matches
from itertools import takewhile, zip_longest
from numbers import Integral, Real
from operator import eq
from typing import Any

from quietarm.errors import InvalidInput

# The relative error that is put down to rounding: two steps of a 32-bit float.
ROUNDING = 2.0**-22
_LONGEST = 60  # characters of a value in a message


def shown(value: object) -> str:
    """A value as it appears in a message, cut short if long."""
    text = repr(value)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def differences(there: Any, here: Any) -> str:
    """The first few places at which two JSON values differ, or "" if there are none.

    >>> differences({"arms": ["a", "b", "c"], "dim": 2}, {"arms": ["a", "b"], "dim": 2})
    "arms[2] is 'c' there and absent here"
    """
    found = list(_differences(there, here, ""))
    return "; ".join(found[:3]) + f" (and {len(found) - 3} more)" * (len(found) > 3)


def _by_name(pairs: list[Any]) -> dict[str, Any] | None:
    """A list of [name, value] as a dict. Settings hold such lists where the order matters."""
    named = all(type(x) is list and len(x) == 2 and type(x[0]) is str for x in pairs)
    return dict(pairs) if named and len(dict(pairs)) == len(pairs) else None


def _differences(there: Any, here: Any, place: str) -> Iterator[str]:
    if there == here:
        return
    kinds, long = {type(there), type(here)}, max(len(repr(there)), len(repr(here))) > _LONGEST
    if kinds == {dict}:
        for key in ["kind"] if there.get("kind") != here.get("kind") else there | here:
            yield from _differences(there.get(key), here.get(key), f"{place}.{key}".lstrip("."))
    elif kinds == {list} and (one := _by_name(there)) and (other := _by_name(here)):
        if one.keys() == other.keys():
            yield from _differences(list(one), list(other), f"the order of {place}")
        for key in one | other:
            yield from _differences(one.get(key, ...), other.get(key, ...), f"{place}.{key}")
    elif kinds == {list} and (long or max(len(there), len(here)) > 2):
        for index, pair in enumerate(zip_longest(there, here, fillvalue=...)):
            yield from _differences(*pair, f"{place}[{index}]")
    else:
        alike = takewhile(bool, map(eq, there, here)) if kinds == {str} and long else ()
        start = max(sum(alike) - 20, 0)
        cut = ("..." + each[start:] if start else each for each in (there, here))
        first, second = ("absent" if each is ... else shown(each) for each in cut)
        yield f"{place} is {first} there and {second} here"


def scalar(value: Any) -> Any:
    """The Python value inside a NumPy scalar, or an array with no axes. A masked one is None."""
    is_scalar = getattr(value, "shape", None) == () and value.dtype.kind not in "mM"
    return value.tolist() if is_scalar else value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not _is_numpy_duration(value)


def _is_numpy_duration(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "") == "m"


def number(value: Any, place: str) -> float:
    """A finite number. Booleans count as 0 and 1; text, dates and durations do not count."""
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) in (int, bool) and -(2**53) < value < 2**53:
        return float(value)
    if _is_number(scalar(value)):
        with suppress(OverflowError, ValueError):
            if math.isfinite(result := float(value)):
                return result
    raise InvalidInput(f"{place} must be a finite number, not {shown(value)}.")


def positive(value: Any, place: str) -> float:
    """A finite number above zero."""
    if isinstance(scalar(value), bool) or (result := number(value, place)) <= 0:
        raise InvalidInput(f"{place} must be a number above zero, not {shown(value)}.")
    return result


def not_negative(value: Any, place: str) -> float:
    """A finite number that is zero or more."""
    if (result := number(value, place)) < 0:
        raise InvalidInput(f"{place} cannot be negative, and is {shown(value)}.")
    return result


def seconds(value: Any, place: str) -> float:
    """A length of time above zero, given in seconds or as a duration."""
    if _is_numpy_duration(value):
        value = value.astype("timedelta64[us]").item()
    return positive(value.total_seconds() if isinstance(value, timedelta) else value, place)


def as_integer(value: Any) -> int | None:
    """The integer that a number stands for, give or take rounding error, or else None."""
    if isinstance(plain := scalar(value), bool) or not _is_number(plain):
        return None
    if isinstance(plain, Integral):
        return int(plain)
    with suppress(OverflowError, ValueError):
        if math.isclose(nearest := round(plain), plain, rel_tol=1e-13):
            return nearest
    return None


def whole(value: Any, place: str, *, least: int = 1) -> int:
    """A whole number of at least `least`. A float such as 1e5 counts."""
    result = value if type(value) is int else as_integer(value)
    if result is None or not least <= result < 2**62:
        raise InvalidInput(
            f"{place} must be a whole number of at least {least}, not {shown(value)}."
        )
    return result


def flag(value: Any, place: str) -> bool:
    """True or False, from Python or NumPy."""
    if not isinstance(plain := scalar(value), bool):
        raise InvalidInput(f"{place} must be True or False, not {shown(value)}.")
    return plain


def within(value: float, low: float, high: float) -> float | None:
    """The value, or the end of the range that it passes by rounding error alone, or else None.

    >>> within(0.1 + 0.2, 0, 0.3), within(0.31, 0, 0.3)
    (0.3, None)
    """
    if low <= value <= high:
        return value
    nearest = min(max(value, low), high)
    return nearest if abs(value - nearest) <= ROUNDING * (abs(nearest) or high - low) else None


def interval(value: Any, place: str) -> tuple[float, float]:
    """A pair (low, high) of finite numbers with low <= high."""
    try:
        low, high = value
    except (TypeError, ValueError):
        raise InvalidInput(f"{place} must be a pair (low, high), not {shown(value)}.") from None
    low, high = number(low, f"The low end of {place}"), number(high, f"The high end of {place}")
    if low > high:
        if within(low, high, high) is not None:
            return high, high
        raise InvalidInput(f"{place} is ({low:g}, {high:g}). Put the low end first.")
    if not math.isfinite(high - low):
        raise InvalidInput(f"{place} is too wide to compute with. Use larger units.")
    return low, high


def counted(count: int, thing: str) -> str:
    """A count with its noun: "1 row", "2,000 rows"."""
    return f"{count:,} {thing}{'s' * (count != 1)}"


def suggestion(word: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of the `known` names, or lists them."""
    names = {str(name): name for name in known}
    if close := get_close_matches(str(word)[:100], names, n=1):
        return f"Did you mean {shown(names[close[0]])}?"
    listed = ", ".join(shown(name) for name in list(names.values())[:20])
    return f"Choose from {listed}{', ...' if len(names) > 20 else '.'}"


def one_of(value: Any, known: Iterable[str], place: str) -> str:
    """One of a few fixed words."""
    known = list(known)
    if not isinstance(value, str) or value not in known:
        raise InvalidInput(f"{place} cannot be {shown(value)}. {suggestion(value, known)}")
    return value
