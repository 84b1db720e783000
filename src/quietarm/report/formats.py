"""Numbers as a reader wants them, and results as JSON and CSV that are safe to open."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quietarm._display import figure as figure

# A spreadsheet runs a cell that starts like this, unless it follows an apostrophe.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def compact(value: float) -> str:
    """A number short enough for an axis.

    >>> [compact(value) for value in (0.25, 1200, 3e7)]
    ['0.25', '1.2k', '30M']
    """
    for size, letter in ((1e15, ""), (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{letter}" if letter else f"{value:.3g}"
    return f"{value + 0.0:.4g}"


def percent(share: float) -> str:
    """A share as a percentage, with a decimal where rounding would hide something.

    >>> [percent(share) for share in (0.42, 0.031, 0.9971, 0.0004, 0)]
    ['42%', '3.1%', '99.7%', '0.04%', '0%']
    """
    value = 100 * share
    decimals = 2 if abs(value) < 0.1 else 1 if abs(value) < 10 or 90 < value < 110 else 0
    return f"{round(value, decimals) + 0.0:,.10g}%"


def listing(items: Sequence[str], last: str = "and") -> str:
    """Items as a sentence lists them.

    >>> listing(["a", "b", "c"])
    'a, b and c'
    """
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def json_values(value: Any) -> Any:
    """`value` as strict JSON values. NaN and the infinities become null."""
    if isinstance(value, pl.DataFrame):
        value = value.to_dicts()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_values(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write a table whose text, headers included, a spreadsheet will not run as a formula."""
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    header = pl.Series(frame.columns, dtype=pl.String).str.replace(_FORMULA, "'$1")
    safe = frame.with_columns(text.str.replace(_FORMULA, "'$1"))
    safe.columns = header.to_list()
    safe.write_csv(path)


def shortened(label: object, most: int) -> str:
    """A label on one line, with its middle cut out if it is too long."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
