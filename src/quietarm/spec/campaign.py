"""What the specs of both jobs share. The keys at the top are the bandit's own arguments."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, create_model, model_validator

from quietarm._addresses import is_database_address
from quietarm._checks import not_negative, one_of, shown, suggestion
from quietarm.algorithms.fixed import FIXED
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import EPSILON_RANGE, Privacy
from quietarm.settings.base import Settings
from quietarm.spec.calendar import CalendarSection
from quietarm.spec.common import (
    ConstraintSection,
    Count,
    Epsilon,
    OneOrMore,
    Positive,
    PrivacySweep,
    Ranges,
    Seed,
)
from quietarm.spec.load import Spec, SpecPath, expanded
from quietarm.spec.service import ServiceSection
from quietarm.spec.units import UnitsSection

MOST_RUNS = 100_000
# The bandit's arguments that may also stand under [problem].
_IN_EITHER_PLACE = ("reward_range", "cost_range", "features", "max_norm", "horizon")
_NOT_BY_ARM = ("features", "options", "metrics", "guardrails", "per_person")


def _store(text: str, info: ValidationInfo) -> str:
    if is_database_address(text := expanded(text)) or not info.context:
        return text
    return str(info.context["folder"] / os.path.expanduser(text))


class PlanSection(Spec):
    """`[plan]`: the share to keep, `of` the reward or of the gain, and how far to look."""

    keep: float = Field(default=0.95, gt=0, lt=1)
    of: Literal["reward", "gain"] = "reward"
    largest: float = Field(default=64, ge=1, le=2**20)


class SweepSection(Spec):
    """`[sweep]`: further points for the plots. An empty list leaves its plot out."""

    epsilons: list[Epsilon] | None = None
    budgets: list[Positive] | None = None
    sites: list[Count] | None = None
    syncs: list[Count] = Field(default=[3, 8, 24, 60])


class WarmStartSection(Spec):
    """`[warm_start]`: the campaign starts from the table under `[data]`, or one like it at `path`.

    `person` is a column of ids. It and `overlap` are as the bandits' `warm_start` has them.
    """

    path: SpecPath | None = None
    person: str | None = None
    overlap: bool = False


class CampaignSpec(Spec):
    """One campaign, to study and to serve.

    Where a key holds a list, a study runs every value; its answer, and the service, take the
    first. `from_data` names the keys whose values were read from private data.
    """

    keywords: ClassVar[tuple[str, ...]] = ()  # the bandit's

    job: str
    title: str | None = None
    about: str | None = None
    units: UnitsSection = UnitsSection()
    policy: OneOrMore[str] = Field(["auto"])
    options: dict[str, Any] = Field({})
    privacy: PrivacySweep | Literal[False] = PrivacySweep()
    budget: OneOrMore[Positive] | None = None
    horizon: Count | None = None
    reward_range: Ranges | None = None
    cost_range: Ranges | None = None
    constraint: ConstraintSection | None = None
    store: Annotated[str, Field(min_length=1), AfterValidator(_store)] | None = None
    from_data: list[str] = Field([])
    problem: Any = None
    warm_start: WarmStartSection | None = None
    calendar: CalendarSection | None = None
    runs: Count = 20
    seeds: OneOrMore[Seed] | None = None
    plan: PlanSection = PlanSection()
    sweep: SweepSection = SweepSection()
    service: ServiceSection = ServiceSection()

    @model_validator(mode="after")
    def _each_said_once(self) -> Self:
        if {"runs", "seeds"} <= self.model_fields_set:
            raise InvalidInput("runs = N means the seeds 0 to N - 1. Give runs or seeds, not both.")
        if self.runs > MOST_RUNS:
            raise InvalidInput(f"runs is {self.runs:,}, past the limit of {MOST_RUNS:,}. Lower it.")
        for name, value in self.options.items():
            if isinstance(value, dict):
                one_of(name, self.policy, "A policy under [options]")
        if self.problem is None and getattr(self, "data", None) is not None:
            raise InvalidInput('[data] needs [problem], with kind = "table" and its columns.')
        if self.warm_start is not None and not getattr(self.problem, "arm", None):
            raise InvalidInput(
                '[warm_start] reads its rows as [problem] says, so that needs kind = "table", with '
                "arm and reward. Add them, or remove [warm_start]."
            )
        if self.constraint is not None and "constraint" not in self.keywords:
            raise InvalidInput("This kind of bandit takes no [constraint]. Remove it.")
        inner = self.problem.model_fields_set if self.problem else set()
        for key in sorted(self.model_fields_set & inner & set(_IN_EITHER_PLACE)):
            # Under [problem], a list of features only names their columns.
            if key != "features" or isinstance(self.problem.features, dict):
                raise InvalidInput(f"{key} is set at the top and under [problem]. Keep one.")
        return self

    def all_seeds(self) -> list[int]:
        """The seed of each run."""
        return self.seeds or list(range(self.runs))

    def privacies(self) -> list[Privacy | None]:
        """The settings at each ε."""
        return [*self.privacy.build()] if self.privacy else [None]

    def swept(self, *factors: float) -> list[Privacy]:
        """The settings at each ε to plot. By default, a lone ε gains these multiples."""
        if not self.privacy:
            return []
        epsilons = _swept(self.privacy.epsilon, self.sweep.epsilons, factors)
        return [self.privacy.at(e) for e in epsilons if EPSILON_RANGE[0] <= e <= EPSILON_RANGE[1]]

    def swept_budgets(self, *factors: float) -> list[float]:
        """The budgets to plot. By default, a lone budget gains these multiples."""
        return _swept(self.budget, self.sweep.budgets, factors) if self.budget else []

    def policy_for(self, name: str) -> str:
        """What a policy's name means for this problem. "auto" may be left to the bandit."""
        return name

    def options_of(self, policy: str) -> dict[str, Any]:
        """The options under `[options.POLICY]`, and for the first policy those of `[options]`."""
        plain = {key: value for key, value in self.options.items() if not isinstance(value, dict)}
        own = self.options.get(policy)
        return (plain if policy == self.policy[0] else {}) | (own if isinstance(own, dict) else {})

    def section(self) -> Any:
        """`[problem]`, with those of its keys that stand at the top."""
        if self.problem is None:
            raise InvalidInput(
                "The spec has no [problem], so there is no one to simulate. Add [data] and "
                "[problem], or draft them from a table with quietarm init."
            )
        keys = self.model_fields_set & type(self.problem).model_fields.keys() & {*_IN_EITHER_PLACE}
        return self.problem.model_copy(update={key: getattr(self, key) for key in keys})

    def declared(self) -> dict[str, Any]:
        """The bandit's keywords that the spec sets, in either place, as it writes them."""
        inner = self.problem.model_fields_set & {*_IN_EITHER_PLACE} if self.problem else ()
        given = {key: getattr(self.problem, key) for key in inner}
        if not isinstance(given.get("features"), dict):
            given.pop("features", None)
        given |= {key: getattr(self, key) for key in self.keywords if key in self.model_fields_set}
        return {key: value for key, value in given.items() if value is not None}

    def site(self) -> dict[str, Any]:
        """The arguments that place a served site in its federation, if there are any."""
        return {}

    def asks_about_federating(self) -> bool:
        """Whether the problem is of a kind that is studied for what its sites gain together."""
        return False

    def doubts_about_the_start(self) -> list[str]:
        """A warning if the campaign may start from the same people twice."""
        if self.warm_start is None or getattr(self, "start_from", None) is None:
            return []
        return [
            "It has both start_from and [warm_start]. If the earlier campaign started from the "
            "same rows, its model holds them already: they then count twice, and their people "
            "spend their privacy again. In that case, delete [warm_start]."
        ]

    def undeclared(self) -> list[str]:
        """The keys that a live campaign needs, and that only the data could fill in."""
        raise NotImplementedError

    def implied(self) -> dict[str, Any] | None:
        """The arguments that `[problem]` implies, or None if it must be built to find them."""
        raise NotImplementedError

    def _costs_known(self) -> bool:
        """Whether the spec says what an arm can cost."""
        amounts = isinstance(getattr(self.problem, "cost", None), float | dict)
        return amounts or bool(self.declared().keys() & {"cost_range", "cost_per_reward"})

    def _implied_costs(self, arms: Iterable[Any]) -> dict[str, Any]:
        """The ranges, of no width, of the amounts in `problem.cost`."""
        declared = self.declared()
        arms, cost = list(arms), self.problem.cost
        if not pays(declared, cost) or declared.keys() & {"cost_range", "cost_per_reward"}:
            return {}
        amounts = amounts_of(cost, arms, declared.get("control"))
        return {"cost_range": {arm: (x, x) for arm, x in zip(arms, amounts, strict=True)}}

    def arguments(self, **found: Any) -> dict[str, Any]:
        """The bandit's arguments: the spec's, and where it is silent those `found` elsewhere."""
        arguments: dict[str, Any] = found | self.declared() | {"privacy": self.privacies()[0]}
        arguments.pop("options", None)
        if options := self.options_of(self.policy[0]):
            arguments["options"] = options
        for key in arguments.keys() & {"policy", "budget"}:
            arguments[key] = getattr(self, key)[0]
        if self.constraint is not None:
            arguments["constraint"] = found.get("constraint") or self.constraint.build()
        constraint = arguments.get("constraint")
        return with_arms_named(arguments, constraint.arms if constraint else arguments.get("arms"))


