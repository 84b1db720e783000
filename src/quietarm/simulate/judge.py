"""Setting one run beside what a user could do instead, with the same people and money."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from quietarm.simulate.baselines import TEST_SHARE, Alternatives
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.budgeted.worlds import world_variances
from quietarm.simulate.journal import Record
from quietarm.simulate.play.log import CONTROL, PEOPLE, REFUSED, UNFUNDED, RunLog
from quietarm.simulate.population import ArmPopulation, RowPopulation, SpherePopulation
from quietarm.simulate.scenario import Scenario, Variant
from quietarm.simulate.timeline import POINTS
from quietarm.simulate.uplift import fitted_rewards, past_means

_TEST_POINTS = round(TEST_SHARE * POINTS)
_MOST_ARMS_FOLLOWED = 64  # point by point


class Baseline(NamedTuple):
    """How often a plan that ignores features plays each arm: during an A/B test, and after it."""

    first: np.ndarray
    later: np.ndarray

    def during(self, points: slice) -> np.ndarray:
        """Its pulls, were the whole campaign like these points."""
        testing = np.mean(np.arange(POINTS)[points] < _TEST_POINTS)
        return testing * self.first + (1 - testing) * self.later


class RunTotals(NamedTuple):
    """A run's reward, each baseline's, and the variance that a table leaves in each difference."""

    reward: float
    baselines: dict[str, float]
    variances: dict[str, float]


def judged(scenario: Scenario, variant: Variant, seed: int, log: RunLog) -> Record:
    """A run's figures, which `gains_of` takes."""
    if (key := (variant.budget, variant.sites, seed)) not in scenario.memo:
        scenario.memo[key] = _baselines(scenario, variant, seed)
    baselines, counts = scenario.memo[key], log.course.sum(axis=1)
    people = counts[PEOPLE] if scenario.people is None else scenario.people * variant.sites
    earned = None
    if isinstance(scenario.population, ArmPopulation):
        totals, earned = _by_means(scenario, variant, log, baselines)
    else:
        totals = _by_rows(scenario, variant, seed, log, baselines, people)
    best = baselines.get("best_fixed")
    single = best and np.allclose([best.later.max(), best.later.sum()], people)
    return totals._asdict() | {
        "sign": scenario.sign,
        "policy": log.policy,
        "guarantee": log.guarantee,
        "people": people,
        "rounds": people - counts[REFUSED],
        "drawn_reward": log.drawn_reward,
        "earned": earned,
        "best_arm": best.later.argmax() if single else None,
        "site_rewards": np.array([totals.reward]) if log.site_rewards is None else log.site_rewards,
        "course": log.course,
        "pulls": log.pulls.sum(axis=0),
        "pulls_by_point": log.pulls if log.pulls.shape[1] <= _MOST_ARMS_FOLLOWED else None,
        "arm_spent": log.arm_spent,
        "spent": log.arm_spent.sum(),
        "given_control": counts[CONTROL],
        "refused": counts[REFUSED],
        "choked": counts[UNFUNDED],
        "late": log.late,
        **{name: getattr(log.traffic, name) for name in ("syncs", "messages", "bytes")},
    }


def _baselines(scenario: Scenario, variant: Variant, seed: int) -> dict[str, Baseline]:
    population, people = scenario.population, scenario.people and scenario.people * variant.sites
    others = Alternatives(population.constraint, people, variant.money, population.control)
    means, shares = scenario.worth(scenario.moments()[:2]), population.random_shares
    random = Baseline(*[others.at_random(means, shares)] * 2)
    if isinstance(population, SpherePopulation):  # an A/B test has no winner to find
        return {"random": random, "ab_test": random}
    early, _, squares = scenario.moments(_TEST_POINTS)
    deviations = np.sqrt(np.maximum(squares - early**2, 0))
    first = scenario.worth(np.array([early, means[1]]))
    tested, later = others.ab_test(first, deviations, shares, seed)
    found = {"random": random, "ab_test": Baseline(tested / TEST_SHARE, later / (1 - TEST_SHARE))}
    if population.control is not None and people is not None:
        found["control"] = Baseline(*[people * population.control] * 2)
    if scenario.contextual:
        found["best_fixed"] = Baseline(*[others.best_fixed(means)] * 2)
    elif scenario.past:
        believed = scenario.worth(past_means(scenario, seed))
        found["uplift"] = Baseline(*[others.best_fixed(believed)] * 2)
    return {
        name: Baseline(*scenario.for_everyone(np.array(plan), people))
        for name, plan in found.items()
    }


