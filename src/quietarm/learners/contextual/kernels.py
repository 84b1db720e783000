"""The compiled steps of a contextual bandit, which the simulator and the live objects share."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import generic, kernel, lean
from quietarm._random import scramble
from quietarm.leaky.local_ucb import LocalUcb, choose, observe
from quietarm.policies.contextual import registry  # noqa: F401  (its policies key the cache)
from quietarm.policies.contextual.interface import chances as policy_chances
from quietarm.policies.contextual.logistic import score_actions
from quietarm.policies.contextual.votes import count_votes
from quietarm.privacy.linear_sums import add_record
from quietarm.privacy.moment_sums import add_moments


class Released(NamedTuple):
    """Sites that act on releases. Choosing reads `policy` only; learning writes `unsent` only."""

    circle_of: np.ndarray  # (sites,)
    policy: Any  # its state, with a view for each circle
    unsent: np.ndarray  # (sites, size) int64


class Weighted(NamedTuple):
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


@generic
def chances(
    state: Any, site: int, rows: np.ndarray, allowed: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Write each action's probability into `out`. `work` is (actions + 2, WORK)."""
    raise NotImplementedError


@generic
def learn(state: Any, site: int, model: int, row: np.ndarray, reward: float, cost: float) -> bool:
    """Take a scaled record, and say whether the site asks for a sync.

    `cost` is where the cost fell in its range, from 0 to 1. A `model` of -1 teaches nothing.
    """
    raise NotImplementedError


@chances.register(Released)
@kernel
def _released_chances(
    state: Released,
    site: int,
    rows: np.ndarray,
    allowed: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    policy_chances(state.policy, state.circle_of[site], rows, allowed, work, out)


@learn.register(Released)
@kernel
def _released_learn(state: Released, site: int, model: int, row: Any, y: float, _: float) -> bool:
    if model >= 0:
        add_record(state.unsent[site], model, row, y)
    return False


@chances.register(Weighted)
@lean
def _weighted_chances(
    state: Weighted, site: int, rows: Any, allowed: Any, work: Any, out: Any
) -> None:
    score_actions(state.voters[state.circle_of[site]], state.costs, state.prices[site], rows, work)
    count_votes(allowed, work, out)


@learn.register(Weighted)
@lean
def _weighted_learn(
    state: Weighted, site: int, model: int, row: Any, reward: float, cost: float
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


@chances.register(LocalUcb)
@kernel
def _ucb_chances(state: LocalUcb, site: int, rows: Any, allowed: Any, _: Any, out: Any) -> None:
    out[:] = 0.0
    out[choose(state, site, rows, allowed)] = 1.0


@learn.register(LocalUcb)
@kernel
def _ucb_learn(state: LocalUcb, site: int, model: int, row: Any, reward: float, _: float) -> bool:
    return observe(state, site, max(model, 0), row if model >= 0 else np.zeros(len(row)), reward)


@kernel
def learn_records(state: Any, models: Any, rows: Any, rewards: Any, costs: Any) -> None:
    """Learn records at the first site."""
    for i in range(len(rows)):
        learn(state, 0, models[i], rows[i], rewards[i], costs[i])


@lean
def add_predictions(rows: np.ndarray, filled: int, odds: np.ndarray) -> None:
    """End each action's row with the mean of the predicted log `odds`, and its own above that.

    Rows past those that are `filled` get the first row's features.
    """
    last, mean = rows.shape[1] - 1, 0.0
    for action in range(len(rows)):
        mean += odds[action] / len(rows)
    for action in range(len(rows)):
        for j in range(last - 1 if action >= filled else 0):
            rows[action, j] = rows[0, j]
        rows[action, last - 1], rows[action, last] = mean, odds[action] - mean


@kernel
def mix_uniform(probabilities: np.ndarray, allowed: np.ndarray, share: float) -> None:
    """Spread `share` of the probability evenly over the allowed actions."""
    if share > 0:
        count = 0
        for action in range(len(allowed)):
            count += allowed[action]
        for action in range(len(allowed)):
            even = allowed[action] / count
            probabilities[action] += share * (even - probabilities[action])


@kernel
def pick(probabilities: np.ndarray, seed: int, site: int, id: int) -> int:
    """Draw an action. The draw is fixed by the decision's id, so no one shifts another's luck."""
    word = scramble(scramble(np.uint64(seed) + np.uint64(site)) + np.uint64(id))
    left = float(word >> np.uint64(11)) / 2.0**53
    chosen = 0
    for action in range(len(probabilities)):
        if probabilities[action] > 0:
            chosen = action
            left -= probabilities[action]
            if left < 0:
                break
    return chosen
