"""What open decisions hold, their worst cost or their expected one, and so what a test asks for.

The stop's proof leaves the size of a grant free, as long as it follows from public facts.
"""

from math import ceil, log
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quietarm.money import meter
from quietarm.money.meter import BUDGET, RESERVED, SCALE, SPENT, TAIL, WORST_ROUND
from quietarm.money.outlook import Outlook, Usage
from quietarm.money.terms import BudgetTerms
from quietarm.money.units import MOST_UNITS

if TYPE_CHECKING:
    from quietarm.money.budget import Budget


class GrantRequest(NamedTuple):
    """A test of the meter: what counts as `held` in it, and the grant that a pass gives."""

    held: int
    money: int = 0
    decisions: int = 0


class Reserves:
    """Each open decision holds its largest cost, which makes the budget a hard cap."""

    expected = False

    def __init__(self, overspend_chance: float) -> None:
        self._chance = overspend_chance / 2  # the other half is for the stop's threshold

    def outlook(self, usage: Usage) -> Outlook:
        """What decisions will probably cost."""
        return Outlook(usage, self._chance)

    def fitting(self, uses: np.ndarray, money: float, usage: Usage, terms: BudgetTerms) -> int:
        """How many more decisions fit into this money, along with these uses."""
        left = terms.units(money) - sum(map(int.__mul__, uses.tolist(), usage.largest.tolist()))
        dearest = sum(np.sort(usage.largest * usage.offered)[-usage.together :].tolist())
        return max(left, 0) // max(min(dearest, terms.worst_round), 1)

    def held(self, budget: "Budget") -> float:
        """The money that the present term's open decisions hold."""
        return budget.terms.coins(budget.meter[RESERVED])

    def request(self, budget: "Budget", wanted: int) -> GrantRequest | None:
        """The test for some of the next `wanted` decisions, or None to wait for money to return.

        A failed test is final. So open decisions may hold most of what is surely left, and always
        a hundredth of the budget, but no more. A wrong bound can only strand money.
        """
        state, terms = budget.meter, budget.terms
        reserved, worst, scale = state.item(RESERVED), terms.worst_round, state.item(SCALE)
        least, extra = max(state.item(BUDGET) // 100, 2 * scale), 0
        # Where every decision holds the worst cost, or a test is free, a larger grant is asked for.
        ahead = budget.spend.holds_alike or not scale
        if wanted > 1 or ahead or (reserved and reserved + worst > least):
            private = terms.exposed is not None
            spent = budget.spend.bound() * terms.per_coin if private else float(state[SPENT])
            left = state.item(BUDGET) - meter.margin(state) - spent
            room = max(least, 0.75 * left - scale)
            if reserved and reserved + worst > room:
                return None
            free = int(room - reserved)
            if room > least or budget.spend.holds_alike:
                extra = max(min(wanted, free // worst) - 1, 0) * worst
            if ahead:
                extra = max(extra, (free - 2 * scale) // 16)
        # The exact stop admits whoever fits, so its test is about the next decision alone.
        return GrantRequest(reserved + extra * bool(scale), money=worst + scale + extra)


class ExpectedReserves(Reserves):
    """Open decisions hold a bound on their total cost that very probably holds."""

    expected = True

    def fitting(self, uses: np.ndarray, money: float, usage: Usage, terms: BudgetTerms) -> int:
        """How many more decisions fit into this money, along with these uses."""
        return self.outlook(usage).room(uses, money)

    def held(self, budget: "Budget") -> float:
        """The money that the present term's open decisions hold."""
        return self.outlook(usage := budget.usage()).bound(usage.open)

    def request(self, budget: "Budget", wanted: int) -> GrantRequest | None:
        """The test for as many decisions as is convenient, or None to wait for money to return."""
        state, terms, usage = budget.meter, budget.terms, budget.usage()
        outlook, usual = self.outlook(usage), state.item(WORST_ROUND) + state.item(SCALE)
        held = outlook.bound(usage.open)
        # The stop leaves its margin less ρ unspent, and that covers part of the doubt.
        scales = max(abs(state[TAIL]) / 1e6 + log(outlook.chance), 0.0)
        covered = min(scales * terms.coins(state[SCALE]), held - outlook.likely(usage.open))
        spent = least = terms.coins(state[SPENT])
        if terms.exposed is not None:
            spent, least = outlook.bound(usage.closed), outlook.sure(usage.closed)
        left = terms.coins(state[BUDGET] - meter.margin(state) - 3 * usual) - spent - held + covered
        # A failed test is final. So wait instead, if much of what is held may yet come back.
        doubtful = max(terms.coins(state[BUDGET]) / 100, 2 * (spent - least))
        if left < 0 and held - outlook.sure(usage.open) > min(doubtful, terms.budget / 16):
            return None
        count = max(outlook.room(usage.open, held + max(left / 8, terms.coins(usual))), 1)
        needed = min((outlook.bound(usage.open, count) - covered) * terms.per_coin, MOST_UNITS)
        return GrantRequest(max(ceil(needed) - usual, 0), decisions=count)
