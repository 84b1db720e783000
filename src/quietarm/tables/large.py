"""A short cut for large, clean text files, whose columns of numbers are known beforehand.

Reading cells as text and converting them takes several times as long as letting Polars parse
numbers straight from the file. The ordinary reader lays out the first rows; at the first sign that
the rest is not equally plain, the short cut gives up, and the ordinary reader does the whole file.
"""

import mmap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from quietarm.errors import InvalidInput
from quietarm.tables.delimited import read_delimited
from quietarm.tables.files import check_bytes, check_shape
from quietarm.tables.grid import TOTAL, table_from_grid
from quietarm.tables.options import ReadOptions
from quietarm.tables.table import Table

HEAD_BYTES = 2**16


def _plain_head(path: Path, options: ReadOptions) -> tuple[bytes, bool] | None:
    """The first whole lines of a large UTF-8 file, and whether it has quotes anywhere."""
    if options.encoding or not path.is_file() or path.stat().st_size < 4 * HEAD_BYTES:
        return None
    check_bytes(path.name, path.stat().st_size)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        head = data[: data.rfind(b"\n", 0, HEAD_BYTES) + 1].decode("utf-8-sig").encode()
        if b"\0" in head or b"\r" in head.replace(b"\r\n", b"") or head.lstrip()[:1] in b"{[<`#/|":
            return None
        return head, data.find(b'"') >= 0


def _is_plain(cells: pl.DataFrame, numbers: list[str], quoted: bool) -> bool:
    """Whether no row is empty, short, a total, or split at the wrong quotation mark."""
    text = (
        column if column.dtype == pl.String else column.unique().cast(pl.String)
        for column in cells
        if column.name not in numbers
    )
    return not (
        any(cells[column].has_nulls() for column in {*numbers, cells.columns[-1]})
        or any(TOTAL.fullmatch(str(cell).strip()) for cell in cells.row(-1))
        or (quoted and any(column.str.contains_any(['"', "\n"]).any() for column in text))
    )


def quick_table(
    path: Path, options: ReadOptions, kinds_of: Callable[[Table], tuple[list[str], list[str]]]
) -> Table | None:
    """The table, or None if it needs the ordinary reader.

    `kinds_of` is shown the first rows, and gives the columns that will only be used as numbers,
    and those that will only be used as names.
    """
    try:
        if (found := _plain_head(path, options)) is None:
            return None
        head, quoted = found
        grid = read_delimited(head, path.name, options)
        first = table_from_grid(grid, path.name, options, [])
        lines, notes = grid.lines[grid.layout.header :], first.notes
        whole = (first.rows, len(first.columns)) == (len(lines), grid.cells.width)
        if grid.widths is not None or not whole or first.decimal != ".":
            return None
        # A file that looks too large goes to the ordinary reader, which counts before it loads.
        check_shape(path.name, first.rows * path.stat().st_size // len(head), grid.cells.width)
        numbers, names = kinds_of(first)
        kinds: dict[str, Any] = dict.fromkeys(first.columns, pl.String)
        kinds |= dict.fromkeys(names, pl.Categorical) | dict.fromkeys(numbers, pl.Float64)
        cells = pl.read_csv(
            path,
            has_header=False,
            separator=grid.separator,
            skip_lines=int(lines[0]) - 1,
            schema=kinds,
            glob=False,
        )
    except (InvalidInput, UnicodeDecodeError, OSError, pl.exceptions.PolarsError):
        return None
    if not _is_plain(cells, numbers, quoted):
        return None
    numbered = range(lines[0], lines[0] + cells.height)
    return Table(cells, path.name, options, lines=numbered, notes=notes)
