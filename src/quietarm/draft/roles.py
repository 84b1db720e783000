"""Which columns have a role, by the user's word or by a guess, and which are still free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import DATES, FEWEST_ROWS, IDENTIFIES, Column, named
from quietarm.draft.vocabulary import words
from quietarm.errors import InvalidInput
from quietarm.tables import Table

_MOST_SITES = 1000


class Hints(NamedTuple):
    """What the user said, so that it need not be guessed."""

    job: str | None = None
    arm: Sequence[str] = ()
    reward: str | None = None
    cost: str | None = None
    label: str | None = None
    control: str | None = None
    site: str | None = None
    propensity: str | None = None
    date: str | None = None
    features: Sequence[str] = ()
    horizon: int | None = None
    budget: float | None = None
    reward_when: tuple[str, ...] | None = None
    minimize: bool | None = None
    person: str | None = None
    merge: bool = True
    blanks: Mapping[str, str] = {}
    guess_blanks: bool = True  # not if the user said what a gap does
    within: Sequence[str] = ()
    split: Mapping[str, float] | None = None  # empty for an even one
    value: float | None = None
    amounts: Sequence[str] = ()  # each --cost, as ARM=AMOUNT or one amount for all


@dataclass
class Roles:
    """A sample's columns. `free` holds those with no role yet, and `left_out` the reasons.

    `doubts` has a sentence for each role that might well belong to another column.
    """

    table: Table
    hints: Hints
    columns: dict[str, Column]
    free: list[Column]
    left_out: dict[Column, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table, hints: Hints, columns: Sequence[Column]) -> "Roles":
        """Every column free, but for those that the hints name."""
        cost = None if hints.cost in hints.arm else hints.cost  # An amount may be both.
        said = [*hints.arm, hints.reward, cost, hints.label, hints.site, hints.propensity]
        said += [hints.date, hints.person, *hints.features]
        taken = [table.column(name) for name in said if name]
        if twice := [name for name in taken if taken.count(name) > 1]:
            raise InvalidInput(f"{shown(twice[0])} is given two roles. Keep one of its flags.")
        free = [column for column in columns if column.name not in taken]
        return cls(table, hints, {column.name: column for column in columns}, free)

    def given(self, name: str) -> Column:
        """The column that the user named."""
        return self.columns[self.table.column(name)]

    def take(self, name: str | None, guesses: Sequence[Column]) -> Column | None:
        """The named column, or else the first guess, which is then no longer free."""
        if name is not None:
            return self.given(name)
        self.drop(*guesses[:1])
        return guesses[0] if guesses else None

    def drop(self, *columns: Column | None) -> None:
        """Take these columns out of the free ones."""
        names = {column.name for column in columns if column is not None}
        self.free = [column for column in self.free if column.name not in names]

    def take_site(self) -> Column | None:
        """The column of sites. One that has too many of them is no feature either."""
        sites = [c for c in named(self.free, usual.SITES) if len(words(c.name).split()) == 1]
        sites += [c for c in self.free if words(c.name).removesuffix("id").strip() in usual.SITES]
        sites += [c for c in named(self.free, usual.SITES) if c.is_class and not c.numeric]
        self.left_out |= dict.fromkeys(sites, "it names sites")
        most = min(_MOST_SITES, self.table.rows // FEWEST_ROWS)
        return self.take(self.hints.site, [c for c in sites if 1 < c.levels <= most])

    def amounts(self) -> list[Column]:
        """The free columns of numbers that could be a reward or a cost."""
        numbers = [column for column in self.free if column.numeric and column.levels]
        return [column for column in numbers if column.unusable not in (IDENTIFIES, DATES)]

    def features(self) -> list[Column]:
        """The columns that are taken to be known before the choice."""
        if self.hints.features:
            return list(map(self.given, self.hints.features))
        return [c for c in self.free if not c.unusable and c not in self.left_out]
