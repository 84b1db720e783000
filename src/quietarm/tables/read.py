"""Telling what kind of table a source is, by its contents and not by its name."""

import os
import re
from pathlib import Path
from typing import Any

import polars as pl

from quietarm.errors import InvalidInput
from quietarm.tables.delimited import read_delimited
from quietarm.tables.files import as_utf8, read_bytes
from quietarm.tables.grid import column_names, table_from_grid
from quietarm.tables.options import ReadOptions
from quietarm.tables.records import from_pandas, read_json, read_parquet
from quietarm.tables.table import Table

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(?:(?://|#).*\n\s*){0,50}(?:\[\s*[\]{]|\{\s*["}])')
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html|table)", re.IGNORECASE)


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Read CSV, TSV, Excel, Parquet or JSON Lines, plain or gzip, or a pandas or Polars frame."""
    options = options or ReadOptions()
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        return table_from_bytes(read_bytes(path), path.name, options)
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return _named(source, source.columns, "The data frame", options)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _named(*from_pandas(source), "The data frame", options)
    raise InvalidInput(
        f"A table must be a path, or a pandas or Polars frame, not {type(source).__name__}."
    )


def is_binary_table(data: bytes) -> bool:
    """Whether these are the contents of a workbook or a Parquet file."""
    return data.startswith(_WORKBOOK) or bool(re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", data))


def table_from_bytes(data: bytes, name: str, options: ReadOptions) -> Table:
    """Read the contents of a file."""
    notes: list[str] = []
    if data.startswith(_WORKBOOK):
        from quietarm.tables.workbooks import read_workbook

        return table_from_grid(read_workbook(data, name, options), name, options, notes)
    if is_binary_table(data):
        frame = read_parquet(data, name)
        return _named(frame, frame.columns, name, options)
    data = as_utf8(data, name, options.encoding, notes)
    if _JSON.match(data):
        frame, lines = read_json(data, name)
        return _named(frame, frame.columns, name, options, lines=lines, notes=notes)
    if _MARKUP.match(data):
        raise InvalidInput(f"{name} is a web page or XML, not a table. Save it as CSV or .xlsx.")
    return table_from_grid(read_delimited(data, name, options), name, options, notes)


def _named(
    frame: pl.DataFrame, header: list[str], name: str, options: ReadOptions, **origin: Any
) -> Table:
    frame = frame.clone()
    frame.columns = column_names(header)
    return Table(frame, name, options, **origin)
