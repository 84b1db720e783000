"""The part of a first spec that shares a budget among the arms of a table."""

from collections.abc import Sequence

import numpy as np

from quietarm._checks import shown
from quietarm.draft import roles
from quietarm.draft.roles import Column
from quietarm.draft.sheet import Sheet, rounded_out
from quietarm.errors import InvalidInput
from quietarm.tables import Table

# A private learner needs many people, and a simulation of more than this is slow.
_FEWEST_PULLS, _MOST_PULLS = 200_000, 2_000_000


class BudgetedDraft:
    """Which columns are the arm, the reward and the cost. `missing` names a role left unfilled."""

    job = "budgeted"

    def __init__(
        self,
        table: Table,
        columns: Sequence[Column],
        *,
        arm: Sequence[str],
        reward: str | None,
        cost: str | None,
    ) -> None:
        self._table, self._guessed = table, set[str]()
        self.arm = [table.column(name) for name in arm]
        self.reward, self.cost = (name and table.column(name) for name in (reward, cost))
        self._free = [c for c in columns if c.name not in (*self.arm, self.reward, self.cost)]
        self.cost = self.cost or self._take("cost", roles.named(self._amounts(), roles.COSTS))
        chance = roles.named(self._free, roles.PROPENSITIES)
        self._is_log = self._take("propensity", chance) is not None
        by_name = roles.named(self._amounts(), roles.REWARDS)
        logged = roles.named(self._free, roles.ACTIONS + roles.SEGMENTS)
        self.evident = bool((self.cost and (by_name or logged)) or (logged and by_name))
        self.reward = self.reward or self._take("reward", by_name)
        if not self.arm and (name := self._take("arm", roles.likely_arm(self._free, table.rows))):
            self.arm = [name]
        last = min(self._amounts()[::-1], key=lambda column: column.levels > 2, default=None)
        self.reward = self.reward or self._take("reward", last)
        self.missing = "arm" if not self.arm else "reward" if not self.reward else None

    def _amounts(self) -> list[Column]:
        return [
            c for c in self._free if c.numeric and c.unusable != "it identifies rows" and c.levels
        ]

    def _take(self, role: str, column: Column | None) -> str | None:
        if column is None:
            return None
        self._free.remove(column)
        self._guessed.add(role)
        return column.name

    def _values(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The number of arms, the rewards and the costs."""
        amounts = [name for name in (self.reward, self.cost) if name]
        table = self._table.complete(names=self.arm, numbers=amounts)
        arms = len(set(zip(*map(table.names, self.arm), strict=True)))
        costs = table.numbers(self.cost) if self.cost else np.ones(table.rows)
        if not costs.any():
            raise InvalidInput(f"{table.name}: every cost is 0. Name another column with --cost.")
        return arms, table.numbers(amounts[0]), np.abs(costs)

    def write_top(self, sheet: Sheet) -> None:
        """The keys above every section."""
        _, _, costs = self._values()
        pulls = min(max(len(costs), _FEWEST_PULLS), _MOST_PULLS)
        budget = rounded_out(0, pulls * costs.mean())[1]
        unit = f"the units of {shown(self.cost)}" if self.cost else "people approached"
        sheet.guess(
            f"The budget, in {unit}, pays for about {pulls:,} people; the table has "
            f"{len(costs):,}. Put in your own, as privacy costs a small campaign more."
        )
        sheet.set("budget", budget)
        sheet.set("runs", 10, "more runs narrow the report's intervals")

    def write_problem(self, sheet: Sheet) -> None:
        """[problem] and [constraint]."""
        arms, rewards, costs = self._values()
        sheet.set("kind", "table")
        if "arm" in self._guessed:
            others = [shown(c.name) for c in self._free if c.is_class and not c.numeric][:6]
            choice = f" Others that could serve: {', '.join(others)}." if others else ""
            sheet.guess(
                f"The {arms:,} values of {shown(self.arm[0])} are the options (arms).{choice}"
            )
        sheet.set("arm", self.arm, "several columns make an arm of each combination")
        if "reward" in self._guessed:
            sheet.guess(f"{shown(self.reward)} is what you want more of.")
        sheet.set("reward", self.reward)
        if not self.cost:
            sheet.guess("No column looks like a cost, so each person costs 1.")
        elif "cost" in self._guessed:
            sheet.guess(f"{shown(self.cost)} is what each person uses of the budget.")
        sheet.set("cost", self.cost or 1)
        sheet.comment("Read from the data: replace with declared limits before going live.")
        low, high = rewards.min(), rewards.max()
        sheet.set(
            "reward_range", rounded_out(low, high) if low < high else [min(low, 0), max(high, 1)]
        )
        if self.cost:
            sheet.set("cost_range", rounded_out(0, costs.max()), "a narrower one needs less noise")
            sheet.comment("cap_costs = true would cut any higher cost down to the range's top.")
        if self._is_log:
            sheet.comment("This table has propensities, so `quietarm evaluate` can read it too.")
        sheet.section("constraint")
        sheet.set("size", 1, "how many arms are chosen together in each round")
