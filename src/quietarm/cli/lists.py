"""What `decide` and `feedback` share: ids from a table's column, and the table that they write."""

import os
import tempfile
from pathlib import Path

import polars as pl

from quietarm._checks import shown
from quietarm.cli.output import prepare
from quietarm.errors import InvalidInput
from quietarm.report.formats import write_csv
from quietarm.store.names import LONGEST_NAME
from quietarm.tables import Table
from quietarm.tables.names import clean_names
from quietarm.tables.options import setting

_ROUNDED = r"^\d(?:[.,]\d+)?[eE]\+\d+$"


def ids_in(table: Table, column: str, *, gaps: bool = False) -> pl.Series:
    """A column of ids as text, exactly as it is spelt. With `gaps`, a blank is null."""
    cells = table.cells(column)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InvalidInput(f"{table.name}: column {shown(column)} holds no ids. Name another.")
    ids = clean_names(cells.cast(pl.String)).set(pl.Series(table.blanks(column)), None)
    if ids.str.contains(r"^-?[0-9]+(?:[.,]0{1,2})?$").all():  # whole numbers, shown with decimals
        ids = ids.str.replace(r"[.,]0+$", "")
    rounded = cells.abs() > 2**53 if cells.dtype.is_float() else ids.str.contains(_ROUNDED)
    faults = {
        "has lost digits, as a long number does in a spreadsheet. Export ids as text": rounded,
        f"is too long for an id, which has up to {LONGEST_NAME} characters": (
            ids.str.len_chars() > LONGEST_NAME
        ),
    }
    for cause, rows in faults.items():
        for row in (rows & ids.is_not_null()).arg_true()[:1]:
            raise InvalidInput(f"{table.place(row, column)}: {shown(ids[row])} {cause}.")
    for row in ids.is_null().arg_true()[: not gaps]:
        raise InvalidInput(
            f"{table.place(row, column)}: there is no id. Fill it in, or set "
            f"{setting('missing', 'skip')}."
        )
    return ids


def with_ids(table: Table, column: str) -> Table:
    """The table without the rows that have no id in a column, if rows with gaps may be skipped."""
    if table.options.missing != "skip":
        return table
    return table.where(~table.blanks(column), f"with no id in {shown(table.column(column))}")


def check_out(out: Path, read: Path) -> None:
    """Refuse a file that cannot be written, before anything is decided or booked."""
    if out.suffix.lower() not in (".csv", ".parquet") or out.is_dir():
        raise InvalidInput(f"--out {out} must be a file that ends in .csv or .parquet.")
    if out.exists() and read.exists() and out.samefile(read):
        raise InvalidInput(f"--out {out} is the file that is read. Name another.")
    prepare(out.parent)


def write_table(frame: pl.DataFrame, out: Path) -> None:
    """Write the file whole or not at all, readable by its owner alone. Text is quoted."""
    with tempfile.TemporaryDirectory(prefix=".quietarm-", dir=out.parent) as folder:
        (draft := Path(folder, out.name)).touch(0o600)
        if out.suffix.lower() == ".csv":
            write_csv(frame, draft, quote_style="non_numeric")
        else:
            frame.write_parquet(draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(out)


def beside(person: str, *others: str) -> str:
    """A name for the column of people that none of the others has."""
    return "person" if person.casefold() in others else person
