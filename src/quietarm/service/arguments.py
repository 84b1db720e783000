"""Each argument of the bandits' methods, by name: its type in JSON, and how a client gets it there.

An argument that is not listed here is taken to be of the type that its method declares.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any
from uuid import UUID

import numpy as np
from pydantic import AwareDatetime, Field, Strict

from quietarm._checks import scalar
from quietarm._values import identifier, is_gap, is_mapping, listed, numbers
from quietarm.errors import InvalidInput

# Asks the service for its /settings, which say what a table's or a series' labels mean.
Settings = Callable[[], Mapping[str, Any]]

Arm = str | int
Name = Annotated[str, Field(min_length=1, max_length=256)] | int
Number = float | bool
# Without a zone the bandit would warn, and the service's log would show when feedback came.
Instant = Annotated[AwareDatetime, Strict(False)]
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Cell = bool | int | float | str | list[Number] | None
# One context or action: a vector, or {name: value} if the bandit declares its features.
Features = list[Number] | dict[str, Cell]
Table = list[Features] | dict[str, list[Cell]]
Predicted = list[Number] | dict[str, Number]
Allowed = list[Arm] | list[Number] | dict[str, Number]
# A gap in feedback is for the bandit to refuse, which in a batch it does for that row only.
Reported = Number | None
ByArm = dict[str, Reported]


_PLAIN = {str, int, bool, type(None)}


def plain(value: Any, settings: Settings) -> Any:
    """Nested lists and dicts of Python values. A series keeps its labels, and a gap is None."""
    if type(value) in (str, int, bool):
        return value
    if is_gap(value := scalar(value)):
        return None
    if hasattr(value, "columns"):
        value = {name: listed(value[name], "A column") for name in value.columns}
    if is_mapping(value):
        return {str(identifier(key)): plain(item, settings) for key, item in value.items()}
    if hasattr(value, "toarray"):
        value = value.toarray()
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and not np.isnan(value).any():
        return value.tolist()
    if np.iterable(value) and not isinstance(value, str | bytes):
        if (kinds := set(map(type, items := listed(value, "A list")))) <= _PLAIN | {float}:
            return [x if x == x else None for x in items] if float in kinds else items
        return [plain(item, settings) for item in items]
    if isinstance(value, Real | Decimal):
        return value if isinstance(value, int) else float(value)
    return str(value) if isinstance(value, UUID) else value


def names(value: Any, settings: Settings) -> Any:
    """A list of ids, arms or people, where a table may hold 3 as 3.0."""
    items = listed(value, "A list of names", keys=True)
    return items if set(map(type, items)) <= {str, int} else [name(x, settings) for x in items]


def name(value: Any, settings: Settings) -> Any:
    """One id, arm, key or person."""
    return None if is_gap(value) else identifier(value)


def rows(value: Any, settings: Settings) -> Any:
    """An item for each decision: a number, or for a table with a column an arm, a dict."""
    if hasattr(value, "columns") and (len(value.columns) > 1 or settings()["constraint"]):
        return [
            {arm: cell for arm, cell in row.items() if cell is not None}
            for row in _records(plain(value, settings))
        ]
    if getattr(value, "shape", ())[1:] == (1,) and not settings()["constraint"]:
        value = numbers(value, "A column").ravel()
    return plain(listed(value, "Each decision's values") if is_mapping(value) else value, settings)


def _records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def features(value: Any, settings: Settings) -> Any:
    """Contexts or actions. Of a table, only the declared columns leave the caller's machine."""
    is_table = hasattr(value, "columns")
    if is_table or _is_series(value):
        if (declared := settings()["features"]) is None:
            return plain(numbers(value, "The features"), settings)
        if is_table:
            value = {each: listed(value[each], each) for each in declared if each in value.columns}
    elif isinstance(value, list | tuple):
        return [features(each, settings) for each in value]
    elif isinstance(value, Mapping):
        value = _unlabelled(value)
    return plain(value, settings)


def one_context(value: Any, settings: Settings) -> Any:
    """The same, where one row of a table or of a sparse matrix stands for its vector."""
    given = features(value, settings)
    nested = isinstance(given, list) and len(given) == 1 and isinstance(given[0], list)
    return given[0] if nested else given


def allowed_arms(value: Any, settings: Settings) -> Any:
    """Arms or booleans, whose labels count unless they are no more than pandas' own numbering."""
    labels = getattr(value, "columns", value.index if _is_series(value) else None)
    if labels is not None:
        named = set(map(str, labels)) & set(map(str, settings()["arms"] or ()))
        numbered = list(labels) == list(range(len(labels)))
        if _is_series(value) and (numbered or not named or value.dtype.kind not in "biuf"):
            value = value.tolist()
        elif numbered and len(named) < len(labels):
            value = value.to_numpy()
    elif isinstance(value, list | tuple):
        return [allowed_arms(each, settings) for each in value]
    elif isinstance(value, Mapping):
        value = _unlabelled(value)
    return plain(value, settings)


