"""Whether a table's rows are events, and how to merge them into people."""

from typing import NamedTuple

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import SAMPLE_ROWS, Column
from quietarm.draft.trial import TrialColumns
from quietarm.draft.vocabulary import words
from quietarm.tables import Table
from quietarm.tables.people import hashed_ids, people_of_rows, rounded_ids, usual_rule

_MOST_ROWS_EACH = 500  # With more to an id on average, it names a kind of person.


class Repeats(NamedTuple):
    """The spec's `merge`, or else a warning if ids repeat all the same."""

    merge: dict[str, str] | None = None
    warning: str | None = None


def person_column(found: TrialColumns) -> Column | None:
    """The column of people's ids: of several, the best filled."""
    roles = found.roles
    if roles.hints.person:
        return roles.given(roles.hints.person)
    ids = [c for c in roles.free if usual.PERSON.fullmatch(words(c.name))]
    ids = [c for c in ids if c.levels > max(12, c.filled.sum() / _MOST_ROWS_EACH)]
    vague = ("id", "record id", "account id")
    ids.sort(key=lambda c: (-round(c.filled.mean(), 1), words(c.name) in vague))
    return ids[0] if ids else None


def _rule(table: Table, column: Column, first_rows: np.ndarray) -> str:
    """A person's amounts are added up, unless each of their rows repeats their total."""
    if column.when or usual_rule(values := table.numbers(column.name, gaps=True)) == "max":
        return "max"
    values, later = np.nan_to_num(values), first_rows != np.arange(table.rows)
    own, first = values[later], values[first_rows[later]]
    varied = len(np.unique(own)) > 2 or later.sum() < 12
    return "max" if own.any() and varied and (own == first).all() else "sum"


def find_repeats(table: Table, found: TrialColumns, person: Column, time: Column | None) -> Repeats:
    """How to merge the rows of a person, if any person has several."""
    ids = hashed_ids(table, person.name)
    named_rows = ~table.blanks(person.name)
    if ids.filter(named_rows).n_unique() == named_rows.sum() and not found.roles.hints.person:
        return Repeats()
    # Every row of some people, since a sample of rows would hold few pairs.
    some = (ids % (table.rows // SAMPLE_ROWS + 1) == 0).to_numpy()
    table, name = table.taken(some) if some.any() else table, shown(person.name)
    table, first_rows = table.with_missing("skip"), people_of_rows(table, person.name)
    arm = [column.name for column in found.arm]
    has_arm = ~np.all([table.blanks(column) for column in arm], axis=0)
    pairs = np.unique(np.c_[first_rows, table.combinations(arm)[1]][has_arm], axis=0)
    arms_seen = np.unique(pairs[:, 0], return_counts=True)[1]
    causes = {
        "a spreadsheet has rounded its ids": rounded_ids(table, person.name).any(),
        "each row has a propensity of its own": found.propensity is not None,
        "most of its people saw several arms": (arms_seen > 1).sum() > len(arms_seen) / 2,
    }
    cause = next((cause for cause, holds in causes.items() if holds), None)
    if cause and not found.roles.hints.person:
        return Repeats(
            warning=f"{name} repeats, but the rows are not merged, since {cause}. Each row counts "
            "as a person, so the means are per row, and those who came back count more. To merge "
            "them, name the ids with --person."
        )
    merge = {"person": person.name} | ({"time": time.name} if time else {})
    amounts = {"reward": found.reward, "cost": found.cost}
    return Repeats(merge | {key: _rule(table, c, first_rows) for key, c in amounts.items() if c})
