"""A plan: some sets with the chance of each, from which every round draws until the next plan."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm._random import uniform
from quietarm.constraints.search import greedy
from quietarm.constraints.structure import RANK, Structure
from quietarm.policies.budgeted.interface import choose
from quietarm.releases.arms import ArmReleases, Campaign

Mixture = list[tuple[list[int], float]]


class SetPlan(NamedTuple):
    """It is stored with the campaign, so every process draws from the same one."""

    sets: np.ndarray  # (sets, 1 + largest size) int64: a set's size, then its arms in order
    bounds: np.ndarray  # (sets,): the chances, added up
    priorities: np.ndarray  # (arms,): what stands in for planned arms that a person may not have
    last_round: int

    def arms(self, number: int) -> np.ndarray:
        """The arms of one set."""
        return self.sets[number, 1 : 1 + self.sets.item(number, 0)]


def plan_of(
    rounds: Mapping[tuple[int, ...], float], priorities: np.ndarray, last_round: int
) -> SetPlan:
    """The plan that plays each set in proportion to its number of `rounds`."""
    sets = np.zeros((len(rounds), 1 + max(map(len, rounds))), np.int64)
    for row, arms in zip(sets, rounds, strict=True):
        row[: len(arms) + 1] = len(arms), *arms
    bounds = np.cumsum(list(rounds.values()))
    return SetPlan(sets, bounds / bounds[-1], priorities, last_round)


@lean
def draw_set(bounds: np.ndarray, stream: np.ndarray) -> int:
    """The number of one of a plan's sets."""
    coin, number = uniform(stream), 0
    while bounds[number] < coin:
        number += 1
    return number


@choose.register(SetPlan)
@lean
def _choose(
    state: SetPlan,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    number = draw_set(state.bounds, stream)
    for place in range(state.sets[number, 0]):
        chosen[place] = state.sets[number, place + 1]
    return state.sets[number, 0]


def stand_in(
    plan: SetPlan, arms: np.ndarray, structure: Structure, allowed: np.ndarray
) -> np.ndarray:
    """For a person who may not have all these planned arms: the rest, and the next best."""
    weights = plan.priorities.copy()
    weights[arms] = 2 * np.abs(weights).sum() + 1
    return np.array(sorted(SetSearch(structure, allowed).heaviest(weights)), np.int64)


class SetSearch:
    """The best sets of active arms under a constraint, at no less than a price of money."""

    def __init__(self, structure: Structure, active: np.ndarray, least_price: float = 0.0) -> None:
        self._structure, self._active, self._least = structure, active, least_price
        self._chosen = np.zeros(structure.parts[:, RANK].max(), np.int64)

    def heaviest(self, weights: np.ndarray) -> list[int]:
        """The arms of the set with the largest total weight."""
        return self._chosen[: greedy(self._structure, weights, self._active, self._chosen)].tolist()

    def best_mixture(
        self, rewards: np.ndarray, costs: np.ndarray, rate: float, guess: float = 0.0
    ) -> tuple[float, Mixture]:
        """The price of money, and the sets and shares that earn most for `rate` a round.

        The best mixture has a cheap set and a dear one, both greedy for reward - price · cost. The
        slope between such a pair is tried as the price until no set beats them. If even the best
        ratio spends too fast, as it does for a rate of 0, that set alone is right. A `guess` at the
        price only speeds the search.
        """

        def best_at(price: float) -> tuple[list[int], float, float]:
            arms = self.heaviest(rewards - price * costs)
            return arms, sum(map(rewards.item, arms)), sum(map(costs.item, arms))

        dear, dear_reward, dear_cost = best_at(max(guess, self._least))
        if guess and (dear_cost <= rate or dear_reward <= 0):
            dear, dear_reward, dear_cost = best_at(self._least)
        if dear_cost <= rate or (rate and dear_reward <= 0):
            return self._least, [(dear, 1.0)]
        cheap, cheap_reward, cheap_cost = None, 0.0, 0.0
        for _ in range(100):
            price = (dear_reward - cheap_reward) / (dear_cost - cheap_cost)
            arms, reward, cost = best_at(price)
            gain = reward - cheap_reward - price * (cost - cheap_cost)
            if gain <= 1e-9 * (abs(reward) + abs(price) * cost):
                break
            if cost > rate:
                dear, dear_reward, dear_cost = arms, reward, cost
            else:
                cheap, cheap_reward, cheap_cost = arms, reward, cost
        if cheap is None:
            return max(price, self._least), [(dear, 1.0)]
        share = (rate - cheap_cost) / (dear_cost - cheap_cost)
        return price, [pair for pair in ((dear, share), (cheap, 1 - share)) if pair[1] > 0]
