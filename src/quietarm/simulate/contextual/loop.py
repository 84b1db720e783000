"""The compiled loop: people arrive at sites, get an action, and answer at once."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm._random import scramble
from quietarm.algorithms.contextual.kernels import chances, learn, mix_uniform, pick
from quietarm.policies.contextual.interface import WORK

# The rows of a tally, which has a column for each site.
DECISIONS, EARNED, BEST, CHANCE = range(4)


class ContextualWorld(NamedTuple):
    """Scaled features and mean rewards. What a person brings depends on seed, site and id alone.

    With one model an arm, a person is one row, and `means` has a column an arm. Otherwise each of
    their `actions` is a row of its own, and `means` has one column.
    """

    rows: np.ndarray  # (rows, dim)
    means: np.ndarray  # (rows, models), within [-1, 1]
    spans: np.ndarray  # (sites, 2): the rows that each site draws from
    actions: int
    per_arm: bool
    coin: bool  # whether a reward is ±1 with that mean, or the mean itself
    seed: int
    first_site: int = 0  # so that a site alone meets the people that it meets in a federation


@kernel
def meet(world: ContextualWorld, site: int, id: int, rows: np.ndarray, means: np.ndarray) -> float:
    """Write one person's features and mean rewards. Gives their luck, which lies in [-1, 1)."""
    word = scramble(scramble(np.uint64(world.seed)) + np.uint64(world.first_site + site))
    word = scramble(word + np.uint64(id))
    first, count = world.spans[site, 0], world.spans[site, 1] - world.spans[site, 0]
    for i in range(len(rows)):
        word = scramble(word + np.uint64(0x9E3779B97F4A7C15))
        row = first + int(float(word >> np.uint64(11)) / 2.0**53 * count)
        for j in range(rows.shape[1]):
            rows[i, j] = world.rows[row, j]
        for model in range(world.means.shape[1]):
            means[i + model] = world.means[row, model]
    return float(scramble(word) >> np.uint64(11)) / 2.0**52 - 1


@kernel
def play(
    state: Any, world: ContextualWorld, arrivals: np.ndarray, uniform: float, tally: np.ndarray
) -> tuple[int, int]:
    """Serve `arrivals` until a site asks for a sync. Gives how many, and that site or -1."""
    rows = np.empty((1 if world.per_arm else world.actions, world.rows.shape[1]))
    means, probabilities = np.empty(world.actions), np.empty(world.actions)
    allowed, work = np.empty(world.actions, np.bool_), np.empty((world.actions + 2, WORK))
    for action in range(world.actions):
        allowed[action] = True
    for step in range(len(arrivals)):
        site = int(arrivals[step])
        tally[DECISIONS, site] += 1
        id = int(tally[DECISIONS, site])
        luck = meet(world, site, id, rows, means)
        chances(state, site, rows, allowed, work, probabilities)
        mix_uniform(probabilities, allowed, uniform)
        chosen = pick(probabilities, world.seed, world.first_site + site, id)
        best, total = -np.inf, 0.0
        for action in range(world.actions):
            best, total = max(best, means[action]), total + means[action]
        reward = means[chosen]
        tally[EARNED, site] += reward
        tally[BEST, site] += best
        tally[CHANCE, site] += total / world.actions
        if world.coin:
            reward = 1.0 if luck < reward else -1.0
        if learn(state, site, chosen * world.per_arm, rows[chosen % len(rows)], reward, 0.0):
            return step + 1, site
    return len(arrivals), -1


@kernel
def score(
    state: Any,
    world: ContextualWorld,
    arrivals: np.ndarray,
    uniform: float,
    tally: np.ndarray,
    scored: np.ndarray,
    pulls: np.ndarray,
    late: bool,
) -> None:
    """Score each arrival by what the policy would give the next of its site's rows.

    `scored` has, for each row, its turns, its reward, and if `late` its chance of each action.
    """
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
            mean, chance = world.means[row, action], probabilities[action]
            best, total, earned = max(best, mean), total + mean, earned + chance * mean
            pulls[action] += chance
            scored[row, 2 + action] += late * chance
        tally[DECISIONS, site] += 1
        tally[EARNED, site] += earned
        tally[BEST, site] += best
        tally[CHANCE, site] += total / world.actions
        scored[row, 0] += 1
        scored[row, 1] += earned
