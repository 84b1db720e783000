"""What `decide` and `feedback` share: the campaign, a column of ids, and the table written."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from quietarm._checks import shown
from quietarm.cli.campaigns import campaign_at, is_service
from quietarm.cli.output import Bar, prepare, progress, say
from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.report.campaign import COPY_WARNING
from quietarm.report.formats import write_csv
from quietarm.store.names import LONGEST_NAME
from quietarm.tables import ReadOptions, Table, read_table
from quietarm.tables.names import clean_names
from quietarm.tables.numbers import GAPS
from quietarm.tables.options import as_flags

_ROUNDED = r"^\d(?:[.,]\d+)?[eE]\+\d+$"
_WHOLE = r"^-?[0-9]+(?:[.,]0{1,2})?$"  # perhaps shown with decimals
_GROUPED = r"^[1-9][0-9]{0,2}(?:[,.'\u00a0\u202f][0-9]{3})+(?:[.,]0{1,2})?$"
_ERRORS = [gap.upper() for gap in GAPS if gap.startswith("#")]  # of a spreadsheet's formulas
# The change that follows closes what is overdue, and progress then tells of people who came back.
_NEEDLESS = "By this machine's clock some deadlines have passed|Some visits get the control"


@contextmanager
def changing() -> Iterator[None]:
    """Leave out the warnings that say nothing to someone who is about to change a campaign."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NEEDLESS, QuietarmWarning)
        yield


def campaign_to_change(source: str, *, start: bool = False, cafile: Path | None) -> Any:
    """A client or a bandit. With `start`, a spec is opened as it would be served."""
    if is_service(source) or not (start and source.lower().endswith(".toml")):
        return campaign_at(source, cafile=cafile, retries=3)
    from quietarm.cli.commands.serve import open_bandit
    from quietarm.service.renamed import check_not_renamed
    from quietarm.study.serving import load_service

    spec = load_service(Path(source))
    check_not_renamed(spec, Path(spec.store))
    try:
        return open_bandit(spec, spec.store)
    except InvalidInput:
        if edited := spec.edit_warning():
            raise InvalidInput(edited) from None
        raise


def store_warnings(campaign: Any) -> list[str]:
    """A warning if the campaign's store is a copy."""
    if not hasattr(campaign, "tracker"):
        return []
    with campaign.tracker.reading as tracker:
        return [COPY_WARNING] * tracker.restored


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
            say(f"{label}: {as_flags(line)}", aside=True)


@contextmanager
def working(description: str, steps: int | None = None) -> Iterator[Bar]:
    """A progress bar. A refusal names the reader's flags alone, as no spec describes this file."""
    try:
        with changing(), progress(description, steps) as bar:
            yield bar
    except InvalidInput as error:
        raise type(error)(as_flags(str(error))) from None


def table_of_people(file: Path, reading: ReadOptions, person: str) -> Table:
    """The table in a file. In a single column, only the header's name tells it from a title."""
    table = read_table(file, reading).complete()
    if len(table.columns) == 1 and table.find(person) is None:
        cells = clean_names(table.cells(table.columns[0]).head(50).cast(pl.String))
        for row in (cells.str.to_lowercase() == person.lower()).arg_true()[:1]:
            below = {"skip_rows": int(table.row_numbers[row]) - 1, "header": True}
            return read_table(file, reading.model_copy(update=below)).complete()
    return table


def ids_in(table: Table, column: str, *, gaps: bool = False) -> pl.Series:
    """A column of ids as text, exactly as it is spelt. With `gaps`, a blank is null."""
    ids, cells = _ids(table, column), table.cells(column)
    faults = {
        f"is too long for an id, which has up to {LONGEST_NAME} characters": (
            ids.str.len_chars() > LONGEST_NAME
        )
    }
    if not table.options.exact_names:
        remedy = "Export ids as text or, if it is right as it is, add --exact-names"
        rounded = cells.abs() > 2**53 if cells.dtype.is_float() else ids.str.contains(_ROUNDED)
        grouped = ids.str.contains(_GROUPED)
        faults[f"has lost digits, as a long number does in a spreadsheet. {remedy}"] = rounded
        if (grouped | ids.str.contains(_WHOLE)).all():
            faults[f"is written as an amount, so it would match no plain id. {remedy}"] = grouped
    for cause, rows in faults.items():
        for row in (rows & ids.is_not_null()).arg_true()[:1]:
            raise InvalidInput(f"{table.place(row, column)}: {shown(ids[row])} {cause}.")
    for row in ids.is_null().arg_true()[: not gaps]:
        raise InvalidInput(
            f"{table.place(row, column)}: there is no id. Fill it in, or set --missing skip."
        )
    return ids


def _ids(table: Table, column: str) -> pl.Series:
    cells = table.cells(column)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InvalidInput(f"{table.name}: column {shown(column)} holds no ids. Name another.")
    ids = clean_names(cells.cast(pl.String))
    ids = ids.set(pl.Series(table.blanks(column)) | ids.is_in(_ERRORS).fill_null(False), None)
    return ids.str.replace(r"[.,]0+$", "") if ids.str.contains(_WHOLE).all() else ids


def with_ids(table: Table, column: str) -> Table:
    """The table without the rows that have no id in a column, if rows with gaps may be skipped."""
    if table.options.missing != "skip":
        return table
    kept = _ids(table, column).is_not_null().to_numpy()
    return table.where(kept, f"with no id in {shown(table.column(column))}")


def check_out(out: Path, read: Path) -> None:
    """Refuse a file that cannot be written, before anything is decided or booked."""
    if out.suffix.lower() not in (".csv", ".parquet") or out.is_dir():
        raise InvalidInput(f"--out {out} must be a file that ends in .csv or .parquet.")
    if out.exists() and read.exists() and out.samefile(read):
        raise InvalidInput(f"--out {out} is the file that is read. Name another.")
    prepare(out.parent)


def write_table(frame: pl.DataFrame, out: Path) -> None:
    """Write the file whole or not at all."""
    with tempfile.TemporaryDirectory(prefix=".quietarm-", dir=out.parent) as folder:
        draft = Path(folder, out.name)
        if out.suffix.lower() == ".csv":
            write_csv(frame, draft)
        else:
            frame.write_parquet(draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(out)
