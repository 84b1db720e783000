"""A table's arms, rewards and costs, held to their ranges as a live bandit would hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.settings.ranges import cost_ends, range_ends
from quietarm.simulate.stack import Stack
from quietarm.spec.campaign import amounts_of, control_arms, of_each_arm, with_arms_named
from quietarm.spec.common import MOST_ARMS, TableColumns
from quietarm.tables.table import counted

_FEW_ROWS = 30


@dataclass(kw_only=True)
class Outcomes:
    """`given` is each row's arm. Without it, `rewards` and `costs` have a column for each arm.

    `ranges` holds `reward_range` and, if there are costs, `cost_range`.
    """

    arms: Sequence[Any]
    given: np.ndarray | None
    rewards: np.ndarray
    costs: np.ndarray | None = None
    rates: np.ndarray | None = None  # each arm's cost_per_reward
    ranges: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def of_rows(self, values: Any) -> np.ndarray:
        """A value for each arm, laid out as the rewards are."""
        values = np.asarray(values)
        return np.broadcast_to(
            values if self.given is None else values[self.given], self.rewards.shape
        )


def arm_names(stack: Stack, columns: Sequence[str]) -> np.ndarray:
    """Each row's arm. Rows that agree in all the columns have the same one."""
    keys = list(zip(*map(stack.names, columns), strict=True))
    names = {key: " / ".join(key) for key in set(keys)}
    if len(set(names.values())) < len(names):  # some cell holds the separator
        names = {key: " / ".join(map(repr, key)) for key in names}
    if len(names) > MOST_ARMS:
        raise InvalidInput(
            f"{stack.name}: problem.arm makes {len(names):,} arms, past the limit of "
            f"{MOST_ARMS:,}. Use columns with fewer distinct values."
        )
    return np.array([names[key] for key in keys], object)


def logged(stack: Stack, names: np.ndarray, arms: Sequence[Any], reward: str) -> Outcomes:
    """The rows that got one of `arms`. The stack loses the others."""
    places, present = {str(arm): place for place, arm in enumerate(arms)}, set(names)
    if absent := sorted(places.keys() - present):
        raise InvalidInput(
            f"The spec has the arm {shown(absent[0])}, but no row of {stack.name} does. "
            f"{suggestion(absent[0], sorted(present))}"
        )
    given = np.array([places.get(name, -1) for name in names])
    stack.keep(given >= 0, "whose arm is not in the spec")
    outcomes = Outcomes(arms=arms, given=given[given >= 0], rewards=stack.numbers(reward))
    if len(few := np.flatnonzero(np.bincount(given[given >= 0]) < _FEW_ROWS)):
        outcomes.warnings.append(
            f"{len(few):,} of the arms, such as {shown(arms[few[0]])}, have under {_FEW_ROWS} "
            "rows, so their averages may be far from the truth."
        )
    return outcomes


def control_of(control: Any, arms: Sequence[Any]) -> np.ndarray | None:
    """1 at the control's arms, and 0 at the others."""
    if control is None:
        return None
    named = dict.fromkeys(control_arms(control), 1.0)
    return np.array(of_each_arm(named, arms, "control", 0.0))


def check_free(control: np.ndarray | None, costs: np.ndarray, arms: Sequence[Any]) -> None:
    """Refuse a control with an arm whose `costs` are above zero."""
    for arm in [] if control is None else np.flatnonzero(control * costs):
        raise InvalidInput(
            f"The control {shown(arms[arm])} costs money. It is what people get without the "
            "campaign, so name an arm that is free, or remove control."
        )


