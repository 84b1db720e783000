"""Sources whose columns already have names: JSON records, Parquet and data frames."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import counted
from quietarm.errors import InvalidInput
from quietarm.tables.files import check_shape
from quietarm.tables.options import ReadOptions, setting


def parsed_json(text: str, name: str, first_line: int = 1) -> Any:
    """One JSON value, or a refusal that names the line."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place, cause = f"{name}, line {first_line + error.lineno - 1}", error.msg
    except (RecursionError, ValueError):
        place, cause = f"{name}, line {first_line}", "a value is too long or too deeply nested"
    raise InvalidInput(f"{place} is not JSON ({cause}). Fix or remove the line.")


def json_records(
    text: str, name: str, skipped: list[int] | None = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of JSON Lines with its line, or of a JSON array with its position.

    Given the list `skipped`, lines that are not JSON go there and are not refused.
    """
    records: Any
    text = re.sub(r"(?m)^[ \t]*(?://|#).*", "", text)
    if text.lstrip().startswith("["):
        check_shape(name, text.count("},"), 1)
        records = enumerate(parsed_json(text, name), 1)
    else:
        records = _json_lines(text, name, skipped)
    for place, record in records:
        if not isinstance(record, dict):
            raise InvalidInput(f"{name}, record {place}: each record must be a JSON object.")
        yield place, record


def _json_lines(text: str, name: str, skipped: list[int] | None) -> Iterator[tuple[int, Any]]:
    for at, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield at, parsed_json(line, name, at)
        except InvalidInput as error:
            if skipped is None:
                raise InvalidInput(
                    f"{str(error)[:-1]}, or set {setting('missing', 'skip')}."
                ) from None
            skipped.append(at)


def skipped_lines(name: str, lines: list[int] | None) -> list[str]:
    """The note on lines that could not be read, if there were any."""
    if not lines:
        return []
    left_out = counted(len(lines), "line")
    return [f"{name}: left out {left_out} that could not be read (the first is line {lines[0]})."]


def _text(value: Any) -> str:
    """A value as text. JSON may hold half of an emoji, which is then spelt out."""
    return str(value).encode(errors="backslashreplace").decode()


def _series(name: str, values: list[Any]) -> pl.Series:
    """A column of Python values. Mixed kinds become text, so that no value is lost."""
    name, kinds = _text(name), {type(value) for value in values} - {type(None)}
    if len(kinds) <= 1 or kinds == {int, float}:
        try:
            dtype = pl.Float64 if float in kinds else None
            return pl.Series(name, values, dtype=dtype, strict=kinds != {list})
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            pass
    return pl.Series(name, [None if v is None else _text(v) for v in values], dtype=pl.String)


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read_json(
    data: bytes, name: str, options: ReadOptions, notes: list[str]
) -> tuple[pl.DataFrame, np.ndarray]:
    """JSON records as columns, nested keys joined by dots, with each record's line."""
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    skipped = list[int]() if options.missing == "skip" else None
    for line, record in json_records(data.decode(), name, skipped):
        for key, value in dict(_flat(record)).items():
            if (values := columns.get(key)) is None:
                check_shape(name, len(lines) + 1, len(columns) + 1)
                values = columns[key] = []
            if len(values) < len(lines):
                values += [None] * (len(lines) - len(values))
            values.append(value)
        lines.append(line)
    notes += skipped_lines(name, skipped)
    check_shape(name, len(lines), len(columns))
    padded = (
        (key, values + [None] * (len(lines) - len(values))) for key, values in columns.items()
    )
    return pl.DataFrame([_series(*column) for column in padded]), np.array(lines)


def read_parquet(data: bytes, name: str) -> pl.DataFrame:
    """A Parquet file, whose size is checked before it is unpacked."""
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        check_shape(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InvalidInput(f"{name} is a damaged Parquet file. Copy it again.") from None


def from_pandas(frame: Any) -> tuple[pl.DataFrame, list[str]]:
    """A pandas frame's columns and their names, with a named index among them."""
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = []
    for place in range(frame.shape[1]):
        column = frame.iloc[:, place]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            columns.append(pl.Series(str(place), column.to_numpy()))
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
            columns.append(_series(str(place), values))
    return pl.DataFrame(columns), [str(name) for name in frame.columns]
