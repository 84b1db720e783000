"""A running campaign's money: who is admitted, the operator's changes, and the books."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from quietarm.errors import (
    BudgetExhausted,
    BudgetReserved,
    InvalidInput,
    QuietarmError,
    QuietarmWarning,
)
from quietarm.money import funds, meter, units
from quietarm.money.funds import ALLOWED, GRANTED, MOST_HELD, SPENDABLE, TERM, Funds
from quietarm.money.meter import BUDGET, GRANT, RESERVED, SCALE, SPENT, STOPPED
from quietarm.money.outlook import Usage
from quietarm.money.pacer import Pacer, Shortage
from quietarm.money.reserves import GrantRequest, Reserves
from quietarm.money.spend import Spend, SpendEstimate
from quietarm.money.terms import BudgetTerms
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise

_NO_DRAWS = np.zeros(0, np.int64)
_MANY_UNFUNDED = 1000
_CAME_BEFORE = (
    "their people had had all the visits that the guarantee covers. To serve people who come back, "
    'start with per_person={"cost": ...}, the most that one may cost in all.'
)
_BOOKINGS = (
    "the late costs, refunds and cuts that the operator made, and that the books allowed them"
)


class Budget:
    """Admits decisions, and keeps the books in money units. `funds` holds and settles.

    A top-up after the stop begins a new *term*. `meter` runs the present one, and `retired` adds
    up the earlier ones. Late costs, less refunds, are `booked`: they come off the meter's budget,
    as the stop allows for any public amount, and count as spent in the operator's books.
    """

    def __init__(self, terms: BudgetTerms, spend: Spend, pacer: Pacer, reserves: Reserves) -> None:
        self.terms, self.spend, self.pacer, self.reserves = terms, spend, pacer, reserves
        self.meter = terms.new_meter()
        self.retired = np.zeros_like(self.meter)
        self.counts = np.zeros(funds.AT_OWN_CAP + 1, np.int64)
        self.counts[SPENDABLE] = terms.units(terms.budget - terms.stranded())
        self.booked = np.zeros(2, np.int64)  # the net amount, and the number of bookings and cuts
        self.earlier_uses = np.zeros(0, np.int64)  # each line's, when the present term began

    @property
    def amount(self) -> float:
        """The budget with its top-ups."""
        return self.terms.coins(self.meter[BUDGET] + self.retired[BUDGET] + self.booked[0])

    @property
    def cap(self) -> float | None:
        """The same, or None where there are costs but no budget."""
        return self.amount if self.terms.capped else None

    @property
    def spendable(self) -> float:
        """The part of the budget that can be expected to be spent."""
        return self.terms.coins(self.counts[SPENDABLE])

    @property
    def stopped(self) -> bool:
        """Whether the campaign has stopped for lack of money."""
        return bool(self.meter[STOPPED])

    @property
    def unfunded(self) -> tuple[int, int]:
        """How many got the control for want of money, and how many of them while it was held."""
        return self.counts.item(funds.UNFUNDED), self.counts.item(funds.UNFUNDED_WHILE_HELD)

    @property
    def refused(self) -> int:
        """How many requests were refused for want of money, as there is no control."""
        return self.counts.item(funds.TURNED_AWAY)

    @property
    def most_held(self) -> float:
        """The most that decisions have lately asked to hold, under a hard cap."""
        return self.terms.coins(self.counts[MOST_HELD])

    @property
    def test_scale(self) -> int:
        """The scale of the noise in each test, in money units."""
        tests = self.terms.tests
        return max(
            self.meter.item(SCALE), math.ceil(tests.scale * self.terms.per_coin) if tests else 0
        )

    def went_without(self) -> dict[str, int]:
        """The other counts of people who got less than the policy wanted. For the operator only."""
        counts = self.counts[[funds.RATIONED, funds.RETURNED, funds.AT_OWN_CAP]].tolist()
        return dict(zip(("rationed", "returned", "at_own_cap"), counts, strict=True))

    def funds(self) -> Funds:
        """The arrays that kernels work on, until the state or the arms are replaced."""
        terms, flat = self.terms, self.spend.flat
        holds = terms.largest_costs * (not flat)
        money = terms.worst_round * flat, float(terms.worst_cost), terms.per_coin
        books = self.meter, self.retired, self.counts, holds, *self.spend.arrays()
        return Funds._make([*books, *money, self.reserves.expected])

    def usage(self) -> Usage:
        """The funded decisions so far, and what releases say of their costs."""
        return self.spend.usage(self)

    def estimate(self, overtaken: int, *, closed: bool) -> SpendEstimate:
        """What `Spend.estimate` gives, with late costs and less refunds."""
        value, *ends = self.spend.estimate(self, overtaken, closed=closed)
        most = math.inf if self.reserves.expected or self.booked[1] else self.amount
        booked = self.terms.coins(self.booked[0])
        middle, low, high = (max(min(x, most) + booked, 0.0) for x in (value or 0.0, *ends))
        return None if value is None else middle, low, high

    def admit(self, wanted: int, noise: Noise) -> Shortage | None:
        """Take a step towards a grant for the next `wanted` decisions, or say why there is none."""
        if self.stopped:
            return Shortage.STOPPED
        counts, spend = self.counts, self.spend
        if not counts[ALLOWED]:
            counts[ALLOWED], cause = self.pacer.allowance(self)
            # The step asks again if it needs a grant.
            return None if counts[ALLOWED] or spend.measure(self, noise, urgent=True) else cause
        if not self._has_grant():
            spend.measure(self, noise, urgent=False)
            if (request := self.reserves.request(self, min(wanted, counts.item(ALLOWED)))) is None:
                return None if spend.measure(self, noise, urgent=True) else Shortage.HELD
            self._test(request, noise)
        elif not self.reserves.expected:
            meter.admit(self.meter, _NO_DRAWS)  # the hard cap
        return Shortage.STOPPED if self.stopped else None

    def refuses(self) -> bool:
        """Whether `admit` is sure to refuse. Asking changes nothing."""
        if self.stopped or not self.terms.worst_round:
            return self.stopped
        short = not self.counts[ALLOWED] and not self.pacer.allowance(self)[0]
        short = short or (not self._has_grant() and self.reserves.request(self, 1) is None)
        return short and not self.spend.can_measure(self, urgent=True)

    def covers(self, count: int) -> bool:
        """Whether so many decisions are sure to be funded, whatever is chosen for them."""
        worst, counts = self.terms.worst_round, self.counts
        granted = counts[GRANTED] if self.reserves.expected else self.meter[GRANT] // (worst or 1)
        exact = self.terms.stop is None and not self.reserves.expected  # whose grants promise less
        sure = not exact or self.counts[funds.FUNDED] + count <= self.meter[BUDGET] // (worst or 1)
        limited = self.pacer.limits and counts[ALLOWED] < count
        return not worst or bool(granted >= count and sure and not limited)

    def _has_grant(self) -> bool:
        if self.reserves.expected:
            return self.counts.item(GRANTED) > 0
        return self.meter.item(GRANT) >= self.terms.worst_round

    def _test(self, request: GrantRequest, noise: Noise) -> None:
        state = self.meter
        reserved, debt = state.item(RESERVED), min(state.item(GRANT), 0)
        state[RESERVED], state[GRANT] = request.held, 0
        needed = meter.draws_needed(state)
        draws = noise.laplace(state[SCALE], needed) if needed else _NO_DRAWS
        if needed and self.terms.tests:
            draws = np.concatenate((noise.laplace(self.test_scale, 1), draws[1:]))
        passed = meter.admit(state, draws)
        state[RESERVED], state[GRANT] = reserved, request.money if passed else debt
        self.counts[GRANTED] = request.decisions * passed

    def count_refused(self, count: int, cause: Shortage, *, given_control: bool) -> None:
        """Count people for whom there was no money."""
        counts = self.counts
        if self.spend.flat:
            self.note_asked(count * self.terms.worst_round)
        if given_control:
            counts[funds.UNFUNDED] += count
            counts[funds.UNFUNDED_WHILE_HELD] += count * (cause is Shortage.HELD)
        else:
            counts[funds.TURNED_AWAY] += count

    def note_asked(self, more: int) -> None:
        """Note that decisions would hold so many more money units."""
        asked = min(self.spend.held(self) + more, 2**62)
        self.counts[MOST_HELD] = max(self.counts.item(MOST_HELD), asked)

    def error(self, cause: Shortage) -> QuietarmError:
        """What a caller is told, where there is no control to give instead."""
        if cause is Shortage.STOPPED:
            return BudgetExhausted("The budget is used up. Call top_up() to go on with new money.")
        if cause is Shortage.DAY_USED:
            return BudgetReserved(f"Today's budget is used up. Try again at {self.pacer.tomorrow}.")
        if cause is Shortage.AHEAD_OF_PACE:
            return BudgetReserved(
                "Spending is ahead of the pace that lasts until the end. Try again later."
            )
        return BudgetReserved(
            "Open decisions hold the money that is surely left. Try again when some of them "
            'have closed. If few offers are taken up, start with reserve="expected".'
        )

    def arrive(self, now: float) -> None:
        """Take the time of a request, which may begin a new day."""
        if self.pacer.begins_day(now, self):
            self.counts[ALLOWED] = 0

    def target(self, decisions: int) -> float:
        """The pacer's money for each further person. What was held before now counts for half."""
        target = self.pacer.target(self, decisions)
        self.counts[MOST_HELD] //= 2
        return target

    def drop_grants(self) -> None:
        """Have the next decision looked at afresh, because the money, arms or dates changed."""
        self.counts[[ALLOWED, GRANTED]] = 0

    def exact(self, settled: int = 0, paid: int = 0) -> tuple[float, float, float]:
        """The money spent, that held, and the most that open decisions can cost. None is private.

        Answers that wait for their deadline have `settled` some reserved units, and `paid` others.
        """
        whole, terms = self.meter + self.retired, self.terms
        spent = terms.coins(whole[SPENT] + self.booked[0] + paid)
        held = worst = terms.coins(whole[RESERVED] - settled)
        if terms.known_costs:
            return terms.coins(whole[SPENT] + whole[RESERVED] + self.booked[0]), 0.0, 0.0
        if self.reserves.expected:  # The reserve is for all open decisions, answered or not.
            held = self.reserves.held(self) + terms.coins(self.retired[RESERVED])
            held = min(max(held - terms.coins(paid), 0.0), worst)
        return spent, held, worst

    def top_up(self, amount: float) -> None:
        """Add money."""
        terms = self.terms
        added = terms.units(amount)
        if int(self.meter[BUDGET] + self.retired[BUDGET]) + added > units.MOST_UNITS:
            raise InvalidInput(
                f"amount would take the budget past {terms.coins(units.MOST_UNITS):g}, the most "
                "that this campaign can count. Start a new campaign."
            )
        if not self.stopped or terms.exposed is None:
            meter.add_money(self.meter, added)
            self.counts[SPENDABLE] += added
            return
        if terms.one_term:
            raise InvalidInput(
                "This campaign has stopped, and new money would spend more privacy on the people "
                'who came back. Start a new one. With reserve="expected", that can be topped up '
                "at any time."
            )
        # The leftover is an exact cost, and testing the old spend again would charge its people
        # twice. So the new term has only the new money, and counts only new decisions.
        drawn = int(self.meter[meter.THRESHOLDS])
        if debt := max(-self.meter.item(GRANT), 0):
            amount, added = terms.coins(added - debt), added - debt
        terms.check_enough(
            amount, "amount, less recent late costs and cuts," if debt else "amount", drawn
        )
        self.meter[BUDGET] += debt
        self.retired[[BUDGET, SPENT, RESERVED]] += self.meter[[BUDGET, SPENT, RESERVED]]
        meter.restart(self.meter, added)
        self.counts[[TERM, SPENDABLE]] += 1, terms.units(amount - terms.stranded(drawn))
        self.earlier_uses = self.spend.uses(self)
        self.spend.begin_term()

    def book(self, amount: float) -> None:
        """Enter a cost that no feedback reported, or with a negative amount a refund."""
        size = units.cost_units(abs(amount), self.terms.per_coin)
        if abs(self.booked.item(0)) + size >= units.MOST_UNITS:
            raise InvalidInput(f"amount is {abs(amount):g}, more than this campaign can count.")
        self.booked += (size if amount > 0 else -size), 1
        self._take_away(size if amount > 0 else -size)

    def lower(self, to: float) -> None:
        """Make the whole budget this much."""
        whole = self.meter[BUDGET] + self.retired[BUDGET] + self.booked[0]
        self.booked[1] += 1
        self._take_away(max(int(whole) - self.terms.units(to), 0))

    def _take_away(self, amount: int) -> None:
        # The grant shrinks too, so the cap is still never reached without a test. Below zero it is
        # a debt, which a top-up pays first and a test that passes clears.
        state = self.meter
        state[[BUDGET, GRANT]] -= amount
        self.counts[SPENDABLE] = max(self.counts[SPENDABLE] - amount, 1)
        if amount < 0 and self.terms.exposed is None:
            state[STOPPED] = 0

    def widen(self, terms: BudgetTerms) -> None:
        """Move to terms whose rounds may be dearer, unless the money is too little for them."""
        amount, drawn = terms.coins(self.meter[BUDGET]), int(self.meter[meter.THRESHOLDS])
        terms.check_enough(amount, "With these arms, the budget", drawn)
        meter.widen(self.meter, terms.worst_round, terms.stop_scale)
        self.terms = terms

    def _topped_up(self) -> BudgetTerms:
        return replace(self.terms, budget=max(self.amount, self.terms.budget))

    def clause(self) -> Clause:
        """What the stop, and the operator's changes, add to the guarantee."""
        stop = self._topped_up().clause()
        return replace(stop, not_covered=stop.not_covered + (_BOOKINGS,) * bool(self.booked[1]))

    def warnings(self) -> list[str]:
        """What to do, if the stop strands much money, or many people go without."""
        found = [warning] if (warning := self._topped_up().warning()) else []
        counts = self.counts.tolist()
        remedy = "Lower expected_cost" if self.reserves.expected else 'Use reserve="expected"'
        remedy += " in the next campaign if few offers are taken up, or shorten the deadline."
        if (count := counts[funds.UNFUNDED_WHILE_HELD]) >= _MANY_UNFUNDED:
            found.append(
                f"{count:,} people got the control because open decisions held the money. {remedy}"
            )
        elif (count := counts[funds.RATIONED]) >= max(_MANY_UNFUNDED, counts[funds.FUNDED] / 5):
            found.append(
                f"Lists of {count:,} people got fewer offers than planned, because open decisions "
                f"held the money. {remedy}"
            )
        by_day = counts[funds.UNFUNDED] - counts[funds.UNFUNDED_WHILE_HELD]
        if (
            self.pacer.daily
            and by_day >= _MANY_UNFUNDED
            and not (self.reserves.expected or self.stopped)
        ):
            found.append(
                f"{by_day:,} people got the control because the day's budget counts decisions at "
                'their worst. Use reserve="expected" in the next campaign to spend more of it.'
            )
        if counts[funds.RETURNED]:
            found.append(f"Some visits got the control because {_CAME_BEFORE}")
        return found

    def warn_of_returning(self) -> None:
        """Tell the caller, the first time that someone goes without for having come before."""
        if self.terms.worst_round and not self.counts[funds.RETURNED]:
            message = f"Some visits get the control because {_CAME_BEFORE}"
            warnings.warn(message, QuietarmWarning, stacklevel=6)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        books = {"meter": self.meter, "retired": self.retired, "booked": self.booked}
        books |= {"budget.counts": self.counts, "budget.earlier_uses": self.earlier_uses}
        return books | self.spend.state() | self.pacer.state()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.meter, self.retired, self.booked = state["meter"], state["retired"], state["booked"]
        self.counts, self.earlier_uses = state["budget.counts"], state["budget.earlier_uses"]
        self.spend.restore(state)
        self.pacer.restore(state)
