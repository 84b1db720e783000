"""The settings of a `ContextualBandit`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quietarm._checks import flag, interval, one_of, positive, shown, whole, within
from quietarm._values import Arm, arm_names
from quietarm.constraints import Constraint, constraint_from
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.settings.base import Settings, setting
from quietarm.settings.budgeted import checked_constraint
from quietarm.settings.features import UNKNOWN
from quietarm.settings.inputs import Inputs
from quietarm.settings.ranges import Pair


def _model_text(given: Any, place: str) -> str:
    """A model or its JSON, in one spelling, so that a store knows it again."""
    try:
        text = given if isinstance(given, str | bytes) else given.to_json()
        return json.dumps(json.loads(text))
    except (AttributeError, ValueError, RecursionError):
        raise InvalidInput(
            f"{place} is {shown(given)}, which is not a model. Pass an earlier campaign's model(), "
            "or the text of its to_json()."
        ) from None


@dataclass(frozen=True, kw_only=True, eq=False)
class ContextualSettings(Settings):
    """`ContextualBandit` documents each."""

    kind = "contextual"

    privacy: Privacy | None = setting(lambda given, _: checked_privacy(given))
    dim: int | None = setting(whole, None)
    arms: list[Arm] | None = setting(lambda given, place: list(arm_names(given, place)), None)
    constraint: Constraint | None = setting(checked_constraint, None)
    features: Mapping[str, Any] | None = setting(default=None)
    unknown_categories: str = setting(lambda given, place: one_of(given, UNKNOWN, place), "refuse")
    reward_range: Pair = setting(interval, (0, 1))
    max_norm: float = setting(positive, 1.0)
    intercept: bool | None = setting(flag, None)
    predictions: bool = setting(flag, False)
    hold: str = setting(
        lambda given, place: one_of(given, ("auto", "chosen", "flat"), place), "auto"
    )
    start_from: str | None = setting(_model_text, None)
    holdout_gets: str = setting(
        lambda given, place: one_of(given, ("control", "predictions"), place), "control"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if constraint := self.constraint:
            if self.arms not in (None, list(constraint.arms)):
                raise InvalidInput("arms and constraint both name the arms. Leave arms out.")
            if self.controls and not constraint.is_feasible(self.controls):
                raise InvalidInput(
                    f"The constraint does not allow the control {shown(self.controls)}. Name a "
                    "set that it allows."
                )
            self._set(arms=list(constraint.arms))
        elif len(self.controls) > 1:
            raise InvalidInput("control names several arms, and a person gets one. Name one.")
        inputs, (low, high) = self.inputs, self.reward_range
        default = low if self.default_reward is None else self.default_reward
        if (inside := within(default, low, high)) is None:
            raise InvalidInput(f"default_reward is {default:g}. Put it within reward_range.")
        features = inputs.features and inputs.features.describe()
        self._set(_implied=self.default_reward is None)
        self._set(default_reward=inside, intercept=inputs.intercept, features=features)
        self._check_comparison()

    def _check_comparison(self) -> None:
        costly = self.budget or self.cost_range is not None or self.cost_per_reward is not None
        if self.is_fixed and (costly or self.constraint):
            raise InvalidInput(
                f'With features, policy="fixed" cannot have {"costs" if costly else "a constraint"}'
                ". A plain trial does not choose by features, so use BudgetedBandit, with arms=."
            )
        if not self.holdout_follows_predictions:
            return
        if not (self.holdout and self.predictions):
            raise InvalidInput('holdout_gets="predictions" needs holdout= and predictions=True.')
        clashes = {
            "a budget or costs, as the holdout spends no money": costly,
            "arm_caps, as the holdout's arms are not counted": self.arm_caps,
            "a constraint, as the holdout gets one arm": self.constraint,
        }
        for clash in filter(clashes.get, clashes):
            raise InvalidInput(
                f'holdout_gets="predictions" cannot be used with {clash}. Leave one of them out.'
            )

    @property
    def holdout_follows_predictions(self) -> bool:
        """Whether the holdout gets the best arm by the user's own model."""
        return self.holdout_gets == "predictions"

    @property
    def silence(self) -> np.ndarray:
        """The reward of a decision without an answer."""
        return np.array([self.default_reward])

    def silence_warning(self) -> str | None:
        """What to say if no `default_reward` was given, and the low end of the range is not 0."""
        if not (vars(self)["_implied"] and self.default_reward):
            return None
        return (
            f"A decision with no answer counts as a reward of {self.default_reward:g}, the low end "
            "of reward_range, and so sways the policy and the lift. Set default_reward to what "
            "silence is worth, such as 0."
        )

    @cached_property
    def inputs(self) -> Inputs:
        """What the features and rewards are."""
        model = self.dim, self.arms, self.features, self.reward_range, self.max_norm, self.intercept
        unknown = self.unknown_categories
        return Inputs(*model, unknown_categories=unknown, predictions=self.predictions)

    @property
    def known_costs(self) -> bool:
        """Whether each arm has one cost, which is then spent as soon as the arm is chosen."""
        costs = self.costs
        return bool(costs and self.hold != "flat" and np.array_equal(costs.low, costs.high))

    @property
    def expects_costs(self) -> bool:
        """Costs that are known need no expectation, unless a day's must be added up in public."""
        return super().expects_costs and not (self.known_costs and not self.daily_budget)

    @property
    def sign(self) -> int:
        """-1 where less is better, and so the learner is taught the opposite of each reward."""
        return -1 if self.minimize else 1

    @property
    def arm_names(self) -> list[Arm] | None:
        """The arms that the campaign began with."""
        return list(self.constraint.arms) if self.constraint else self.arms

    def largest(self, weights: np.ndarray) -> float:
        """The most that the arms of one decision can add up to, where no weight is negative."""
        return self.constraint.largest_total(weights) if self.constraint else float(weights.max())

    @property
    def reward_ends(self) -> np.ndarray:
        """The low and the high end of each arm's rewards, shaped (2, arms)."""
        return np.tile(self.reward_range, (len(self.arm_names or ()), 1)).T

    def stored(self) -> dict[str, Any]:
        """The settings as a store keeps them, in JSON values."""
        constraint = self.constraint and self.constraint.describe()
        own = {"constraint": constraint, "hold": self.hold.replace("auto", "chosen")}
        return super().stored() | self.inputs.settings() | own

    @classmethod
    def upgraded(cls, kept: Mapping[str, Any]) -> dict[str, Any]:
        """What any release stored, as this one would. Until 0.3 holds were flat, and ε added up."""
        if kept["kind"] == cls.kind:
            kept = {
                "hold": "flat" if kept.get("budget") else "chosen",
                "exact_composition": False,
                **kept,
            }
        return super().upgraded(kept)

    @classmethod
    def arguments_from(
        cls, kept: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The keywords that made a store, except where they are overridden."""
        features = kept["features"] and dict(kept["features"])
        given = {"features": features, **overrides}
        if kept.get("constraint") and "constraint" not in given:
            given["constraint"] = constraint_from(kept["constraint"])
        return super().arguments_from(kept, given)


# What the sites of a federation must have in common. A manifest sets these.
AGREED = (
    *("privacy", "policy", "options", "allow_leaks", "dim", "arms", "features", "reward_range"),
    *("max_norm", "intercept", "predictions", "constraint", "minimize"),
)


def own_settings() -> list[str]:
    """The settings that each site of a federation chooses for itself."""
    return [name for name in ContextualSettings.declared() if name not in AGREED]
