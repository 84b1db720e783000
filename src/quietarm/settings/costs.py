"""What arms cost: a declared range, or a price for each unit of reward. A control costs nothing."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quietarm._checks import not_negative, shown, within
from quietarm._values import Arm, arm_names, by_arm, is_mapping, place_of, plain_name
from quietarm.constraints.search import LARGEST
from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.settings.ranges import checked_cost, cost_ends


@dataclass(frozen=True, eq=False)
class Costs:
    """Each arm's least and largest cost and, under `cost_per_reward`, its price."""

    arms: Sequence[Arm]
    low: np.ndarray
    high: np.ndarray
    prices: np.ndarray | None

    @cached_property
    def _rows(self) -> list[tuple[Arm, float, float, float | None]]:
        prices = [None] * len(self.arms) if self.prices is None else self.prices.tolist()
        return list(zip(self.arms, self.low.tolist(), self.high.tolist(), prices, strict=True))

    def table(self) -> np.ndarray:
        """The least costs, the largest and the prices, or NaN for none, as kernels take them."""
        prices = np.full(len(self.low), np.nan) if self.prices is None else self.prices
        return np.array([self.low, self.high, prices], float)

    def checked(self, place: int, reward: float, cost: float | None) -> float:
        """What an arm cost, from the reward and from the cost if one was reported."""
        arm, low, high, price = self._rows[place]
        if price is None:
            if cost is None and low != high:
                raise InvalidInput(
                    f"The cost of arm {shown(arm)} is missing. Report it, or start with "
                    "cost_per_reward= in place of cost_range=."
                )
            return low if cost is None else checked_cost(arm, cost, low, high) + 0.0
        if reward < 0 or (due := within(price * reward, low, high)) is None:
            raise InvalidInput(
                f"The reward of arm {shown(arm)} is {reward:g}, "
                f"{'which is negative' if reward < 0 else 'outside reward_range'}. Under "
                "cost_per_reward it sets the cost, on which the cap relies, so correct it."
            )
        if cost is not None and within(cost, due, due) is None:
            raise InvalidInput(
                f"The cost of arm {shown(arm)} is {cost:g}, but cost_per_reward makes it {due:g}. "
                "Correct it, or leave it out."
            )
        return due

    def of_many(self, places: np.ndarray, rewards: np.ndarray, costs: Any) -> np.ndarray:
        """The same for arrays, moved into range and never refused. A missing cost is NaN."""
        low, high = self.low[places], self.high[places]
        due = costs if self.prices is None else self.prices[places] * rewards
        return np.fmin(np.fmax(due, low), high)

    def doubtful(self, places: np.ndarray, rewards: Any, costs: Any, due: Any) -> np.ndarray:
        """Flags the costs that `checked` might refuse, where `of_many` makes them `due`."""
        omitted = np.isnan(costs)
        if self.prices is None:
            return np.where(omitted, due != self.high[places], due != costs)
        return (rewards < 0) | (due != self.prices[places] * rewards) | (~omitted & (costs != due))


def control_arms(given: Any, arms: Sequence[Arm] | None) -> list[Arm]:
    """The arms that `control` names: one, or a set of them."""
    if arms is None:
        raise InvalidInput("control names an arm, and this bandit has none. Pass arms=.")
    names = arm_names(given if plain_name(given) is None else [given], "control")
    places = {arm: place for place, arm in enumerate(arms)}
    try:
        return [arms[place] for place in sorted(place_of(name, places) for name in names)]
    except InvalidInput as error:
        raise InvalidInput(f"control must be one of the arms. {error}") from None


def costs_of(
    arms: Sequence[Arm],
    reward_ends: np.ndarray,
    cost_range: Any,
    cost_per_reward: Any,
    control: Sequence[Arm] = (),
) -> Costs:
    """Check the costs. One value for all arms leaves out the control, and so may a mapping."""
    if cost_range is None and cost_per_reward is None:
        raise InvalidInput(
            "A budget needs costs. Pass cost_range=(low, high), or cost_per_reward={arm: price} "
            "if an arm costs only when it earns."
        )
    if cost_range is not None and cost_per_reward is not None:
        raise InvalidInput("cost_range and cost_per_reward both say what arms cost. Keep one.")
    free, prices = np.array([arm in control for arm in arms]), None
    if cost_range is not None:
        if is_mapping(cost_range):
            pairs = by_arm(cost_range, arms, "cost_range", rest=None)
            given = zip(arms, pairs, free, strict=True)
            cost_range = {a: (0, 0) if p is None else p for a, p, f in given if f or p is not None}
        low, high = cost_ends(arms, cost_range)
        if not is_mapping(cost_range) and not low.any():
            high[free] = 0
    else:
        if reward_ends.min() < 0:
            raise InvalidInput(
                f"reward_range starts at {reward_ends.min():g}, and under cost_per_reward a "
                "negative reward would be a negative cost. Start it at 0, or use cost_range."
            )
        prices = _prices(arms, cost_per_reward, free)
        low, high = prices * reward_ends
    if high.max() > LARGEST:
        raise InvalidInput(f"A cost reaches {high.max():g}. Use larger units.")
    for place in np.flatnonzero(free & (high > 0)).tolist():
        raise InvalidInput(
            f"The control {shown(arms[place])} can cost {high[place]:g}, but it is what people get "
            "when there is no money. Give it a cost of 0, or name another arm."
        )
    return Costs(arms, low, high, prices)


def both_ends(reward_ends: np.ndarray, costs: Costs) -> np.ndarray:
    """The low and high ends of rewards and costs, shaped (2, 2, arms)."""
    return np.stack([reward_ends, [costs.low, costs.high]], axis=1)


def _prices(arms: Sequence[Arm], given: Any, free: np.ndarray) -> np.ndarray:
    if not is_mapping(given):
        return not_negative(given, "cost_per_reward") * ~free
    prices = by_arm(given, arms, "cost_per_reward", rest=None)
    named = list(zip(arms, prices, strict=True))
    if unpriced := [
        arm for (arm, price), f in zip(named, free, strict=True) if price is None and not f
    ]:
        message = f"cost_per_reward has no price for {shown(unpriced)}, so it counts as 0."
        warnings.warn(message, QuietarmWarning, stacklevel=2)
    return np.array(
        [0.0 if x is None else not_negative(x, f"cost_per_reward[{shown(a)}]") for a, x in named]
    )
