"""Named features: declared ranges and categories, and the vectors that they become."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from quietarm._checks import as_integer, interval, number, one_of, scalar, shown, suggestion
from quietarm._values import is_gap, is_mapping, listed
from quietarm.errors import InvalidInput

MISSING = ("neutral", "flag", "refuse")
UNKNOWN = ("refuse", "missing")


@dataclass(frozen=True)
class _Feature:
    """One declared feature. It fills the vector from `start`, with a norm of at most 1."""

    name: str
    start: int
    range: tuple[float, float] | None
    categories: dict[str, int]
    missing: str
    refuses_unknown: bool = True

    @property
    def labels(self) -> list[str]:
        own = [self.name] if self.range else [f"{self.name}={name}" for name in self.categories]
        return [*own, f"{self.name} missing"] if self.missing == "flag" else own

    @property
    def half_width(self) -> float:
        return (self.range[1] - self.range[0]) / 2 if self.range else 1.0

    def entry(self, value: Any) -> tuple[int, float]:
        """The one place of the vector that a value sets, and what it holds."""
        if value is None:
            if self.missing == "refuse":
                raise InvalidInput(f"The feature {self.name!r} is missing. Give it a value.")
            if self.missing == "flag":
                return self.start + (len(self.categories) or 1), 1.0
            return self.start, 0.0
        if self.range:
            low, high = self.range
            value = min(max(number(value, f"The feature {self.name!r}"), low), high)
            return self.start, (value - low) / (high - low) * 2 - 1 if high > low else 0.0
        place = self.categories.get(_category(value))
        if place is None:
            if not self.refuses_unknown:
                return self.entry(None)
            raise InvalidInput(
                f"The feature {self.name!r} cannot be {shown(value)}. "
                f'{suggestion(value, self.categories)} Or set unknown_categories="missing".'
            )
        return self.start + place, 1.0


class Features:
    """Turns {name: value} into a vector of length about 1, in which all features weigh the same.

    A pair of numbers declares a range, to which values are clipped, and any other list declares
    categories. The long form is `{"range": ...}` or `{"categories": ...}`, with `"missing"` saying
    what None means: "neutral" (the middle of the range, or no category; the default), "flag" (the
    same, with a weight of its own) or "refuse".

    >>> features = Features({"age": (20, 80), "sex": {"categories": ["f", "m"], "missing": "flag"}})
    >>> features.labels
    ['age', 'sex=f', 'sex=m', 'sex missing']
    >>> (features.encode({"age": 65, "sex": None}) / features.factor).round(9).tolist()
    [0.5, 0.0, 0.0, 1.0]
    """

    def __init__(self, declared: Any, unknown_categories: str = "refuse") -> None:
        if not isinstance(declared, Mapping) or not declared:
            raise InvalidInput(
                'features must map names to ranges or categories, such as {"age": (18, 90), '
                f'"sex": ["f", "m"]}}, not {shown(declared)}.'
            )
        self._features: dict[str, _Feature] = {}
        self.labels: list[str] = []
        for name, declaration in declared.items():
            feature = _declared(name, declaration, len(self.labels))
            self._features[name] = replace(feature, refuses_unknown=unknown_categories == "refuse")
            self.labels += self._features[name].labels
        self.names = list(declared)
        # Many numbers are seldom all at the ends of their ranges, and room kept for that would
        # waste signal. Spread evenly, n of them have squares that add up to n/3 ± 0.3√n.
        ranges = sum(one.range is not None for one in self._features.values())
        squares = min(ranges, ranges / 3 + 0.7 * math.sqrt(ranges))
        self.factor = 1 / math.sqrt(len(declared) - ranges + squares)

    def describe(self) -> dict[str, Any]:
        """The declaration in its long form, as JSON values."""
        return {
            name: {"missing": one.missing}
            | ({"range": list(one.range)} if one.range else {"categories": list(one.categories)})
            for name, one in self._features.items()
        }

    def per_unit(self) -> np.ndarray:
        """How far each place of the vector moves when its feature grows by 1."""
        steps = np.full(len(self.labels), self.factor)
        for one in self._features.values():
            steps[one.start] = self.factor / one.half_width if one.half_width else 0.0
        return steps

    def encode(self, context: Any) -> np.ndarray:
        """The vector of one context."""
        if type(context) is not dict and is_mapping(context):
            gaps = not isinstance(context, Mapping)  # in a row of a table, NaN is missing
            context = {name: None if gaps and is_gap(x) else x for name, x in context.items()}
        if not isinstance(context, Mapping):
            raise InvalidInput(
                f"Features are named, so pass them as {{name: value}}, not {shown(context)}."
            )
        if context.keys() != self._features.keys():
            for name in context:
                if name not in self._features:
                    raise InvalidInput(
                        f"There is no feature {shown(name)}. {suggestion(name, self.names)}"
                    )
            absent = next(name for name in self.names if name not in context)
            raise InvalidInput(f"The feature {absent!r} is not given. Pass None if it is missing.")
        vector = np.zeros(len(self.labels))
        for name, one in self._features.items():
            place, value = one.entry(context[name])
            vector[place] = value * self.factor
        return vector

    def plain(self, context: Mapping[str, Any]) -> list[float | str | None]:
        """The values of a context that `encode` accepts, in order, as JSON values."""
        return [
            None if context[name] is None else (float if one.range else _category)(context[name])
            for name, one in self._features.items()
        ]

    def encode_many(self, contexts: Sequence[Any]) -> np.ndarray:
        """A row for each context."""
        vectors = np.zeros((len(contexts), len(self.labels)))
        for row, context in enumerate(contexts):
            try:
                vectors[row] = self.encode(context)
            except InvalidInput as error:
                raise InvalidInput(f"Row {row}: {error}") from None
        return vectors

    def records(self, contexts: Any) -> list[Any]:
        """A list of contexts, from one or from a table's declared columns, where NaN is missing."""
        if not isinstance(contexts, Mapping) and not hasattr(contexts, "columns"):
            return listed(contexts, "The contexts")
        present = list(contexts if isinstance(contexts, Mapping) else contexts.columns)
        columns = []
        for name in self.names:
            if name not in present:
                raise InvalidInput(f"The table has no column {name!r}. {suggestion(name, present)}")
            values = listed(contexts[name], f"The column {name!r}")
            columns.append([None if is_gap(value) else value for value in values])
        if len({len(column) for column in columns}) > 1:
            raise InvalidInput("The columns differ in length. Give each a value for every row.")
        return [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _category(value: Any) -> str:
    """A category's name. A table may hold the category 3 as 3.0 or "3"."""
    is_whole = not isinstance(value, str | Integral) and (name := as_integer(value)) is not None
    return str(name if is_whole else value)


def _declared(name: Any, declaration: Any, start: int) -> _Feature:
    if not isinstance(name, str):
        raise InvalidInput(f"A feature's name must be text, not {shown(name)}.")
    place = f"The feature {name!r}"
    if not isinstance(declaration, Mapping):
        values = listed(declaration, f"{place}'s range or categories")
        numeric = all(type(scalar(value)) is not bool for value in values) and all(
            isinstance(value, Real | Decimal) for value in values
        )
        is_range = numeric and len(values) == 2 and not isinstance(declaration, set | frozenset)
        declaration = {"range": values} if is_range else {"categories": declaration}
    for key in declaration:
        one_of(key, ("range", "categories", "missing"), f"A setting of the feature {name!r}")
    missing = one_of(declaration.get("missing", "neutral"), MISSING, f"{place}'s missing")
    if ("range" in declaration) == ("categories" in declaration):
        raise InvalidInput(f"{place} needs either a range or categories.")
    if "range" in declaration:
        span = interval(declaration["range"], f"the range of {name!r}")
        return _Feature(name, start, span, {}, missing)
    given = declaration["categories"]
    names = [_category(value) for value in listed(given, f"{place}'s categories")]
    if not names or len(set(names)) < len(names):
        raise InvalidInput(f"{place} needs at least one category, and each only once.")
    # A set has no order of its own, and every process must lay the vector out alike.
    names = sorted(names) if isinstance(given, set | frozenset) else names
    return _Feature(name, start, None, {name: at for at, name in enumerate(names)}, missing)
