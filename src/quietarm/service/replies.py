"""How each kind of result travels: written by the service, and read by its client."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json

from quietarm._values import Arm
from quietarm.live import results


@dataclass(frozen=True)
class Reply:
    """`schema` is a type, or a type for each kind of bandit, or the media type of other content."""

    schema: Any
    write: Callable[[Any], bytes]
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


class ArmsDecision(BaseModel):
    id: int
    arms: list[Arm]


class ArmDecision(BaseModel):
    id: int
    arm: Arm
    probability: float


class ArmsDecisions(BaseModel):
    decisions: list[ArmsDecision]


class ArmDecisions(BaseModel):
    decisions: list[ArmDecision]


class Probabilities(BaseModel):
    probabilities: list[list[float]]


def _decision(values: dict[str, Any]) -> Any:
    if "arms" in values:
        return results.SetDecision(values["id"], tuple(values["arms"]))
    return results.Decision(**values)


def _write_decisions(made: Any) -> bytes:
    if isinstance(made, results.Decisions):
        made = map(results.Decision, *(column.tolist() for column in made))
    return encoded({"decisions": [each._asdict() for each in made]})


def _read_decisions(content: bytes) -> Any:
    made = json.loads(content)["decisions"]
    if made and "arms" in made[0]:
        return list(map(_decision, made))
    ids, arms, chances = ([each[name] for each in made] for name in results.Decision._fields)
    kind = np.int64 if all(isinstance(arm, int) and abs(arm) < 2**63 for arm in arms) else object
    return results.Decisions(np.array(ids, np.int64), np.array(arms, kind), np.array(chances))


def _write_frame(frame: Any) -> bytes:
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def _read_frame(content: bytes) -> Any:
    import polars as pl

    return pl.read_parquet(io.BytesIO(content))


DECISION = Reply(
    {"budgeted": ArmsDecision, "contextual": ArmDecision},
    lambda made: encoded(made._asdict()),
    lambda content: _decision(json.loads(content)),
)
DECISIONS = Reply(
    {"budgeted": ArmsDecisions, "contextual": ArmDecisions}, _write_decisions, _read_decisions
)
PROBABILITIES = Reply(
    Probabilities,
    lambda chances: encoded({"probabilities": chances.tolist()}),
    lambda content: np.array(json.loads(content)["probabilities"]),
)
OPERATOR_VIEW = Reply(
    {"budgeted": results.BudgetedOperatorView, "contextual": results.ContextualOperatorView},
    encoded,
    lambda content: restored(
        results.BudgetedOperatorView | results.ContextualOperatorView, json.loads(content)
    ),
)
LOG = Reply("application/vnd.apache.parquet", _write_frame, _read_frame)
