"""Simulated rewards and costs, as a pure function of the seed, the round and the arm.

Two policies that play one arm in one round see the same outcome, so comparisons are paired. Every
problem is reduced to one kind of world, a table of outcomes for each arm. A draw is then a hash and
a look-up, and the simulator's loop compiles once for all problems.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm._random import scramble


class World(NamedTuple):
    """Each arm's rows of outcomes. A uniform number u picks row min(first + u · stretch, last).

    Values with the same key use the same u in a round. That is how a reward and a cost come from
    one row, and how one worker answers several prices.
    """

    outcomes: np.ndarray  # (rows, 2): reward and cost
    first: np.ndarray  # (arms,) int64
    last: np.ndarray  # (arms,) int64
    stretch: np.ndarray  # (arms,): one over the chance of each row before the last
    keys: np.ndarray  # (arms, 2) uint64


def make_world(
    outcomes: np.ndarray,
    rows: Sequence[int] | np.ndarray,
    keys: np.ndarray,
    stretch: np.ndarray | None = None,
) -> World:
    """A world whose arms own `rows` consecutive outcomes each, equally likely by default."""
    rows = np.array(rows, np.int64)
    ends = np.cumsum(rows)
    return World(
        np.array(outcomes, np.float64, order="C"),
        ends - rows,
        ends - 1,
        np.array(rows if stretch is None else stretch, np.float64),
        np.array(np.broadcast_to(keys, (len(rows), 2)), np.uint64, order="C"),
    )


def world_means(world: World) -> np.ndarray:
    """The exact mean reward and cost of each arm, shaped (2, arms)."""
    final = world.outcomes[world.last].T
    totals = np.add.reduceat(world.outcomes, world.first).T
    rows = world.last - world.first + 1
    return np.ascontiguousarray(totals / world.stretch + final * (1 - rows / world.stretch))


def world_variances(world: World, price: float) -> np.ndarray:
    """The variance of each arm's reward, less its cost at this price."""
    worth = world.outcomes @ [1.0, -price]
    worth -= worth.mean()
    mean, square = world_means(world._replace(outcomes=np.column_stack([worth, worth**2])))
    return np.maximum(square - mean**2, 0)


@kernel
def draw(
    world: World,
    seed: np.uint64,
    round_number: int,
    chosen: np.ndarray,
    count: int,
    outcomes: np.ndarray,
) -> None:
    """Write rewards to `outcomes[0, :count]` and costs to `outcomes[1, :count]`."""
    step = np.uint64(0x9E3779B97F4A7C15)
    moment = scramble(scramble(np.uint64(seed) + step) + np.uint64(round_number) * step)
    for place in range(count):
        arm = chosen[place]
        for kind in range(2):
            word = scramble(moment + world.keys[arm, kind] * step)
            chance = np.int64(word >> np.uint64(11)) / 2.0**53
            row = min(world.first[arm] + int(chance * world.stretch[arm]), world.last[arm])
            outcomes[kind, place] = world.outcomes[row, kind]


@kernel
def draw_each(
    world: World, seed: np.uint64, rounds: np.ndarray, arms: np.ndarray, outcomes: np.ndarray
) -> None:
    """Write the reward and the cost of each arm in its round to `outcomes`, shaped (arms, 2, 1)."""
    for place in range(len(arms)):
        draw(world, seed, rounds[place], arms[place : place + 1], 1, outcomes[place])
