"""Baselines that follow a fixed model: the user's own, or one of a warm start's rows."""

from dataclasses import replace

import numpy as np

from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.simulate.population import RowPopulation
from quietarm.simulate.scenario import Scenario

_MODEL = ("features", "unknown_categories", "reward_range", "max_norm", "intercept", "predictions")


def _fitted_rewards(scenario: Scenario, seed: int) -> np.ndarray:
    """What a logistic model of a run's past rows, with no privacy, predicts for each row."""
    past, population = scenario.past, scenario.population
    assert past is not None and isinstance(population, RowPopulation)
    declared = {key: value for key, value in scenario.arguments.items() if key in _MODEL}
    if population.rates is not None:  # Offers of like worth then borrow from each other.
        rates = dict(zip(population.arms, population.rates.tolist(), strict=True))
        declared |= {"cost_per_reward": rates, "budget": 1e9 * (population.rates.max() or 1)}
    learner = ContextualBandit(**declared, arms=population.arms, privacy=None, seed=0)
    replace(past, overlap=False).warm(learner, past.of_run(seed))
    return learner.model().predict(**population.inputs(np.arange(len(population))))


def past_means(scenario: Scenario, seed: int) -> np.ndarray:
    """Each arm's mean reward and cost in a run's past rows. An arm that they lack has the worst."""
    assert scenario.past is not None
    table, rows = scenario.past.table, scenario.past.of_run(seed)
    assert table.given is not None
    given, weights, means = table.given[rows], table.weight_of(rows), scenario.moments()[:2].copy()
    seen = (counts := np.bincount(given, weights, len(table.arms))) > 0
    rewards = (
        np.bincount(given, weights * table.rewards[rows], len(table.arms))[seen] / counts[seen]
    )
    means[0] = rewards.min() if scenario.sign > 0 else rewards.max()
    means[0, seen] = rewards
    return means


def models_of(scenario: Scenario, seed: int) -> dict[str, np.ndarray]:
    """Each row's rewards, by each model that a user could simply follow."""
    population = scenario.population
    if not isinstance(population, RowPopulation) or population.constraint.max_size > 1:
        return {}
    found = {} if population.predicted is None else {"predictions": population.predicted}
    if scenario.past and scenario.contextual:
        # Only a table that is split gives each run a model of its own.
        if (key := ("uplift", seed * scenario.past.studied)) not in scenario.memo:
            scenario.memo[key] = _fitted_rewards(scenario, seed)
        found["uplift"] = scenario.memo[key]
    return found


def followed(scenario: Scenario, predicted: np.ndarray, allowance: float) -> np.ndarray:
    """Each row's chances of each arm, if some predictions were simply followed.

    With an `allowance` of money a person, they are followed at the price that spends it, or
    at a higher one if offers would otherwise not pay.
    """
    population, sign = scenario.population, scenario.sign
    assert isinstance(population, RowPopulation)
    costs, least = population.moments[:, 1].mean(axis=0), 1 / (scenario.value or np.inf)
    expected = costs if population.rates is None else np.maximum(predicted, 0) * population.rates

    def at(price: float) -> tuple[np.ndarray, float]:
        worth = sign * predicted - (least + price) * expected
        chances = worth >= worth.max(axis=1, keepdims=True)
        chances = chances / chances.sum(axis=1, keepdims=True)
        if population.costs is None or population.given is None:
            return chances, 0 if population.costs is None else (chances * population.costs).mean(
                0
            ).sum()
        rows = np.arange(len(population))
        weights = (
            population.weight_of(rows)
            / np.bincount(population.given, population.weights)[population.given]
        )
        return chances, weights @ (chances[rows, population.given] * population.costs)

    dear, dear_cost = at(0.0)
    if dear_cost <= allowance:
        return dear
    prices = np.array([-20.0, 20.0]) + np.log((np.ptp(predicted) or 1) / costs.max())
    for _ in range(24):
        prices[int(at(np.exp(prices.mean()))[1] <= allowance)] = prices.mean()
    (dear, dear_cost), (cheap, cheap_cost) = map(at, np.exp(prices))
    if cheap_cost > allowance:
        return cheap * allowance / cheap_cost
    return cheap + (dear - cheap) * min(
        (allowance - cheap_cost) / max(dear_cost - cheap_cost, 1e-300), 1
    )
