"""Keeping each site's price of money in line with its target, from releases alone."""

from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import SpendReport
from quietarm.algorithms.logistic.policy.fitting import LogisticFit
from quietarm.algorithms.logistic.policy.pricing import PRICE_SPREAD, PricedPeople, made_up_people
from quietarm.algorithms.logistic.releases import CostModel
from quietarm.constraints import Constraint

# A site's record: the money a person that it aims at; the released running total and the decisions
# behind it; recent spend, as released and as planned; and the noise in a release.
_TARGET, _SPENT, _COUNTED, _RECENT, _RECENT_PLAN, _NOISE = range(6)
# Spending counts for a half after this many reports.
_MEMORY = 1.5
# The plan is trusted until this many of the dearest offer have been spent against it, and this many
# deviations of a release's noise.
_TRUST, _TRUST_IN_NOISE = 15, 4


class Pricer:
    """Holds each site's `prices`, one for each voter. `active` says which arms are not paused."""

    def __init__(
        self, costs: CostModel, sites: int, constraint: Constraint | None, least_price: float
    ) -> None:
        self.prices = np.zeros((sites, len(PRICE_SPREAD)))
        self.active = np.ones((sites, len(costs.fixed)), bool)
        self._records = np.zeros((sites, 6))
        self._constraint, self._least_price = constraint, least_price
        self._trust = _TRUST * float(np.sum(costs, axis=0).max()) + 1e-300
        self._samples: dict[int, PricedPeople] = {}

    def aim(self, site: int, target: float, report: SpendReport, active: Any) -> None:
        """Take a new target, and learn how far spending has been from the plan."""
        record, (spent, counted, planned_from, noise) = self._records[site], report
        if counted > record[_COUNTED]:
            if np.isfinite(planned := planned_from(int(record[_COUNTED]))):
                record[[_RECENT, _RECENT_PLAN]] *= 0.5 ** (1 / _MEMORY)
                record[[_RECENT, _RECENT_PLAN]] += spent - record[_SPENT], planned
            record[[_SPENT, _COUNTED]] = spent, counted
        record[[_TARGET, _NOISE]], self.active[site] = (target, noise), active

    def ratio(self, site: int) -> float:
        """How many times its plan a site has lately spent."""
        recent, planned, noise = self._records[site, _RECENT:].tolist()
        trust = max(self._trust, _TRUST_IN_NOISE * noise)
        return (max(recent, 0) + trust) / (planned + trust)

    def reprice(
        self, site: int, circle: int, fitted: LogisticFit, voters: np.ndarray, seed: int
    ) -> tuple[PricedPeople, float]:
        """Set a site's price for the voters that it has now. Gives it, with whom it was set on."""
        if circle not in self._samples or self._samples[circle].fitted is not fitted:
            rows = made_up_people(fitted, np.random.default_rng(seed))
            self._samples[circle] = PricedPeople(fitted, voters, rows)
        people, target = self._samples[circle], self._records[site, _TARGET] / self.ratio(site)
        price = people.price(target, self.active[site], self._constraint)
        return people, self.set_price(site, people, price)

    def set_price(self, site: int, people: PricedPeople, price: float) -> float:
        """Use this price until the next `reprice`, or the least at which offers pay. Gives it."""
        price = max(price, people.paying_price(self._least_price))
        self.prices[site] = price * PRICE_SPREAD
        return price

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"prices": self.prices, "pacing": self._records, "priced": self.active}

    def restore(self, state: dict[str, Any]) -> None:
        """Take on what `state` gave."""
        self.prices[:], self._records[:] = state["prices"], state["pacing"]
        self.active[:] = state["priced"]