def pays(declared: Mapping[str, Any], cost: Any) -> bool:
    """Whether a problem's `cost` counts: under a budget, or where there is one to set against the
    value of the rewards, or to report of a plain trial."""
    priced = cost is not None or "cost_range" in declared
    counted = "value_per_reward" in declared or FIXED in declared.get("policy", ())
    return "budget" in declared or (counted and priced)


def _swept(asked: list[float], more: list[float] | None, factors: Iterable[float]) -> list[float]:
    if more is None:
        more = [float(f"{asked[0] * factor:.6g}") for factor in factors] if len(asked) == 1 else []
    return sorted({*asked, *more})


def with_arms_named(arguments: Mapping[str, Any], arms: Iterable[Any] | None) -> dict[str, Any]:
    """Arguments that name the arms as they are declared. A table's key "7" is the arm 7."""
    by_text = {str(arm): arm for arm in arms or ()}

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return {by_text.get(arm, arm): each for arm, each in value.items()}
        return (
            list(map(named, value)) if isinstance(value, list) else by_text.get(str(value), value)
        )

    return {
        key: named(value)
        if key in ("control", "ladders") or (isinstance(value, dict) and key not in _NOT_BY_ARM)
        else value
        for key, value in arguments.items()
    }


def of_each_arm(value: Any, arms: Iterable[Any], place: str, absent: Any = None) -> list[Any]:
    """A value for each arm, from one for all or a table. `absent` is for arms that it omits."""
    names = list(map(str, arms))
    if not isinstance(value, Mapping):
        return [value] * len(names)
    given = {str(arm): each for arm, each in value.items()}
    for arm in sorted(given.keys() - set(names)):
        raise InvalidInput(f"{place} names {shown(arm)}, which is no arm. {suggestion(arm, names)}")
    for arm in names:
        if absent is None and arm not in given:
            raise InvalidInput(f"{place} has nothing for the arm {shown(arm)}. Add it.")
    return [given.get(arm, absent) for arm in names]


