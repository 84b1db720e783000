"""The spend of a campaign whose arms are public: each arm's uses, times its released mean cost."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from quietarm.money.blocks import NO_BLOCKS
from quietarm.money.outlook import Usage, believed, since
from quietarm.money.spend import NO_MARK, Spend, SpendArrays, SpendEstimate
from quietarm.releases.arms import COST, Measured, intervals

if TYPE_CHECKING:
    from quietarm.money.budget import Budget


class ArmFacts(Protocol):
    """What is public about each arm."""

    @property
    def pulls(self) -> np.ndarray:
        """How many decisions have held it."""

    def measured(self) -> Measured:
        """Its released estimates."""


class DeclaredCosts(NamedTuple):
    """What the settings say of each arm's cost."""

    low: np.ndarray
    high: np.ndarray
    guesses: np.ndarray  # the user's, or else the most that it can cost
    guessed: bool  # whether the user gave any
    order: np.ndarray  # the arms' places, in the order in which they joined the campaign
    together: int  # the most arms in one decision


class ArmSpend(Spend):
    """Its owner keeps `costs` up to date, and `offered`, which flags the arms that are given."""

    costs: DeclaredCosts
    offered: np.ndarray

    def __init__(self, facts: ArmFacts) -> None:
        self._facts = facts
        self.closed_pulls = np.zeros(len(facts.pulls), np.int64)  # in the present term

    def arrays(self) -> SpendArrays:
        return self._facts.pulls, self.closed_pulls, np.zeros(0, np.int64), NO_BLOCKS

    def uses(self, budget: "Budget") -> np.ndarray:
        return self._facts.pulls[self.costs.order]

    def usage(self, budget: "Budget", mark: np.ndarray = NO_MARK) -> Usage:
        """Each arm's pulls and what releases say of its cost, in the order in which arms joined."""
        measured, (low, high, guesses, _, order, together) = self._facts.measured(), self.costs
        mean = np.nan_to_num(low + (high - low) * measured.means[COST])
        doubt = np.where(measured.counts, (high - low) * measured.variances[COST] ** 0.5, np.inf)
        uses, closed = self.uses(budget), self.closed_pulls[order]
        costs = low, high, *believed(guesses, mean, doubt)
        rest = (each[order] for each in (budget.terms.largest_costs, self.offered, *costs))
        still_open = since(budget.earlier_uses, uses) - closed
        return Usage._make([since(mark, uses), still_open, closed, *rest, together, 0.0, 0.0])

    def bound(self) -> float:
        """The estimate for the closed decisions of this term, plus four deviations."""
        measured, pulls, low = self._facts.measured(), self.closed_pulls, self.costs.low
        span, seen = self.costs.high - low, measured.counts > 0
        expected = pulls @ (low + span * np.where(seen, measured.means[COST].clip(0, 1), 1.0))
        variance = (pulls * span) ** 2 @ (seen * measured.variances[COST]) + pulls @ span**2 / 4
        return float(min(expected + 4 * math.sqrt(variance), pulls @ (low + span)))

    def estimate(self, budget: "Budget") -> SpendEstimate:
        """An arm with no release counts at the user's guess, or at the middle of its range."""
        costs = self.costs
        value, low, high = intervals(self._facts.measured(), COST, costs.low, costs.high)
        value = np.where(
            np.isnan(value), costs.guesses if costs.guessed else (low + high) / 2, value
        )
        value, low, high = self._facts.pulls * np.array([value, low, high])
        total, below, above = value.sum(), np.linalg.norm(value - low), np.linalg.norm(high - value)
        middle, least, most = np.clip(
            [total, total - below, total + above], 0, budget.amount
        ).tolist()
        return middle, least, most

    def begin_term(self) -> None:
        self.closed_pulls[:] = 0

    def state(self) -> dict[str, np.ndarray]:
        return {"closed_pulls": self.closed_pulls}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.closed_pulls = state["closed_pulls"]
