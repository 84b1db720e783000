"""From a site's own table to its private summary.

One person must change one row of the sums and no other. So each cell is read by itself, under the
declaration, and nothing about a column is guessed from its other cells.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.privacy.guarantee import Guarantee
from quietarm.simulate.contextual.declared import declared_columns, declared_inputs
from quietarm.simulate.contextual.summaries import SiteSummary, summarise
from quietarm.spec.common import PrivacySection
from quietarm.spec.load import read_toml, validated
from quietarm.tables import ReadOptions, read_table
from quietarm.tables.numbers import is_gap, readings, tidy

_UNLESS_GIVEN: dict[str, Any] = {"encoding": "utf-8", "decimal": ".", "header": True}


def summarise_table(
    path: Path,
    reading: ReadOptions,
    spec: Path,
    *,
    arm: str | None,
    reward: str | None,
    label: str | None,
) -> tuple[SiteSummary, Guarantee, list[str]]:
    """The summary, its guarantee, and notes on the table, which are not private.

    The spec is read for its model and privacy alone, as the summaries that it names do not exist.
    """
    if (arm is None) != (reward is None) or (arm is None) == (label is None):
        raise InvalidInput("Give either --arm and --reward, the columns of a trial, or --label.")
    values = read_toml(spec)
    if values.get("from_data"):
        raise InvalidInput(
            f"{spec}: its ranges were read from data, and a summary would publish them. "
            "Declare them without looking at any record, then delete from_data."
        )
    inputs, privacy = declared_inputs(values.get("model", values)), _privacy(values, spec)
    cells = _Cells(path, ReadOptions(**_UNLESS_GIVEN | reading.model_dump(exclude_none=True)))
    arms = [str(each) for each in inputs.arms or ()]
    given = cells.places(arm or label or "", arms)
    used = given >= 0
    if reward is None:  # every arm's reward is known, and a person may enter the sums once
        right, given = given, np.random.default_rng().integers(len(arms), size=len(given))
        rewards = (given == right).astype(float)
    else:
        used &= np.isfinite(rewards := cells.numbers(reward))
    # A row of one cell may be taken for a remark below the table, depending on the row above it.
    columns, described = {}, np.full(len(used), reward is not None)
    for name, declared in declared_columns(inputs).items():
        if "range" in declared:
            column = cells.numbers(name)
            missing = np.isnan(column)
        else:
            places = cells.places(name, declared["categories"])
            column, missing = np.array([*declared["categories"], None])[places], places < 0
        used &= ~missing | (declared["missing"] != "refuse")
        columns[name], described = column, described | ~missing
    used &= described
    rows = inputs.rows({name: column[used] for name, column in columns.items()}, "The table")
    records = inputs.scaled(rows, "The features"), given[used], rewards[used]
    made = summarise(inputs, privacy.build(), *records)
    unused = [f"{(~used).sum():,} rows add nothing to the sums."] * (not used.all())
    return *made, [*cells.notes, *unused]


class _Cells:
    """A table's cells. One that cannot be read counts as missing."""

    def __init__(self, path: Path, reading: ReadOptions) -> None:
        self._table, self._comma = read_table(path, reading).complete(), reading.decimal == ","
        self.notes: list[str] = []

    def numbers(self, column: str) -> np.ndarray:
        text = self._text(column)
        values = self._as_numbers(text)
        self._note(column, text, values.is_null().to_numpy(), "a number")
        return values.to_numpy()

    def places(self, column: str, names: Sequence[str]) -> np.ndarray:
        """Each cell's place among the names, or -1. Case is ignored, and 3.0 is the name 3."""
        text, own = self._text(column), pl.Series(names, dtype=pl.String)
        forms = [(text, own), (text.str.to_lowercase(), own.str.to_lowercase())]
        forms.append((self._as_numbers(text), own.cast(pl.Float64, strict=False)))
        places = np.full(len(text), -1)
        for cells, keys in reversed(forms):
            for place, key in enumerate(keys):
                if key is not None:
                    places[(cells == key).fill_null(False).to_numpy()] = place
        self._note(column, text, places < 0, f"one of {shown(list(names))}")
        return places

    def _text(self, column: str) -> pl.Series:
        return tidy(self._table.cells(column).cast(pl.String))

    def _as_numbers(self, text: pl.Series) -> pl.Series:
        # With a digit among them, single letters are never taken for yes and no.
        words = text.str.to_lowercase().replace({"y": "yes", "n": "no", "t": "yes", "f": "no"})
        found = readings(pl.concat([words, pl.Series(["0"])]))
        return (found.comma if self._comma else found.point)[:-1]

    def _note(self, column: str, text: pl.Series, unread: np.ndarray, kind: str) -> None:
        if not (odd := unread & ~is_gap(text).to_numpy()).any():
            return
        fault = f"{self._table.place(first := int(odd.argmax()), column)}: {shown(text[first])}"
        if odd.mean() > 0.5:
            raise InvalidInput(
                f"{fault} is not {kind}, nor are most cells there. Check the column, the spec, "
                "--decimal and --encoding, none of which a summary guesses."
            )
        self.notes.append(f"{fault} is not {kind}. {odd.sum():,} such cells count as missing.")


def _privacy(values: dict[str, Any], spec: Path) -> PrivacySection:
    """A study may list several ε, of which the first is the one that it answers for."""
    section = values.get("privacy", {})
    if not isinstance(section, dict):
        raise InvalidInput(f"{spec}: a summary needs [privacy], with the ε to spend on it.")
    if isinstance(epsilon := section.get("epsilon"), list) and epsilon:
        section = section | {"epsilon": epsilon[0]}
    return validated(section, PrivacySection, source=f"{spec}: [privacy]")