def apply_ranges(
    outcomes: Outcomes, section: TableColumns, stack: Stack, declared: Mapping[str, Any]
) -> None:
    """Clip the rewards, and find the costs. `declared` holds the bandit's own keywords."""
    arms, rewards, guessed = outcomes.arms, outcomes.rewards, dict[str, Any]()
    ranges = {"reward_range": section.reward_range, "cost_range": section.cost_range}
    ranges = with_arms_named(ranges, arms)
    if ranges["reward_range"] is None:
        guessed["reward_range"] = float(rewards.min()), float(rewards.max())
    ends = range_ends(arms, (ranges | guessed)["reward_range"], "reward_range")
    outcomes.rewards = np.clip(rewards, *map(outcomes.of_rows, ends))
    if clipped := int((outcomes.rewards != rewards).sum()):
        outcomes.notes.append(f"Clipped to reward_range: {counted(clipped, 'reward')}.")
    if (rates := declared.get("cost_per_reward")) is not None:
        rates = amounts_of(rates, arms, "cost_per_reward", declared.get("control"), absent=0.0)
        outcomes.rates = rates = np.array(rates)
        outcomes.costs = outcomes.rewards * outcomes.of_rows(rates)
        ranges["cost_range"] = dict(zip(arms, (ends * rates).T.tolist(), strict=True))
    elif isinstance(section.cost, str):
        costs = _column(outcomes, section, stack, ranges["cost_range"])
        if ranges["cost_range"] is None:
            guessed["cost_range"] = float(costs.min()), float(costs.max())
    elif "budget" in declared:
        ranges["cost_range"] = _fixed(
            outcomes, section.cost, ranges["cost_range"], declared.get("control")
        )
    if (
        control := control_of(declared.get("control"), arms)
    ) is not None and outcomes.costs is not None:
        paying = outcomes.of_rows(range(len(arms)))[outcomes.costs > 0]
        check_free(control, np.bincount(paying, minlength=len(arms)), arms)
    outcomes.ranges = {key: value for key, value in (ranges | guessed).items() if value is not None}
    if guessed:
        said = " and ".join(f"{key} = [{low:g}, {high:g}]" for key, (low, high) in guessed.items())
        outcomes.warnings.insert(
            0,
            f"This uses {said}, read from the data. A live campaign must declare its ranges "
            "without looking at private data. Set them in the spec; narrower ones need less noise.",
        )


def _column(outcomes: Outcomes, section: TableColumns, stack: Stack, limits: Any) -> np.ndarray:
    assert isinstance(section.cost, str)
    if outcomes.given is None:
        raise InvalidInput(
            "A column of costs needs problem.arm, the arm that each row paid for. "
            "Give cost = { arm = amount, ... } instead."
        )
    costs = stack.numbers(section.cost)
    low, high = map(outcomes.of_rows, cost_ends(outcomes.arms, limits or (0, abs(costs).max())))
    if section.cap_costs and (capped := costs > high).any():
        outcomes.notes.append(
            f"Capped at {high[capped].max():,g}: {counted(int(capped.sum()), 'cost')}."
        )
        costs = np.minimum(costs, high)
    for row in np.flatnonzero((costs < low) | (costs > high))[:1]:
        cause = f"is outside cost_range [{low[row]:g}, {high[row]:g}]. Widen the range"
        if costs[row] < 0:
            cause = (
                "is negative, which a cost cannot be. Fix the cell, or move refunds to the reward"
            )
        elif costs[row] > high[row]:
            cause += ", or set cap_costs = true"
        raise InvalidInput(f"{stack.place(row, section.cost)}: {costs[row]:g} {cause}.")
    outcomes.costs = costs
    return costs


def _fixed(outcomes: Outcomes, cost: Any, limits: Any, control: Any) -> Any:
    """Costs that the spec gives, as amounts or as ranges of no width. Returns their range."""
    arms = outcomes.arms
    ends = None if limits is None else cost_ends(arms, limits)
    if cost is None and (ends is None or (ends[0] < ends[1]).any()):
        raise InvalidInput(
            "cost is missing, and a budget needs it. Add it under [problem], as a column, a number "
            "or { arm = amount, ... }, or set cost_per_reward."
        )
    if cost is None and ends is not None:
        cost = dict(zip(arms, ends[1].tolist(), strict=True))
    amounts = np.array(amounts_of(cost, arms, "problem.cost", control))
    for arm in [] if ends is None else np.flatnonzero((amounts < ends[0]) | (amounts > ends[1])):
        raise InvalidInput(
            f"The cost of {shown(arms[arm])} is {amounts[arm]:g}, outside its cost_range. "
            "Widen the range, or remove it."
        )
    outcomes.costs = outcomes.of_rows(amounts)
    return limits or {arm: (x, x) for arm, x in zip(arms, amounts.tolist(), strict=True)}
