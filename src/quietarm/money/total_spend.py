"""The spend of a campaign whose arms are private: totals of costs and of holds, with noise.

With features an arm's uses cannot be counted in public. So pacing and refusals read these totals,
the policy's forecasts and the numbers of decisions, and nothing else.
"""

import math
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quietarm.money.blocks import (
    DEAREST,
    DOUBT,
    MEAN,
    MEASURED,
    OPEN,
    START,
    HoldBlocks,
    HoldForecast,
)
from quietarm.money.funds import EVER_HELD, FUNDED
from quietarm.money.outlook import Usage
from quietarm.money.pacer import Pacer
from quietarm.money.spend import NO_MARK, UNFORESEEN, Spend, SpendArrays, SpendEstimate, bounded
from quietarm.money.terms import BudgetTerms
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise
from quietarm.privacy.totals import Total, total_mechanism
from quietarm.releases.outcomes import MOST_MISSING

if TYPE_CHECKING:
    from quietarm.money.budget import Budget

# When the spend is released, as shares of the people who are expected to be given money.
_MARKS = (0.08, 0.16, 0.27, 0.4, 0.55, 0.7, 0.82, 0.92)
_GROWTH, _FIRST_UNCAPPED = 1.5, 5000
_NEXT_RELEASE, _EARLIER = range(2)
# How many times the policy's fit decisions cost; how many times their holds, by the fit and by
# releases; and the variance of that.
_OVER_FIT, _FIT_OVER_HOLD, _OVER_HOLD, _VARIANCE = range(4)
# The deviation of costs from expected holds: at first, as past rows may be stale; and its growth
# from one release to the next. Costs are never taken to lie far below those holds, since the policy
# may have moved to arms of which less is known. They may once little of a hold is caution.
_STALE, _WANDERING, _LEAST_OVER_HOLD, _WELL_KNOWN = 0.17, 0.03, (0.95, 0.7), 0.93
_OFF_PLAN = 0.08  # the deviation of spending from its plan, as a share of it


class CostPlan(NamedTuple):
    """What the policy expects a person to cost. NaN stands for what is still only a guess."""

    fitted: float
    over_fit: float  # how many times that the released spend has been
    over_hold: float  # the fitted cost, as a share of the hold
    holds: HoldForecast


