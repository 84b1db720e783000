"""Four estimates of a target's mean reward. A row's weight is target's chance / propensity."""

import math
from functools import cached_property

import numpy as np

from quietarm.evaluate.intervals import Estimate, Room, mean_interval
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


class Weighted:
    """A log weighted towards a target. Each estimator is the method of its name."""

    def __init__(self, log: Log, target: Target, *, level: float, seed: int) -> None:
        self.log, self.target, self._level, self._seed = log, target, level, seed
        self.weights = target.logged / log.propensities
        if log.sampling is not None:
            self.weights *= log.sampling
        self._counts = 1.0 if log.sampling is None else log.sampling
        self.mean_weight = float(self.weights.mean())
        squares = float(self.weights @ self.weights)
        self.effective_rows = (self.mean_weight * log.rows) ** 2 / squares if squares else 0.0
        self._best, self._worst = log.rewards.max(), log.rewards.min()
        if self._best == self._worst:  # No click yet does not show that there never is one.
            self._best, self._worst = max(self._best, 1.0), min(self._worst, 0.0)

    def _room(self, weights: np.ndarray | float, rewards: np.ndarray) -> Room:
        return Room(weights * (self._best - rewards), weights * (self._worst - rewards))

    def _interval(self, terms: np.ndarray, weights: np.ndarray | float) -> Estimate:
        """The mean of terms that move by `weights` for each unit of their row's reward."""
        if self.log.sampling is not None:  # The number of decisions is itself an estimate.
            terms = terms - terms.mean() * (self.log.sampling - 1)
        room = self._room(weights, self.log.rewards)
        rows = self.effective_rows if weights is not self._counts else self.log.rows
        return mean_interval(terms, room, level=self._level, effective_rows=rows)

    def ips(self) -> Estimate:
        """The mean of weight × reward. Unbiased, and often the noisiest."""
        if not self.mean_weight:
            return _UNKNOWN
        return self._interval(self.weights * self.log.rewards, self.weights)

    @cached_property
    def _normalised(self) -> tuple[np.ndarray, np.ndarray]:
        """The ratio's terms to first order (the delta method), and the weights scaled to mean 1."""
        weights = self.weights / self.mean_weight
        value = weights @ self.log.rewards / self.log.rows
        return value * self._counts + weights * (self.log.rewards - value), weights

    def snips(self) -> Estimate:
        """The weighted mean of the rewards. Slightly biased, and never outside their range."""
        return self._interval(*self._normalised) if self.mean_weight else _UNKNOWN

    def dr(self) -> Estimate:
        """A model's prediction, corrected by the weighted mean of its errors."""
        if not self.mean_weight:
            return _UNKNOWN
        logged, expected = predictions(
            self.log, self.target, np.random.default_rng([self._seed, 0])
        )
        terms = self._counts * expected + self.weights * (self.log.rewards - logged)
        return self._interval(terms, self.weights)

    def replay(self) -> Estimate:
        """The mean reward of rows kept with a chance in proportion to their weight.

        For a uniform log and a target that picks one action, these are the rows where they agree.
        """
        draws = np.random.default_rng([self._seed, 1]).random(self.log.rows)
        kept = self.log.rewards[draws * self.weights.max() < self.weights]
        if not len(kept):
            return _UNKNOWN
        room = self._room(1.0, kept)
        return mean_interval(kept, room, level=self._level, effective_rows=len(kept))

    def logged(self) -> Estimate:
        """The mean reward of the policy that wrote the log."""
        return self._interval(self._counts * self.log.rewards, self._counts)

    def gain(self) -> Estimate:
        """The self-normalised estimate less the log's own mean, paired row by row."""
        if not self.mean_weight:
            return _UNKNOWN
        terms, weights = self._normalised
        terms = terms - self._counts * self.log.rewards
        # A better reward raises the gain in a row that the target favours, and lowers it elsewhere.
        up, down = self._room(weights - self._counts, self.log.rewards)
        room = Room(np.maximum(up, down), np.minimum(up, down))
        return mean_interval(terms, room, level=self._level, effective_rows=self.effective_rows)
