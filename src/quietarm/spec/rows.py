"""What a table's rows mean, and the one place where a spec's table is read accordingly."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.spec.load import Spec

if TYPE_CHECKING:
    from quietarm.tables.table import Table

CHANCE = "(chance of the arm)"  # the column that `within` adds
HELD_OUT = "held out"  # the arm of the rows that `held_out` marks
SKIP = "skip"


class MergeSection(Spec):
    """`merge`: rows are events. By default a yes/no column takes its max, and any other its sum."""

    person: str
    time: str | None = None
    reward: Literal["sum", "max"] | None = None
    cost: Literal["sum", "max"] | None = None


class ExportRules(Spec):
    """The keys of `[problem]` that turn an export into a row for each person, in this order."""

    reward_when: Literal["filled"] | list[str | int] | None = None
    held_out: str | None = None
    merge: MergeSection | None = None
    blanks: dict[str, str | float] = Field({})
    within: dict[str, Literal["value", "day", "week", "month"]] = Field({})
    propensity: str | None = Field(None, validate_default=True)

    @field_validator("propensity")
    @classmethod
    def _found_by_within(cls, column: str | None, info: ValidationInfo) -> str | None:
        if not info.data.get("within"):
            return column
        if column not in (None, CHANCE):
            raise InvalidInput("propensity and within both give each row's chance. Keep one.")
        return CHANCE

    @model_validator(mode="after")
    def _has_a_trial(self) -> Self:
        for key in ("reward_when", "held_out", "merge", "within"):
            if getattr(self, key) and not getattr(self, "arm", True):
                raise InvalidInput(f"{key} is for a table with arm and reward. Remove it.")
        return self

    def bookkeeping(self) -> list[str]:
        """The columns of ids, dates and flags that these rules use, which are no features."""
        merging = [self.merge.person, self.merge.time] if self.merge else []
        dates = [column for column, unit in self.within.items() if unit != "value"]
        return [column for column in (*merging, self.held_out, *dates) if column]

    def applied(self, table: "Table", arm: Sequence[str], reward: str | None, cost: Any) -> "Table":
        """The table under these rules. `cost` counts only if it names a column."""
        from quietarm.tables.people import merged
        from quietarm.tables.strata import with_chances

        table, cost = table.complete(), cost if isinstance(cost, str) else None
        if self.reward_when is not None and reward is not None:
            values = None if self.reward_when == "filled" else list(map(str, self.reward_when))
            table = table.as_flag(reward, values)
        if self.held_out is not None:
            marked = table.numbers(self.held_out, gaps=True) > 0
            for column in arm:
                table = table.filled(column, marked, HELD_OUT)
        if merge := self.merge:
            rules = {cost: merge.cost, reward: merge.reward}
            totals = {column: rule for column, rule in rules.items() if column not in (None, *arm)}
            table = merged(table, merge.person, merge.time, arm, totals)  # type: ignore[arg-type]
        for column, value in self.blanks.items():
            table = _without_blanks(table, table.column(column), value)
        if self.within:
            dates = [column for column, unit in self.within.items() if unit != "value"]
            table = table.complete(names=arm, numbers=filter(None, (reward, cost)), times=dates)
            table = with_chances(table, arm, self.within, CHANCE)
        return table


def _without_blanks(table: "Table", column: str, value: str | float) -> "Table":
    if not (blanks := table.blanks(column)).any():
        return table
    if value == SKIP:
        return table.where(~blanks, f"with a blank in {shown(column)}")
    read_as = shown(value) if isinstance(value, str) else f"{value:g}"
    note = f"a blank in {shown(column)} was read as {read_as}, in {blanks.sum():,} of the rows."
    return table.filled(column, blanks, value).noting(note)


def read_tables(data: Any, problem: Any) -> list["Table"]:
    """The tables that `[data]` names, as a `[problem]` of kind "table" says to read them."""
    from quietarm.tables.read import read_table

    tables = [read_table(source, data) for source in data.sources()]
    if names := getattr(data, "columns", None):
        tables = [table.renamed(names) for table in tables]
    return [problem.applied(t, problem.arm or (), problem.reward, problem.cost) for t in tables]
