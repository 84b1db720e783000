"""What open decisions hold, their worst cost or their expected one, and so what a test asks for.

The stop's proof leaves the size of a grant free, as long as it follows from public facts.
"""

from math import ceil, inf, log
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quietarm.money import meter
from quietarm.money.meter import BUDGET, RESERVED, SCALE, SPENT, TAIL, WORST_ROUND
from quietarm.money.outlook import Outlook, Usage
from quietarm.money.terms import BudgetTerms
from quietarm.money.units import MOST_UNITS

if TYPE_CHECKING:
    from quietarm.money.budget import Budget

_SET_ASIDE = 0.06  # the largest share of the money that pacing gives up to holds
_DOUBTFUL = 50  # A day's bound is set for a chance this many times smaller, where costs are fitted.


class GrantRequest(NamedTuple):
    """A test of the meter: what counts as `held` in it, and the grant that a pass gives."""

    held: int
    money: int = 0
    decisions: int = 0


class Reserves:
    """Each open decision holds its largest cost, which makes the budget a hard cap."""

    expected = False

    def __init__(self, overspend_chance: float, *, fitted: bool = False) -> None:
        """Where costs are `fitted` to features, the policy seeks out any that seem too low."""
        self._day_chance = overspend_chance / 2 / (_DOUBTFUL if fitted else 1)
        self.chance = overspend_chance / 2  # the other half is for the stop's threshold

    def outlook(self, usage: Usage) -> Outlook:
        """What decisions will probably cost."""
        return Outlook(usage, self.chance)

    def day_outlook(self, usage: Usage) -> Outlook:
        """The same, for one day's decisions."""
        return Outlook(usage, self._day_chance)

    def fitting(self, money: float, usage: Usage, terms: BudgetTerms) -> int:
        """How many more decisions fit into a day's money, along with the `uses`."""
        used = sum(map(int.__mul__, usage.uses.tolist(), usage.largest.tolist()))
        dearest = sum(np.sort(usage.largest * usage.offered)[-usage.together :].tolist())
        return max(terms.units(money) - used, 0) // max(min(dearest, terms.worst_round), 1)

    def held(self, budget: "Budget") -> float:
        """The money that the present term's open decisions hold."""
        return budget.terms.coins(budget.meter[RESERVED])

    def set_aside(self, budget: "Budget") -> float:
        """The money that will still be held at the end, and so cannot be planned for."""
        if budget.terms.known_costs:
            return 0.0
        held = max(budget.most_held, budget.terms.coins(budget.spend.held(budget)))
        return min(held / 2, _SET_ASIDE * budget.spendable)

    def _room(self, budget: "Budget") -> tuple[int, float, float]:
        """What open decisions hold, what they may hold, and the least that this can be.

        A failed test is final. So they may hold most of what is surely left, and always a little,
        but no more. A wrong bound can only strand money.
        """
        state, terms, scale = budget.meter, budget.terms, budget.test_scale
        held, private = budget.spend.held(budget), terms.exposed is not None
        spent = budget.spend.bound() * terms.per_coin if private else float(state[SPENT])
        if terms.known_costs:  # None of it comes back, so there is nothing to wait for.
            spent, held = spent + held, 0
        least = max(state.item(BUDGET) // (33 if terms.tests else 100), 2 * scale)
        left = state.item(BUDGET) - meter.margin(state) - spent
        return held, max(least, 0.75 * left - scale), least

    def list_room(self, budget: "Budget", noise: float) -> float:
        """The money that a list may be expected to hold, if its total has this much noise."""
        if budget.terms.known_costs:
            return inf
        held, room, _ = self._room(budget)
        free = (room - held) / budget.terms.per_coin
        return max(free / 1.6, free - 3 * noise)

    def request(self, budget: "Budget", wanted: int) -> GrantRequest | None:
        """The test for some of the next `wanted` decisions, or None to wait for money to return."""
        state, spend, worst = budget.meter, budget.spend, budget.terms.worst_round
        reserved, scale, extra = state.item(RESERVED), state.item(SCALE), 0
        # Where every decision draws the worst cost, or a test is free, a larger grant is asked for.
        ahead = spend.private_arms or not scale
        if wanted > 1 or ahead or reserved:
            held, room, least = self._room(budget)
            if held and held + worst > room:
                return None
            free = int(room - held)
            if spend.private_arms and not spend.flat:  # Decisions hold far less than they draw.
                free = int(room - held - least * bool(scale)) // 4
                extra = max(min(wanted * worst - worst, free), free // 4, budget.test_scale - scale)
            else:
                if room > least or spend.flat:
                    extra = max(min(wanted, free // worst) - 1, 0) * worst
                if ahead:
                    extra = max(extra, (free - 2 * scale) // 16)
        # The exact stop admits whoever fits, so its test is about the next decision alone.
        return GrantRequest(reserved + extra * bool(scale), money=worst + scale + extra)


class ExpectedReserves(Reserves):
    """Open decisions hold a bound on their total cost that very probably holds."""

    expected = True

    def fitting(self, money: float, usage: Usage, terms: BudgetTerms) -> int:
        """How many more decisions fit into a day's money, along with the `uses`."""
        return self.day_outlook(usage).room(usage.uses, money)

    def held(self, budget: "Budget") -> float:
        """The money that the present term's open decisions hold."""
        return self.outlook(usage := budget.usage()).bound(usage.open)

    def set_aside(self, budget: "Budget") -> float:
        """What is held beyond the likely cost, and will therefore never be spent."""
        outlook = self.outlook(usage := budget.usage())
        doubt = outlook.bound(usage.open) - outlook.sure(usage.open) - self._covered(budget)
        return min(max(doubt, 0.0), _SET_ASIDE * budget.spendable)

    def _covered(self, budget: "Budget") -> float:
        """The stop leaves its margin less ρ unspent, and that covers part of the doubt."""
        scales = max(abs(budget.meter[TAIL]) / 1e6 + log(self.chance), 0.0)
        return scales * budget.terms.coins(budget.meter[SCALE])

    def _left(self, budget: "Budget", usage: Usage, outlook: Outlook) -> tuple[float, float]:
        """The money that a test will very probably find unspent, and the doubt about it."""
        state, terms = budget.meter, budget.terms
        spent = least = terms.coins(state[SPENT])
        if terms.exposed is not None:
            spent, least = outlook.bound(usage.closed), outlook.sure(usage.closed)
        step = state.item(WORST_ROUND) + budget.test_scale
        left = terms.coins(state[BUDGET] - meter.margin(state) - 3 * step) - spent
        return left - usage.caution * bool(terms.exposed), spent - least

    def list_room(self, budget: "Budget", noise: float) -> float:
        """The money that a list may be expected to hold, if its total has this much noise."""
        outlook = self.outlook(usage := budget.usage())
        left = self._left(budget, usage, outlook)[0] + self._covered(budget)
        return outlook.money_room(usage.open, left, noise)

    def request(self, budget: "Budget", wanted: int) -> GrantRequest | None:
        """The test for as many decisions as is convenient, or None to wait for money to return."""
        state, terms, usage = budget.meter, budget.terms, budget.usage()
        outlook, usual = self.outlook(usage), state.item(WORST_ROUND) + state.item(SCALE)
        held = outlook.bound(usage.open)
        covered = min(self._covered(budget), held - outlook.likely(usage.open))
        left, doubt = self._left(budget, usage, outlook)
        left += covered - held
        # A failed test is final. So wait instead, if much of what is held may yet come back.
        doubtful = max(terms.coins(state[BUDGET]) / 100, 2 * doubt)
        if budget.spend.private_arms and terms.exposed:  # Their doubt is in `caution`.
            doubtful = inf
        if left < 0 and held - outlook.sure(usage.open) > min(doubtful, terms.budget / 16):
            return None
        step = terms.coins(state.item(WORST_ROUND) + budget.test_scale)
        count = max(outlook.room(usage.open, held + max(left / 8, step)), 1)
        needed = min((outlook.bound(usage.open, count) - covered) * terms.per_coin, MOST_UNITS)
        return GrantRequest(max(ceil(needed) - usual, 0), decisions=count)
