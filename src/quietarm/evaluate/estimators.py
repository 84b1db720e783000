"""Four estimates of a target's mean reward. A row's weight is target's chance / propensity."""

import math
from collections.abc import Callable

import numpy as np

from quietarm.evaluate.intervals import Estimate, Terms, dot, mean_interval
from quietarm.evaluate.logs import Log
from quietarm.evaluate.reward_model import predictions
from quietarm.evaluate.targets import Target

ESTIMATORS = {
    "ips": "Inverse propensity (IPS)",
    "snips": "Self-normalised IPS",
    "dr": "Doubly robust",
    "replay": "Replay",
}
_UNKNOWN = Estimate(math.nan, -math.inf, math.inf)


class WeightedLog:
    """A log weighted towards a target. Each estimator is the method of its name."""

    def __init__(self, log: Log, target: Target, *, level: float, seed: int) -> None:
        self.log, self.target, self._level, self._seed = log, target, level, seed
        self.weights = target.logged / log.propensities
        if log.sampling is not None:
            self.weights *= log.sampling
        self._counts = np.broadcast_to(1.0, log.rows) if log.sampling is None else log.sampling
        self._total, squares = float(self.weights.sum()), dot(self.weights, self.weights)
        self.mean_weight = self._total / log.rows
        self.effective_rows = self._total**2 / squares if squares else 0.0
        self._best, self._worst = log.rewards.max(), log.rewards.min()
        if self._best == self._worst:  # No click yet does not show that there never is one.
            self._best, self._worst = max(self._best, 1.0), min(self._worst, 0.0)

    def _terms(self, terms: np.ndarray, weights: np.ndarray | float, rewards: np.ndarray) -> Terms:
        """Terms that move by `weights` for each unit of their row's reward."""
        return terms, weights * (self._best - rewards), weights * (self._worst - rewards)

    def _mean(self, terms_of: Callable[[slice], Terms], effective_rows: float) -> Estimate:
        def estimate(terms_of: Callable[[slice], Terms]) -> Estimate:
            rows = self.log.rows
            return mean_interval(terms_of, rows, level=self._level, effective_rows=effective_rows)

        if not effective_rows:
            return _UNKNOWN
        found = estimate(terms_of)
        if self.log.sampling is None:
            return found

        def of_ratio(part: slice) -> Terms:  # The number of decisions is itself an estimate.
            terms, up, down = terms_of(part)
            return terms - found.value * (self._counts[part] - 1), up, down

        return estimate(of_ratio)

    def _weighted_mean(self, weights: np.ndarray, effective_rows: float) -> Estimate:
        def terms_of(part: slice) -> Terms:
            rewards = self.log.rewards[part]
            return self._terms(weights[part] * rewards, weights[part], rewards)

        return self._mean(terms_of, effective_rows)

    def ips(self) -> Estimate:
        """The mean of weight × reward. Unbiased, and often the noisiest."""
        return self._weighted_mean(self.weights, self.effective_rows)

    def logged(self) -> Estimate:
        """The mean reward of the policy that wrote the log."""
        return self._weighted_mean(self._counts, self.log.rows)

    def _normalised(self) -> Callable[[slice], Terms]:
        """The terms of a ratio of two means, to first order (the delta method)."""
        value = dot(self.weights, self.log.rewards) / (self._total or 1)

        def terms_of(part: slice) -> Terms:
            weights, rewards = self.weights[part] / self.mean_weight, self.log.rewards[part]
            terms = value * self._counts[part] + weights * (rewards - value)
            return self._terms(terms, weights, rewards)

        return terms_of

    def snips(self) -> Estimate:
        """The weighted mean of the rewards. Slightly biased, and never outside their range."""
        return self._mean(self._normalised(), self.effective_rows)

    def gain(self) -> Estimate:
        """The self-normalised estimate less the log's own mean, paired row by row."""
        normalised = self._normalised()

        def terms_of(part: slice) -> Terms:
            counts, rewards = self._counts[part], self.log.rewards[part]
            own = self._terms(counts * rewards, counts, rewards)
            terms, up, down = (a - b for a, b in zip(normalised(part), own, strict=True))
            # A better reward raises the gain where the target favours the row, else lowers it.
            return terms, np.maximum(up, down), np.minimum(up, down)

        return self._mean(terms_of, self.effective_rows)

    def dr(self) -> Estimate:
        """A model's prediction, corrected by the weighted mean of its errors."""
        rng = np.random.default_rng([self._seed, 0])
        logged, expected = predictions(self.log, self.target, rng)

        def terms_of(part: slice) -> Terms:
            weights, rewards = self.weights[part], self.log.rewards[part]
            terms = self._counts[part] * expected[part] + weights * (rewards - logged[part])
            return self._terms(terms, weights, rewards)

        return self._mean(terms_of, self.effective_rows)

    def replay(self) -> Estimate:
        """The mean reward of rows kept with a chance in proportion to their weight.

        For a uniform log and a target that picks one action, these are the rows where they agree.
        """
        draws = np.random.default_rng([self._seed, 1]).random(self.log.rows)
        draws *= self.weights.max()
        if not len(kept := self.log.rewards[draws < self.weights]):
            return _UNKNOWN
        return mean_interval(
            lambda part: self._terms(kept[part], 1.0, kept[part]),
            len(kept),
            level=self._level,
            effective_rows=len(kept),
        )
