"""Changing a campaign while it runs, with its guarantee kept true."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from quietarm._checks import place_of, positive, shown
from quietarm.constraints import Arm, Constraint, constraint_from
from quietarm.constraints.search import greedy
from quietarm.errors import InvalidInput, VisitsUsed
from quietarm.learners.budgeted.arm_sums import BATCHED, EXACT
from quietarm.learners.budgeted.warm_start import past_rows_mechanism, release_past_rows
from quietarm.live.budgeted import arguments
from quietarm.live.budgeted.arguments import Range
from quietarm.live.budgeted.engine import BudgetedEngine
from quietarm.live.tracker import Name, Tracked
from quietarm.privacy.settings import Privacy


class Changeable(Tracked):
    """The operator's methods of a budgeted bandit. What they do, and when, is public."""

    _engine: BudgetedEngine
    _stored: bool

    def pause(self, arm: Arm) -> None:
        """Stop offering an arm. A full set then means as full as the other arms allow."""
        with self.tracker:
            engine = self._engine
            place, constraint = place_of(arm, engine.places), engine.design.constraint
            rest, chosen = engine.active.copy(), np.empty(constraint.max_size, np.int64)
            rest[place] = False
            if not greedy(constraint.structure(), np.ones(len(rest)), rest, chosen):
                raise InvalidInput(
                    f"Pausing arm {shown(arm)} would leave nothing to play. Resume another first."
                )
            engine.active[place] = False
            engine.restart_policy()

    def resume(self, arm: Arm) -> None:
        """Offer a paused arm again."""
        with self.tracker:
            self._engine.active[place_of(arm, self._engine.places)] = True
            self._engine.restart_policy()

    def add_arms(self, constraint: Constraint, *, reward_range: Range, cost_range: Range) -> None:
        """Move to a constraint that holds every present arm and some new ones, with these ranges.

        If rounds get larger or dearer, the noise grows to match. A store is still reopened with
        its first arguments, and remembers the rest.
        """
        arms = arguments.checked_constraint(constraint).arms
        if self._stored:
            constraint_from(constraint.describe())  # refuses an oracle, which cannot be stored
        with self.tracker:
            present = self._engine.places
            for arm in sorted(set(present) - set(arms), key=str):
                raise InvalidInput(
                    f"The new constraint lacks arm {shown(arm)}. Keep every arm, and pause those "
                    "that should not be played."
                )
            if not (new := [arm for arm in arms if arm not in present]):
                raise InvalidInput("The new constraint has no new arm. Add at least one.")
            ends = arguments.ranges_of(new, reward_range, cost_range)
            self._engine.extend(constraint, new, ends)

    def top_up(self, amount: float) -> None:
        """Add money. Before the stop nothing is lost; after it, the leftover stays unspent."""
        amount = positive(amount, "amount")
        with self.tracker:
            engine = self._engine
            if engine.purse.top_up(engine.design, amount):
                engine.closed_pulls[:] = 0
            engine.restart_policy()

    def warm_start(
        self,
        arms: Iterable[Arm],
        *,
        rewards: Iterable[float],
        costs: Iterable[float],
        people: Iterable[Name] | None = None,
    ) -> None:
        """Learn from past rows, one a person, through one private release. They cost no money.

        It works once, before the first decision. A row is one of its person's `visits`; give
        `people` to have that counted.
        """
        given: dict[str, Any] = {"arms": arms, "rewards": rewards, "costs": costs}
        rows = arguments.columns(**given, **({} if people is None else {"people": people}))
        names = [] if people is None else rows[3]
        with self.tracker:
            engine = self._engine
            design, span = engine.design, engine.campaign.span
            if engine.warm or self.tracker.issued:
                raise InvalidInput("warm_start works once, before the first decision.")
            if design.calibration.schedule.mode not in (BATCHED, EXACT):
                raise InvalidInput('warm_start needs policy="auto", with Privacy(...) or None.')
            places, values = arguments.past_rows(rows[:3], engine.places, engine.cost_ranges)
            if not all(covered := self.tracker.covered(names)):
                raise VisitsUsed(
                    f"Row {covered.index(False) + 1} is one more than its person's visits allow. "
                    "Drop repeated people, or raise Privacy(visits=...)."
                )
            scaled = (values - design.low[:, places]) / np.where(span, span, np.inf)[:, places]
            private = design.privacy
            scale = past_rows_mechanism(private).scale if isinstance(private, Privacy) else 0.0
            release_past_rows(engine.releases, places, scaled, scale, engine.noise)
            self.tracker.count_visits(names)
            engine.mark_warm()
