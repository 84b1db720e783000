"""The most that a player who knows every mean can expect to earn."""

import numpy as np

from quietarm.constraints import Constraint
from quietarm.constraints.search import greedy


def heaviest_set(constraint: Constraint, weights: np.ndarray) -> np.ndarray:
    """The positions of the feasible set with the largest total weight."""
    chosen = np.empty(constraint.max_size, np.int64)
    active = np.ones(len(weights), np.bool_)
    return chosen[: greedy(constraint.structure(), np.ascontiguousarray(weights), active, chosen)]


def best_plan(
    constraint: Constraint, means: np.ndarray, budget: float, horizon: int | None
) -> np.ndarray:
    """How many times the best plan plays each arm, in expectation.

    Without a horizon it plays the set with the best ratio until the money is gone. With one, it is
    the linear programme over mixtures of sets. Its dual is the least, over prices λ ≥ 0, of
    λ · budget + horizon · max(0, largest Σ(reward − λ · cost)). Bisection finds the λ at which the
    greedy set's cost crosses the budget per round, and the plan mixes the sets on either side.
    """
    rewards, costs = means
    if horizon is None:
        best = set(constraint.best_ratio(rewards, costs))
        played = np.array([arm in best for arm in constraint.arms], float)
        return played * budget / (played @ costs)

    def plan_at(price: float) -> np.ndarray:
        weights = rewards - price * costs
        chosen = heaviest_set(constraint, weights)
        pulls = np.zeros(len(costs))
        pulls[chosen] = horizon if weights[chosen].sum() > 0 else 0
        return pulls

    if (dear := plan_at(0.0)) @ costs <= budget:
        return dear
    low, high = 0.0, float(np.abs(rewards).max() / costs.max())
    while (cheap := plan_at(high)) @ costs > budget:
        low, high, dear = high, 2 * high, cheap
    for _ in range(60):
        middle = (low + high) / 2
        if (pulls := plan_at(middle)) @ costs > budget:
            low, dear = middle, pulls
        else:
            high, cheap = middle, pulls
    return cheap + (dear - cheap) * (budget - cheap @ costs) / ((dear - cheap) @ costs)
