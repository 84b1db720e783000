"""Deciding and taking feedback where each person gets a set of arms."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from quietarm._values import columns
from quietarm.constraints import Constraint
from quietarm.errors import InvalidInput
from quietarm.live.budgeted.arguments import records
from quietarm.live.contextual.deciding import Deciding
from quietarm.live.contextual.set_engine import SetEngine
from quietarm.live.contextual.steps import COVERED, PROBABILITY
from quietarm.live.results import ContextualSetDecision, HeldOutContextualSetDecision


class SetDeciding(Deciding):
    """The calls that differ under a constraint."""

    _engine: SetEngine

    @property
    def constraint(self) -> Constraint:
        """Which sets of arms a person may get."""
        return self._engine.constraint

    def _decision(self, id: int, shown: np.ndarray, held: bool) -> Any:
        kind = HeldOutContextualSetDecision if held else ContextualSetDecision
        return kind(id, self._arms_given(shown)[0], shown.item(PROBABILITY))

    def _arms_given(self, shown: np.ndarray) -> np.ndarray:
        return np.fromiter(self._engine.sets_in(shown[:, COVERED:]), object, len(shown))

    def feedback(  # type: ignore[override]
        self, id: int, *, rewards: Mapping[Any, float], costs: Mapping[Any, float] | None = None
    ) -> None:
        """Report what each arm of a decision earned and, under a budget, what it cost.

        Args:
            id: The decision's id.
            rewards: Each of its arms' reward, which is clipped to `reward_range`.
            costs: Each one's cost. They may be left out under `cost_per_reward`, or where fixed.
        """
        self._funding(costs)
        with self.tracker.untimed as tracker:
            tracker.settle(id, self._engine.outcome(tracker.ticket(id), rewards, costs))

    def feedback_many(  # type: ignore[override]
        self,
        ids: Iterable[int],
        rewards: Iterable[Mapping[Any, float]],
        costs: Iterable[Mapping[Any, float]] | None = None,
    ) -> None:
        """Report on several decisions, as `feedback` does on one.

        If some are refused the rest are still taken, and the error's `refused` has their ids.

        Args:
            ids: The decisions' ids.
            rewards: A mapping for each, or a table with a column an arm.
            costs: Under a budget, the same for costs.
        """
        self._funding(costs)
        ids, rewards = columns(ids=ids, rewards=records(rewards, "rewards"))
        given = [None] * len(ids) if costs is None else records(costs, "costs")
        costs = columns(ids=ids, costs=given)[1]
        with self.tracker.untimed as tracker:
            outcomes: list[bytes | InvalidInput] = []
            for row in zip(tracker.tickets(ids), rewards, costs, strict=True):
                try:
                    outcomes.append(self._engine.outcome(*row))
                except InvalidInput as error:
                    outcomes.append(error)
            tracker.settle_many(ids, outcomes)
