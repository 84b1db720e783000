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
from quietarm.simulate.models import followed, models_of, past_means
from quietarm.simulate.play.log import CONTROL, PEOPLE, REFUSED, UNFUNDED, RunLog
from quietarm.simulate.population import ArmPopulation, RowPopulation, SpherePopulation
from quietarm.simulate.scenario import Scenario, Variant
from quietarm.simulate.timeline import POINTS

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
    """A run's reward and score, and each baseline's score.

    The variances are those that a table leaves in the reward, and in each difference of scores.
    """

    reward: float
    reward_variance: float
    score: float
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
    if scenario.without:  # A profit is what is left over having no campaign.
        zero = totals.baselines[scenario.without]
        others = {name: score - zero for name, score in totals.baselines.items()}
        totals = totals._replace(score=totals.score - zero, baselines=others)
    best = baselines.get("best_fixed")
    single = best and np.allclose([best.later.max(), best.later.sum()], people)
    return totals._asdict() | {
        "sign": scenario.score_sign,
        "without": scenario.without,
        "policy": log.policy,
        "guarantee": log.guarantee,
        "people": people,
        "rounds": people - counts[REFUSED],
        "drawn_reward": log.drawn_reward,
        "earned": earned,
        "best_arm": best.later.argmax() if single else None,
        "site_rewards": np.array([totals.score]) if log.site_rewards is None else log.site_rewards,
        "course": log.course,
        "pulls": log.pulls.sum(axis=0),
        "pulls_by_point": log.pulls if log.pulls.shape[1] <= _MOST_ARMS_FOLLOWED else None,
        "arm_spent": log.arm_spent,
        "spent": log.arm_spent.sum(),
        "given_control": counts[CONTROL],
        "refused": counts[REFUSED],
        "choked": counts[UNFUNDED],
        "late": log.late,
        "estimates": log.estimates,
        "out_of_order": log.out_of_order,
        "metrics": log.metrics,
        "halted_after": log.halted_after,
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
    deviations = (scenario.value or 1) * np.sqrt(np.maximum(squares - early**2, 0))
    first = scenario.worth(np.array([early, means[1]]))
    tested, later = others.ab_test(first, deviations, shares, seed)
    found = {"random": random, "ab_test": Baseline(tested / TEST_SHARE, later / (1 - TEST_SHARE))}
    if population.control is not None and people is not None:
        found["control"] = Baseline(*[people * population.control] * 2)
    elif scenario.value:
        found["nothing"] = Baseline(*[0 * shares] * 2)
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
    (rewards, costs, _), rates = scenario.population.moments[0], scenario.population.rates
    if (key := variant.budget) not in scenario.memo:
        scenario.memo[key] = _errors(scenario, scenario.problem(variant.budget))
    reward_errors, score_errors = scenario.memo[key]

    def totals(pulls: np.ndarray) -> tuple[np.ndarray, float]:
        """Pulls by point, each moved to the arm whose rewards it has after drift, and the cost."""
        if scenario.drift is None:
            return pulls, pulls.sum(axis=0) @ costs
        sources, kept = scenario.drift
        paid = costs if rates is None else rates * rewards[sources] * kept
        return np.take_along_axis(pulls * kept, sources.argsort(axis=1), 1), (pulls * paid).sum()

    mine, spent = totals(scenario.for_everyone(log.pulls, log.course[PEOPLE]))
    pulls, theirs, variances = mine.sum(axis=0), {}, {}
    for name, plan in baselines.items():
        by_point = plan.during(slice(None))[None]
        if scenario.drift is not None:
            by_point = np.repeat(plan, (_TEST_POINTS, POINTS - _TEST_POINTS), 0) / POINTS
        own, paid = totals(by_point)
        theirs[name] = scenario.score(own.sum(axis=0) @ rewards, paid)
        variances[name] = (pulls - own.sum(axis=0)) ** 2 @ score_errors
    reward, variance = pulls @ rewards, pulls**2 @ reward_errors
    found = RunTotals(reward, variance, scenario.score(reward, spent), theirs, variances)
    return found, (mine @ rewards).cumsum()


def _errors(scenario: Scenario, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The squared errors of each arm's reward, and of its score at the price of money."""
    if not problem.sampled:
        return np.zeros(len(problem.constraint.arms)), np.zeros(len(problem.constraint.arms))
    richer, value = replace(problem, budget=1.01 * problem.budget), scenario.value
    price = (scenario.sign > 0) * (richer.optimum() - problem.optimum()) / (0.01 * problem.budget)
    price = scenario.sign * max(price, 1 / value) if value else price
    return _squared_errors(problem, 0.0), (value or 1) ** 2 * _squared_errors(problem, price)


def _squared_errors(problem: Problem, price: float) -> np.ndarray:
    """The doubt about each arm's worth, where its mean comes from a sample of rows.

    An arm's worth is its reward, less its cost at the price of money. The policy picks the arms
    that are lucky in this very table, so the errors are widened by Scheffé's factor, under which
    an interval holds for all ways of picking at once.
    """
    arms = len(problem.constraint.arms)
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
    rows, turns, mine, rewards = (
        np.concatenate([getattr(part, name) for part in log.scored])
        for name in ("rows", "people", "earned", "rewards")
    )
    theirs = {
        name: np.concatenate([part.scores @ plan.during(part.points) for part in log.scored])
        / people
        for name, plan in baselines.items()
    }
    for name, predicted in models_of(scenario, seed).items():
        chances = followed(scenario, predicted, variant.money / people)
        each = [(chances[part.rows] * part.scores).sum(axis=1) for part in log.scored]
        theirs[name] = np.concatenate(each)
    weights = np.bincount(rows, turns)

    def variance(totals: np.ndarray) -> float:
        return _sampling_variance(np.bincount(rows, totals), weights) if sampled else 0.0

    scores = {name: turns @ own for name, own in theirs.items()}
    variances = {name: variance(mine - turns * own) for name, own in theirs.items()}
    return RunTotals(rewards.sum(), variance(rewards), mine.sum(), scores, variances)


def _sampling_variance(totals: np.ndarray, weights: np.ndarray) -> float:
    """The variance of the sum of rows' `totals`, where each row stood for `weights` people."""
    if (rows := np.count_nonzero(weights)) < 2:
        return math.inf
    residuals = totals - weights * totals.sum() / weights.sum()
    return float(residuals @ residuals * rows / (rows - 1))