def _by_means(
    scenario: Scenario, variant: Variant, log: RunLog, baselines: dict[str, Baseline]
) -> tuple[RunTotals, np.ndarray]:
    """Count every pull at its arm's mean. Also gives the reward so far at each point."""
    problem, rewards = scenario.problem(variant.budget), scenario.population.moments[0, 0]
    if (key := variant.budget) not in scenario.memo:
        scenario.memo[key] = _squared_errors(problem, priced=scenario.sign > 0)

    def credited(pulls: np.ndarray) -> np.ndarray:
        """Pulls by point, each moved to the arm whose rewards it has after any drift."""
        if scenario.drift is None:
            return pulls
        sources, kept = scenario.drift
        return np.take_along_axis(pulls * kept, sources.argsort(axis=1), axis=1)

    mine, theirs = credited(scenario.for_everyone(log.pulls, log.course[PEOPLE])), {}
    for name, plan in baselines.items():
        theirs[name] = plan.during(slice(None))
        if scenario.drift is not None:
            theirs[name] = credited(np.repeat(plan, (_TEST_POINTS, POINTS - _TEST_POINTS), 0)).mean(
                0
            )
    earned, pulls = (mine @ rewards).cumsum(), mine.sum(axis=0)
    variances = {name: (pulls - own) ** 2 @ scenario.memo[key] for name, own in theirs.items()}
    return RunTotals(
        pulls @ rewards, {n: own @ rewards for n, own in theirs.items()}, variances
    ), earned


def _squared_errors(problem: Problem, *, priced: bool) -> np.ndarray:
    """The doubt about each arm's worth, where its mean comes from a sample of rows.

    An arm's worth is its reward, less its cost at the price of money. The policy picks the arms
    that are lucky in this very table, so the errors are widened by Scheffé's factor, under which
    an interval holds for all ways of picking at once.
    """
    arms = len(problem.constraint.arms)
    if not problem.sampled:
        return np.zeros(arms)
    richer = replace(problem, budget=1.01 * problem.budget)
    price = priced * (richer.optimum() - problem.optimum()) / (0.01 * problem.budget)
    variances, rows = world_variances(problem.world, price), problem.world.stretch
    # One more row's worth of the whole table's variance, for an arm whose few rows all agree.
    worth = problem.means[0] - price * problem.means[1]
    overall = np.average(variances + (worth - np.average(worth, weights=rows)) ** 2, weights=rows)
    widening = chdtri(max(arms - 1, 1), 0.025) / ndtri(0.975) ** 2
    return widening * (variances + overall / rows) / rows


def _by_rows(
    scenario: Scenario,
    variant: Variant,
    seed: int,
    log: RunLog,
    baselines: dict[str, Baseline],
    people: int,
) -> RunTotals:
    """Score the baselines on the held-out rows that scored the policy."""
    sampled = isinstance(scenario.population, RowPopulation)
    rows, turns, mine = (
        np.concatenate([getattr(part, name) for part in log.scored])
        for name in ("rows", "people", "earned")
    )
    theirs = {
        name: np.concatenate([part.scores @ plan.during(part.points) for part in log.scored])
        / people
        for name, plan in baselines.items()
    }
    for name, predicted in _models(scenario, seed).items():
        followed = _followed(scenario, predicted, variant.money / people)
        each = [(followed[part.rows] * part.scores).sum(axis=1) for part in log.scored]
        theirs[name] = np.concatenate(each)
    variances = {
        name: _sampling_variance(np.bincount(rows, mine - turns * own), np.bincount(rows, turns))
        for name, own in theirs.items()
        if sampled
    }
    return RunTotals(mine.sum(), {name: turns @ own for name, own in theirs.items()}, variances)


def _sampling_variance(totals: np.ndarray, weights: np.ndarray) -> float:
    """The variance of the sum of rows' `totals`, where each row stood for `weights` people."""
    if (rows := np.count_nonzero(weights)) < 2:
        return math.inf
    residuals = totals - weights * totals.sum() / weights.sum()
    return float(residuals @ residuals * rows / (rows - 1))


def _models(scenario: Scenario, seed: int) -> dict[str, np.ndarray]:
    """Each row's rewards, by each model that a user could simply follow."""
    population = scenario.population
    if not isinstance(population, RowPopulation) or population.constraint.max_size > 1:
        return {}
    found = {} if population.predicted is None else {"predictions": population.predicted}
    if scenario.past and scenario.contextual:
        # Only a table that is split gives each run a model of its own.
        if (key := ("uplift", seed * scenario.past.studied)) not in scenario.memo:
            scenario.memo[key] = fitted_rewards(scenario, seed)
        found["uplift"] = scenario.memo[key]
    return found


def _followed(scenario: Scenario, predicted: np.ndarray, allowance: float) -> np.ndarray:
    """Each row's chances of each arm, if some predictions were simply followed.

    With an `allowance` of money a person, they are followed at the price that spends it.
    """
    population, sign = scenario.population, scenario.sign
    assert isinstance(population, RowPopulation)
    costs = population.moments[:, 1].mean(axis=0)
    expected = costs if population.rates is None else np.maximum(predicted, 0) * population.rates

    def at(price: float) -> tuple[np.ndarray, float]:
        worth = sign * predicted - price * expected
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
