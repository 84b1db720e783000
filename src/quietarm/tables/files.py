"""From a path to UTF-8 bytes: size limits, compression, encodings."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from pathlib import Path
from typing import IO, Any

from quietarm.errors import InvalidInput
from quietarm.tables.options import setting

MAX_BYTES = 2 * 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000

_BLOCK = 2**24
_FENCE = re.compile(rb"\s*```[^\n]*\n")
_PACKINGS: dict[str, tuple[bytes, Any]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What Windows and spreadsheets write outside Western Europe. Rarer encodings only mislead a guess.
_LEGACY = ["cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "cp950"]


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
            data = file.read() if path.is_file() else _drain(file, path.name)
    except FileNotFoundError:
        raise InvalidInput(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InvalidInput(f"{path} is a folder. Name a file in it.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    for kind, (mark, unpack) in _PACKINGS.items():
        if re.match(mark, data):
            try:
                with unpack(io.BytesIO(data)) as packed:
                    data = _drain(packed, path.name)
            except (OSError, EOFError, zlib.error, lzma.LZMAError):
                raise InvalidInput(
                    f"{path.name} is a damaged {kind} file. Copy it again."
                ) from None
    if not data or data.isspace():
        raise InvalidInput(f"{path.name} is empty. Export it again.")
    return data


def _drain(stream: IO[bytes], name: str) -> bytes:
    """A stream of unknown length, given up as soon as it passes the limit."""
    held = io.BytesIO()
    while block := stream.read(_BLOCK):
        check_bytes(name, held.tell() + len(block))
        held.write(block)
    return held.getvalue()


def as_utf8(data: bytes, name: str, encoding: str | None, notes: list[str]) -> bytes:
    """Text in any encoding as UTF-8, with no byte-order mark, NUL or lone carriage return."""
    encoding = encoding or _encoding_of(data, name, notes)
    if encoding != "ascii" or not data.isascii():
        try:
            data = data.decode(encoding).replace("\ufeff", "").encode()
        except UnicodeError:
            raise InvalidInput(
                f"{name} is not {encoding} text. Save it as UTF-8, or name its encoding, "
                f"as in {setting('encoding', 'cp1252')}."
            ) from None
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        data = re.sub(rb"\r*\n|\r", b"\n", data)
    data = data.removesuffix(b"\x1a")
    if fence := _FENCE.match(data):  # Copied from a README. Blank lines keep the rows' numbers.
        data = b"\n" * fence[0].count(b"\n") + data[fence.end() :].rstrip().removesuffix(b"```")
    if not data or data.isspace():
        raise InvalidInput(f"{name} is empty. Export it again.")
    return data


def _encoding_of(data: bytes, name: str, notes: list[str]) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 5:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > 1 + len(head) / 50:
        raise InvalidInput(
            f"{name} is not text, and not a kind of file that can be read. "
            "Save it as CSV, Excel, Parquet or JSON Lines, plain or gzip."
        )
    if data.isascii():
        return "ascii"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        start = data.rfind(b"\n", 0, error.start) + 1
        end = data.find(b"\n", start + 2**16)
        encoding = _legacy_encoding(data[start : end if end > 0 else None])
        notes.append(
            f"{name} is not UTF-8 and was read as {encoding}. If names look wrong, "
            f"give another, as in {setting('encoding', 'cp1250')}."
        )
        return encoding
    return "utf-8"


def _legacy_encoding(sample: bytes) -> str:
    """Western text has single accents among plain letters; other scripts have runs of them."""
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(len(run) for run in runs if len(run) > 2) > sum(map(len, runs)) / 3:
        from charset_normalizer import from_bytes

        if guess := from_bytes(sample, cp_isolation=_LEGACY).best():
            return guess.encoding
    # These five bytes mean nothing in Windows' Western encoding, and are accents on old Macs.
    return "mac_roman" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", sample) else "cp1252"


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file in any encoding, plain or packed, with Unix line ends."""
    return as_utf8(read_bytes(path), path.name, encoding, []).decode().replace("\r\n", "\n")
