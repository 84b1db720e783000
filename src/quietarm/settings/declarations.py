"""One named feature: how it is declared, and the places of the vector that its value fills."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from quietarm._checks import (
    as_integer,
    interval,
    number,
    one_of,
    positive,
    scalar,
    shown,
    suggestion,
    whole,
)
from quietarm._values import is_gap, listed, numbers
from quietarm.errors import InvalidInput

MISSING = ("neutral", "flag", "refuse")
_KINDS = ("range", "categories", "vector", "interaction")
# A model of more features needs more sums than a learner may hold, as they grow with its square.
MOST_DIM = 3_200


@dataclass(frozen=True)
class Feature:
    """A number, a category or a vector. It fills the places from `start`, with a norm up to 1."""

    name: str
    start: int
    missing: str
    range: tuple[float, float] | None = None
    categories: dict[str, int] | None = None
    vector: tuple[int, float] | None = None  # its length, and the norm that counts as 1
    refuses_unknown: bool = True

    @property
    def width(self) -> int:
        """The places that a value fills, not counting the flag for a missing one."""
        return self.vector[0] if self.vector else len(self.categories or [0])

    @property
    def labels(self) -> list[str]:
        """A name for each of its places."""
        own = [f"{self.name}={name}" for name in self.categories or ()] or [self.name]
        own = [f"{self.name}[{i}]" for i in range(self.width)] if self.vector else own
        return [*own, f"{self.name} missing"] if self.missing == "flag" else own

    @property
    def per_unit(self) -> float:
        """How far a place moves when the value grows by 1."""
        if self.range:
            return 2 / (self.range[1] - self.range[0]) if self.range[1] > self.range[0] else 0.0
        return 1 / self.vector[1] if self.vector else 1.0

    def even_spread(self) -> tuple[np.ndarray, float]:
        """The mean of its places, and of their squares' sum, if values are spread evenly."""
        mean = 1 / self.width if self.categories else 0.0
        return np.full(self.width, mean), 1 / 3 if self.range else 1.0

    def describe(self) -> dict[str, Any]:
        """The declaration in its long form."""
        if self.vector:
            return {"missing": self.missing, "vector": self.vector[0], "max_norm": self.vector[1]}
        kind = "range" if self.range else "categories"
        return {"missing": self.missing, kind: list(self.range or self.categories or ())}

    def entry(self, value: Any) -> tuple[Any, Any]:
        """The place that a value sets, or the slice of them, and what is put there."""
        if (kind := type(value)) is not str and kind is not int and _is_missing(value):
            if self.missing == "refuse":
                raise InvalidInput(f"The feature {self.name!r} is missing. Give it a value.")
            return (self.start + self.width, 1.0) if self.missing == "flag" else (self.start, 0.0)
        if self.range:
            low, high = self.range
            if kind not in (float, int) or not low <= value <= high:
                value = min(max(number(value, f"The feature {self.name!r}"), low), high)
            return self.start, (value - low) / (high - low) * 2 - 1 if high > low else 0.0
        if self.categories is None:
            return slice(self.start, self.start + self.width), self._shortened(value)
        place = self.categories.get(value if kind is str else category(value))
        if place is None and (place := self.categories.get(self._declared_name(value))) is None:
            if not self.refuses_unknown:
                return self.entry(None)
            raise InvalidInput(
                f"The feature {self.name!r} cannot be {shown(value)}. "
                f'{suggestion(value, self.categories)} Or set unknown_categories="missing".'
            )
        return self.start + place, 1.0

    @cached_property
    def _by_meaning(self) -> dict[str, str]:
        return {_meaning(name): name for name in reversed(self.categories or {})}

    def _declared_name(self, value: Any) -> str:
        """The category that a value spells, or else one that it means, or else its own name."""
        if (name := category(value)) in (self.categories or ()):
            return name
        meant = _meaning(category(value.value) if isinstance(value, Enum) else name)
        return self._by_meaning.get(meant, name)

    def _shortened(self, value: Any) -> np.ndarray:
        vector = numbers(value, f"The feature {self.name!r}")
        if vector.shape != (self.width,) or not np.isfinite(vector).all():
            raise InvalidInput(
                f"The feature {self.name!r} must be {self.width} finite numbers, not "
                f"{shown(value)}. Pass None if it is missing."
            )
        return vector / max(math.hypot(*vector), 1 / self.per_unit)

    def plain(self, value: Any) -> Any:
        """A value that `entry` accepts, as a JSON value."""
        if _is_missing(value):
            return None
        if self.categories:
            return self._declared_name(value)
        return float(value) if self.range else numbers(value, self.name).tolist()


