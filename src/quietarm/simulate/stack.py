"""A spec's tables, one below the other, read as one."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from quietarm._checks import shown, suggestion
from quietarm._values import numbers
from quietarm.errors import InvalidInput

if TYPE_CHECKING:
    from quietarm.tables import Table


class Stack:
    """The tables' rows, in order. `columns` names their columns by position."""

    def __init__(self, tables: list["Table"], columns: list[str] | None = None) -> None:
        self.tables, self._named = tables, columns
        self.columns = columns or tables[0].columns
        self.name = tables[0].name if len(tables) == 1 else f"{len(tables)} files"
        for table in tables:
            if columns and len(columns) != len(table.columns):
                raise InvalidInput(
                    f"{table.name} has {len(table.columns)} columns, but data.columns names "
                    f"{len(columns)}. Name them all, in order."
                )

    def own(self, table: "Table", name: str) -> str:
        """A column's name as one of the tables spells it."""
        if self._named is None:
            return table.column(name)
        if name not in self._named:
            raise InvalidInput(
                f"data.columns has no {shown(name)}. {suggestion(name, self._named)}"
            )
        return table.columns[self._named.index(name)]

    def complete(self, **used: Iterable[object]) -> None:
        """Apply `missing` to these `numbers`, `names` and `times`. Only text names a column."""
        columns = {kind: [c for c in own if isinstance(c, str)] for kind, own in used.items()}
        self.tables = [
            table.complete(**{k: [self.own(table, c) for c in own] for k, own in columns.items()})
            for table in self.tables
        ]

    def keep(self, kept: np.ndarray, why: str) -> None:
        """Leave out the other rows. A note counts them, as "rows `why`"."""
        parts = np.split(kept, np.cumsum(self.sizes())[:-1])
        self.tables = [table.where(own, why) for table, own in zip(self.tables, parts, strict=True)]

    def sizes(self) -> list[int]:
        """Each table's rows."""
        return [table.rows for table in self.tables]

    def place(self, row: int, name: str) -> str:
        """Where a cell stands, for a message."""
        for table in self.tables:
            if row < table.rows:
                break
            row -= table.rows
        return table.place(int(row), self.own(table, name))

    def notes(self) -> list[str]:
        """What the reader left out, filled in or guessed."""
        notes = [note for table in self.tables for note in table.notes]
        return [note for note in notes if not (self._named and "has no header" in note)]

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers."""
        return any(table.is_numeric(self.own(table, name)) for table in self.tables)

    def numbers(self, name: str, *, gaps: bool = False) -> np.ndarray:
        """A column as floats."""
        return np.concatenate([t.numbers(self.own(t, name), gaps=gaps) for t in self.tables])

    def names(self, name: str, *, gaps: bool = False) -> np.ndarray:
        """A column as text."""
        return np.concatenate([t.names(self.own(t, name), gaps=gaps) for t in self.tables])

    def vectors(self, name: str) -> np.ndarray:
        """A column of lists of numbers, as a matrix."""
        cells = [cell for t in self.tables for cell in t.cells(self.own(t, name)).to_list()]
        return numbers(cells, f"{self.name}, column {shown(name)},")

    def times(self, name: str) -> np.ndarray:
        """A column as seconds."""
        return np.concatenate([table.times(self.own(table, name)) for table in self.tables])
