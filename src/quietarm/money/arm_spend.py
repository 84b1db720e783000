"""The spend of a campaign whose arms are public: each arm's uses, times its released mean cost."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from quietarm.money.blocks import NO_BLOCKS
from quietarm.money.outlook import Usage, believed, since
from quietarm.money.spend import NO_MARK, UNFORESEEN, Spend, SpendArrays, SpendEstimate, bounded
from quietarm.releases.arms import COST, Measured
from quietarm.releases.outcomes import ArmOutcomes

if TYPE_CHECKING:
    from quietarm.money.budget import Budget


class ArmFacts(Protocol):
    """What is public about each arm."""

    @property
    def pulls(self) -> np.ndarray:
        """How many decisions have held it."""

    def measured(self) -> Measured:
        """Its released estimates."""

    def outcomes(self) -> ArmOutcomes:
        """The plain means of the campaign's own people."""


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

    def estimate(self, budget: "Budget", overtaken: int, *, closed: bool) -> SpendEstimate:
        """The released costs, and each arm's mean for the rest. An arm without any is unknown."""
        found, low, span = self._facts.outcomes(), self.costs.low, self.costs.high - self.costs.low
        uses = np.minimum(found.closed, self._facts.pulls) if closed else self._facts.pulls
        least, stakes, rest = uses @ low, uses * span, np.maximum(uses - found.counts, 0)
        seen, late = found.counts > 0, np.minimum(np.minimum(found.awaited, rest), overtaken)
        usual = np.average(found.means[COST], weights=stakes * seen + 1e-300)
        means = np.where(seen, found.means[COST], usual)
        missing = np.where(seen, late / np.maximum(found.counts + late, 1), 1.0)
        # The policy forgets after a change, so its own estimates show how far costs have moved.
        moved = np.hypot(UNFORESEEN * means, (self._facts.measured().means[COST] - means) / 2)
        luck = found.spread[COST] * rest * (1 + rest / np.maximum(found.counts, 1))
        variance = seen @ (stakes**2 * found.noise[COST] + span**2 * luck)
        doubt = math.sqrt(variance + (seen @ (span * rest * moved)) ** 2)
        share = stakes @ missing / (stakes.sum() or 1)
        return bounded(least + stakes @ means, doubt, share, least, least + stakes.sum())

    def begin_term(self) -> None:
        self.closed_pulls[:] = 0

    def state(self) -> dict[str, np.ndarray]:
        return {"closed_pulls": self.closed_pulls}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.closed_pulls = state["closed_pulls"]
