"""How each kind of result travels: written by the service, and read by its client."""

import io
import json
import operator
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, reduce
from types import GenericAlias, UnionType
from typing import Any, get_args, get_origin

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, create_model
from pydantic_core import to_json

from quietarm._values import Arm
from quietarm.live import results


@dataclass(frozen=True)
class Reply:
    """`schema` is a type, or a type for each kind of bandit, or the media type of other content."""

    schema: Any
    write: Callable[[Any, Any], bytes]  # of a result, and the bandit's settings
    read: Callable[[bytes], Any]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def restored(kind: Any, values: Any) -> Any:
    """JSON values as the type, or the best fitting of the types, that they were made from."""
    return _adapter(kind).validate_python(values)


def encoded(value: Any) -> bytes:
    """JSON, in which a number that is not finite is null."""
    return to_json(value, inf_nan_mode="null")


class IntervalReply(BaseModel):
    value: float | None
    low: float
    high: float


class _AnyDecision(BaseModel):
    id: int
    holdout: bool = Field(default=False, description="Only in a campaign that has a holdout.")


class ArmsDecision(_AnyDecision):
    arms: list[Arm]


class ArmDecision(_AnyDecision):
    arm: Arm
    probability: float


class OffersDecision(ArmsDecision):
    probability: float


class OffersDecisions(BaseModel):
    decisions: list[OffersDecision]


class ArmsDecisions(BaseModel):
    decisions: list[ArmsDecision]


class ArmDecisions(BaseModel):
    decisions: list[ArmDecision]


class Probabilities(BaseModel):
    probabilities: list[list[float]]


def record(kind: Any) -> Reply:
    """The reply for a dataclass. One that holds intervals needs an `as_dict`."""
    return Reply(
        _schema(kind),
        lambda result, _: encoded(result.as_dict() if hasattr(result, "as_dict") else result),
        lambda content: restored(kind, json.loads(content)),
    )


def _schema(kind: Any) -> Any:
    """A type as `as_dict` gives it, where an interval is an object and not a list."""
    if is_dataclass(kind):
        typed: Any = {each.name: (_schema(each.type), ...) for each in fields(kind)}
        return create_model(kind.__name__, **typed)  # type: ignore[union-attr]
    if get_origin(kind) is UnionType:
        return reduce(operator.or_, map(_schema, get_args(kind)))
    if get_origin(kind) is dict:
        return GenericAlias(dict, (str, _schema(get_args(kind)[1])))
    if get_origin(kind) is tuple:
        return GenericAlias(list, _schema(get_args(kind)[0]))
    return IntervalReply if kind is results.Interval else kind


def _values(decision: Any, settings: Any) -> dict[str, Any]:
    # A client of the first release refuses a key that it does not know.
    return decision._asdict() | ({"holdout": decision.holdout} if settings.holdout else {})


# By whether a decision has a set of arms, and whether it has a probability; then by holdout.
_DECISION_TYPES: dict[tuple[bool, bool], Any] = {
    (True, False): (results.SetDecision, results.HeldOutSetDecision),
    (False, True): (results.Decision, results.HeldOutDecision),
    (True, True): (results.ContextualSetDecision, results.HeldOutContextualSetDecision),
}


def _decision(values: dict[str, Any]) -> Any:
    kind = _DECISION_TYPES["arms" in values, "probability" in values][values.get("holdout", False)]
    return kind._make(tuple(values[f]) if f == "arms" else values[f] for f in kind._fields)


def _write_decisions(made: Any, settings: Any) -> bytes:
    if isinstance(made, results.Decisions):
        kinds = _DECISION_TYPES[settings.constraint is not None, True]
        rows = zip(*(column.tolist() for column in (made.holdout, *made)), strict=True)
        made = [kinds[held]._make(row) for held, *row in rows]
    return encoded({"decisions": [_values(each, settings) for each in made]})


def _read_decisions(content: bytes) -> Any:
    made = list(map(_decision, json.loads(content)["decisions"]))
    if made and isinstance(made[0], results.SetDecision):
        return results.SetDecisions(made)
    ids, arms, chances = ([each[place] for each in made] for place in range(3))
    kind = np.int64 if all(isinstance(arm, int) and abs(arm) < 2**63 for arm in arms) else object
    columns = np.array(ids, np.int64), np.fromiter(arms, kind, len(arms)), np.array(chances)
    return results.Decisions(*columns, [each.holdout for each in made])


def _write_frame(frame: Any, settings: Any) -> bytes:
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def _read_frame(content: bytes) -> Any:
    import polars as pl

    return pl.read_parquet(io.BytesIO(content))


def _read_model(content: bytes) -> Any:
    from quietarm.live.contextual.model import Model

    return Model.from_json(content)


DECISION = Reply(
    {"budgeted": ArmsDecision, "contextual": ArmDecision, "sets": OffersDecision},
    lambda made, settings: encoded(_values(made, settings)),
    lambda content: _decision(json.loads(content)),
)
DECISIONS = Reply(
    {"budgeted": ArmsDecisions, "contextual": ArmDecisions, "sets": OffersDecisions},
    _write_decisions,
    _read_decisions,
)
PROBABILITIES = Reply(
    Probabilities,
    lambda chances, _: encoded({"probabilities": chances.tolist()}),
    lambda content: np.array(json.loads(content)["probabilities"]),
)
OPERATOR_VIEW = Reply(
    {"budgeted": results.BudgetedOperatorView, "contextual": results.ContextualOperatorView},
    lambda books, _: encoded(books),
    lambda content: restored(
        results.BudgetedOperatorView | results.ContextualOperatorView, json.loads(content)
    ),
)
MODEL = Reply(dict[str, Any], lambda model, _: model.to_json().encode(), _read_model)
LOG = Reply("application/vnd.apache.parquet", _write_frame, _read_frame)
