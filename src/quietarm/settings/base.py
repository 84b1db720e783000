"""How a setting is declared, and the settings that both kinds of bandit have.

A new option is one field here or in a subclass, and one keyword of the constructor. Stores,
`reopen`, specs and the service read the fields. A store made before the field existed takes its
default, so that default must mean "as before".
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, asdict, dataclass, field, fields
from datetime import date, datetime
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from quietarm._checks import flag, number, one_of, positive, scalar, seconds, shown, whole
from quietarm._values import Arm, mapping
from quietarm.algorithms.fixed import FIXED
from quietarm.errors import InvalidInput
from quietarm.money.stop import STOPS
from quietarm.privacy.settings import LocalPrivacy, Privacy, any_privacy
from quietarm.settings.costs import Costs, control_arms, costs_of
from quietarm.settings.dates import moment, own_zone, zone_name, zone_named
from quietarm.settings.limits import (
    check_cost_cap,
    checked_caps,
    checked_guesses,
    checked_person_caps,
)
from quietarm.settings.ranges import Range, stored_range
from quietarm.settings.trials import (
    check_limits_can_bind,
    checked_guardrails,
    checked_metrics,
    checked_shares,
)

MAX_OPEN = 1_000_000
RESERVES = ("worst", "expected")


def setting(
    check: Callable[[Any, str], Any] | None = None, default: Any = MISSING, *, stored: bool = True
) -> Any:
    """Declare a setting. `check(value, name)` gives its plain form, and is not shown a None that
    is the default. Without a check, the class checks it along with the others."""
    return field(default=default, metadata={"check": check, "stored": stored})


def _options(given: Any, place: str) -> dict[str, Any]:
    return mapping(given, place, '{"exploration": 0.5}')


def _share(given: Any, place: str) -> float:
    if not 0 < (share := number(given, place)) < 1:
        raise InvalidInput(
            f"{place} is {shown(given)}. Give a share above 0 and below 1, such as 0.1 for a tenth."
        )
    return share


def _chance(given: Any, place: str) -> float:
    if not 1e-12 <= (chance := number(given, place)) <= 0.25:
        raise InvalidInput(f"{place} is {shown(given)}. Give a small chance, such as 0.01.")
    return chance


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """A bandit's arguments, checked and in their plain form. `store` and `clock` are not among
    them, since they say where a campaign runs and not what it is."""

    kind: ClassVar[str]

    privacy: Privacy | LocalPrivacy | None = setting(lambda given, _: any_privacy(given))
    minimize: bool = setting(flag, False)
    horizon: int | None = setting(whole, None)
    half_life: float | None = setting(positive, None)
    budget: float | None = setting(positive, None)
    cost_range: Range | None = setting(default=None)
    cost_per_reward: float | Mapping[Any, float] | None = setting(default=None)
    value_per_reward: float | None = setting(positive, None)
    stop: str = setting(lambda given, place: one_of(given, STOPS, place), "private")
    reserve: str = setting(lambda given, place: one_of(given, RESERVES, place), "worst")
    expected_cost: float | Mapping[Any, float] | None = setting(default=None)
    overspend_chance: float = setting(_chance, 0.01)
    ends: datetime | date | str | None = setting(default=None)
    timezone: str | None = setting(zone_name, None)
    daily_budget: float | None = setting(positive, None)
    arm_caps: Mapping[Any, int] | None = setting(default=None)
    returning: str = setting(lambda given, place: one_of(given, ("new", "same"), place), "new")
    per_person: Mapping[str, float] | None = setting(checked_person_caps, None)
    control: Arm | list[Arm] | None = setting(default=None)
    holdout: float | None = setting(_share, None)
    metrics: Mapping[str, Sequence[float]] | None = setting(checked_metrics, None)
    guardrails: Mapping[str, float] | None = setting(checked_guardrails, None)
    policy: str = setting(default="auto")
    options: dict[str, Any] | None = setting(_options, None)
    seed: int | None = setting(partial(whole, least=0), None)
    deadline: float | None = setting(seconds, None)
    window: float | None = setting(seconds, None)
    default_reward: float | None = setting(number, None)
    default_cost: float = setting(number, 0.0)
    max_open: int | None = setting(whole, None)
    log: bool = setting(flag, False)
    allow_leaks: bool = setting(lambda given, _: scalar(given) is True, False, stored=False)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, check = getattr(self, each.name), each.metadata["check"]
            if check and not (value is None and each.default is None):
                self._set(**{each.name: check(value, each.name)})
        self._set(options=self.options or {}, max_open=self.max_open or MAX_OPEN)
        if self.minimize and self.cost_per_reward is not None:
            raise InvalidInput(
                "minimize=True makes the reward something to avoid, and cost_per_reward would pay "
                "for each unit of it. Say what arms cost with cost_range=."
            )
        if self.window and self.window > (self.deadline or 0):
            has = f"is {self.deadline:,.10g} s" if self.deadline else "is not set"
            raise InvalidInput(
                f"window is {self.window:,.10g} s, and deadline {has}. Set a deadline that is "
                "longer than the window by the time that events take to arrive."
            )
        if self.holdout and self.control is None and not self.holdout_follows_predictions:
            raise InvalidInput(
                "holdout needs control=, the arm that people get without the campaign. Pass it."
            )
        if self.control is not None:
            arms = control_arms(self.control, self.arm_names)
            self._set(control=arms[0] if len(arms) == 1 else arms)
        if self.ends is not None:
            ends = moment(self.ends, self.timezone, "ends")
            zone = self.timezone or own_zone(ends)
            self._set(ends=ends.astimezone(zone_named(zone)).isoformat(), timezone=zone)
        if self.arm_caps is not None:
            self._set(arm_caps=checked_caps(self.arm_caps, self.arm_names, self.controls))
        self._check_trial()

    def _check_trial(self) -> None:
        for name in self.per_person or ():
            one_of(name, ("cost", "reward", *(self.metrics or ())), "A key of per_person")
        if not self.holdout and (self.metrics or self.guardrails):
            raise InvalidInput(
                f"{'guardrails' if self.guardrails else 'metrics'} needs a holdout to compare the "
                "campaign with. Pass holdout= and control=."
            )
        if self.metrics and isinstance(self.privacy, LocalPrivacy):
            raise InvalidInput(
                "metrics cannot be used with LocalPrivacy, where a device's noise covers only the "
                "reward and the cost. Use Privacy, or leave metrics out."
            )
        check_limits_can_bind(self.guardrails or {}, self.metrics)
        if self.is_fixed:
            self._set(options=checked_shares(self.options, self.arm_names, self.controls))
            if self.largest(np.ones(len(self.arm_names or ()))) > 1:
                raise InvalidInput(
                    'policy="fixed" gives each person one arm, and this constraint allows more. '
                    "Pass arms=, with a name for each set that you would compare."
                )

    @property
    def is_fixed(self) -> bool:
        """Whether arms are given in fixed shares."""
        return self.policy == FIXED

    @property
    def needs_no_budget(self) -> bool:
        """Whether something other than a budget says who gets an arm that costs money."""
        return self.value_per_reward is not None or self.is_fixed

    @property
    def holdout_follows_predictions(self) -> bool:
        """Whether the holdout gets the best arm by the user's own model."""
        return False

    @property
    def arm_names(self) -> Sequence[Arm] | None:
        """The arms that the campaign began with."""
        raise NotImplementedError

    @property
    def reward_ends(self) -> np.ndarray:
        """The low and the high end of each arm's rewards, shaped (2, arms)."""
        raise NotImplementedError

    def largest(self, weights: np.ndarray) -> float:
        """The most that the arms of one decision can add up to, where no weight is negative."""
        return float(weights.max())

    @property
    def silence(self) -> np.ndarray:
        """The rewards that a decision without an answer can be given, in order."""
        return np.unique(np.clip(self.default_reward or 0.0, *self.reward_ends))

    def silence_warning(self) -> str | None:
        """What to say if that is not what the user asked for, nor 0."""
        return None

    @property
    def controls(self) -> list[Arm]:
        """The arms of the control, if there is one."""
        control = self.control
        return control if isinstance(control, list) else [] if control is None else [control]

    @property
    def expects_costs(self) -> bool:
        """Whether open decisions hold their expected costs."""
        return self.reserve == "expected"

    @property
    def least_price(self) -> float:
        """The reward that one unit of money must bring, if it is to pay for itself."""
        return 1 / self.value_per_reward if self.value_per_reward and self.costs else 0.0

    @property
    def cost_cap(self) -> float:
        """The most that one person may cost in all, or 0 if people's visits are limited instead."""
        return (self.per_person or {}).get("cost", 0.0)

    @cached_property
    def costs(self) -> Costs | None:
        """What the arms cost, if anything does."""
        given = self.cost_range, self.cost_per_reward
        if self.budget is None and all(each is None for each in given):
            return None
        if self.budget is None and not self.needs_no_budget:
            raise InvalidInput(
                "Costs are given, but no budget. Pass budget=, or value_per_reward= to give an "
                "offer wherever it pays, or leave the costs out."
            )
        if self.arm_names is None:
            raise InvalidInput("A budget or a cost needs arms. Pass arms=.")
        return costs_of(self.arm_names, self.reward_ends, *given, self.controls)

    def check_limits(self) -> None:
        """Check the settings that depend on the costs, and give the guesses their plain form."""
        if self.per_person and isinstance(self.privacy, LocalPrivacy):
            raise InvalidInput(
                "per_person cannot bound what a device reveals: under LocalPrivacy each visit "
                "spends its own epsilon. Leave one of them out."
            )
        if self.per_person:
            check_cost_cap(self.cost_cap, self.costs)
        if (costs := self.costs) is None or self.budget is None:
            if self.reserve != "worst" or self.expected_cost is not None or self.daily_budget:
                raise InvalidInput(
                    "reserve, expected_cost and daily_budget need a budget. Pass budget=, or "
                    "leave them out."
                )
            return
        if self.expected_cost is not None:
            self._set(expected_cost=checked_guesses(self.expected_cost, costs))
        self.check_daily_budget(self.largest(costs.high))

    def check_daily_budget(self, worst: float, when: str = "") -> None:
        """Refuse a day's budget that could not fund the dearest decision."""
        if self.daily_budget and self.daily_budget < worst:
            raise InvalidInput(
                f"daily_budget is {self.daily_budget:g}, but {when}one decision can cost "
                f"{worst:g}. Narrow the costs, or start with a larger daily_budget."
            )

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    @classmethod
    def declared(cls) -> dict[str, Field[Any]]:
        """Each setting by name, with its `type`, its `default` and `metadata["check"]`."""
        return {each.name: each for each in fields(cls)}

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """The settings among a constructor's arguments."""
        settings = cls(**{name: arguments[name] for name in cls.declared() if name in arguments})
        settings.check_limits()
        return settings

    def arguments(self) -> dict[str, Any]:
        """The keywords that give these settings."""
        return {name: getattr(self, name) for name in self.declared()}

    def stored(self) -> dict[str, Any]:
        """The settings as a store keeps them, in JSON values."""
        kept = (name for name, each in self.declared().items() if each.metadata["stored"])
        privacy = self.privacy and asdict(self.privacy)
        forms: dict[str, Any] = {"privacy": privacy}
        if (costs := self.costs) and costs.prices is not None:
            forms["cost_per_reward"] = costs.prices.tolist()
        elif costs:
            forms["cost_range"] = stored_range(np.array([costs.low, costs.high]))
        return {name: getattr(self, name) for name in kept} | forms

    @classmethod
    def upgraded(cls, kept: Mapping[str, Any]) -> dict[str, Any]:
        """What any release stored, as this one would store it."""
        if kept["kind"] != cls.kind:
            return dict(kept)
        defaults = {
            name: each.default
            for name, each in cls.declared().items()
            if each.metadata["stored"] and each.default is not MISSING
        }
        return defaults | {"options": {}} | dict(kept)

    @classmethod
    def arguments_from(
        cls, kept: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The keywords that made a store, except where they are overridden."""
        kept, declared = cls.upgraded(kept), cls.declared()
        privacy = kept["privacy"] and (LocalPrivacy if kept.get("local_privacy") else Privacy)(
            **kept["privacy"]
        )
        arguments = {name: value for name, value in kept.items() if name in declared}
        arms = overrides["constraint"].arms if "constraint" in overrides else kept["arms"]
        for name in ("reward_range", "cost_range", "cost_per_reward"):
            given = arguments[name]
            if given and (name == "cost_per_reward" or isinstance(given[0], list)):
                arguments[name] = dict(zip(arms, given, strict=False))
        return arguments | {"privacy": privacy, "allow_leaks": True} | dict(overrides)
