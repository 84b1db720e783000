"""A contextual campaign's money: who may get an offer, and what their answers cost."""

import math
from typing import Any

import numpy as np

from quietarm.algorithms.logistic.policy.fitting import FIRST_RATE
from quietarm.errors import InvalidInput
from quietarm.live.contextual.spending import Spending
from quietarm.live.limits import Limits
from quietarm.money import meter
from quietarm.money.budget import Budget
from quietarm.money.outlook import Usage
from quietarm.privacy.noise import Noise
from quietarm.settings.costs import Costs


class Funding:
    """Every funded decision reserves the same amount, since the chosen arm is private."""

    def __init__(
        self, budget: Budget, spending: Spending, costs: Costs, limits: Limits, guess: float
    ) -> None:
        self.budget, self.spending, self.costs = budget, spending, costs
        self._limits, self._guess = limits, guess
        # How many times dearer than the user's guess the policy thinks offers, before any release.
        self.thrift = max(FIRST_RATE * budget.terms.worst_cost / (guess or math.inf), 1.0)

    def fund(self, count: int, noise: Noise) -> int:
        """Reserve money for up to `count` decisions, and say for how many."""
        budget, limits, bound, funded = self.budget, self._limits, self.spending.bound, 0
        if not limits.gated:
            self.spending.fund(funded := budget.admit_alike(count, noise, bound))
            return funded
        while funded < count and (
            more := limits.admit(count - funded, budget, noise, self.usage, bound)
        ):
            meter.reserve(budget.meter, more * budget.terms.worst_round)
            self.spending.fund(more)
            funded += more
        return funded

    @property
    def granted(self) -> bool:
        """Whether the next decision has its money already, with no test to make."""
        state, limits = self.budget.meter, self._limits
        fits = 0 < self.budget.terms.worst_round <= state.item(meter.GRANT)
        return fits and not (state.item(meter.STOPPED) or limits.gated or limits.timed)

    def cost_of(self, place: int, reward: float, reported: float) -> float:
        """What `Costs.of_many` gives for one decision, whose reward is within its range."""
        costs = self.costs
        due = reported if costs.prices is None else costs.prices.item(place) * reward
        return (
            min(due, costs.high.item(place))
            if due > costs.low.item(place)
            else costs.low.item(place)
        )

    def refuses(self) -> bool:
        """Whether the next decision is sure to get no money."""
        return self._limits.refuses(self.budget, self.usage, self.spending.bound)

    def usage(self) -> Usage:
        """The funded decisions as one line, since their arms are private."""
        terms, (funded, mean, doubt) = self.budget.terms, self.spending.cost_of_one()
        uses, largest = np.array([[funded], [terms.worst_round]])
        unsettled = self.budget.meter[meter.RESERVED] // max(terms.worst_round, 1)
        costs = np.array([[0.0, terms.worst_cost, self._guess, mean, doubt]]).T
        return Usage(uses, self._limits.in_term(uses) - unsettled, largest, *costs)

    def reported(self, place: int, reward: float, cost: float | None) -> float:
        """The cost to keep with a reward, or NaN if it follows from the settings.

        A closed decision's arm is forgotten, and has the place -1. Equal feedback must give equal
        bytes without it.
        """
        if place >= 0:
            self.costs.checked(place, reward, cost)
        return math.nan if cost is None or self.costs.prices is not None else cost + 0.0

    def refusals(self, places: np.ndarray, rewards: Any, costs: Any) -> dict[int, InvalidInput]:
        """The rows of a batch whose costs cannot be right."""
        refused = {}
        for row in self.costs.doubtful(places, rewards, costs).tolist():
            cost = None if math.isnan(costs[row]) else costs.item(row)
            try:
                self.reported(places[row], rewards.item(row), cost)
            except InvalidInput as error:
                refused[row] = error
        return refused

    def settle(self, terms: np.ndarray, costs: np.ndarray, noise: Noise) -> bool:
        """Book the costs of funded decisions, and say whether the spend was released."""
        budget = self.budget
        if (present := terms == budget.term).all():
            budget.settle_alike(budget.meter, costs)
        else:
            budget.settle_alike(budget.meter, costs[present])
            budget.settle_alike(budget.retired, costs[~present])
        return self.spending.add(costs, noise)
