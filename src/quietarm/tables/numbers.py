"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (3), 25%, yes."""

import re
from typing import NamedTuple

import polars as pl

# What databases and spreadsheets write for an empty cell, or for a look-up that found nothing.
_BLANKS = ["", "na", "n/a", "n.a.", "nan", "null", "(null)", "[null]", "<na>", "\\n", "(not set)"]
_BLANKS += ["(blank)", "-", "--", "–", "—", ".", "#n/a", "#nv", "#n/d", "#n/b", "#н/д"]
_BLANK = rf"(?i)^[\s\u200b]*(?:{'|'.join(map(re.escape, _BLANKS))})\s*$"
# What stands for "no value" in a column of numbers. In a column of names these stay names.
GAPS = [*_BLANKS, "?", "none", "nil", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
GAPS += ["#wert!", "#bezug!", "#zahl!", "#valeur!", "#nombre!", "#valore!", "#valor!", "#¡valor!"]
GAPS += ["#¡div/0!", "#¡ref!", "#waarde!", "#deel/0!"]

# Yes and no, and a spreadsheet's TRUE and FALSE, in the languages that it writes them in.
YES = "yes true checked ✓ ✔ ja wahr waar oui vrai sí sì si sim verdadero verdadeiro vero tak prawda"
YES += " sant sand sann kyllä tosi ano pravda igen igaz evet doğru да истина はい 是"
NO = "no false unchecked ✗ ✘ nein falsch nee onwaar non faux não falso nie fałsz nej nei falskt"
NO += " falsk usann ei epätosi ne nepravda nem hamis hayır yanlış нет ложь いいえ 否"
_WORDS = dict.fromkeys(YES.split(), 1.0) | dict.fromkeys(NO.split(), 0.0)
_LETTERS = {"y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
_CURRENCY = (
    r"(?:us|r|a|c|ca|au|nz|hk|s|mx|nt|cn|jp)?\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|"
    r"dkk|pln|czk|huf|ron|rub|try|brl|mxn|zar|kr\.?|fr\.|rs\.|zł|kč|lei|руб\.?|円|元"
)
# Other ways to write a sign, a mark or a digit: Arabic, Persian and Devanagari among them.
_SIGNS = {"−": "-", "–": "-", "—": "-", "’": "'", "٫": ".", "٬": "'", "٪": "%"}
_SIGNS |= {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966) for digit in range(10)}


class Readings(NamedTuple):
    """Each cell's value if the decimal mark is a point, and if it is a comma; else null."""

    point: pl.Series
    comma: pl.Series
    currency: pl.Series
    percent: pl.Series

    def marks(self) -> set[str]:
        """The decimal marks that some cell needs in order to be a number."""
        point, comma = self.point.is_not_null(), self.comma.is_not_null()
        needs = {".": point & ~comma, ",": comma & ~point}
        return {mark for mark, cells in needs.items() if cells.any()}

    def either(self) -> pl.Series:
        """A value for each cell that is a number under some decimal mark."""
        return self.point.fill_null(self.comma)


def tidy(cells: pl.Series) -> pl.Series:
    """Text without the spaces and invisible marks around it. An empty cell becomes ""."""
    return cells.fill_null("").str.strip_chars("\0\u200b\u200e\u200f\u2060").str.strip_chars()


def is_gap(cells: pl.Series) -> pl.Series:
    """Which cells say that there is no number."""
    return tidy(cells).str.to_lowercase().is_in(GAPS)


def is_blank(cells: pl.Series) -> pl.Series:
    """Which cells are empty, or hold what a program writes for that."""
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = cells.cast(pl.String)
        if ((text >= "0") & (text < ":")).all():  # Each starts with a digit, which is quick to see.
            return text.is_null()
        return text.str.contains(_BLANK).fill_null(True)
    return cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()


def _under(decimal: str, thousands: str) -> pl.Expr:
    """The value of the column "digits" under one convention. Indian grouping is understood."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{thousands}][0-9]{{2}})*|(?:[{thousands} '][0-9]{{3}})*)"
    whole = rf"(?:[0-9]+|{grouped}[{thousands} '][0-9]{{3}})"
    form = rf"^(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?$"
    digits = pl.col("digits")
    plain = digits.str.replace_all(f"[{thousands} ']", "").str.replace(decimal, ".", literal=True)
    # Shifting the exponent gives 7% the very value of 0.07, which dividing by 100 does not.
    shifts = pl.col("percent") & ~digits.str.contains("e", literal=True)
    value = pl.when(shifts).then(plain + "e-2").otherwise(plain).cast(pl.Float64, strict=False)
    value = pl.when(pl.col("percent") & ~shifts).then(value / 100).otherwise(value)
    signed = pl.when(pl.col("negative")).then(0.0 - value).otherwise(value)
    return pl.when(digits.str.contains(form) & value.is_finite()).then(signed).otherwise("word")


def readings(cells: pl.Series) -> Readings:
    """Read text cells as numbers under both conventions."""
    text = tidy(cells).str.normalize("NFKC").str.to_lowercase()
    letters = (text.is_in(list(_LETTERS)) | text.is_in(GAPS)).all()
    cell = pl.col("text").str.replace_many(_SIGNS).str.replace(r"""^'|^="(.*)"$""", "$1")
    bare = cell.str.replace(_CURRENCY, "").str.replace(r"%(\)?)$", "$1").str.strip_chars()
    # Accountants write no money as "$ -", and no cents as "12,-".
    bare = pl.when((bare == "-") & cell.str.contains(_CURRENCY)).then(pl.lit("0")).otherwise(bare)
    bare = bare.str.replace(r"([0-9][.,])--?$", "${1}00")
    inside = r"^(?:\((.*)\)|[+-](.*)|(.*)-|(.*))$"
    frame = pl.LazyFrame({"text": text}).select(
        bare=bare,
        currency=cell.str.extract(_CURRENCY, 0),
        percent=cell.str.contains(r"%\)?$"),
        word=pl.col("text").replace_strict(
            _LETTERS if letters else _WORDS, default=None, return_dtype=pl.Float64
        ),
    )
    frame = frame.with_columns(
        negative=pl.col("bare").str.contains(r"^\(.*\)$|^-|-$"),
        digits=pl.col("bare").str.replace(inside, "${1}${2}${3}${4}").str.strip_chars(),
    )
    found = frame.select("currency", "percent", point=_under(".", ","), comma=_under(",", "."))
    return Readings(**found.collect().to_dict())


def plain_numbers(cells: pl.Series) -> pl.Series | None:
    """The values, if every cell is null or a finite number as a program writes it."""
    for part in (cells.head(100), cells):
        values = part.cast(pl.Float64, strict=False)
        if values.null_count() > part.null_count() or not values.is_finite().all():
            return None
    return values if values.count() else None
