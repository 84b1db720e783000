"""What a contextual bandit hands back: decisions, estimates, progress and the operator's log."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quietarm.live.contextual.engine import OUTCOME, Engine
from quietarm.live.contextual.steps import ACTION, PROBABILITY
from quietarm.live.store.records import Entry
from quietarm.policies.contextual.voting import fit
from quietarm.settings.inputs import Arm, Inputs

if TYPE_CHECKING:
    import polars as pl

_OWN_COLUMNS = ("id", "action", "reward", "propensity", "answered", "allowed", "actions")


class Decision(NamedTuple):
    """`arm` is an arm's name, or a row of `actions`. It was drawn with exactly `probability`."""

    id: int
    arm: Any
    probability: float


class Decisions(NamedTuple):
    """A batch of decisions, as arrays."""

    ids: np.ndarray
    arms: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class Estimate:
    """How the reward changes with one unit of a feature, with an approximate 95% interval."""

    arm: Arm | None
    feature: str
    weight: float
    low: float
    high: float


@dataclass(frozen=True)
class Progress:
    """Public facts. `next_release` is a number of closed decisions, over all sites in process."""

    decisions: int
    closed: int
    horizon: int | None
    releases: int
    next_release: int | None
    paused: tuple[Arm, ...]


@dataclass(frozen=True)
class OperatorView:
    """Exact counts, which are not private: `settled` shows answers before their deadline."""

    decisions: int
    settled: int
    open: int


def feature_labels(model: Inputs) -> list[str]:
    """A name for each place of the feature vector."""
    return model.features.labels if model.features else [f"x{j}" for j in range(model.dim)]


def estimates(engine: Engine) -> list[Estimate]:
    """Every weight in the user's units, from releases alone."""
    model, scaling = engine.model, engine.model.scaling
    with engine.shared.lock:
        fitted = fit(engine.group.releases(engine.site))
    mean = fitted.mean
    root = fitted.root(np.maximum((mean**2).sum(axis=1, keepdims=True), 1))
    labels, shift = feature_labels(model), np.zeros(model.shape.dim)
    units = model.features.per_unit() if model.features else np.ones(model.dim)
    units = units * scaling.feature_factor
    if model.intercept:
        labels, units = [*labels, "intercept"], np.append(units, scaling.constant)
        shift[-1] = scaling.centre
    weights = (mean * units * scaling.spread + shift).tolist()
    margins = (1.96 * np.linalg.norm(root, axis=2) * units * scaling.spread).tolist()
    arms: Sequence[Arm | None] = engine.arms or [None]
    return [
        Estimate(arm, label, weight, weight - margin, weight + margin)
        for arm, *row in zip(arms, weights, margins, strict=True)
        for label, weight, margin in zip(labels, *row, strict=True)
    ]


def log_note(model: Inputs, given: Any, raw: np.ndarray, offered: np.ndarray) -> bytes:
    """What a ticket carries for the operator's log: the features as given, and the choice."""
    rows = raw.tolist()
    if model.features:
        records = [given] if model.arms else given
        rows = [model.features.plain(record) for record in records]
    return json.dumps([rows, np.flatnonzero(offered).tolist()]).encode()


def log_frame(engine: Engine, entries: Sequence[Entry]) -> "pl.DataFrame":
    """A row for each decision. `allowed` and `actions` are JSON text."""
    import polars as pl

    model, split = engine.model, 8 * engine.width
    names = model.features.names if model.features else feature_labels(model)
    columns = [f"context.{name}" if name in _OWN_COLUMNS else name for name in names]
    table = []
    for id, ticket, outcome, answered in entries:
        fields, (rows, offered) = np.frombuffer(ticket[:split]), json.loads(ticket[split:])
        action, reward = int(fields[ACTION]), OUTCOME.unpack(outcome)[0]
        arms = engine.arms or range(len(rows))
        allowed = json.dumps([arms[place] for place in offered], ensure_ascii=False)
        own = [id, arms[action], reward, float(fields[PROBABILITY]), answered, allowed]
        table.append(own + ([] if engine.arms else [json.dumps(rows)]) + rows[action % len(rows)])
    header = [*(_OWN_COLUMNS[:-1] if engine.arms else _OWN_COLUMNS), *columns]
    values = zip(*table, strict=True) if table else [()] * len(header)
    return pl.DataFrame(dict(zip(header, map(list, values), strict=True)), strict=False)
