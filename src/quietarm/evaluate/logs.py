"""Logged decisions from any supported file: what was chosen, how likely it was, what it earned."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import ROUNDING, shown
from quietarm.errors import InvalidInput
from quietarm.evaluate.vowpal import vowpal_format, vowpal_table
from quietarm.tables import ReadOptions, Table, read_table
from quietarm.tables.files import read_bytes
from quietarm.tables.large import quick_table
from quietarm.tables.read import is_binary_table, table_from_bytes
from quietarm.tables.text import as_utf8

USUAL_NAMES = {
    "action": ("action", "arm", "item_id", "chosen action", "treatment"),
    "reward": ("reward", "click", "clicked", "converted", "outcome"),
    "propensity": ("propensity", "propensity_score", "pscore", "probability", "prob"),
}
_BUDGETED_LOG = ["id", "arm", "reward", "cost", "answered"]
_OUTCOMES = ("cost", "holdout", "time")
_OWN_LOG = ["id", "action", "reward", "propensity", "answered", "allowed"]
LARGEST_REWARD, LEAST_PROPENSITY = 1e50, 1e-30
# Columns that are known before the choice. Any other might be an outcome, and would bias a model.
_CONTEXT = re.compile(r"(?i)x_?\d+$|context|feature|user[ _-]feature|user-item_affinity")


@dataclass(frozen=True)
class Log:
    """Checked decisions. `sampling` is how many each row stands for, with mean 1, if not one."""

    table: Table
    columns: dict[str, str]
    context: list[str]
    rewards: np.ndarray
    propensities: np.ndarray
    sampling: np.ndarray | None

    @property
    def rows(self) -> int:
        """The number of decisions."""
        return len(self.rewards)

    def after(self, rows: int, why: str) -> "Log":
        """The log without its first rows, which a note counts as "rows `why`"."""
        sampling = None if self.sampling is None else self.sampling[rows:]
        return replace(
            self,
            table=self.table.where(np.arange(self.rows) >= rows, why),
            rewards=self.rewards[rows:],
            propensities=self.propensities[rows:],
            sampling=None if sampling is None else sampling / sampling.mean(),
        )

    @cached_property
    def _allowed(self) -> pl.Series | None:
        """Each row's list of actions on offer, or null where all were."""
        if (column := self.table.find("allowed")) is None:
            return None
        if self.table.columns[: len(_OWN_LOG)] == _OWN_LOG and _are_sets(self.table):
            return None  # It lists arms, and the actions are sets of them.
        cells = self.table.cells(column)
        is_text = cells.dtype == pl.String
        if cells.dtype not in (pl.List, pl.Array) and not (
            is_text and cells.str.starts_with("[").any()
        ):
            return None
        try:
            if is_text:
                cells = cells.replace("", None).str.json_decode(pl.List(pl.String))
            cells = cells.cast(pl.List(pl.String))
        except pl.exceptions.PolarsError:
            raise InvalidInput(
                f'{self.table.name}, column {shown(column)} must hold lists such as ["a", "b"]. '
                "Rename it if it means something else."
            ) from None
        return cells if cells.null_count() < cells.len() else None

    @cached_property
    def _coded(self) -> tuple[list[str], np.ndarray]:
        names, codes = self.table.categories(self.columns["action"])
        if self._allowed is not None:
            names += sorted(set(self._allowed.explode().drop_nulls().unique()) - set(names))
        return names, codes

    @property
    def actions(self) -> list[str]:
        """Every action that was taken or offered."""
        return self._coded[0]

    @property
    def chosen(self) -> np.ndarray:
        """Each row's action, as an index into `actions`."""
        return self._coded[1]

    @cached_property
    def choices(self) -> np.ndarray | None:
        """How many actions each row had on offer, where the log says so, and NaN elsewhere."""
        if self._allowed is None:
            return None
        counts = self._allowed.list.len().cast(pl.Float64).to_numpy()
        refuse_first(self.table, "allowed", counts, counts < 1, "actions are listed. Fix the cell.")
        return counts

    def offered(self, part: slice) -> np.ndarray | None:
        """Which actions these rows had on offer, or None if the log does not say."""
        if self._allowed is None:
            return None
        lists = self._allowed[part]
        pairs = lists.to_frame("action").with_row_index().explode("action").drop_nulls()
        mask = np.repeat(lists.is_null().to_numpy()[:, None], len(self.actions), axis=1)
        codes = pairs["action"].cast(pl.Enum(self.actions)).to_physical()
        mask[pairs["index"].to_numpy(), codes.to_numpy()] = True
        return mask


def _are_sets(table: Table) -> bool:
    return table.cells("action").cast(pl.String).str.contains(r"^\[.*\]$").all()


def as_chances(values: np.ndarray) -> np.ndarray:
    """The values, with those that pass 0 or 1 by rounding error alone put back."""
    if values.size and (values.min() < 0 or values.max() > 1):
        inside = values.clip(0, 1)
        return np.where(np.abs(values - inside) <= ROUNDING, inside, values)
    return values


def refuse_first(table: Table, column: str, values: Any, bad: np.ndarray, cause: str) -> None:
    """Refuse the first bad cell, if there is one, as "PLACE: VALUE `cause`"."""
    if bad.any():
        index = int(bad.argmax())
        raise InvalidInput(f"{table.place(index, column)}: {values[index]:.10g} {cause}")


