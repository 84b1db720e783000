"""The most that a player who knows every mean can expect to earn.

Without a horizon, that player repeats the set with the best ratio until the money is gone. With
one, it solves a linear programme over mixtures of sets, whose dual is the least, over prices λ ≥ 0,
of λ · budget + horizon · max(0, largest Σ(reward − λ · cost)). Greedy gives that largest sum, and
so the corners of the frontier of reward against cost in one round.
"""

import numpy as np

from quietarm.constraints import Constraint
from quietarm.constraints.search import greedy


def heaviest_set(constraint: Constraint, weights: np.ndarray) -> np.ndarray:
    """The positions of the feasible set with the largest total weight."""
    return np.flatnonzero(Sets(constraint, np.zeros((2, len(weights)))).heaviest(weights))


class Sets:
    """A constraint's sets, as vectors of 0 and 1, with the arms' mean rewards and costs."""

    def __init__(self, constraint: Constraint, means: np.ndarray) -> None:
        self.constraint, (self.rewards, self.costs) = constraint, means
        self._structure = constraint.structure()

    def heaviest(self, weights: np.ndarray) -> np.ndarray:
        """The set with the largest total weight."""
        chosen, played = np.empty(self.constraint.max_size, np.int64), np.zeros(len(weights))
        played[chosen[: greedy(self._structure, weights, played == 0, chosen)]] = 1
        return played

    def best_pulls(self, budget: float, horizon: int | None) -> np.ndarray:
        """How many times the best plan plays each arm, in expectation."""
        if horizon is None:
            best = set(self.constraint.best_ratio(self.rewards, self.costs))
            played = np.array([arm in best for arm in self.constraint.arms], float)
            return played * budget / (played @ self.costs)
        rate, (cheap, dear) = budget / horizon, self._ends()
        if dear @ self.costs <= rate:
            return horizon * dear
        while (corner := self._corner(cheap, dear, 1e-12)) is not None:
            cheap, dear = (corner, dear) if corner @ self.costs <= rate else (cheap, corner)
        share = (rate - cheap @ self.costs) / ((dear - cheap) @ self.costs)
        return horizon * (cheap + share * (dear - cheap))

    def frontier(self) -> np.ndarray:
        """Rows of cost and reward a round, in rising order, to within a millionth of the reward."""
        cheap, dear = self._ends()
        corners, waiting = [], [dear]
        while waiting:
            if (corner := self._corner(cheap, waiting[-1], 1e-6)) is not None:
                waiting.append(corner)
            else:
                corners.append((cheap @ self.costs, cheap @ self.rewards))
                cheap = waiting.pop()
        return np.transpose([*corners, (dear @ self.costs, dear @ self.rewards)])

    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Playing nothing, and playing as if money were no object."""
        dear = self.heaviest(self.rewards)
        return np.zeros_like(dear), dear * (dear @ self.rewards > 0)

    def _corner(self, cheap: np.ndarray, dear: np.ndarray, tolerance: float) -> np.ndarray | None:
        """The set furthest above the line through these two, if any is above it."""
        if (step := (dear - cheap) @ self.costs) <= 0:
            return None
        weights = self.rewards - self.costs * ((dear - cheap) @ self.rewards) / step
        corner = self.heaviest(weights)
        above = (corner - cheap) @ weights > tolerance * (dear @ np.abs(self.rewards))
        return corner if above else None
