"""A table's arms, rewards and costs, held to their ranges as a live bandit would hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quietarm._checks import counted, shown, suggestion
from quietarm.errors import InvalidInput
from quietarm.settings.costs import Costs, control_arms, costs_of
from quietarm.settings.ranges import range_ends
from quietarm.simulate.stack import Stack
from quietarm.spec.campaign import amounts_of, pays, with_arms_named
from quietarm.spec.common import MOST_ARMS, TableColumns

_FEW_ROWS = 30


@dataclass(kw_only=True)
class Outcomes:
    """`given` is each row's arm. Without it, `rewards` and `costs` have a column for each arm.

    `ranges` holds `reward_range` and, for costs without `rates`, `cost_range`.
    """

    arms: Sequence[Any]
    given: np.ndarray | None
    rewards: np.ndarray
    costs: np.ndarray | None = None
    rates: np.ndarray | None = None  # each arm's cost_per_reward
    ranges: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def both_ranges(self) -> dict[str, Any]:
        """`ranges`, with the `cost_range` that any rates imply."""
        if self.rates is None:
            return self.ranges
        ends = range_ends(self.arms, self.ranges["reward_range"], "reward_range") * self.rates
        return self.ranges | {"cost_range": dict(zip(self.arms, ends.T.tolist(), strict=True))}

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


def controls_of(declared: Mapping[str, Any], arms: Sequence[Any]) -> list[Any]:
    """The arms of the control that the bandit's keywords name."""
    control = with_arms_named(declared, arms).get("control")
    return [] if control is None else control_arms(control, arms)


def control_of(declared: Mapping[str, Any], arms: Sequence[Any]) -> np.ndarray | None:
    """1 at the control's arms and 0 at the others, if there is a control."""
    controls = controls_of(declared, arms)
    return np.array([arm in controls for arm in arms], float) if controls else None


def apply_ranges(
    outcomes: Outcomes, section: TableColumns, stack: Any, declared: Mapping[str, Any]
) -> None:
    """Clip the rewards, and find the costs. `declared` holds the bandit's own keywords.

    The `stack` is read only if the costs are a column.
    """
    arms, rewards, guessed = outcomes.arms, outcomes.rewards, dict[str, Any]()
    ranges = {"reward_range": section.reward_range, "cost_range": section.cost_range}
    ranges = with_arms_named(ranges, arms)
    if ranges["reward_range"] is None:
        guessed["reward_range"] = float(rewards.min()), float(rewards.max())
    ends = range_ends(arms, (ranges | guessed)["reward_range"], "reward_range")
    outcomes.rewards = np.clip(rewards, *map(outcomes.of_rows, ends))
    if clipped := int((outcomes.rewards != rewards).sum()):
        outcomes.notes.append(f"Clipped to reward_range: {counted(clipped, 'reward')}.")
    controls, limits = controls_of(declared, arms), ranges["cost_range"]
    rates = with_arms_named(declared, arms).get("cost_per_reward")
    if rates is not None:
        outcomes.rates = costs_of(arms, ends, limits, rates, controls).prices
        outcomes.costs = outcomes.rewards * outcomes.of_rows(outcomes.rates)
    elif pays(declared, section.cost):
        if isinstance(section.cost, str):
            outcomes.costs = paid = _column(outcomes, section.cost, stack, controls)
            if limits is None:
                limits = guessed["cost_range"] = float(max(paid.min(), 0)), float(abs(paid).max())
        else:
            amounts = _amounts(arms, section.cost, limits, controls)
            outcomes.costs = outcomes.of_rows(amounts)
            limits = limits or {arm: (x, x) for arm, x in zip(arms, amounts, strict=True)}
        costs = costs_of(arms, ends, limits, None, controls)
        _hold_costs(outcomes, costs, section, stack)
        ranges["cost_range"] = dict(zip(arms, np.c_[costs.low, costs.high].tolist(), strict=True))
    outcomes.ranges = {key: value for key, value in (ranges | guessed).items() if value is not None}
    if guessed:
        said = " and ".join(f"{key} = [{low:g}, {high:g}]" for key, (low, high) in guessed.items())
        outcomes.warnings.insert(
            0,
            f"This uses {said}, read from the data. A live campaign must declare its ranges "
            "without looking at private data. Set them in the spec; narrower ones need less noise.",
        )


def apply_declared(outcomes: Outcomes, cost: Any, declared: Mapping[str, Any]) -> None:
    """The same for made-up rewards, which have no table. Unless declared, they run from 0 to 1."""
    ranges = {"reward_range": (0.0, 1.0), "cost_range": None}
    ranges |= {key: declared[key] for key in ranges.keys() & declared.keys()}
    section = TableColumns.model_construct(kind="table", cost=cost, **ranges)  # type: ignore[arg-type]
    apply_ranges(outcomes, section, None, declared)


def _column(outcomes: Outcomes, column: str, stack: Stack, controls: list[Any]) -> np.ndarray:
    if outcomes.given is None:
        raise InvalidInput(
            "A column of costs needs problem.arm, the arm that each row paid for. "
            "Give cost = { arm = amount, ... } instead."
        )
    costs, free = stack.numbers(column), [arm in controls for arm in outcomes.arms]
    for row in np.flatnonzero(outcomes.of_rows(free) & (costs > 0))[:1].tolist():
        raise InvalidInput(
            f"{stack.place(row, column)}: the control costs {costs[row]:g} here, but it is what "
            "people get without the campaign. Name an arm that is free, or fix the cell."
        )
    return costs


def _amounts(arms: Sequence[Any], cost: Any, limits: Any, controls: list[Any]) -> list[float]:
    """Costs that the spec gives, as amounts or as ranges of no width."""
    if cost is not None:
        return amounts_of(cost, arms, controls)
    fixed = None if limits is None else costs_of(arms, np.zeros(0), limits, None, controls)
    if fixed is None or (fixed.low < fixed.high).any():
        raise InvalidInput(
            "cost is missing, and a budget needs it. Add it under [problem], as a column, a number "
            "or { arm = amount, ... }, or set cost_per_reward."
        )
    return fixed.high.tolist()


def _hold_costs(outcomes: Outcomes, limits: Costs, section: TableColumns, stack: Stack) -> None:
    """Cap the costs if asked to, and refuse any that is outside its range."""
    costs, low, high = np.asarray(outcomes.costs), *map(outcomes.of_rows, (limits.low, limits.high))
    if section.cap_costs and (capped := costs > high).any():
        count = counted(int(capped.sum()), "cost")
        outcomes.notes.append(f"Capped at {high[capped].max():,g}: {count}.")
        outcomes.costs = costs = np.minimum(costs, high)
    for cell in map(tuple, np.argwhere((costs < low) | (costs > high))[:1].tolist()):
        cause = f"is outside cost_range [{low[cell]:g}, {high[cell]:g}]. Widen the range"
        if costs[cell] < 0:
            cause = "is negative, which a cost cannot be. Fix it, or move refunds to the reward"
        elif costs[cell] > high[cell]:
            cause += ", or set cap_costs = true"
        column = section.cost if isinstance(section.cost, str) else None
        place = stack.place(cell[0], column) if column else "problem.cost"
        raise InvalidInput(f"{place}: {costs[cell]:g} {cause}.")
