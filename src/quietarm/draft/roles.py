"""Guessing what each column of a table is for, from its name and its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from quietarm.tables import Table

MOST_LEVELS = 50

REWARDS: tuple[str, ...] = ("reward", "revenue", "profit", "sales", "gain", "converted")
REWARDS += ("conversion", "conversions")
REWARDS += ("click", "clicks", "clicked", "bought", "purchased", "subscribed", "accepted")
REWARDS += ("success", "response", "responded", "rating", "score", "outcome", "y")
COSTS = ("cost", "costs", "spend", "spent", "fee", "duration", "minutes", "seconds", "price")
ACTIONS = ("arm", "action", "item id", "treatment", "variant")
SEGMENTS = ("segment", "offer", "channel", "campaign", "ad", "product", "option", "group")
LABELS = ("label", "class", "target", "y", "diagnosis", "outcome")
SITES = ("site", "hospital", "clinic", "branch", "centre", "center")
PROPENSITIES = ("propensity", "pscore")


@dataclass(frozen=True)
class Column:
    """What can be told of a column without knowing its meaning."""

    name: str
    numeric: bool
    levels: int
    unusable: str | None
    low: float = 0.0
    high: float = 0.0

    @property
    def is_class(self) -> bool:
        """Whether it sorts the rows into a few kinds."""
        return not self.unusable and self.levels <= (12 if self.numeric else MOST_LEVELS)


def _words(name: str) -> str:
    """A name in lower case with single spaces, however its words were joined."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _described(table: Table, name: str) -> Column:
    if not table.is_numeric(name):
        names, _ = table.categories(name, gaps=True)
        dates = pl.Series(names).str.contains(r"^\d{1,4}[-/.]\d\d?[-/.]\d").sum() > len(names) / 2
        faults = {
            "it never varies": len(names) < 2,
            "it holds dates": dates,
            "it has too many different values": len(names) > min(MOST_LEVELS, table.rows * 0.9),
        }
        return Column(name, False, len(names), next((k for k, v in faults.items() if v), None))
    values = table.numbers(name, gaps=True)
    values = values[~np.isnan(values)]
    levels = len(np.unique(values))
    counts_rows = levels > 12 and (np.diff(values) == 1).all()
    is_id = levels > MOST_LEVELS and _words(name).split()[-1:] == ["id"]
    faults = {"it never varies": levels < 2, "it identifies rows": counts_rows or is_id}
    fault = next((why for why, found in faults.items() if found), None)
    return Column(name, True, levels, fault, *((values.min(), values.max()) if levels else ()))


def describe(table: Table) -> list[Column]:
    """Every column of the table. Slips in a column of numbers count as gaps here."""
    lenient = table.with_missing("skip")
    return [_described(lenient, name) for name in table.columns]


def named(columns: Sequence[Column], words: Sequence[str]) -> Column | None:
    """The column that one of these words names: in full if possible, or else in part."""
    for word in words:
        if found := [column for column in columns if _words(column.name) == word]:
            return found[0]
    for word in words:
        found = [column for column in columns if f" {word} " in f" {_words(column.name)} "]
        if found and len(word) > 1:
            return found[0]
    return None


def likely_label(columns: Sequence[Column]) -> Column | None:
    """A column of classes with a telling name, or else the first or last, where answers are put."""
    usable = [column for column in columns if not column.unusable]
    classes = [column for column in usable if column.is_class]
    ends = [column for column in usable[-1:] + usable[:1] if column.is_class]
    by_place = min(ends, key=lambda c: (c.numeric and c.levels > 2, c.levels), default=None)
    return named(classes, LABELS + REWARDS) or by_place


def likely_arm(columns: Sequence[Column], rows: int) -> Column | None:
    """A column with a telling name, or else the finest classes that still have many rows each."""
    words = [column for column in columns if not column.numeric and column.levels > 1]
    many = [column for column in words if column.is_class]
    finest = max(many, key=lambda c: (c.levels * 30 <= rows, c.levels), default=None)
    return named(columns, ACTIONS) or named(words, SEGMENTS) or finest
