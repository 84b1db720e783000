"""A contextual campaign's spend, as releases show it.

With features the chosen arm is private, so its pulls cannot be counted. Pacing and refusals read
this noisy total of costs and the public numbers of decisions, and nothing else.
"""

import math
from collections.abc import Callable

import numpy as np

from quietarm.live.results import Interval
from quietarm.money.budget import Budget
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise
from quietarm.privacy.totals import Total, total_mechanism
from quietarm.settings.contextual import ContextualSettings

# When the spend is released, as shares of the people who are expected to be given money.
_MARKS = (0.08, 0.16, 0.27, 0.4, 0.55, 0.7, 0.82, 0.92)
_GROWTH = 1.5
_FUNDED, _MARK, _EARLIER = range(3)
_FITTED, _ESTIMATE = 1, 2
_OFF_PLAN = 0.08  # the deviation of spending from its plan, as a share of it


class Spending:
    """Counts the decisions for which money was reserved, and releases what they cost."""

    def __init__(self, settings: ContextualSettings, budget: Budget, share: float) -> None:
        self._budget, self._worst, privacy = budget, budget.terms.worst_cost, settings.privacy
        self._in_campaign = 1 - (settings.holdout or 0.0)
        self.horizon = settings.horizon
        self._total = Total(
            total_mechanism("the spend", privacy.epsilon * share, privacy.visits)
            if privacy and share
            else None
        )
        # The decisions funded, the count at the next release, and the spend of earlier terms.
        self._counts = np.array([0.0, self._next_mark(0), 0.0])
        # From each count of funded decisions on, what a person was to cost: by the policy's fit,
        # and at the best estimate. Costs are released long after, and compared with these.
        self._plans = np.array([[0.0, np.nan, np.nan]])

    def clause(self) -> Clause:
        """What the released spend adds to the guarantee."""
        if (noise := self._total.mechanism) is None:
            return Clause()
        note = "Every decision reserves the dearest offer's cost, so refusals do not show choices."
        return Clause(epsilon=noise.epsilon, mechanisms=(noise,), notes=(note,))

    def _next_mark(self, seen: int) -> int:
        # A first release must come while worst cases still fit well inside the budget.
        first = 0.3 * self._budget.terms.budget / (self._worst or 1.0)
        people = (self.horizon or 0) * self._in_campaign
        due = next((share * people for share in _MARKS if share * people > seen), math.inf)
        if self._total.mechanism is None:
            return math.ceil(min(due, seen + 1 + max(first, seen) / 20))
        if not seen:
            return math.ceil(min(due, first))
        return math.ceil(min(due, seen * (3 if people > seen else _GROWTH)))

    def fund(self, count: int) -> None:
        """Count decisions for which money has been reserved."""
        self._counts[_FUNDED] += count

    def plan(self, fitted: float, estimate: float) -> None:
        """Note what each person is to cost from now on, or NaN where that is not known."""
        plans, funded = self._plans, self._counts.item(_FUNDED)
        first = max(np.searchsorted(plans[:, 0], self._total.released, "right") - 1, 0)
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

    def cost_of_one(self) -> tuple[int, float, float]:
        """The decisions funded, what an open one will cost on average, and the doubt about that.

        The policy may have planned to spend more on them than on those whom releases cover.
        """
        funded, seen, worst = int(self._counts[_FUNDED]), self._total.seen, self._worst
        if (mean := self._total.mean()) is None:
            return funded, 0.0, math.inf
        value, end = mean.value * worst, max(funded, seen + 1)
        value = max(value, self._planned(seen, end, _ESTIMATE, value) / (end - seen))
        return (
            funded,
            value,
            math.hypot(mean.noise * worst, mean.sampling * worst, value * _OFF_PLAN),
        )

    def add(self, costs: np.ndarray, noise: Noise) -> bool:
        """Add the costs of some closed decisions, and say whether that brought a release."""
        total = self._total
        total.add(costs / (self._worst or 1.0))
        if total.seen < self._counts.item(_MARK):
            return False
        self.flush(noise)
        return True

    def flush(self, noise: Noise) -> None:
        """Release what is waiting."""
        self._total.release(noise)
        self._counts[_MARK] = self._next_mark(self._total.seen)

    def released(self) -> tuple[float, int]:
        """The noisy spend, and the number of decisions that it covers."""
        mean = self._total.mean()
        return (max(mean.value, 0.0) * mean.people * self._worst, mean.people) if mean else (0.0, 0)

    def _of(self, people: float, deviations: float) -> float:
        """What this many decisions cost, at the released mean plus so many deviations."""
        if (mean := self._total.mean()) is None:
            return people * self._worst * min(max(0.5 + deviations, 0.0), 1.0)
        unseen = (people - mean.people) / max(people, 1)  # whose policy may have been dearer
        doubt = math.hypot(mean.noise, unseen * (mean.sampling + max(mean.value, 0.0) / 8))
        return people * self._worst * min(max(mean.value + deviations * doubt, 0.0), 1.0)

    def estimate(self) -> Interval:
        """What all the funded decisions cost, or will."""
        funded, most = self._counts.item(_FUNDED), self._budget.amount
        value, low, high = (min(self._of(funded, reach), most) for reach in (0, -2.12, 2.12))
        return Interval(value if self._total.batches or not funded else None, low, high)

    def bound(self) -> float:
        """What the closed decisions of this term have probably cost at most."""
        return max(self._of(self._total.seen, 1) - self._counts.item(_EARLIER), 0.0)

    def begin_term(self) -> None:
        """Leave the spend so far out of the bound, after a top-up that began a new term."""
        self._counts[_EARLIER] = self._of(self._total.seen, 0)

    def target(self, decisions: int) -> float:
        """The money for each further person outside the holdout, after this many decisions.

        It is infinite without a horizon: the money then goes to the best offers until it is gone.
        """
        if not self.horizon:
            return math.inf
        spendable, people = self._budget.spendable, self.horizon * self._in_campaign
        funded, (spent, counted) = self._counts.item(_FUNDED), self.released()
        spent += self._planned(counted, funded, _ESTIMATE, spendable / people)
        left = max(people - decisions * self._in_campaign, 0.02 * people)
        return max(spendable - spent, 0.0) / left

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {
            "spend.total": self._total.array,
            "spend.counts": self._counts,
            "spend.plans": self._plans,
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._total.array, self._counts = state["spend.total"], state["spend.counts"]
        self._plans = state["spend.plans"]
