"""The spec of a budgeted campaign."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from quietarm._checks import positive, shown
from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.algorithms.fixed import FIXED
from quietarm.errors import InvalidInput
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.spec.campaign import bandit_keys
from quietarm.spec.common import (
    MOST_ARMS,
    ConstraintSection,
    Count,
    DataSection,
    Name,
    OneOrMore,
    Seed,
    TableColumns,
)
from quietarm.spec.load import Spec


def _revenue(value: Any) -> float | dict[str, float]:
    if isinstance(value, dict):
        return {task: positive(gain, f"revenue of {shown(task)}") for task, gain in value.items()}
    return positive(value, "revenue")


class BudgetedTable(TableColumns):
    """Past records. Rows that agree in the `arm` columns make one arm."""

    arm: OneOrMore[str]
    reward: str
    group: str | None = None
    per_group: Count = 1


class RatesProblem(Spec):
    """No data: each arm earns 1 with a chance that the user guesses."""

    kind: Literal["rates"]
    rates: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        min_length=1, max_length=MOST_ARMS
    )
    cost: float | dict[str, float] | None = None


class PricesProblem(Spec):
    """Posted prices, against a column of the least that each worker accepts."""

    kind: Literal["prices"]
    wage: str
    prices: OneOrMore[Annotated[float, Field(ge=0)]]
    revenue: Annotated[float | dict[str, float], PlainValidator(_revenue)] = 1.0
    task: str | None = None
    task_flags: dict[str, str] | None = Field(None, min_length=1)
    bases: bool = True

    @model_validator(mode="after")
    def _one_way_to_name_tasks(self) -> Self:
        if self.task is not None and self.task_flags is not None:
            raise InvalidInput("task and task_flags both say what the tasks are. Keep one.")
        return self


class NetworkProblem(Spec):
    """Spanning trees of a network. Without `length`, every link has length 1."""

    kind: Literal["network"]
    length: str | None = None
    seed: Seed = 0


class ChapterProblem(Spec):
    """Liu and Li's random distributions, on arms 0 to `arms` - 1 or the constraint's own."""

    kind: Literal["chapter"]
    arms: Count | None = None
    seed: Seed = 0


class BudgetedSpec(bandit_keys(BudgetedSettings)):  # type: ignore[misc]
    """A budgeted campaign, and for a study the problem that it meets."""

    job: Literal["budgeted"]
    arms: list[Name] | None = None  # once loaded, they are in `constraint`
    stop: Literal["private", "exact"] = "private"
    problem: (
        BudgetedTable | RatesProblem | PricesProblem | NetworkProblem | ChapterProblem | None
    ) = Field(None, discriminator="kind")
    data: DataSection | None = None

    def policy_for(self, name: str) -> str:
        """The policy's own name."""
        return policy_named(name).name

    def undeclared(self) -> list[str]:
        """The keys that a live campaign needs, and that only the data could fill in."""
        kind = self.problem and self.problem.kind
        known = {
            "constraint": kind or self.constraint,
            "reward_range": kind not in (None, "table") or "reward_range" in self.declared(),
            "cost_range": kind in ("prices", "chapter") or self._costs_known(),
        }
        return [key for key, given in known.items() if not given]

    def implied(self) -> dict[str, Any] | None:
        """The arguments that `[problem]` implies, or None if it must be built to find them."""
        section = self.constraint
        if not (isinstance(self.problem, BudgetedTable) and section and section.lists_arms()):
            return None
        return self._implied_costs(section.build().arms)

    @model_validator(mode="after")
    def _money_has_a_price(self) -> Self:
        if self.policy[0] == FIXED:  # A plain trial needs no budget, and may cost nothing.
            own_costs = self.problem is not None and not hasattr(self.problem, "cost")
            if not (own_costs or self._costs_known() or getattr(self.problem, "cost", None)):
                object.__setattr__(self, "cost_range", (0.0, 0.0))
                self.model_fields_set.add("cost_range")
        elif self.budget is None and getattr(self, "value_per_reward", None) is None:
            raise InvalidInput(
                "budget is missing. Add it, or value_per_reward to give an offer wherever it pays."
            )
        return self

    @model_validator(mode="after")
    def _arms_are_a_constraint(self) -> Self:
        if self.arms is not None:
            section = self.constraint or ConstraintSection()
            if section.kind != "uniform" or section.arms is not None:
                raise InvalidInput("arms and [constraint] both name the arms. Remove arms.")
            object.__setattr__(self, "constraint", section.model_copy(update={"arms": self.arms}))
            object.__setattr__(self, "arms", None)
        return self

    @model_validator(mode="after")
    def _sections_fit_the_problem(self) -> Self:
        if (problem := self.problem) is None:
            return self
        kind = f'A problem of kind = "{problem.kind}"'
        if isinstance(problem, ChapterProblem | RatesProblem):
            if self.data is not None:
                raise InvalidInput(f"{kind} reads no data. Remove [data].")
            if (getattr(problem, "arms", None) or 0) > MOST_ARMS:
                raise InvalidInput(f"problem.arms is past the limit of {MOST_ARMS:,}. Lower it.")
        elif self.data is None:
            raise InvalidInput(f'{kind} needs a file. Add [data], with path = "...".')
        grouped = isinstance(problem, BudgetedTable) and problem.group is not None
        if self.constraint is not None and (grouped or problem.kind in ("prices", "network")):
            source = "problem.group" if grouped else kind
            given = "[constraint]" if "constraint" in self.model_fields_set else "arms"
            raise InvalidInput(f"{source} sets its own constraint. Remove {given}.")
        if "per_group" in problem.model_fields_set and not grouped:
            raise InvalidInput("problem.per_group needs problem.group, the column of groups.")
        return self