class TotalSpend(Spend):
    """`guess` is the user's for the mean cost of a decision.

    Decisions close `in_order` under a deadline. Whether they hold a `flat` amount is a setting.
    """

    private_arms = True

    def __init__(
        self,
        terms: BudgetTerms,
        pacer: Pacer,
        total: Total,
        blocks: HoldBlocks,
        *,
        guess: float,
        flat: bool,
        in_order: bool,
    ) -> None:
        self._first_budget, self._worst, self._pacer = terms.budget, terms.worst_cost, pacer
        self.total, self.blocks, self.guess, self.flat = total, blocks, guess, flat
        self.in_order, self._known, self._capped = in_order, terms.known_costs, terms.capped
        # The count at the next release, and the spend of earlier terms.
        self._marks = np.array([self._next_mark(0), 0.0])
        # From each count of funded decisions on, what a person was to cost by the policy's fit.
        # Costs are released long after, and compared with these.
        self._plans = np.array([[0.0, np.nan]])
        self._ratios = np.array([1.0, np.nan, 1.0, _STALE**2])

    @property
    def next_release(self) -> int:  # type: ignore[override]
        """The number of costs at which a release is due."""
        return int(self._marks[_NEXT_RELEASE])

    @property
    def foresees(self) -> bool:
        """Whether the policy's plan rests on more than a guess."""
        return math.isfinite(self._plans[-1, 1])

    def arrays(self) -> SpendArrays:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), self.total.array, self.blocks.arrays()

    def uses(self, budget: "Budget") -> np.ndarray:
        """The funded decisions. Without privacy, also all the money units that they have held."""
        return budget.counts[[FUNDED, EVER_HELD] if self.counts_days(budget) else [FUNDED]]

    def counts_days(self, budget: "Budget") -> bool:
        return self._held_exactly(budget) and not self.flat

    def clause(self) -> Clause:
        """What the released spend and holds add to the guarantee."""
        if (noise := self.total.mechanism) is None:
            return Clause()
        if not self.blocks.epsilon:
            note = "Every decision reserves the same amount, so refusals do not show choices."
            return Clause(epsilon=noise.epsilon, mechanisms=(noise,), notes=(note,) * self._capped)
        note = "A list's price, and what open decisions hold, are known only through noise."
        lists = total_mechanism("lists' prices and holds", self.blocks.epsilon, 1)
        epsilon = noise.epsilon + lists.epsilon
        return Clause(epsilon=epsilon, mechanisms=(noise, lists), notes=(note,))

    def release_if_due(self, noise: Noise) -> bool:
        if due := self.total.seen >= self.next_release:
            self.release(noise)
        return due

    def release(self, noise: Noise) -> None:
        spent, counted = self._signed_total()
        self.total.release(noise)
        self._marks[_NEXT_RELEASE] = self._next_mark(self.total.seen)
        self._compare(self._signed_total()[0] - spent, self.blocks.sizes(counted, self.total.seen))

    def _compare(self, paid: float, sizes: np.ndarray) -> None:
        """Learn how costs stand to holds, from what some of the blocks' decisions were paid."""
        table, (ratio, variance) = self.blocks.table, self._ratios[_OVER_HOLD:].tolist()
        if (held := float(sizes @ table[:, MEAN])) <= 0:
            return
        doubt = self.noise() ** 2 + np.square(ratio * sizes * table[:, DOUBT]).sum()
        doubt = (doubt + max(paid, held * ratio) * self._worst) / held**2
        excess, variance = paid / held - ratio, variance + _WANDERING**2
        if excess > 2 * math.sqrt(variance + doubt):  # which the old belief cannot explain
            variance = excess**2
        gain = variance / (variance + doubt)
        ratio, variance = ratio + gain * excess, variance * (1 - gain)
        if ratio < (least := _LEAST_OVER_HOLD[bool(self._ratios[_FIT_OVER_HOLD] > _WELL_KNOWN)]):
            ratio, variance = least, max(variance, _WANDERING**2)
        self._ratios[_OVER_HOLD:] = ratio, variance

    def _next_mark(self, seen: int) -> int:
        # A first release must come while worst cases still fit well inside the budget.
        first, people = 0.3 * self._first_budget / (self._worst or 1.0), self._pacer.people
        first = first if self._capped else _FIRST_UNCAPPED
        due = next((share * people for share in _MARKS if share * people > seen), 2.0**61)
        if self.total.mechanism is None:
            return math.ceil(min(due, seen + 1 + max(first, seen) / 20))
        if not seen:
            return math.ceil(min(due, first))
        return math.ceil(min(due, seen * (3 if people > seen else _GROWTH)))

    def noise(self) -> float:
        """The deviation of the noise in one release, in money."""
        return self.total.noise * self._worst

    def _signed_total(self) -> tuple[float, int]:
        mean = self.total.mean()
        return (mean.value * mean.people * self._worst, mean.people) if mean else (0.0, 0)

    def released(self) -> tuple[float, int]:
        """The noisy spend, and the number of decisions that it covers."""
        spent, counted = self._signed_total()
        return max(spent, 0.0), counted

    def plan(self, budget: "Budget", plan: CostPlan, noise: Noise) -> None:
        """Note what each person is to cost and to hold from now on."""
        if not self.blocks.goes_on_with(plan.holds):
            self.begin_block(budget, noise, self.blocks.part)
            self.blocks.follow(plan.holds)
        self._ratios[:_OVER_HOLD] = plan.over_fit, plan.over_hold
        plans, funded = self._plans, budget.counts.item(FUNDED)
        first = max(np.searchsorted(plans[:, 0], self.total.released, "right") - 1, 0)
        kept = plans[first:][plans[first:, 0] < funded]
        self._plans = np.vstack([kept, [funded, plan.fitted * self.blocks.correction]])

    def begin_block(self, budget: "Budget", noise: Noise, part: float | None = None) -> None:
        """End the newest block, with a release if that is worth its noise."""
        funded, today = budget.counts.item(FUNDED), budget.pacer.day_mark
        if self.can_measure(budget, urgent=True):
            self.release_block(funded - int(self.blocks.table[0, START]), noise)
        self.blocks.begin(funded, min([self.total.released, *today[:1].tolist()]), part)
        budget.drop_grants()

    def release_block(self, people: int, noise: Noise, *, foreseen: bool = True) -> None:
        """Publish what the newest block holds, and correct the plan for its decisions."""
        self.blocks.release(people, noise, foreseen=foreseen)
        start, _, held = self.blocks.table[0, : MEAN + 1].tolist()
        if math.isfinite(cost := held * self._ratios.item(_FIT_OVER_HOLD)):
            self._plans = np.vstack([self._plans[self._plans[:, 0] < start], [start, cost]])

    def doubt_about(self, budget: "Budget", people: float) -> float:
        """The money that a release could free, of what so many in the newest block hold."""
        mean, doubt, _, dearest = self.blocks.table[0, MEAN:].tolist()
        return people * max((dearest - mean) * budget.reserves.expected, 2 * doubt)

    def can_measure(self, budget: "Budget", *, urgent: bool) -> bool:
        blocks = self.blocks
        if not (people := blocks.waiting()) or (self._held_exactly(budget) and not self._known):
            return False
        if urgent and self.doubt_about(budget, people) >= 4 * blocks.noise():
            return True
        # Under a hard cap, a forecast that is far too low would end the campaign early.
        _, still_open, mean, *_, dearest = blocks.table[0].tolist()
        people, least = min(people, still_open), 4 * blocks.noise()
        at_stake = people * (dearest - mean) >= max(least, self._first_budget / 5)
        return at_stake or self.doubt_about(budget, people) >= max(least, self._first_budget / 16)

    def measure(self, budget: "Budget", noise: Noise, *, urgent: bool) -> bool:
        if due := self.can_measure(budget, urgent=urgent):
            allowed, plan = budget.counts.copy(), self._plans[-1, 1]
            self.begin_block(budget, noise, self.blocks.part)
            budget.counts[:] = allowed  # The forecast is as it was, and so the grants stand.
            self._plans = np.vstack([self._plans, [budget.counts[FUNDED], plan]])
        return due

    def _held_exactly(self, budget: "Budget") -> bool:
        return not budget.reserves.expected and (self.flat or self.total.mechanism is None)

    def _open_means(self, budget: "Budget", means: np.ndarray) -> np.ndarray:
        """Without a deadline, those of a block who are still open may be its dearest."""
        table = self.blocks.table
        if self.in_order:
            return means
        sizes = self.blocks.sizes(0, budget.counts.item(FUNDED))
        whole = means * np.maximum(sizes / np.maximum(table[:, OPEN], 1.0), 1.0)
        return np.minimum(whole, np.maximum(means, table[:, DEAREST]))

    def held(self, budget: "Budget") -> int:
        if self._held_exactly(budget):
            return super().held(budget)
        table = self.blocks.table
        still_open, means = table[:, OPEN], table[:, MEAN]
        means = np.where(table[:, MEASURED], self._open_means(budget, means), means)
        doubts = still_open * table[:, DOUBT]
        held = still_open @ means + 2 * math.sqrt(doubts @ doubts)
        return int(min(held, still_open.sum() * self._worst) * budget.terms.per_coin)

    def _planned(self, start: float, end: float, unknown: float = np.nan) -> float:
        """What the funded decisions between two counts were to cost, by the policy's fit."""
        edges = np.concatenate((self._plans[:, 0], [np.inf])).clip(start, end)
        people = edges[1:] - edges[:-1]
        costs = self._plans[(some := people > 0), 1]
        return float(people[some] @ np.where(np.isnan(costs), unknown, costs))

    def report(self) -> tuple[float, int, Callable[[int], float], float]:
        """The released spend, the decisions behind it, their plan from some count on, and noise."""
        spent, counted = self.released()
        return spent, counted, lambda start: self._planned(start, counted), self.noise()

    def _spend_until(self, end: int, unknown: float | None) -> tuple[float, float]:
        """The released spend, and the plan for the decisions from there to a count."""
        (spent, counted), ratio = self.released(), self._ratios.item(_OVER_FIT)
        if unknown is None:
            unknown = spent / counted if counted else self.guess
        return spent, ratio * self._planned(counted, end, unknown / ratio)

    def rate_doubt(self, budget: "Budget") -> float:
        unseen = self.in_order and self.foresees and not (self.total.batches or self._known)
        return _STALE * (unseen and budget.reserves.expected)

    def committed(self, budget: "Budget", unknown: float | None) -> float:
        """The released spend, and the plan for the decisions since."""
        return sum(self._spend_until(budget.counts.item(FUNDED), unknown))

    def usage(self, budget: "Budget", mark: np.ndarray = NO_MARK) -> Usage:
        """A line for each block, and a last one for all the decisions that have closed."""
        funded, seen, table = budget.counts.item(FUNDED), self.total.seen, self.blocks.table
        spent, planned = self._spend_until(seen, None)
        closed = seen * max(1 - self._marks.item(_EARLIER) / (spent + planned or 1), 0)
        counts = np.zeros((3, len(table) + 1), np.int64)
        counts[:2, :-1], counts[2, -1] = table[:, OPEN], round(closed)
        counts[0, -1] = funded - counts[1].sum()
        if len(mark):
            counts[0] = *self.blocks.sizes(mark.item(0), funded), 0
        costs, paid = np.zeros((5, len(table) + 1)), (spent + planned) / max(seen, 1)
        costs[1], costs[2], shared = self._worst, paid if seen else self.guess, 0.0
        if budget.reserves.expected:
            costs[2:, :-1], shared = self._expected_costs(budget, whole=len(mark) > 0)
        costs[:, -1] = paid, paid, paid, 0, paid
        # A test that fails is final. The more of what is held may come back, the surer it must be.
        may_return = counts[1] @ (costs[2] * (1 + 3 * shared) - costs[4]) / self._first_budget
        doubt = math.hypot(
            self.noise() * self.total.batches**0.5,
            2 * _OFF_PLAN * planned,
            3 * budget.terms.coins(budget.test_scale),
        )
        caution = float(np.interp(may_return, (0.08, 0.25), (0, 3))) * doubt
        largest = np.full(len(table) + 1, budget.terms.worst_round)
        offered = np.arange(len(largest)) == 0
        return Usage._make([*counts, largest, offered, *costs, 1, shared, caution])

    def _expected_costs(self, budget: "Budget", *, whole: bool) -> tuple[np.ndarray, float]:
        """Each block's `mean`, `deviation` and `sure` cost, and the `shared` error of a `Usage`."""
        table, chance = self.blocks.table, budget.reserves.chance
        over_fit, fit_over_hold, ratio, variance = self._ratios.tolist()
        measured, doubts = table[:, MEASURED], table[:, MEASURED] * table[:, DOUBT]
        if math.isnan(fit_over_hold):  # A guess is taken for an upper bound.
            ratio, variance = max(ratio, 1.0), variance * (ratio > 1)
        elif not self.blocks.epsilon:  # No total is released, so the forecast must serve.
            measured, doubts = np.ones(len(table)), _OFF_PLAN * table[:, MEAN]
        if self._known:
            ratio, variance = 1.0, 0.0
        means = table[:, MEAN] if whole else self._open_means(budget, table[:, MEAN])
        means = ratio * (measured * means + (1 - measured) * table[:, DEAREST])
        sure = table[:, MEAN] * np.nan_to_num(fit_over_hold) * over_fit
        # These errors are close to normal, and so need less of an allowance than Bernstein's.
        normal = NormalDist().inv_cdf(1 - chance) / math.sqrt(-2 * math.log(chance))
        return np.array([means, normal * ratio * doubts, sure]), normal * math.sqrt(
            variance
        ) / ratio

    def _cost_of(self, people: float, deviations: float) -> float:
        """What this many decisions cost, at the released mean plus so many deviations."""
        if (mean := self.total.mean()) is None:
            return people * self._worst * min(max(0.5 + deviations, 0.0), 1.0)
        unseen = (people - mean.people) / max(people, 1)  # whose policy may have been dearer
        doubt = math.hypot(mean.noise, unseen * (mean.sampling + max(mean.value, 0.0) / 8))
        return people * self._worst * min(max(mean.value + deviations * doubt, 0.0), 1.0)

    def at_released_mean(self, budget: "Budget") -> float:
        """What the funded decisions cost if all are like the released ones, or 0 before any is."""
        spent = self._cost_of(budget.counts.item(FUNDED), 0) if self.total.batches else 0.0
        return min(spent, budget.amount)

    def estimate(self, budget: "Budget", overtaken: int, *, closed: bool) -> SpendEstimate:
        """The released spend, and for the rest their holds if costs are known, or else the plan."""
        uses = self.total.seen if closed else budget.counts.item(FUNDED)
        (spent, counted), mean = self._signed_total(), self.total.mean()
        rest, late = uses - counted, min(overtaken, uses - counted)
        missing = late / max(counted + late, 1)
        if self._known and not self.flat and self.blocks.epsilon:
            table, sizes = self.blocks.table, self.blocks.sizes(counted, uses)
            measured, doubts = table[:, MEASURED] > 0, sizes * table[:, DOUBT]
            coming = sizes @ table[:, MEAN]
            doubt = math.hypot(*doubts[measured], doubts[~measured].sum())
            unknown = mean is None and sizes[~measured].sum() > MOST_MISSING * uses
        else:
            planned, usual = self._spend_until(uses, None)[1], spent * rest / (counted or 1)
            coming = usual if self.flat else planned  # as a campaign with flat holds is paced
            luck = rest * self._worst * math.hypot(mean.sampling, mean.noise) if mean else 0.0
            moved = math.hypot(UNFORESEEN * max(planned, usual), (planned - usual) / 2)
            doubt = math.hypot(luck, moved, (planned * self._worst) ** 0.5)
            unknown = mean is None and uses * self._worst > 0
        doubt = math.hypot(doubt, self.noise() * self.total.batches**0.5)
        return bounded(spent + coming, doubt, max(missing, unknown), 0.0, uses * self._worst)

    def bound(self) -> float:
        """What the closed decisions of this term have probably cost at most."""
        return max(self._cost_of(self.total.seen, 1) - self._marks.item(_EARLIER), 0.0)

    def begin_term(self) -> None:
        self._marks[_EARLIER] = self._cost_of(self.total.seen, 0)
        self.blocks.table[:, OPEN] = 0

    def state(self) -> dict[str, np.ndarray]:
        return {
            "spend.total": self.total.array,
            "spend.marks": self._marks,
            "spend.plans": self._plans,
            "spend.ratios": self._ratios,
        } | self.blocks.state()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.total.array, self._marks = state["spend.total"], state["spend.marks"]
        self._plans, self._ratios = state["spend.plans"], state["spend.ratios"]
        self.blocks.restore(state)
