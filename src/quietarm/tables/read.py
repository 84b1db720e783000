"""Telling what kind of table a source is, by its contents and not by its name."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quietarm.errors import InvalidInput
from quietarm.tables.delimited import read_delimited
from quietarm.tables.files import read_bytes
from quietarm.tables.grid import column_names, table_from_grid
from quietarm.tables.options import ReadOptions
from quietarm.tables.records import from_pandas, read_json, read_parquet
from quietarm.tables.table import Table
from quietarm.tables.text import as_utf8

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(?:(?://|#).*\n\s*){0,50}(?:\[\s*[\]{]|\{\s*["}])')
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html|table)", re.IGNORECASE)


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Read a table, whatever its format, separator, encoding or packing.

    Args:
        source: The path of a CSV, TSV, Excel, Parquet or JSON Lines file; a pandas, Polars or Arrow
            frame; a dict of columns; or a list of dicts.
        options: Settles what the file leaves open.
    """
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
    if isinstance(source, dict | list | np.ndarray) or hasattr(source, "__arrow_c_stream__"):
        try:
            return read_table(pl.DataFrame(source, strict=False, infer_schema_length=None), options)
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise InvalidInput(f"These values do not make a table: {error}") from None
    raise InvalidInput(
        f"A table must be a path, a frame or a dict of columns, not {type(source).__name__}."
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
        frame, lines = read_json(data, name, options, notes)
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
