"""Names as people and spreadsheets spell them. 007 and NA stay as they are."""

from collections.abc import Callable

import polars as pl

from quietarm.tables.numbers import tidy

_MOST_MERGED = 1000  # More different names than this are codes, in which case may matter.
_LOOKALIKES = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # Full-width forms.
_LOOKALIKES |= {"\u00a0": " ", "\u202f": " ", "\u3000": " "}


def clean_names(cells: pl.Series) -> pl.Series:
    """Each name without what cannot be seen, or null if it is empty. No cell affects another."""
    names = tidy(cells).str.normalize("NFC").replace("", None)
    # An export's guards against being read as a formula, or as a number.
    return names.str.replace(r"""^'([=+@-])|^="(.+)"$""", "$1$2")


def merged_names(names: pl.Series, counts: Callable[[], pl.Series]) -> pl.Series:
    """One spelling, the most common, for names that differ in case, spacing or a last period."""
    if names.str.contains(r"^-?[0-9]+(?:\.0+)?$").all():
        return names.str.replace(r"\.0+$", "")
    if names.str.contains("(?i)^(?:true|false)$").all():
        return names.str.to_lowercase()
    if names.len() > _MOST_MERGED:
        return names
    name = pl.col("name")
    plain = name.str.replace_many(_LOOKALIKES).str.replace_all(r"\s+", " ")
    key = plain.str.replace(r"(\p{L})\.$", "$1").str.to_lowercase()
    key = pl.when(name.str.len_chars() > 1).then(key).otherwise(name)  # A and a may be two grades.
    frame = names.to_frame("name")
    if frame.select(key.n_unique()).item() == names.n_unique():
        return names
    usual = name.sort_by(["count", name == plain, "name"], descending=[True, True, False]).first()
    return frame.with_columns(count=counts()).select(usual.over(key)).to_series()
