"""A running campaign's money: who may be admitted, what is held for them, and top-ups."""

from collections.abc import Callable, Mapping

import numpy as np

from quietarm.errors import BudgetExhausted, BudgetReserved, InvalidInput
from quietarm.money import meter, units
from quietarm.money.meter import BUDGET, GRANT, RESERVED, SCALE, SPENT, STOPPED, WORST_ROUND
from quietarm.money.terms import BudgetTerms
from quietarm.privacy.noise import Noise

_TERM, _SPENDABLE = range(2)
_NO_DRAWS = np.zeros(0, np.int64)


class Budget:
    """Admits decisions, holds their largest cost, and books what they did cost, in money units.

    A top-up after the stop begins a new *term*. `meter` runs the present one, and `retired` adds
    up the earlier ones.
    """

    def __init__(self, terms: BudgetTerms) -> None:
        self.terms, self.meter = terms, terms.new_meter()
        self.retired = np.zeros_like(self.meter)
        self.public = np.array([0, terms.units(terms.budget - terms.stranded())])

    @property
    def term(self) -> int:
        """The number of the present term."""
        return self.public.item(_TERM)

    @property
    def amount(self) -> float:
        """The budget with its top-ups."""
        return self.terms.coins(self.meter[BUDGET] + self.retired[BUDGET])

    @property
    def spendable(self) -> float:
        """The part of the budget that can be expected to be spent."""
        return self.terms.coins(self.public[_SPENDABLE])

    @property
    def stopped(self) -> bool:
        """Whether the campaign has stopped for lack of money."""
        return bool(self.meter[STOPPED])

    def admit(self, noise: Noise, spend_bound: Callable[[], float]) -> None:
        """Let one more round be played, or refuse.

        `spend_bound` gives what the closed decisions of this term have very probably cost at most.
        It must read releases and public facts only.
        """
        state = self.meter
        if state[RESERVED] and state[GRANT] < state[WORST_ROUND] and not state[STOPPED]:
            self._check_burst(spend_bound)
        needed = meter.draws_needed(state)
        if not meter.admit(state, noise.laplace(state[SCALE], needed) if needed else _NO_DRAWS):
            raise BudgetExhausted("The budget is used up. Call top_up() to go on with new money.")

    def _check_burst(self, spend_bound: Callable[[], float]) -> None:
        """Keep open decisions from tripping the stop, which would be final.

        They may hold most of what is surely left, and always a hundredth of the budget. A wrong
        bound can only strand money, since the meter still tests every grant.
        """
        state, terms = self.meter, self.terms
        budget, scale = int(state[BUDGET]), int(state[SCALE])
        wanted = int(state[WORST_ROUND]) + int(state[RESERVED])
        if wanted <= max(budget // 100, 2 * scale):
            return
        spent = state[SPENT] if terms.exposed is None else spend_bound() * terms.per_coin
        if wanted + scale > 0.75 * (budget - meter.margin(state) - float(spent)):
            raise BudgetReserved(
                "Open decisions hold the money that is surely left. Try again when some of them "
                "have closed."
            )

    def meter_of(self, term: int) -> np.ndarray:
        """The meter on which a decision of this term is settled."""
        return self.meter if term == self.public.item(_TERM) else self.retired

    def exact(self, held: int = 0, costs: np.ndarray = _NO_DRAWS) -> tuple[float, float]:
        """What is spent and reserved, once `costs` have replaced `held` units of reservations.

        Neither figure is private.
        """
        whole, terms = self.meter + self.retired, self.terms
        spent = whole[SPENT] + units.total_units(costs.astype(float), terms.per_coin)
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
        terms.check_enough(amount, "amount", drawn)
        self.retired[[BUDGET, SPENT, RESERVED]] += self.meter[[BUDGET, SPENT, RESERVED]]
        meter.restart(self.meter, added)
        self.public += 1, terms.units(amount - terms.stranded(drawn))
        return True

    def widen(self, terms: BudgetTerms) -> None:
        """Move to terms whose rounds may be dearer, unless the money is too little for them."""
        amount, drawn = terms.coins(self.meter[BUDGET]), int(self.meter[meter.THRESHOLDS])
        terms.check_enough(amount, "With these arms, the budget", drawn)
        meter.widen(self.meter, terms.worst_round, terms.stop_scale)
        self.terms = terms

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"meter": self.meter, "retired": self.retired, "public": self.public}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.meter, self.retired, self.public = state["meter"], state["retired"], state["public"]
