"""The price of money: the least λ at which choosing by reward - λ·cost keeps within a target.

Real contexts are private, so the spend is worked out for made-up people, drawn from the released
mean and covariance of the features. Where released spending shows that to be off, as it is when
few offers are allowed, the target is corrected by the ratio. A long list's own people can be priced
too, by whoever hides what comes out.
"""

import math
from typing import Any

import numpy as np

from quietarm._jit import kernel, lean
from quietarm.algorithms.logistic.policy.fitting import LogisticFit
from quietarm.algorithms.logistic.policy.pooling import expit
from quietarm.algorithms.logistic.policy.sets import best_sets
from quietarm.constraints import Constraint
from quietarm.constraints.search import greedy
from quietarm.policies.contextual.votes import VOTERS

# Voters' prices differ a little, so that spending moves smoothly even if all people are alike.
PRICE_SPREAD = np.exp(0.05 * np.sin(2.4 * np.arange(VOTERS)))
_PEOPLE = 32 * VOTERS
_HALVINGS = 13
# The prices among which a list's is sought, times the dearest arm's cost.
_LIST_PRICES = np.append(0, np.geomspace(1e-5, 1e4, 1023))


@lean
def _spend_on_best_arms(
    rewards: np.ndarray, weighed: np.ndarray, costs: np.ndarray, price: float, allowed: np.ndarray
) -> float:
    total = 0.0
    for person in range(len(rewards)):
        best, cost = -np.inf, costs[person, 0]
        for arm in range(len(allowed)):
            score = rewards[person, arm] - price * weighed[person, arm]
            better = allowed[arm] & (score > best)
            best, cost = score if better else best, costs[person, arm] if better else cost
        total += cost
    return total


@lean
def _choice(
    sets: Any, own: np.ndarray, allowed: np.ndarray, price: float, scores: np.ndarray, chosen: Any
) -> tuple[float, float, float]:
    """What a person's best choice at a price adds up to, in the last three rows of `own`."""
    count, best = 0, -np.inf
    for arm in range(len(allowed)):
        scores[arm] = own[0, arm] - price * own[1, arm]
        if allowed[arm] and scores[arm] > best:
            count, best, chosen[0] = 1, scores[arm], arm
    if sets is not None:
        count = greedy(sets, scores, allowed, chosen)
    weighed = cost = hold = 0.0
    for arm in chosen[:count]:
        weighed, cost, hold = weighed + own[1, arm], cost + own[2, arm], hold + own[3, arm]
    return weighed, cost, hold


@kernel
def _add_steps(
    sets: Any, people: np.ndarray, mask: np.ndarray, prices: np.ndarray, most: int, steps: Any
) -> None:
    """Add how each person's cost and hold, as whole numbers up to `most`, change at each price."""
    scores, chosen = np.empty(mask.shape[1]), np.empty(mask.shape[1], np.int64)
    for person in range(len(people)):
        own, allowed, at, cost, hold = people[person], mask[person % len(mask)], 0, 0, 0
        while at < len(prices):
            here = _choice(sets, own, allowed, prices[at], scores, chosen)
            new_cost, new_hold = int(min(here[1], most)), int(min(here[2], most))
            steps[0, at] += new_cost - cost
            steps[1, at] += new_hold - hold
            cost, hold, low, at = new_cost, new_hold, at, len(prices)
            while at - low > 1:  # A choice is best over one stretch of prices. Find its end.
                middle = (low + at) // 2 if at < len(prices) else at - 1
                if _choice(sets, own, allowed, prices[middle], scores, chosen)[0] == here[0]:
                    low = middle
                else:
                    at = middle