def amounts_of(cost: Any, arms: Sequence[Any], control: Any) -> list[float]:
    """Each arm's `problem.cost`. One number for all is not charged to the control."""
    names = list(map(str, arms))
    controls = map(str, control if isinstance(control, list) else [control] * (control is not None))
    free = {arm: 0.0 for arm in controls if arm in names}
    given = free | cost if isinstance(cost, dict) else dict.fromkeys(names, cost) | free
    return [not_negative(x, "problem.cost") for x in of_each_arm(given, arms, "problem.cost")]


def bandit_keys(settings: type[Settings]) -> Any:
    """The base of a job's spec, with a key for each setting of its bandit, checked as that is."""
    added: dict[str, Any] = {
        name: (Annotated[Any, _validator(each.metadata["check"])], None)
        for name, each in settings.declared().items()
        if name not in CampaignSpec.model_fields
    }
    model = create_model("CampaignSpec", __base__=CampaignSpec, **added)
    model.keywords = (*settings.declared(), "store")
    return model


def _validator(check: Callable[[Any, str], Any] | None) -> AfterValidator:
    """The value stays as it is written, since the bandit converts it again."""

    def checked(value: Any, at: ValidationInfo) -> Any:
        if check is not None and value is not None:
            check(value, str(at.field_name))
        return value

    return AfterValidator(checked)
