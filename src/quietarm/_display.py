"""Showing a result as a small table, at a prompt and in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

MOST_ROWS = 20


def figure(value: float, digits: int = 3) -> str:
    """A number to about `digits` figures, with whole thousands kept and separated.

    >>> [figure(value) for value in (1234567.8, 12.345, 0.000012)]
    ['1,234,568', '12.3', '1.2e-05']
    """
    if 10**digits - 0.5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


class Summary(NamedTuple):
    """A title, a few sentences, and a table whose first row is its header. All are plain text."""

    title: str
    lines: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()


class Displayed:
    """Gives a class its `repr` and its HTML, both from `_summary`."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _shortened(self) -> tuple[str, Sequence[str], list[list[str]]]:
        title, lines, table = self._summary()
        rows = [list(map(_printable, row)) for row in table[: MOST_ROWS + 1]]
        if hidden := len(table) - len(rows):
            rows.append([f"and {hidden:,} more", *[""] * (len(rows[0]) - 1)])
        return _printable(title), list(map(_printable, lines)), rows

    def __repr__(self) -> str:
        title, lines, rows = self._shortened()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([title, *lines, *table])

    def _repr_html_(self) -> str:
        title, lines, rows = self._shortened()
        parts = [f"<strong>{escape(title)}</strong>", *(f"<p>{escape(x)}</p>" for x in lines)]
        cells = [
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
        ]
        table = f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table>" if rows else ""
        return f"<div>{''.join(parts)}{table}</div>"


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
