"""The price of money: the least λ at which choosing by reward - λ·cost keeps within a target.

Real contexts are private, so the spend is worked out for made-up people, drawn from the released
mean and covariance of the features. Where released spending shows that to be off, as it is when
few offers are allowed, the target is corrected by the ratio.
"""

from collections.abc import Callable

import numpy as np

from quietarm.algorithms.logistic.policy.fitting import LogisticFit
from quietarm.algorithms.logistic.policy.pooling import expit
from quietarm.policies.contextual.votes import VOTERS

# Voters' prices differ a little, so that spending moves smoothly even if all people are alike.
PRICE_SPREAD = np.exp(0.05 * np.sin(2.4 * np.arange(VOTERS)))
_PEOPLE = 32 * VOTERS
_HALVINGS = 13

# Marks what each row of scores would choose, among the allowed arms.
Chooser = Callable[[np.ndarray, np.ndarray], np.ndarray]


def best_arm(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Marks the largest allowed score of each row."""
    return np.where(allowed, scores, -np.inf).argmax(axis=1)[:, None] == np.arange(scores.shape[1])


class Market:
    """Made-up people, with what each arm would cost them and what one voter thinks of it."""

    def __init__(
        self, fitted: LogisticFit, voters: np.ndarray, generator: np.random.Generator
    ) -> None:
        costs, layout = fitted.releases.costs, fitted.releases.layout
        assert costs is not None
        rows = _people(fitted, generator)
        models, shape = len(costs.fixed), (len(fitted.posteriors), len(costs.fixed), -1, VOTERS)
        drawn = voters[:, [-1, *layout.columns]].reshape(shape)
        by_voter = rows.reshape(-1, VOTERS, models, rows.shape[2])
        believed = expit(np.einsum("pvmi,omiv->opvm", by_voter, drawn)).reshape(-1, _PEOPLE, models)
        likeliest = expit(np.einsum("pmi,omi->opm", rows, fitted.weights))
        self._rewards = believed[0]
        self._weighed, self._costs = (
            costs.fixed + costs.per_reward * each[0] + costs.span * each[-1]
            for each in (believed, likeliest)
        )
        self._weighed *= np.tile(PRICE_SPREAD, _PEOPLE // VOTERS)[:, None]
        self._dearest = float(np.sum(costs, axis=0).max()) or 1.0

    def price(self, target: float, active: np.ndarray, choose: Chooser) -> tuple[float, float]:
        """The price that meets a target spend a person, and the spend that it should bring."""

        def spend(price: float) -> float:
            chosen = choose(self._rewards - price * self._weighed, active)
            return float(np.vdot(chosen, self._costs)) / _PEOPLE

        if (free := spend(0.0)) <= target:
            return 0.0, free
        low, high = np.log(1e-6 / self._dearest), np.log(1e6 / self._dearest)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if spend(np.exp(middle)) > target else (low, middle)
        return float(np.exp(high)), spend(np.exp(high))


def _people(fitted: LogisticFit, generator: np.random.Generator) -> np.ndarray:
    """(people, models, 1 + features). Only a prediction's advantage differs between the arms."""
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
    rows = np.repeat(np.insert(features, 0, 1, axis=1)[:, None], releases.blocks.models, axis=1)
    if releases.layout.predictions:
        spread = np.sqrt(covariance[-1, -1] + mean[-1] ** 2)
        rows[:, :, -1] = spread * generator.standard_normal(rows.shape[:2])
    return rows