def _table_of(source: Any, options: ReadOptions, named: dict[str, Any], private: bool) -> Table:
    if not isinstance(source, str | os.PathLike):
        return read_table(source, options)
    path = Path(os.path.expanduser(source))

    def kinds_of(first: Table) -> tuple[list[str], list[str]]:
        found = [_column_for("reward", named["reward"], first)]
        if _constant(named["propensity"], first) is None:
            found.append(_column_for("propensity", named["propensity"], first))
        return found, [_column_for("action", named["action"], first)]

    if (table := quick_table(path, options, kinds_of)) is not None:
        return table
    data = read_bytes(path)
    if not is_binary_table(data):
        head = data[: 2**20].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        if form := vowpal_format(head):
            text = as_utf8(data, path.name, options.encoding, []).decode()
            return vowpal_table(text, path.name, form, options, private=private)
    return table_from_bytes(data, path.name, options)


def _column_for(role: str, given: str | None, table: Table) -> str:
    found = table.find(*USUAL_NAMES[role]) if given is None else table.column(given)
    if found is None:
        remedy = f"Name the column with --{role}"
        if role == "propensity":
            remedy += (
                ", or give a number if every action had the same chance, as in --propensity 0.25"
            )
        raise InvalidInput(f"{table.name} has no column {role!r}. {table.listing()} {remedy}.")
    return found


def _constant(propensity: Any, table: Table) -> float | None:
    """The propensity, if it is given as a number and not as a column."""
    if propensity is None or (isinstance(propensity, str) and table.find(propensity)):
        return None
    try:
        value = float(propensity)
    except ValueError:
        return None
    except TypeError:
        raise InvalidInput(
            f"propensity must name a column or be one number, not {shown(propensity)}."
        ) from None
    if not LEAST_PROPENSITY <= value <= 1 + ROUNDING:
        raise InvalidInput(f"The propensity is {value:g}. It must be above 0 and at most 1.")
    return min(value, 1.0)


def _context(table: Table, given: Sequence[str] | None, used: Sequence[str]) -> list[str]:
    if given is None and table.columns[: len(_OWN_LOG)] == _OWN_LOG:
        # With a column "actions", the features are the chosen action's, and so are no context.
        features = [name for name in table.columns[len(_OWN_LOG) :] if name not in _OUTCOMES]
        return [] if features[:1] == ["actions"] else features
    if given is None:
        usual = [column for column in table.columns if _CONTEXT.match(column)]
        slot = table.find("position") if table.find("propensity_score") else None
        return [column for column in [*usual, slot] if column and column not in used]
    context = [table.column(column) for column in ([given] if isinstance(given, str) else given)]
    if outcomes := set(context) & set(used):
        raise InvalidInput(
            f"The context cannot include {shown(outcomes.pop())}. "
            "Use only columns that were known before the action was chosen."
        )
    return context


def _arms_a_decision(table: Table, private: bool) -> float:
    """A budgeted bandit's log has a row for each arm of a set, with its chance of being in the set.

    Over this number, those chances are the chances of one row drawn at random.
    """
    size = table.rows / table.cells("id").rle().len()
    if size > 1 and private:
        raise InvalidInput(
            f"{table.name} has several rows for one decision, and a private estimate protects one "
            "row. Drop --epsilon."
        )
    return size


def read_log(
    source: Any,
    options: ReadOptions,
    *,
    action: str | None = None,
    reward: str | None = None,
    propensity: str | float | None = None,
    context: Sequence[str] | None = None,
    private: bool = False,
) -> Log:
    """Read and check a log. Columns that are not named are found by their usual names.

    For a `private` estimate no decision is left out, since the number of rows is published.
    """
    named = {"action": action, "reward": reward, "propensity": propensity}
    table = _table_of(source, options, named, private)
    constant = _constant(propensity, table)
    given = {"action": action, "reward": reward}
    if constant is None:
        given["propensity"] = None if propensity is None else str(propensity)
    columns = {role: _column_for(role, name, table) for role, name in given.items()}
    is_budgeted = table.columns[: len(_BUDGETED_LOG)] == _BUDGETED_LOG
    if is_budgeted and constant is None and table.cells(columns["propensity"]).count() == 0:
        raise InvalidInput(
            f"{table.name} has no propensities, as its policy does not know its own chances. "
            "Log a campaign that runs the default policy."
        )
    table = table.complete(names=[columns["action"]], numbers=list(columns.values())[1:])
    rewards = table.numbers(columns["reward"], writable=False)
    huge = (rewards > LARGEST_REWARD) | (rewards < -LARGEST_REWARD)
    refuse_first(table, columns["reward"], rewards, huge, "is too large. Use larger units.")
    if constant is None:
        chances = as_chances(table.numbers(columns["propensity"], writable=False))
        refuse_first(
            table,
            columns["propensity"],
            chances,
            (chances < LEAST_PROPENSITY) | (chances > 1),
            "is not a propensity. It must be the chance that the logged action had of being "
            "chosen: above 0 and at most 1.",
        )
    else:
        chances = np.full(table.rows, constant)
    if is_budgeted:
        chances = chances / _arms_a_decision(table, private)
    sampling = None
    if table.find("sampling weight"):
        counts = table.numbers("sampling weight")
        refuse_first(table, "sampling weight", counts, counts <= 0, "must be above 0.")
        sampling = counts / counts.mean()
    known = _context(table, context, list(columns.values()))
    return Log(table, columns, known, rewards, chances, sampling)