def predictions(value: Any, settings: Settings) -> Any:
    """Rewards by arm. A table with no arm among its columns goes by position."""
    if hasattr(value, "columns") or _is_series(value):
        arms = set(map(str, settings()["arms"] or ()))
        if not (arms if _is_series(value) else arms & set(map(str, value.columns))):
            value = numbers(value, "predicted")
    elif isinstance(value, list | tuple):
        return [predictions(each, settings) for each in value]
    elif isinstance(value, Mapping):
        value = _unlabelled(value)
    return plain(value, settings)


def _unlabelled(columns: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: each.tolist() if _is_series(each) else each for key, each in columns.items()}


def _is_series(value: Any) -> bool:
    return is_mapping(value) and not isinstance(value, Mapping)


def instant(value: Any, settings: Settings) -> Any:
    """A date or a time with its zone, so that any warning about that reaches the caller."""
    from quietarm.settings.dates import moment

    return moment(value, settings()["timezone"], "ends").isoformat()


def constraint_section(constraint: Any, settings: Settings) -> Any:
    """A constraint, in the keys of a spec's [constraint] section."""
    return _section(constraint.describe()) if hasattr(constraint, "describe") else constraint


def _section(description: Mapping[str, Any]) -> dict[str, Any]:
    if description["kind"] == "matroid":
        raise InvalidInput("A Matroid's oracle is code, and cannot be sent to a service.")
    if description["kind"] == "any_of":
        return {"kind": "any_of", "options": list(map(_section, description["matroids"]))}
    tables = ("groups", "per_group", "edges", "slots")
    return {
        {"edges": "links"}.get(key, key): dict(value) if key in tables else value
        for key, value in description.items()
    }


def _built(section: dict[str, Any]) -> Any:
    from quietarm.spec.common import ConstraintSection
    from quietarm.spec.load import validated

    return validated(section, ConstraintSection, source="constraint").build()


@dataclass(frozen=True)
class Argument:
    """`send` gives a value its form in JSON, and `load`, if there is one, undoes that."""

    type: Any
    send: Callable[[Any, Settings], Any] = plain
    about: str | None = None
    load: Callable[[Any], Any] | None = None


ARGUMENTS = {
    "key": Argument(Name, name, "Repeating a key repeats the reply and no more."),
    "person": Argument(Name, name, "Counted against visits, as a keyed hash."),
    "people": Argument(list[Name | None], names),
    "name": Argument(Name, name, "Names a list of people for good."),
    "events": Argument(list[Name], names, "Each event's id."),
    "at": Argument(list[float | Instant], about="Seconds since 1970, or ISO 8601 with a zone."),
    "count": Argument(Annotated[int, Field(ge=1)], name),
    "id": Argument(int, name),
    "ids": Argument(list[int], names),
    "arm": Argument(Arm, name),
    "arms": Argument(list[Arm], names),
    "ladders": Argument(list[list[Arm]], about="All the ladders from now on."),
    "context": Argument(Features, one_context, "For a bandit with arms."),
    "contexts": Argument(Table, features, "A list of contexts, or {feature: its column}."),
    "actions": Argument(Table, features, "For a bandit without arms."),
    "allowed": Argument(Allowed, allowed_arms, "Arms, or a boolean for each arm."),
    "predicted": Argument(Predicted | list[Predicted], predictions, "A reward for each arm."),
    "reward": Argument(Reported, about="For a decision with one arm."),
    "cost": Argument(Number, about="For a decision with one arm."),
    "rewards": Argument(ByArm, about="In place of reward: each arm's."),
    "costs": Argument(ByArm, about="In place of cost: each arm's."),
    "metrics": Argument(dict[str, Reported], about="By name. One that is left out counts as 0."),
    "horizon": Argument(int, name),
    "ends": Argument(str, instant, "ISO 8601. With no zone it is in the campaign's, or in UTC."),
    "reward_range": Argument(Pair | dict[str, Pair]),
    "cost_range": Argument(Pair | dict[str, Pair]),
    "constraint": Argument(
        dict[str, Any], constraint_section, "The keys of a spec's [constraint] section.", _built
    ),
}
# What differs in one row of a batch of feedback.
ROW_ARGUMENTS = ARGUMENTS | dict.fromkeys(
    ("rewards", "costs"),
    Argument(ByArm | list[Reported] | Reported, about="By arm, or in the order of the decision's."),
)
# What differs in a call about many people.
BATCH_ARGUMENTS = ARGUMENTS | {
    "actions": Argument(list[Table] | Table, features, "For a bandit without arms."),
    "allowed": Argument(
        Allowed | list[Allowed] | dict[str, list[Number]],
        allowed_arms,
        "Arms or booleans for all, a list of those, or {arm: its column of booleans}.",
    ),
    "predicted": Argument(
        Predicted | list[Predicted] | dict[str, list[Number]], predictions, "A row for each person."
    ),
    "rewards": Argument(list[Number], rows),
    "costs": Argument(list[Number], rows),
    "metrics": Argument(dict[str, list[Number]], about="Each metric's column."),
}
