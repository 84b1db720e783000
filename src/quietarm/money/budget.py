"""A running campaign's money: who may be admitted, what is held for them, and top-ups."""

from collections.abc import Callable, Mapping
from math import ceil, log

import numpy as np

from quietarm.errors import BudgetExhausted, BudgetReserved, InvalidInput, QuietarmError
from quietarm.money import meter, units
from quietarm.money.meter import BUDGET, GRANT, RESERVED, SCALE, SPENT, STOPPED, TAIL, WORST_ROUND
from quietarm.money.outlook import Outlook
from quietarm.money.terms import BudgetTerms
from quietarm.privacy.noise import Noise

_TERM, _SPENDABLE = range(2)
_NO_DRAWS = np.zeros(0, np.int64)


class Budget:
    """Admits decisions, holds their largest cost, and books what they did cost, in money units.

    A top-up after the stop begins a new *term*. `meter` runs the present one, and `retired` adds
    up the earlier ones. Late costs, less refunds, are `booked`: they come off the meter's budget,
    as the stop allows for any public amount, and count as spent in the operator's books.
    """

    def __init__(self, terms: BudgetTerms) -> None:
        self.terms, self.meter = terms, terms.new_meter()
        self.retired = np.zeros_like(self.meter)
        self.public = np.array([0, terms.units(terms.budget - terms.stranded())])
        self.booked = np.zeros(2, np.int64)  # the net amount, and the number of bookings and cuts

    @property
    def term(self) -> int:
        """The number of the present term."""
        return self.public.item(_TERM)

    @property
    def amount(self) -> float:
        """The budget with its top-ups."""
        return self.terms.coins(self.meter[BUDGET] + self.retired[BUDGET] + self.booked[0])

    @property
    def spendable(self) -> float:
        """The part of the budget that can be expected to be spent."""
        return self.terms.coins(self.public[_SPENDABLE])

    @property
    def stopped(self) -> bool:
        """Whether the campaign has stopped for lack of money."""
        return bool(self.meter[STOPPED])

    def admit_next(self, count: int, noise: Noise, spend_bound: Callable[[], float]) -> int:
        """How many of the next `count` rounds may be played, whatever is chosen for them.

        `spend_bound` gives what the closed decisions of this term have very probably cost at most.
        It must read releases and public facts only. With 0, `refusal` says why.
        """
        state, worst = self.meter, self.terms.worst_round
        budget, spent, reserved, grant, _, stopped, scale = state.tolist()[: SCALE + 1]
        if count == 1 and budget - spent - reserved >= grant >= worst and not stopped:
            return 1
        if stopped or not worst:
            return 0 if stopped else count
        if grant < worst:
            least, spare = max(budget // 100, 2 * scale), 1
            if count > 1 or (reserved and reserved + worst > least):
                room = self._room(spend_bound)
                if reserved and reserved + worst > room:
                    return 0
                # While much is surely left, one test serves a whole batch.
                spare = min(count, max(int(room - reserved) // worst, 1)) if room > least else 1
            if scale and not self._grant((spare - 1) * worst, noise):
                return 0
            grant = state.item(GRANT) if scale else spare * worst
        if not (fits := max(budget - spent - reserved, 0) // worst):  # the hard cap
            state[STOPPED] = 1
        return min(count, grant // worst, fits)

    def grant_expected(
        self, outlook: Outlook, unsettled: np.ndarray, settled: np.ndarray, noise: Noise
    ) -> int:
        """The same where open decisions hold their probable cost, for as many as is convenient.

        The meter's test is made with that public amount in place of their largest costs.
        """
        state, terms = self.meter, self.terms
        held, covered, left = self._expected_books(outlook, unsettled, settled)
        if left is None:
            return 0
        usual = state.item(WORST_ROUND) + state.item(SCALE)
        count = max(outlook.room(unsettled, held + max(left / 8, terms.coins(usual))), 1)
        wanted = min((outlook.bound(unsettled, count) - covered) * terms.per_coin, units.MOST_UNITS)
        largest, debt = state.item(RESERVED), min(state.item(GRANT), 0)
        state[[RESERVED, GRANT]] = max(ceil(wanted) - usual, 0), 0
        needed = meter.draws_needed(state)
        passed = meter.admit(state, noise.laplace(state[SCALE], needed) if needed else _NO_DRAWS)
        state[[RESERVED, GRANT]] = largest, 0 if passed else debt
        return count if passed else 0

    def _expected_books(
        self, outlook: Outlook, unsettled: np.ndarray, settled: np.ndarray
    ) -> tuple[float, float, float | None]:
        """What is held, the part that the margin covers, and what is left, or None to wait."""
        state, terms = self.meter, self.terms
        held, usual = outlook.bound(unsettled), state.item(WORST_ROUND) + state.item(SCALE)
        # The stop leaves its margin less ρ unspent, and that covers part of the doubt.
        scales = max(abs(state[TAIL]) / 1e6 + log(outlook.chance), 0.0)
        covered = min(scales * terms.coins(state[SCALE]), held - outlook.likely(unsettled))
        spent = least = terms.coins(state[SPENT])
        if terms.exposed is not None:
            spent, least = outlook.bound(settled), outlook.sure(settled)
        left = terms.coins(state[BUDGET] - meter.margin(state) - 3 * usual) - spent - held + covered
        # A failed test is final. So wait instead, if much of what is held may yet come back.
        doubtful = max(terms.coins(state[BUDGET]) / 100, 2 * (spent - least))
        waits = left < 0 and held - outlook.sure(unsettled) > min(doubtful, terms.budget / 16)
        return held, covered, None if waits else left

    def waits_expected(self, outlook: Outlook, unsettled: np.ndarray, settled: np.ndarray) -> bool:
        """Whether `grant_expected` would give nothing, and make no test."""
        return self._expected_books(outlook, unsettled, settled)[2] is None

    def waits(self, spend_bound: Callable[[], float]) -> bool:
        """The same for `admit_next`."""
        grant, reserved, worst = self.meter[[GRANT, RESERVED, WORST_ROUND]].tolist()
        return grant < worst and reserved > 0 and reserved + worst > self._room(spend_bound)

    def admit_alike(self, count: int, noise: Noise, spend_bound: Callable[[], float]) -> int:
        """Admit up to `count` decisions, reserve the dearest round for each, and say how many.

        The size of a grant may follow any public facts. So while much is surely left, one test
        asks for a large grant, and few are needed.
        """
        state, worst = self.meter, self.terms.worst_round
        if state.item(STOPPED) or not worst:
            return 0 if worst else count
        if admitted := min(count, max(state.item(GRANT), 0) // worst):
            meter.reserve(state, admitted * worst)
        if admitted == count:
            return count
        room = self._room(spend_bound) - state.item(RESERVED)
        if (more := min(count - admitted, max(int(room // worst), not state[RESERVED]))) == 0:
            return admitted
        if not state[SCALE]:  # the exact stop admits whoever fits
            fits = max(int(state[BUDGET] - state[SPENT] - state[RESERVED]), 0) // worst
            more, state[STOPPED] = min(more, fits), fits < more
        elif not self._grant(max((more - 1) * worst, (int(room) - 2 * state[SCALE]) // 16), noise):
            return admitted
        if more:
            meter.reserve(state, more * worst)
        return admitted + more

    def _grant(self, extra: int, noise: Noise) -> bool:
        """Test for the meter's usual grant and `extra` more, by holding that during the test."""
        state, debt = self.meter, min(self.meter.item(GRANT), 0)
        state[RESERVED] += extra
        passed = meter.admit(state, noise.laplace(state[SCALE], meter.draws_needed(state)))
        state[RESERVED] -= extra
        state[GRANT] = state[GRANT] + extra if passed else debt
        return bool(passed)

    def settle_alike(self, state: np.ndarray, costs: np.ndarray) -> None:
        """On one of the meters, replace such decisions' reservations by what they cost."""
        terms = self.terms
        meter.settle(
            state, len(costs) * terms.worst_round, units.total_units(costs, terms.per_coin)
        )

    def refusal(self) -> QuietarmError:
        """Why a decision was not admitted."""
        if self.stopped:
            return BudgetExhausted("The budget is used up. Call top_up() to go on with new money.")
        return BudgetReserved(
            "Open decisions hold the money that is surely left. Try again when some of them "
            'have closed. If few offers are taken up, start with reserve="expected".'
        )

    def _room(self, spend_bound: Callable[[], float]) -> float:
        """The most that open decisions may hold, lest they trip the stop, which would be final.

        They may hold most of what is surely left, and always a hundredth of the budget. A wrong
        bound can only strand money, since the meter still tests every grant.
        """
        state, terms = self.meter, self.terms
        budget, scale = int(state[BUDGET]), int(state[SCALE])
        spent = state[SPENT] if terms.exposed is None else spend_bound() * terms.per_coin
        left = budget - meter.margin(state) - float(spent)
        return max(budget // 100, 2 * scale, 0.75 * left - scale)

    def meter_of(self, term: int) -> np.ndarray:
        """The meter on which a decision of this term is settled."""
        return self.meter if term == self.public.item(_TERM) else self.retired

    def exact(self, held: int = 0, cost: int = 0) -> tuple[float, float]:
        """What is spent and reserved, once `cost` units have replaced `held` units of reservations.

        Neither figure is private.
        """
        whole, terms = self.meter + self.retired, self.terms
        spent = whole[SPENT] + self.booked[0] + cost
        return terms.coins(spent), terms.coins(whole[RESERVED] - held)

    def top_up(self, amount: float) -> bool:
        """Add money, and say whether that began a new term."""
        terms = self.terms
        added = terms.units(amount)
        if int(self.meter[BUDGET] + self.retired[BUDGET]) + added > units.MOST_UNITS:
            raise InvalidInput(
                f"amount would take the budget past {terms.coins(units.MOST_UNITS):g}, the most "
                "that this campaign can count. Start a new campaign."
            )
        if not self.stopped or terms.exposed is None:
            meter.add_money(self.meter, added)
            self.public[_SPENDABLE] += added
            return False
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
        self.public += 1, terms.units(amount - terms.stranded(drawn))
        return True

    def book(self, amount: float) -> None:
        """Enter a cost that no feedback reported, or with a negative amount a refund."""
        terms = self.terms
        size = units.cost_units(abs(amount), terms.per_coin)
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
        self.public[_SPENDABLE] = max(self.public[_SPENDABLE] - amount, 1)
        if amount < 0 and self.terms.exposed is None:
            state[STOPPED] = 0

    def widen(self, terms: BudgetTerms) -> None:
        """Move to terms whose rounds may be dearer, unless the money is too little for them."""
        amount, drawn = terms.coins(self.meter[BUDGET]), int(self.meter[meter.THRESHOLDS])
        terms.check_enough(amount, "With these arms, the budget", drawn)
        meter.widen(self.meter, terms.worst_round, terms.stop_scale)
        self.terms = terms

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {
            "meter": self.meter,
            "retired": self.retired,
            "public": self.public,
            "booked": self.booked,
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.meter, self.retired, self.public = state["meter"], state["retired"], state["public"]
        self.booked = state["booked"]
