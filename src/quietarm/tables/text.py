"""From bytes in an unknown encoding to text."""

import io
import re
from itertools import islice

from quietarm.errors import InvalidInput
from quietarm.tables.options import setting

# What editors and spreadsheets write. Rarer encodings only mislead the guess.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "big5"]
_ENCODINGS += ["cp932", "cp949", "gb18030", *(f"cp{page}" for page in range(1250, 1257))]
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 2000
_FENCE = re.compile(rb"\s*```[^\n]*\n")


def _evidence(data: bytes) -> bytes:
    """The cells that are not plain ASCII, however late they come. The others drown them out."""
    if b"\0" in data[:200].rstrip(b"\0"):  # UTF-16 cannot be cut into cells.
        return data[:_SAMPLE_BYTES]
    lines = islice((line for line in io.BytesIO(data) if not line.isascii()), _SAMPLE_LINES)
    cells = (cell for line in lines for cell in re.split(rb"[\0-\x1f,;]", line))
    return b" ".join(islice((cell for cell in cells if not cell.isascii()), _SAMPLE_LINES))


def encoding_of(data: bytes, name: str) -> str:
    """The likeliest encoding. Only a name that starts with "utf" is more than a guess."""
    if data.isascii() and b"\0" not in data:
        return "utf-8"
    if data[:2].count(0) == 1:  # UTF-16 with no mark, whose byte order chardet gets wrong.
        return "utf-16-le" if data[0] else "utf-16-be"
    import chardet

    found = chardet.detect(
        _evidence(data), include_encodings=_ENCODINGS, prefer_superset=True, compat_names=False
    )
    if found["encoding"] is None:
        raise InvalidInput(
            f"{name} is not text, and not a kind of file that can be read. Save a table as CSV, "
            "Excel, Parquet or JSON Lines, and a spec as plain text."
        )
    return found["encoding"]


def as_utf8(data: bytes, name: str, encoding: str | None, notes: list[str]) -> bytes:
    """Text in any encoding as UTF-8, with no byte-order mark, NUL or lone carriage return."""
    is_guess, encoding = encoding is None, encoding or encoding_of(data, name)
    if is_guess and not encoding.startswith("utf"):
        other = "cp1250" if encoding == "cp1252" else "cp1252"
        notes.append(
            f"{name} is not UTF-8 and was read as {encoding}. If names look wrong, "
            f"give another, as in {setting('encoding', other)}."
        )
    if encoding != "utf-8" or not data.isascii():
        try:
            data = data.decode(encoding).replace("\ufeff", "").encode()
        except UnicodeError:
            raise InvalidInput(
                f"{name} is not text in {encoding}. Save it as UTF-8, or name its encoding, "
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
