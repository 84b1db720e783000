"""The price of money: the least λ at which choosing by reward - λ·cost keeps within a target.

Real contexts are private, so the spend is worked out for made-up people, drawn from the released
mean and covariance of the features. Where released spending shows that to be off, as it is when
few offers are allowed, the target is corrected by the ratio.
"""

import math

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.logistic.policy.fitting import LogisticFit
from quietarm.algorithms.logistic.policy.pooling import expit
from quietarm.algorithms.logistic.policy.sets import best_sets
from quietarm.constraints import Constraint
from quietarm.policies.contextual.votes import VOTERS

# Voters' prices differ a little, so that spending moves smoothly even if all people are alike.
PRICE_SPREAD = np.exp(0.05 * np.sin(2.4 * np.arange(VOTERS)))
_PEOPLE = 32 * VOTERS
_HALVINGS = 13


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


class SampledPeople:
    """Made-up people, with what each arm would cost them and what one voter thinks of it."""

    def __init__(
        self, fitted: LogisticFit, voters: np.ndarray, generator: np.random.Generator
    ) -> None:
        costs, layout = fitted.releases.costs, fitted.releases.layout
        assert costs is not None
        rows = _people(fitted, generator)
        models, shape = len(costs.fixed), (len(fitted.posteriors), len(costs.fixed), -1, VOTERS)
        drawn = voters[:, [-1, *layout.columns]].reshape(shape)
        # Each voter judges every 32nd person. The axes are (outcomes, models, voters, people).
        by_voter = rows.reshape(len(rows), -1, VOTERS, rows.shape[2]).swapaxes(1, 2)
        logits = (by_voter @ drawn.mT[..., None]).transpose(0, 3, 2, 1, 4)
        believed = expit(logits.reshape(-1, _PEOPLE, models))
        likeliest = expit((rows @ fitted.weights[..., None])[..., 0].mT.copy())
        self._rewards = np.ascontiguousarray(believed[0])
        self._weighed, self._costs = (
            costs.fixed + costs.per_reward * each[0] + costs.span * each[-1]
            for each in (believed, likeliest)
        )
        self._weighed *= np.tile(PRICE_SPREAD, _PEOPLE // VOTERS)[:, None]
        self._dearest = float(np.sum(costs, axis=0).max()) or 1.0
        self._latest: dict[tuple[float, bytes], tuple[float, float]] = {}

    def price(
        self, target: float, active: np.ndarray, constraint: Constraint | None
    ) -> tuple[float, float]:
        """The price that meets a target spend a person, and the spend that it should bring."""
        # Many sites ask the same in turn, as do all of them before they have a target.
        if (asked := (target, active.tobytes())) not in self._latest:
            self._latest = {asked: self._search(target, active, constraint)}
        return self._latest[asked]

    def _search(
        self, target: float, active: np.ndarray, constraint: Constraint | None
    ) -> tuple[float, float]:

        def spend(price: float) -> float:
            if constraint is None:
                tables = self._rewards, self._weighed, self._costs
                return _spend_on_best_arms(*tables, price, active) / _PEOPLE
            chosen = best_sets(constraint, self._rewards - price * self._weighed, active)
            return float(np.vdot(chosen, self._costs)) / _PEOPLE

        if (free := spend(0.0)) <= target:
            return 0.0, free
        low, high = math.log(1e-6 / self._dearest), math.log(1e6 / self._dearest)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if spend(math.exp(middle)) > target else (low, middle)
        return math.exp(high), spend(math.exp(high))


def _people(fitted: LogisticFit, generator: np.random.Generator) -> np.ndarray:
    """(models or 1, people, 1 + features). Only a prediction's advantage differs between arms."""
    releases, (mean, covariance, _), evidence = fitted.releases, fitted.spread, fitted.evidence[0]
    if releases.layout.cells is None:
        values, vectors = np.linalg.eigh(covariance)
        half = generator.standard_normal((_PEOPLE // 2, len(mean)))
        half = half * np.sqrt(np.maximum(values, 0)) @ vectors.T
        features = mean + np.concatenate([half, -half])
    else:
        counts = np.maximum(evidence.people.sum(axis=1), 0) + 1e-9
        edges = (np.arange(_PEOPLE) + 0.5) / _PEOPLE * counts.sum()
        features = releases.layout.cells[np.searchsorted(counts.cumsum(), edges)]
    rows = np.ones((1, _PEOPLE, 1 + len(mean)))
    rows[0, :, 1:] = features
    if releases.layout.predictions:
        rows = rows.repeat(releases.blocks.models, axis=0)
        spread = np.sqrt(covariance[-1, -1] + mean[-1] ** 2)
        rows[:, :, -1] = spread * generator.standard_normal((_PEOPLE, len(rows))).T
    return rows
