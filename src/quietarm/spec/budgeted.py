"""The spec of a budgeted simulation or plan."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from quietarm._checks import number, positive, shown
from quietarm.errors import InvalidInput
from quietarm.spec.common import (
    ConstraintSection,
    Count,
    DataSection,
    OneOrMore,
    Pair,
    Positive,
    Seed,
    SimulationSpec,
)
from quietarm.spec.load import Spec

MOST_ARMS = 100_000


def _column_or_amount(value: Any) -> str | float:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"cost must be a column's name or a number, not {shown(value)}.")
    return value if isinstance(value, str) else number(value, "cost")


def _revenue(value: Any) -> float | dict[str, float]:
    if isinstance(value, dict):
        return {task: positive(gain, f"revenue of {shown(task)}") for task, gain in value.items()}
    return positive(value, "revenue")


class TableProblem(Spec):
    """Past records. Rows that agree in the `arm` columns make one arm."""

    kind: Literal["table"]
    arm: OneOrMore[str]
    reward: str
    cost: Annotated[str | float, PlainValidator(_column_or_amount)]
    reward_range: Pair | None = None
    cost_range: Pair | None = None
    cap_costs: bool = False
    group: str | None = None
    per_group: Count = 1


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


class CampaignSpec(SimulationSpec):
    """What to run. Where a key holds a list, the report answers for its first value."""

    budget: OneOrMore[Positive]
    horizon: Count | None = None
    stop: Literal["private", "exact"] = "private"


class BudgetedSpec(CampaignSpec):
    """A campaign, and the problem that it meets."""

    job: Literal["budgeted"]
    problem: Annotated[
        TableProblem | PricesProblem | NetworkProblem | ChapterProblem, Field(discriminator="kind")
    ]
    data: DataSection | None = None
    constraint: ConstraintSection | None = None

    @model_validator(mode="after")
    def _sections_fit_the_problem(self) -> Self:
        problem, kind = self.problem, f'A problem of kind = "{self.problem.kind}"'
        if isinstance(problem, ChapterProblem):
            if self.data is not None:
                raise InvalidInput(f"{kind} reads no data. Remove [data].")
            if (problem.arms or 0) > MOST_ARMS:
                raise InvalidInput(f"problem.arms is past the limit of {MOST_ARMS:,}. Lower it.")
        elif self.data is None:
            raise InvalidInput(f'{kind} needs a file. Add [data], with path = "...".')
        grouped = isinstance(problem, TableProblem) and problem.group is not None
        if self.constraint is not None and (grouped or problem.kind in ("prices", "network")):
            source = "problem.group" if grouped else kind
            raise InvalidInput(f"{source} sets its own constraint. Remove [constraint].")
        if "per_group" in problem.model_fields_set and not grouped:
            raise InvalidInput("problem.per_group needs problem.group, the column of groups.")
        return self
