"""Values and sections that several kinds of spec share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    model_validator,
)

from quietarm._checks import interval, number, positive, shown, whole
from quietarm.constraints import AnyOf, Constraint, Graphic, Partition, Transversal, Uniform
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import Privacy
from quietarm.spec.load import Spec, SpecPath
from quietarm.spec.rows import ExportRules
from quietarm.tables.options import ReadOptions

if TYPE_CHECKING:
    from quietarm.tables.table import Table

Item = TypeVar("Item")
MOST_ARMS = 100_000


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise InvalidInput("The list is empty. Give at least one value.")
    if len(set(values)) < len(values):
        repeated = next(value for value in values if values.count(value) > 1)
        raise InvalidInput(f"{shown(repeated)} is listed twice. Take one out.")
    return values


def _name(value: Any) -> str | int:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InvalidInput(f"A name is text or a whole number, not {shown(value)}.")
    return value


def _ranges(value: Any, at: Any) -> Any:
    if isinstance(value, dict):
        return {
            arm: interval(pair, f"{at.field_name} of {shown(arm)}") for arm, pair in value.items()
        }
    return interval(value, at.field_name)


def _cost(value: Any) -> str | float | dict[str, float]:
    if isinstance(value, dict):
        return {arm: number(cost, f"cost of {shown(arm)}") for arm, cost in value.items()}
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"cost must be a column's name or a number, not {shown(value)}.")
    return value if isinstance(value, str) else number(value, "cost")


# One value or a list of different ones; always a list once loaded.
OneOrMore = Annotated[list[Item], BeforeValidator(_listed), AfterValidator(_distinct)]
Count = Annotated[int, PlainValidator(lambda value, at: whole(value, at.field_name))]
Seed = Annotated[int, PlainValidator(lambda value, at: whole(value, at.field_name, least=0))]
Positive = Annotated[float, PlainValidator(lambda value, at: positive(value, at.field_name))]
Pair = Annotated[
    tuple[float, float], PlainValidator(lambda value, at: interval(value, at.field_name))
]
Ranges = Annotated[tuple[float, float] | dict[str, tuple[float, float]], PlainValidator(_ranges)]
Cost = Annotated[str | float | dict[str, float], PlainValidator(_cost)]
Epsilon = Annotated[float, PlainValidator(lambda value: Privacy(value).epsilon)]
Name = Annotated[str | int, PlainValidator(_name)]


class _Protection(Spec):
    delta: float = Field(default=1e-6, ge=0, lt=1)
    unit: Literal["person", "arm", "value"] = "person"
    visits: Count = 1

    def at(self, epsilon: float) -> Privacy:
        """These settings with the given ε."""
        return Privacy(epsilon, delta=self.delta, unit=self.unit, visits=self.visits)


class PrivacySection(_Protection):
    """`[privacy]` with one ε."""

    epsilon: Epsilon = 1.0

    def build(self) -> Privacy:
        """The settings as the library takes them."""
        return self.at(self.epsilon)


class PrivacySweep(_Protection):
    """`[privacy]` with one ε or a list. The first is the one that a report answers for."""

    epsilon: OneOrMore[Epsilon] = Field(default=[1.0])

    def build(self) -> list[Privacy]:
        """The settings at each ε."""
        return [self.at(epsilon) for epsilon in self.epsilon]


class TableColumns(ExportRules):
    """What a table problem of either job may say. Its ranges may stand at the top instead."""

    kind: Literal["table"]
    cost: Cost | None = None
    cap_costs: bool = False
    date: str | None = None
    in_order: bool = False
    delay: str | None = None
    metrics: dict[str, str] = Field({})
    reward_range: Ranges | None = None
    cost_range: Ranges | None = None


class DataSection(Spec, ReadOptions):
    """`[data]`: a table's path, and how to read it."""

    path: SpecPath
    _given: Any = PrivateAttr(None)

    def holding(self, table: Any) -> Self:
        """The same settings, with a frame or another path in place of the spec's own."""
        copy = self.model_copy()
        copy._given = table
        return copy

    def source(self) -> Any:
        """The frame or the path to read."""
        return self.path if self._given is None else self._given

    def sources(self) -> list[Any]:
        """Each table's frame or path."""
        return [self.source()]

    def read(self) -> "Table":
        """The table."""
        from quietarm.tables.read import read_table

        return read_table(self.source(), self)


# The keys that each kind needs, then those that it may have.
_KEYS = {
    "uniform": ({"size"}, {"arms", "bases"}),
    "partition": ({"groups"}, {"per_group", "bases"}),
    "graphic": ({"links"}, {"bases"}),
    "transversal": ({"slots"}, {"bases"}),
    "any_of": ({"options"}, set()),
}


class ConstraintSection(Spec):
    """`[constraint]`: which sets of arms may be played together."""

    kind: Literal["uniform", "partition", "graphic", "transversal", "any_of"] = "uniform"
    arms: list[Name] | None = None
    size: Count = 1
    groups: dict[str, list[Name]] | None = None
    per_group: int | dict[str, int] = 1
    links: dict[str, tuple[Name, Name]] | None = None
    slots: dict[str, list[Name]] | None = None
    options: list["ConstraintSection"] | None = None
    bases: bool = True

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        needed, optional = _KEYS[self.kind]
        if odd := sorted(self.model_fields_set - needed - optional - {"kind"}):
            takes = ", ".join(sorted(needed | optional))
            raise InvalidInput(f'kind = "{self.kind}" has no {odd[0]}. It takes {takes}.')
        if missing := [key for key in needed if getattr(self, key) is None]:
            raise InvalidInput(f'kind = "{self.kind}" needs {missing[0]}. Add it.')
        return self

    def lists_arms(self) -> bool:
        """Whether it names its own arms."""
        if self.options is not None:
            return all(option.lists_arms() for option in self.options)
        return self.kind != "uniform" or self.arms is not None

    def build(self, arms: Sequence[str | int] | None = None) -> Constraint:
        """The constraint. A uniform one that lists no arms takes those given here."""
        if self.options is not None:
            return AnyOf(*(option.build(arms) for option in self.options))
        if self.groups is not None:
            return Partition(self.groups, per_group=self.per_group, bases=self.bases)
        if self.links is not None:
            return Graphic(self.links, bases=self.bases)
        if self.slots is not None:
            return Transversal(self.slots, bases=self.bases)
        if (arms := self.arms if self.arms is not None else arms) is None:
            raise InvalidInput('[constraint] has no arms. Add them, as in arms = ["a", "b"].')
        return Uniform(arms, size=self.size, bases=self.bases)
