"""Keeping each site's price of money in line with its target, from releases alone."""

from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import SpendReport
from quietarm.algorithms.logistic.policy.fitting import LogisticFit
from quietarm.algorithms.logistic.policy.pricing import PRICE_SPREAD, SampledPeople
from quietarm.algorithms.logistic.releases import CostModel
from quietarm.constraints import Constraint

# A site's record: the money a person that it aims at; the released running total and the decisions
# behind it; recent spend, as released and as planned; and the present plan for a person.
_TARGET, _SPENT, _COUNTED, _RECENT, _RECENT_PLAN, _PLAN = range(6)
# Spending counts for a half after this many reports.
_MEMORY = 1.5
# The plan is trusted until this many of the dearest offer have been spent against it.
_TRUST = 15


class Pricer:
    """Holds each site's `prices`, one for each voter. `active` says which arms are not paused."""

    def __init__(self, costs: CostModel, sites: int, constraint: Constraint | None) -> None:
        self.prices = np.zeros((sites, len(PRICE_SPREAD)))
        self.active = np.ones((sites, len(costs.fixed)), bool)
        self._records = np.zeros((sites, 6))
        self._constraint = constraint
        self._trust = _TRUST * float(np.sum(costs, axis=0).max()) + 1e-300
        self._samples: dict[int, tuple[LogisticFit, SampledPeople]] = {}

    def aim(self, site: int, target: float, report: SpendReport, active: Any) -> None:
        """Take a new target, and learn how far spending has been from the plan."""
        record, (spent, counted, planned_from) = self._records[site], report
        if counted > record[_COUNTED]:
            if np.isfinite(planned := planned_from(int(record[_COUNTED]))):
                record[[_RECENT, _RECENT_PLAN]] *= 0.5 ** (1 / _MEMORY)
                record[[_RECENT, _RECENT_PLAN]] += spent - record[_SPENT], planned
            record[[_SPENT, _COUNTED]] = spent, counted
        record[_TARGET], self.active[site] = target, active

    def plan(self, site: int) -> tuple[float, float]:
        """What a person should cost at a site's prices: by the fit, and once that is corrected.

        Both are NaN before any release, as the fit is then only a guess.
        """
        planned = self._records.item(site, _PLAN)
        return planned, planned * self._ratio(site)

    def _ratio(self, site: int) -> float:
        record = self._records[site]
        return (max(record[_RECENT], 0) + self._trust) / (record[_RECENT_PLAN] + self._trust)

    def reprice(
        self, site: int, circle: int, fitted: LogisticFit, voters: np.ndarray, seed: int
    ) -> None:
        """Set a site's prices for the voters that it has now."""
        if circle not in self._samples or self._samples[circle][0] is not fitted:
            self._samples[circle] = (
                fitted,
                SampledPeople(fitted, voters, np.random.default_rng(seed)),
            )
        record, people = self._records[site], self._samples[circle][1]
        target = record[_TARGET] / self._ratio(site)
        price, planned = people.price(target, self.active[site], self._constraint)
        record[_PLAN] = planned if len(fitted.releases.batches) else np.nan
        self.prices[site] = price * PRICE_SPREAD

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"prices": self.prices, "pacing": self._records, "priced": self.active}

    def restore(self, state: dict[str, Any]) -> None:
        """Take on what `state` gave."""
        self.prices[:], self._records[:] = state["prices"], state["pacing"]
        self.active[:] = state["priced"]
