"""Text with separators, as a grid of cells.

Polars splits a regular file. Anything irregular (ragged rows, line breaks inside cells, spaces
before quotes) goes to the standard library's slower reader, which forgives more and counts lines.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from quietarm.errors import InvalidInput
from quietarm.tables.files import check_shape
from quietarm.tables.grid import Grid
from quietarm.tables.layout import SAMPLE_ROWS, find_layout
from quietarm.tables.options import ReadOptions, setting

_SAMPLE_BYTES = 2**22
_BATCH = 50_000
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?\r?\n', re.IGNORECASE)


def _rows(text: str, separator: str, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of lines above it."""
    if separator == " ":
        text = re.sub(r"(?m)[ \t]+(?=\r?$)", "", text).replace("\t", " ")
    elif strict:
        text = re.sub(
            rf'" +(?={re.escape(separator)}|\r?$)(?<!{re.escape(separator)}" )',
            '"',
            text,
            flags=re.M,
        )
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    above = 0
    try:
        for row in reader:
            yield above, row
            above = reader.line_num
    except csv.Error as error:
        raise csv.Error(above) from error


def _sample(text: str, separator: str) -> list[tuple[int, list[str]]]:
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # The full reading reports it, with its line.
        rows.extend(islice(_rows(text, separator), SAMPLE_ROWS))
    return rows


def _separator(text: str) -> str:
    """The separator that splits most rows alike. In a tie the comma loses: numbers hold commas."""

    def agreement(separator: str) -> float:
        widths = [len(row) for _, row in _sample(text, separator) if "".join(row).strip()]
        common = Counter(width for width in widths if width > 1).most_common(1)
        return common[0][1] / len(widths) if common else 0.0

    scores = {separator: agreement(separator) for separator in "\t;|," if separator in text}
    best = max(scores, key=scores.__getitem__, default=",")
    first = text.lstrip().partition("\n")[0]
    if (
        best == ","
        and "," not in first
        and re.search(r"(?m)\A(?:.*\n)(?:-?[\d.]*,?\d*\r?\n?)+\Z", text[:2000])
    ):
        return ";"  # One column of numbers with decimal commas.
    if scores.get(best, 0) < 0.3 and agreement(" ") > 0.9:
        return " "
    return best


def _unwrapped(data: bytes) -> tuple[bytes, str | None]:
    """The text with Excel's "sep=" line blanked, and the separator so named."""
    if named := _SEPARATOR_LINE.match(data):
        return b"\n" + data[named.end() :], named[1].decode("latin-1")
    return data, None


def _after_lines(data: bytes, count: int, start: int = 0) -> int:
    for _ in range(count):
        start = data.find(b"\n", start) + 1
        if not start:
            return len(data)
    return start


def _split_regular(data: bytes, above: int, separator: str, width: int) -> pl.DataFrame | None:
    """The cells below the first `above` lines, if every line is one full row or is empty."""
    quoted = b'"' in data
    if separator == " " or (quoted and f'{separator} "'.encode() in data):
        return None
    try:
        cells = pl.read_csv(
            data, has_header=False, separator=separator, skip_lines=above, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return None
    start = _after_lines(data, above)
    if cells.width != width:
        return None
    if quoted and cells.height != data.count(b"\n", start) + (not data.endswith(b"\n")):
        return None
    if cells[:, -1].has_nulls():  # Polars pads a short row, so count the separators.
        empty = cells.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        inside = pl.all().str.count_matches(separator, literal=True).sum()
        between = data.count(separator.encode(), start)
        between -= sum(cells.select(inside).row(0)) if quoted else 0
        blank = len(re.findall(rb"(?m)^\r?\n", data[start:])) if empty else 0
        if between != (cells.height - blank) * (width - 1):
            return None
    return cells


def _split_irregular(
    data: bytes, above: int, separator: str, name: str
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The cells below the first `above` lines, with each row's line and number of cells."""
    rows = _rows(data[_after_lines(data, above) :].decode(), separator, strict=True)
    parts, lines, widths = [], [], []
    try:
        while batch := list(islice(rows, _BATCH)):
            lines += [above + 1 + line for line, _ in batch]
            widths += [len(row) for _, row in batch]
            width = max(1, *widths[-len(batch) :])
            check_shape(name, len(lines), width)
            padded = [row + [""] * (width - len(row)) for _, row in batch]
            schema = {str(column): pl.String for column in range(width)}
            parts.append(pl.DataFrame(padded, schema=schema, orient="row"))
    except csv.Error as error:
        raise InvalidInput(
            f"{name}, row {above + 1 + error.args[0]}: a quotation mark is not closed where its "
            f"cell ends, or a cell is longer than {csv.field_size_limit():,} characters. "
            f"Fix the row, or name the separator, as in {setting('separator', ';')}."
        ) from None
    return pl.concat(parts, how="diagonal"), np.array(lines), np.array(widths)


def read_delimited(data: bytes, name: str, options: ReadOptions) -> Grid:
    """Split UTF-8 text into cells, from the table's first row on."""
    data, named = _unwrapped(data)
    skipped = options.skip_rows or 0
    start = _after_lines(data, skipped)
    end = min(_after_lines(data, 2 * SAMPLE_ROWS, start), start + _SAMPLE_BYTES)
    head = data[start:end].decode(errors="ignore")
    separator = options.separator or named or _separator(head)
    sample = _sample(head, separator)
    if not sample and head.strip():
        _split_irregular(data, skipped, separator, name)
    check_shape(name, 1, max((len(row) for _, row in sample), default=0))
    layout = find_layout([row for _, row in sample], name, options)
    above, first = sample[layout.start]
    titles = skipped + sum(bool("".join(row).strip()) for _, row in sample[: layout.start])
    above += skipped
    check_shape(name, data.count(b"\n") - above - layout.header, len(first))
    decimal = "." if separator == "," else None
    if (cells := _split_regular(data, above, separator, len(first))) is not None:
        lines = np.arange(above + 1, above + 1 + cells.height, dtype=np.int32)
        return Grid(cells, lines, layout, titles, usual_decimal=decimal, separator=separator)
    cells, lines, widths = _split_irregular(data, above, separator, name)
    return Grid(cells, lines, layout, titles, widths=widths, usual_decimal=decimal)
