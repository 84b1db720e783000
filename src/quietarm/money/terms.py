"""A budget's public terms: what a round can cost, how the campaign stops, and what that leaves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.money import meter, units
from quietarm.money.stop import REMEDIES, PrivateStop
from quietarm.privacy.composition import Clause
from quietarm.privacy.guarantee import Mechanism

_BUDGETS = (1e-100, 1e100)
_UNCAPPED_ROUNDS = 1e7  # Without a budget, money has the units that one for so many would have.


@dataclass(frozen=True, eq=False)
class BudgetTerms:
    """`exposed` is how far one person can move the spend, or None if costs are not private."""

    budget: float
    per_coin: float
    largest_costs: np.ndarray  # each arm's, in money units
    spans: np.ndarray  # how far each arm's cost can move the meter, in money
    worst_round: int  # in money units
    worst_cost: float  # the same as it was declared
    exposed: float | None = None
    stop: PrivateStop | None = None
    tests: Mechanism | None = None  # the noise in each test, where that needs an ε of its own
    known_costs: bool = False  # whether a private arm's cost is spent as soon as it is chosen
    one_term: bool = False  # whether a new meter would test the same people's holds again
    capped: bool = True  # If not, `budget` is merely as much as can be counted.

    @property
    def stop_scale(self) -> int:
        """The scale of the stop's noise, in money units. It is 0 for an exact stop."""
        return math.ceil(self.stop.mechanism.scale * self.per_coin) if self.stop else 0

    def coins(self, amount: int) -> float:
        """Money units as money."""
        return units.coins(amount, self.per_coin)

    def units(self, amount: float) -> int:
        """Money that may be spent as money units, rounded down."""
        return units.budget_units(amount, self.per_coin)

    def new_meter(self) -> np.ndarray:
        """The meter at the start of the campaign."""
        margin = (self.stop.tail, self.stop.cut_off) if self.stop else (0.0, False)
        return meter.new_meter(self.units(self.budget), self.worst_round, self.stop_scale, *margin)

    def stranded(self, thresholds_drawn: int = 0) -> float:
        """The money that the stop is expected to leave."""
        margin = self.stop.stranded(thresholds_drawn) if self.stop else 0.0
        margin += 3 * self.tests.scale if self.tests else 0.0
        return margin + self.coins(self.worst_round) * 0.75

    def clause(self) -> Clause:
        """What the stop adds to the guarantee."""
        if self.stop is None:
            gap = ("the stopping time, which follows the exact spend",) if self.exposed else ()
            return Clause(not_covered=gap * self.capped)
        noise, share = self.stop.mechanism, self.stranded() / self.budget
        if self.tests:  # One mechanism with two kinds of draw, whose ε must not be composed as two.
            epsilon = noise.epsilon + self.tests.epsilon
            noise = replace(
                noise, epsilon=epsilon, sensitivity=noise.sensitivity * epsilon / noise.epsilon
            )
        note = f"The private stop is expected to leave about {share:.2%} of the budget unspent."
        return Clause(
            epsilon=noise.epsilon,
            delta=noise.delta,
            mechanisms=(noise,),
            notes=(self.warning() or note,),
            expected_unspent=share,
        )

    def warning(self) -> str | None:
        """What to do, if the private stop will strand more than a tenth of the money."""
        share = self.stranded() / self.budget
        if self.stop is None or share <= 0.1:
            return None
        return (
            f"The private stop is expected to leave {share:.0%} of the budget unspent. {REMEDIES}"
        )

    def check_enough(self, amount: float, place: str, thresholds_drawn: int = 0) -> None:
        """Refuse an amount of money that a fresh meter could not start on."""
        if amount < self.coins(self.worst_round):
            raise InvalidInput(
                f"{place} is {amount:g}, but one round can cost {self.worst_cost:g}. "
                "Raise it, or narrow cost_range."
            )
        if self.stop and amount <= (margin := self.stranded(thresholds_drawn)):
            raise InvalidInput(
                f"{place} is {amount:g}, but the private stop needs a margin of about "
                f"{margin:.4g}. {REMEDIES}"
            )


def budget_terms(
    budget: float | None,
    low: np.ndarray,
    high: np.ndarray,
    largest_total: Callable[[np.ndarray], float],
    earlier: BudgetTerms | None = None,
) -> BudgetTerms:
    """The terms with an exact stop, for arms whose costs lie from `low` to `high`.

    `largest_total` gives the most that the arms of one round can add up to. Terms that follow
    `earlier` ones count in their units.
    """
    size = budget or _UNCAPPED_ROUNDS * (largest_total(high) or 1.0)
    if not _BUDGETS[0] <= size <= _BUDGETS[1]:
        place = f"budget is {budget:g}," if budget else "The costs are"
        raise InvalidInput(f"{place} too extreme to count in. Use other units.")
    per_coin = earlier.per_coin if earlier else units.units_per_coin(size)
    least, largest = (
        np.array([units.cost_units(cost, per_coin) for cost in ends]) for ends in (low, high)
    )
    # The meter counts rounded costs, so their range is what one person can move it by.
    spans = np.maximum((largest - least) / per_coin, high - low)
    worst = min(int(largest_total(largest.astype(float))), units.MOST_UNITS)
    most = budget or units.MOST_UNITS / 2 / per_coin
    return BudgetTerms(
        most, per_coin, largest, spans, worst, largest_total(high), capped=bool(budget)
    )
