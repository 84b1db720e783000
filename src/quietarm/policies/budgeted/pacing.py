"""Spending at a given rate: the best mixture of sets under a limit on expected cost."""

import numpy as np

from quietarm._jit import kernel
from quietarm.constraints.search import best_ratio, greedy
from quietarm.constraints.structure import Structure


@kernel
def _totals(outcomes: np.ndarray, chosen: np.ndarray, count: int) -> tuple[float, float]:
    reward = cost = 0.0
    for place in range(count):
        reward += outcomes[0, chosen[place]]
        cost += outcomes[1, chosen[place]]
    return reward, cost


@kernel
def _set_at_price(
    structure: Structure,
    outcomes: np.ndarray,
    price: float,
    active: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> int:
    for arm in range(len(weights)):
        weights[arm] = outcomes[0, arm] - price * outcomes[1, arm]
    return greedy(structure, weights, active, chosen)


@kernel
def paced_set(
    structure: Structure,
    outcomes: np.ndarray,
    rate: float,
    active: np.ndarray,
    coin: float,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Draw from the mixture of sets that earns most while costing `rate` a round.

    `outcomes` holds each arm's reward and cost, and `coin` is uniform on (0, 1). The best mixture
    has two sets, one cheap and one dear, that are both greedy for reward - λ·cost at one price λ.
    The slope between a cheap set and a dear one is tried as λ until no set beats the pair. If even
    the best ratio spends too fast, the money will run out first, and that set is right.
    """
    dear_count = _set_at_price(structure, outcomes, 0.0, active, weights, chosen)
    dear_reward, dear_cost = _totals(outcomes, chosen, dear_count)
    if dear_cost <= rate:
        return dear_count
    dear, cheap = chosen.copy(), np.empty_like(chosen)
    cheap_count, _ = best_ratio(structure, outcomes[0], outcomes[1], active, 0.0, cheap)
    cheap_reward, cheap_cost = _totals(outcomes, cheap, cheap_count)
    while cheap_cost < rate:
        price = (dear_reward - cheap_reward) / (dear_cost - cheap_cost)
        count = _set_at_price(structure, outcomes, price, active, weights, chosen)
        reward, cost = _totals(outcomes, chosen, count)
        gain = reward - cheap_reward - price * (cost - cheap_cost)
        if gain <= 1e-9 * (abs(reward) + price * cost) or not cheap_cost < cost < dear_cost:
            break
        if cost > rate:
            _copy(chosen, dear)
            dear_count, dear_reward, dear_cost = count, reward, cost
        else:
            _copy(chosen, cheap)
            cheap_count, cheap_reward, cheap_cost = count, reward, cost
    play_dear = cheap_cost < rate and coin * (dear_cost - cheap_cost) < rate - cheap_cost
    _copy(dear if play_dear else cheap, chosen)
    return dear_count if play_dear else cheap_count


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    # Slice assignment would add seconds of compiling, for its error messages.
    for place in range(len(source)):
        target[place] = source[place]
