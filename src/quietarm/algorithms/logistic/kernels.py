"""The logistic algorithm's compiled steps for one person."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.contextual.kernels import chances, learn
from quietarm.algorithms.logistic.policy.voters import score_actions
from quietarm.algorithms.logistic.sums import add_moments
from quietarm.policies.contextual.votes import count_votes


class LogisticArrays(NamedTuple):
    """Sites of the logistic policy. Choosing never reads `unsent`, which learning writes."""

    circle_of: np.ndarray  # (sites,)
    voters: np.ndarray  # (circles, outcomes × models, row + 1, VOTERS)
    costs: np.ndarray  # (models, 3), or empty
    prices: np.ndarray  # (sites, VOTERS), or empty
    unsent: np.ndarray  # (sites, size) int64
    frame: np.ndarray  # (dim, row + 1): u is this times a row with a 1 after it
    strides: np.ndarray  # what gives a row's cell, or empty
    weights: np.ndarray  # of each outcome
    scratch: np.ndarray  # room for two outcomes and u
    rewards: tuple[float, float]  # the scaled rewards that count as 0 and 1
    play: float
    cells: int
    block_size: int


@chances.register(LogisticArrays)
@lean
def _logistic_chances(
    state: LogisticArrays, site: int, rows: Any, allowed: Any, work: Any, out: Any
) -> None:
    score_actions(state.voters[state.circle_of[site]], state.costs, state.prices[site], rows, work)
    count_votes(allowed, work, out)


@learn.register(LogisticArrays)
@lean
def _logistic_learn(
    state: LogisticArrays, site: int, model: int, row: Any, reward: float, cost: float
) -> bool:
    if model < 0:
        return False
    frame, scratch, (low, high) = state.frame, state.scratch, state.rewards
    scratch[0], scratch[1], place = (reward - low) / (high - low), cost, 0.5
    for j in range(len(state.strides)):
        place += state.strides[j] * row[j]
    for i in range(len(frame)):
        total = frame[i, len(row)]
        for j in range(len(row)):
            total += frame[i, j] * row[j]
        scratch[2 + i] = total
    block = model * state.cells + min(max(int(place), 0), state.cells - 1)
    at = block * state.block_size
    add_moments(state.unsent[site], at, scratch[2:], scratch, state.weights, state.play)
    return False