@dataclass(frozen=True)
class Interaction:
    """The products of each place of one feature with each of another. It is given no value."""

    name: str
    start: int
    parts: tuple[Feature, Feature]

    @property
    def labels(self) -> list[str]:
        """A name for each of its places."""
        first, second = (part.labels[: part.width] for part in self.parts)
        return [f"{one} × {other}" for one in first for other in second]

    @property
    def per_unit(self) -> float:
        """How far a place moves when the product grows by 1."""
        return self.parts[0].per_unit * self.parts[1].per_unit

    def even_spread(self) -> tuple[np.ndarray, float]:
        """The mean of its places, and of their squares' sum, if its parts are independent."""
        (first, one), (second, other) = (part.even_spread() for part in self.parts)
        return np.outer(first, second).ravel(), one * other

    def describe(self) -> dict[str, Any]:
        """The declaration in its long form."""
        return {"interaction": [part.name for part in self.parts]}

    def fill(self, vectors: np.ndarray) -> None:
        """Write the products into vectors whose other places are filled."""
        first, second = (vectors[..., part.start : part.start + part.width] for part in self.parts)
        width = first.shape[-1] * second.shape[-1]
        products = first[..., :, None] * second[..., None, :]
        vectors[..., self.start : self.start + width] = products.reshape(*first.shape[:-1], width)


def category(value: Any) -> str:
    """A category's name. A table may hold the category 3 as 3.0 or "3"."""
    is_whole = not isinstance(value, str | Integral) and (name := as_integer(value)) is not None
    return str(name if is_whole else value)


def _meaning(name: str) -> str:
    """One spelling for all that Python, frames, JSON and files make of the same value.

    >>> [_meaning(name) for name in ("True", "1.0", "007", "0.50", "2024-03-01T00:00:00")]
    ['1', '1', '007', '0.5', '2024-03-01']
    """
    name = unicodedata.normalize("NFC", name.strip())
    if re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", name):
        return name.rstrip("0").removesuffix(".")
    day = re.fullmatch(r"(\d{4}-\d\d-\d\d)[ T]00:00(:00(\.0+)?)?", name)
    return day[1] if day else {"true": "1", "false": "0"}.get(name.lower(), name)


def _is_missing(value: Any) -> bool:
    return value != value if type(value) is float else is_gap(value)


def long_form(name: Any, declaration: Any) -> Mapping[str, Any]:
    """A declaration as a mapping that holds one of the four kinds."""
    if not isinstance(name, str):
        raise InvalidInput(f"A feature's name must be text, not {shown(name)}.")
    place = f"The feature {name!r}"
    if not isinstance(declaration, Mapping):
        values = listed(declaration, f"{place}'s range or categories", most=MOST_DIM)
        numeric = all(type(scalar(value)) is not bool for value in values) and all(
            isinstance(value, Real | Decimal) for value in values
        )
        is_range = numeric and len(values) == 2 and not isinstance(declaration, set | frozenset)
        return {"range": values} if is_range else {"categories": declaration}
    more = ("max_norm",) * ("vector" in declaration) + ("missing",) * (
        "interaction" not in declaration
    )
    for key in declaration:
        one_of(key, _KINDS + more, f"A setting of the feature {name!r}")
    if sum(kind in declaration for kind in _KINDS) != 1:
        raise InvalidInput(
            f"{place} needs either a range or categories, or to be a vector or an interaction."
        )
    return declaration


def feature_of(name: str, declared: Mapping[str, Any], start: int, refuses: bool) -> Feature:
    """The feature that a long form declares. It `refuses` unknown categories, or does not."""
    place = f"The feature {name!r}"
    missing = one_of(declared.get("missing", "neutral"), MISSING, f"{place}'s missing")
    if "range" in declared:
        return Feature(name, start, missing, interval(declared["range"], f"the range of {name!r}"))
    if "vector" in declared:
        length = within_limit(whole(declared["vector"], f"{place}'s vector (its length)"), place)
        norm = positive(declared.get("max_norm", 1), f"{place}'s max_norm")
        return Feature(name, start, missing, vector=(length, norm))
    given = declared["categories"]
    names = [category(value) for value in listed(given, f"{place}'s categories", most=MOST_DIM)]
    if not names or len(set(names)) < len(names):
        raise InvalidInput(f"{place} needs at least one category, and each only once.")
    # A set has no order of its own, and every process must lay the vector out alike.
    names = sorted(names) if isinstance(given, set | frozenset) else names
    places = {name: at for at, name in enumerate(names)}
    return Feature(name, start, missing, categories=places, refuses_unknown=refuses)


def interaction_of(
    name: str, parts: Any, start: int, features: Mapping[str, Feature]
) -> Interaction:
    """The interaction of two declared features. A number may be paired with itself."""
    place = f"The interaction {name!r}"
    if len(names := listed(parts, place)) != 2:
        raise InvalidInput(f'{place} must name two features, such as ["age", "sex"].')
    first, second = (features[one_of(part, features, f"{place}'s feature")] for part in names)
    if first is second and not first.range:
        raise InvalidInput(f"{place} names {first.name!r} twice. Only a number can be squared.")
    within_limit(first.width * second.width, place)
    return Interaction(name, start, (first, second))


def within_limit(places: int, place: str) -> int:
    """A number of weights, refused before any room is made for too many."""
    if places > MOST_DIM:
        raise InvalidInput(
            f"{place} needs {places:,} weights, and the most is {MOST_DIM:,}. Use fewer features."
        )
    return places
