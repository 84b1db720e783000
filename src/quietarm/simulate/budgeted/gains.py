"""A budgeted run beside what a user could do instead, on the same people and money."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, ndtri

from quietarm.simulate.baselines import Alternatives
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.budgeted.run import Run
from quietarm.simulate.budgeted.worlds import world_variances
from quietarm.simulate.journal import Record


def _alternatives(problem: Problem) -> Alternatives:
    return Alternatives(problem.constraint, problem.horizon, problem.budget, problem.control)


def paced(run: Run, problem: Problem) -> Run:
    """A run of random choices as it would go if its money were spread over the horizon."""
    if problem.horizon is None or run.rounds in (0, problem.horizon):
        return run
    shares = run.pulls / run.rounds
    pulls = _alternatives(problem).at_random(problem.means, shares)
    if np.allclose(pulls, shares * pulls.sum() / shares.sum()):
        return run
    (reward, spent), steps = problem.means @ pulls, np.linspace(0, 1, run.curve.shape[1] + 1)[1:]
    return replace(
        run,
        rounds=problem.horizon,
        reward=reward,
        expected_reward=reward,
        spent=spent,
        pulls=pulls,
        arm_spent=pulls * problem.means[1],
        arm_reward=pulls * problem.means[0],
        curve=np.outer([problem.horizon, spent, reward], steps),
        expected_spend=spent * steps,
    )


def with_control(run: Run, problem: Problem) -> Run:
    """A run in which those who came after the money was gone got the control."""
    if problem.control is None or problem.horizon in (None, run.rounds):
        return run
    assert problem.horizon is not None
    added, points = (problem.horizon - run.rounds) * problem.control, run.curve.shape[1]
    late = problem.horizon * np.arange(1, points + 1) // points - run.curve[0]
    earned = added @ problem.means[0]
    return replace(
        run,
        rounds=problem.horizon,
        reward=run.reward + earned,
        expected_reward=run.expected_reward + earned,
        pulls=run.pulls + added,
        arm_reward=run.arm_reward + added * problem.means[0],
        curve=run.curve + np.outer([1, 0, problem.control @ problem.means[0]], late),
    )


def scores(problem: Problem, runs: list[Run], random: list[Run], seeds: list[int]) -> list[Record]:
    """Each run as `gains_of` takes it. `random` has the same seeds' runs of random choice."""
    others, rewards = _alternatives(problem), problem.means[0]
    deviations, errors = np.sqrt(world_variances(problem.world, 0)), _squared_errors(problem)
    records = []
    for run, chance, seed in zip(runs, random, seeds, strict=True):
        shares = chance.pulls / max(chance.rounds, 1)
        plans = {
            "random": chance.pulls,
            "ab_test": np.add(*others.ab_test(problem.means, deviations, shares, seed)),
        }
        if problem.control is not None:
            plans["control"] = problem.horizon * problem.control
        records.append(
            {
                "people": problem.horizon or run.rounds,
                "reward": run.expected_reward,
                "baselines": {name: pulls @ rewards for name, pulls in plans.items()},
                "variances": {n: (run.pulls - pulls) ** 2 @ errors for n, pulls in plans.items()},
            }
        )
    return records


def _squared_errors(problem: Problem) -> np.ndarray:
    """The doubt about each arm's worth, where its mean comes from a sample of rows.

    An arm's worth is its reward, less its cost at the price of money. The policy picks the arms
    that are lucky in this very table, so the errors are widened by Scheffé's factor, under which
    an interval holds for all ways of picking at once.
    """
    arms = len(problem.constraint.arms)
    if not problem.sampled:
        return np.zeros(arms)
    richer = replace(problem, budget=1.01 * problem.budget)
    price = (richer.optimum() - problem.optimum()) / (0.01 * problem.budget)
    variances, rows = world_variances(problem.world, price), problem.world.stretch
    # One more row's worth of the whole table's variance, for an arm whose few rows all agree.
    worth = problem.means[0] - price * problem.means[1]
    overall = np.average(variances + (worth - np.average(worth, weights=rows)) ** 2, weights=rows)
    widening = chdtri(max(arms - 1, 1), 0.025) / ndtri(0.975) ** 2
    return widening * (variances + overall / rows) / rows
