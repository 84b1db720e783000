"""The settings that settle what a file leaves open, and how messages name them."""

import json
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(BaseModel):
    """How to read a table. Whatever is left unset is worked out from the file.

    Attributes:
        separator: The character between cells, or "tab" or "space".
        encoding: Such as "cp1250".
        decimal: The decimal mark.
        header: Whether the first row names the columns.
        skip_rows: The rows to leave out above the table.
        sheet: The sheet of a workbook.
        missing: What an empty or unreadable cell does, in a column that is used: it is refused, its
            row is skipped, or it counts as zero (as "(empty)" in a column of names).
        exact_names: Keep names apart that differ only in case or spacing.
        day_first: Whether 01/02/2024 is in February.
        time_unit: What times that are given as numbers count.

    >>> ReadOptions(separator="tab", missing="skip").separator
    '\\t'
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    separator: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip_rows: int | None = Field(default=None, ge=0, le=1_000_000)
    sheet: str | None = None
    missing: Literal["refuse", "skip", "zero"] = "refuse"
    exact_names: bool = False
    day_first: bool | None = None
    time_unit: Literal["s", "ms", "us", "ns", "days"] | None = None

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = _SEPARATOR_WORDS.get(separator.lower(), separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise ValueError('must be one character such as ";", or "tab" or "space"')
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError('must name an encoding, such as "utf-8" or "cp1252"') from None
        return encoding


def setting(name: str, value: Any) -> str:
    """One option as it is written in a spec, and as a flag.

    >>> setting("skip_rows", 1)
    'skip_rows = 1 under [data] (flag: --skip-rows 1)'
    """
    written, flag = json.dumps(value, ensure_ascii=False), name.replace("_", "-")
    if isinstance(value, bool):
        flag = flag if value else f"no-{flag}"
    else:
        flag += f" {value if str(value).isalnum() else written}"
    return f"{name} = {written} under [data] (flag: --{flag})"


def as_flags(message: str) -> str:
    """A message with each `setting` as its flag alone.

    >>> as_flags(f"Set {setting('day_first', True)} or {setting('decimal', ',')}.")
    'Set --day-first or --decimal ",".'
    """
    return re.sub(r'\w+ = (?:"[^"]*"|\S+) under \[data\] \(flag: (.*?)\)', r"\1", message)
