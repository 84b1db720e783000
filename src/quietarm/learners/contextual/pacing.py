"""Keeping each site's price of money in line with its target, from releases alone."""

from typing import Any

import numpy as np

from quietarm.policies.contextual.fitting import Fit
from quietarm.policies.contextual.pricing import PRICE_SPREAD, Chooser, Market, best_arm
from quietarm.releases.moments import Costs

# A site's record: money a person that it aims at and that its price should bring; the released
# running total and the decisions behind it; and recent spend, as released and as planned.
_TARGET, _PLANNED, _SPENT, _COUNTED, _RECENT, _RECENT_PLAN = range(6)
# Spending counts for a half after this many reports.
_MEMORY = 3
# The plan is trusted until this many of the dearest offer have been spent against it.
_TRUST = 15


class Pacer:
    """Holds each site's `prices`, one for each voter. `active` says which arms are not paused."""

    def __init__(self, costs: Costs, sites: int, choose: Chooser = best_arm) -> None:
        self.prices = np.zeros((sites, len(PRICE_SPREAD)))
        self.active = np.ones((sites, len(costs.fixed)), bool)
        self._records, self._choose = np.zeros((sites, 6)), choose
        self._trust = _TRUST * float(np.sum(costs, axis=0).max()) + 1e-300
        self._markets: dict[int, tuple[Fit, Market]] = {}

    def aim(self, site: int, target: float, spent: float, counted: int) -> None:
        """Take a new target, and learn how far spending has been from the plan."""
        record = self._records[site]
        if (people := counted - record[_COUNTED]) > 0:
            record[[_RECENT, _RECENT_PLAN]] *= 0.5 ** (1 / _MEMORY)
            record[[_RECENT, _RECENT_PLAN]] += spent - record[_SPENT], people * record[_PLANNED]
            record[[_SPENT, _COUNTED]] = spent, counted
        record[_TARGET] = max(target, 0.0)

    def reprice(self, site: int, circle: int, fitted: Fit, voters: np.ndarray, seed: int) -> None:
        """Set a site's prices for the voters that it has now."""
        if circle not in self._markets or self._markets[circle][0] is not fitted:
            self._markets[circle] = fitted, Market(fitted, voters, np.random.default_rng(seed))
        record, market = self._records[site], self._markets[circle][1]
        ratio = (max(record[_RECENT], 0) + self._trust) / (record[_RECENT_PLAN] + self._trust)
        target = record[_TARGET] / ratio
        price, record[_PLANNED] = market.price(target, self.active[site], self._choose)
        self.prices[site] = price * PRICE_SPREAD

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"prices": self.prices, "pacing": self._records}

    def restore(self, state: dict[str, Any]) -> None:
        """Take on what `state` gave."""
        self.prices[:], self._records[:] = state["prices"], state["pacing"]
