"""A live campaign's money: who may be admitted, and what a top-up does."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from quietarm.errors import BudgetExhausted, BudgetReserved, InvalidInput
from quietarm.money import meter, units
from quietarm.money.meter import BUDGET, GRANT, RESERVED, SCALE, SPENT, STOPPED, WORST_ROUND
from quietarm.privacy.noise import Noise

if TYPE_CHECKING:
    from quietarm.design.budgeted import Design

# A top-up after the stop begins a new *term*, with a fresh meter.
TERM, SPENDABLE = range(2)
_NO_DRAWS = np.zeros(0, np.int64)


class Budget:
    """`meter` runs the present term, and `retired` adds up the earlier ones."""

    def __init__(self, design: "Design") -> None:
        self.meter = design.new_meter()
        self.retired = np.zeros_like(self.meter)
        self.public = np.array([0, units.budget_units(design.campaign().budget, design.per_coin)])

    def total(self, field: int) -> int:
        """One field of the meter, over all terms."""
        return int(self.meter[field] + self.retired[field])

    def admit(self, noise: Noise, spend_bound: Callable[[], float]) -> None:
        """Let one more round be played, or refuse. `spend_bound` reads public facts only."""
        book = self.meter
        if book[RESERVED] and book[GRANT] < book[WORST_ROUND] and not book[STOPPED]:
            self._check_burst(spend_bound)
        needed = meter.draws_needed(book)
        if not meter.admit(book, noise.laplace(book[SCALE], needed) if needed else _NO_DRAWS):
            raise BudgetExhausted("The budget is used up. Call top_up() to go on with new money.")

    def _check_burst(self, spend_bound: Callable[[], float]) -> None:
        """Keep open decisions from tripping the stop, which would be final.

        They may hold most of what is surely left, and always a hundredth of the budget. A wrong
        bound can only strand money, since the meter still tests every grant.
        """
        book = self.meter
        budget, scale, wanted = int(book[BUDGET]), int(book[SCALE]), int(book[WORST_ROUND])
        wanted += int(book[RESERVED])
        if wanted <= max(budget // 100, 2 * scale):
            return
        if wanted + scale > 0.75 * (budget - meter.margin(book) - spend_bound()):
            raise BudgetReserved(
                "Open decisions hold the money that is surely left. Try again when some of them "
                "have closed."
            )

    def top_up(self, design: "Design", amount: float) -> bool:
        """Add money, and say whether that began a new term."""
        added = units.budget_units(amount, design.per_coin)
        if self.total(BUDGET) + added > units.MOST_UNITS:
            most = units.coins(units.MOST_UNITS, design.per_coin)
            raise InvalidInput(
                f"amount would take the budget past {most:g}, the most that this campaign can "
                "count. Start a new campaign."
            )
        if not (self.meter[STOPPED] and design.exposure):
            meter.add_money(self.meter, added)
            self.public[SPENDABLE] += added
            return False
        # The leftover is an exact cost, and testing the old spend again would charge its people
        # twice. So the new term has only the new money, and counts only new decisions.
        drawn = int(self.meter[meter.THRESHOLDS])
        design.check_enough(amount, "amount", drawn)
        self.retired[[BUDGET, SPENT, RESERVED]] += self.meter[[BUDGET, SPENT, RESERVED]]
        meter.restart(self.meter, added)
        self.public += 1, units.budget_units(amount - design.stranded(drawn), design.per_coin)
        return True
