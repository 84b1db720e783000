"""Judging a policy on the half of a table's rows that it does not learn from."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._jit import kernel
from quietarm.algorithms.contextual.kernels import chances, mix_uniform
from quietarm.constraints import Uniform
from quietarm.policies.contextual.interface import WORK
from quietarm.simulate.baselines import Alternatives, halves, sampling_variance
from quietarm.simulate.contextual.loop import BEST, CHANCE, DECISIONS, EARNED, ContextualWorld
from quietarm.simulate.contextual.problems import Tabular


def split(problem: Tabular, seed: int) -> tuple[Tabular, Tabular]:
    """The rows to learn from, and those to be judged on. A site's only row is in both."""
    origin = np.zeros(len(problem.rows), int) if problem.origin is None else problem.origin
    learns, only = halves(origin, seed), np.bincount(origin)[origin] == 1

    def part(kept: np.ndarray) -> Tabular:
        sites = None if problem.origin is None else origin[kept]
        return replace(
            problem, rows=problem.rows[kept], rewards=problem.rewards[kept], origin=sites
        )

    return part(learns | only), part(~learns | only)


@kernel
def judge(
    state: Any,
    world: ContextualWorld,
    arrivals: np.ndarray,
    uniform: float,
    tally: np.ndarray,
    scored: np.ndarray,
) -> None:
    """Score each arrival by the next of its site's rows. `scored` is rows' turns and reward."""
    rows, probabilities = np.empty((1, world.rows.shape[1])), np.empty(world.actions)
    allowed, work = np.empty(world.actions, np.bool_), np.empty((world.actions + 2, WORK))
    for action in range(world.actions):
        allowed[action] = True
    for arrival in arrivals:
        site = int(arrival)
        first, count = world.spans[site, 0], world.spans[site, 1] - world.spans[site, 0]
        row = first + int(tally[DECISIONS, site]) % count
        for j in range(rows.shape[1]):
            rows[0, j] = world.rows[row, j]
        chances(state, site, rows, allowed, work, probabilities)
        mix_uniform(probabilities, allowed, uniform)
        best, total, earned = -np.inf, 0.0, 0.0
        for action in range(world.actions):
            mean = world.means[row, action]
            best, total, earned = (
                max(best, mean),
                total + mean,
                earned + probabilities[action] * mean,
            )
        tally[DECISIONS, site] += 1
        tally[EARNED, site] += earned
        tally[BEST, site] += best
        tally[CHANCE, site] += total / world.actions
        scored[0, row] += 1
        scored[1, row] += earned


def baselines(
    problem: Tabular, judged: ContextualWorld, scored: np.ndarray, seed: int
) -> dict[str, Any]:
    """What the plans that ignore features earn on the same rows, as `gains_of` takes it."""
    turns, earned = scored
    arms, people, scaling = len(problem.arms), turns.sum(), problem.scaling
    others, even = Alternatives(Uniform(range(arms)), people, math.inf), np.full(arms, 1 / arms)
    means = np.array([problem.means(), np.zeros(arms)])
    plans = {
        "random": people * even,
        "ab_test": np.add(*others.ab_test(means, problem.deviations(), even, seed)),
        "best_fixed": others.best_fixed(means),
    }
    theirs = {name: turns * (judged.means @ pulls) / people for name, pulls in plans.items()}
    return {
        "baselines": {
            n: x.sum() * scaling.spread + people * scaling.centre for n, x in theirs.items()
        },
        "variances": {
            n: sampling_variance(earned - x, turns) * scaling.spread**2 for n, x in theirs.items()
        },
    }
