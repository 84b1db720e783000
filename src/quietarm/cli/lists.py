"""What `decide` and `feedback` share: the campaign, a column of ids, and the table written."""

import os
import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from quietarm._checks import shown
from quietarm.cli.campaigns import campaign_at, is_service
from quietarm.cli.output import prepare, say
from quietarm.errors import InvalidInput
from quietarm.report.formats import write_csv
from quietarm.store.names import LONGEST_NAME
from quietarm.tables import Table
from quietarm.tables.names import clean_names
from quietarm.tables.options import setting

_ROUNDED = r"^\d(?:[.,]\d+)?[eE]\+\d+$"


def campaign_to_change(source: str, *, start: bool = False, cafile: Path | None) -> Any:
    """A client or a bandit. With `start`, a spec is opened as it would be served."""
    if is_service(source) or not (start and source.lower().endswith(".toml")):
        return campaign_at(source, cafile=cafile, retries=3)
    from quietarm.cli.commands.serve import open_bandit
    from quietarm.service.renamed import check_not_renamed
    from quietarm.study.serving import load_service

    spec = load_service(Path(source))
    check_not_renamed(spec, Path(spec.store))
    return open_bandit(spec, spec.store)


def settings_of(campaign: Any) -> dict[str, Any]:
    """A service's /settings, or the same of a bandit."""
    if not hasattr(campaign, "tracker"):
        if "limits" not in (found := campaign._service.settings()):
            raise InvalidInput("The service runs an older quietarm. Upgrade it, and try again.")
        return found
    from quietarm.live.status import callers_settings

    return callers_settings(campaign)


def say_asides(result: dict[str, Any]) -> None:
    """Print a result's notes and warnings on standard error."""
    for key, label in (("notes", "Note"), ("warnings", "Warning")):
        for line in result[key]:
            say(f"{label}: {line}", aside=True)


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
