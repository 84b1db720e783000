"""A spec's tables, one below the other, read as one."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from quietarm._checks import shown
from quietarm._values import numbers

if TYPE_CHECKING:
    from quietarm.tables import Table


class Stack:
    """The tables' rows, in order."""

    def __init__(self, tables: list["Table"]) -> None:
        self.tables = tables
        self.name = tables[0].name if len(tables) == 1 else f"{len(tables)} files"

    def complete(self, **used: Iterable[object]) -> None:
        """Apply `missing` to these `numbers`, `names` and `times`. Only text names a column."""
        columns = {kind: [c for c in own if isinstance(c, str)] for kind, own in used.items()}
        self.tables = [table.complete(**columns) for table in self.tables]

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
        return table.place(int(row), name)

    def notes(self) -> list[str]:
        """What the reader left out, filled in or guessed."""
        return [note for table in self.tables for note in table.notes]

    def warnings(self) -> list[str]:
        """The reader's doubts about the tables."""
        return [warning for table in self.tables for warning in table.warnings]

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers."""
        return any(table.is_numeric(name) for table in self.tables)

    def numbers(self, name: str, *, gaps: bool = False) -> np.ndarray:
        """A column as floats."""
        return np.concatenate([t.numbers(name, gaps=gaps) for t in self.tables])

    def names(self, name: str, *, gaps: bool = False) -> np.ndarray:
        """A column as text."""
        return np.concatenate([t.names(name, gaps=gaps) for t in self.tables])

    def vectors(self, name: str) -> np.ndarray:
        """A column of lists of numbers, as a matrix."""
        cells = [cell for t in self.tables for cell in t.cells(name).to_list()]
        return numbers(cells, f"{self.name}, column {shown(name)},")

    def times(self, name: str) -> np.ndarray:
        """A column as seconds."""
        return np.concatenate([table.times(name) for table in self.tables])
