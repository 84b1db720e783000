"""From a table of people to the arguments of `decide_many`. A bad cell is named by its place."""

import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import counted, shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.report.phrases import exactly
from quietarm.settings.declarations import Feature, feature_of
from quietarm.tables import Table
from quietarm.tables.table import EMPTY_NAME

_MANY_CLIPPED = 0.1  # A larger share of a list suggests another unit, or another column.


class ListColumns:
    """Reads what a campaign needs of a table. `campaign` is its /settings."""

    def __init__(self, table: Table, campaign: Mapping[str, Any]) -> None:
        self._table, self._campaign = table.with_options(exact_names=True), campaign
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def contexts(self, person: str, columns: Sequence[str]) -> pl.DataFrame:
        """The declared features or, for a campaign without names for them, these `columns`."""
        table, declared, dim = self._table, self._campaign["declared"], self._campaign["dim"]
        if declared and columns:
            raise InvalidInput("This campaign's features have names. Leave --feature out.")
        if declared:
            given = {name: form for name, form in declared.items() if "interaction" not in form}
            if absent := [name for name in given if table.find(name) is None]:
                raise InvalidInput(
                    f"{table.name} has no column {shown(absent[0])}, which is one of the "
                    f"campaign's features. {table.listing()}"
                )
            features = (feature_of(name, form, 0, True) for name, form in given.items())
            return pl.DataFrame({one.name: self._feature(one) for one in features})
        columns = columns or [name for name in table.columns if name != table.column(person)]
        if len(columns) != dim:
            raise InvalidInput(
                f"This campaign takes {counted(dim, 'feature')}, not {len(columns)}. Name their "
                f"columns in order, each with --feature. {table.listing()}"
            )
        return pl.DataFrame({str(at): table.numbers(name) for at, name in enumerate(columns)})

    def by_arm(self, pattern: str, flag: str, *, control: float | None = None) -> pl.DataFrame:
        """Each arm's column of numbers. If the control has none, it may get a value for all."""
        if "{arm}" not in pattern:
            raise InvalidInput(
                f"{flag} must hold {{arm}}, as in 'may_{{arm}}', for each arm's name."
            )
        table, found = self._table, {}
        for arm in self._campaign["arms"]:
            name = pattern.replace("{arm}", str(arm))
            assumed = control is not None and arm in self._campaign["control"]
            if table.find(name) is None and not assumed:
                raise InvalidInput(
                    f"{table.name} has no column {shown(name)}, which {flag} {shown(pattern)} "
                    f"asks for. {table.listing()}"
                )
            found[str(arm)] = table.numbers(name) if table.find(name) else [control] * table.rows
        return pl.DataFrame(found)

    def _feature(self, one: Feature) -> pl.Series:
        table = self._table
        if one.categories:
            values = self._categories(one, one.categories)
        elif one.vector:
            values = table.cells(one.name)
            if not values.dtype.is_nested():
                raise InvalidInput(
                    f"{table.name}: the feature {shown(one.name)} is a vector. Give a Parquet or "
                    "JSON file with a list in each cell."
                )
        else:
            values = pl.Series(table.numbers(one.name, gaps=True), nan_to_null=True)
            if table.options.missing != "refuse" and values.has_nulls():
                self.warnings.append(
                    f"{table.name}: {shown(one.name)} has no number, and counts as missing, in "
                    f"{counted(values.null_count(), 'row')}."
                )
            if one.range:
                self._count_clipped(one.name, values, *one.range)
        if table.blanks(one.name).all():
            self.warnings.append(
                f"{table.name}: column {shown(one.name)} is empty, so the offers cannot use it."
            )
        for row in values.is_null().arg_true()[: one.missing == "refuse"]:
            raise InvalidInput(
                f"{table.place(row, one.name)}: the campaign refuses a missing value. Fill it in."
            )
        return values

    def _count_clipped(self, name: str, values: pl.Series, low: float, high: float) -> None:
        if not len(rows := (~values.is_between(low, high)).arg_true()):
            return
        said = (
            f"{self._table.place(rows[0], name)}: {exactly(values[rows[0]])} is outside the "
            f"campaign's range of {exactly(low)} to {exactly(high)}. Such values count as the "
            f"nearest end, in {counted(len(rows), 'row')}."
        )
        if len(rows) > _MANY_CLIPPED * len(values):
            self.warnings.append(f"{said} Check that the column has the unit that was declared.")
        else:
            self.notes.append(said)

    def _categories(self, one: Feature, declared: Mapping[str, int]) -> pl.Series:
        """Each cell as its category is declared, or null. No cell affects another's."""
        table = self._table
        names, codes = table.categories(one.name, gaps=True)
        folded = {_folded(name): name for name in declared}
        meant = [_declared(one, name) or folded.get(_folded(name)) for name in names]
        unknown = np.array([x is None for x in meant]) & ~np.isin(names, [EMPTY_NAME, "?"])
        if (rows := unknown[codes] & ~table.blanks(one.name)).any():
            first = int(rows.argmax())
            place, name = table.place(first, one.name), names[codes[first]]
            if self._campaign["unknown_categories"] == "refuse":
                raise InvalidInput(
                    f"{place}: {shown(name)} is not one of the campaign's categories. "
                    f'{suggestion(name, declared)} Or set unknown_categories = "missing" in the '
                    "spec, which a running campaign accepts."
                )
            self.warnings.append(
                f"{place}: {shown(name)} is not one of the campaign's categories. Unknown ones "
                f"count as missing, in {counted(int(rows.sum()), 'row')}."
            )
        return pl.Series(meant, dtype=pl.String).gather(codes)


def _declared(one: Feature, name: str) -> str | None:
    with suppress(InvalidInput):
        one.entry(name)
        return one.plain(name)
    return None


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).removesuffix(".").casefold()
