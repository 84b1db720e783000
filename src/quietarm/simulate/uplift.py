"""The baseline of a warm start: a model that is fitted to the same rows without privacy."""

from dataclasses import replace

import numpy as np

from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.simulate.population import RowPopulation
from quietarm.simulate.scenario import Scenario

_MODEL = ("features", "unknown_categories", "reward_range", "max_norm", "intercept", "predictions")


def fitted_rewards(scenario: Scenario, seed: int) -> np.ndarray:
    """What a pooled logistic model of a run's past rows predicts for each row of the study."""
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
