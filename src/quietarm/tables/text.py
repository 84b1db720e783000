"""From bytes in an unknown encoding to text."""

import re

from quietarm.errors import InvalidInput
from quietarm.tables.options import setting

CERTAIN = ("ascii", "utf")  # An encoding whose name starts otherwise is a guess.
_FENCE = re.compile(rb"\s*```[^\n]*\n")


def encoding_of(data: bytes) -> str:
    """The likeliest encoding."""
    import chardet

    era, everything = chardet.EncodingEra.MODERN_WEB, len(data) + 1
    found = chardet.detect(
        data, encoding_era=era, max_bytes=everything, prefer_superset=False, compat_names=False
    )
    return found["encoding"] or "utf-8"


def as_utf8(data: bytes, name: str, encoding: str | None, notes: list[str]) -> bytes:
    """Text in any encoding as UTF-8, with no byte-order mark, NUL or lone carriage return."""
    is_guess, encoding = encoding is None, encoding or encoding_of(data)
    if is_guess and not encoding.startswith(CERTAIN):
        other = "cp1250" if encoding == "cp1252" else "cp1252"
        notes.append(
            f"{name} is not UTF-8 and was read as {encoding}. If names look wrong, "
            f"give another, as in {setting('encoding', other)}."
        )
    try:
        if (encoding, is_guess) != ("ascii", True):  # which is UTF-8 already
            data = data.decode(encoding).replace("\ufeff", "").encode()
    except UnicodeError:
        raise InvalidInput(
            f"{name} is not text in {encoding}. Save it as Excel, Parquet or CSV in UTF-8, or name "
            f"its encoding, as in {setting('encoding', 'cp1252')}."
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
