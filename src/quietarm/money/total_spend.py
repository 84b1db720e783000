"""The spend of a campaign whose arms are private: one total of costs, released with noise.

With features an arm's uses cannot be counted in public. So every funded decision holds the same
amount, and pacing and refusals read this total and the numbers of decisions, and nothing else.
"""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from quietarm.money.funds import FUNDED
from quietarm.money.meter import RESERVED
from quietarm.money.outlook import Usage, since
from quietarm.money.pacer import Pacer
from quietarm.money.spend import Spend, SpendEstimate
from quietarm.money.terms import BudgetTerms
from quietarm.privacy.composition import Clause
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.noise import Noise
from quietarm.privacy.totals import Total
from quietarm.releases.arms import DEVIATIONS

if TYPE_CHECKING:
    from quietarm.money.budget import Budget

# When the spend is released, as shares of the people who are expected to be given money.
_MARKS = (0.08, 0.16, 0.27, 0.4, 0.55, 0.7, 0.82, 0.92)
_GROWTH = 1.5
_NEXT_RELEASE, _EARLIER = range(2)
_FITTED, _ESTIMATE = 1, 2
_OFF_PLAN = 0.08  # the deviation of spending from its plan, as a share of it


class TotalSpend(Spend):
    """`guess` is the user's for the mean cost of a decision."""

    holds_alike = True

    def __init__(
        self, terms: BudgetTerms, pacer: Pacer, mechanism: Mechanism | None, guess: float
    ) -> None:
        self._first_budget, self._worst, self._pacer = terms.budget, terms.worst_cost, pacer
        self.total, self.guess = Total(mechanism), guess
        # The count at the next release, and the spend of earlier terms.
        self._marks = np.array([self._next_mark(0), 0.0])
        # From each count of funded decisions on, what a person was to cost: by the policy's fit,
        # and at the best estimate. Costs are released long after, and compared with these.
        self._plans = np.array([[0.0, np.nan, np.nan]])

    @property
    def next_release(self) -> int:  # type: ignore[override]
        """The number of costs at which a release is due."""
        return int(self._marks[_NEXT_RELEASE])

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), self.total.array

    def clause(self) -> Clause:
        """What the released spend adds to the guarantee."""
        if (noise := self.total.mechanism) is None:
            return Clause()
        note = "Every decision reserves the dearest offer's cost, so refusals do not show choices."
        return Clause(epsilon=noise.epsilon, mechanisms=(noise,), notes=(note,))

    def release_if_due(self, noise: Noise) -> bool:
        if due := self.total.seen >= self.next_release:
            self.release(noise)
        return due

    def release(self, noise: Noise) -> None:
        self.total.release(noise)
        self._marks[_NEXT_RELEASE] = self._next_mark(self.total.seen)

    def _next_mark(self, seen: int) -> int:
        # A first release must come while worst cases still fit well inside the budget.
        first, people = 0.3 * self._first_budget / (self._worst or 1.0), self._pacer.people
        due = next((share * people for share in _MARKS if share * people > seen), 2.0**61)
        if self.total.mechanism is None:
            return math.ceil(min(due, seen + 1 + max(first, seen) / 20))
        if not seen:
            return math.ceil(min(due, first))
        return math.ceil(min(due, seen * (3 if people > seen else _GROWTH)))

    def released(self) -> tuple[float, int]:
        """The noisy spend, and the number of decisions that it covers."""
        mean = self.total.mean()
        return (max(mean.value, 0.0) * mean.people * self._worst, mean.people) if mean else (0.0, 0)

    def plan(self, budget: "Budget", fitted: float, estimate: float) -> None:
        """Note what each person is to cost from now on, or NaN where that is not known."""
        plans, funded = self._plans, budget.counts.item(FUNDED)
        first = max(np.searchsorted(plans[:, 0], self.total.released, "right") - 1, 0)
        kept = plans[first:][plans[first:, 0] < funded]
        self._plans = np.vstack([kept, [funded, fitted, estimate]])

    def _planned(self, start: float, end: float, column: int, unknown: float = np.nan) -> float:
        """What the funded decisions between two counts were to cost."""
        people = np.diff(np.append(self._plans[:, 0], np.inf).clip(start, end))
        return float(
            people[people > 0] @ np.nan_to_num(self._plans[people > 0, column], nan=unknown)
        )

    def report(self) -> tuple[float, int, Callable[[int], float]]:
        """The released spend, the decisions behind it, and their plan from some count on."""
        spent, counted = self.released()
        return spent, counted, lambda start: self._planned(start, counted, _FITTED)

    def committed(self, budget: "Budget", unknown: float) -> float:
        """The released spend, and the plan for the decisions since."""
        spent, counted = self.released()
        return spent + self._planned(counted, budget.counts.item(FUNDED), _ESTIMATE, unknown)

    def usage(self, budget: "Budget") -> Usage:
        """The funded decisions as one line.

        The policy may have planned to spend more on open ones than on those whom releases cover.
        """
        funded, seen, worst = budget.counts.item(FUNDED), self.total.seen, self._worst
        value, doubt, largest = 0.0, math.inf, budget.terms.worst_round
        if mean := self.total.mean():
            value, end = mean.value * worst, max(funded, seen + 1)
            value = max(value, self._planned(seen, end, _ESTIMATE, value) / (end - seen))
            doubt = math.hypot(mean.noise * worst, mean.sampling * worst, value * _OFF_PLAN)
        uses, still_open = np.array([[funded], [budget.meter[RESERVED] // max(largest, 1)]])
        counts = uses, still_open, since(budget.earlier_uses, uses) - still_open
        costs = np.array([[0.0, worst, self.guess, value, doubt]]).T
        return Usage._make([*counts, np.array([largest]), np.ones(1, bool), *costs, 1])

    def _cost_of(self, people: float, deviations: float) -> float:
        """What this many decisions cost, at the released mean plus so many deviations."""
        if (mean := self.total.mean()) is None:
            return people * self._worst * min(max(0.5 + deviations, 0.0), 1.0)
        unseen = (people - mean.people) / max(people, 1)  # whose policy may have been dearer
        doubt = math.hypot(mean.noise, unseen * (mean.sampling + max(mean.value, 0.0) / 8))
        return people * self._worst * min(max(mean.value + deviations * doubt, 0.0), 1.0)

    def estimate(self, budget: "Budget") -> SpendEstimate:
        funded, most = budget.counts.item(FUNDED), budget.amount
        reaches = 0, -DEVIATIONS, DEVIATIONS
        value, low, high = (min(self._cost_of(funded, reach), most) for reach in reaches)
        return value if self.total.batches or not (funded and self._worst) else None, low, high

    def bound(self) -> float:
        """What the closed decisions of this term have probably cost at most."""
        return max(self._cost_of(self.total.seen, 1) - self._marks.item(_EARLIER), 0.0)

    def begin_term(self) -> None:
        self._marks[_EARLIER] = self._cost_of(self.total.seen, 0)

    def state(self) -> dict[str, np.ndarray]:
        return {
            "spend.total": self.total.array,
            "spend.marks": self._marks,
            "spend.plans": self._plans,
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.total.array, self._marks = state["spend.total"], state["spend.marks"]
        self._plans = state["spend.plans"]
