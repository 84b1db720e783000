"""The settings of a `BudgetedBandit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quietarm._checks import number, one_of, positive, shown
from quietarm.constraints import Constraint, constraint_from
from quietarm.errors import InvalidInput
from quietarm.money.stop import STOPS
from quietarm.privacy.settings import LocalPrivacy
from quietarm.releases.arms import COST, REWARD
from quietarm.settings.base import Settings, setting
from quietarm.settings.ranges import Range, range_from, ranges_of, stored_range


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

    constraint: Constraint = setting(checked_constraint)
    budget: float = setting(positive)
    reward_range: Range = setting()
    cost_range: Range = setting()
    stop: str = setting(lambda given, place: one_of(given, STOPS, place), "private")
    default_reward: float = setting(number, 0.0)
    default_cost: float = setting(number, 0.0)

    @cached_property
    def ends(self) -> np.ndarray:
        """The low and high ends of both ranges, shaped (2, 2, arms)."""
        return ranges_of(self.constraint.arms, self.reward_range, self.cost_range)

    def stored(self) -> dict[str, Any]:
        """The settings as a store keeps them, in JSON values."""
        return super().stored() | {
            "constraint": self.constraint.describe(),
            "local_privacy": isinstance(self.privacy, LocalPrivacy),
            "reward_range": stored_range(self.ends[:, REWARD]),
            "cost_range": stored_range(self.ends[:, COST]),
        }

    @classmethod
    def upgraded(cls, kept: Mapping[str, Any]) -> dict[str, Any]:
        """Version 1 kept the policy that was asked for beside the one in use."""
        settings = super().upgraded(kept)
        if "policy_in_use" in settings:
            settings["policy"] = settings.pop("policy_in_use")
        return settings

    @classmethod
    def arguments_from(
        cls, kept: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The keywords that made a store. An oracle cannot be stored, so must be an override."""
        constraint = overrides.get("constraint") or constraint_from(kept["constraint"])
        ranges = {
            name: range_from(kept[name], constraint.arms) for name in ("reward_range", "cost_range")
        }
        return super().arguments_from(kept, {"constraint": constraint, **ranges, **overrides})
