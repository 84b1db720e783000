"""From a path to bytes: size limits and compression."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from pathlib import Path
from typing import IO, Any

from quietarm.errors import InvalidInput

MAX_BYTES = 2 * 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000

_BLOCK = 2**24
_MOST_OTHER_LINES = 1000  # titles, a header and remarks
_PACKINGS: dict[str, tuple[bytes, Any]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}


def check_bytes(name: str, size: int) -> None:
    """Refuse a file that is, or unpacks to, more than the limit."""
    if size > MAX_BYTES:
        raise InvalidInput(
            f"{name} holds more than the limit of {MAX_BYTES / 2**30:g} GiB. "
            "Split it, or export only the columns that you need."
        )


def check_shape(name: str, rows: int, columns: int) -> None:
    """Refuse a table with too many rows, columns or cells."""
    sizes = {"rows": (rows, MAX_ROWS), "columns": (columns, MAX_COLUMNS)}
    for what, (size, limit) in (sizes | {"cells": (rows * columns, MAX_CELLS)}).items():
        if size > limit:
            raise InvalidInput(
                f"{name} has {size:,} {what}, past the limit of {limit:,}. Use a part of it."
            )


def read_bytes(path: Path) -> bytes:
    """The contents of a file, unpacked if it is gzip, bzip2 or xz."""
    try:
        check_bytes(path.name, path.stat().st_size)
        with path.open("rb") as file:
            data = _unpacked(file if path.is_file() else _drained(file, path.name), path.name)
    except FileNotFoundError:
        raise InvalidInput(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InvalidInput(f"{path} is a folder. Name a file in it.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    if not data or data.isspace():
        raise InvalidInput(f"{path.name} is empty. Export it again.")
    return data


def _drained(stream: IO[bytes], name: str) -> IO[bytes]:
    """A pipe's contents, given up as soon as they pass the limit."""
    held = io.BytesIO()
    while block := stream.read(_BLOCK):
        check_bytes(name, held.tell() + len(block))
        held.write(block)
    held.seek(0)
    return held


def _unpacked(file: IO[bytes], name: str) -> bytes:
    start = file.read(10)
    file.seek(0)
    for kind, (mark, unpack) in _PACKINGS.items():
        if re.match(mark, start):
            try:
                with unpack(file) as packed:
                    return _measured(packed, name)
            except (OSError, EOFError, zlib.error, lzma.LZMAError):
                raise InvalidInput(f"{name} is a damaged {kind} file. Copy it again.") from None
    return _measured(file, name)


def _measured(stream: IO[bytes], name: str) -> bytes:
    """All of a stream, after a first pass that keeps nothing has found it within the limits."""
    size = feeds = returns = 0
    while block := stream.read(_BLOCK):
        if len(block) < _BLOCK and not size:
            check_bytes(name, len(block))
            return block
        check_bytes(name, size := size + len(block))
        feeds += block.count(b"\n")
        returns += 0 if feeds else block.count(b"\r")
        if (feeds or returns) > MAX_ROWS + _MOST_OTHER_LINES:
            raise InvalidInput(
                f"{name} has more rows than the limit of {MAX_ROWS:,}. Use a part of it."
            )
    stream.seek(0)
    return stream.read()
