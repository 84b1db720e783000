"""The settings of a `BudgetedBandit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quietarm._checks import number, shown
from quietarm._values import Arm, arm_names
from quietarm.constraints import Constraint, Uniform, constraint_from
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import LocalPrivacy
from quietarm.settings.base import Settings, setting
from quietarm.settings.costs import both_ends
from quietarm.settings.ladders import checked_ladders
from quietarm.settings.ranges import Range, range_ends, stored_range


def checked_constraint(constraint: Any, place: str = "constraint") -> Constraint:
    """The constraint, refused if it is something else."""
    if not isinstance(constraint, Constraint):
        raise InvalidInput(
            f"{place} cannot be {shown(constraint)}. Pass one such as Uniform(arms, size=2)."
        )
    return constraint


@dataclass(frozen=True, kw_only=True, eq=False)
class BudgetedSettings(Settings):
    """`BudgetedBandit` documents each."""

    kind = "budgeted"

    constraint: Constraint = setting(checked_constraint, None)
    arms: list[Arm] | None = setting(
        lambda given, place: list(arm_names(given, place)), None, stored=False
    )
    reward_range: Range = setting()
    default_reward: float = setting(number, 0.0)
    ladders: list[list[Arm]] | None = setting(default=None)

    def __post_init__(self) -> None:
        if (self.constraint is None) == (self.arms is None):
            raise InvalidInput(
                "Pass either arms=, to give one arm at a time, or a constraint such as "
                "Uniform(arms, size=2)."
            )
        if self.arms is not None:
            self._set(constraint=Uniform(arm_names(self.arms, "arms"), size=1), arms=None)
        super().__post_init__()
        if self.ladders is not None:
            self._set(ladders=checked_ladders(self.ladders, self.arm_names) or None)
        if self.is_fixed and self.cost_range is None and self.cost_per_reward is None:
            self._set(cost_range=(0, 0))
        if self.budget is None and not (self.needs_no_budget and self.costs):
            raise InvalidInput(
                "Pass budget=, or else value_per_reward= with the arms' costs, to give an offer "
                "wherever it pays."
            )

    @property
    def arm_names(self) -> tuple[Arm, ...]:
        """The arms that the campaign began with."""
        return self.constraint.arms

    @cached_property
    def reward_ends(self) -> np.ndarray:
        """The low and the high end of each arm's rewards, shaped (2, arms)."""
        return range_ends(self.constraint.arms, self.reward_range, "reward_range")

    def largest(self, weights: np.ndarray) -> float:
        """The most that the arms of one decision can add up to, where no weight is negative."""
        return self.constraint.largest_total(weights)

    def silence_warning(self) -> str | None:
        """What to say if `default_reward` had to be moved into an arm's range."""
        if not len(moved := self.silence[self.silence != self.default_reward]):
            return None
        return (
            f"A decision with no answer counts as a reward of {moved[0]:g}, as default_reward is "
            f"{self.default_reward:g}, outside reward_range. Widen that, or set default_reward."
        )

    @property
    def ranges(self) -> np.ndarray:
        """The low and high ends of both ranges, shaped (2, 2, arms)."""
        assert self.costs is not None
        return both_ends(self.reward_ends, self.costs)

    def stored(self) -> dict[str, Any]:
        """The settings as a store keeps them, in JSON values."""
        return super().stored() | {
            "constraint": self.constraint.describe(),
            "local_privacy": isinstance(self.privacy, LocalPrivacy),
            "reward_range": stored_range(self.reward_ends),
        }

    @classmethod
    def upgraded(cls, kept: Mapping[str, Any]) -> dict[str, Any]:
        """What any release stored, as this one would.

        Version 0.1 kept the policy that was asked for beside the one in use. Until 0.3, an arm that
        is played alone was explored for longer.
        """
        settings = {"lone_skew": 7.0} | super().upgraded(kept)
        if "policy_in_use" in settings:
            settings["policy"] = settings.pop("policy_in_use")
        return settings

    @classmethod
    def arguments_from(
        cls, kept: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The keywords that made a store. An oracle cannot be stored, so must be an override."""
        constraint = overrides.get("constraint") or constraint_from(kept["constraint"])
        return super().arguments_from(kept, {**overrides, "constraint": constraint})
