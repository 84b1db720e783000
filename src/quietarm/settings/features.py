"""Named features: declared ranges and categories, and the vectors that they become."""

import math
from collections.abc import Mapping, Sequence
from itertools import product, repeat
from typing import Any

import numpy as np

from quietarm._checks import shown, suggestion
from quietarm._values import is_mapping, listed
from quietarm.errors import InvalidInput
from quietarm.settings.declarations import (
    Feature,
    Interaction,
    feature_of,
    interaction_of,
    long_form,
    within_limit,
)

UNKNOWN = ("refuse", "missing")
_COMPARED = 12  # up to this many categories, comparing a column with each beats looking values up


class Features:
    """Turns {name: value} into a vector of length about 1, in which all features weigh the same.

    A pair of numbers declares a range, to which values are clipped, and any other list declares
    categories. The long form is `{"range": ...}` or `{"categories": ...}`, with `"missing"` saying
    what None or NaN means: "neutral" (the middle of the range, or no category; the default), "flag"
    (the same, with a weight of its own) or "refuse". `{"vector": 16, "max_norm": 1}` declares a
    vector, and `{"interaction": ["age", "sex"]}` the products of two other features.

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
        forms = {name: long_form(name, declaration) for name, declaration in declared.items()}
        self._features: dict[str, Feature] = {}
        self._interactions = []
        self.labels: list[str] = []
        for name, form in forms.items():
            if "interaction" not in form:
                refuses = unknown_categories == "refuse"
                self._features[name] = feature_of(name, form, len(self.labels), refuses)
                self.labels += self._features[name].labels
                within_limit(len(self.labels), "features")
        for name, form in forms.items():
            if "interaction" in form:
                pair = interaction_of(name, form["interaction"], len(self.labels), self._features)
                self._interactions.append(pair)
                self.labels += pair.labels
                within_limit(len(self.labels), "features")
        self.names = list(self._features)
        self.parts: list[Feature | Interaction] = [*self._features.values(), *self._interactions]
        # Many numbers are seldom all at the ends of their ranges, and room kept for that would
        # waste signal. Spread evenly, n of them have squares that add up to n/3 ± 0.3√n.
        ranges = sum(one.range is not None for one in self._features.values())
        squares = min(ranges, ranges / 3 + 0.7 * math.sqrt(ranges))
        products = sum(pair.even_spread()[1] for pair in self._interactions)
        self.factor = 1 / math.sqrt(len(self.names) - ranges + squares + products)

    def describe(self) -> dict[str, Any]:
        """The declaration in its long form, as JSON values."""
        return {part.name: part.describe() for part in self.parts}

    def per_unit(self) -> np.ndarray:
        """How far each place of the vector moves when its feature grows by 1."""
        steps = np.ones(len(self.labels))
        for part in self.parts:
            steps[part.start : part.start + len(part.even_spread()[0])] = part.per_unit
        return steps * self.factor

    def even_spread(self) -> tuple[np.ndarray, float]:
        """The mean vector of people spread evenly over what is declared, and their distance."""
        centre, squares = np.zeros(len(self.labels)), 0.0
        for part in self.parts:
            mean, square = part.even_spread()
            centre[part.start : part.start + len(mean)] = mean
            squares += square - mean @ mean
        return centre * self.factor, math.sqrt(squares or 1) * self.factor

    def cells(self, most: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Every possible vector, and weights that give its number, unless they pass `most`."""
        values = [
            [None] * (one.missing != "refuse") + list(one.categories or ())
            for one in self._features.values()
        ]
        features = self._features.values()
        if not all(one.categories for one in features) or math.prod(map(len, values)) > most:
            return None
        strides = np.zeros(len(self.labels))
        for at, one in enumerate(features):
            numbers = np.arange(len(values[at]))[-one.width :]
            strides[one.start : one.start + one.width] = numbers * math.prod(
                map(len, values[at + 1 :])
            )
        contexts = [dict(zip(self.names, each, strict=True)) for each in product(*values)]
        return self.encode_many(contexts), strides / self.factor

    def encode(self, context: Any) -> np.ndarray:
        """The vector of one context."""
        if type(context) is not dict:
            if not is_mapping(context):
                raise InvalidInput(
                    f"Features are named, so pass them as {{name: value}}, not {shown(context)}."
                )
            context = dict(context.items())
        if context.keys() != self._features.keys():
            for name in context:
                if name not in self._features:
                    raise InvalidInput(
                        f"There is no feature {shown(name)}. {suggestion(name, self.names)}"
                    )
            absent = next(name for name in self.names if name not in context)
            raise InvalidInput(f"The feature {absent!r} is not given. Pass None if it is missing.")
        # Interactions are products of values that have not been scaled yet.
        vector, factor = np.zeros(len(self.labels)), 1.0 if self._interactions else self.factor
        for name, one in self._features.items():
            place, value = one.entry(context[name])
            vector[place] = value * factor
        for pair in self._interactions:
            pair.fill(vector)
        return vector * self.factor if self._interactions else vector

    def plain(self, context: Mapping[str, Any]) -> list[Any]:
        """The values of a context that `encode` accepts, in order, as JSON values."""
        return [one.plain(context[name]) for name, one in self._features.items()]

    def encode_many(self, contexts: Sequence[Any]) -> np.ndarray:
        """A row for each context."""
        vectors = np.zeros((len(contexts), len(self.labels)))
        for row, context in enumerate(contexts):
            try:
                vectors[row] = self.encode(context)
            except InvalidInput as error:
                raise InvalidInput(f"Row {row}: {error}") from None
        return vectors

    def encode_table(self, table: Any) -> np.ndarray:
        """The same for contexts in any form. A table's columns of numbers are taken whole."""
        if not _is_table(table):
            return self.encode_many(self.records(table))
        columns = self._columns(table)
        vectors = np.zeros((len(columns[0]), len(self.labels)))
        for one, column in zip(self._features.values(), columns, strict=True):
            _fill(vectors, one, column)
        for pair in self._interactions:
            pair.fill(vectors)
        return vectors * self.factor

    def records(self, contexts: Any) -> list[Any]:
        """A list of contexts, from one or from a table's declared columns."""
        if not _is_table(contexts):
            return listed(contexts, "The contexts")
        columns = [listed(column, "A column") for column in self._columns(contexts)]
        return [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _columns(self, table: Any) -> list[Any]:
        """Each feature's column: an array if it holds plain values, or else a list."""
        present, columns = list(table if isinstance(table, Mapping) else table.columns), []
        for name, one in self._features.items():
            if name not in present:
                raise InvalidInput(f"The table has no column {name!r}. {suggestion(name, present)}")
            column = table[name]
            array = column.to_numpy() if hasattr(column, "to_numpy") else column
            kinds = "iuf" if one.range else "iuUb" if one.categories else ""
            plain = type(array) is np.ndarray and array.ndim == 1 and array.dtype.kind in kinds
            columns.append(array if plain else listed(column, f"The column {name!r}"))
        if len({len(column) for column in columns}) > 1:
            raise InvalidInput("The columns differ in length. Give each a value for every row.")
        return columns


def _fill(vectors: np.ndarray, one: Feature, column: Any) -> None:
    """Write a feature's column into the vectors, unscaled."""
    rows: Any = range(len(column))
    if one.range and isinstance(column, np.ndarray):
        (low, high), rows = one.range, np.flatnonzero(~np.isfinite(column))
        scaled = (column.astype(float).clip(low, high) - low) / (high - low or 1) * 2 - (high > low)
        vectors[:, one.start] = scaled
        vectors[rows, one.start] = 0
    elif one.categories:
        places = _places(one.categories, column)
        found, rows = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        vectors[found, one.start + places[found]] = 1.0
    for row in rows:
        try:
            value = column.item(row) if isinstance(column, np.ndarray) else column[row]
            place, value = one.entry(value)
        except InvalidInput as error:
            raise InvalidInput(f"Row {row}: {error}") from None
        vectors[row, place] = value


def _places(categories: dict[str, int], column: Any) -> np.ndarray:
    """The place of each value that spells a category exactly, or else -1."""
    if not isinstance(column, np.ndarray):
        if not set(map(type, column)) <= {str}:
            column = [str(value) if type(value) in (str, int) else None for value in column]
        return np.fromiter(map(categories.get, column, repeat(-1)), int, len(column))
    if column.dtype.kind != "U" or len(categories) > _COMPARED:
        return _places(categories, column.tolist())
    places = np.full(len(column), -1)
    for name, place in categories.items():
        places[column == name] = place
    return places


def _is_table(contexts: Any) -> bool:
    return isinstance(contexts, Mapping) or hasattr(contexts, "columns")