class PricedPeople:
    """People, with what each arm would cost them and what one voter thinks of it.

    `rows` is (models or 1, a multiple of VOTERS, 1 + features). The tables are (people, arms), and
    `outcomes` is where in its range each cost is expected to fall.
    """

    def __init__(self, fitted: LogisticFit, voters: np.ndarray, rows: np.ndarray) -> None:
        costs, layout, count = fitted.releases.costs, fitted.releases.layout, rows.shape[1]
        assert costs is not None
        models, shape = len(costs.fixed), (len(fitted.posteriors), len(costs.fixed), -1, VOTERS)
        drawn = voters[:, [-1, *layout.columns]].reshape(shape)
        # Each voter judges every 32nd person. The axes are (outcomes, models, voters, people).
        by_voter = rows.reshape(len(rows), -1, VOTERS, rows.shape[2]).swapaxes(1, 2)
        logits = (by_voter @ drawn.mT[..., None]).transpose(0, 3, 2, 1, 4)
        believed = expit(logits.reshape(-1, count, models))
        likeliest = expit((rows @ fitted.weights[..., None])[..., 0].mT.copy())
        self.fitted, self.voters, self.outcomes = fitted, voters, likeliest[-1]
        self._rewards = np.ascontiguousarray(believed[0])
        self._weighed, self.costs = (
            costs.fixed + costs.per_reward * each[0] + costs.span * each[-1]
            for each in (believed, likeliest)
        )
        self._weighed *= np.tile(PRICE_SPREAD, count // VOTERS)[:, None]
        self._dearest = float(np.sum(costs, axis=0).max()) or 1.0
        self._latest: dict[tuple[float, bytes], float] = {}

    def spend(
        self, table: np.ndarray, price: float, active: np.ndarray, constraint: Constraint | None
    ) -> float:
        """A person's mean total of a table, over the arms that are chosen at a price."""
        if constraint is None:
            return _spend_on_best_arms(self._rewards, self._weighed, table, price, active) / len(
                table
            )
        chosen = best_sets(constraint, self._rewards - price * self._weighed, active)
        return float(np.vdot(chosen, table)) / len(table)

    def price(self, target: float, active: np.ndarray, constraint: Constraint | None) -> float:
        """The price that comes nearest to a target cost a person."""
        # Many sites ask the same in turn, as do all of them before they have a target.
        if (asked := (target, active.tobytes())) not in self._latest:
            ends = self.prices_around(self.costs, target, active, constraint)
            misses = [abs(self.spend(self.costs, end, active, constraint) - target) for end in ends]
            self._latest = {asked: ends[1] if misses[1] <= misses[0] else ends[0]}
        return self._latest[asked]

    def prices_around(
        self, table: np.ndarray, target: float, active: np.ndarray, constraint: Constraint | None
    ) -> tuple[float, float]:
        """Two close prices. From the second on, the `spend` of a table is within a target."""
        if self.spend(table, 0.0, active, constraint) <= target:
            return 0.0, 0.0
        low, high = math.log(1e-6 / self._dearest), math.log(1e6 / self._dearest)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            over = self.spend(table, math.exp(middle), active, constraint) > target
            low, high = (middle, high) if over else (low, middle)
        return math.exp(low), math.exp(high)

    def paying_price(self, least: float) -> float:
        """The price at which offers just pay, less a deviation of the one that is best known.

        Without that, offers that seem not to pay at first would never be tried.
        """
        if not least:
            return 0.0
        costs = self.costs.mean(axis=0)
        doubts = self.fitted.with_earlier_doubts(own_doubts(self.fitted, 0))
        doubts = doubts[costs > 0] / costs[costs > 0]
        return max(least - doubts.min(initial=least), 0.0)

    @property
    def list_prices(self) -> np.ndarray:
        """The prices of `curves`."""
        return _LIST_PRICES / self._dearest

    def curves(
        self, tables: np.ndarray, mask: np.ndarray, most: int, constraint: Constraint | None
    ) -> np.ndarray:
        """The sums of two tables of the first people, at each price. Each adds from 0 to `most`."""
        people = np.stack(
            [each[: tables.shape[1]] for each in (self._rewards, self._weighed, *tables)], 1
        )
        steps, sets = (
            np.zeros((2, len(_LIST_PRICES)), np.int64),
            constraint and constraint.structure(),
        )
        _add_steps(sets, people, mask, self.list_prices, most, steps)
        return steps.cumsum(axis=1)


def own_doubts(fitted: LogisticFit, outcome: int, outcomes: np.ndarray | float = 0.0) -> np.ndarray:
    """The deviation of each arm's mean outcome, by that arm's own evidence alone."""
    evidence = fitted.evidence[outcome]
    people, rate = (
        np.maximum(evidence.people.sum(axis=0), 1e-9),
        np.maximum(outcomes, evidence.rate),
    )
    sampling = rate * (1 - rate) * people * (0.5 if fitted.releases.blocks.dim else 1.0)
    return np.sqrt(evidence.noise.sum(axis=0) + sampling + 1) / people


def made_up_people(fitted: LogisticFit, generator: np.random.Generator) -> np.ndarray:
    """(models or 1, people, 1 + features). Only a prediction's advantage differs between arms."""
    releases, (mean, covariance, _) = fitted.releases, fitted.spread
    if releases.layout.cells is None:
        values, vectors = np.linalg.eigh(covariance)
        half = generator.standard_normal((_PEOPLE // 2, len(mean)))
        half = half * np.sqrt(np.maximum(values, 0)) @ vectors.T
        features = mean + np.concatenate([half, -half])
    else:
        counts = fitted.cell_people
        edges = (np.arange(_PEOPLE) + 0.5) / _PEOPLE * counts.sum()
        features = releases.layout.cells[np.searchsorted(counts.cumsum(), edges)]
    rows = np.ones((1, _PEOPLE, 1 + len(mean)))
    rows[0, :, 1:] = features
    if releases.layout.predictions:
        rows = rows.repeat(releases.blocks.models, axis=0)
        spread = np.sqrt(covariance[-1, -1] + mean[-1] ** 2)
        rows[:, :, -1] = spread * generator.standard_normal((_PEOPLE, len(rows))).T
    return rows
