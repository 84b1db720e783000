"""Spending at a given rate: the best mixture of sets under a limit on expected cost."""

from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.constraints.search import best_ratio, copy_set, greedy, total
from quietarm.constraints.structure import Structure

_NEAR = 1.1  # the last price, times and over this, is tried first


class MixtureSearch(NamedTuple):
    """Scratch space, and the last price of money, which only speeds the search."""

    weights: np.ndarray
    cheap: np.ndarray
    dear: np.ndarray
    price: np.ndarray


def new_search(arms: int) -> MixtureSearch:
    """Scratch space for this many arms."""
    return MixtureSearch(
        np.zeros(arms), np.zeros(arms, np.int64), np.zeros(arms, np.int64), np.zeros(1)
    )


@lean
def _set_at(
    price: float,
    structure: Structure,
    outcomes: np.ndarray,
    active: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> tuple[int, float, float]:
    """The size, reward and cost of the set with the largest reward - price × cost."""
    for arm in range(len(weights)):
        weights[arm] = outcomes[0, arm] - price * outcomes[1, arm]
    count = greedy(structure, weights, active, chosen)
    return count, total(outcomes[0], chosen, count), total(outcomes[1], chosen, count)


@lean
def paced_set(
    mixture: MixtureSearch,
    structure: Structure,
    outcomes: np.ndarray,
    active: np.ndarray,
    rate: float,
    coin: float,
    chosen: np.ndarray,
) -> int:
    """Draw from the mixture of sets that earns most while costing `rate` a round.

    `outcomes` holds each arm's reward and cost, and `coin` is uniform on (0, 1). The best mixture
    has two sets, one cheap and one dear, that are both greedy for reward - λ·cost at one price λ.
    The slope between a cheap set and a dear one is tried as λ until no set beats the pair. If even
    the best ratio spends too fast, the money will run out first, and that set is right.
    """
    weights, cheap, dear, last = mixture
    search = structure, outcomes, active, weights
    dear_count, dear_reward, dear_cost = _set_at(last[0] / _NEAR, *search, dear)
    if dear_cost <= rate and last[0]:
        dear_count, dear_reward, dear_cost = _set_at(0.0, *search, dear)
    if dear_cost <= rate:
        last[0] = 0.0
        return copy_set(dear, dear_count, chosen)
    price = last[0] * _NEAR
    cheap_count, cheap_reward, cheap_cost = _set_at(price, *search, cheap)
    if cheap_cost >= rate or cheap_reward < price * cheap_cost:
        cheap_count, _ = best_ratio(structure, outcomes[0], outcomes[1], active, price, cheap)
        cheap_reward = total(outcomes[0], cheap, cheap_count)
        cheap_cost = total(outcomes[1], cheap, cheap_count)
    while cheap_cost < rate:
        last[0] = price = max((dear_reward - cheap_reward) / (dear_cost - cheap_cost), 0.0)
        count, reward, cost = _set_at(price, *search, chosen)
        gain = reward - cheap_reward - price * (cost - cheap_cost)
        if gain <= 1e-9 * (abs(reward) + price * cost) or not cheap_cost < cost < dear_cost:
            break
        if cost > rate:
            dear_count, dear_reward, dear_cost = copy_set(chosen, count, dear), reward, cost
        else:
            cheap_count, cheap_reward, cheap_cost = copy_set(chosen, count, cheap), reward, cost
    if cheap_cost < rate and coin * (dear_cost - cheap_cost) < rate - cheap_cost:
        return copy_set(dear, dear_count, chosen)
    return copy_set(cheap, cheap_count, chosen)
